"""A program's declared state, by the names that its bundles use."""

import functools
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from symrepl._base.errors import SymreplError
from symrepl._state.store import PREFIX, Store

Declared = str | os.PathLike[str] | Store
_SERVERS = ("postgresql://", "postgres://", "postgresql+")


def listed(state: Declared | Iterable[Declared] | None) -> tuple[Declared, ...]:
    items: tuple[Any, ...] = (
        tuple(state) if isinstance(state, list | tuple | set) else () if state is None else (state,)
    )
    for item in items:
        if not item if isinstance(item, str) else not isinstance(item, os.PathLike | Store):
            raise SymreplError(f"state takes a path, a symrepl.Store or a list of them, not {item!r}.")
        if isinstance(item, str) and "://" in item and not item.startswith(_SERVERS):
            raise SymreplError(f"state takes a file's path or a PostgreSQL address, not {item.partition(':')[0]}://….")
    return tuple(_server(each) if isinstance(each, str) and "://" in each else each for each in items)


@functools.cache
def _server(address: str) -> Store:
    from symrepl._engine.state.postgres import Postgres

    return Postgres(address)


def by_name(state: Iterable[Declared]) -> dict[str, Store | None]:
    """A path is named from the working folder where it lies inside, and has no store."""
    named: dict[str, Store | None] = {}
    items = listed(tuple(state))
    here = Path.cwd()
    paths = {Path(each).expanduser().resolve() for each in items if isinstance(each, str | os.PathLike)}
    for path in sorted(path for path in paths if paths.isdisjoint(path.parents)):
        named[(path.relative_to(here) if path.is_relative_to(here) else path).as_posix()] = None
    return named | {PREFIX + each.name: each for each in items if not isinstance(each, str | os.PathLike)}
