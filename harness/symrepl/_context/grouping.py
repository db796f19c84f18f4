"""Putting together the complaints that have one cause."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from symrepl._context.causes import Cause
from symrepl._context.language import terms_of
from symrepl._context.library import Library
from symrepl._context.values import MEASURES, Value

_RECENT = 25
"""Of the groups that share a word with a complaint, how many it is compared with; the bound keeps this linear."""
_COMPARED = 3


def grouped(causes: Sequence[Cause], library: Library) -> list[list[Cause]]:
    """By the sentence at fault; where something is missing, by its subject."""
    groups = defaultdict[object, list[Cause]](list)
    ruled = {cause.rule: cause for cause in causes if cause.fault == "SYSTEM_PROMPT_GAP" and cause.rule}
    for cause in sorted(causes, key=lambda cause: cause.rule is None):
        place = cause.passage
        if cause.fault == "TOOL_PROMPT_ERROR":
            place = next(iter(cause.also), place)
        by_file = cause.fault == "RETRIEVAL_FAILURE" or cause.prompt_lacks_a_rule
        rule = (cause.rule or _rule_meant(cause, ruled.values())) if cause.fault == "SYSTEM_PROMPT_GAP" else None
        groups[cause.fault, cause.settled, place.path if place and by_file else place, rule].append(cause)
    return [
        part for group in groups.values() for part in (_by_subject(group, library) if _is_open(group[0]) else [group])
    ]


def _rule_meant(cause: Cause, ruled: Iterable[Cause]) -> str | None:
    """A complaint may echo another complaint more closely than the rule that both are about."""
    said = terms_of(cause.complaint.text)
    for other in itertools.islice(ruled, _RECENT):
        words = terms_of(other.rule or "")
        if said & words and len(said & (words | terms_of(other.complaint.text))) > 1:
            return other.rule
    return None


def _is_open(cause: Cause) -> bool:
    """Whether something is missing, and only the complaint's own words say what."""
    lacks_a_rule = cause.prompt_lacks_a_rule and cause.rule is None
    return cause.settled is None and (cause.fault == "KB_CONTENT_GAP" or lacks_a_rule)


class _Topic(NamedTuple):
    subject: frozenset[str]
    said: frozenset[str]
    claims: tuple[Value, ...]


def _by_subject(causes: Sequence[Cause], library: Library) -> list[list[Cause]]:
    groups: list[list[int]] = []
    topics = list(map(_topic, causes))
    counts = Counter(word for topic in topics for word in topic.subject)
    recurring = frozenset(word for word, count in counts.items() if count > 1)
    having = defaultdict[str, list[int]](list)
    for at, topic in enumerate(topics):
        words = sorted(topic.subject | {value.key for value in topic.claims})
        near = dict.fromkeys(number for word in words for number in having[word][-_RECENT:])
        fits = {
            number: max(_kinship(topic, topics[other], recurring, library) for other in groups[number][:_COMPARED])
            for number in near
        }
        best = max(fits, key=fits.__getitem__, default=None)
        if best is None or fits[best] < 0.5:
            best = len(groups)
            groups.append([])
        for word in words if len(groups[best]) < _COMPARED else ():
            having[word].append(best)
        groups[best].append(at)
    return [[causes[at] for at in group] for group in groups]


def _topic(cause: Cause) -> _Topic:
    complaint = cause.complaint
    said = (cause.subject | terms_of(f"{complaint.question} {complaint.text}")) - MEASURES
    return _Topic(cause.subject, said, tuple(value for value in complaint.claims if not value.is_loose))


def _kinship(a: _Topic, b: _Topic, recurring: frozenset[str], library: Library) -> float:
    """How much of each one's subject the other speaks of. The same claimed value makes up for other wording."""
    if (a.subject - b.said) & recurring and (b.subject - a.said) & recurring and len(a.subject & b.subject) < 2:
        return 0.0  # Each is about something that others ask about too, as "rent a drill" and "rent a saw" may be.
    covers = [library.covers(a.subject, b.said), library.covers(b.subject, a.said)]
    agree = any(value.among(b.claims) for value in a.claims) and bool(a.said & b.said)
    return (max(covers) + 2 * min(covers)) / 3 + 0.5 * agree
