"""The ledger: what a command has paid for, and the fingerprint of what that depended on."""

import contextlib
import itertools
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self, TypeVar

from symrepl._base.errors import SymreplError
from symrepl._base.files import make_private
from symrepl._base.settings import load_settings
from symrepl._engine.plan import Cost
from symrepl._engine.record.sources import digest
from symrepl._fork.arms import Arm, Trial, digest_of
from symrepl._fork.limits import Limits
from symrepl._project.files import project_files
from symrepl._runner.jobs import load
from symrepl._store.reports import jsonable
from symrepl._trace import Json
from symrepl._trials.migrations import model_servers, upgraded

VERSION = 2
UNFINISHED = "unfinished"
_MAX_MODULES = 5000
T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Tried:
    """A finished trial, with its place in the experiment."""

    phase: str
    arm: str
    """The arm's key."""
    task: str
    label: str = ""
    """The arm in words, such as "a hint at step 2"."""
    trial: Trial


def fingerprint(design: object, limits: Limits, each: Cost | None = None) -> str:
    """Of what is known beforehand: the feature's own `design`, the options, the servers and a trial's own budget.

    The command's budget is left out, so that it can be raised. The ledger adds the files that the trials read.
    """
    options = (sorted(limits.allow), limits.check, limits.model, limits.timeout, each, limits.all_effects())
    servers = model_servers()
    return digest_of(design, options, servers, *filter(None, [limits.match]))


class Ledger:
    """An append-only log of finished trials and other paid work, so that an interrupted command pays for none twice.

    Each line is a JSON object. `trial` and `sources` add to those before; any other key replaces its earlier value.
    """

    def __init__(self, file: Path, fingerprint: str = "") -> None:
        self.file = file
        self.folder = file.parent
        self.tried: list[Tried] = []
        self.afresh_because: str | None = None
        """The file whose change made an earlier command's trials useless."""
        self._fingerprint = fingerprint
        self._entries: dict[str, Json] = {}
        self._sources: set[tuple[str, str | None]] = set()
        for line in lines_of(file):
            if isinstance(version := line.get("version"), int) and version > VERSION:
                raise SymreplError(f"A newer symrepl wrote {file}. Upgrade, or delete it to start afresh.")
            self._read(upgraded(line))
        self.resumed = bool(self.tried or self._entries)

    @classmethod
    def unfinished(cls, design: object, limits: Limits) -> Self:
        """The ledger of this design in symrepl's own folder. It is emptied if a file that its trials read has changed.

        Any Python file of the project counts as read: a trial that is killed cannot tell, nor can a subprocess.
        """
        modules = (file for file in project_files(Path()) if file.suffix == ".py")
        code = [(file, digest(file)) for file in itertools.islice(modules, _MAX_MODULES)]
        name = fingerprint((design, code), replace(limits, timeout=float(limits.timeout)))
        ledger = cls(load_settings().dir / UNFINISHED / f"{name}.trials", name)
        if changed := ledger.change():
            ledger._forget()  # The file stays until there is something to write: the edit may be undone.
            ledger.afresh_because = changed
        return ledger

    def change(self) -> str | None:
        """What has changed since the trials here were made, so that new ones must not be counted with them."""
        if self._entries.get("fingerprint", self._fingerprint) != self._fingerprint:
            return "the function, the options or the model's address"
        return next((name for name, then in sorted(self._sources, key=str) if _digest(name) != then), None)

    def keep(self, tried: Tried, arm: Arm | None = None) -> None:
        """A version's name says how its copy differs, so its files are compared as the working folder has them."""
        known = {name for name, _ in self._sources}
        sources: dict[str, str | None] = dict(arm.sources) if arm else {}
        if arm and arm.version:
            sources = {name: _digest(name) for name in sources if name not in known and self._fingerprint}
        # A bundle beside the ledger is named alone, so that the folder can be moved.
        bundle = tried.trial.bundle
        is_beside = bundle is not None and bundle.absolute().parent == self.folder.absolute()
        stored = replace(tried, trial=replace(tried.trial, bundle=Path(bundle.name))) if bundle and is_beside else tried
        self._write({"trial": stored, "sources": dict(sources.items() - self._sources)})

    def get(self, key: str, kind: type[T]) -> T | None:
        return load(kind, json.dumps(self._entries[key])) if key in self._entries else None

    def all(self, prefix: str, kind: type[T]) -> list[T]:
        return [load(kind, json.dumps(value)) for key, value in self._entries.items() if key.startswith(prefix)]

    def put(self, key: str, value: T) -> T:
        self._write({key: value})
        return value

    def once(self, key: str, kind: type[T], make: Callable[[], T]) -> T:
        found = self.get(key, kind)
        return self.put(key, make()) if found is None else found

    def clear(self) -> None:
        self.file.unlink(missing_ok=True)
        self._forget()

    def _forget(self) -> None:
        self.tried.clear()
        self._entries.clear()
        self._sources.clear()
        self.resumed = False

    def _write(self, entries: dict[str, object]) -> None:
        if self._entries.get("version") != VERSION:
            entries = {"version": VERSION, "fingerprint": self._fingerprint, **entries}
        line = jsonable(entries)
        try:
            make_private(self.folder)
            self.file.touch(0o600)
            with self.file.open("w" if self.afresh_because and not self._entries else "a") as file:
                file.write("\n" + json.dumps(line))  # The line before it may have been cut short.
        except OSError as error:
            raise SymreplError(f"Cannot write {self.file}: {error.strerror}. Check its folder and its disk.") from None
        self._read(line)

    def _read(self, line: dict[str, Json]) -> None:
        self._sources.update(line.pop("sources", {}).items())
        if stored := line.pop("trial", None):
            tried = load(Tried, json.dumps(stored))
            if (bundle := tried.trial.bundle) and len(bundle.parts) == 1:
                tried = replace(tried, trial=replace(tried.trial, bundle=self.folder / bundle))
            self.tried.append(tried)
        self._entries.update(line)


def _digest(name: str) -> str | None:
    return digest(Path(name))


def lines_of(file: Path) -> Iterator[dict[str, Json]]:
    for text in file.read_text(errors="replace").splitlines() if file.is_file() else ():
        with contextlib.suppress(ValueError):  # The line that was being written when the process was killed.
            if isinstance(line := json.loads(text), dict):
                yield line
