"""Finding the recorded call that asked the same thing. Matching is by content, never by position."""

import functools
import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from urllib.parse import urlsplit

from symrepl._bundle.parts import begins_with_the_very, fingerprint
from symrepl._bundle.reader import Call
from symrepl._bundle.records import Request
from symrepl._bundle.secrets import Secrets, map_text, unnamed
from symrepl._bundle.values import untyped
from symrepl._engine.effects.requests import reads_at_provider
from symrepl._engine.hooks import adapters
from symrepl._engine.playback.draws import Aliases
from symrepl._engine.record.bodies import conversation_key
from symrepl._providers import provider_named, sorted_body, sorted_headers
from symrepl._trace import Json

_OTHER_SERVER = "the model's address differs from the recorded one"
_OTHER_SECRET = "a secret differs from the recorded one"
_OTHER_CLASS = "a value's class differs from the recorded one, or was not recorded"
_OTHER_ORDER = "a request lists its tools or options in another order, as a set may under another hash seed"


def content(request: Request) -> dict[str, Json]:
    """All of a request that must not change. Where a provider is reached is a matter of configuration."""
    if request.target is None:
        return {"kind": request.kind, "name": request.name, "body": request.body}
    url, name = request.target.url, request.name
    parts = urlsplit(url)
    if request.kind == "model" or reads_at_provider(parts.path, request.body):
        url = provider_named(name).own_path(parts.path) + (f"?{parts.query}" if parts.query else "")
    return {
        "kind": request.kind,
        "name": name if request.kind == "model" else request.target.method,
        "url": url,
        "headers": request.target.headers,
        "body": request.body,
    }


def _digest(value: Json) -> bytes:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).digest()


def _any_secret(value: Json) -> Json:
    """A token may be made afresh in each run, or known by another name here."""
    return map_text(value, unnamed)


def _any_order(value: dict[str, Json]) -> dict[str, Json]:
    if value["kind"] != "model" or not isinstance(value["body"], dict):
        return value
    body = sorted_body(value["body"], provider_named(value["name"]).conversation_key)
    return value | {"body": body, "headers": sorted_headers(value.get("headers", {}))}


def _excuses(same_hash_seed: bool) -> Mapping[str, Callable[[Json], Json]]:
    """Each takes the content of a request. The order comes last, as the others change what it sorts."""
    given = {text: excuse for adapter in adapters.active.values() for text, excuse in adapter.excuses.items()}
    given[_OTHER_CLASS] = untyped
    excuses = {text: functools.partial(_in_body, excuse) for text, excuse in given.items()}
    return excuses | {_OTHER_SECRET: _any_secret} | ({} if same_hash_seed else {_OTHER_ORDER: _any_order})


def _in_body(excuse: Callable[[Json], Json], value: dict[str, Json]) -> dict[str, Json]:
    return value | {"body": excuse(value["body"])}


class Matcher:
    """The recorded calls, indexed by content, and those that the program has not yet asked for.

    With `same_hash_seed`, sets are in their recorded order, so another order of tools is a change to the program.
    """

    def __init__(self, calls: Iterable[Call], secrets: Secrets, aliases: Aliases, same_hash_seed: bool) -> None:
        self._calls = tuple(calls)
        self._secrets = secrets
        self._aliases = aliases
        self._same_hash_seed = same_hash_seed
        self.unclaimed = dict.fromkeys(self._calls)
        self.excused: set[str] = set()
        self.reordered: dict[Call, str] = {}
        """The calls that matched only in another order, each with a digest that tells one order from the next."""
        self._indexes: dict[tuple[tuple[str, ...], int], dict[bytes, list[Call]]] = {}
        self._equal: tuple[list[Json], list[Json]] = ([], [])

    def claim(self, request: Request, within: int | None) -> Call | None:
        """The first unclaimed call of this agent with this content, from the same lane if it has one."""
        found = self._next_in_lane(request, within)
        if found is None or not self._is_exactly(found.request, request):
            found = self._choose(request, lambda call: call in self.unclaimed and _fits(call, request, within))
        if found is not None:
            del self.unclaimed[found]
            if request.kind == "model" and server(request) != server(found.begin.request):
                self.excused.add(_OTHER_SERVER)
        return found

    def answered(self, request: Request) -> Call | None:
        """Any call with this content that got an answer, claimed or not, but an unclaimed one first."""
        found = self._choose(request, lambda call: call.answered and call in self.unclaimed)
        if found is not None:
            del self.unclaimed[found]
        return found or self._choose(request, lambda call: call.answered)

    def find(self, request: Request, usable: Callable[[Call], bool], last: bool = False) -> Call | None:
        """The first usable call with this content, or the last. It is not claimed."""
        found, passed = self._choose(request, usable), set[Call]()
        while last and found is not None:
            passed.add(found)
            if (later := self._choose(request, lambda call: call not in passed and usable(call))) is None:
                break
            found = later
        return found

    def expected(self, request: Request, within: int | None) -> Call | None:
        """The call that was due where this request came."""
        siblings = [call for call in self.unclaimed if call.begin.within == within]
        in_lane = (call for call in siblings if call.begin.request.lane == request.lane)
        by_agent = (call for call in siblings if call.begin.request.agent == request.agent)
        return next(in_lane, None) or next(by_agent, None) or next(iter(siblings), None)

    def same(self, recorded: Json, value: Json) -> bool:
        used: set[str] = set()
        forms = (self._secrets.redact(value), self.as_recorded(value, used), self.as_recorded(untyped(value), used))
        if _digest(_any_secret(self._secrets.redact(recorded))) not in (_digest(_any_secret(form)) for form in forms):
            return False
        self.excused |= used
        return True

    def as_recorded(self, value: Json, used: set[str]) -> Json:
        return map_text(self._secrets.redact(value), lambda text: self._aliases.to_recorded(text, used))

    def in_recorded_order(self, recorded: dict[str, Json], now: dict[str, Json]) -> dict[str, Json]:
        """The content `now`, with the recorded value of each field that differs only by an excused order."""
        if self._same_hash_seed or not (isinstance(recorded["body"], dict) and isinstance(now["body"], dict)):
            return now
        old, new = _any_order(recorded), _any_order(now)
        shared = (key for key in old["body"] if key in new["body"])
        alike = {key: recorded["body"][key] for key in shared if _digest(old["body"][key]) == _digest(new["body"][key])}
        same_headers = "headers" in recorded and old["headers"] == new.get("headers")
        return now | {"body": now["body"] | alike} | ({"headers": recorded["headers"]} if same_headers else {})

    def _next_in_lane(self, request: Request, within: int | None) -> Call | None:
        """Nearly always the match, and far cheaper to compare with than an index is to build."""
        call = next((call for call in self.unclaimed if call.begin.request.lane == request.lane), None)
        return call if call and _fits(call, request, within) else None

    def _is_exactly(self, recorded: Request, request: Request) -> bool:
        """Messages that are the very objects of the last exact match are not compared again."""
        sides, key = (recorded, request), conversation_key(request.body)
        old, new = (side.body.get(key) if isinstance(side.body, dict) else None for side in sides)
        if not (isinstance(old, list) and isinstance(new, list)):
            return fingerprint(content(recorded)) == fingerprint(content(request))
        known = len(self._equal[0]) if all(map(begins_with_the_very, (old, new), self._equal)) else 0
        then, now = (content(side.replace(body=side.body | {key: side.body[key][known:]})) for side in sides)
        if is_same := fingerprint(then) == fingerprint(now):
            self._equal = (old[:-1], new[:-1])
        return is_same

    def _choose(self, request: Request, usable: Callable[[Call], bool]) -> Call | None:
        for value, texts, used in self._forms(request):
            candidates = [call for call in self._index(texts).get(self._key(value, texts), ()) if usable(call)]
            if candidates:
                found = next((call for call in candidates if call.begin.request.lane == request.lane), candidates[0])
                needed = self._needed(found, value, texts)
                self.excused |= {*used, *needed}
                if _OTHER_ORDER in needed:
                    self.reordered[found] = self._key(value, set(needed) - {_OTHER_ORDER}).hex()[:12]
                return found
        return None

    def _needed(self, call: Call, value: Json, texts: tuple[str, ...]) -> tuple[str, ...]:
        """Of the excuses under which a request matches this call, those that it cannot do without."""
        if len(texts) > 1:
            for text in tuple(texts):
                others = tuple(other for other in texts if other != text)
                if self._key(self._stored(call), others) == self._key(value, others):
                    texts = others
        return texts

    def _key(self, value: Json, texts: Collection[str]) -> bytes:
        """A digest of a request's content, with these excuses in force."""
        for text, excuse in _excuses(self._same_hash_seed).items():
            value = excuse(value) if text in texts else value
        return _digest(value)

    def _stored(self, call: Call) -> Json:
        return self._secrets.hide_known(content(call.request))

    def _forms(self, request: Request) -> Iterator[tuple[Json, tuple[str, ...], set[str]]]:
        """The request's content with more and more excused: the excuses to put in force, and the aliases used."""
        yield self._secrets.redact(content(request)), (), set()
        used: set[str] = set()
        value = self.as_recorded(content(request), used)
        if used:
            yield value, (), used
        excuses = _excuses(self._same_hash_seed)
        for texts in [*((text,) for text in excuses), *([tuple(excuses)] if len(excuses) > 1 else [])]:
            yield value, texts, used

    def _index(self, texts: tuple[str, ...]) -> dict[bytes, list[Call]]:
        # A secret that was learnt midway stands in clear in what was stored before.
        key = (texts, len(self._secrets))
        if key not in self._indexes:
            self._indexes[key] = index = defaultdict[bytes, list[Call]](list)
            for call in self._calls:
                index[self._key(self._stored(call), texts)].append(call)
        return self._indexes[key]


def _fits(call: Call, request: Request, within: int | None) -> bool:
    # A call recorded with no agent stays good once the program, or a newer adapter, names one.
    return call.begin.within == within and call.begin.request.agent in (request.agent, None)


def server(request: Request) -> str:
    return urlsplit(request.target.url).netloc if request.target else ""
