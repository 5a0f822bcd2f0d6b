"""What `nctr bench` measures of ISAR."""
