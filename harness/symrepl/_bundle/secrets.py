"""Keeping secrets off the disk: each becomes a placeholder that names the variable that can supply it."""

import base64
import functools
import hashlib
import json
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from urllib.parse import quote

from symrepl._bundle.values import TAG
from symrepl._trace import Json

PLACEHOLDER = re.compile(r"__redacted_([A-Za-z0-9]+(?:_[A-Za-z0-9]+)*)__")
MIN_LENGTH = 8
"""A shorter value would match ordinary words."""

_SECRET_NAME = re.compile(
    r"(?:^|[_-])(?:(?:api)?key|token|secret|passw(?:or)?d|pass|passphrase|credentials?|authorization)(?:$|[_-])"
    r"|password$",
    re.IGNORECASE,
)
# For fields and parameters, where `sort_key` or `token` is mostly no secret.
_CREDENTIAL = r"(?i:api[_-]?key|passw(?:or)?d|(?:client[_-]?)?secret|(?:access|refresh|id|auth|api)[_-]?token)"
_CREDENTIAL_NAME = re.compile(rf"(?:.*[_-])?{_CREDENTIAL}")
_CREDENTIAL_CUES = ("key", "Key", "assw", "ecret", "oken")
_CREDENTIAL_IN_TEXT = re.compile(rf'(?:^|[?&]){_CREDENTIAL}=([^&\s"\\]+)|"{_CREDENTIAL}\\?": ?\\?"([^"\\\s]+)\\?"')
_POINTER_NAME = re.compile(r"[_-](?:file|path|dir|sock|url|name|type|prefix|limit)$", re.IGNORECASE)
# A provider signs these, and refuses the request if one byte differs.
_SIGNED = ("signature", "encrypted_content")
_WORD_START = r"(?:(?<![A-Za-z0-9_-])|(?<=\\[nrt]))"
# Each shape has a few letters to look for first, which is many times faster than its pattern.
_SHAPES = [
    (cues, re.compile(pattern))
    for cues, pattern in {
        ("sk-",): _WORD_START + r"(sk-(?=[\w-]*[0-9A-Z]|[\w-]*[a-z]{16})[A-Za-z0-9_-]{16,})",
        ("k_live_", "k_test_"): _WORD_START + r"([sr]k_(?:live|test)_[A-Za-z0-9]{16,})",
        ("ghp_", "gho_", "ghs_", "ghu_", "github_pat_"): _WORD_START + r"((?:gh[posu]|github_pat)_\w{20,})",
        ("hf_", "gsk_"): _WORD_START + r"((?:hf|gsk)_[A-Za-z0-9]{30,})",
        ("xox",): _WORD_START + r"(xox[abprs]-[A-Za-z0-9-]{10,})",
        ("AKIA", "ASIA"): _WORD_START + r"(?<![+/])(A[KS]IA[A-Z0-9]{16})(?![A-Za-z0-9+/])",
        ("AIza",): _WORD_START + r"(?<![+/])(AIza[\w-]{35})(?![\w+/])",
        (".eyJ",): _WORD_START + r"(eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,})",
        ("PRIVATE KEY",): r"(-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]{16,}-----END [A-Z ]*PRIVATE KEY-----)",
        ("Bearer ",): r"Bearer ((?=[\w.~+/-]*\d)[\w.~+/-]{16,}=*)",
        ("@",): r"://[^\s/:@\"]*:([^\s/@\"]+)@",
    }.items()
]
_SIGNED_TEXT = re.compile(rf'("(?:{"|".join(_SIGNED)})": ?"[^"]*")')
_STREAMED_TEXT = re.compile(r'"(?:content|text|delta|arguments|partial_json|thinking)": ?"((?:[^"\\]|\\.)*)"')


def placeholder(name: str) -> str:
    return f"__redacted_{name}__"


def unnamed(text: str) -> str:
    """The text with all placeholders alike, for a comparison that does not tell secrets apart."""
    return PLACEHOLDER.sub("__redacted__", text)


def looks_secret(name: str) -> bool:
    """Whether a variable, header or parameter of this name holds a secret."""
    return bool(_SECRET_NAME.search(name)) and not _POINTER_NAME.search(name)


_variable_looks_secret = functools.lru_cache(maxsize=4096)(looks_secret)


@functools.lru_cache(maxsize=4096)
def is_credential(name: str) -> bool:
    return bool(_CREDENTIAL_NAME.fullmatch(name))


def secret_variables() -> dict[str, str]:
    found = {name: os.environ.get(name, "") for name in os.environ if _variable_looks_secret(name)}
    return {name: value for name, value in found.items() if not re.fullmatch(r"(?i)\d*|true|false|yes|no", value)}


def map_text(value: Json, change: Callable[[str], str]) -> Json:
    """Apply `change` to every text in an encoded value, bytes included and signatures left out."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list | tuple):
        return [map_text(item, change) for item in value]
    if not isinstance(value, dict):
        return value
    if value.get(TAG) == "base64" and len(value) == 2:
        text = change(base64.b64decode(value["value"]).decode("latin-1"))
        return {TAG: "base64", "value": base64.b64encode(text.encode("latin-1", "replace")).decode()}
    signed = _SIGNED if value.get("type") in ("thinking", "reasoning") else ()
    return {change(key): item if key in signed else map_text(item, change) for key, item in value.items()}


class Secrets:
    """The secrets that one run knows of."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}
        self._values: dict[str, str] = {}
        self._longest_first: list[str] = []
        self._let_by: set[str] = set()
        self._environment: object = None
        self.redacted: dict[str, None] = {}
        """The names that stand in placeholders, in order of first use."""
        self.read_environment()

    def __len__(self) -> int:
        return len(self._names)

    def read_environment(self) -> None:
        # The program may load `.env` at any time. Comparing the raw table is far cheaper than decoding it.
        if (raw := getattr(os.environ, "_data", os.environ)) == self._environment:
            return
        self._environment = dict(raw)
        for name, value in secret_variables().items():
            if self._values.get(name) != value:
                self.learn(value, name)

    def learn(self, value: str, name: str | None = None) -> None:
        if len(value) < MIN_LENGTH or value in self._names or PLACEHOLDER.search(value):
            return
        name = "_".join(re.findall("[A-Za-z0-9]+", name)) if name else _name_for(value)
        self._values[name] = value
        for spelling in (value, json.dumps(value)[1:-1], quote(value, safe="", errors="replace")):
            self._names.setdefault(spelling, name)
        self._longest_first = sorted(self._names, key=len, reverse=True)

    def redact(self, value: Json) -> Json:
        for secret in _in_credential_fields(value):
            self._suspect(secret)
        return map_text(value, lambda text: _around_signatures(text, self._replace))

    def hide_known(self, value: Json) -> Json:
        """Like `redact`, but learns nothing."""
        return map_text(value, lambda text: _around_signatures(text, self._hide))

    def _suspect(self, value: str) -> None:
        """A password that the task itself gave is on the disk already, and hiding it now would only block forks."""
        if value not in self._names and not any(value in text for text in self._let_by):
            self.learn(value)

    def redact_stream(self, events: str) -> str:
        """Catch a secret that a model wrote a token at a time, which no one event holds."""
        pieces = list(_STREAMED_TEXT.finditer(events))
        said = "".join(piece[1] for piece in pieces)
        for secret in _shaped(said):
            self.learn(secret)
        if self._hide(said) == said:
            return events
        letters = list(said)
        for secret in self._longest_first:
            for found in re.finditer(re.escape(secret), said):
                if all(len(letter) == 1 for letter in letters[found.start() : found.end()]):
                    letters[found.start() : found.end()] = [self._mark(secret)] + [""] * (len(secret) - 1)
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

    def _replace(self, text: str) -> str:
        for secret in _shaped(text):
            if len(secret) < MIN_LENGTH:  # A short password in a URL: hide it there alone.
                text = text.replace(f":{secret}@", f":{placeholder('URL_PASSWORD')}@")
            self.learn(secret)
        if any(cue in text for cue in _CREDENTIAL_CUES):
            for in_query, in_json in _CREDENTIAL_IN_TEXT.findall(text):
                self._suspect(in_query or in_json)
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


def _around_signatures(text: str, change: Callable[[str], str]) -> str:
    if len(text) < MIN_LENGTH:
        return text
    if not any(field in text for field in _SIGNED):
        return change(text)
    pieces = _SIGNED_TEXT.split(text)
    pieces[::2] = map(change, pieces[::2])
    return "".join(pieces)


def _in_credential_fields(value: Json) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            if isinstance(item, str) and " " not in item and is_credential(key):
                yield item
            elif isinstance(item, dict | list):
                yield from _in_credential_fields(item)
    elif isinstance(value, list):
        for item in value:
            yield from _in_credential_fields(item)


def _shaped(text: str) -> Iterator[str]:
    for cues, pattern in _SHAPES:
        for cue in cues:
            if cue in text:
                yield from pattern.findall(text)
                break


def _name_for(value: str) -> str:
    # Enough of a hash to tell secrets apart, and too little to help guess one.
    return "SYMREPL_SECRET_" + hashlib.sha256(value.encode(errors="replace")).hexdigest()[:4].upper()
