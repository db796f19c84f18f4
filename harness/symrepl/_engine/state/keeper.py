"""Taking a snapshot wherever a call begins or ends, and saying who changed what."""

import contextlib
import functools
import os
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Protocol

from symrepl._base.files import make_private
from symrepl._base.signals import raise_if_signalled
from symrepl._bundle.records import State
from symrepl._engine.gate import Gate, Passage, no_run
from symrepl._engine.record.sources import code_of
from symrepl._engine.scope import entered
from symrepl._engine.state.declared import Declared, by_name
from symrepl._project.scratch import scratch_folder
from symrepl._state.changes import changes
from symrepl._state.objects import Objects, home_of
from symrepl._state.store import Store
from symrepl._state.tracker import Tracker


class Source(Protocol):
    """One declared path or store."""

    def snapshot(self) -> str: ...


class Saves:
    """The snapshots of a `Store`."""

    def __init__(self, store: Store, objects: Objects) -> None:
        self.store, self._objects = store, objects
        self._last: tuple[object, str] = (None, "")

    def snapshot(self) -> str:
        version = getattr(self.store, "version", lambda: None)()
        if version is None or version != self._last[0] or not self._objects.claim(self._last[1]):
            with scratch_folder() as folder:
                self.store.save(folder)
                self._last = (version, Tracker(str(folder), self._objects).snapshot())
        return self._last[1]


@functools.lru_cache(maxsize=64)
def _source(path: str, store: int, folder: Path, pid: int) -> list[Source]:
    """A place for what a process's runs share. It starts empty."""
    return []


def real_sources(declared: Mapping[str, Store | None], objects: Objects, project: Path) -> dict[str, Source]:
    make_private(objects.folder)
    sources = {}
    for name, store in declared.items():
        shared = _source(path := os.path.normpath(project / name), id(store), objects.folder, os.getpid())
        if not shared:
            shared.append(Tracker(path, objects) if store is None else Saves(store, objects))
        sources[name] = source = shared[0]
        if isinstance(source, Tracker):
            source.recall()
    return sources


def remember(sources: Mapping[str, Source]) -> None:
    for source in sources.values():
        if isinstance(source, Tracker):
            source.remember()


class Keeper:
    """The state of one run that is being recorded. If anything fails, the run goes on without it."""

    def __init__(self, gate: Gate) -> None:
        self._gate, self._has_failed = gate, False
        self._sources: Mapping[str, Source] = {}
        self._objects = Objects(home_of(gate.recorder.path.parent if gate.recorder.path else Path()))
        self._open: list[Passage] = []
        self._first: dict[str, str] = {}
        self._last: dict[str, str] = {}
        self._lock = threading.RLock()

    def declare(self, state: tuple[Declared, ...]) -> None:
        with self._working():
            new = {name: store for name, store in by_name(state).items() if name not in self._sources}
            if new and not self._has_failed:
                self._sources = {**self._sources, **real_sources(new, self._objects, Path.cwd())}
                self._look()

    def start(self) -> None:
        with self._working():
            self._look()

    def began(self, passage: Passage) -> None:
        with self._working():
            self._look()
            self._open.append(passage)

    def ended(self, passage: Passage) -> None:
        with self._working():
            self._look(passage)
            self._open = [each for each in self._open if each is not passage]

    def finish(self) -> None:
        with self._working():
            self._look(is_final=True)
            remember(self._sources)

    def _look(self, ending: Passage | None = None, is_final: bool = False) -> None:
        recorder = self._gate.recorder
        if not self._sources or not recorder.writing:
            return
        now = {name: source.snapshot() for name, source in self._sources.items()}
        found = changes(self._objects, self._last, now)
        if found or now.keys() != self._last.keys():
            tools = [each for each in self._open if each.request.kind != "model"]
            writers = [each for each in tools if each.request.effect != "read"] or tools
            by = ending if ending in writers else next(iter(writers), None)
            code = code_of(by.function) if by and by.request.effect == "state" else None
            is_outside = by is None and bool(self._open)
            who = {"by": by and by.number, "code": code and code[0], "outside": is_outside}
            recorder.state(State(tick=recorder.tick(), snapshots=now, changes=found, **who))  # type: ignore[arg-type]
        self._first, self._last = now | self._first, now
        if is_final:
            in_all = changes(self._objects, self._first, now)
            recorder.state(State(tick=recorder.tick(), snapshots=now, changes=in_all, final=True))

    @contextlib.contextmanager
    def _working(self) -> Iterator[None]:
        try:
            with self._lock, entered(no_run()):
                yield
        except Exception as error:
            self._sources, self._has_failed = {}, True
            raise_if_signalled(error)
            self._gate.recorder.state(State(tick=self._gate.recorder.tick(), snapshots={}))
            self._gate.recorder.note(f"recording goes on without state: {str(error).rstrip('.')}")
