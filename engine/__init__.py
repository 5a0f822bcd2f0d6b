"""The core, which has no sockets, files or wall clock, and the service that wraps it."""
