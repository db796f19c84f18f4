"""Choosing anchors, writing interventions, and proving one."""
