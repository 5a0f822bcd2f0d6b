"""The tools of the range profile recognizer."""
