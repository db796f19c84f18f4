"""Scoring symrepl's methods against labelled data."""
