"""What symrepl changes in a process. Outside a run, each hook passes straight through."""
