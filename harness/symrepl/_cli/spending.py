"""Showing on stderr what an analyst is doing, and what that has cost."""

import threading
from typing import Self

from rich.live import Live
from rich.spinner import Spinner

from symrepl._cli.output import err, safe, say
from symrepl._cli.reruns import spent
from symrepl._engine.plan import Cost


class Spending:
    """A status line with the total so far. A log gets a line for each cost, which any thread may add."""

    def __init__(self, doing: str) -> None:
        self._total, self._lock, self._spinner = Cost(), threading.Lock(), Spinner("dots", doing)
        # Not `err.status`, which would send the JSON that is printed meanwhile to stderr.
        self.live = Live(self._spinner, console=err, transient=True, redirect_stdout=False)

    def __enter__(self) -> Self:
        self.live.start(refresh=True)
        return self

    def __exit__(self, error: type[BaseException] | None, *details: object) -> None:
        self.live.stop()
        if error is KeyboardInterrupt and self._total.calls:
            way_on = "Run the command again to go on; no answer is paid for twice."
            say(f"Stopped after {spent(self._total)}. {way_on}", to=err)

    def show(self, doing: str) -> None:
        self._spinner.update(text=safe(doing))

    def add(self, cost: Cost, doing: str) -> None:
        with self._lock:
            self._total += cost
            line = f"{doing} ({spent(self._total)} so far)"
            self.show(line) if err.is_terminal else say(line, to=err)
