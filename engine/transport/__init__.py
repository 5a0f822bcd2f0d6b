"""Messages over ZeroMQ: their format, the sockets and keys, and the way from a socket to a batch."""
