"""Running a function over a file of tasks."""
