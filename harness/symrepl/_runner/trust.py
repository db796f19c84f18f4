"""Which commands a bundle may start. One from elsewhere can name any script of the project, with any arguments."""

import contextlib
import hashlib
import os
import shlex
from pathlib import Path

from symrepl._base.errors import SymreplError
from symrepl._base.settings import load_settings
from symrepl._base.terminal import Terminal
from symrepl._base.text import escaped
from symrepl._bundle.reader import Bundle
from symrepl._bundle.records import Entry
from symrepl._bundle.values import plain
from symrepl._engine.plan import Plan
from symrepl._project.git import git_files
from symrepl._runner.program.entry import locate, named_entry

ALLOWANCE = "script"
_WRITING_SECONDS = 5


class Trust:
    """The commands that this user has recorded or agreed to, each kept as an empty file named by its hash."""

    _in_this_process: set[str] = set()  # noqa: RUF012

    @classmethod
    def grant(cls, command: str) -> None:
        cls._in_this_process.add(command)
        with contextlib.suppress(OSError, RuntimeError):  # With no home folder, they are asked again next time.
            _mark(command).parent.mkdir(0o700, parents=True, exist_ok=True)
            _mark(command).touch()

    @classmethod
    def holds(cls, command: str) -> bool:
        with contextlib.suppress(OSError, RuntimeError):
            return command in cls._in_this_process or _mark(command).exists()
        return False


def refusal_of(bundle: Bundle, plan: Plan) -> str | None:
    """Why this bundle may not be started, if it may not. A function with `@record` is vouched for by the project."""
    for command in commands_of(bundle, plan):
        if Trust.holds(command):
            continue
        said = f"You did not record {bundle.path}, and git does not track it. It would run:\n  {escaped(command)}\n"
        is_vouched = ALLOWANCE in plan.allow or _was_written_here(bundle) or _is_tracked(bundle.path)
        if not (is_vouched or (Terminal.confirm and Terminal.confirm(said, "Run it?"))):
            allowing = shlex.join(["symrepl", "replay", str(bundle.path), "--allow", ALLOWANCE])
            return f"{said}If you trust it, say so once: {allowing}"
        Trust.grant(command)
    return None


def trust(bundle: Bundle) -> None:
    """For a bundle that this user has just recorded, or copied from a trusted one."""
    for command in commands_of(bundle, Plan()):
        Trust.grant(command)


def commands_of(bundle: Bundle, plan: Plan) -> list[str]:
    """What would run only because the bundle names it. What is not in the project, the loader refuses."""
    entry, commands = bundle.header.entry, []
    if entry.function is None and plan.entry is None and ((file := _file_of(entry)) or plan.checkout):
        script = file.relative_to(Path.cwd()).as_posix() if file else str(entry)
        target = ["-m", entry.module] if entry.as_module else [script]
        commands.append(shlex.join(["python", *target, *map(str, plain(list(bundle.header.args)))]))
    check = named_entry(entry.check) if entry.check and plan.check is None else None
    if check and check.module != entry.module and (_file_of(check) or plan.checkout):
        commands.append(check_command(str(entry.check)))
    return commands


def check_command(name: str) -> str:
    return f"the function {name}, as its check"


def _file_of(entry: Entry) -> Path | None:
    try:
        return locate(entry)
    except SymreplError:
        return None


def _mark(command: str) -> Path:
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
    return state / "symrepl/trusted" / hashlib.sha256(ascii(command).encode()).hexdigest()


def _was_written_here(bundle: Bundle) -> bool:
    """Into this project's store, by this user, and as the run ended: no copy or archive can set that time."""
    status, header = bundle.path.stat(), bundle.header
    ended = header.started + (bundle.finish.time if bundle.finish else 0)
    is_users = os.name == "posix" and status.st_uid == os.getuid() and status.st_mode & 0o077 == 0
    is_untouched = status.st_ctime_ns == status.st_mtime_ns and abs(status.st_ctime - ended) < _WRITING_SECONDS
    is_stored = bundle.path.resolve().is_relative_to(load_settings().dir.resolve()) and header.id in bundle.path.name
    return is_users and is_stored and is_untouched and header.setting.folder == str(Path.cwd())


def _is_tracked(file: Path) -> bool:
    """By the project's own repository."""
    return bool(git_files(Path.cwd(), "--", f":(literal){file.absolute()}"))
