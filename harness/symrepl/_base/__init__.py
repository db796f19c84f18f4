"""Errors, frozen data, settings, text and statistics: what every other part may use."""
