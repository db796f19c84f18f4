"""Snapshots of the databases and files that a program changes: taking, keeping, comparing and restoring them."""
