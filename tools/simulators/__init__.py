"""The objects, flights and scenes that several simulators share: textbook physics on notional shapes."""
