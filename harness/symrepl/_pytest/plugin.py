"""The hooks. pytest loads this wherever symrepl is installed, so the rest waits until a test needs it."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from symrepl._pytest.bundle_tests import Pinned

_SUFFIX = ".symrepl"
_PASSED = pytest.StashKey[bool]()
"""The test has run, and none of its reports so far, those of its subtests too, is a failure."""


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("symrepl")
    group.addoption("--symrepl-record", action="store_true", help="Record the selected tests again, live.")
    group.addoption("--symrepl-ci", action="store_true", help="Never go live: a missing bundle fails its test.")
    about = "Let a pinned test that has passed follow an edit live, judged by its check."
    group.addoption("--symrepl-follow", action="store_true", help=about)
    about = "A folder whose bundles are collected as tests, each of which must replay."
    group.addoption("--symrepl-bundles", action="append", default=[], metavar="DIR", help=about)
    parser.addini("symrepl_bundles", about, type="paths")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "symrepl(allow=()): record this test's calls once, then replay them.")
    if config.option.symrepl_record and config.option.symrepl_ci:
        raise pytest.UsageError("--symrepl-record goes live and --symrepl-ci forbids that. Give one of them.")
    for folder in _folders(config):
        if not folder.is_dir():
            raise pytest.UsageError(f"There is no folder of bundles at {folder}.")


def _folders(config: pytest.Config, with_ini: bool = True) -> list[Path]:
    named = [config.invocation_params.dir / name for name in config.option.symrepl_bundles]
    return [folder.resolve() for folder in (*named, *(config.getini("symrepl_bundles") if with_ini else ()))]


@pytest.hookimpl(tryfirst=True)
def pytest_collection(session: pytest.Session) -> None:
    """Where the user names tests, the settings' folders are not added to them."""
    config = session.config
    folders = _folders(config, with_ini=config.args_source is not pytest.Config.ArgsSource.ARGS)
    config.args += [str(folder) for folder in folders if str(folder) not in config.args]


@pytest.hookimpl(tryfirst=True)
def pytest_ignore_collect(collection_path: Path, config: pytest.Config) -> bool | None:
    """pytest would pass over a hidden folder, such as `.symrepl`."""
    return False if any(folder.is_relative_to(collection_path) for folder in _folders(config)) else None


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.suffix != _SUFFIX:
        return None
    from symrepl._pytest.bundle_tests import BundleFile, is_collected

    if parent.session.isinitpath(file_path) or any(
        is_collected(file_path, folder) for folder in _folders(parent.config)
    ):
        return BundleFile.from_parent(parent, path=file_path)
    return None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    if not (isinstance(item, pytest.Function) and item.get_closest_marker("symrepl")):
        return (yield)
    from symrepl._pytest.marked import recorded_once

    with recorded_once(item, lambda: item.stash.get(_PASSED, False)):
        return (yield)


def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> bool | None:
    """Reached with an async test only where no other plugin runs it."""
    if not (pyfuncitem.get_closest_marker("symrepl") and inspect.iscoroutinefunction(pyfuncitem.obj)):
        return None
    asyncio.run(pyfuncitem.obj(**{name: pyfuncitem.funcargs[name] for name in pyfuncitem._fixtureinfo.argnames}))
    return True


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.when == "setup" and _PASSED in item.stash:  # The test is run once more.
        del item.stash[_PASSED]
    if report.failed or (report.when == "call" and report.passed):
        item.stash[_PASSED] = report.passed and item.stash.get(_PASSED, True)
    if "symrepl_pinned" in getattr(item, "fixturenames", ()):
        from symrepl._base.text import without_escapes

        # Frameworks print in colour, wherever that goes.
        report.sections = [(title, without_escapes(text)) for title, text in report.sections]
    return report


@pytest.fixture
def symrepl_pinned(request: pytest.FixtureRequest) -> Iterator[Pinned]:
    """Run today's code against a recorded run, as the tests that `symrepl pin` writes do."""
    from symrepl._pytest.bundle_tests import Pinned

    pinned = Pinned(request.node)
    yield pinned
    if request.node.stash.get(_PASSED, False):
        pinned.keep()
