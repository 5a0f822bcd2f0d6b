"""Ways in and out: the sensor publisher, the result subscriber and file readers and writers."""
