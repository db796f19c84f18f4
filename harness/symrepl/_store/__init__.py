"""The user's folder of bundles and reports."""
