"""The fixture behind `symrepl pin`."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

import pytest

from symrepl._base.defaults import MAX_CALLS, MAX_TOKENS, TIMEOUT
from symrepl._fork.limits import Limits
from symrepl._fork.replay import Replay
from symrepl._pytest.failing import fail, named, record_command, told
from symrepl._pytest.pin import continuation_of
from symrepl._pytest.workers import replay_for
from symrepl._trace import as_text

_SHOWN = 500


class Pinned:
    def __init__(self, item: pytest.Item) -> None:
        self._item = item
        self._new: dict[Path, Path | None] = {}

    def __call__(
        self,
        bundle: str | os.PathLike[str],
        *,
        check: str | None = None,
        allow: Iterable[str] = (),
        max_calls: int = MAX_CALLS,
        max_tokens: int = MAX_TOKENS,
        timeout: float = TIMEOUT,
    ) -> Replay:
        """Fails the test where the run fails. `bundle` is relative to the test's file."""
        path, option = self._item.path.parent / bundle, self._item.config.option
        limits, continuation = Limits.of(allow, check, max_calls, max_tokens, timeout), continuation_of(path)
        has_continuation = continuation.exists() and not option.symrepl_record
        if has_continuation or option.symrepl_ci:
            run = replay_for(self._item, continuation if has_continuation else path, "stop", limits)
            if run.divergence is not None:
                why = "If the change is meant" if has_continuation else "--symrepl-ci lets nothing go live. To go on"
                fail(told(run.divergence), f"{why}: {record_command(self._item)}")
        else:
            run = replay_for(self._item, path, "live", limits)
            self._new[continuation] = run.fork
        _require_no_failure(run)
        return run

    def keep(self) -> None:
        """Once the whole test has passed, what went live is its record."""
        for continuation, fork in self._new.items():
            if fork is None:
                continuation.unlink(missing_ok=True)
            else:
                shutil.copy(fork, continuation)


def _require_no_failure(run: Replay) -> None:
    ending = (run.error or as_text(run.result))[:_SHOWN]
    if run.outcome == "incomplete":
        fail(f"The run did not get to its end: {run.problem or ending}.")
    if run.outcome == "failed" and run.fork is None:
        fail(f"Today's code still does what the failed run did. It ends with: {ending}")
    if run.outcome == "failed" and run.fork is not None:
        held = "".join(f"\n{held.name} was held back; see `allow=`." for held in run.held_back if held.simulated)
        fail(
            f"Today's code went another way, live, and failed too. It ends with: {ending}{held}",
            f"To compare the two: symrepl diff {named(run.source)} {named(run.fork)}",
        )
