"""Telling whether a tool's description led to a bad call."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

from symrepl._context.causes import Cause, Evidence, Swap
from symrepl._context.complaints import Complaint
from symrepl._context.conversations import Turn
from symrepl._context.language import STATES_A_RULE, STEERING, terms_of
from symrepl._context.library import Library, Passage, closest
from symrepl._context.stale import MENDED, disputes_in, seen_sentences
from symrepl._context.values import UNITS, Unit, Value, mentions, units_in, values_in, words_value
from symrepl._trace import Json, as_text

_OUTAGE = re.compile(
    r"time[d ]*out|unavailable|temporar|try again|retry|rate.?limit|too many requests|connection|overloaded|"
    r"internal (?:server )?error|bad gateway|maintenance|\b(?:http|status|code|error)\W{0,4}(?:429|50[0-4])\b",
    re.IGNORECASE,
)
_REFUSES = re.compile(
    r"\b(?:must|expected|invalid|unknown|unsupported|unrecogni[sz]ed|not (?:a )?valid)\b", re.IGNORECASE
)
_KEYWORD = re.compile(r"[A-Za-z][\w-]{1,30}")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


@dataclass(frozen=True)
class Description:
    seen: tuple[str, ...]
    """Its sentences as the log has them; where the log has none, as the sources do."""
    passages: tuple[Passage, ...]

    @property
    def text(self) -> str:
        return " ".join(self.seen)


def is_outage(result: Turn) -> bool:
    return result.failed and bool(_OUTAGE.search(result.text[:2000])) and not _REFUSES.search(result.text[:2000])


def description_of(complaint: Complaint, tool: str, library: Library) -> Description:
    spec = complaint.conversation.tools.get(tool)
    if spec is None or not spec.description:
        declared = library.following(tool) if tool else ()
        return Description(tuple(passage.text for passage in declared), declared)
    texts = [spec.description, *_described(spec.parameters)]
    located = [library.sources.locate(text) for text in texts]
    # A parameter's short text may stand under other tools too.
    home = next((each[0] for each in located if each), None)
    nearest = [
        min(each, key=lambda one: (one.path != home.path, one.start < home.start, abs(one.start - home.start)))
        for each in located
        if each and home
    ]
    passages = dict.fromkeys([*library.at(nearest, margin=2), *library.following(tool)])
    return Description(tuple(sentence for text in texts for sentence in seen_sentences(text)), tuple(passages))


def _described(schema: Json) -> Iterator[str]:
    for key, value in schema.items() if isinstance(schema, dict) else ():
        yield from [value] if key == "description" and isinstance(value, str) else _described(value)


def refused_call(complaint: Complaint, library: Library) -> Cause | None:
    """The tool's error contradicts its description, or states a rule that the description lacks."""
    result = complaint.answer
    description = description_of(complaint, result.tool, library)
    error = " ".join(seen_sentences(result.text[:2000]))
    arguments = _arguments(result)
    blamed = {name: value for name, value in arguments.items() if mentions(error, name) or mentions(error, value)}
    about = terms_of(" ".join(blamed)) | terms_of(error) - terms_of(result.tool)
    swaps = [*_unit_swaps(description, error), *_error_swaps(description, error, blamed or arguments, about)]
    swaps += _retry_swaps(complaint, description)
    rule = _rule_in(error, arguments)
    if not swaps:
        users_own = any(mentions(complaint.question, value) for value in blamed.values())
        stated = [value for value in values_in(rule or "") if not value.is_loose and value.text not in arguments]
        known = stated and all(value.stands_in(description.text) for value in stated)
        described = any(mentions(description.text, value) for value in blamed.values())
        if rule is None and _REFUSES.search(error):
            rule = _refusal(description, error, blamed)
        if rule is None or known or (users_own and not described and not stated):
            return None
    return _cause(complaint, result, description, swaps, about, Evidence.said(result), rule)


def misled_call(complaint: Complaint, result: Turn, library: Library, loosely: bool) -> Cause | None:
    """The call went through, and did something other than its description says."""
    description = description_of(complaint, result.tool, library)
    about = terms_of(complaint.text) | terms_of(" ".join(_arguments(result)))
    for witness in (result, complaint.objection):
        said = result.text[:2000] if witness is result else complaint.text
        swaps = [*_scale_swaps(description, result, said, witness is result), *_order_swaps(description, result, said)]
        if swaps:
            support = Evidence.said(result) if witness is result else None
            return _cause(complaint, result, description, swaps, about, support)
    disputes = sorted(disputes_in(complaint, result, description.seen), key=lambda each: -each.score)
    if disputes and disputes[0].swaps:
        return _cause(complaint, result, description, list(disputes[0].swaps), about)
    done = terms_of(f"{description.text} {as_text(result.arguments)}")
    if loosely and complaint.corrects and (disputes or len(terms_of(complaint.text) & done) > 1):
        return _cause(complaint, result, description, [], about)
    return None


def _cause(
    complaint: Complaint,
    result: Turn,
    description: Description,
    swaps: list[Swap],
    about: frozenset[str],
    support: Evidence | None = None,
    rule: str | None = None,
) -> Cause | None:
    if not description.passages:
        return None
    holding = [each for each in description.seen if swaps and swaps[0].old.stands_in(each)] or description.seen
    sentence = max(holding, key=lambda each: len(terms_of(each) & about))
    passage = closest(sentence, description.passages, 0.3) or description.passages[0]
    now = " ".join(each.text for each in description.passages)
    if swaps:
        old, new = swaps[0]
        mended = not old.stands_in(now) or (new.stands_in(now) and not new.stands_in(description.text))
    else:
        mended = rule is not None and terms_of(rule) <= terms_of(now) and rule.rstrip(".").lower() in now.lower()
    return Cause(
        complaint=complaint,
        fault="TOOL_PROMPT_ERROR",
        turn=result.call,
        passage=passage,
        also=description.passages,
        swaps=tuple(dict.fromkeys(swaps)),
        rule=rule,
        support=support,
        settled=MENDED if mended else None,
    )


def _arguments(result: Turn) -> dict[str, str]:
    given = result.arguments if isinstance(result.arguments, dict) else {}
    return {name: as_text(value)[:200] for name, value in given.items()}


def _error_swaps(description: Description, error: str, arguments: dict[str, str], about: frozenset[str]) -> list[Swap]:
    sent = values_in(" ; ".join(arguments.values()))
    rule = STATES_A_RULE.search(error)
    offered = [
        value
        for value in values_in(error)
        if not (value.denied or value.among(sent) or value.stands_in(description.text) or value.is_loose)
        and value.text not in arguments
        and value.text not in arguments.values()
        and not re.search(rf"(?:error|http|status|code)\W{{0,4}}{re.escape(value.text)}", error, re.IGNORECASE)
        and not (value.kind == "number" and error.startswith(value.text))
    ]
    fits = []
    for sentence in description.seen:
        for old in values_in(sentence):
            was_sent = old.text in arguments.values() or old.among(sent)
            near = len(terms_of(old.near) & about)
            rivals = [new for new in offered if new.could_replace(old)]
            # Of several allowed names, nothing says which one stands for the old.
            is_a_limit = near and old.number is not None
            if old.kind == "format" or (was_sent and len(rivals) == 1 and old.number is None) or (rule and is_a_limit):
                fits += [(3 * (old.kind == "format") + near + was_sent, Swap(old, new)) for new in rivals]
    return [swap for _, swap in sorted(fits, key=lambda fit: -fit[0])]


def _retry_swaps(complaint: Complaint, description: Description) -> Iterator[Swap]:
    """What a later call of the same tool got through with."""
    refused = _arguments(complaint.answer)
    later = complaint.conversation.turns[complaint.answered + 1 : complaint.answered + 8]
    retry = next((turn for turn in later if turn.tool == complaint.answer.tool and not turn.failed), None)
    for name, value in _arguments(retry).items() if retry else ():
        old = refused.get(name, value)
        formats = [each for each in values_in(description.text) if each.kind == "format"]
        if _ISO_DATE.match(value) and not _ISO_DATE.match(old) and formats:
            yield Swap(formats[0], words_value("YYYY-MM-DD"))
        elif _KEYWORD.fullmatch(value) and mentions(description.text, old) and not mentions(description.text, value):
            yield Swap(words_value(old), words_value(value))


def _unit_swaps(description: Description, said: str) -> Iterator[Swap]:
    """The tool speaks of another unit, and not of the described one."""
    described, spoken = units_in(description.text), units_in(said)
    for old, spelling in described.items():
        for new in spoken:
            if _rival_units(old, new) and old not in spoken and new not in described:
                yield _unit_swap(spelling, new)


def _scale_swaps(description: Description, result: Turn, said: str, by_tool: bool) -> Iterator[Swap]:
    """A number that was sent comes back in another unit, or as many times larger as another unit is."""
    sent = [value.number for text in _arguments(result).values() for value in values_in(text) if value.number]
    described, spoken = units_in(description.text), units_in(said)
    heard = [value for value in values_in(said) if value.number]
    for old, spelling in described.items():
        for new in dict.fromkeys(UNITS.values()):
            if not _rival_units(old, new) or (new in described and new.dimension != "money"):
                continue
            same_number = any(
                value.number in sent and (value.unit == new or (by_tool and not value.unit and new in spoken))
                for value in heard
            )
            scaled = old.size != new.size and any(
                (value.unit == old or (value.unit is None and by_tool) or (value.unit and value.unit.size == old.size))
                and math.isclose((value.number or 0) * old.size, number * new.size, rel_tol=0.002)
                for value in heard
                for number in sent
            )
            if (same_number or scaled) and len(spelling) > 1:
                yield _unit_swap(spelling, new)


def _rival_units(old: Unit, new: Unit) -> bool:
    is_exchange = old.dimension == "money" and old.size == new.size
    return old != new and old.dimension == new.dimension and not is_exchange


def _unit_swap(spelling: str, new: Unit) -> Swap:
    plurals = {"inch": "inches", "foot": "feet", "celsius": "Celsius", "fahrenheit": "Fahrenheit", "gbp": "GBP"}
    return Swap(words_value(spelling), Value("unit", new.name, plurals.get(new.name, f"{new.name}s"), unit=new))


def _order_swaps(description: Description, result: Turn, said: str) -> Iterator[Swap]:
    """A date was read with its day and month the other way round."""
    sent = re.search(r"\b(\d\d?)[/.-](\d\d?)[/.-]\d{2,4}", as_text(result.arguments))
    for old in values_in(description.text):
        if sent and int(sent[1]) != int(sent[2]) and old.kind == "format" and old.key[:2] in ("dd", "mm"):
            month, day = (sent[1], sent[2]) if old.key.startswith("dd") else (sent[2], sent[1])
            if any(value.key == f"{int(month)}-{int(day)}" for value in values_in(said)):
                yield Swap(old, words_value(old.text[3:5] + old.text[2] + old.text[:2] + old.text[5:]))


def _refusal(description: Description, error: str, blamed: dict[str, str]) -> str | None:
    """The tool refuses what the description offers, and does not say what it wants."""
    offered = [value for value in blamed.values() if len(value) > 1 and mentions(description.text, value)]
    formats = [value.text for value in values_in(description.text) if value.kind == "format" and "format" in error]
    return next((f"Note: the tool refuses {each}." for each in (*offered, *formats)), None)


def _rule_in(error: str, arguments: dict[str, str]) -> str | None:
    """The clauses of an error that state a rule. One that repeats an argument may hold a user's words."""
    clauses = re.split(r"""(?<=[.;])\s+|\s*\((?=got|received)|,? (?=got\b|received\b|but\b)|[{}]|",? "?\w+": """, error)
    for clause in clauses:
        clause = re.sub(r"""^\W*(?:(?:\w*error|message|detail|exception)\b[\s\d"]*:?[\s"]*)+""", "", clause, flags=re.I)
        echoes = [value for value in arguments.values() if len(value) > 2 and mentions(clause, value)]
        for value in echoes:
            clause = clause.rpartition(value)[2].lstrip("'\"`:;,.) ")
        if STATES_A_RULE.search(clause) and 8 < len(clause) < 200 and not STEERING.search(clause):
            return "Note: " + clause.strip(' .;"') + "."
    return None
