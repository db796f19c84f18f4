"""Finding personal values in text, and putting their stand-ins there."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from symrepl._bundle.patterns import PLACEHOLDER
from symrepl._export.scrub.escapes import Edits, edited, streamed_pieces, unescaped
from symrepl._export.scrub.stand_ins import PHONE_DIGITS, StandIns, digits_of, luhn

Kind = Literal["email", "phone", "card", "pattern", "cookie", "folder"]
_Found = tuple[Kind, int, int]

# Alphabets that put spaces between words. In other scripts an address may touch the words around it.
_LETTER = r"A-Za-z0-9\u00c0-\u052f"
_EMAIL = re.compile(
    rf"(?<![{_LETTER}])[{_LETTER}](?:[{_LETTER}._+-]|(?<=\b[OoDd])'){{0,63}}@"
    rf"(?:[{_LETTER}-]{{1,63}}\.){{1,8}}(?!(?:png|jpe?g|gif|svg|webp)\b)[A-Za-z]{{2,24}}"
)
_START, _END = r"(?<![A-Za-z0-9])(?<![0-9][.-])", r"(?![A-Za-z0-9])"
_CARD = re.compile(
    rf"{_START}(?=[2-6])(?:\d{{13,19}}|\d{{4}}([ +-])(?:\d{{4}}\1\d{{4}}\1\d{{4}}|\d{{6}}\1\d{{4,5}})){_END}", re.ASCII
)
_GROUPS = r"(?:\(\d{1,4}\)[ .-]?)?\d{1,15}(?:[ .-]\d{2,8}){0,5}"
_PHONE_WORD = r"(?i:(?<![a-z])(?:(?:tele|cell)?phone|tel|mobile|cell|fax|whatsapp|call (?:me|us|him|her|them)))"
_PHONES = [
    (re.compile(pattern + _END, re.ASCII), lengths)
    for pattern, lengths in {
        rf"{_START}(\+\d{{1,3}}[ .-]?{_GROUPS})": range(8, 16),
        rf"{_START}((?:\(\d{{3}}\)[ .+-]?|\d{{3}}[ .+-])\d{{3}}[ .+-]\d{{4}})": range(10, 11),
        rf"{_START}(0[1-9]\d{{0,3}}([ -])\d{{2,8}}(?:\2\d{{2,8}}){{0,3}})": range(10, 13),
        rf"{_START}(\(0\d{{1,4}}\) ?\d{{3,8}}(?:[ -]\d{{2,8}}){{0,2}})": range(9, 13),
        rf"{_PHONE_WORD}(?i:_?number)?(?:\W{{1,4}}[a-z]{{1,6}}){{0,2}}\W{{1,5}}?(?!\d{{4}}-\d\d-)({_GROUPS})": range(
            7, 16
        ),
    }.items()
]
_NUMBER = re.compile(r"\d(?:[ ().+-]{0,2}\d){6,}", re.ASCII)
_DIGITS = re.compile(r"\d+", re.ASCII)
_CARD_LENGTHS = range(13, 20)
_STREAMED = {"content", "text", "delta", "arguments", "partial_json", "thinking", "refusal", "reasoning"}
_STREAMED |= {"reasoning_content", "transcript", "input"}
_HIDDEN = "\0"


@dataclass(frozen=True, kw_only=True)
class Replaced:
    """A personal value, and what stands in its place."""

    kind: Kind
    value: str
    """Of a card's number and a cookie, only the end."""
    stand_in: str
    count: int


class Finder:
    """A search for personal values. Until `stop_learning` it only notes them; then it replaces each, everywhere."""

    def __init__(self, patterns: Sequence[re.Pattern[str]], keep: Iterable[str]) -> None:
        self._patterns = patterns
        self._keep = {value.lower() for value in keep}
        self._kept_numbers = {digits_of(value)[-PHONE_DIGITS:] for value in self._keep}
        self._stand_ins = StandIns()
        self._texts: dict[Kind, set[str]] = {"folder": set(), "cookie": set(), "email": set(), "pattern": set()}
        self._numbers: dict[str, Kind] = {}
        self._searches: list[tuple[Kind, re.Pattern[str]]] = []
        self._replaced = Counter[tuple[Kind, str, str]]()
        self._learning = True

    def learn(self, kind: Kind, value: str) -> None:
        if value.lower() in self._keep or not any(map(str.isalnum, value)):
            return
        if kind in self._texts:
            self._texts[kind].add(unescaped(value)[0])
        elif (digits := digits_of(value))[-PHONE_DIGITS:] not in self._kept_numbers:
            self._numbers[digits if kind == "card" else digits[-PHONE_DIGITS:]] = kind

    def look_at(self, text: str) -> None:
        for kind, start, end in self._recognised(text) if self._learning else ():
            self.learn(kind, text[start:end])

    def stop_learning(self) -> None:
        self._learning = False
        for kind, values in self._texts.items():
            if any_of := "|".join(map(re.escape, sorted(values, key=len, reverse=True))):
                whole = rf"(?<![{_LETTER}])(?:{any_of})(?![{_LETTER}{'_-' if kind == 'folder' else ''}])"
                flags = re.NOFLAG if kind == "folder" else re.IGNORECASE
                self._searches.append((kind, re.compile(whole, flags)))

    def take_replaced(self) -> tuple[Replaced, ...]:
        counts, self._replaced = self._replaced, Counter()
        return tuple(
            Replaced(kind=kind, value=f"…{value[-4:]}" if kind in ("card", "cookie") else value, stand_in=new, count=n)
            for (kind, value, new), n in sorted(counts.items())
        )

    def scrubbed(self, text: str) -> str:
        """A stream's pieces are read joined, and each keeps its share of a stand-in."""
        edits, rest = Edits(), text
        if channels := streamed_pieces(text):
            letters = list(text)
            for channel, spans in channels.items():
                places = [at for span in spans for at in span]
                found = self.edits("".join(text[at] for at in places), guessed=channel[-1] not in _STREAMED)
                edits |= {places[at]: new for at, new in found.items()}
                for at in places if channel[-1] in _STREAMED else (places[at] for at in found):
                    letters[at] = _HIDDEN
            # Lines that only look like a stream's may each hold a whole value.
            rest = text if self._learning else "".join(letters)
        return edited(text, self.edits(rest) | edits)

    def edits(self, text: str, guessed: bool = False) -> Edits:
        """`guessed`: the text was joined from pieces that may not belong together, so no shape is trusted in it."""
        read, starts = unescaped(text)
        if self._learning:
            self.look_at("" if guessed else read)
            return {}
        edits = Edits()
        taken = {at for found in PLACEHOLDER.finditer(read) for at in range(*found.span())}
        # A pattern's match counts also inside a word, where a known value would not.
        own = (found for found in self._recognised(read) if found[0] == "pattern" or not guessed)
        for kind, start, end in sorted([*self._known(read), *own], key=lambda found: found[1] - found[2]):
            value = read[start:end]
            if taken.issuperset(range(start, end)):
                continue
            new = value if value.lower() in self._keep else self._stand_in(kind, value)
            if new != value:
                self._replaced[kind, value, new] += 1
            for at in range(start, end):
                if at not in taken and new[at - start] != read[at]:
                    edits |= dict.fromkeys(range(starts[at], starts[at + 1]), "") | {starts[at]: new[at - start]}
            taken.update(range(start, end))
        return edits

    def _stand_in(self, kind: Kind, value: str) -> str:
        make = {"email": self._stand_ins.email, "phone": self._stand_ins.phone, "card": self._stand_ins.card}
        return make.get(kind, self._stand_ins.words)(value)

    def _recognised(self, text: str) -> Iterator[_Found]:
        for pattern in self._patterns:
            yield from (("pattern", *found.span()) for found in pattern.finditer(text))
        if "@" in text:
            # What stands before the host of a URL may be a password's placeholder.
            shown = PLACEHOLDER.sub(lambda found: _HIDDEN * len(found[0]), text)
            yield from (("email", *found.span()) for found in _EMAIL.finditer(shown))
        if not self._learning or not _NUMBER.search(text):
            return
        for found in _CARD.finditer(text):
            if found[1] or luhn(found[0]) == 0:  # In groups, a mistyped number is still a card's.
                yield "card", *found.span()
        for pattern, lengths in _PHONES:
            phones = (found for found in pattern.finditer(text) if len(digits_of(found[1])) in lengths)
            yield from (("phone", *found.span(1)) for found in phones)

    def _known(self, text: str) -> Iterator[_Found]:
        for kind, search in self._searches:
            yield from ((kind, *found.span()) for found in search.finditer(text))
        for number in _NUMBER.finditer(text) if self._numbers else ():
            yield from self._known_numbers(text, number.start(), number.end())

    def _known_numbers(self, text: str, start: int, end: int) -> Iterator[_Found]:
        """However they are grouped, and whatever numbers stand beside them."""
        places, digits, first = list[int](), "", 0
        for group in _DIGITS.finditer(text, start, end):
            places += range(*group.span())
            digits += group[0]
            for length in (*_CARD_LENGTHS, PHONE_DIGITS, PHONE_DIGITS - 1):
                if length <= len(digits) - first and (kind := self._numbers.get(digits[-length:])):
                    # The report names a phone number whole, though only its end changes.
                    yield kind, places[-length if kind == "card" else first], group.end()
                    first = len(digits)
                    break
