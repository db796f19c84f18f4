"""Making an edit of a source file, and writing several."""

import difflib
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from symrepl._base.errors import SymreplError
from symrepl._context.library import Library, Passage
from symrepl._context.values import Value, values_in
from symrepl._project.sources import Edit, SourceFile, replace_span
from symrepl._project.sources.words import placed_words, words_of

_COMPARED = 50
_BULLET = r"(?:[-*+] +|\d+[.)] +)?"
_KEY = r"""(?:"?[\w-]+"?: +)?["']?"""


def swapped(file: SourceFile, passage: Passage, old: Value, new: Value) -> Edit:
    """The file with the new value wherever this sentence has the old."""
    spans = set(_spans(file, passage, old, new))
    if not spans:
        raise SymreplError(f"{old.text!r} is not in {file.path} as it was seen.")
    now = file
    for start, end, text in sorted(spans, reverse=True):
        data = replace_span(now, start, end, text).after or b""
        now = replace(now, data=data, text=data.decode(file.encoding))
    return Edit(file.path, file.data, now.data)


def _spans(file: SourceFile, passage: Passage, wrong: Value, right: Value) -> Iterator[tuple[int, int, str]]:
    placed = placed_words(file.prose[passage.start : passage.end])
    words = [word for word, _, _ in placed]
    spellings = [each for each in values_in(passage.text) if each.same(wrong)]
    if not spellings or (wrong.figure and not right.figure):
        spellings = [wrong]
    for old in {each.text: each for each in spellings}.values():
        new, wanted, marks = right.spelt_like(old), words_of(old.text), placed_words(old.text)
        before, after = (old.text[: marks[0][1]], old.text[marks[-1][2] :]) if marks else ("", "")
        for at in (at for at in range(len(words)) if wanted and words[at : at + len(wanted)] == wanted):
            start, end = passage.start + placed[at][1], passage.start + placed[at + len(wanted) - 1][2]
            if re.match(r"[.,:]\d", file.text[end : end + 2]) or re.match(r"\d[.,:]", file.text[start - 2 : start]):
                continue  # Part of a longer number.
            if new.startswith(before) and new.endswith(after):
                # A sign that stays is left alone, since the file may hold it as an escape.
                if not before or before[-1].isspace() or not file.text[start - 1].isspace():
                    yield start, end, new[len(before) : len(new) - len(after)]
            elif file.text.endswith(before, 0, start) and file.text.startswith(after, end):
                yield start - len(before), end + len(after), new


def rewritten(file: SourceFile, passage: Passage, sentence: str) -> Edit:
    """The file with `sentence`, which may be empty, in place of the passage. A bullet or a key stays."""
    old = file.text[passage.start : passage.end]
    lead = re.match(_BULLET if file.syntax == "text" else _BULLET + _KEY, old)
    start, end = passage.start + (lead.end() if lead else 0), passage.end
    end -= len(old) - len(old.rstrip("\"',")) if file.syntax != "text" else 0
    if not sentence and file.syntax == "text":
        start, line_end = passage.start, re.match(r"[ \t]*\r?\n", file.text[end:])
        begins_line = not file.text[:start].rpartition("\n")[2].strip()
        end += line_end.end() if line_end and begins_line else file.text.startswith(" ", end)
    return replace_span(file, start, end, sentence)


def new_page(title: str, body: str, neighbours: Sequence[str], library: Library) -> Edit:
    """Beside the pages that the agent reads, with their ending and line ends."""
    files = library.sources.files
    folders = Counter(PurePosixPath(path).parent for path in neighbours)
    folder = folders.most_common(1)[0][0] if folders else PurePosixPath()
    beside = [files[path] for path in neighbours if PurePosixPath(path).parent == folder]
    like = min(beside, key=lambda file: file.syntax != "text", default=None)
    suffix = PurePosixPath(like.path).suffix if like and like.syntax == "text" else ".md"
    stem = "-".join(words_of(title))[:60]
    names = ((folder / f"{stem}{ending}{suffix}").as_posix() for ending in ["", *(f"-{n}" for n in range(2, 1000))])
    path = next(name for name in names if not (library.sources.folder / name).exists())
    text = f"{'' if suffix == '.txt' else '# '}{title}\n\n{body}\n"
    mostly_crlf = 2 * sum(file.newline == "\r\n" for file in beside[:_COMPARED]) > len(beside[:_COMPARED])
    return Edit(path, None, text.replace("\n", "\r\n" if mostly_crlf else "\n").encode(errors="replace"))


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
