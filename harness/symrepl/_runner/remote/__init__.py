"""Workers on a Ray cluster or in containers."""
