"""A run's declared state: its snapshots while it is recorded, and its private copies when it runs again."""
