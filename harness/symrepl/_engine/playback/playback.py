"""Answering a program from its bundle, up to the anchor."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from symrepl._bundle.reader import Bundle, Call
from symrepl._bundle.records import About, Finish, Request, Result
from symrepl._bundle.values import plain
from symrepl._engine.effects.requests import HttpRequest
from symrepl._engine.gate import Gate, Moment, Passage, Route, Scope, Value
from symrepl._engine.hooks import adapters
from symrepl._engine.interventions import parent_of
from symrepl._engine.plan import Cost, Divergence, Plan
from symrepl._engine.playback.answers import Answers
from symrepl._engine.playback.divergences import Divergences, comparable, ending
from symrepl._engine.playback.draws import Aliases, RecordedDraws
from symrepl._engine.playback.halts import CannotGoLive, Diverged, Halt, OverBudget, RecordingEnded
from symrepl._engine.playback.live import Live
from symrepl._engine.playback.matcher import Matcher
from symrepl._engine.playback.order import Order, Prefix, events_of
from symrepl._engine.playback.routes import Routes
from symrepl._engine.playback.stepless import SteplessCalls
from symrepl._engine.playback.world import World
from symrepl._engine.record.setting import hash_seed
from symrepl._engine.waits import Waits
from symrepl._trace import Json, Parent

_UNFROZEN = "unfrozen"
_BROKEN_ADAPTER = (
    "The adapter for {} does not fit the installed version, so its tools might run for real. "
    f"`symrepl doctor` names a version that fits; to go on all the same, add --allow {_UNFROZEN}."
)
_UNREDACTED = "unredacted"
_MISSING_PATTERNS = (
    "This run was recorded with redaction patterns that are not set here ({}), so a fork would store their matches in "
    f"clear. Copy them under [tool.symrepl.redact] in pyproject.toml; to go on without, add --allow {_UNREDACTED}."
)


class Playback:
    """What answers a program from its bundle. `on_halt` is called once, from any thread, when the run must stop."""

    def __init__(
        self, bundle: Bundle, plan: Plan, on_halt: Callable[[], None], on_spend: Callable[[Cost], object]
    ) -> None:
        self.bundle = bundle
        self.plan = plan
        self.is_live = False
        self.concluded = False
        self.problem: str | None = None
        """Why the run says nothing of the program."""
        # Such a run may have raced a sleep against a call.
        self.has_cancelled_calls = not all(call.answered for call in bundle.calls) and bundle.complete
        self.halted: Halt | None = None
        self.divergence: Divergence | None = None
        self.live = Live(bundle, plan, self.halt, on_spend, self.excuse)
        self.on_step: Callable[[int], None] = lambda step: None
        """Told of each recorded step that the program has asked for, before it is answered."""
        self.served: list[Passage] = []
        """The tool calls and code runs that were answered without running, in order."""
        self._on_halt = on_halt
        self._missing_patterns: list[str] = []
        self._prefix = Prefix.of(bundle, plan.anchor)
        self.order = Order(self._prefix.events(), self._stalled)
        self._aliases = Aliases()
        self._draws = RecordedDraws(bundle, self._aliases)
        self._lock = threading.RLock()
        self._aliases.add(str(Path.cwd()), bundle.header.setting.folder, "the project is in another folder")

    def attach(self, gate: Gate) -> None:
        self.answers = Answers(self.bundle, gate, self._aliases)
        same_seed = hash_seed() is not None and hash_seed() == self.bundle.header.setting.hash_seed
        self.matcher = Matcher(self.bundle.calls, gate.recorder.secrets, self._aliases, same_seed)
        self._divergences = Divergences(self.bundle, self.matcher)
        self.world = World(self.bundle, self.matcher)
        self._routes = Routes(self.plan, self._prefix, self.matcher, self.answers, self.live, self.world, self.halt)
        self.stepless = SteplessCalls(
            bundle=self.bundle,
            plan=self.plan,
            as_now=self.answers.as_now,
            allows=self.live.allows,
            waive=lambda call: self.order.done(*events_of(call)) if self.repeats(call) else None,
            excuse=self.excuse,
            halt=self.halt,
        )
        if self.forks:
            self._aliases.add(gate.run_id, self.bundle.header.id, "a fork has its own run id")
            self._aliases.add(str(gate.recorder.path), str(self.bundle.path.absolute()), "a fork has its own bundle")
            if _UNREDACTED not in self.plan.allow:
                recorded = self.bundle.header.setting.patterns, self.bundle.about.redacted
                self._missing_patterns = gate.recorder.secrets.missing_patterns(*recorded)

    @property
    def forks(self) -> bool:
        return self.plan.forks

    @property
    def judges(self) -> bool:
        return self.is_live or self.plan.judged or self.plan.check is not None

    @property
    def parent(self) -> Parent:
        return parent_of(self.bundle.header.id, self.plan.anchor, self.plan.changes)

    @property
    def inherited(self) -> About:
        return replace(self.bundle.about, packages={}, adapters=(), notes=())

    @property
    def excused(self) -> tuple[str, ...]:
        return tuple(sorted(self.matcher.excused))

    @property
    def reordered(self) -> tuple[tuple[int, str], ...]:
        return tuple(sorted((self._divergences.step_of(call), order) for call, order in self.matcher.reordered.items()))

    @property
    def simulated(self) -> bool:
        """Whether the run met a made-up answer, its own or one that its prefix repeats."""
        inherited = any(call.end and call.end.origin == "dry-run" for call in self._prefix.calls)
        return inherited or any(held.simulated for held in self.live.held_back)

    @property
    def threshold(self) -> Call | None:
        """The recorded call at which a fork goes live."""
        return self._prefix.threshold

    def repeats(self, call: Call) -> bool:
        return call in self._prefix.calls

    def froze(self, name: str) -> None:
        """A plain function was answered from the bundle. A later divergence may come of that."""
        self._divergences.plain_tools[name] = None

    def excuse(self, text: str) -> None:
        self.matcher.excused.add(text)

    @contextlib.contextmanager
    def at_work(self) -> Iterator[None]:
        """While a browser is busy, those who wait their turn have more patience."""
        self.order.at_work.append(None)
        try:
            yield
        finally:
            self.order.at_work.pop()

    def draw(self, scope: Scope, source: str, site: str, real: Value) -> Value:
        with self._lock:
            if self.is_live and not (scope.within and scope.within.route.origin == "replayed"):
                return self._draws.fresh(source, real)
            return self._draws.replayed(source, site, scope.lane.name, real)

    def admit(self, passage: Passage) -> Waits[Route]:
        """Decide how a call is answered, and wait until it may begin."""
        if adapters.broken and not self.live.allows(_UNFROZEN):
            self.halt(CannotGoLive(_BROKEN_ADAPTER.format(", ".join(adapters.broken))))
        if self._missing_patterns:
            self.halt(CannotGoLive(_MISSING_PATTERNS.format(", ".join(self._missing_patterns))))
        self._raise_if_halted()
        passage.scope.lane.backing_off = False
        call, prefix = self._claim(passage), self._prefix
        if call is not None and call in prefix.calls and self.divergence is None:
            yield from self._begin(call)
            if call.step is not None:
                self.on_step(call.step)
            return self._routes.replayed(passage, call)
        if call is not None and not self.is_live and prefix.threshold is not None:
            if call is prefix.threshold:
                yield from self._begin(call)
            else:  # It began after the anchor, on another thread or task.
                yield self.order.after((prefix.threshold, "begin"), call)
            self.is_live = True
        self._raise_if_halted()
        with self._lock:
            return self._routes.live(passage, call)

    def turn(self, passage: Passage, moment: Moment) -> Waits[None]:
        call = passage.route.recorded
        if call is None or passage.route.origin != "replayed":
            return
        if moment == "head" or call.answered:
            if call.end is not None and (timeouts := call.end.result.timeouts) and not passage.route.runs:
                yield self.order.until(lambda: passage.timeouts >= timeouts, call, call.end.time - call.begin.time)
            yield self.order.before((call, moment))
        elif passage.route.runs:
            return
        elif self.bundle.complete:
            assert self.bundle.finish is not None
            yield self.order.never(call, (call.end or self.bundle.finish).time - call.begin.time)
        else:
            yield self.order.end(call)
            raise self.halt(RecordingEnded())

    def passed(self, passage: Passage, moment: Moment) -> None:
        call = passage.route.recorded
        if call is not None:
            if moment == "begin" and passage.route.origin == "replayed" and not passage.route.runs:
                self._carry_inner_calls(passage, call)
            self.order.done((call, moment), released=moment != "begin" or passage.route.runs)

    def ended(self, passage: Passage, result: Result) -> None:
        if passage.request.kind == "model":
            with self._lock:
                self.live.model_ended(passage, result)
        elif passage.request.target is not None:
            with self._lock:
                self.live.fetched(passage.request.target.url, result)
        if passage.request.kind in ("tool", "code") and not passage.route.runs:
            self.served.append(passage)
        if passage.request.kind == "browser" and result.raised is not None:
            self.live.browser_call_failed()
        if passage.route.recorded is not None:
            self.order.done(*events_of(passage.route.recorded), released=True)

    def outgoing(self, passage: Passage, request: HttpRequest) -> HttpRequest:
        with self._lock:
            return self.live.outgoing(passage, request, self.answers.as_now)

    def require_secrets(self, request: HttpRequest) -> None:
        self.live.check_request(request)

    def check_rerun(self, passage: Passage, result: Result) -> None:
        call = passage.route.recorded
        if passage.route.origin == "replayed" and call is not None and call.end is not None and call.answered:
            how = "its current code" if passage.route.tried else "again, as a state tool does,"
            reason = f"{passage.request.name} ran {how} and gave another result"
            self._compare(call, reason, comparable(call.end.result), comparable(result))
            self._raise_if_halted()

    def conclude(self, finish: Finish) -> Waits[None]:
        """The program has ended. Wait for the recorded calls of its other threads and tasks, and compare the end."""
        recorded = self.bundle.finish
        if finish.outcome != "incomplete" and self.halted is None and not self.is_live and not self.order.finished:
            yield self.order.end()
        self.concluded = True
        if self.halted is None and not self.is_live and recorded is not None and self.bundle.complete:
            script = self.bundle.header.entry.function is None and recorded.printed is None
            self._compare(None, "the run's result changed", ending(recorded, script), ending(finish, script))
            if script and self.divergence is None and not self.matcher.same(recorded.result, finish.result):
                self.excuse("what the script printed before its last line differs")

    def settle(self, finish: Finish) -> Finish:
        """A run that something other than the program brought down is incomplete, and has not failed."""
        if self.halted is not None:
            return replace(finish, outcome="incomplete", raised=None)
        if self.live.outage and finish.outcome != "passed":
            self.problem = f"a model call failed ({self.live.outage})"
        elif finish.raised is not None and self.live.last_was_dry_run:
            self.problem = f"the program could not use a made-up answer ({plain(finish.raised)})"
        else:
            return finish
        return replace(finish, outcome="incomplete")

    def stop_at(self, passage: Passage | None, reason: str) -> NoReturn:
        """A divergence that going live cannot mend."""
        call, agent = (passage.route.recorded, passage.request.agent) if passage else (None, None)
        self.divergence = self.divergence or self._divergences.at(call, reason, agent=agent)
        raise self.halt(Diverged(self.divergence))

    def halt(self, halt: Halt) -> Halt:
        if self.halted is None:
            self.halted = halt
            self.problem = str(halt) if isinstance(halt, OverBudget) else None
            self.order.fail(halt)
            self._on_halt()
        return self.halted

    def _raise_if_halted(self) -> None:
        if self.halted is not None:
            raise self.halted

    def _begin(self, call: Call) -> Waits[None]:
        try:
            yield self.order.before((call, "begin"))
        except GeneratorExit:  # Cancelled while waiting: nothing else must wait for it.
            self.order.done(*events_of(call))
            raise

    def _claim(self, passage: Passage) -> Call | None:
        request, tool = passage.request, passage.scope.within
        if tool is not None and tool.route.recorded is None:
            return None
        within = tool.route.recorded.begin.call if tool and tool.route.recorded else None
        with self._lock:
            if self.is_live and (self.divergence or not self._prefix.awaits(self.matcher.unclaimed)):
                return None
            call = self.matcher.claim(request, within)
            if call is not None or self.is_live:
                return call
            expected = self.matcher.expected(request, within)
            if expected is not None and expected is self._prefix.threshold and _alike(expected, request):
                del self.matcher.unclaimed[expected]
                self.matcher.excused.add("the anchor's request differs from the recorded one")
                return expected
            divergence = self._divergences.unexpected(passage, expected)
        if expected is None and not self.bundle.complete and not self.forks:
            raise self.halt(RecordingEnded())
        self._diverge(divergence)
        return None

    def _carry_inner_calls(self, passage: Passage, tool: Call) -> None:
        """What happened inside a tool that does not run again is used up with it, and copied into a fork."""
        numbers: dict[int | None, int] = {tool.begin.call: passage.number}
        for call in self._prefix.inside(tool):
            with self._lock:
                self.matcher.unclaimed.pop(call, None)
            numbers[call.begin.call] = self.answers.copy(call, numbers[call.begin.within], "replayed")
            self.order.done(*events_of(call))

    def _compare(self, call: Call | None, reason: str, recorded: Json, now: Json) -> None:
        with self._lock:
            if self.matcher.same(recorded, now):
                return
            divergence = self._divergences.changed_value(call, reason, recorded, now)
        self._diverge(divergence)

    def _stalled(self, due: Call | None, waiting: list[Call]) -> None:
        if self.is_live and due is not None:
            self.order.dissolve()
        elif due is not None:
            self._diverge(self._divergences.missing(due, next(iter(waiting), None)))
        else:
            reason = "the program now waits for this call, which it gave up on when recorded"
            self.divergence = self._divergences.at(waiting[0], reason)
            self.halt(Diverged(self.divergence))

    def _diverge(self, divergence: Divergence) -> None:
        self.divergence = self.divergence or divergence
        if self.plan.live_on_divergence:
            self.is_live = True
            self.order.dissolve()
        else:
            self.halt(Diverged(self.divergence))


def _alike(call: Call, request: Request) -> bool:
    recorded = call.begin.request
    return (recorded.kind, recorded.name, recorded.agent) == (request.kind, request.name, request.agent)
