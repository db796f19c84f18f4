"""`symrepl export --scrub`."""

from pathlib import Path

from rich.table import Column

from symrepl._base.errors import SymreplError
from symrepl._cli.output import counted, emit, err, one_line, say, say_diff, short, table
from symrepl._cli.reruns import tidy_when_terminated
from symrepl._export.scrub import Rules, Scrubbed, scrub
from symrepl._fork.code import Code
from symrepl._store.runs import bundles_in, conversations_in, path_of

_MOST_ROWS = 40


def write_copies(
    paths: list[Path], conversation: bool, out: Path | None, rules: Rules, code: Code, as_json: bool
) -> int:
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
        copies = scrub(bundles, out, rules, code)
    for copy in copies:
        (emit if as_json else _show)(copy)
    if not as_json:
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
