"""Keeping secrets off the disk: each becomes a placeholder that names the variable that can supply it."""

import base64
import bisect
import contextlib
import functools
import hashlib
import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from urllib.parse import quote

from symrepl._base.settings import load_settings
from symrepl._base.terms import Json
from symrepl._bundle import patterns, shapes
from symrepl._bundle.environment import MADE_UP_NAME, Environment
from symrepl._bundle.patterns import PLACEHOLDER as PLACEHOLDER
from symrepl._bundle.values import TAG

MIN_LENGTH = 8
"""A shorter value would match ordinary words."""

# For fields and parameters, where `sort_key` or `token` is mostly no secret.
_CREDENTIAL = (
    r"(?i:(?:api|secret|secret[_-]?access|private)[_-]?key|passw(?:or)?d"
    r"|(?:client[_-]?)?secret|(?:access|refresh|id|auth|api|session)[_-]?token)"
)
_CREDENTIAL_NAME = re.compile(rf"(?:.*[_-])?{_CREDENTIAL}")
_CREDENTIAL_CUES = (
    *("assw", "ecret", "ASSW", "ECRET", "KEY", "TOKEN"),
    *(end + after for end in ("key", "Key", "oken") for after in '"\\='),
)
# A name and its value, in a query and in JSON, which may itself stand in a JSON string.
_FIELDS_IN_TEXT = (
    re.compile(r'(?:^|[?&])([\w-]{1,60})=(?=([^&\s"\\]{1,4096}))'),
    re.compile(r'"([\w-]{1,60})\\?"\s*:\s*(?=\\?"([^"\\\s]+)\\?")'),
)
_FIELD_IN_REPR = re.compile(r"\b(\w{1,60})='([^'\s]+)'")
# A provider signs these, and refuses the request if one byte differs.
_SIGNED = ("signature", "encrypted_content")
_CUES = (*shapes.CUES, *_CREDENTIAL_CUES, *_SIGNED)
_ANY_CUE = re.compile("|".join(map(re.escape, _CUES)))
_SHORT_TEXT = 120
"""Below this, one search for all cues is faster than one for each."""
_UNNAMED = "SYMREPL"
# What a class reads back from these would no longer fit it.
_NO_PROSE = ("datetime", "date", "time", "int", "enum", "text")
_SIGNED_TEXT = re.compile(rf'("(?:{"|".join(_SIGNED)})": ?"[^"]*")')
_STREAMED_TEXT = re.compile(r'"(?:content|text|delta|arguments|partial_json|thinking)": ?"((?:[^"\\]|\\.)*)"')


def placeholder(name: str) -> str:
    return f"__redacted_{name}__"


def unnamed(text: str) -> str:
    """The text with all placeholders alike, for a comparison that does not tell secrets apart."""
    return PLACEHOLDER.sub("__redacted__", text)


@functools.lru_cache(maxsize=4096)
def is_credential(name: str) -> bool:
    return bool(_CREDENTIAL_NAME.fullmatch(name))


def map_text(value: Json, change: Callable[[str], str]) -> Json:
    """Apply `change` to every text in an encoded value, bytes included and signatures left out."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list | tuple):
        return [map_text(item, change) for item in value]
    if not isinstance(value, dict):
        return value
    if (content := _binary(value)) is not None:
        return _changed_binary(content, change)
    signed = _signed_fields(value)
    return {change(key): item if key in signed else map_text(item, change) for key, item in value.items()}


def _binary(value: Mapping[str, Json]) -> bytes | None:
    if value.get(TAG) == "base64" and len(value) == 2:
        with contextlib.suppress(KeyError, TypeError, ValueError):  # Another tool's data may only look like ours.
            return base64.b64decode(value["value"], validate=True)
    return None


def _changed_binary(content: bytes, change: Callable[[str], str]) -> Json:
    text = change(content.decode("latin-1"))
    return {TAG: "base64", "value": base64.b64encode(text.encode("latin-1", "replace")).decode()}


def _signed_fields(fields: Mapping[str, Json]) -> tuple[str, ...]:
    return _SIGNED if fields.get("type") in ("thinking", "reasoning") else ()


class Secrets:
    """The secrets that one run knows of."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}
        self._values: dict[str, str] = {}
        self._longest_first: list[str] = []
        self._let_by: set[str] = set()
        self._clean: set[str] = set()
        """Short texts that hold none of the secrets known so far."""
        self._made_up: dict[str, str] = {}
        self._environment: Environment | None = None
        self._patterns: patterns.Patterns = {}
        with contextlib.suppress(OSError):  # The working folder is gone.
            self._patterns = load_settings(on_mistake=lambda mistake: None).redact
        self.redacted: dict[str, None] = {}
        """The names that stand in placeholders, in order of first use."""
        self.read_environment()

    def __len__(self) -> int:
        return len(self._names)

    def read_environment(self) -> None:
        if (environment := Environment.now()) is self._environment:
            return
        self._environment = environment
        for name, value in environment.secrets.items():
            if self._values.get(name) != value:
                self.learn(value, name)
                if MADE_UP_NAME.fullmatch(name) and any(each.fullmatch(value) for each in self._patterns.values()):
                    self._values[name] = value  # However short it is: the pattern will hide it again.

    def learn(self, value: str, name: str | None = None) -> None:
        if len(value) < MIN_LENGTH or value in self._names or PLACEHOLDER.search(value):
            return
        name = _spelt(name) if name else self._name_for(value, _UNNAMED)
        self._values[name] = value
        self._clean.clear()
        for spelling in (value, json.dumps(value)[1:-1], quote(value, safe="", errors="replace")):
            if spelling not in self._names:
                self._names[spelling] = name
                bisect.insort(self._longest_first, spelling, key=lambda secret: -len(secret))

    def redact(self, value: Json) -> Json:
        return self._hide_matches(self.hide_credentials(value))

    def hide_credentials(self, value: Json) -> Json:
        """`redact` without the user's patterns, which could match a version or a commit."""
        if isinstance(value, str):
            return self._without_credentials(value)
        for secret in _in_credential_fields(value):
            self._suspect(secret)
        return map_text(value, self._without_credentials)

    def hide_known(self, value: Json) -> Json:
        """Like `redact`, but learns nothing."""
        return self._hide_matches(map_text(value, lambda text: _around_signatures(text, self._hide)))

    def missing_patterns(self, names: Iterable[str]) -> list[str]:
        """The patterns that made these placeholders, and are not set here."""
        kinds = {name.rpartition("_SECRET_")[0] for name in names if MADE_UP_NAME.fullmatch(name)}
        return sorted(kind.lower() for kind in kinds - {_UNNAMED, *map(_kind_of, self._patterns)})

    def may_be_in(self, document: str) -> bool:
        """A quick look at a whole file of JSON, which spares most files a walk through their values."""
        return bool(self._patterns) or self._replace(document) != document

    def _suspect(self, value: str) -> None:
        """A password that the task itself gave is on the disk already, and hiding it now would only block forks."""
        if value not in self._names and not any(value in text for text in self._let_by):
            self.learn(value)

    def redact_stream(self, events: str) -> str:
        """Catch a secret that a model wrote a token at a time, which no one event holds."""
        pieces = list(_STREAMED_TEXT.finditer(events))
        said = "".join(piece[1] for piece in pieces)
        for secret in shapes.shaped(said):
            self.learn(secret)
        matches = patterns.in_escaped(said, self._patterns) if self._patterns else []
        if self._hide(said) == said and not matches:
            return events
        letters = list(said)
        for secret in self._longest_first:
            for found in re.finditer(re.escape(secret), said):
                if all(len(letter) == 1 for letter in letters[found.start() : found.end()]):
                    letters[found.start() : found.end()] = [self._mark(secret)] + [""] * (len(secret) - 1)
        for start, end, pattern, match in matches:
            if all(len(letter) == 1 for letter in letters[start:end]):
                letters[start:end] = [self._mark_match(pattern, match)] + [""] * (end - start - 1)
        rewritten, position, start = [], 0, 0
        for piece in pieces:
            rewritten += [events[position : piece.start(1)], *letters[start : start + len(piece[1])]]
            position, start = piece.end(1), start + len(piece[1])
        return "".join(rewritten) + events[position:]

    def fill(self, text: str, names: Collection[str]) -> str:
        """Put back those of the named secrets that are known here."""
        if "__redacted_" not in text:
            return text
        known: Mapping[str, str] = {name: value for name, value in self._values.items() if name in names}
        return PLACEHOLDER.sub(lambda found: known.get(found[1], found[0]), text)

    def _without_credentials(self, text: str) -> str:
        if len(text) < MIN_LENGTH or text in self._clean:
            return text
        if not (_ANY_CUE.search(text) if len(text) < _SHORT_TEXT else any(map(text.__contains__, _CUES))):
            self._let_by.add(text := self._hide(text))
            if len(text) < _SHORT_TEXT:
                self._clean.add(text)
            return text
        return _around_signatures(text, self._replace)

    def _replace(self, text: str) -> str:
        for secret in shapes.shaped(text):
            if len(secret) < MIN_LENGTH:  # A short password in a URL: hide it there alone.
                text = text.replace(f":{secret}@", f":{placeholder('URL_PASSWORD')}@")
            self.learn(secret)
        if any(cue in text for cue in _CREDENTIAL_CUES):
            for form in _FIELDS_IN_TEXT:
                for secret in _credentials_among(form.findall(text)):
                    self._suspect(secret)
        self._let_by.add(text := self._hide(text))
        return text

    def _hide(self, text: str) -> str:
        for secret in self._longest_first:
            if secret in text:
                text = text.replace(secret, self._mark(secret))
        return text

    def _mark(self, secret: str) -> str:
        name = self._names[secret]
        self.redacted[name] = None
        return placeholder(name)

    def _hide_matches(self, value: Json) -> Json:
        if not self._patterns:
            return value
        if isinstance(value, str):
            return self._without_matches(value)
        if isinstance(value, list | tuple):
            return [self._hide_matches(item) for item in value]
        if not isinstance(value, dict):
            return value
        tag = value.get(TAG)
        if (content := _binary(value)) is not None:  # A picture would match by chance.
            return _changed_binary(content, lambda text: text if "\0" in text else self._without_matches(text))
        if tag in _NO_PROSE and "Path" not in str(value.get("class")):
            return value
        kept = (TAG, "class", "classes", *_signed_fields(value)) if tag else _signed_fields(value)
        return {
            (key if key in kept else self._hide_matches(key)): item if key in kept else self._hide_matches(item)
            for key, item in value.items()
        }

    def _without_matches(self, text: str) -> str:
        pieces, position = [], 0
        signed = [field.span() for field in _SIGNED_TEXT.finditer(text)]
        for start, end, pattern, match in patterns.matches(text, self._patterns):
            if not any(first <= start < last for first, last in signed):
                pieces += [text[position:start], self._mark_match(pattern, match)]
                position = end
        return "".join(pieces) + text[position:]

    def _mark_match(self, pattern: str, match: str) -> str:
        name = self._name_for(match, _kind_of(pattern))
        if not re.search(r'["\\\x00-\x1f]', match):  # It is filled into JSON text as it stands.
            self._values.setdefault(name, match)
        self.redacted[name] = None
        return placeholder(name)

    def _name_for(self, value: str, kind: str) -> str:
        """With as much of a hash as tells this run's secrets apart, which is too little to find one by."""
        digest = hashlib.sha256(value.encode(errors="replace")).hexdigest().upper()
        names = (f"{kind}_SECRET_{digest[:length]}" for length in range(4, len(digest) + 1))
        return next(name for name in names if self._made_up.setdefault(name, value) == value)


def as_stored(text: str) -> str:
    """What the user's patterns make of it in a bundle, for finding a run by a tag or an id."""
    return Secrets()._without_matches(text)


def _spelt(name: str) -> str:
    return "_".join(re.findall("[A-Za-z0-9]+", name))


def _kind_of(pattern: str) -> str:
    return _spelt(pattern).upper() or _UNNAMED


def _around_signatures(text: str, change: Callable[[str], str]) -> str:
    if len(text) < MIN_LENGTH:
        return text
    if not any(field in text for field in _SIGNED):
        return change(text)
    pieces = _SIGNED_TEXT.split(text)
    pieces[::2] = map(change, pieces[::2])
    return "".join(pieces)


def _credentials_among(fields: Iterable[tuple[str, str]]) -> Iterator[str]:
    return (value for name, value in fields if _is_surely_credential(name, value))


def _is_surely_credential(name: str, value: str) -> bool:
    """After a prefix the value must look like one too: `"resetPassword": "required"` holds no secret."""
    if (prefix := _before_credential(name)) is None:
        return False
    return not prefix or (any(map(str.isdigit, value)) and not value.startswith(("/", "http://", "https://")))


@functools.lru_cache(maxsize=4096)
def _before_credential(name: str) -> str | None:
    found = re.fullmatch(rf"(|.*?[_-]|.*?[a-z](?=[A-Z])){_CREDENTIAL}", name)
    return found[1] if found else None


def _in_credential_fields(value: Json) -> Iterator[str]:
    if isinstance(value, dict):
        if value.get(TAG) == "opaque":
            yield from _credentials_among(_FIELD_IN_REPR.findall(str(value.get("value"))))
        for key, item in value.items():
            if isinstance(item, dict) and item.get(TAG) == "bytes":
                item = item.get("value")
            if not isinstance(item, str):
                yield from _in_credential_fields(item)
            elif " " not in item and (is_credential(key) or _is_surely_credential(key, item)):
                yield item  # With spaces, it mostly describes the field.
            elif item.startswith("Basic ") and key.lower() == "authorization":
                yield item.removeprefix("Basic ")
    elif isinstance(value, list):
        for item in value:
            yield from _in_credential_fields(item)
