"""Aircraft's echoes, as pulses, as images and as the paper's database."""
