"""The numbers, ids and dates in a text, in a form that survives rewording."""

import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import Literal, NamedTuple

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = (
    r"\b(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
    r"(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\b"
)
_VALUE = re.compile(
    rf"""(?<![\w.])(?:
      \d{{4}}-(?P<month>\d\d)-(?P<day>\d\d)(?:T[\d:.]+Z?)?
    | (?P<month_first>{_MONTH})\.?\ (?P<day_after>\d\d?)(?:st|nd|rd|th)?\b
    | (?P<day_first>\d\d?)(?:st|nd|rd|th)?\ (?:of\ )?(?P<month_after>{_MONTH})
    | (?P<clock>\d\d?:\d\d(?::\d\d)?)
    | (?P<number>\d{{1,3}}(?:,\d{{3}})+(?:\.\d+)?|\d+(?:\.\d+)?)(?:[a-z]{{1,3}}\b|(?!\w|\.\d))
    | (?P<id>(?=[\w-]{{0,64}}\d)[A-Za-z0-9]\w*(?:-\w+)*)
    )""",
    re.VERBOSE | re.ASCII,
)
_DIGITS = re.compile(r"\d+")
_LONGEST_NUMBER = 15
"""Digits before the point. With more, it is an id."""
_DECIMALS = 6


class Value(NamedTuple):
    kind: Literal["number", "id", "date"]
    key: str
    """Equal for two spellings of one value: "$1,200.00" and 1200, "May 5" and 2024-05-05."""
    text: str
    position: int


# Several rules read each text, and all of a program's runs have the same instructions.
@lru_cache(maxsize=128)
def values(text: str) -> tuple[Value, ...]:
    return tuple(_values(text))


def _values(text: str) -> Iterator[Value]:
    # An escaped line break in JSON would otherwise join the value that follows it.
    for match in _VALUE.finditer(text.replace("\\n", "  ")):
        if number := match["number"]:
            digits = number.replace(",", "")
            if len(digits.partition(".")[0]) <= _LONGEST_NUMBER:
                yield Value("number", number_key(float(digits)), number, match.start())
            else:
                yield Value("id", digits, number, match.start())
        elif match["id"]:
            yield Value("id", re.sub(r"[-_]", "", match[0].lower()), match[0], match.start())
        elif not match["clock"]:
            name = match["month_first"] or match["month_after"]
            month = _MONTHS.index(name[:3].lower()) + 1 if name else int(match["month"])
            day = int(match["day"] or match["day_after"] or match["day_first"])
            yield Value("date", f"{month}/{day}", match[0], match.start())


def number_key(number: float) -> str:
    return f"{round(number, _DECIMALS):.15g}"


def supported_by(text: str) -> set[str]:
    """The keys of the values that a reader of `text` could state: its own, their parts, and roundings."""
    keys = {digits.lstrip("0") for digits in _DIGITS.findall(text)}
    for value in values(text):
        keys.add(value.key)
        if value.kind == "number" and "." in value.key:
            keys.update(number_key(round(float(value.key), places)) for places in range(_DECIMALS))
    return keys


def follows_from(number: float, operands: Collection[float]) -> bool:
    """Whether one sum, difference, product, quotient or percentage of the operands gives the number."""
    known = {round(operand, 2) for operand in operands}
    for left in operands:
        rights = [number - left, number + left]
        if left and number:
            rights += [number / left, left / number, 100 * number / left]
        if any(round(right, 2) in known for right in rights):
            return True
    return False
