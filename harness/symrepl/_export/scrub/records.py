"""Taking every record of a bundle past the finder. A field is scrubbed unless it is known to be symrepl's own."""

import base64
import dataclasses
import gzip
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, TypeVar, cast

from symrepl._bundle.credentials import gunzipped
from symrepl._bundle.parts import whole
from symrepl._bundle.reader import Bundle
from symrepl._bundle.records import About, Draws, Request, Response, Result, Target
from symrepl._bundle.values import TAG, decode, decode_bytes, encode_bytes
from symrepl._export.scrub.escapes import Channel, edited, strings_in
from symrepl._export.scrub.finder import Finder
from symrepl._trace import Json

R = TypeVar("R")
TAG_OF_COPY = "scrubbed"
_OWN_FIELDS = {
    *("id", "entry", "keep", "trace_id", "timezone", "python", "commit", "variables", "secret_variables"),
    *("packages", "adapters", "redacted", "kind", "lane", "effect", "method", "version", "origin", "outcome"),
    *("call", "tick", "within", "status", "chunks", "pulled", "hash_seed", "at", "browser", "match", "sources"),
}
_COOKIE_HEADERS = ("cookie", "set-cookie")
_SHORTEST_COOKIE = 8
"""A shorter value would match ordinary words."""
_IMAGE_STARTS = (b"\x89PNG", b"\xff\xd8\xff", b"GIF8")
_IMAGE_AS_TEXT = re.compile(r"((?<![A-Za-z0-9+/])(?:iVBORw0KGg|/9j/|R0lGOD|UklGR.{6}XRUJQ)[A-Za-z0-9+/]{20,}={0,2})")
_BLANK = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGP4DwABAQEAsTj2FAAAAABJRU5ErkJggg=="
"""A PNG of one white pixel."""
_GZIP = b"\x1f\x8b"


class Scrubber:
    """A pass over one bundle, which counts what it removed and what it could not read."""

    def __init__(self, finder: Finder, cookies: bool, images: bool) -> None:
        self._finder = finder
        self._keeps_cookies = cookies
        self._keeps_images = images
        self._texts: dict[str, str] = {}
        self._seen: set[object] = set()
        self.removed = Counter[str]()
        self.unread = Counter[str]()

    def bundle(self, bundle: Bundle) -> Bundle:
        self._finder.learn("folder", bundle.header.setting.folder)
        if bundle.snapshots:
            self.removed["snapshots of the state"] = len(bundle.snapshots)
        finish = bundle.finish
        if finish is not None and isinstance(finish.result, list):
            finish = replace(self._record(replace(finish, result=None)), result=self._chunks(finish.result))
        else:
            finish = self._record(finish)
        return replace(
            bundle,
            header=self._record(bundle.header),
            about=About.merged([self._record(bundle.about), About(tags=(TAG_OF_COPY,))]),
            calls=tuple(replace(c, begin=self._record(c.begin), end=self._record(c.end)) for c in bundle.calls),
            traffic=tuple(map(self._record, bundle.traffic)),
            draws=tuple(map(self._draws, bundle.draws)),
            states=(),
            finish=finish,
            label=self._record(bundle.label),
        )

    def _record(self, record: R) -> R:
        given: Any = record
        if given is None:
            return record
        if isinstance(given, Request):
            given = replace(given, body=whole(given.body))
        elif isinstance(given, Target):
            given = replace(given, headers=dict(self._headers(given.headers.items())))
        elif isinstance(given, Response):
            given = replace(given, headers=tuple(self._headers(given.headers)))
        fields = {
            field.name: self._value(getattr(given, field.name))
            for field in dataclasses.fields(given)
            if field.name not in _OWN_FIELDS
        }
        if isinstance(given, Request) and given.kind != "http":
            del fields["name"]  # A wire format's, or a function's.
        copy: Any = replace(given, **fields)
        return cast(R, _refitted(given, copy) if isinstance(given, Result) else copy)

    def _headers(self, headers: Any) -> Iterator[tuple[str, str]]:
        for name, value in headers:
            if self._keeps_cookies or name.lower() not in _COOKIE_HEADERS:
                yield name, value
                continue
            pairs = value.split(";") if name.lower() == "cookie" else re.findall(r"(?m)^[^;\n]+", value)
            for pair in pairs:
                self._cookie(pair.partition("=")[2].strip(' "'))

    def _cookie(self, value: str) -> None:
        self._count(self.removed, "cookies", value)
        if len(value) >= _SHORTEST_COOKIE and "__redacted_" not in value:
            self._finder.learn("cookie", value)

    def _draws(self, draws: Draws) -> Draws:
        return Draws(
            values=tuple(
                (source, site, lane, tuple(self._text(each) if isinstance(each, str) else each for each in values))
                for source, site, lane, values in draws.values
            )
        )

    def _value(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._text(value)
        if type(value) is int:
            return int(self._text(str(value)))
        if isinstance(value, list | tuple):
            return type(value)(map(self._value, value))
        if isinstance(value, dict):
            return self._mapping(value)
        return self._record(value) if dataclasses.is_dataclass(value) else value

    def _mapping(self, value: dict[str, Json]) -> Json:
        if value.get(TAG) == "base64" and len(value) == 2:
            return encode_bytes(self._binary(decode_bytes(value)))
        if not self._keeps_cookies and value.keys() >= {"name", "value", "domain"}:  # As a browser lists them.
            self._cookie(str(value["value"]))
        for key, item in value.items():
            if isinstance(item, str | int) and re.search("(?i)phone|tel|mobile|cell|fax", key):
                self._finder.look_at(f"phone: {item}" if "phone" in key.lower() else f"{key}: {item}")
        own = (TAG, "class", "codec") if TAG in value else ()
        return dict((key, item) if key in own else (self._text(key), self._value(item)) for key, item in value.items())

    def _chunks(self, chunks: list[Json]) -> list[Json]:
        """What a generator gave: a value may run on from one chunk to the next."""
        strings = [each for chunk in chunks for each in strings_in(chunk)]
        places = defaultdict[Channel, list[int]](list)
        for at, (channel, _) in enumerate(strings):
            if channel is not None:
                places[channel].append(at)
        joined: dict[int, str] = {}
        for pieces in places.values():
            edits, offset = self._finder.edits("".join(strings[at][1] for at in pieces), guessed=True), 0
            for at in pieces:
                text = strings[at][1]
                if (new := edited(text, edits, offset)) != text:
                    # A piece may also hold a whole value that only it shows.
                    joined[at] = new if self._text(text) == text else _merged(text, new, self._text(text))
                offset += len(text)
        numbers = itertools.count()
        return [_overlaid(self._value(chunk), joined, numbers) for chunk in chunks]

    def _text(self, text: str) -> str:
        if text not in self._texts:
            pieces = _IMAGE_AS_TEXT.split(text)
            pieces[::2] = map(self._finder.scrubbed, pieces[::2])
            pieces[1::2] = map(self._image, pieces[1::2])
            self._texts[text] = "".join(pieces)
        return self._texts[text]

    def _image(self, encoded: str) -> str:
        self._count(self.unread if self._keeps_images else self.removed, "images", encoded)
        return encoded if self._keeps_images else _BLANK

    def _binary(self, content: bytes) -> bytes:
        if content.startswith(_IMAGE_STARTS) or content[8:12] == b"WEBP":
            return base64.b64decode(self._image(base64.b64encode(content).decode()))
        if (inner := gunzipped(content)) is not None and not inner.startswith(_GZIP):
            scrubbed = decode(self._mapping(encode_bytes(inner)))
            return content if scrubbed == inner else gzip.compress(scrubbed, mtime=0)
        self._count(self.unread, "binary", content)
        # Text in another encoding, or a form with a file in it, is still scrubbed.
        return self._text(content.decode(errors="surrogateescape")).encode(errors="surrogateescape")

    def _count(self, counts: Counter[str], what: str, value: object) -> None:
        counts[what] += value not in self._seen
        self._seen.add(value)


def _merged(text: str, first: str, second: str) -> str:
    """The changes of both. Where one has changed the length, they cannot be aligned, and the first stands."""
    if not len(text) == len(first) == len(second):
        return first
    return "".join(one if one != old else other for old, one, other in zip(text, first, second, strict=True))


def _overlaid(value: Json, strings: dict[int, str], numbers: Iterator[int]) -> Json:
    """`strings` are numbered as `strings_in` gives them."""
    if isinstance(value, str):
        return strings.get(next(numbers), value)
    if isinstance(value, list):
        return [_overlaid(item, strings, numbers) for item in value]
    if isinstance(value, dict):
        return {_overlaid(key, strings, numbers): _overlaid(item, strings, numbers) for key, item in value.items()}
    return value


def _refitted(old: Result, new: Result) -> Result:
    """Where a body's length changed, each chunk still ends at the end of a line."""
    if new.response is None or old.output == new.output:
        return new
    before, after = decode_bytes(old.output), decode_bytes(new.output)
    if len(before) == len(after):
        return new
    line_ends = [0, *(found.end() for found in re.finditer(b"\n", after))]
    lines = (before.count(b"\n", 0, cut) for cut in itertools.accumulate(new.response.chunks))
    cuts = sorted({0, *(line_ends[line] for line in lines if line < len(line_ends))})
    headers = tuple(
        (name, str(len(after)) if name.lower() == "content-length" else value) for name, value in new.response.headers
    )
    chunks = tuple(end - start for start, end in itertools.pairwise(cuts))
    return replace(new, response=replace(new.response, headers=headers, chunks=chunks))
