"""A replay-and-repair debugger for LLM agent teams."""
