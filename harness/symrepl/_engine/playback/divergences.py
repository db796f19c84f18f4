"""The ways in which a replay can diverge, each as a `Divergence` that names step, agent and difference."""

import difflib
import functools
import inspect
import itertools
import json
import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from types import CodeType, FrameType, ModuleType
from typing import Any

from symrepl._base.text import shorten
from symrepl._bundle.reader import Bundle, Call
from symrepl._bundle.records import Finish, Request, Result
from symrepl._bundle.values import TAG, plain
from symrepl._engine.gate import Passage
from symrepl._engine.hooks.stack import attributes, frames, is_own
from symrepl._engine.plan import Divergence
from symrepl._engine.playback.matcher import Matcher, content
from symrepl._trace import Json, as_text

_OTHER_ORDER = (
    "; only an order differs. If it comes from a set, or from threads or tasks that race, sort it. "
    "For a set, you can also record with PYTHONHASHSEED=0"
)
_MAX_LINES = 40
_MAX_WIDTH = 240
_ABSENT = object()
_CACHE = re.compile(r"cache|^_*memo(iz.*|s?)$", re.IGNORECASE)
_LRU_CACHE = type(functools.cache(len))


class Divergences:
    """What describes the differences between one replay and its bundle."""

    def __init__(self, bundle: Bundle, matcher: Matcher) -> None:
        self._bundle = bundle
        self._matcher = matcher
        self.plain_tools: dict[str, None] = {}
        """The undeclared plain functions that this replay has answered for."""

    def at(self, call: Call | None, reason: str, difference: str = "", agent: str | None = None) -> Divergence:
        """With no call, at the one that is due."""
        call = call or next(iter(self._matcher.unclaimed), None)
        return Divergence(
            step=self.step_of(call),
            agent=(call.begin.request.agent if call else None) or agent,
            reason=reason,
            diff=difference or reason,
        )

    def unexpected(self, passage: Passage, expected: Call | None) -> Divergence:
        """Call this on the stack that made the request."""
        found = self._unexpected(passage.request, expected)
        if cache := _cache_around(passage):
            cause = f"It came through the cache of {cache}, which may have been warm when recorded"
            return _adding(found, f"{cause}: put @symrepl.tool above the cache, and record again")
        return self._naming_frozen(found, expected)

    def _naming_frozen(self, found: Divergence, call: Call | None) -> Divergence:
        """What a plain function changed outside its arguments is missing, and its author never chose to freeze it."""
        if not self.plain_tools or (call is not None and call.begin.request.kind not in ("model", "tool")):
            return found
        names = ", ".join(self.plain_tools)
        way_out = f'add "{next(iter(self.plain_tools))}" = "state" under [tool.symrepl.effects]'
        return _adding(found, f"{names} did not run again; if the program needs what that left in memory, {way_out}")

    def _unexpected(self, request: Request, expected: Call | None) -> Divergence:
        now = self._matcher.as_recorded(content(request), set())
        if expected is None:
            return self.at(
                None,
                f"the bundle has no more steps, but {called(request)} came",
                one_side("+", now),
                request.agent,
            )
        due = expected.request
        recorded = content(due)
        if (now["kind"], now["name"]) != (recorded["kind"], recorded["name"]):
            sides = f"{one_side('-', recorded)}\n{one_side('+', now)}"
            return self.at(expected, f"{called(due)} was due, but {called(request)} came", sides)
        now = self._matcher.in_recorded_order(recorded, now)
        if difference := diff(recorded, now):
            return self.at(expected, self._seeded(what_changed(recorded, now), recorded, now), difference)
        return self.at(expected, "another agent made this call", diff({"agent": due.agent}, {"agent": request.agent}))

    def missing(self, due: Call, early: Call | None) -> Divergence:
        found = self._missing(due, early)
        if due in self._matcher.unclaimed and (caches := ", ".join(_caches_with_hits())):
            return _adding(found, f"The cache of {caches} may have answered in its place: call cache_clear() first")
        return found

    def _missing(self, due: Call, early: Call | None) -> Divergence:
        if due not in self._matcher.unclaimed:
            return self.at(due, f"the program did not take the answer to {called(due.request)}")
        if early is None:
            return self.at(due, f"the program did not make {_this(due)}", one_side("-", content(due.request)))
        recorded, now = content(due.request), content(early.request)
        alike = (now["kind"], now["name"]) == (recorded["kind"], recorded["name"])
        sides = diff(recorded, now) if alike else f"{one_side('-', recorded)}\n{one_side('+', now)}"
        reason = f"the program went on to what was step {self.step_of(early)} without {_this(due)}"
        return self.at(due, reason, sides)

    def changed_value(self, call: Call | None, reason: str, recorded: Json, now: Json) -> Divergence:
        now = self._matcher.as_recorded(now, set())
        return self._naming_frozen(self.at(call, self._seeded(reason, recorded, now), diff(recorded, now)), call)

    def _seeded(self, reason: str, recorded: Json, now: Json) -> str:
        random_seed = self._bundle.header.setting.hash_seed is None
        return reason + _OTHER_ORDER if random_seed and only_reordered(recorded, now) else reason

    def step_of(self, call: Call | None) -> int:
        """For a call that is no step: the tool that it is in, or else the next step."""
        if call is not None:
            for near in (call, *self._bundle.enclosing(call), *self._bundle.calls[call.begin.call :]):
                if near.step is not None:
                    return near.step
        return len(self._bundle.steps)


def _adding(divergence: Divergence, remark: str) -> Divergence:
    return replace(divergence, reason=f"{divergence.reason}. {remark}")


def _this(call: Call) -> str:
    return "this model call" if call.begin.request.kind == "model" else f"this call of {called(call.begin.request)}"


def called(request: Request) -> str:
    if request.kind in ("model", "http"):
        return "a model call" if request.kind == "model" else f"the request {request.name}"
    return {"tool": f"the tool {request.name}", "human": "a question to a person"}.get(request.kind, request.name)


def comparable(result: Result) -> Json:
    failure = plain(result.raised) or result.error
    return {"error": failure} if failure else {"result": result.output}


def ending(finish: Finish, script: bool) -> Json:
    if finish.raised is not None:
        return {"error": plain(finish.raised)}
    # What a script printed before its last line may be a log, whose order and timings vary.
    return {"result": as_text(finish.result).rstrip().rpartition("\n")[2] if script else finish.result}


def what_changed(recorded: Json, now: Json) -> str:
    """For the contents of two requests."""
    path = next(_changes(recorded, now, ()), ((),))[0]
    if path[:1] != ("body",):
        return "the request's address or headers changed"
    if recorded["kind"] not in ("model", "http"):
        return "its arguments changed"
    if len(path) > 1 and recorded["kind"] == "model":
        items = recorded["body"].get(path[1])
        first = items[0] if isinstance(items, list) and items and path[2:3] == (0,) else None
        role = first.get("role") if isinstance(first, dict) else None
        if path[1] in ("system", "instructions") or role in ("system", "developer"):
            return "the system prompt changed"
        return f"the request's {path[1]} changed"
    return "the request changed"


def only_reordered(recorded: Json, now: Json) -> bool:
    old, new = (re.findall(r"\w+", json.dumps(value, sort_keys=True).replace("\\n", " ")) for value in (recorded, now))
    return old != new and sorted(old) == sorted(new)


def diff(recorded: Json, now: Json) -> str:
    """Each place that differs, with `-` for the record and `+` for now."""
    lines = (
        line
        for path, old, new in _changes(recorded, now, ())
        for line in ([_place(path)] if _place(path) else []) + _changed_lines(old, new)
    )
    shown = list(itertools.islice(lines, _MAX_LINES + 1))
    return "\n".join(shown[:_MAX_LINES] + ["  …"] * (len(shown) > _MAX_LINES))


def one_side(sign: str, value: Json) -> str:
    """A request that has no counterpart: for a conversation, its last message."""
    body = value["body"]
    conversation = body.get("messages", body.get("input")) if isinstance(body, dict) else None
    shown = conversation[-1] if value["kind"] == "model" and isinstance(conversation, list) and conversation else body
    return shorten(
        f"  {sign} {value['name']} {value.get('url', '')}".rstrip() + f" {as_text(plain(shown))}", _MAX_WIDTH
    )


def _changes(old: Json, new: Json, path: tuple[str | int, ...]) -> Iterator[tuple[tuple[str | int, ...], Json, Json]]:
    if isinstance(old, dict) and isinstance(new, dict) and old.get(TAG) == new.get(TAG):
        for key in old | new:
            yield from _changes(old.get(key, _ABSENT), new.get(key, _ABSENT), (*path, key))
    elif isinstance(old, list) and isinstance(new, list):
        before, after = ([json.dumps(item, sort_keys=True) for item in items] for items in (old, new))
        for tag, a, a_end, b, b_end in difflib.SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
            pairs = itertools.zip_longest(old[a:a_end], new[b:b_end], fillvalue=_ABSENT)
            for position, (old_item, new_item) in enumerate(pairs if tag != "equal" else (), start=a):
                yield from _changes(old_item, new_item, (*path, position))
    elif type(old) is not type(new) or old != new:
        yield path, old, new


def _place(path: tuple[str | int, ...]) -> str:
    parts = path[1:] if path[:1] == ("body",) else path
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in parts).lstrip(".")


def _changed_lines(old: Json, new: Json) -> list[str]:
    texts = all(value is _ABSENT or isinstance(value, str) for value in (old, new))
    before, after = (
        [] if value is _ABSENT else (value if texts else json.dumps(value, ensure_ascii=False)).split("\n")
        for value in (old, new)
    )
    lines = []
    for tag, a, a_end, b, b_end in difflib.SequenceMatcher(None, before, after).get_opcodes():
        if tag != "equal":
            letters = zip(before[a], after[b], strict=False) if tag == "replace" else ()
            shared = sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], letters))
            lines += ["  - " + shorten(line, _MAX_WIDTH, shared) for line in before[a:a_end]]
            lines += ["  + " + shorten(line, _MAX_WIDTH, shared) for line in after[b:b_end]]
    return lines


def _cache_around(passage: Passage) -> str | None:
    """The tool, or else the innermost of the user's running functions, that has a cache around it or looks into one."""
    tool = passage.function and inspect.unwrap(passage.function)
    places = [(tool.__code__, tool.__globals__, None)] if inspect.isfunction(tool) else []
    running = [(frame.f_code, frame.f_globals, frame.f_back) for frame in frames() if is_own(frame.f_globals)]
    return next((place[0].co_qualname for place in [*places, *running] if _is_cached(*place)), None)


def _caches_with_hits() -> Iterator[str]:
    """The user's functions whose `functools` cache has answered a call."""
    for module in list(sys.modules.values()):
        if type(module) is ModuleType and is_own(vars(module)):
            values = list(vars(module).values())
            values += [member for each in values if type(each) is type for member in vars(each).values()]
            yield from (each.__qualname__ for each in values if type(each) is _LRU_CACHE and each.cache_info().hits)


def _is_cached(code: CodeType, names: dict[str, Any], caller: FrameType | None) -> bool:
    """A cache that is written in C has no frame, and stands under the function's name."""
    first, *rest = code.co_qualname.split(".")
    found = names.get(first)
    for name in rest:
        found = vars(found).get(name) if isinstance(found, type) else None
    used = () if first == "<module>" else {*code.co_names, *code.co_freevars} - {"cache_clear"}
    words = (type(found).__name__, *attributes(found), str(caller and caller.f_globals.get("__name__")), *used)
    return any(map(_CACHE.search, words))
