"""Taking typed values out of JSON that another program wrote."""

import hashlib
import json
import math
import re
import unicodedata
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime

from symrepl._base.errors import SymreplError
from symrepl._providers.loose import mapping, sequence
from symrepl._trace import Json, Outcome, Usage, as_text

MAX_DEPTH = 200
_LATEST = 1e11
"""Seconds since the epoch, in the year 5138."""
_MOST_TOKENS = 2**53

Fields = Mapping[str, Json]

DECODER = json.JSONDecoder(parse_constant=lambda _: None)
"""Reads NaN and Infinity, which Python writes and JSON forbids, as null."""

_ANSWER_KEY = re.compile(
    r"(?:expected|ground_?truth|gold|golden|ideal)(?:_?(?:answer|output|result|response|action)s?)?"
    r"|(?:reference|correct|true|target)_?(?:answer|output|response)s?|mistake_\w+",
    re.IGNORECASE,
)
_ESCAPE = re.compile(r"\\(?:\\|ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(ud[89a-f][0-9a-f]{2}))", re.IGNORECASE)


def without_half_characters(json_text: str) -> str:
    """Exporters cut long strings in the middle of an emoji, and half of one cannot be printed or saved."""
    return _ESCAPE.sub(lambda escape: r"\ufffd" if escape[1] else escape[0], json_text)


def too_deep(value: Json) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else sequence(parent))
            if isinstance(child, dict | list)
        ]
        if not level:
            return False
    return True


def parsed(value: Json) -> Json:
    """The object, list, quoted string or null that a string spells in JSON; any other value as it is."""
    if not isinstance(value, str) or not value.lstrip().startswith(("{", "[", '"', "null")):
        return value
    try:
        inner = DECODER.decode(without_half_characters(value))
    except (ValueError, RecursionError):
        return value
    return value if too_deep(inner) else parsed(inner)


def without_answers(value: Json) -> Json:
    """A task or result that an evaluation stored as an object, less the fields that hold the answer."""
    if isinstance(value, list):
        return [without_answers(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {key: without_answers(item) for key, item in value.items() if not _ANSWER_KEY.fullmatch(key)}


def objects(value: Json) -> list[Fields]:
    return [item for item in sequence(value) if isinstance(item, dict)]


def required_objects(record: Fields, key: str) -> list[Fields]:
    """For a list whose positions are steps, where skipping an entry would renumber the rest."""
    entries = parsed(record.get(key))
    if not isinstance(entries, list):
        raise SymreplError(f"`{key}` must be a list of objects.")
    for position, entry in enumerate(entries):
        if not isinstance(entry, dict):
            raise SymreplError(f"entry {position} of `{key}` must be an object.")
    return entries


def first(record: Fields, *keys: str) -> Json:
    """The value under the first of these spellings that is there and not empty."""
    for key in keys:
        if key in record and record[key] not in (None, "", [], {}):
            return record[key]
    return None


def word(value: Json) -> str:
    """A name or an id, which some files write as a number; empty for anything else."""
    if value is None:
        return ""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return str(value).strip() if isinstance(value, str | int | float) else ""


def agent_name(value: Json) -> str:
    """One agent, however the accents in its name are encoded."""
    return unicodedata.normalize("NFC", word(value))


def words(value: Json) -> tuple[str, ...]:
    return tuple(filter(None, map(word, value if isinstance(value, list) else [value])))


def number(value: Json) -> float | None:
    try:
        result = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return result if math.isfinite(result) else None


def moment(value: Json) -> float | None:
    """Seconds since the epoch, from ISO 8601 (UTC unless it says otherwise) or a count since the epoch."""
    if (count := number(value)) is not None:
        # For any date after 1973, the size tells seconds from milli-, micro- and nanoseconds.
        return next((count / unit for unit in (1, 1e3, 1e6, 1e9) if 0 < count / unit < _LATEST), None)
    try:
        when = datetime.fromisoformat(word(value))
    except ValueError:
        return None
    seconds = when.replace(tzinfo=when.tzinfo or UTC).timestamp()
    return seconds if 0 < seconds < _LATEST else None  # Go and .NET write a time that is not set as the year 1.


def first_moment(entries: Iterable[Fields]) -> float | None:
    return next(filter(None, (moment(entry.get("timestamp")) for entry in entries)), None)


def since(began: float | None, value: Json) -> float | None:
    """Seconds from the start of a run to a moment as it was written."""
    when = moment(value)
    return when - began if when and began else None


def usage(*written: Json) -> Usage | None:
    """From counts as they were written, in the order of `Usage`'s fields."""
    given = (number(count) or 0 for count in written)
    counts = [int(count) if 0 < count < _MOST_TOKENS else 0 for count in given]
    return Usage(*counts) if any(counts) else None


def usage_in(entry: Fields) -> Usage | None:
    """An entry's `usage`, as OpenAI or Anthropic writes it."""
    if not (counts := mapping(entry.get("usage"))):
        return None
    details = mapping(first(counts, "prompt_tokens_details", "input_tokens_details"))
    # Anthropic counts the tokens that touch its cache apart from the rest.
    keys = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    return usage(
        counts.get("prompt_tokens") or sum(int(number(counts.get(key)) or 0) for key in keys),
        first(counts, "completion_tokens", "output_tokens"),
        counts.get("cache_read_input_tokens") or details.get("cached_tokens"),
        counts.get("cache_creation_input_tokens") or details.get("cache_write_tokens"),
        mapping(counts.get("cache_creation")).get("ephemeral_1h_input_tokens"),
    )


def digest(*parts: Json) -> str:
    """Tells apart runs that have no id of their own, wherever their file is moved or however it is saved."""
    text = unicodedata.normalize("NFC", json.dumps(parts, sort_keys=True, ensure_ascii=False))
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:10]


_WORDS: dict[str, Outcome] = {
    **dict.fromkeys(("true", "yes", "pass", "passed", "success", "succeeded"), "passed"),
    **dict.fromkeys(("false", "no", "fail", "failed", "failure"), "failed"),
    **dict.fromkeys(("unknown", "null", "none", ""), "unknown"),
    "incomplete": "incomplete",
}


def outcome_in(record: Fields, *keys: str) -> Outcome:
    """Read the first of these fields that is set: true or false, a word for either, or a reward out of 1."""
    for key in keys:
        value = record.get(key)
        if value is None:
            continue
        if (reward := number(value)) is not None:
            return "passed" if reward >= 1 - 1e-6 else "failed"
        if not isinstance(value, str) or word(value).lower() not in _WORDS:
            raise SymreplError(f"`{key}` is {as_text(value)[:40]!r}. Write true or false, or leave it out.")
        return _WORDS[word(value).lower()]
    return "unknown"
