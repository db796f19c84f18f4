"""Trying an installation: `symrepl doctor` and `symrepl demo`."""
