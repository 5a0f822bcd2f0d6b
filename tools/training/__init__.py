"""From labelled rows to a calibrated bundle. Needs the `train` extra."""
