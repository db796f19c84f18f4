"""The ways in which a replay can diverge, each as a `Divergence` that names step, agent and difference."""

from dataclasses import replace

from symrepl._bundle.reader import Bundle, Call
from symrepl._bundle.records import Request
from symrepl._engine.plan import Divergence
from symrepl._engine.playback.caches import cache_on_stack, caches_with_hits
from symrepl._engine.playback.differences import called, diff, one_side, only_reordered, what_changed
from symrepl._engine.playback.matcher import Matcher, content
from symrepl._trace import Json

_HASH_SEED = "; only an order differs. If it comes from a set, sort it, or set PYTHONHASHSEED=0 where you record"


class Divergences:
    def __init__(self, bundle: Bundle, matcher: Matcher) -> None:
        self._bundle = bundle
        self._matcher = matcher
        self.plain_tools: dict[str, None] = {}
        """The undeclared plain functions that this replay has answered for."""

    def at(self, call: Call | None, reason: str, difference: str = "", agent: str | None = None) -> Divergence:
        """With no call, at the one that is due."""
        call = call or next(iter(self._matcher.unclaimed), None)
        return Divergence(
            step=self._step(call),
            agent=(call.begin.request.agent if call else None) or agent,
            reason=reason,
            diff=difference or reason,
        )

    def unexpected(self, request: Request, expected: Call | None) -> Divergence:
        """Call this on the stack that made the request."""
        found = self._unexpected(request, expected)
        if cache := cache_on_stack():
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
        if difference := diff(recorded, now):
            return self.at(expected, self._seeded(what_changed(recorded, now), recorded, now), difference)
        return self.at(expected, "another agent made this call", diff({"agent": due.agent}, {"agent": request.agent}))

    def missing(self, due: Call, early: Call | None) -> Divergence:
        found = self._missing(due, early)
        if due in self._matcher.unclaimed and (caches := ", ".join(caches_with_hits())):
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
        reason = f"the program went on to what was step {self._step(early)} without {_this(due)}"
        return self.at(due, reason, sides)

    def changed_value(self, call: Call | None, reason: str, recorded: Json, now: Json) -> Divergence:
        now = self._matcher.as_recorded(now, set())
        return self._naming_frozen(self.at(call, self._seeded(reason, recorded, now), diff(recorded, now)), call)

    def _seeded(self, reason: str, recorded: Json, now: Json) -> str:
        random_seed = self._bundle.header.setting.hash_seed is None
        return reason + _HASH_SEED if random_seed and only_reordered(recorded, now) else reason

    def _step(self, call: Call | None) -> int:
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
