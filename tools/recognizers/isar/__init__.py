"""The tools of the ISAR recognizer."""
