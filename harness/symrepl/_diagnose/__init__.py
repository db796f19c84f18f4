"""Finding what went wrong in a run: its symptoms, and the steps that may be at fault."""
