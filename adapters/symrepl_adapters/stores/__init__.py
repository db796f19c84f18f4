"""The stand-ins for each framework's checkpointers, stores and sessions."""
