"""Why a replay or fork stops before the program does.

These are no `Exception`s, so that a framework's retry loop lets them by. One that catches everything gains
nothing: the gate raises the same halt for every later call.
"""

from symrepl._engine.plan import Divergence

QUIT = "The replay was ended in the debugger."


class Halt(BaseException):
    """A reason to stop a replay or fork."""


class Diverged(Halt):
    """The program no longer does what it did when recorded."""

    def __init__(self, divergence: Divergence) -> None:
        super().__init__(f"Replay diverged at step {divergence.step}: {divergence.reason}")
        self.divergence = divergence


class RecordingEnded(Halt):
    """The recorded run was killed or interrupted here."""


class OverBudget(Halt):
    """The fork has spent all that it may."""


class CannotGoLive(Halt):
    """The user must supply or allow something first. The message says what."""
