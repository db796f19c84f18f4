"""Recording a run, from the decorator to its outcome."""
