"""Starting a recorded program again, in a process of its own."""
