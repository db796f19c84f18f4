"""The defaults that the commands and their Python functions share."""

MAX_CALLS = 500
MAX_TOKENS = 2_000_000
TIMEOUT = 600.0
TRIALS = 20
PAIRED_TRIALS = 4
MOST_TRIALS = 40
"""For each arm of a test that stops as soon as it can."""
CONTEXT_WINDOW = 128_000
