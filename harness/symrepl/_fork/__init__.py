"""Replays, interventions and forks."""
