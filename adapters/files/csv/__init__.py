"""Tables of text: their layout, their columns and units, and their times."""
