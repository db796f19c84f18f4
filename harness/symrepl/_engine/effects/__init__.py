"""Each kind of effect at the gate: tools, HTTP and browsers."""
