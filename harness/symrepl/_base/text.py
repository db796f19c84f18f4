"""Shortening, stemming and decoding text. A library is loaded when it is first needed, so recording may use this."""

import functools
import math
import re
from dataclasses import dataclass


def shorten(text: str, width: int, around: int = 0) -> str:
    """At most `width` characters that include position `around`, with an ellipsis at each end that was cut."""
    if len(text) <= width:
        return text
    start = min(max(0, around - width // 3), len(text) - width)
    shown = text[start : start + width]
    shown = "…" + shown[1:] if start else shown
    return shown[:-1] + "…" if start + width < len(text) else shown


def one_line(text: object, width: int = 200) -> str:
    """Shortened, with each run of white space as one space."""
    return shorten(" ".join(str(text)[: 8 * width].split()), width)


def without_escapes(text: str) -> str:
    """Without a terminal's colours, links and other control codes."""
    return re.sub(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)|[\0-\x08\x0b-\x1f\x7f-\x9f]", "", text)


def abridge(text: str, max_bytes: int) -> str:
    """For a prompt: the start and the end, in about so many bytes, which bound its tokens in any script."""
    data = text.encode(errors="replace")
    gap = f" [… {len(data) - max_bytes} bytes left out …] ".encode()
    if len(data) <= max_bytes + len(gap):
        return data.decode()
    end = max(max_bytes, 0) // 3
    return (data[: 2 * end] + gap + data[len(data) - end :]).decode(errors="ignore")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


@functools.lru_cache(maxsize=2**16)
def stem(word: str) -> str:
    """The Snowball stem of an English word in lower case."""
    from snowballstemmer.english_stemmer import EnglishStemmer  # type: ignore[import-untyped]

    return str(EnglishStemmer().stemWord(word))  # A stemmer has state, so threads cannot share one.


@dataclass(frozen=True)
class Decoded:
    """A file's text, and the encoding that it was in."""

    text: str
    encoding: str


def decode(data: bytes) -> Decoded | None:
    """UTF-8, UTF-16 or UTF-32 with its byte order mark, or Windows-1252. None for anything else."""
    from charset_normalizer import from_bytes

    # The first encoding that fits: guessing from samples of the text misreads short UTF-8 files.
    encodings = ["utf_8", "utf_16", "utf_32", "cp1252"]
    best = from_bytes(
        data, cp_isolation=encodings, preemptive_behaviour=False, steps=1, chunk_size=1, threshold=float("inf")
    ).best()
    return None if best is None or "\0" in str(best) else Decoded(str(best), best.encoding)


def in_dollars(amount: float) -> str:
    """With cents, and with two figures of an amount below ten cents."""
    return f"${amount:,.{max(2, 1 - math.floor(math.log10(amount))) if amount > 0 else 2}f}"


def escaped(text: str, keep: str = "") -> str:
    """With control characters spelt out, but for those in `keep`: they could move a cursor, and hide the rest."""
    return "".join(letter if letter.isprintable() or letter in keep else ascii(letter)[1:-1] for letter in text)
