"""Replaying a user's own bundles, in worker processes that a pytest session shares."""

import contextlib
from pathlib import Path

import pytest

from symrepl._base.errors import SymreplError
from symrepl._bundle.reader import Bundle, read_bundle
from symrepl._fork.limits import Limits
from symrepl._fork.replay import OnDivergence, Replay, replay_all
from symrepl._pytest.failing import fail
from symrepl._runner.pool import Pool

_POOLS = pytest.StashKey[dict[Path, Pool]]()


def replay_for(
    item: pytest.Item, path: Path, on_divergence: OnDivergence = "stop", limits: Limits | None = None
) -> Replay:
    try:
        bundle = read_bundle(path)
        project = _project(bundle, item.config)
        with contextlib.chdir(project), contextlib.ExitStack() as stack:
            # A warm worker keeps the variables that it started with, and a fixture may just have set a key.
            pool = stack.enter_context(Pool(warm=False)) if on_divergence == "live" else _shared(item.config, project)
            (result,) = replay_all([bundle], on_divergence, limits or Limits(), pool)
    except SymreplError as error:
        fail(str(error))
    if isinstance(result, SymreplError):
        fail(str(result))
    return result


def _project(bundle: Bundle, config: pytest.Config) -> Path:
    """The nearest folder above the bundle that has the recorded file, wherever in the repository pytest was started."""
    root, file = config.rootpath, bundle.header.entry.file
    places = [*(folder for folder in bundle.path.parents if folder.is_relative_to(root)), config.invocation_params.dir]
    return next((folder for folder in places if file and (folder / file).is_file()), root)


def _shared(config: pytest.Config, project: Path) -> Pool:
    pools = config.stash.setdefault(_POOLS, {})
    if project not in pools:
        pools[project] = Pool()
        config.add_cleanup(pools[project].__exit__)
    return pools[project]
