"""Telling whether a tool's description led to a bad call."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from symrepl._context.causes import MENDED, Cause, Complaint, said_in
from symrepl._context.conversations import Turn
from symrepl._context.library import Library, Passage, closest
from symrepl._context.values import UNITS, Unit, Value, mentions, units_in, values_in, words_value
from symrepl._context.words import sentences_of, terms_of
from symrepl._trace import Json, as_text

_UNEXPLAINED = "The tool's error contradicts nothing in its description, and names no argument to describe."
_RESULT = 2000
Swap = tuple[Value, Value]


def description_of(complaint: Complaint, tool: str, library: Library) -> tuple[Sequence[str], Sequence[Passage]]:
    """Its sentences as the log has them, or else as the sources do; and where they stand in the sources."""
    spec, declared = complaint.conversation.tools.get(tool), library.declaration(tool) if tool else ()
    if spec is None or not spec.description:
        return [passage.text for passage in declared], declared
    texts = [spec.description, *_described(spec.parameters)]
    # A parameter's short text may stand under other tools too, so the declaration comes first.
    located = [location for text in texts for location in library.sources.locate(text)[:1]]
    return [each for text in texts for each in sentences_of(text)], [*declared, *library.at(located, margin=2)]


def refused_call(complaint: Complaint, library: Library) -> Cause:
    """The tool's error contradicts its description, or says of an argument what the description lacks."""
    result = complaint.answer
    seen, passages = description_of(complaint, result.tool, library)
    described, error, sent = " ".join(seen), " ".join(sentences_of(result.text[:_RESULT])), _arguments(result)
    units, spoken = units_in(described), units_in(error)
    swaps = [_unit_swap(text, new) for old, text in units.items() for new in spoken if old.rivals(new)]
    swaps = [swap for swap in swaps if swap[1].unit not in units and not swap[0].stands_in(error)]
    swaps += [*_value_swaps(described, error, sent), *_retry_swaps(complaint, described)]
    clause = None if swaps else _clause_on_an_argument(error, sent, described)
    if not passages or not (swaps or clause):
        return Cause(complaint=complaint, turn=result, settled=_UNEXPLAINED)
    cause = replace(_cause(complaint, result, seen, passages, swaps[:1]), support=said_in(result))
    if clause:
        mended = clause.lower() in " ".join(each.text for each in passages).lower()
        return replace(cause, addition=f"Note: {clause}.", settled=MENDED if mended else None)
    return cause


def misled_call(complaint: Complaint, result: Turn, library: Library) -> Cause | None:
    """The call went through, and a number that it sent comes back in another unit than the described one."""
    seen, passages = description_of(complaint, result.tool, library)
    described = units_in(" ".join(seen))
    sent = [value.number for text in _arguments(result).values() for value in values_in(text) if value.number]
    for witness in (result, complaint.objection) if passages else ():
        heard, named = values_in(witness.text[:_RESULT]), units_in(witness.text[:_RESULT])
        for old, spelling in described.items():
            for new in dict.fromkeys(unit for unit in UNITS.values() if old.rivals(unit) and old.size != unit.size):
                # A field such as `amount_cents` names the unit of a bare number.
                bare = new if witness is result and new in named else None
                sizes = [each.number * unit.size for each in heard if each.number and (unit := each.unit or bare)]
                if len(spelling) > 1 and any(math.isclose(size, n * new.size) for size in sizes for n in sent):
                    cause = _cause(complaint, result, seen, passages, [_unit_swap(spelling, new)])
                    return replace(cause, support=said_in(result) if witness is result else None)
    return None


def _cause(
    complaint: Complaint, result: Turn, seen: Sequence[str], passages: Sequence[Passage], swaps: Sequence[Swap]
) -> Cause:
    old, new = swaps[0] if swaps else (None, None)
    about = terms_of(f"{complaint.objection.text} {' '.join(_arguments(result))}")
    sentence = max(seen, key=lambda each: (bool(old and old.stands_in(each)), len(terms_of(each) & about)))
    passage = closest(sentence, passages, 0.3) or passages[0]
    return Cause(
        complaint=complaint,
        fault="TOOL_PROMPT_ERROR",
        turn=result.call,
        passage=passage,
        old=old,
        new=new,
        settled=MENDED if old and not old.stands_in(passage.text) else None,
    )


def _described(schema: Json) -> Iterator[str]:
    for key, value in schema.items() if isinstance(schema, dict) else ():
        yield from [value] if key == "description" and isinstance(value, str) else _described(value)


def _arguments(result: Turn) -> dict[str, str]:
    given = result.arguments if isinstance(result.arguments, dict) else {}
    return {name: as_text(value)[:200] for name, value in given.items()}


def _unit_swap(spelling: str, new: Unit) -> Swap:
    return words_value(spelling), Value("unit", new.name, new.plural, unit=new)


def _value_swaps(described: str, error: str, sent: dict[str, str]) -> Iterator[Swap]:
    """A format, a limit or a name of the description, for which the error has exactly one other."""
    echoes = values_in(" ; ".join([*sent, *sent.values()]))
    offered = [
        each for each in values_in(error) if not (each.is_loose or each.among(echoes) or each.stands_in(described))
    ]
    for old in values_in(described):
        rivals = {new for new in offered if new.kind == old.kind and new.could_replace(old)}
        for new in rivals if len(rivals) == 1 else ():
            about = terms_of(old.near) & terms_of(new.near) - terms_of(f"{old.text} {new.text}")
            is_a_limit = old.number is not None and bool(about) and (old.unit or old.counts == new.counts)
            if old.kind == "format" or is_a_limit or (old.number is None and old.text in sent.values()):
                yield old, new


def _retry_swaps(complaint: Complaint, described: str) -> Iterator[Swap]:
    """What a later call of the same tool got through with."""
    refused, later = _arguments(complaint.answer), complaint.conversation.turns[complaint.answered + 1 :][:7]
    retry = next((turn for turn in later if turn.tool == complaint.answer.tool and not turn.failed), None)
    for name, value in _arguments(retry).items() if retry else ():
        old = refused.get(name, value)
        if re.match(r"\d{4}-\d\d-\d\d", value) and not re.match(r"\d{4}-", old):
            yield from ((each, words_value("YYYY-MM-DD")) for each in values_in(described) if each.kind == "format")
        elif value.isidentifier() and mentions(described, old) and not mentions(described, value):
            # Another described choice, or another record's id, would show nothing wrong with the description.
            yield from [(words_value(old), words_value(value))] * mentions(complaint.answer.text, value)


def _clause_on_an_argument(error: str, sent: dict[str, str], described: str) -> str | None:
    """One that repeats what was sent is about this call, and may hold a user's words."""
    for clause in re.split(r"""(?<=[.;])\s+|[{}()]|"?\w+"?: "?|", """, error):
        clause = clause.strip(' .;,"')
        names = [name for name in sent if mentions(clause, name)]
        is_general = not any(mentions(error, sent[name]) and not mentions(described, sent[name]) for name in names)
        is_news = not terms_of(clause) <= terms_of(described) and not any(mentions(clause, v) for v in sent.values())
        if names and is_general and is_news and clause.lower().lstrip("`'").startswith(names[0].lower()):
            return clause if 3 < len(clause.split()) < 30 else None
    return None
