"""Tests that run today's code against a bundle, in a worker process: collected bundles, and pinned runs."""

import contextlib
import os
import shlex
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NoReturn

import pytest

from symrepl._base.defaults import MAX_CALLS, MAX_TOKENS, TIMEOUT
from symrepl._base.errors import SymreplError
from symrepl._base.files import replacing
from symrepl._base.settings import ANALYSES_FOLDER, FORKS_FOLDER
from symrepl._base.text import shorten, without_escapes
from symrepl._bundle.reader import read_bundle
from symrepl._engine.plan import Divergence, Plan
from symrepl._fork.limits import Limits
from symrepl._fork.replay import OnDivergence, Replay, replay_all
from symrepl._project.files import TEST_BUNDLES_FOLDER
from symrepl._pytest.pin import PINNED, continuation_of, rests_on_made_up
from symrepl._runner.pool import Pool
from symrepl._runner.rerun import made_up
from symrepl._store.state import carry_state
from symrepl._trace import as_text

_POOLS = pytest.StashKey[dict[Path, Pool]]()


class BundleFile(pytest.File):
    """A bundle, as a file of one test."""

    def collect(self) -> Iterator[pytest.Item]:
        yield BundleItem.from_parent(self, name="replays")


class BundleItem(pytest.Item):
    """The test that a bundle replays, whatever its outcome was."""

    def runtest(self) -> None:
        if divergence := _replay(self, self.path, "stop", Limits(), Plan()).divergence:
            fail(told(divergence), f"To run on live from there: symrepl replay {named(self.path)} --on-divergence live")

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.path.name


def is_collected(file: Path, folder: Path) -> bool:
    """Trials, symrepl's own runs, and the bundles that belong to other tests are left out."""
    file = file.parent.resolve() / file.name
    left_out = {FORKS_FOLDER, ANALYSES_FOLDER, TEST_BUNDLES_FOLDER}
    return file.is_relative_to(folder) and left_out.isdisjoint(file.relative_to(folder).parts)


class Pinned:
    """The `symrepl_pinned` fixture: it runs on live from a difference, and keeps that once the test has passed."""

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
        max_dollars: float | None = None,
        timeout: float = TIMEOUT,
    ) -> Replay:
        """Fails the test where the run fails. `bundle` is relative to the test's file."""
        path, option = self._item.path.parent / bundle, self._item.config.option
        limits, continuation = (
            Limits.of(allow, check, max_calls, max_tokens, timeout, max_dollars),
            continuation_of(path),
        )
        has_continuation, run = continuation.exists() and not option.symrepl_record, None
        if has_continuation or option.symrepl_ci:
            run = _replay(self._item, continuation if has_continuation else path, "stop", limits, PINNED)
            if run.divergence is not None and option.symrepl_ci:
                way_out = f"--symrepl-ci lets nothing go live. To go on: {record_command(self._item)}"
                fail(told(run.divergence), way_out)
            if run.divergence is not None and not option.symrepl_follow:
                fail(told(run.divergence), "To follow the edit live and judge it by the check: pytest --symrepl-follow")
        if run is None or run.divergence is not None:
            # From the pinned run itself: code that has lost the fix repeats that failure, with no call and no luck.
            run = _replay(self._item, path, "live", limits, PINNED)
            self._new[continuation] = run.fork
        self._require_no_failure(run)
        return run

    def keep(self) -> None:
        for continuation, fork in self._new.items():
            if fork is None:
                continuation.unlink(missing_ok=True)
            else:
                carry_state(read_bundle(fork), continuation.parent)
                with replacing(continuation, private=True) as draft:
                    shutil.copyfile(fork, draft)

    def _require_no_failure(self, run: Replay) -> None:
        ending = shorten(run.error or as_text(run.result), 500) + (f"\nWhy: {run.reason}" if run.reason else "")
        compare = f"To compare the two: symrepl diff {named(run.source)} {named(run.fork)}" if run.fork else ""
        if run.outcome == "failed" and run.fork is None:
            fail(f"Today's code still does what the failed run did. It ends with: {ending}")
        if rests_on_made_up(run):
            again = compare or f"Then: {record_command(self._item)}"
            fail(f"The run proves nothing: {made_up(run.held_back).text}. Here that is `allow=`.", again)
        if run.outcome == "failed":
            fail(f"Today's code went another way, live, and failed too. It ends with: {ending}", compare)
        if not run.counts:
            fail(f"The run did not get to a verdict: {run.problem or ending}.")


def _replay(item: pytest.Item, path: Path, on_divergence: OnDivergence, limits: Limits, plan: Plan) -> Replay:
    """From the nearest folder above the bundle that has the recorded file, wherever pytest was started."""
    config = item.config
    try:
        bundle = read_bundle(path)
        above = (folder for folder in path.parents if folder.is_relative_to(config.rootpath))
        places, file = [*above, config.invocation_params.dir], bundle.header.entry.file
        project = next((folder for folder in places if file and (folder / file).is_file()), config.rootpath)
        with contextlib.chdir(project), contextlib.ExitStack() as stack:
            # A warm worker keeps the variables that it started with, and a fixture may just have set a key.
            pool = stack.enter_context(Pool(warm=False)) if on_divergence == "live" else _shared(config, project)
            (result,) = replay_all([bundle], on_divergence, limits, pool, plan)
    except SymreplError as error:
        result = error
    if isinstance(result, SymreplError):
        fail(str(result))
    return result


def _shared(config: pytest.Config, project: Path) -> Pool:
    pools = config.stash.setdefault(_POOLS, {})
    if project not in pools:
        pools[project] = Pool()
        config.add_cleanup(pools[project].__exit__)
    return pools[project]


def fail(*lines: str) -> NoReturn:
    raise pytest.fail.Exception(without_escapes("\n".join(lines)), pytrace=False) from None


def told(divergence: Divergence) -> str:
    agent = f" ({divergence.agent})" if divergence.agent else ""
    lines = [f"Replay diverged at step {divergence.step}{agent}: {divergence.reason}."]
    if divergence.diff != divergence.reason:
        lines.append(divergence.diff)
    return "\n".join([*lines, *(f"Since the recording: {change}." for change in divergence.changes)])


def record_command(item: pytest.Item) -> str:
    test = f"{os.path.relpath(item.path, item.config.invocation_params.dir)}::{item.nodeid.partition('::')[2]}"
    return shlex.join(["pytest", "--symrepl-record", test])


def named(path: Path) -> str:
    return shlex.quote(os.path.relpath(path))
