"""The one service that runs, pays for, keeps and counts trials."""
