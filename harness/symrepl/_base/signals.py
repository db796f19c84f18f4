"""Telling what a signal's handler raised from an error of symrepl's own."""

import signal
import traceback


def raise_if_signalled(error: BaseException) -> None:
    """A time limit, such as Celery's, is raised wherever the program happens to be, and must reach it from here too."""
    handlers = (signal.getsignal(number) for number in signal.valid_signals())
    codes = {getattr(getattr(handler, "func", handler), "__code__", None) for handler in handlers}
    if any(frame.f_code in codes for frame, _ in traceback.walk_tb(error.__traceback__)):
        raise error
