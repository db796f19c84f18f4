"""Replays, forks, and trials of a change against its control."""
