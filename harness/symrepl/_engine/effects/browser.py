"""A browser at the gate.

Its calls run again in a replay, against recorded traffic, so that a fork finds the page as it was; the program is
handed what they gave when recorded. The calls of a tool that does not run again are left to the adapter to repeat.
"""

from __future__ import annotations

import contextlib
import functools
import sys
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn

from symrepl._bundle.records import Request, Result
from symrepl._bundle.values import NotRebuildableError, decode
from symrepl._engine.effects import traffic
from symrepl._engine.effects.requests import HttpRequest
from symrepl._engine.gate import Gate, Passage
from symrepl._engine.playback import playback_of
from symrepl._engine.playback.halts import CannotGoLive
from symrepl._engine.scope import current
from symrepl._engine.waits import Waits, block, suspend

if TYPE_CHECKING:
    from symrepl._bundle.reader import Call


@dataclass(frozen=True, kw_only=True)
class BrowserCall:
    """A recorded call on a browser, a page or something in one."""

    name: str
    arguments: Any
    output: Any = None
    detail: Any = None
    error: BaseException | None = None
    answered: bool = True
    seconds: float = 0.0


@dataclass(frozen=True, kw_only=True)
class ServedTool:
    """A tool that was answered from the bundle, and what it did to browsers when it ran."""

    name: str
    calls: tuple[BrowserCall, ...]
    ticks: range
    """For `Browsing.request`, while these calls are repeated."""
    awaited: bool
    """The caller is a coroutine, so its event loop runs on while it waits."""


@dataclass(frozen=True)
class Observed:
    """What a browser call gave the program, and what the adapter needs to repeat it."""

    output: Any
    detail: Any = None


class Browsing:
    """One run's use of browsers."""

    rebuilders: list[Callable[[Browsing, ServedTool], Future[None] | None]] = []  # noqa: RUF012
    """Each is told of a served tool that used a browser. The tool's answer waits for a future that one returns."""
    offline = False
    """This process only replays and forks, so a browser must reach no site outside a run."""

    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._playback = playback_of(gate)

    @property
    def ended(self) -> bool:
        return self._gate.closed

    @property
    def recording(self) -> bool:
        return self._playback is None

    @property
    def forks(self) -> bool:
        return self._playback is not None and self._playback.forks

    @property
    def live(self) -> bool:
        return self._playback is None or self._playback.is_live

    @property
    def tool(self) -> tuple[int, str] | None:
        """The number and name of the outermost tool that the caller is in."""
        scope, found = current(), None
        while scope is not None and scope.within is not None:
            found = (scope.within.number, scope.within.request.name)
            scope = scope.within.scope
        return found

    @functools.cached_property
    def details(self) -> Sequence[Any]:
        """The `detail` of every browser call in the bundle, also after the anchor."""
        return [call.end.result.detail for call in self._calls if call.end and call.end.result.detail]

    @functools.cached_property
    def prefix(self) -> range:
        """The ticks of the traffic that came before the first browser call after the anchor."""
        playback = self._playback
        later = (call.begin.tick for call in self._calls if playback and not playback.repeats(call))
        return range(next(later, sys.maxsize))

    async def call(
        self, name: str, arguments: object, run: Callable[[BrowserCall | None], Awaitable[Observed]], *, blocking: bool
    ) -> None:
        """Pass a call through the gate. `run` is always called, and given the recorded call where it repeats one.

        That call's result is then kept in place of what `run` observed, and its error is raised.
        With `blocking`, this coroutine never suspends, unless `run` does.
        """
        scope = current()
        assert scope is not None
        body = self._gate.store(arguments, f"an argument of {name}")
        passage = Passage(scope, Request(kind="browser", name=name, body=body, effect="state"))
        route = block(passage.open()) if blocking else await suspend(passage.open())
        recorded = route.recorded if route.origin == "replayed" else None
        past = self._past(recorded) if recorded else None
        try:
            with self._at_work():
                observed = await run(past)
            if not (past and past.answered):
                output = self._gate.store(observed.output, f"the result of {name}")
                passage.end(Result(output=output, detail=observed.detail))
                return
            block(passage.turn("end")) if blocking else await suspend(passage.turn("end"))
        except BaseException as error:
            passage.fail(error)
            raise
        assert self._playback and recorded and recorded.end  # noqa: PT018
        passage.end(self._playback.answers.served(recorded.end.result))
        if past.error is not None:
            raise past.error

    def request(self, browser: str, request: HttpRequest, repeating: range | None) -> traffic.WebExchange:
        """Bring a browser's request to the gate. `repeating` is `prefix`, a served tool's ticks, or None once live."""
        return traffic.exchange(self._gate, browser, request, repeating)

    def note(self, text: str) -> None:
        """Warn, while recording, of something that will not replay."""
        if self.recording:
            self._gate.recorder.note(text)

    def hide(self, value: object) -> None:
        """Keep the credentials in this plain data, such as a field named `password`, out of the bundle."""
        self._gate.recorder.secrets.notice(value)

    def excuse(self, text: str) -> None:
        """Name in a replay's result something that differed and did not matter."""
        if self._playback is not None:
            self._playback.excuse(text)

    def allows(self, name: str) -> bool:
        return self._playback is None or self._playback.live.allows(name)

    def stop(self, reason: str) -> NoReturn:
        """End a fork with this message, or a replay with this divergence."""
        assert self._playback is not None
        if self.forks:
            raise self._playback.halt(CannotGoLive(f"The fork was stopped: {reason}."))
        scope = current()
        self._playback.stop_at(scope.within if scope else None, reason)

    def served(self, passage: Passage, awaited: bool) -> Waits[None]:
        """A tool is answered from the bundle: have what it did to browsers done again."""
        tool = passage.route.answered_by or passage.route.recorded
        calls = self._inside.get(tool, []) if tool else []
        if tool is None or not calls:
            return
        ticks = self.prefix
        if passage.route.origin != "replayed":
            ticks = range(tool.begin.tick, sys.maxsize)
            self._copy(calls, passage)
        served = ServedTool(
            name=passage.request.name, calls=tuple(map(self._past, calls)), ticks=ticks, awaited=awaited
        )
        with self._at_work():
            for rebuild in self.rebuilders:
                if pending := rebuild(self, served):
                    yield pending

    @functools.cached_property
    def _calls(self) -> Sequence[Call]:
        calls = self._playback.bundle.calls if self._playback else ()
        return [call for call in calls if call.begin.request.kind == "browser"]

    @functools.cached_property
    def _inside(self) -> dict[Call, list[Call]]:
        inside = defaultdict[Any, list[Any]](list)
        for call in self._calls:
            for tool in self._playback.bundle.enclosing(call) if self._playback else ():
                inside[tool].append(call)
        return inside

    def _copy(self, calls: Sequence[Call], tool: Passage) -> None:
        """A held-back tool's browser calls belong in the fork's bundle, which must rebuild the same page."""
        assert self._playback is not None
        for call in calls:
            self._playback.answers.copy(call, tool.number, "held-back")

    def _past(self, call: Call) -> BrowserCall:
        assert self._playback is not None
        result = self._playback.answers.served(call.end.result) if call.end else Result()
        try:
            return BrowserCall(
                name=call.request.name,
                arguments=decode(self._playback.answers.as_now(call.request.body)),
                output=decode(result.output),
                detail=result.detail,
                error=decode(result.raised),
                answered=call.answered,
                seconds=call.end.time - call.begin.time if call.end else 0.0,
            )
        except NotRebuildableError as error:
            self.stop(f"the browser call {call.request.name} cannot be rebuilt: {error}")

    @contextlib.contextmanager
    def _at_work(self) -> Iterator[None]:
        with self._playback.at_work() if self._playback else contextlib.nullcontext():
            yield


def browsing() -> Browsing | None:
    """The browsing of the run that the caller is part of."""
    scope = current()
    return scope.gate.part(Browsing) if scope else None
