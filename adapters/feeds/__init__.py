"""Trackers' and receivers' own formats, live or saved."""
