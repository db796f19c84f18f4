"""Who else says so: other conversations, a tool's own answer, another source."""

import re
from collections.abc import Iterable, Sequence

from rapidfuzz.fuzz import ratio

from symrepl._context.causes import Cause, Evidence
from symrepl._context.language import terms_of
from symrepl._context.library import Library, Passage
from symrepl._context.stale import tool_saying
from symrepl._context.values import Value, values_in
from symrepl._project.sources.words import words_of

ENOUGH = 2
_COUNTED = 20
"""Witnesses are compared with each other, so only this many are counted."""
_SHORT = 8
"""Two people may well write the same message of fewer words than this, if they asked differently."""
_COPY = 92
_REPLACES = re.compile(r"\b(?:replaces|supersedes|obsoletes|takes the place of|overrides)\b(.*)", re.IGNORECASE)
_REPLACED = re.compile(r"\bthis (?:\w+ ){1,4}(?:superseded|replaced) by\b", re.IGNORECASE)
_A_PAGE = terms_of("page article document doc guide file md txt version previous earlier old older former entire")


def independent(causes: Iterable[Cause]) -> list[Cause]:
    """One for each conversation, and none whose objection is a copy of another's."""
    kept: list[tuple[Cause, str, str]] = []
    for cause in causes:
        complaint = cause.complaint
        if complaint.hostile or not complaint.by_user or len(kept) == _COUNTED:
            continue
        said, asked = " ".join(words_of(complaint.objection.text)), " ".join(words_of(complaint.question))
        long = said.count(" ") >= _SHORT - 1
        if not any(
            other.complaint.conversation.id == complaint.conversation.id
            or (long and min(len(said), len(theirs)) > 40 and (said in theirs or theirs in said))
            or (ratio(said, theirs) >= _COPY and (long or ratio(asked, their_question) >= _COPY))
            for other, theirs, their_question in kept
        ):
            kept.append((cause, said, asked))
    return [cause for cause, _, _ in kept]


def states(cause: Cause, value: Value) -> bool:
    """Whether the objection has the value, and does not deny it."""
    if any(value.same(swap.new) for swap in cause.swaps[:1]):
        return True
    text = cause.complaint.text
    return value.stands_in(text) and not any(each.denied and each.same(value) for each in values_in(text))


def tool_witness(causes: Sequence[Cause], value: Value, subject: frozenset[str], library: Library) -> Evidence | None:
    found = (tool_saying(cause.complaint, value, subject, library) for cause in causes[:_COUNTED])
    return next(filter(None, found), None)


def on_the_same_subject(passage: Passage, causes: Sequence[Cause], library: Library) -> list[Passage]:
    """Sentences of other files that are about what this one is about, and what the users asked."""
    said = terms_of(" ".join(f"{cause.complaint.question} {cause.complaint.text}" for cause in causes[:3]))
    asked = said & passage.subject
    return [
        other
        for other in dict.fromkeys([*library.search(passage.terms | asked), *library.search(said)])
        if other.path != passage.path
        and library.covers(asked, other.subject) >= 0.45
        and (library.covers(passage.terms, other.subject) >= 0.3 or len(asked & other.terms) > 1)
    ]


def replacing(passage: Passage, library: Library) -> Passage | None:
    """A sentence which says that another page takes the place of this one, as a whole."""
    own = library.passages(passage.path)
    name = passage.path.rpartition("/")[2]
    titles = [words_of(name.rpartition(".")[0] or name), words_of(own[0].text)]
    if marked := next((each for each in own[:5] if _REPLACED.search(each.text)), None):
        return marked
    paths = dict.fromkeys(each.path for each in library.search(passage.subject) if each.path != passage.path)
    for other in (each for path in paths for each in library.passages(path)):
        if said := _REPLACES.search(other.text):
            words, itself = words_of(said[1]), re.search(r"\b(?:this|it)\b", other.text[: said.start()], re.IGNORECASE)
            whole = any(title and f" {' '.join(title)} " in f" {' '.join(words)} " for title in titles)
            named = terms_of(said[1]) - _A_PAGE
            described = itself and named and library.covers(named, terms_of(f"{name} {own[0].text}")) >= 0.6
            if name in said[1] or ((whole or described) and (itself or not said.start())):
                return other
    return None
