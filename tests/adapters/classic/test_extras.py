"""Installing one of symrepl's extras must not break a framework that was there before."""

import tomllib
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement


def test_the_docker_extra_brings_all_that_autogen_imports_once_it_finds_docker():
    project = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text())["project"]
    ours = {Requirement(line).name for line in project["optional-dependencies"]["docker"]}
    theirs = map(Requirement, metadata.requires("autogen-ext"))
    assert {each.name for each in theirs if each.marker and each.marker.evaluate({"extra": "docker"})} == ours
