"""HTTP clients, a module for each."""
