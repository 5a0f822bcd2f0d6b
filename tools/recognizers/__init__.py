"""What belongs to one recognizer: its commands, simulator, training, studies and picture."""
