"""HTTP clients, a module for each."""

SENT_AT_ONCE = 2**16
"""A socket takes a body of this size without waiting for the server."""
