"""Putting together the complaints that have one cause, checking it against tools and sources, and deciding the edit."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from rapidfuzz.fuzz import ratio

from symrepl._base.errors import SymreplError
from symrepl._base.text import counted
from symrepl._context import edits
from symrepl._context.causes import Cause, said_in, written_in
from symrepl._context.library import Library, Passage
from symrepl._context.provenance import Provenance
from symrepl._context.report import Evidence, Grounds, Operation, Recommendation
from symrepl._context.values import MEASURES, Value, values_in
from symrepl._context.words import quotes, sentences_of, terms_of
from symrepl._project.sources import Edit, add_sentence
from symrepl._project.sources.words import readable, words_of
from symrepl._trace import as_text

ENOUGH = 2
"""The independent conversations that make a proposal."""
_COUNTED = 20
"""Conversations are compared with each other, so only this many are counted."""
_COPY = 92
_QUOTED = 3
_UNWRITTEN = "This is not documented yet. Please ask a member of the team."
_LONE = "Only one conversation says so (a copied message counts once), and no tool or source agrees."
_UNWORDED = (
    "The complaints agree, but give nothing that can be checked and carried over. A person should word the edit."
)
_DISPUTED = "The complaints disagree on what is right. A person should decide."
_FOREIGN_LINK = "Users give a link to a domain that the sources never name. A person should check it."


@dataclass(frozen=True, kw_only=True)
class Proposal:
    """What was decided about the complaints that have one cause."""

    causes: Sequence[Cause] = field(repr=False)
    reason: str
    edit: Edit | None = None
    grounds: Grounds = "users"
    fact: str | None = None
    """What is right, in words that may be shown to a model."""
    evidence: Sequence[Evidence] = ()

    @property
    def operation(self) -> Operation:
        if self.edit is None:
            return "NO_ACTION"
        return "CREATE" if self.edit.before is None else "DELETE" if self.edit.after is None else "UPDATE"

    @property
    def recommendation(self) -> Recommendation:
        first, complaints = self.causes[0], [cause.complaint for cause in self.causes]
        turns = [turn for each in self.causes for turn in (each.turn, each.complaint.answer, each.complaint.objection)]
        said = [said_in(turn) for each in complaints[:_QUOTED] for turn in (each.answer, each.objection)]
        written = [written_in(first.passage)] if first.passage and not _adds_to_prompt(first) else []
        return Recommendation(
            operation=self.operation,
            path=self.edit.path if self.edit else first.passage.path if first.passage else None,
            fault=first.fault,
            traces=tuple(dict.fromkeys(turn.trace for turn in turns)),
            diff=self.edit.diff if self.edit else "",
            reason=self.reason,
            expected=(first.new.text if first.new else self.fact) if first.fault else None,
            got=(first.old.text if first.old else said[0].quote) if first.fault else None,
            steps={cause.turn.trace: cause.turn.step for cause in reversed(self.causes)},
            grounds=self.grounds if self.edit else None,
            hint=self.fact and f"Go by this, even where other text says otherwise: {self.fact}",
            evidence=tuple(dict.fromkeys([*written, *self.evidence, *said])),
        )


def proposals(causes: Iterable[Cause], provenance: Provenance) -> Iterator[Proposal]:
    for group in _grouped(causes):
        for agreeing in _by_claim(group):
            if all(cause.tentative for cause in agreeing) and len(_independent(agreeing)) < ENOUGH:
                continue
            try:
                yield _decide(agreeing, provenance)
            except SymreplError as error:
                yield Proposal(causes=agreeing, reason=f"The edit is left to a person: {error}")


def _grouped(causes: Iterable[Cause]) -> list[list[Cause]]:
    """By the sentence at fault; where a page is missing, by the words and the value that complaints share."""
    groups, about = defaultdict[object, list[Cause]](list), defaultdict[str, list[int]](list)
    for cause in causes:
        place = cause.passage.path if cause.passage and cause.fault == "RETRIEVAL_FAILURE" else cause.passage
        key: object = (cause.fault, cause.settled, place, cause.old, cause.addition)
        if cause.fault == "KB_CONTENT_GAP":
            words = sorted(cause.complaint.asked | cause.complaint.said)
            near = dict.fromkeys(number for word in words for number in about[word][-_COUNTED:])
            key = next(
                (number for number in near if any(_same_subject(cause, each) for each in groups[number][:3])),
                len(groups),
            )
            for word in words if key == len(groups) else ():
                about[word].append(len(groups))
        groups[key].append(cause)
    return list(groups.values())


def _same_subject(one: Cause, other: Cause) -> bool:
    """Each speaks of most of what the other asked. With one value claimed, of most of what the other came back to."""
    agree = bool(one.new and other.new and one.new.same(other.new))
    for a, b in itertools.permutations((one.complaint, other.complaint)):
        subject, theirs = a.asked & a.said if agree else a.asked, b.asked | b.said
        if subject and 2 * len(subject & theirs) <= len(subject):
            return False
    return True


def _by_claim(group: Sequence[Cause]) -> list[list[Cause]]:
    """Those that give the best backed value, with those that give none; then the rest. A tie stays together."""
    claims = list(dict.fromkeys(cause.new for cause in group if cause.new))[:_COUNTED]
    if len(claims) < 2 or group[0].settled:
        return [sorted(group, key=lambda cause: cause.new is None)]
    sides = [[cause for cause in group if cause.new and cause.new.same(value)] for value in claims]
    best = max(sides, key=_backing)
    rest = [cause for cause in group if cause.new and not any(cause is each for each in best)]
    if rest and _backing(rest) >= _backing(best):
        return [[replace(cause, settled=_DISPUTED) for cause in group]]
    outvoted = [replace(cause, settled="More conversations, or a tool, give another value.") for cause in rest]
    return [[*best, *(cause for cause in group if not cause.new)], *filter(None, [outvoted])]


def _backing(causes: Sequence[Cause]) -> tuple[bool, int]:
    return any(cause.support for cause in causes), len(_independent(causes))


def _independent(causes: Iterable[Cause]) -> list[Cause]:
    """One user for each conversation or task, and none whose message is a copy of many words."""
    kept: list[tuple[Cause, str]] = []
    for cause in (cause for cause in causes if cause.complaint.by_user):
        complaint, words = cause.complaint, words_of(cause.complaint.objection.text)
        said = " ".join(words if len(words) >= 8 else [*words_of(complaint.exchange[0].text), *words])
        if len(kept) < _COUNTED and not any(
            other.complaint.conversation.origin == complaint.conversation.origin
            or ratio(said, theirs) >= _COPY
            or (min(len(said), len(theirs)) > 40 and (said in theirs or theirs in said))
            for other, theirs in kept
        ):
            kept.append((cause, said))
    return [cause for cause, _ in kept]


def _decide(causes: Sequence[Cause], provenance: Provenance) -> Proposal:
    first, library = causes[0], provenance.library
    passage, new = first.passage, first.new
    if passage and first.fault == "RETRIEVAL_FAILURE" and len(library.passages(passage.path)) <= 2:
        page = _edit(replace(first, passage=None), _independent(causes), provenance)[0]
        if page and (page.after or b"").split() == library.sources.files[passage.path].data.split():
            gaps = [replace(cause, fault="KB_CONTENT_GAP") for cause in causes]
            return Proposal(causes=gaps, reason="The gap has been mended since, by this page.", fact=passage.text)
    if first.settled:
        missed = passage.text if passage and first.fault == "RETRIEVAL_FAILURE" else None
        return Proposal(causes=causes, reason=first.settled, fact=missed)
    witnesses = _independent(cause for cause in causes if cause.new or not new)
    support = next((cause.support for cause in causes if cause.support), None)
    support = support or (_tool_saying(new, causes, library) if new else None)
    proposal = Proposal(causes=causes, reason=_LONE, evidence=[support] if support else [])
    conflict = None
    if passage and first.old and new and first.fault != "TOOL_PROMPT_ERROR" and not support:
        conflict, support = _against_sources(causes, passage, first.old, new, library)
        proposal = conflict or replace(proposal, evidence=[support] if support else [])
    if (conflict and not conflict.edit) or (not support and len(witnesses) < ENOUGH):
        return replace(proposal, edit=None)
    if not support and new and new.kind == "link" and not _is_a_known_domain(new, library):
        return replace(proposal, reason=_FOREIGN_LINK)
    edit, fact, lack = _edit(first, witnesses or causes, provenance)
    if edit is None:
        return replace(proposal, reason=_UNWORDED)
    backers = [counted(len(witnesses), "independent conversation")] * bool(witnesses)
    backers += [support.path or "a tool's own answer"] if support else []
    reason = f"{lack}, according to {' and '.join(backers)}." + f" {proposal.reason}" * bool(conflict)
    # An analyst's own words have no backing but what users said.
    grounds: Grounds = "users" if not support or first.rewording else "source" if support.path else "tool"
    return replace(proposal, reason=reason, edit=proposal.edit or edit, fact=fact, grounds=grounds)


def _against_sources(
    causes: Sequence[Cause], passage: Passage, old: Value, new: Value, library: Library
) -> tuple[Proposal | None, Evidence | None]:
    """What follows where a tool or another file conflicts with the complaint; or the file that bears it out."""
    file = library.sources.files[passage.path]
    if agrees := _tool_saying(old, causes, library):
        reason = "A tool's own answer agrees with the file, not with the complaint. A person should decide."
        return Proposal(causes=causes, reason=reason, evidence=[agrees]), None
    asked = passage.subject & (causes[0].complaint.asked | causes[0].complaint.said)
    others = [
        other
        for other in library.search(passage.terms | asked)
        if other.path != passage.path and new.stands_in(other.text) and library.covers(asked, other.subject) >= 0.45
    ]
    if (other := max(others, key=lambda other: library.is_newer(other, passage), default=None)) is None:
        return None, None
    order = [value.same(new) for value in values_in(other.text) if value.among((old, new))]
    title, edit = library.passages(passage.path)[0].text, None
    names = [passage.path.rpartition("/")[2], *[title] * (len(words_of(title)) > 1)]
    if order[-1:] != [True] and old.stands_in(other.text):
        reason = f"{other.path} has both values, and {new.text} may be the earlier value. A person should decide."
    elif any(quotes(each.text, name) for each in library.passages(other.path)[1:] for name in names):
        reason = f"{other.path} names this page and has that value, so it may have replaced it."
        edit = Edit(file.path, file.data, None)
    elif library.is_newer(other, passage) and not _is_another_case(other.text, causes):
        return None, written_in(other)
    else:
        reason = (
            f"The sources conflict: {other.path} has {new.text}, and is not shown to be newer and on the same case."
        )
        edit = edits.swapped(file, passage, old, new)
    return Proposal(causes=causes, reason=reason, edit=edit, evidence=[written_in(other)]), None


def _tool_saying(value: Value, causes: Sequence[Cause], library: Library) -> Evidence | None:
    """A tool's own answer that has the value on this subject. What any call was given is not the tool's own."""
    for cause in causes[:_COUNTED]:
        turns = cause.complaint.conversation.turns[: cause.complaint.objected + 6]
        subject = (cause.passage.subject if cause.old and cause.passage else cause.complaint.asked) - MEASURES
        if any(value.stands_in(as_text(turn.arguments)) for turn in turns):
            continue
        for turn in (turn for turn in turns if turn.tool and not library.sources.locate(turn.text)):
            for each in values_in(readable(turn.text[:4000])):
                if each.same(value) and subject & terms_of(each.near) and not _is_another_case(turn.text, causes):
                    return said_in(turn)
    return None


def _is_another_case(text: str, causes: Sequence[Cause]) -> bool:
    """It shares a word with the users that the page lacks, such as "nurse", and so may be about them alone."""
    if (passage := causes[0].passage) is None or causes[0].old is None:
        return False
    theirs = terms_of(text) - passage.subject
    return any(theirs & (cause.complaint.said | cause.complaint.asked) for cause in causes[:_COUNTED])


def _is_a_known_domain(link: Value, library: Library) -> bool:
    domain = ".".join(link.key.rpartition("@")[2].partition("/")[0].split(".")[-2:])
    named = re.compile(rf"(?<![\w-]){re.escape(domain)}(?![\w-]|\.\w)", re.IGNORECASE)
    return any(named.search(library.sources.files[each.path].text) for each in library.search(terms_of(domain)))


def _edit(first: Cause, witnesses: Sequence[Cause], provenance: Provenance) -> tuple[Edit | None, str | None, str]:
    """The edit, what it says, and what is wrong without it. Of a user's words it takes only a value and a title."""
    library, passage, old, new = provenance.library, first.passage, first.old, first.new
    title = _title(witnesses)
    if passage is None:
        fact = first.rewording or (f"{title}: {new.text}." if new else None)
        lack = "No source covers this" if fact else "No source covers this question, which the outline leaves open"
        return edits.new_page(title, fact or _UNWRITTEN, provenance.pages, library), fact, lack
    file = library.sources.files[passage.path]
    if old and new:
        fact, lack = (
            passage.text.replace(old.text, new.spelt_like(old)),
            f'"{old.text}" should be "{new.spelt_like(old)}"',
        )
        return edits.swapped(file, passage, old, new), fact, lack
    if first.rewording is not None and not _adds_to_prompt(first):
        return edits.rewritten(file, passage, first.rewording), first.rewording, "The sentence no longer holds"
    fact = first.addition or first.rewording or (f"For reference, {title.lower()}: {new.text}." if new else None)
    return add_sentence(file, passage.start, passage.end, fact) if fact else None, fact, "The file lacks this"


def _adds_to_prompt(cause: Cause) -> bool:
    return cause.fault == "SYSTEM_PROMPT_GAP" and cause.turn.role == "assistant"


def _title(witnesses: Sequence[Cause]) -> str:
    """A few words that the conversations share, as one of the requests has them."""
    counts = Counter(term for each in witnesses for term in each.complaint.asked | each.complaint.said)
    wanted = {term for term, count in counts.items() if count >= min(ENOUGH, len(witnesses))}
    texts = (sentence for each in witnesses for sentence in sentences_of(each.complaint.exchange[0].text))
    spelt = ([word for word in dict.fromkeys(words_of(text)) if terms_of(word) & wanted] for text in texts)
    return " ".join(max(spelt, key=len, default=[])[:5]).capitalize() or "Unanswered question"
