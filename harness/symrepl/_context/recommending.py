"""Checking a cause against the other conversations and the sources, and deciding what to do about it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from symrepl._base.errors import SymreplError
from symrepl._context import drafts
from symrepl._context.causes import Cause, Evidence, Swap
from symrepl._context.corroboration import ENOUGH, independent, on_the_same_subject, replacing, states, tool_witness
from symrepl._context.language import STEERING, terms_of
from symrepl._context.library import Library, Passage
from symrepl._context.results import Proposal
from symrepl._context.testimony import has_condition, is_firm, is_wish
from symrepl._context.values import Value, values_in
from symrepl._project.sources import Edit, add_sentence

_LONE = (
    "Only one conversation says so (a copied message counts once), and no tool or source agrees. A person should check."
)
_UNWORDED = (
    "The complaints agree, but give nothing that can be checked and carried over. A person should word the edit."
)
_FOREIGN_LINK = "Users give a link to a domain that the sources never name. A person should check it."
_GUESSED = "Users only suppose so, or may mean another thing, and no tool or source agrees. A person should check."
_DISPUTED = "The complaints disagree on what is right. A person should decide."
_TRIED = 12


def proposals(causes: Sequence[Cause], library: Library, pages: Sequence[str]) -> Iterator[Proposal]:
    """One for the group, and more where some of its complaints want something else."""
    for _ in range(_TRIED):
        try:
            proposal = _decide(causes, library, pages)
        except SymreplError as error:
            proposal = Proposal(causes=causes, reason=f"The edit is left to a person: {error}")
        yield proposal
        decided = {id(cause.complaint) for cause in proposal.causes}
        if not (causes := [cause for cause in causes if id(cause.complaint) not in decided]):
            return
    yield Proposal(causes=causes, reason=_DISPUTED)


def _decide(causes: Sequence[Cause], library: Library, pages: Sequence[str]) -> Proposal:
    first = causes[0]
    if first.settled:
        found = first.passage if first.fault == "RETRIEVAL_FAILURE" else None
        if found and _was_written_for(causes, found, library, pages):
            gaps = [replace(cause, fault="KB_CONTENT_GAP") for cause in causes]
            return Proposal(causes=gaps, reason="The gap has been mended since, by this page.", fact=found.text)
        return Proposal(causes=causes, reason=first.settled, fact=found.text if found else None)
    if first.passage is None:
        return _add_page(causes, library, pages)
    if first.prompt_lacks_a_rule:
        return _add_to_prompt(causes, first.passage, library)
    others = [] if first.fault == "TOOL_PROMPT_ERROR" else on_the_same_subject(first.passage, causes, library)
    swap = _best_swap(causes, first.passage, others, library)
    if first.fault == "KB_CONTENT_STALE" and (notice := replacing(first.passage, library)):
        edit = Edit(first.passage.path, library.sources.files[first.passage.path].data, None)
        successor = next((each for each in others if swap and swap.new.stands_in(each.text)), None)
        reason = f"The page has been replaced, as {notice.path} says, and the agent still reads it."
        proposal = Proposal(causes=causes, reason=reason, edit=edit, evidence=[Evidence.written(notice)])
        return replace(proposal, old=swap.old, new=swap.new, fact=successor.text) if swap and successor else proposal
    if swap:
        return _change_value(causes, swap, others, library)
    return _change_sentence(causes, first.passage, others, library)


def _best_swap(causes: Sequence[Cause], passage: Passage, others: Sequence[Passage], library: Library) -> Swap | None:
    ranks = defaultdict[Swap, float](float)
    for cause in causes[:50]:
        for rank, swap in enumerate(cause.swaps[:4], 1):
            ranks[swap] += 1 / rank
    if not ranks:  # Nobody gave the right value, but a newer source may.
        used = [
            old
            for old in values_in(passage.text)
            if not old.is_loose and old.stands_in(causes[0].complaint.answer.text)
        ]
        newer = [values_in(other.text) for other in others if library.is_newer(other, passage)]
        found = (Swap(old, new) for old in used for values in newer for new in values if new.kind == old.kind)
        return next((swap for swap in found if swap.new.could_replace(swap.old) and not swap.new.denied), None)

    def backing(swap: Swap) -> tuple[bool, int, float]:
        by_tool = any(cause.support and cause.swaps[:1] == (swap,) for cause in causes)
        return by_tool, len(independent(cause for cause in causes[:50] if states(cause, swap.new))), ranks[swap]

    return max(ranks, key=backing)


def _change_value(causes: Sequence[Cause], swap: Swap, others: Sequence[Passage], library: Library) -> Proposal:
    old, new = swap
    rivals = [cause for cause in causes if cause.swaps and cause.swaps[0].old == old and not states(cause, new)]
    mine = [cause for cause in causes if not cause.swaps or states(cause, new)]
    mine.sort(key=lambda cause: cause.swaps[:1] != (swap,))
    passage = mine[0].passage
    assert passage is not None
    witnesses = independent(cause for cause in mine if states(cause, new))
    by_tool = next((cause.support for cause in mine if cause.support and cause.swaps), None)
    by_tool = by_tool or tool_witness(mine, new, passage.subject, library)
    agreeing = [other for other in others if new.stands_in(other.text) and not _dropped(new, other)]
    newer = next((other for other in agreeing if library.is_newer(other, passage)), None)
    evidence = [*filter(None, [by_tool]), *map(Evidence.written, agreeing[:2])]
    undecided = Proposal(causes=mine, reason=_LONE, old=old, new=new, evidence=evidence)

    if not by_tool and not newer:
        if len(independent(rivals)) >= len(witnesses) > 0:
            return replace(undecided, causes=[*mine, *rivals], reason=_DISPUTED)
        if doubt := _doubt(mine, passage, swap, others, library):
            return replace(undecided, reason=doubt[0], evidence=[doubt[1]])
        follows_a_page = mine[0].fault == "SKILL_FILE_STALE" and len(witnesses) >= ENOUGH
        if agreeing and not follows_a_page:
            reason = f"The sources conflict: {agreeing[0].path} has {new.text}, and is not marked as the newer."
            return replace(undecided, reason=f"{reason} A person should decide.")
        if len(witnesses) < ENOUGH:
            return undecided
        if not any(is_firm(each, new) for each in witnesses):
            return replace(undecided, reason=_GUESSED)
        if not drafts.may_carry(new, library):
            return replace(undecided, reason=_FOREIGN_LINK)
    # A format is wrong throughout a tool's description; a number or a unit may be right for another parameter.
    places = [each for each in mine[0].also if old.kind == "format" and each.path == passage.path]
    edit = drafts.swapped(library.sources.files[passage.path], [passage, *places], swap)
    copies = [other for other in others if old.stands_in(other.text) and other not in agreeing]
    reason = f'The file has "{old.text}"; {_backers(witnesses, by_tool, newer)} "{new.spelt_like(old)}".'
    reason += "".join(f" {other.path}:{other.line} has {old.text} too." for other in copies[:3])
    fact = passage.text.replace(old.text, new.spelt_like(old))
    return replace(undecided, reason=reason, edit=edit, fact=fact)


def _dropped(value: Value, passage: Passage) -> bool:
    """As the first number is in "from 30 to 14 days"."""
    before = re.escape(value.figure or value.text)
    return bool(re.search(rf"\b(?:from|was|previously|formerly|instead of|not)\W+{before}\b", passage.text, re.I))


def _doubt(
    causes: Sequence[Cause], passage: Passage, swap: Swap, others: Sequence[Passage], library: Library
) -> tuple[str, Evidence] | None:
    """What speaks for the sentence as it stands."""
    for other in [*others, *(each for each in library.passages(passage.path) if len(each.terms & passage.terms) > 1)]:
        if swap.old.stands_in(other.text) and _dropped(swap.new, other):
            return f"{other.path} says that {swap.new.text} is the earlier value.", Evidence.written(other)
    # A tool that was called with the value may only be repeating it; `tool_witness` leaves those out.
    if causes[0].fault != "TOOL_PROMPT_ERROR" and (agrees := tool_witness(causes, swap.old, passage.terms, library)):
        return "A tool's own answer agrees with the file, not with the complaint. A person should decide.", agrees
    for other in others:
        third = [value for value in values_in(other.text) if value.kind == swap.old.kind and not value.is_loose]
        same_sentence = library.covers(passage.terms | (passage.subject & causes[0].subject), other.subject) >= 0.9
        if same_sentence and third and not swap.old.among(third) and not swap.new.among(third):
            reason = f"The sources conflict: {other.path} has {third[0].text}. A person should decide."
            return reason, Evidence.written(other)
    return None


def _change_sentence(
    causes: Sequence[Cause], passage: Passage, others: Sequence[Passage], library: Library
) -> Proposal:
    """Nothing in the sentence is a value that can be exchanged."""
    file, witnesses = library.sources.files[passage.path], independent(causes)
    ruled = next((cause for cause in causes if cause.rule and cause.support), None)
    if ruled and ruled.rule and ruled.support and ruled.passage:
        mine = [cause for cause in causes if cause.rule in (None, ruled.rule)]
        place = ruled.passage
        edit = add_sentence(library.sources.files[place.path], place.start, place.end, ruled.rule)
        reason = "The tool's error states a rule that its description lacks."
        return Proposal(causes=mine, reason=reason, edit=edit, fact=ruled.rule, evidence=[ruled.support])
    objection = terms_of(causes[0].complaint.text)
    newer = [each for each in others if library.is_newer(each, passage) and len(each.terms & objection) > 1]
    if newer and not STEERING.search(newer[0].text) and newer[0].text != passage.text:
        fact = re.sub(r"^\W*(?:[\d-]{10}\W+)?", "", newer[0].text)
        reason = f"{newer[0].path} is newer, and agrees with the complaint."
        edit = drafts.rewritten(file, passage, fact)
        return Proposal(causes=causes, reason=reason, edit=edit, fact=fact, evidence=[Evidence.written(newer[0])])
    if len(witnesses) < ENOUGH:
        return Proposal(causes=causes, reason=_LONE)
    is_page = causes[0].fault == "KB_CONTENT_STALE"
    if is_page and (stated := drafts.fact_of(witnesses, None, passage.subject)):
        reason = f"{_backers(witnesses, None, None)} something else than the page."
        return Proposal(causes=causes, reason=reason, edit=drafts.rewritten(file, passage, stated), fact=stated)
    if (is_page or causes[0].fault == "SKILL_FILE_STALE") and sum(map(drafts.says_withdrawn, witnesses)) >= ENOUGH:
        reason = f"{len(witnesses)} independent conversations say that this no longer holds."
        return Proposal(causes=causes, reason=reason, edit=drafts.rewritten(file, passage, ""))
    return Proposal(causes=causes, reason=_UNWORDED)


def _checked_claims(causes: Sequence[Cause], library: Library) -> tuple[list[Value], list[Evidence]]:
    claims = list(dict.fromkeys(value for cause in causes[:50] for value in cause.complaint.claims))[:_TRIED]
    claims = [value for value in claims if not value.is_loose] or claims
    checked, evidence = list[Value](), list[Evidence]()
    for value in claims:
        witnesses = independent(cause for cause in causes[:50] if states(cause, value))
        witnesses = [each for each in witnesses if not is_wish(each.complaint, value)]
        by_tool = tool_witness(witnesses, value, causes[0].subject, library)
        is_sure = any(is_firm(each, value) for each in witnesses)
        if by_tool or (len(witnesses) >= ENOUGH and is_sure and drafts.may_carry(value, library)):
            checked.append(value)
            evidence += filter(None, [by_tool])
    return checked, evidence


def _add_page(causes: Sequence[Cause], library: Library, pages: Sequence[str]) -> Proposal:
    witnesses = independent(causes)
    values, evidence = _checked_claims(causes, library)
    if not values and len(witnesses) < ENOUGH:
        return Proposal(causes=causes, reason=f"No source covers this. {_LONE}")
    claims = [[value for value in each.complaint.claims if not value.is_loose] for each in witnesses]
    if not values and any(a.could_replace(b) for a in claims[0] for others in claims[1:] for b in others):
        return Proposal(causes=causes, reason="No source covers this, and the complaints disagree on what is right.")
    title = drafts.title_of(witnesses)
    fact = drafts.fact_of(witnesses, next(iter(values), None))
    if values and not (fact and all(value.stands_in(fact) for value in values)):
        fact = f"{title}: {', '.join(value.text for value in values)}."
    edit = drafts.new_page(title, fact or drafts.UNWRITTEN, pages, library)
    reason = f"No source covers this; {_backers(witnesses, next(iter(evidence), None), None)} "
    reason += "what is right." if fact else "only the question. The page is an outline, for a person to fill in."
    if any(has_condition(each.complaint, value) for each in witnesses for value in values):
        reason += " A user adds a condition: check that the page has it."
    return Proposal(causes=causes, reason=reason, edit=edit, new=next(iter(values), None), fact=fact, evidence=evidence)


def _was_written_for(causes: Sequence[Cause], passage: Passage, library: Library, pages: Sequence[str]) -> bool:
    """Whether its page is, word for word, the one that these complaints would have had created."""
    if len(library.passages(passage.path)) > 3:
        return False
    edit = _add_page(causes, library, pages).edit
    return edit is not None and (edit.after or b"").split() == library.sources.files[passage.path].data.split()


def _add_to_prompt(causes: Sequence[Cause], last: Passage, library: Library) -> Proposal:
    first, witnesses = causes[0], independent(causes)
    rule, new, evidence = first.rule, None, [cause.support for cause in causes[:1] if cause.support]
    if rule is None:
        values, evidence = _checked_claims(causes, library)
        new = next((value for value in values if not value.is_loose and value.kind != "code"), None)
        rule = f"For reference, {drafts.title_of(witnesses).lower()}: {new.text}." if new else None
    if not evidence and len(witnesses) < ENOUGH:
        return Proposal(causes=causes, reason=_LONE)
    if rule is None:
        return Proposal(causes=causes, reason=_UNWORDED)
    edit = add_sentence(library.sources.files[last.path], first.also[0].start, last.end, rule)
    reason = f"The prompt lacks what {len(witnesses)} independent conversations ask for."
    if first.support:
        reason = f"The prompt lacks a rule that {first.support.path} states."
    return Proposal(causes=causes, reason=reason, edit=edit, new=new, fact=rule, evidence=evidence)


def _backers(witnesses: Sequence[Cause], by_tool: Evidence | None, newer: Passage | None) -> str:
    users = "1 conversation" if len(witnesses) == 1 else f"{len(witnesses)} independent conversations"
    names = [name for name in (witnesses and users, by_tool and "a tool's own answer", newer and newer.path) if name]
    return f"{' and '.join(map(str, names))} {'gives' if len(names) == 1 and len(witnesses) < ENOUGH else 'give'}"
