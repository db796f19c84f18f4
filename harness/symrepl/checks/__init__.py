"""Ready checks, for `@symrepl.record(check=...)` and `--check` (docs/checks.md)."""

from symrepl.checks._ready import all_of, called, not_called, rubric

__all__ = ["all_of", "called", "not_called", "rubric"]
