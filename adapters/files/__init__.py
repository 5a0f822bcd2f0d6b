"""Readers and writers of files. `inputs` picks a reader by a file's suffix."""
