"""What `nctr bench` measures of infrared."""
