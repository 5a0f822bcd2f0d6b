"""What a person sees of a run: the table in a terminal, and the report."""
