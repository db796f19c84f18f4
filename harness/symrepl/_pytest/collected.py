"""Bundles as tests: each must replay."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from symrepl._base.settings import ANALYSES_FOLDER, FORKS_FOLDER
from symrepl._project.files import TEST_BUNDLES_FOLDER
from symrepl._pytest.failing import fail, named, told
from symrepl._pytest.workers import replay_for


def is_in(file: Path, folder: Path) -> bool:
    """Trials, symrepl's own runs, and the bundles that belong to other tests are left out."""
    file = file.parent.resolve() / file.name
    left_out = {FORKS_FOLDER, ANALYSES_FOLDER, TEST_BUNDLES_FOLDER}
    return file.is_relative_to(folder) and left_out.isdisjoint(file.relative_to(folder).parts)


class BundleFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        yield BundleItem.from_parent(self, name="replays")


class BundleItem(pytest.Item):
    def runtest(self) -> None:
        if divergence := replay_for(self, self.path).divergence:
            fail(told(divergence), f"To run on live from there: symrepl replay {named(self.path)} --on-divergence live")

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.path.name
