"""Writing the edits, of which several may be to one file."""

import difflib
import io
from collections.abc import Sequence
from pathlib import Path

from symrepl._base.errors import SymreplError
from symrepl._project.sources import Edit


def apply_all(edits: Sequence[Edit], folder: Path) -> list[SymreplError | None]:
    """For each edit, why it was not written. One that touches the same lines as an earlier one is not."""
    written: dict[str, bytes | None] = {}
    problems: list[SymreplError | None] = []
    for edit in edits:
        try:
            rebased = _on_top_of(edit, written[edit.path]) if edit.path in written else edit
            rebased.apply(folder)
            written[edit.path] = rebased.after
            problems.append(None)
        except (SymreplError, OSError) as error:
            problems.append(SymreplError(str(error)))
    return problems


def _on_top_of(edit: Edit, now: bytes | None) -> Edit:
    clash = SymreplError(f"{edit.path}: another edit changed the same lines. Run the command again for this one.")
    if now is None or edit.before is None or edit.after is None:
        raise clash
    before, ours, theirs = (io.BytesIO(side).readlines() for side in (edit.before, edit.after, now))
    kept = difflib.SequenceMatcher(None, before, theirs, autojunk=False).get_matching_blocks()
    changes = difflib.SequenceMatcher(None, before, ours, autojunk=False).get_opcodes()
    for _, start, end, new_start, new_end in reversed([change for change in changes if change[0] != "equal"]):
        block = next((each for each in kept if each.size and each.a <= start and end <= each.a + each.size), None)
        if block is None:
            raise clash
        theirs[start + block.b - block.a : end + block.b - block.a] = ours[new_start:new_end]
    return Edit(edit.path, now, b"".join(theirs))
