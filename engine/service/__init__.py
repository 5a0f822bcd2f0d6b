"""The live service: sockets, the wall clock, logs and metrics around the core."""
