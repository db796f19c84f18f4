"""Waiting for conditions instead of times, so that a busy machine changes no test's outcome."""

import contextlib
import time

from symrepl._runner.worker import launchers

UNTIL_EXISTS = """
import pathlib, time

def until_exists(name):
    while not pathlib.Path(name).exists():
        time.sleep(0.01)
"""
"""For a program. The file outlasts the recording, so a replay does not wait."""


def wait_until(holds, seconds=60):
    deadline = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < deadline, f"{holds} did not come true in {seconds} s"
        time.sleep(0.01)


def limit_time_once_hung(monkeypatch, has_hung):
    """A worker's time limit counts from when `has_hung(pid)`, so that it ends no worker that is only slow."""

    def patient(start):
        @contextlib.contextmanager
        def started(*arguments):
            with start(*arguments) as (pid, ends_within):

                def ends_in_time(seconds):
                    wait_until(lambda: ends_within(0.05) or has_hung(pid))
                    return ends_within(seconds)

                yield pid, ends_in_time

        return started

    monkeypatch.setattr(launchers, "_fresh_process", patient(launchers._fresh_process))
    monkeypatch.setattr(launchers._ForkServer, "fork", patient(launchers._ForkServer.fork))
