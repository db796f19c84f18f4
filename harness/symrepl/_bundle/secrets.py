"""Keeping secrets off the disk: each becomes a placeholder that names the variable that can supply it."""

import base64
import bisect
import contextlib
import functools
import hashlib
import itertools
import json
import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from urllib.parse import quote, quote_plus

from symrepl._base.settings import load_settings
from symrepl._base.terms import Json
from symrepl._bundle import patterns
from symrepl._bundle.credentials import (
    SESSION_COOKIE,
    SHORT_TEXT,
    STREAM_STARTS,
    Credential,
    credentials_in,
    gunzipped,
    inert_texts,
    stored_binary,
    unescaped,
)
from symrepl._bundle.credentials import is_credential as is_credential
from symrepl._bundle.environment import MADE_UP_NAME, WEBHOOK_NAME, Environment
from symrepl._bundle.patterns import PLACEHOLDER as PLACEHOLDER
from symrepl._bundle.values import TAG

MIN_LENGTH = 8
"""A shorter value could be part of an ordinary word."""
BASE64 = patterns.LazyPattern(r"(?a)(?:(?<=\\[nrt])|(?<![\w+/\\-]))[\w+/-]{12,}={0,2}")

_UNNAMED = "SYMREPL"
COOKIE_PREFIX = f"{_UNNAMED}_COOKIE_"
_NOWHERE = "https://redacted.invalid/"
_TO_FILL = patterns.LazyPattern(rf"({re.escape(_NOWHERE)})?{PLACEHOLDER.pattern}")
# As passwords they are hidden only where they stand as one: everywhere, they would take the run's own words with them.
_ORDINARY = patterns.LazyPattern(
    r"(?i).{1,4}|admin|guest|secret|password|postgres|mysql|redis|default|example|database|changeme"
    r"|assistant|system|function|content|message|model|index|usage|value"
)
# A provider signs these, and refuses the request if one byte differs.
_SIGNED = ("signature", "encrypted_content", "thoughtSignature")
_SIGNED_TEXT = patterns.LazyPattern(rf'("(?:{"|".join(_SIGNED)})": ?"[^"]*")')
# What a class reads back from these would no longer fit it.
_NO_PROSE = ("datetime", "date", "time", "int", "enum", "text")
_PIECE = patterns.LazyPattern(
    r'"(?!(?:id|object|model|type|role|obfuscation|signature)")(\w+)": ?"((?:[^"\\]++|\\.)*+)"'
    r"|data:(?<![^\n]data:) ?+([^{\r\n].*)"
)


def placeholder(name: str) -> str:
    """A webhook's is an address, since a replay gives it to an HTTP client."""
    return f"{_NOWHERE if WEBHOOK_NAME.fullmatch(name) else ''}__redacted_{name}__"


def unnamed(text: str) -> str:
    """The text with all placeholders alike, for a comparison that does not tell secrets apart."""
    return PLACEHOLDER.sub("__redacted__", text)


def map_text(value: Json, change: Callable[[str], str]) -> Json:
    """Apply `change` to every text in an encoded value, bytes included and signatures left out."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list | tuple):
        return [map_text(item, change) for item in value]
    if not isinstance(value, dict):
        return value
    if (content := stored_binary(value)) is not None:
        return _changed_binary(content, change)
    signed = _signed_fields(value)
    return {change(key): item if key in signed else map_text(item, change) for key, item in value.items()}


class Secrets:
    """The secrets that one run knows of: from its variables, and from all that it has been shown so far."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}
        """By each spelling of a secret."""
        self._values: dict[str, str] = {}
        self._longest_first: list[str] = []
        self._in_base64: list[str] = []
        self._in_place: set[tuple[str, str]] = set()
        self._dispensable: set[str] = set()
        """Cookies that no fork waits for, such as a load balancer's."""
        self._let_by: set[str] = set()
        self._clean: set[str] = set()
        """Short texts that hold none of the secrets known so far."""
        self._last_stream = ""
        self._made_up: dict[str, str] = {}
        self._environment: Environment | None = None
        self._patterns: patterns.Patterns = {}
        self._keeps_browser_cookies = False
        with contextlib.suppress(OSError):  # The working folder is gone.
            settings = load_settings(on_mistake=lambda mistake: None)
            self._patterns, self._keeps_browser_cookies = settings.redact, settings.keep_cookies
        self.redacted: dict[str, None] = {}
        """The names that stand in placeholders, in order of first use."""
        self.read_environment()

    def __len__(self) -> int:
        return len(self._names) + len(self._in_place)

    def read_environment(self) -> None:
        if (environment := Environment.now()) is self._environment:
            return
        self._environment = environment
        for name, value in environment.secrets.items():
            if self._values.get(name) != value:
                self.learn(value, name)
                if re.search("PASS|PWD", name) and not _ORDINARY.fullmatch(value) and value:
                    self._add(value, name)  # A short key is a dummy for a local server. A short password is real.
                if MADE_UP_NAME.fullmatch(name):
                    self._values[name] = value  # However short it is: what hid the first value will hide this one.
                    if not _ORDINARY.fullmatch(value) and value and name == self._name_for(value, _UNNAMED):
                        self._add(value, name)  # The very secret, which a replay may meet only in prose.
                elif WEBHOOK_NAME.fullmatch(name):  # A request's name and a server's errors quote the path alone.
                    for part in re.findall(r"(?<=/)(?=[^?]*\d|[^?]{16})[^?]+", value.partition("://")[2]):
                        self.learn(part)
        for value in environment.embedded:
            self.learn(value)

    def learn(self, value: str, name: str | None = None) -> None:
        """Hide this value from now on, wherever it stands."""
        if len(value) >= MIN_LENGTH:
            self._add(value, name)

    def notice(self, value: Json) -> None:
        """Learn the credentials in a value."""
        for found in credentials_in(value, self._clean):
            self._consider(found)

    def redact(self, value: Json) -> Json:
        value = self.hide_credentials(value)
        return self._hide_matches(value) if self._patterns else value

    def hide_credentials(self, value: Json) -> Json:
        """`redact` without the user's patterns, which could match a version or a commit."""
        if isinstance(value, str) and value in self._clean:
            return value
        if self._lets_by(value):
            return self._hide_in_place(value) if self._in_place else value
        streams = isinstance(value, dict) and value.get(TAG) == "bytes"
        if isinstance(text := value.get("value") if streams else value, str) and text.startswith(STREAM_STARTS):
            value = value | {"value": self.redact_stream(text)} if streams else self.redact_stream(text)
        self.notice(value)
        return self._hide_in_place(map_text(value, self._hide_for_good))

    def hide_known(self, value: Json) -> Json:
        """Like `redact`, but learns nothing."""
        return self._hide_matches(self._hide_in_place(map_text(value, self._hide_unsigned)))

    def redact_stream(self, events: str) -> str:
        """Catch a secret that a model wrote a token at a time, which no one event holds."""
        if events != self._last_stream:
            self._last_stream = self._hide_in_pieces(events, search=True)
        return self._last_stream

    def hide_in_chunks(self, chunks: list[Json]) -> list[Json]:
        """For what a generator gave: a known secret may run on from one chunk to the next."""
        text = json.dumps(chunks)
        return chunks if (hidden := self._hide_in_pieces(text, search=False)) is text else json.loads(hidden)

    def fill(self, text: str, names: Collection[str]) -> str:
        """Put back those of the named secrets that are known here."""

        def known(found: re.Match[str]) -> str:
            return self._values.get(found[2], found[0]) if found[2] in names else found[0]

        if any(map(text.__contains__, _base64_cores("__redacted_"))):
            text = _within_base64(text, functools.partial(_TO_FILL.sub, known))
        return _TO_FILL.sub(known, text) if "__redacted_" in text else text

    def missing_patterns(self, recorded: Iterable[str], names: Iterable[str]) -> list[str]:
        """The recorded patterns that are not set here. A bundle of 0.2.0 tells them only by its placeholders' names."""
        kinds = {name.rpartition("_SECRET_")[0] for name in names if MADE_UP_NAME.fullmatch(name)}
        missing = {*kinds, *map(_kind_of, recorded)} - {*map(_kind_of, self._patterns)}
        return sorted(kind.lower() for kind in missing if not kind.startswith(_UNNAMED))

    def may_be_in(self, document: str) -> bool:
        """A quick look at a whole file of JSON, which spares most files a walk through their values."""
        return bool(self._patterns) or any(credentials_in(document)) or self._hide(document) != document

    def _lets_by(self, value: Json) -> bool:
        """Whether it plainly holds no secret, new or known. That spares it the search, and a copy."""
        if (texts := inert_texts(value)) is None:
            return False
        if self._longest_first and any(map("\0".join(texts).__contains__, self._longest_first + self._in_base64)):
            return False
        self._let_by.update(texts)
        if isinstance(value, str) and len(value) < SHORT_TEXT and not self._in_place:
            self._clean.add(value)
        return True

    def _consider(self, found: Credential) -> None:
        name, value, kind = found
        if kind == "browser cookie" and self._keeps_browser_cookies:
            return
        if value in self._names or "__redacted_" in value or (name and self._holds_a_secret(value)):
            return
        is_short = len(value) < MIN_LENGTH
        if _ORDINARY.fullmatch(value) or (is_short and (not name or self._is_on_disk(value))):
            self._in_place.add((name, value))
            self._clean.clear()
        elif kind != "other":
            self._add(value, self._name_for(value, COOKIE_PREFIX + _kind_of(name)))
            if not SESSION_COOKIE.search(name):
                self._dispensable.add(self._names[value])
        elif not (name and self._is_on_disk(value)):
            self._add(value, None)

    def _holds_a_secret(self, value: str) -> bool:
        """Such as `X-Amz-Credential`, which is a key's id and a date."""
        return any(secret in value for secret in self._longest_first if len(secret) >= MIN_LENGTH)

    def _is_on_disk(self, value: str) -> bool:
        """A password that the task gave in passing is stored already, and hiding it now would only block forks."""
        return any(value in text for text in self._let_by)

    def _add(self, value: str, name: str | None) -> None:
        if value in self._names or PLACEHOLDER.search(value):
            return
        name = _spelt(name) if name else self._name_for(value, _UNNAMED)
        self._values[name] = value
        self._clean.clear()
        self._in_base64 += _base64_cores(value) if len(value) >= MIN_LENGTH else ()
        for spelling in _spellings(value):
            if spelling not in self._names:
                self._names[spelling] = name
                bisect.insort(self._longest_first, spelling, key=lambda secret: -len(secret))

    def _hide_for_good(self, text: str) -> str:
        if text in self._clean:
            return text
        self._let_by.add(hidden := self._hide_unsigned(text))
        if hidden == text and len(text) < SHORT_TEXT and not self._in_place:
            self._clean.add(text)
        return hidden

    def _hide_unsigned(self, text: str) -> str:
        if 'ignature"' not in text and 'encrypted_content"' not in text:
            return self._hide(text)
        pieces = _SIGNED_TEXT.split(text)
        pieces[::2] = map(self._hide, pieces[::2])
        return "".join(pieces)

    def _hide(self, text: str) -> str:
        for secret in self._longest_first:
            if secret in text:
                text = re.sub(_occurrence(secret), lambda found: self._mark(self._names[found[0]]), text)
        if any(map(text.__contains__, self._in_base64)):
            return _within_base64(text, self._hide)
        return text

    def _hide_in_place(self, value: Json, name: object = None) -> Json:
        if not self._in_place:
            return value
        if isinstance(value, list):
            return [self._hide_in_place(item, before) for before, item in itertools.pairwise([None, *value])]
        if isinstance(value, dict):
            return {key: self._hide_in_place(item, key) for key, item in value.items()}
        if not isinstance(value, str):
            return value
        for field, secret in sorted(each for each in self._in_place if each[1] in value):
            mark = self._name_for(secret, _UNNAMED) if field else "URL_PASSWORD"
            self._values.setdefault(mark, secret)
            before, after = (re.escape(field) + r"""[\\"' :=,>]*""", r"(?!\w)") if field else (":", "(?=@)")
            place = rf"({before}){re.escape(secret)}{after}"
            if (name, value) == (field, secret):
                return self._mark(mark)
            if re.search(place, value):
                value = re.sub(place, rf"\g<1>{self._mark(mark) if field else placeholder(mark)}", value)
        return value

    def _hide_in_pieces(self, events: str, search: bool) -> str:
        """The piece in which a secret begins gets its placeholder, and the others lose their share."""
        edits: dict[int, str] = {}
        for pieces in _channels(events):
            said = "".join(events[start:end] for start, end in pieces)
            if search:
                self.notice(unescaped(said))
            found = [*self._known_in(said), *(self._matches_in(said) if search else ())]
            places = [at for piece in pieces for at in range(*piece)] if found else []
            for start, end, name in found:
                if edits.keys().isdisjoint(places[start:end]):
                    edits |= dict.fromkeys(places[start:end], "") | {places[start]: self._mark(name)}
        return "".join(edits.get(at, letter) for at, letter in enumerate(events)) if edits else events

    def _known_in(self, said: str) -> Iterator[tuple[int, int, str]]:
        for secret in filter(said.__contains__, self._longest_first):
            yield from ((*found.span(), self._names[secret]) for found in re.finditer(_occurrence(secret), said))
        for field, secret in self._in_place:
            for found in re.finditer(rf"""{re.escape(field)}[\\"' :=]+({re.escape(secret)})(?!\w)""", said):
                yield *found.span(1), self._name_for(secret, _UNNAMED) if field else "URL_PASSWORD"

    def _matches_in(self, said: str) -> Iterator[tuple[int, int, str]]:
        for start, end, pattern, match in patterns.in_escaped(said, self._patterns) if self._patterns else ():
            yield start, end, self._name_of_match(pattern, match)

    def _mark(self, name: str) -> str:
        if name not in self._dispensable:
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
        if (content := stored_binary(value)) is not None:  # A picture would match by chance.
            return _changed_binary(content, lambda text: text if "\0" in text else self._without_matches(text))
        if tag in _NO_PROSE and "Path" not in str(value.get("class")):
            return value
        kept = (TAG, "class", "classes", "codec", *_signed_fields(value)) if tag else _signed_fields(value)
        return {
            (key if key in kept else self._hide_matches(key)): item if key in kept else self._hide_matches(item)
            for key, item in value.items()
        }

    def _without_matches(self, text: str) -> str:
        pieces, position = [], 0
        signed = [field.span() for field in _SIGNED_TEXT.finditer(text)]
        for start, end, pattern, match in patterns.matches(text, self._patterns):
            if not any(first <= start < last for first, last in signed):
                pieces += [text[position:start], self._mark(self._name_of_match(pattern, match))]
                position = end
        return "".join(pieces) + text[position:]

    def _name_of_match(self, pattern: str, match: str) -> str:
        name = self._name_for(match, _kind_of(pattern))
        if not re.search(r'["\\\x00-\x1f]', match):  # It is filled into JSON text as it stands.
            self._values.setdefault(name, match)
        return name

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


@functools.lru_cache(maxsize=256)
def _spellings(value: str) -> list[str]:
    """As it is, in JSON once and twice, in a `repr`, in an address and a form, and in hex."""
    in_json = [json.dumps(value, ensure_ascii=only_ascii)[1:-1] for only_ascii in (True, False)]
    escaped = [*in_json, *(json.dumps(each)[1:-1] for each in in_json), in_json[0].replace("/", "\\/")]
    quoted = [spell(value, safe=safe, errors="replace") for spell in (quote, quote_plus) for safe in ("", "/")]
    return list(dict.fromkeys([value, repr(value)[1:-1], *escaped, *quoted, value.encode(errors="replace").hex()]))


def _occurrence(secret: str) -> str:
    """A short secret counts only as a whole word, and a number not where JSON has it as a number."""
    if secret.isdigit():
        return rf'(?<!\d)(?<!":)(?<!": ){secret}(?!\d)'
    whole_word = rf"(?:(?<![A-Za-z0-9_])|(?<=\\[nrt])|(?<=-p)){re.escape(secret)}(?![A-Za-z0-9_])"
    return whole_word if len(secret) < MIN_LENGTH else re.escape(secret)


@functools.lru_cache(maxsize=256)
def _base64_cores(value: str) -> list[str]:
    """Base64 text that holds the value holds one of these, whatever stands around it."""
    content = value.encode(errors="replace")
    return [base64.b64encode(content[skip:][: (len(content) - skip) // 3 * 3]).decode() for skip in range(3)]


def from_base64(token: str) -> str:
    """Empty where it is not base64 of text."""
    try:
        return base64.urlsafe_b64decode(token + "==").decode()
    except ValueError:
        return ""


def _within_base64(text: str, change: Callable[[str], str]) -> str:
    """It stays base64, so that a program which decodes it, or encodes the placeholder, still replays."""

    def changed(token: re.Match[str]) -> str:
        inner = from_base64(token[0])
        return token[0] if (new := change(inner)) == inner else base64.b64encode(new.encode(errors="replace")).decode()

    return str(BASE64.sub(changed, text))


def _channels(events: str) -> Iterator[list[tuple[int, int]]]:
    """For each field of a stream's events, where its pieces stand."""
    fields = defaultdict[str, list[tuple[int, int]]](list)
    for found in _PIECE.finditer(events):
        fields[found[1] or ""].append(found.span(found.lastindex or 0))
    for pieces in (each for each in fields.values() if len(each) > 1):
        texts = [events[start:end] for start, end in pieces]
        # A stream's last events repeat whole texts.
        kept = zip(pieces, texts, ["", *texts], strict=False)
        yield [piece for piece, text, last in kept if text != "[DONE]" and (len(text) < MIN_LENGTH or text != last)]


def _changed_binary(content: bytes, change: Callable[[str], str]) -> Json:
    inner = gunzipped(content)
    old = (content if inner is None else inner).decode(errors="surrogateescape")
    if (text := change(old)) != old:
        content = text.encode(errors="surrogateescape")
        content = content if inner is None else zlib.compress(content, wbits=31)
    return {TAG: "base64", "value": base64.b64encode(content).decode()}


def _signed_fields(fields: Mapping[str, Json]) -> tuple[str, ...]:
    is_thought = "thoughtSignature" in fields or ("signature" in fields and fields.keys() == {"text", "signature"})
    return _SIGNED if is_thought or fields.get("type") in ("thinking", "reasoning") else ()
