"""The things in a text that can be checked against another: amounts, times, dates, formats, codes and names."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache

from symrepl._context.language import term, terms_of

_SCALES: dict[str, dict[str, float]] = {
    "duration": {
        "millisecond ms": 0.001,
        "second sec": 1,
        "minute min": 60,
        "hour hr h": 3600,
        "day": 86_400,
        "week": 604_800,
        "month": 2_592_000,
        "year": 31_536_000,
    },
    "money": {"cent pence": 0.01, "dollar usd $ buck": 1, "euro eur €": 1, "gbp £ quid": 1, "yen jpy ¥": 1, "chf": 1},
    "mass": {"milligram mg": 0.001, "gram g": 1, "kilogram kg kilo": 1000, "pound lb": 453.6, "ounce oz": 28.35},
    "length": {
        "millimetre millimeter mm": 0.001,
        "centimetre centimeter cm": 0.01,
        "metre meter": 1,
        "kilometre kilometer km": 1000,
        "inch inche": 0.0254,
        "foot feet ft": 0.3048,
        "mile": 1609,
    },
    "volume": {"millilitre milliliter ml": 0.001, "litre liter": 1, "gallon": 3.785},
    "size": {"byte": 1, "kilobyte kb": 1e3, "megabyte mb mib": 1e6, "gigabyte gb gib": 1e9, "terabyte tb": 1e12},
    "temperature": {"celsius °c": 1, "fahrenheit °f": 1},
    "percent": {"percent %": 1},
}


@dataclass(frozen=True, slots=True)
class Unit:
    name: str
    dimension: str
    size: float


UNITS = {
    spelling + plural: Unit(names.split()[0], dimension, size)
    for dimension, scale in _SCALES.items()
    for names, size in scale.items()
    for spelling in names.split()
    for plural in ("", "s")
}
MEASURES = terms_of(" ".join(UNITS))
_SMALL = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
_NUMBER_WORDS = {word: number for number, word in enumerate(f"{_SMALL} seventeen eighteen nineteen".split())}
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_NUMBER_WORDS |= {word: 10 * tens for tens, word in enumerate(_TENS.split(), 2)}
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?|"
    r"nov(?:ember)?|dec(?:ember)?)\b"
)
_DAY = r"\d{1,2}(?:st|nd|rd|th)?\b"
_SPELT = f"(?a:{'|'.join(sorted(_NUMBER_WORDS, key=len, reverse=True))})"
"""In ASCII, or the Turkish dotless i would pass for an i when case is ignored."""
_NUMBER = rf"\d{{1,3}}(?:,\d{{3}})+(?:\.\d+)?|\d{{1,15}}(?:[.,]\d{{1,2}}\b|\.\d+)?|(?:{_SPELT})(?:-(?:{_SPELT}))?\b"
_UNIT = "|".join(map(re.escape, sorted(UNITS, key=len, reverse=True)))
_VALUE = re.compile(
    rf"""(?<![\w.\#])(?:
     (?P<link>https?://[^\s"'<>)]*[\w/]|[\w.+-]{{1,64}}@[\w-]+(?:\.[\w-]+)+
        |(?:[a-z0-9-]{{1,63}}\.){{1,5}}(?:com|org|net|io|dev|app|example|test|internal|gov|edu)\b(?:/[\w/-]*\w)?)
    |(?P<format>(?:yyyy|yy|mm|dd|hh)(?:[-/.:T\ ]?(?:yyyy|yy|mm|dd|hh|ss))+\b|iso[\ -]?8601)
    |(?P<date>\d{{4}}-\d\d-\d\d|\d\d?[/.-]\d\d?[/.-]\d{{4}}|{_MONTH}\ {_DAY}(?:,?\ \d{{4}})?
        |{_DAY}\ (?:of\ )?{_MONTH}(?:\ \d{{4}})?)
    |(?P<phone>(?:\+\d{{1,3}}[\ -]|1-)?\(?\d{{2,5}}\)?(?:[\ -]\d{{3,6}}){{1,3}}\b(?<=\d{{4}}))
    |(?P<time>\d\d?(?:[:.]\d\d)?\ ?[ap]\.?m\b|\d\d?:\d\d\b|noon\b|midnight\b)
    |(?P<version>v?\d+\.\d+\.\d+\b|v\d+(?:\.\d+)?\b)
    |(?P<amount>(?:(?P<sign>[$€£¥]|usd|eur|gbp|chf)\ ?)?
        (?P<number>(?<!from\ )\d{{1,3}}(?:\ ?[-\u2013]\ ?|\ to\ )\d{{1,3}}(?=\ [a-z]|%)
            |{_NUMBER})
        (?:[\ -]?(?:(?:business|working|calendar|full|degrees)[\ -])?(?P<unit>{_UNIT})|st|nd|rd|th)?(?!\w))
    |(?P<weekday>(?:mon|tues|wednes|thurs|fri|satur|sun)days?\b)
    |(?P<code>(?<=[`'"])[\w#/.:-]{{2,60}}(?=[`'"](?!:))|(?:--|[#/])[a-z][\w/-]*\w
        |(?=[\w-]{{0,40}}[\d_])\w+(?:[-/]\w+)*(?!\w|":)|[a-z]+(?:-[a-z]+){{2,}}\b)
    |(?P<name>(?-i:[A-Z][A-Z]+[a-z]*|[A-Z][a-z]+[A-Z]\w+|(?<=[\w,*>→]\ )[A-Z][a-z]+(?:\ [A-Z][a-z]+){{0,2}}
        |(?<=\*)[A-Z][a-z]+(?:\ [A-Z][a-z]+){{0,2}})\b)
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_DENIED = re.compile(
    r"(?:\bnot|n't|\bno longer|\bnever|instead of|rather than|used to be|\bgot|\byou (?:said|told me|quoted|gave me)|"
    r"there(?:'s| is) no|\b(?:up|down|changed|went|moved|switched) from)\W+(?:(?:the|"
    r"a|an|at|in|on|to|by|be|been|use|take|via)\W+){0,2}$",
    re.IGNORECASE,
)
_OWN = re.compile(
    r"\b(?:(?:my|our) (?!bill|invoice|charge|fee|refund|price|limit|rate|allowance)\w+(?: \w+)? (?:is|are|was|weighs)"
    r"|(?:competitors?|rivals?|others|other \w+|elsewhere|everyone else)(?: \w+){1,3}|(?:wish|hoping)(?: \w+){1,3}"
    r"|mine is|(?:i|we)(?: only)?(?: have|'ve got|'m| am| are|'re| need| want))(?: only| about| over| just)? $",
    re.IGNORECASE,
)
_HALF_DAY = re.compile(r"( ?)([ap])(\.?m)$", re.IGNORECASE)
_NEAR = 45
_SHOUTS = ("not", "no", "ok", "now", "wrong", "never", "still", "stop", "error", "id", "is")


@dataclass(frozen=True, slots=True)
class Value:
    """Two spellings of one thing, such as "two weeks" and "14 days", are equal."""

    kind: str
    key: str
    text: str = field(compare=False)
    number: float | None = field(default=None, compare=False)
    figure: str = field(default="", compare=False)
    """The number as it is written."""
    unit: Unit | None = field(default=None, compare=False)
    denied: bool = field(default=False, compare=False)
    """It follows "not", "instead of" or the like."""
    near: str = field(default="", compare=False)
    counts: str = field(default="", compare=False)
    """What a number with no unit is a number of, such as bags."""

    @property
    def is_loose(self) -> bool:
        """A capital letter or a position is all that marks it as a value."""
        return self.kind in ("name", "words")

    @property
    def lead(self) -> frozenset[str]:
        """What the words just before it are about."""
        return terms_of(" ".join(self.near.rpartition(self.text)[0].split()[-3:]))

    def nearness(self, other: "Value") -> float:
        """From 0 to 1: a value is likelier to have changed a little than a lot."""
        sizes = [
            float(each.key.partition(":")[0]) if each.kind == "time" else each.number or 0 for each in (self, other)
        ]
        return min(sizes) / max(sizes) if max(sizes) else 0.0

    def same(self, other: "Value") -> bool:
        if self.number is None or other.number is None:
            return self.key == other.key
        is_range = " to " in self.key, " to " in other.key
        bare = "number" in (self.kind, other.kind) and is_range[0] == is_range[1]
        return self == other or (bare and self.number == other.number)

    def among(self, others: Iterable["Value"]) -> bool:
        return any(map(self.same, others))

    def stands_in(self, text: str) -> bool:
        if self.kind == "unit":
            return self.unit in units_in(text)
        if self.kind in ("name", "words", "code"):
            return self.key in text.lower() and bool(
                re.search(rf"(?<![\w-]){re.escape(self.key)}(?![\w-])", text.lower())
            )
        return self.among(values_in(text))

    def could_replace(self, old: "Value") -> bool:
        if self.same(old):
            return False
        if self.number is not None and old.number is not None:
            bare = any(each.kind == "number" and not each.counts for each in (self, old))
            return self.kind == old.kind or bare
        return self.kind == old.kind or {self.kind, old.kind} <= {"name", "code", "words"}

    def spelt_like(self, old: "Value") -> str:
        """Where only the number differs, the rest of `old` stays."""
        if self.figure and old.figure and (self.unit in (None, old.unit) or old.unit is None):
            in_digits = old.figure[0].isdigit() and self.figure[0].isalpha()
            return old.text.replace(old.figure, f"{self.number:g}" if in_digits else self.figure, 1)
        mine, theirs = (_HALF_DAY.search(each.text) if each.kind == "time" else None for each in (self, old))
        if mine and theirs:
            letter = mine[2].upper() if theirs[2].isupper() else mine[2].lower()
            return f"{self.text[: mine.start()]}{theirs[1]}{letter}{theirs[3]}"
        return self.text


def is_own(value: Value) -> bool:
    """It is of the user's own case or another firm's, as in "my video is 300 MB", and claims nothing."""
    before, _, after = value.near.partition(value.text)
    return bool(_OWN.search(before) or after.startswith((" ago", " old", " late")))


def mentions(text: str, words: str) -> bool:
    return bool(words.strip()) and words_value(words[:200]).stands_in(text)


def words_value(text: str) -> Value:
    """A value that no pattern finds."""
    found = values_in(text)
    return found[0] if len(found) == 1 and found[0].text == text else Value("words", text.lower(), text)


@lru_cache(20_000)
def values_in(text: str) -> tuple[Value, ...]:
    return tuple(value for found in _VALUE.finditer(text) if (value := _value(found)))


def units_in(text: str) -> dict[Unit, str]:
    """Each with its first spelling. `amount_cents` names one."""
    words = re.findall(r"[$€£¥]|°?[A-Za-z]{2,}|°[CF]", text)
    return {UNITS[word.lower()]: word for word in reversed(words) if word.lower() in UNITS}


def _value(found: re.Match[str]) -> Value | None:
    kind, text, before = str(found.lastgroup), found[0], found.string[max(found.start() - _NEAR, 0) : found.start()]
    near, denied = before + found.string[found.start() : found.end() + _NEAR // 2], bool(_DENIED.search(before))
    if kind != "amount":
        key = _KEYS.get(kind, str)(text.lower())
        return None if key in _SHOUTS else Value(kind, key, text, denied=denied, near=near)
    figure, unit = found["number"], UNITS.get((found["sign"] or found["unit"] or "").lower())
    numbers_an_item = not before.strip(" -*#") and re.match(r"[.)] ", found.string[found.end() :])
    if unit is None and (figure.lower() == "one" or numbers_an_item):
        return None
    if figure[0].isdigit():
        numbers = [float(re.sub(r",(?=\d{3})", "", each).replace(",", ".")) for each in re.findall(r"[\d.,]+", figure)]
    else:
        numbers = [float(sum(_NUMBER_WORDS[word] for word in figure.lower().split("-")))]
    key = " to ".join(f"{number * (unit.size if unit else 1):.10g}" for number in numbers)
    noun = None if unit else re.match(r"[ -]([a-z]+)", found.string[found.end() : found.end() + _NEAR])
    counts = term(noun[1]) if noun else ""
    return Value(unit.dimension if unit else "number", key, text, numbers[-1], figure, unit, denied, near, counts)


def _date_key(text: str) -> str:
    """Month and day, where their order is plain."""
    if iso := re.fullmatch(r"\d{4}-(\d\d)-(\d\d)", text):
        return f"{int(iso[1])}-{int(iso[2])}"
    month, day = re.search(_MONTH, text), re.search(r"\d+", text)
    return f"{_MONTHS.split().index(month[0][:3]) + 1}-{int(day[0])}" if month and day else text


def _time_key(text: str) -> str:
    hour, minute, *_ = map(int, [*re.findall(r"\d+", text.replace("noon", "12")), "0", "0"])
    if re.search(r"[ap]\.?m", text):
        hour = hour % 12 + 12 * ("p" in text)
    return f"{hour}:{minute:02}"


_KEYS: dict[str, Callable[[str], str]] = {
    "date": _date_key,
    "time": _time_key,
    "phone": lambda text: re.sub(r"\D", "", text)[-10:],
    "format": lambda text: "yyyy-mm-dd" if text.startswith("iso") else text,
    "link": lambda text: re.sub(r"^https?://(?:www\.)?|/$", "", text),
    "weekday": lambda text: text[:3],
    "version": lambda text: text.removeprefix("v"),
}
