"""The tools of the intention recognizer."""
