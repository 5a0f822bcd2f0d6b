"""The tools of the chaff recognizer."""
