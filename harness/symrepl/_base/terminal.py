"""The person at the terminal, where the program is the `symrepl` command and there is one."""

from collections.abc import Callable


class Terminal:
    """How code below the command line asks a question. Only the command line sets it."""

    confirm: Callable[[str, str], bool] | None = None
    """Takes what to show, and a question whose answer is yes or no."""
