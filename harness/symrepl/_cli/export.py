"""`symrepl export`."""

import contextlib
import itertools
import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Literal

from rich.table import Column
from typer import Option

from symrepl._base.errors import SymreplError
from symrepl._base.files import make_private
from symrepl._base.settings import STATE_FOLDER
from symrepl._bundle.frames import SUFFIX
from symrepl._bundle.reader import write_copy
from symrepl._cli.options import AsJson, EntryName, RecordedCode, Runs, WholeConversation
from symrepl._cli.output import Errors, counted, emit, err, one_line, say, say_diff, short, table
from symrepl._cli.reruns import tidy_when_terminated
from symrepl._export.collector import send
from symrepl._export.files import TABLES, export_file, records_of
from symrepl._export.scrub import Rules, Scrubbed
from symrepl._export.scrub import scrub as scrubbed
from symrepl._export.secrets import ThoroughSecrets, without_secrets
from symrepl._fork.code import Code
from symrepl._store.reports import as_json
from symrepl._store.runs import bundles_in, conversations_in, path_of, traces_in
from symrepl._store.state import carry_state
from symrepl._trace import Json, Trace

_MOST_ROWS = 40


def export(
    paths: Runs,
    form: Annotated[
        Literal["otlp", "atif", "chat", "csv", "parquet", "pairs"] | None,
        Option("--format", help="pairs: failed and repaired turns. A table goes by --out's suffix."),
    ] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="By default, JSON Lines go to stdout.")] = None,
    endpoint: Annotated[str | None, Option(metavar="URL", help="Send the runs to this OTLP/HTTP collector.")] = None,
    as_object: AsJson = False,
    scrub: Annotated[bool, Option("--scrub", help="Copy bundles with stand-ins for personal data.")] = False,
    pattern: Annotated[list[str] | None, Option(metavar="REGEX", help="Scrub this too. Repeatable.")] = None,
    keep: Annotated[list[str] | None, Option(metavar="VALUE", help="Leave this value in the copy. Repeatable.")] = None,
    no_cookies: Annotated[bool, Option("--no-cookies", help="Leave cookies out of the copy.")] = False,
    no_screenshots: Annotated[bool, Option("--no-screenshots", help="Blank every image in the copy.")] = False,
    with_state: Annotated[bool, Option("--with-state", help="Copy bundles with their databases and files.")] = False,
    conversation: WholeConversation = False,
    entry: EntryName = None,
    recorded_code: RecordedCode = False,
) -> int:
    """symrepl export 4f3d1e --scrub --out shared.symrepl"""
    if with_state:
        if scrub or form or endpoint or out is None:
            raise SymreplError("--with-state copies bundles, unscrubbed, and takes only --out FOLDER.")
        return _copy_with_state(paths, out, as_object)
    if not scrub:
        if pattern or keep or no_cookies or no_screenshots or conversation or entry or recorded_code:
            raise SymreplError("Only --format, --out and --endpoint go without --scrub. Add --scrub.")
        return _convert(paths, _chosen(form, out, endpoint), out, endpoint, as_object)
    if form or endpoint:
        raise SymreplError("--scrub writes bundles. Scrub first, then export the copies with --format or --endpoint.")
    rules = Rules(
        patterns=tuple(pattern or ()), keep=tuple(keep or ()), cookies=not no_cookies, screenshots=not no_screenshots
    )
    return _scrub(paths, conversation, out, rules, Code(entry=entry, recorded=recorded_code), as_object)


def _copy_with_state(paths: list[Path], out: Path, as_object: bool) -> int:
    errors = Errors()
    if out.suffix == SUFFIX or out.is_file():
        raise SymreplError(f"With --with-state, --out is a folder, and {out} is none.")
    for bundle in errors.skip(bundles_in(map(path_of, paths))):
        if (copy := out / bundle.path.name).exists():
            raise SymreplError(f"{copy} exists already. Remove it, or give --out another folder.")
        make_private(out)
        carry_state(bundle, out)
        write_copy(without_secrets(bundle, ThoroughSecrets()), copy)
        if as_object:
            emit({"id": bundle.header.id, "out": copy, "state": sorted(bundle.first_state)})
        elif names := ", ".join(sorted(bundle.first_state)):
            say(f"Wrote {short(copy)}. {short(out / STATE_FOLDER)} holds all of {names}, unscrubbed.", style="yellow")
        else:
            say(f"Wrote {short(copy)}, which has no state.")
    return errors.status()


def _convert(paths: list[Path], form: str, out: Path | None, endpoint: str | None, as_object: bool) -> int:
    if out is None and endpoint is None and (as_object or form in TABLES):
        raise SymreplError("Name the file to write with --out FILE.")
    errors, read = Errors(), list[str]()
    traces = _noting(errors.skip(traces_in(map(path_of, paths))), read, out)
    if (first := next(traces, None)) is None:
        return errors.status()
    traces, written = itertools.chain([first], traces), None
    if out is not None and form in TABLES:
        from symrepl._export.tables import write_table

        with export_file(out) as draft:
            write_table(traces, form, draft)
    else:
        written = _deliver(records_of(traces, form), out, endpoint)
    found = {"pairs": written} if form == "pairs" else {}
    if as_object:
        emit({"format": form, "runs": len(read), "out": out, **found})
    elif out or endpoint:
        runs = counted(len(read), "run")
        what = f"{counted(written or 0, 'pair')} from {runs}" if form == "pairs" else runs
        say(f"Wrote {what} to {short(out)}." if out else f"Sent {what}.")
    if written == 0:
        say("No failed run here has a fork that passed with another turn. `symrepl repair` makes such forks.", to=err)
    return errors.status(written != 0)


def _chosen(form: str | None, out: Path | None, endpoint: str | None) -> str:
    if endpoint is not None and form not in (None, "otlp"):
        raise SymreplError(f"--endpoint takes OTLP, not {form}. Leave --format out.")
    suffix = out.suffix.lower()[1:] if out else None
    if chosen := form or ("otlp" if endpoint else suffix if suffix in TABLES else None):
        return chosen
    raise SymreplError("Choose what to write with --format: otlp, atif, chat, csv, parquet or pairs.")


def _noting(traces: Iterable[Trace], read: list[str], out: Path | None) -> Iterator[Trace]:
    for trace in traces:
        if out is not None and out.exists() and out.samefile(trace.source):
            raise SymreplError(f"{out} is among the files to read, and would be lost. Give --out another name.")
        read.append(trace.id)
        yield trace


def _deliver(records: Iterable[Json], out: Path | None, endpoint: str | None) -> int:
    """To the collector and the file, or with neither to stdout. Returns how many there were."""
    count = 0
    with contextlib.ExitStack() as stack:
        file = stack.enter_context(stack.enter_context(export_file(out)).open("w", encoding="utf-8")) if out else None
        for record in records:
            count += 1
            if endpoint is not None:
                send(record, endpoint)
            if file is not None:
                file.write(as_json(record) + "\n")
            elif endpoint is None:  # As ASCII, in which no control character reaches a terminal.
                sys.stdout.write(json.dumps(json.loads(as_json(record))) + "\n")
    return count


def _scrub(paths: list[Path], conversation: bool, out: Path | None, rules: Rules, code: Code, as_object: bool) -> int:
    if out is None:
        raise SymreplError("Name the copy with --out FILE, or a folder for several copies.")
    if conversation:
        conversations = conversations_in(paths)
        paths = [Path(turn.trace.source) for each in conversations for turn in each.turns]
        for note in (note for each in conversations for note in each.notes):
            say(note, style="yellow", to=err)
    bundles = []
    for found in bundles_in(map(path_of, paths)):
        if isinstance(found, SymreplError):
            raise found
        bundles.append(found)
    with tidy_when_terminated():
        copies = scrubbed(bundles, out, rules, code)
    for copy in copies:
        (emit if as_object else _show)(copy)
    if not as_object:
        say("Names and postal addresses are replaced only by --pattern. Read a copy before you share it.", style="dim")
    return int(not all(copy.replays for copy in copies))


def _show(copy: Scrubbed) -> None:
    say(f"Wrote {short(copy.out)}, with {counted(len(copy.replaced), 'value')} replaced.", style="bold")
    rows = [
        [each.kind, one_line(each.value, 45), one_line(each.stand_in, 45), str(each.count)] for each in copy.replaced
    ]
    if rows:
        table(["kind", "value", "stand-in", Column("places", justify="right")], rows[:_MOST_ROWS])
    if more := rows[_MOST_ROWS:]:
        say(f"and {len(more)} more, which --json lists")
    for what, count in copy.removed.items():
        say(f"Removed {what}: {count}.")
    if images := copy.unread.get("images"):
        say(f"Kept unread: {counted(images, 'image')}. --no-screenshots removes images.", style="yellow")
    if binary := copy.unread.get("binary"):
        say(f"Kept: {counted(binary, 'binary value')}, in which only plain text was searched.", style="yellow")
    if copy.replays:
        say("The copy replays.\n", style="green")
        return
    where = f": at step {copy.divergence.step}, {copy.divergence.reason}" if copy.divergence else ""
    say(f"The copy does not replay{where}.", style="red")
    if copy.divergence is not None:
        say_diff(copy.divergence.diff)
    say(f"{copy.problem}\n")
