"""Tracks spread over several processes, on this machine or on a cluster."""
