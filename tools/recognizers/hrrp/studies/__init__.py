"""What `nctr bench` measures of range profiles."""
