"""Values that take the place of personal ones, letter for letter.

Each is drawn with a key that is made for one export and never stored, so trying likely values reveals nothing.
A stand-in has its value's length, case and punctuation: streams split it, and programs cut it, at the same places.
"""

import hashlib
import re
import secrets
import string
from collections.abc import Callable

PHONE_DIGITS = 8
"""How many of a phone number's last digits change. The rest is the country, and the start of the area."""
_CARD_BRAND_DIGITS = 2
_RESERVED_DOMAINS = (".example", ".test")
_ATTEMPTS = 200


def luhn(digits: str) -> int:
    """0 for a valid card number."""
    return sum(sum(divmod(int(digit) * (1 + at % 2), 10)) for at, digit in enumerate(reversed(digits))) % 10


def digits_of(text: str) -> str:
    return re.sub(r"[^0-9]", "", text)


class StandIns:
    """The stand-ins of one export. A value always gets the same one."""

    def __init__(self) -> None:
        self._key = secrets.token_bytes(32)
        self._given: dict[str, str] = {}
        self._taken: set[str] = set()

    def email(self, address: str) -> str:
        def make(attempt: int) -> str:
            drawn, room = self._drawn(address, attempt), len(address.rpartition("@")[2])
            ending = next((ending for ending in _RESERVED_DOMAINS if len(ending) < room), "")
            if not ending:
                return drawn
            return drawn[:-room] + re.sub(r"\W", "x", drawn[-room : -len(ending)]) + ending

        return self._unique(address, make)

    def words(self, text: str) -> str:
        """Word by word, so that a program which takes a name apart still finds the parts."""

        def word(found: re.Match[str]) -> str:
            return self._unique(found[0], lambda attempt: self._drawn(found[0], attempt))

        return re.sub(r"[^\W_]+", word, text)

    def phone(self, number: str) -> str:
        """A digit depends on those after it alone, so a number is the same with and without its country's code."""
        digits = list(old := digits_of(number))
        for at in range(max(0, len(old) - PHONE_DIGITS), len(old)):
            digits[at] = str((int(old[at]) + 1 + self._noise(f"phone {old[at + 1 :]}", 1)[0] % 9) % 10)
        return _with_digits(number, "".join(digits))

    def card(self, number: str) -> str:
        """It passes the check digit's test exactly if the real one does."""
        old = digits_of(number)
        start = old[:_CARD_BRAND_DIGITS] + self._drawn(old, 0)[_CARD_BRAND_DIGITS:-1]
        return _with_digits(number, next(start + last for last in string.digits if luhn(start + last) == luhn(old)))

    def _unique(self, value: str, make: Callable[[int], str]) -> str:
        key = _lowered(value)
        if key not in self._given:
            self._taken.add(key)
            drafts = (make(attempt) for attempt in range(_ATTEMPTS))
            self._given[key] = next((draft for draft in drafts if draft not in self._taken), None) or make(0)
            self._taken.add(self._given[key])
        pairs, capitals = zip(value, self._given[key], strict=True), value.isupper()
        return "".join(new.upper() if capitals or old.isupper() else new for old, new in pairs)

    def _drawn(self, value: str, attempt: int) -> str:
        drawn = []
        for at, noise in enumerate(self._noise(f"{attempt} {_lowered(value)}", len(value))):
            digits = string.digits if at else string.digits[1:]  # It may stand in JSON as a number.
            choices = digits if value[at].isdigit() else string.ascii_lowercase if value[at].isalnum() else value[at]
            drawn.append(choices[noise % len(choices)])
        return "".join(drawn)

    def _noise(self, subject: str, length: int) -> bytes:
        return hashlib.shake_256(self._key + subject.encode(errors="surrogatepass")).digest(length)


def _lowered(text: str) -> str:
    """With its length unchanged, which `str.lower` does not promise."""
    return "".join(letter.lower()[0] for letter in text)


def _with_digits(number: str, digits: str) -> str:
    fresh = iter(digits)
    return re.sub(r"[0-9]", lambda digit: next(fresh), number)
