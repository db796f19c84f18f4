"""Where a job's state comes from and goes to, for every way of running a program again."""

import contextlib
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from symrepl._base.errors import SymreplError
from symrepl._base.files import make_private
from symrepl._base.settings import STATE_FOLDER, load_settings
from symrepl._bundle.reader import Bundle
from symrepl._engine.containment import databases
from symrepl._engine.gate import no_run
from symrepl._engine.hooks import audit, installer
from symrepl._engine.plan import Plan
from symrepl._engine.playback.guard import ALLOWANCE, SUBPROCESS, Guard
from symrepl._engine.record.run import Execution, Program
from symrepl._engine.record.sources import digest
from symrepl._engine.scope import entered
from symrepl._engine.state.copies import Copies
from symrepl._engine.state.declared import by_name
from symrepl._engine.state.keeper import Saves, real_sources, remember
from symrepl._engine.state.rewinder import Rewinder
from symrepl._project.files import is_library
from symrepl._state.objects import Objects, found_for, home_of
from symrepl._state.store import Store

MAX_SENT_BYTES = 256 << 20
_WRITING = os.O_WRONLY | os.O_RDWR


def folder_for(bundle: Bundle, plan: Plan, forks: Path) -> Path | None:
    """The state folder that a job reads. A fork's is that of its own bundle, which must not depend on another."""
    if not bundle.has_state:
        return None
    if (found := found_for(bundle.path, bundle.snapshots)) is None:
        if plan.forks or plan.judged:
            raise SymreplError(
                f"{bundle.path} was recorded with state, and no {STATE_FOLDER} folder beside it has that. Where it was "
                "recorded, copy both with `symrepl export RUN --with-state --out FOLDER`."
            )
        return None
    if not plan.forks:
        return found.folder
    make_private(home := home_of(forks))
    Objects(home).take(bundle.snapshots, found)
    return home


def declared_by(program: Program) -> dict[str, Store | None]:
    return by_name((*program.state, *load_settings(on_mistake=lambda mistake: None).state))


def surveyed(program: Program, guard: Guard, folder: Path) -> dict[str, str]:
    """In a worker: the declared names, and a snapshot of each store. Paths are for `completed`."""
    if not (declared := declared_by(program)):
        return {}
    containment, objects = guard.contain_state(), Objects(folder)
    containment.has_stores = True
    try:
        with entered(no_run()), containment.working() as overlay:
            overlay.pinned.update(overlay.resolve(name) for name in declared)
            make_private(folder)
            return {name: "" if store is None else Saves(store, objects).snapshot() for name, store in declared.items()}
    except Exception as error:
        raise SymreplError(f"Cannot save the state that the tasks start from: {error}") from None


def completed(survey: Mapping[str, str], folder: Path, project: Path) -> dict[str, str]:
    """With a snapshot of each path, which a worker may not see."""
    try:
        paths = real_sources({name: None for name in survey if not survey[name]}, Objects(folder), project)
        start = {**survey, **{name: source.snapshot() for name, source in paths.items()}}
        remember(paths)
    except (OSError, SymreplError) as error:
        raise SymreplError(f"Cannot save the state that the tasks start from: {error}.") from None
    return start


def send(snapshots: Iterable[str], folder: Path, parcel: Path) -> None:
    """For a worker that does not see this disk."""
    parcel.mkdir()
    if Objects(parcel).take(snapshots, Objects(folder)) > MAX_SENT_BYTES:
        raise SymreplError(
            f"The state takes over {MAX_SENT_BYTES >> 20} MiB, the most that is sent to workers. Run it here."
        )


def receive(parcel: Path, folder: Path) -> None:
    objects = Objects(folder)
    if new := [file for file in parcel.iterdir() if not objects.has(file.name)]:
        make_private(folder)
    for file in sorted(new):  # Trees sort last.
        objects.receive(file)


def copies_of(start: Mapping[str, str], guard: Guard, folder: Path | None, keeps: bool) -> Copies | None:
    """Before the program is imported. With `keeps`, the run's own snapshots go into `folder` too."""
    return None if folder is None or not start else _copies(start, guard, folder, keeps)


def attach(execution: Execution, guard: Guard, copies: Copies | None) -> None:
    """After the program is imported, and before it runs."""
    playback, declared = execution.playback, declared_by(execution.program)
    if playback is None or not (declared or copies):
        return
    copies = copies or _copies({}, guard, None, keeps=False)
    copies.declare(declared)
    for name in copies.todays:
        playback.excuse(f"the run has no snapshot of {name}, so its copy is of today's")
    playback.world.is_restored = not copies.todays
    if copies.start:
        execution.gate.state = Rewinder(execution.gate, playback, copies)


class FilesRead:
    """The project's files that a run depends on: its modules, and the prompts and data that it opens from now on.

    An audit hook cannot be removed, so this is only for a worker's process.
    """

    def __init__(self, guard: Guard) -> None:
        self._project, self._guard = Path.cwd(), guard
        self._read: set[str] = set()
        self._written: set[str] = set()
        audit.listen(["open"], self._audit)

    def digests(self) -> dict[str, str]:
        """What the run also wrote is its state, and no source."""
        modules = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
        names = {name for name in (*modules, *self._read - self._written) if isinstance(name, str)}
        files = (Path(name) for name in names if name.startswith(str(self._project)) and not is_library(name))
        inside = (file.relative_to(self._project) for file in files if file.is_relative_to(self._project))
        kept = (file for file in inside if self._is_source(file))
        return {file.as_posix(): found for file in kept if (found := digest(self._project / file))}

    def _is_source(self, file: Path) -> bool:
        if file.suffix == ".pyc" or ".symrepl" in file.parts or STATE_FOLDER in file.parts:
            return False
        containment = self._guard.containment
        return file.suffix == ".py" or not (containment and containment.overlay.is_pinned(str(file.absolute())))

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if isinstance(arguments[0], str | os.PathLike):
            name = os.path.normpath(self._project / os.fsdecode(arguments[0]))
            (self._written if arguments[2] & _WRITING else self._read).add(name)


@contextlib.contextmanager
def as_it_ended(bundle: Bundle) -> Iterator[Copies | None]:
    """For a check that runs in a process of its own: all of that process sees the run's final state."""
    if not bundle.has_state:
        yield None
        return
    installer.install()
    guard = Guard()
    guard.whole_process = guard.network_allowed = True
    folder = folder_for(bundle, Plan(), Path())
    if folder is None:
        raise SymreplError("the run's state is missing")
    with guard.watching((ALLOWANCE, SUBPROCESS)):
        yield _copies(bundle.states[-1].snapshots, guard, folder, keeps=False)


def _copies(start: Mapping[str, str], guard: Guard, folder: Path | None, keeps: bool) -> Copies:
    containment = guard.contain_state()
    with containment.working() as overlay:
        scratch = Path(overlay.folder("tmp"), STATE_FOLDER)
        scratch.mkdir(exist_ok=True)
    places = [folder] if folder and keeps else [scratch, *filter(None, [folder])]
    copies = Copies(containment, Objects(*places), start)
    if not guard.whole_process:
        databases.watch_open_connections(containment)
    return copies
