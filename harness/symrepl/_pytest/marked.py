"""A test with `@pytest.mark.symrepl`: recorded once, and replayed in pytest's own process from then on."""

import contextlib
import functools
import hashlib
import inspect
import os
import re
import shutil
import unittest
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pytest

from symrepl._base.errors import SymreplError
from symrepl._base.settings import load_settings
from symrepl._bundle.frames import SUFFIX
from symrepl._bundle.reader import Bundle, read_bundle
from symrepl._engine.hooks import installer
from symrepl._engine.plan import Plan
from symrepl._project.files import TEST_BUNDLES_FOLDER
from symrepl._pytest.bundle_tests import fail, named, record_command, told
from symrepl._runner.in_process import Ended, Replaying, arerun_here, record_here, rerun_here
from symrepl._runner.program.environment import borrowed
from symrepl._store.state import carry_state

_MAX_NAME = 100


def bundle_path(item: pytest.Item) -> Path:
    """Parameters may differ only in case, or in what no file's name can hold: a digest keeps those apart."""
    name = item.nodeid.partition("::")[2].removesuffix(f"@{_xdist_group(item)}").replace("::", ".")
    plain = re.sub(r"[^a-zA-Z0-9_.]+", "-", name)[:_MAX_NAME].strip("-")
    digest = "" if plain == name else f"-{hashlib.sha256(ascii(name).encode()).hexdigest()[:8]}"
    return item.path.parent / TEST_BUNDLES_FOLDER / item.path.stem / f"{plain}{digest}{SUFFIX}"


def _xdist_group(item: pytest.Item) -> str:
    return item.nodeid.rpartition("@")[2] if item.get_closest_marker("xdist_group") else ""


@contextlib.contextmanager
def recorded_once(item: pytest.Function, has_passed: Callable[[], bool]) -> Iterator[None]:
    """Around the fixtures too: one that makes a client needs the stand-in for its key."""
    installer.install()
    test, original = _MarkedTest(item), item.obj
    is_async = inspect.iscoroutinefunction(original)
    item.obj = functools.wraps(original)(test.acall if is_async else test.call)
    if is_async and isinstance(item.instance, unittest.TestCase):  # unittest looks such a test up by itself.
        setattr(item.instance, item.name, item.obj)
    try:
        with borrowed(test.bundle, goes_live=False) if test.bundle else contextlib.nullcontext():
            yield
        if has_passed():
            test.keep()
    finally:
        item.obj = original


class _MarkedTest:
    """One marked test with its bundle, if it has one yet."""

    def __init__(self, item: pytest.Function) -> None:
        self._item = item
        self._function: Callable[..., Any] = item.obj
        self._path = bundle_path(item)
        self._problem: str | None = None
        self._recorded: Path | None = None
        self.bundle: Bundle | None = None
        again = f"To record it: {record_command(item)}"
        if self._path.exists() and not item.config.option.symrepl_record:
            try:
                self.bundle = read_bundle(self._path)
            except SymreplError as error:
                self._problem = f"{error}\n{again}"
        elif item.config.option.symrepl_ci:
            self._problem = f"{named(self._path)} is missing, and --symrepl-ci lets nothing go live.\n{again}"

    # These give plain functions, as `functools.wraps` cannot set attributes on a bound method.
    @property
    def call(self) -> Callable[..., None]:
        def call(**given: object) -> None:
            __tracebackhide__ = True
            if replaying := self._replaying(given):
                self._judge(rerun_here(replaying))
            else:
                with self._recording() as scratch:
                    record_here(self._function, given, scratch)

        return call

    @property
    def acall(self) -> Callable[..., Any]:
        async def acall(**given: object) -> None:
            __tracebackhide__ = True
            if replaying := self._replaying(given):
                self._judge(await arerun_here(replaying))
            else:
                with self._recording() as scratch:
                    await record_here(self._function, given, scratch)

        return acall

    def _replaying(self, given: Mapping[str, object]) -> Replaying | None:
        if self._problem is not None:
            fail(self._problem)
        allowed = [mark.kwargs.get("allow", ()) for mark in self._item.iter_markers("symrepl")]
        plan = Plan(allow=tuple(name for each in allowed for name in ([each] if isinstance(each, str) else each)))
        if self.bundle is None:
            return None
        return Replaying(bundle=self.bundle, function=self._function, given=given, plan=plan)

    @contextlib.contextmanager
    def _recording(self) -> Iterator[Path]:
        __tracebackhide__ = True
        scratch = load_settings().dir.absolute() / f"{self._path.stem}-{os.urandom(4).hex()}{SUFFIX}"
        try:
            yield scratch
        except Exception as error:
            error.add_note(f"This run was not kept for the test. To look at it: symrepl show {named(scratch)}")
            raise
        except BaseException:
            scratch.unlink(missing_ok=True)
            raise
        if not scratch.exists():
            fail(f"The test passed, but could not be recorded in {scratch.parent}. See the warnings.")
        self._recorded = scratch

    def keep(self) -> None:
        """Only a run that passed becomes the test's bundle: an outage or a missing key must not be frozen."""
        if self._recorded is not None:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            carry_state(read_bundle(self._recorded), self._path.parent)
            shutil.move(self._recorded, self._path)

    def _judge(self, ended: Ended) -> None:
        __tracebackhide__ = True
        if ended.report.refusal is not None:
            fail(ended.report.refusal)
        assert self.bundle is not None
        divergence, error = ended.report.rerun.divergence, ended.error
        again = f"If the change is meant: {record_command(self._item)}"
        if error is not None:
            # Past the last step, the divergence says no more than that the test now raises.
            if divergence is not None and divergence.step < len(self.bundle.steps):
                error.add_note(f"{told(divergence)}\n{again}")
            raise error
        if divergence is not None:
            fail(told(divergence), again)
