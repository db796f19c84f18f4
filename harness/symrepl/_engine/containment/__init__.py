"""Keeping what a replayed program writes away from the user's files and databases."""
