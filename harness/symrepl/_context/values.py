"""The things in a text that can be checked against another: amounts, times, dates, formats, codes and names."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache

from symrepl._context.words import terms_of

_SCALES = {
    "duration": "millisecond ms=0.001, second sec=1, minute min=60, hour hr h=3600, day=86400, week=604800, "
    "month=2592000, year=31536000",
    "money": "cent pence=0.01, dollar usd $ buck=1, euro eur €=1, gbp £ quid=1, yen jpy ¥=1, chf=1",
    "mass": "milligram mg=0.001, gram g=1, kilogram kg kilo=1000, pound lb=453.6, ounce oz=28.35",
    "length": "millimetre millimeter mm=0.001, centimetre centimeter cm=0.01, metre meter=1, "
    "kilometre kilometer km=1000, inch inche=0.0254, foot feet ft=0.3048, mile=1609",
    "volume": "millilitre milliliter ml=0.001, litre liter=1, gallon=3.785",
    "size": "byte=1, kilobyte kb=1e3, megabyte mb mib=1e6, gigabyte gb gib=1e9, terabyte tb=1e12",
    "temperature": "celsius °c=1, fahrenheit °f=1",
    "percent": "percent %=1",
}
_PLURALS = {"inch": "inches", "foot": "feet", "celsius": "Celsius", "fahrenheit": "Fahrenheit", "gbp": "GBP"}


@dataclass(frozen=True, slots=True)
class Unit:
    """A unit of measure, with its size in others of its dimension."""

    name: str
    dimension: str
    size: float

    @property
    def plural(self) -> str:
        return _PLURALS.get(self.name, f"{self.name}s")

    def rivals(self, other: "Unit") -> bool:
        return self != other and self.dimension == other.dimension


UNITS = {
    spelling + plural: Unit(names.split()[0], dimension, float(size))
    for dimension, scale in _SCALES.items()
    for names, size in (entry.split("=") for entry in scale.split(", "))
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
_HALF_DAY = re.compile(r"( ?)([ap])(\.?m)$", re.IGNORECASE)
_NEAR = 45


@dataclass(frozen=True, slots=True)
class Value:
    """An amount, time, date, format, code or name. Two spellings, such as "two weeks" and "14 days", are equal."""

    kind: str
    key: str
    text: str = field(compare=False)
    number: float | None = field(default=None, compare=False)
    figure: str = field(default="", compare=False)
    """The number as it is written."""
    unit: Unit | None = field(default=None, compare=False)
    near: str = field(default="", compare=False)
    """The text around it."""
    counts: frozenset[str] = field(default=frozenset(), compare=False)
    """What a number with no unit is a number of, such as bags."""

    @property
    def is_loose(self) -> bool:
        """Nothing but a capital letter, or an analyst's word, marks it as a value."""
        return self.kind in ("name", "words")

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
            return bool(self.key and re.search(rf"(?<![\w-]){re.escape(self.key)}(?![\w-])", text.lower()))
        return self.among(values_in(text))

    def nearness(self, other: "Value") -> float:
        """From 0 to 1: a value is likelier to have changed a little than a lot."""
        sizes = [float(each.key.partition(":")[0]) if each.kind == "time" else each.number for each in (self, other)]
        low, high = sorted(size or 0 for size in sizes)
        return low / high if high else 0.0

    def could_replace(self, old: "Value") -> bool:
        if self.same(old):
            return False
        if self.kind == "number" and old.number is not None and (old.unit or not self.counts):
            return not self.counts and self.nearness(old) >= 0.1
        if self.kind == "number" and old.counts:
            return self.counts == old.counts
        return self.kind == old.kind and (not self.is_loose or self.text.isupper() == old.text.isupper())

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
    near = before + found.string[found.start() : found.end() + _NEAR // 2]
    if kind != "amount":
        return Value(kind, _KEYS.get(kind, str)(text.lower()), text, near=near)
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
    counts = terms_of(noun[1] if noun else "")
    return Value(unit.dimension if unit else "number", key, text, numbers[-1], figure, unit, near, counts)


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
