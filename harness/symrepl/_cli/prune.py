"""`symrepl prune`."""

import contextlib
import re
from pathlib import Path
from typing import Annotated

from pydantic import ByteSize, TypeAdapter, ValidationError
from rich.filesize import decimal
from typer import Argument, Option

from symrepl._base.errors import SymreplError
from symrepl._base.settings import load_settings
from symrepl._cli.options import AsJson
from symrepl._cli.output import counted, emit, say, short
from symrepl._cli.searching import moment_of
from symrepl._store import prune as _prune


def prune(
    folder: Annotated[Path | None, Argument(metavar="DIR", help="By default, where runs are recorded.")] = None,
    max_size: Annotated[str | None, Option(metavar="SIZE", help="Such as 500MB or 2GiB.")] = None,
    max_age: Annotated[str | None, Option(metavar="AGE", help="Such as 12h, 30d or 8w.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Say what would go, and remove nothing.")] = False,
    as_json: AsJson = False,
) -> int:
    """symrepl prune --max-size 2GB --max-age 30d"""
    if max_size is None and max_age is None:
        raise SymreplError("Say what to keep, with --max-size 2GB, --max-age 30d or both.")
    max_bytes = None if max_size is None else _bytes(max_size)
    since = None if max_age is None else _moment(max_age)
    pruned = _prune.prune(folder or load_settings().dir, max_bytes, since, dry_run)
    if as_json:
        emit(pruned)
    else:
        for path in pruned.removed if dry_run else ():
            say(short(path), style="dim")
        gone = f"{counted(len(pruned.removed), 'file')} ({decimal(pruned.removed_bytes)})"
        left = f"{pruned.kept:,} ({decimal(pruned.kept_bytes)})"
        say(f"{'Would remove' if dry_run else 'Removed'} {gone}, leaving {left}.")
        if pruned.state_bytes:
            say(f"{decimal(pruned.state_bytes)} of that is the state of those runs.")
        if pruned.protected:
            say(f"{len(pruned.protected):,} of those are needed by a test, tracked by git, or being recorded.")
        for path in pruned.protected if dry_run else ():
            say(short(path), style="dim")
    return int(max_bytes is not None and pruned.kept_bytes > max_bytes)


def _bytes(size: str) -> int:
    try:
        # ByteSize would read "1,5GB" as one byte, and a forgotten unit would empty the folder.
        return TypeAdapter(ByteSize).validate_python(size if re.fullmatch(r"0|[\d.]+ ?[A-Za-z]+", size) else "")
    except ValidationError:
        raise SymreplError(f"--max-size takes a size with its unit, such as 500MB or 2GiB, not {size!r}.") from None


def _moment(age: str) -> float:
    if age.endswith(("h", "d", "w")):  # Six months, written as 6m, would empty the folder.
        with contextlib.suppress(SymreplError):
            return moment_of(age)
    raise SymreplError(f"--max-age takes hours, days or weeks, such as 12h, 30d or 8w, not {age!r}.")
