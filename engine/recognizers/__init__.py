"""Each recognizer turns one kind of observation into evidence."""
