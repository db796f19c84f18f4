"""Importing a project from its copy, although the path or an editable install leads to the original."""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

from symrepl._project.files import OWN_PACKAGES, is_library


def shadow(original: Path, import_path: Sequence[str]) -> tuple[str, ...]:
    """From now on the working folder stands in for `original`. Returns `import_path` as it applies there."""
    finder = _Copy(original, Path.cwd())
    # The original's folders stay on the path, since symrepl itself may lie in one; the finder leads away from them.
    sys.path[:] = finder.with_copies(sys.path)
    sys.meta_path.insert(0, finder)
    return finder.with_copies(import_path)


class _Copy:
    """An import finder that leads from the original project to its copy."""

    def __init__(self, original: Path, copy: Path) -> None:
        self._original = original
        self._copy = copy
        self._finders = list(sys.meta_path)

    def with_copies(self, places: Sequence[str]) -> tuple[str, ...]:
        return tuple(str(each) for place in places for each in (self._copy_of(place), place) if each)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name.partition(".")[0] in OWN_PACKAGES:
            return None
        # Only the finders of files: the others hook into imports, and expect to be asked once.
        finders = (finder for finder in self._finders if not type(finder).__module__.startswith("wrapt"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        file = self._copy_of(spec.origin) if spec and spec.has_location and spec.origin else None
        if spec is None or file is None:
            return None
        folder = file.parents[1] if spec.submodule_search_locations else file.parent
        if copied := PathFinder.find_spec(name, [str(folder)]):
            return copied
        raise ModuleNotFoundError(f"No module named {name!r} in this copy of {self._original}", name=name)

    def _copy_of(self, place: str) -> Path | None:
        path = Path(place).resolve()
        if is_library(str(path)) or path.is_relative_to(self._copy) or not path.is_relative_to(self._original):
            return None
        return self._copy / path.relative_to(self._original)
