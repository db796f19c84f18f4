"""With no model: write a verified hint, or an edit of the context, into the file where that text stands."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from symrepl._base.errors import SymreplError
from symrepl._patcher.brief import Brief
from symrepl._patcher.budget import Budget
from symrepl._patcher.evidence import Hint
from symrepl._patcher.proposers import NothingLeftError, title_of
from symrepl._patcher.repository import git
from symrepl._project.sources import Sources, add_sentence


class VerifiedProposer:
    name = "verified hints"

    def propose(self, brief: Brief, checkout: Path, budget: Budget) -> str | None:
        tried = {earlier.title for earlier in brief.rejected}
        for title, diff in _offers(brief, Sources(checkout)):
            if title not in tried:
                with contextlib.suppress(SymreplError):
                    git(checkout, "apply", stdin=diff.encode())
                    return title
        raise NothingLeftError(
            "no verified hint or context edit is left to write into a file; for other edits, give --model or --proposer"
        )


def _offers(brief: Brief, sources: Sources) -> Iterator[tuple[str, str]]:
    """Each edit's title and diff. The title is the one that its round will have, so that none is offered twice."""
    for hint in brief.evidence.hints:
        yield from _places(hint, sources)
    for change in brief.evidence.context:
        if change.diff:
            yield title_of(f"Mend {change.path} as run {change.runs[0][-8:]} calls for"), change.diff


def _places(hint: Hint, sources: Sources) -> Iterator[tuple[str, str]]:
    for text in hint.texts:
        if hint.guidance not in text and (found := sources.locate(text)):
            location = found[0]
            with contextlib.suppress(SymreplError):  # It cannot be put there safely.
                edit = add_sentence(sources.files[location.path], location.start, location.end, hint.guidance)
                yield title_of(f"In {location.path}:{location.first_line}, add: {hint.guidance}"), edit.diff
