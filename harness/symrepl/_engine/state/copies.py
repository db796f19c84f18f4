"""The private copies of the declared state on which a replay, a trial or a task runs."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from symrepl._engine.containment.containment import Containment
from symrepl._engine.gate import no_run
from symrepl._engine.hooks.escapes import Led
from symrepl._engine.scope import entered
from symrepl._engine.state import postgres
from symrepl._engine.state.keeper import Saves, Source
from symrepl._project.scratch import scratch_folder
from symrepl._state.objects import Objects, StateError
from symrepl._state.restore import restore
from symrepl._state.store import PREFIX, Store
from symrepl._state.tracker import SIDE_FILES, Tracker


class Copies:
    """Each path lies in the scratch layer, where every tool finds it, and each store has made its own copy."""

    def __init__(self, containment: Containment, objects: Objects, start: Mapping[str, str]) -> None:
        """Before the program is imported, since that may open its database."""
        self.objects, self.start = objects, dict(start)
        self.sources: dict[str, Source] = {}
        self.todays: list[str] = []
        """The declared names of which there was no snapshot."""
        self._containment = containment
        with self.working():
            for name in start:
                if not name.startswith(PREFIX):
                    self._place(name)
                elif name.startswith(PREFIX + postgres.KIND):
                    containment.has_stores = True
                    early = postgres.awaiting(name.removeprefix(PREFIX), self._adopt)
                    containment.afterwards.enter_context(Led.by(early))

    def declare(self, declared: Mapping[str, Store | None]) -> None:
        """What the program says once it is imported. Even with no snapshot, the real one stays as it is."""
        self.todays = [name for name in declared if name not in self.start]
        for name, store in declared.items():
            if store is not None:
                self._adopt(store)
            elif name not in self.sources:
                with self.working():
                    overlay = self._containment.overlay
                    overlay.folder("files")
                    sides = () if os.path.isdir(name) else SIDE_FILES
                    overlay.pinned.update(overlay.resolve(name) + side for side in ("", *sides))
        if self._containment.has_stores:
            postgres.require_known_drivers([*self.start, *self.sources])

    def set(self, name: str, snapshot: str) -> None:
        source = self.sources.get(name)
        if isinstance(source, Tracker):
            restore(source, snapshot)
        elif isinstance(source, Saves) and source.snapshot() != snapshot:
            self._fill(source.store, snapshot)

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        with entered(no_run()), self._containment.working():
            yield

    def _place(self, name: str) -> None:
        overlay = self._containment.overlay
        path, tree = overlay.resolve(name, follow=False), self.objects.tree(self.start[name])
        left_out = {each for each, entry in tree.items() if entry.kind == "left-out"}
        for side in () if "" in tree and tree[""].kind == "folder" else SIDE_FILES:
            overlay.pin(path + side)
        place = overlay.pin(path, [os.path.join(path, each) for each in left_out])
        self.sources[name] = Tracker(place, self.objects, left_out)
        self.set(name, self.start[name])

    def _adopt(self, store: Store) -> None:
        if (name := PREFIX + store.name) in self.sources:
            return
        self._containment.has_stores = True
        try:
            with self.working():
                snapshot = self.start.get(name) or Saves(store, self.objects).snapshot()
                self._containment.afterwards.enter_context(store.private_copy())
                self.sources[name] = Saves(store, self.objects)
                self._fill(store, snapshot)
        except Exception as error:
            raise StateError(f"Cannot make a copy of {store.name}: {str(error).strip().rstrip('.')}.") from None

    def _fill(self, store: Store, snapshot: str) -> None:
        with scratch_folder() as scratch:
            restore(Tracker(str(folder := Path(scratch, "saved")), self.objects), snapshot)
            store.restore(folder)
