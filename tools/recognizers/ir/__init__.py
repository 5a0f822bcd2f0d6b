"""The tools of the infrared recognizer."""
