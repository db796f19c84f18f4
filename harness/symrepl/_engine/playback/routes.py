"""Where a call's answer comes from: the bundle, the user, a dry run, or the call itself."""

import json
from collections.abc import Callable

from symrepl._bundle.reader import Call
from symrepl._bundle.records import Result
from symrepl._bundle.values import has_opaque
from symrepl._engine.effects.dry_runs import dry_run_answer
from symrepl._engine.gate import Passage, Route
from symrepl._engine.plan import Plan
from symrepl._engine.playback.answers import Answers
from symrepl._engine.playback.halts import CannotGoLive, Halt
from symrepl._engine.playback.live import Live
from symrepl._engine.playback.matcher import Matcher
from symrepl._engine.playback.order import Prefix
from symrepl._engine.playback.world import World

# A tool that got such an answer did not run, so running it now would not rebuild the same state.
_MADE_UP = ("replaced", "held-back", "dry-run")


class Routes:
    """The rules by which each call of a replay or fork is answered. docs/replay.md has them as a table."""

    def __init__(
        self,
        plan: Plan,
        prefix: Prefix,
        matcher: Matcher,
        answers: Answers,
        live: Live,
        world: World,
        halt: Callable[[Halt], Halt],
    ) -> None:
        self._plan = plan
        self._prefix = prefix
        self._matcher = matcher
        self._answers = answers
        self._live = live
        self._world = world
        self._halt = halt

    def replayed(self, passage: Passage, call: Call) -> Route:
        request, end = passage.request, call.end
        self._world.repeated(call)
        if request.effect == "state" and request.target is None and (not end or end.origin not in _MADE_UP):
            return Route(origin="replayed", recorded=call)
        rereads = self._plan.rereads if request.effect == "read" else None
        wanted = (
            request.name in self._plan.run_tools or rereads == "all" or (rereads and self._world.has_changed(passage))
        )
        if wanted and request.kind == "tool" and call.answered:
            if request.effect == "irreversible" and not self._live.allows(request.name):
                way_out = f"To run it for real all the same, add --allow {request.name}."
                raise self._halt(CannotGoLive(f"The tool {request.name} is declared irreversible. {way_out}"))
            self._matcher.excused.add(f"{request.name} ran its current code for real")
            return Route(origin="replayed", recorded=call, tried=True)
        result = self._answers.served(end.result) if end else Result(cancelled=True)
        return Route(origin="replayed", recorded=call, result=result, hint=end.hint if end else None)

    def live(self, passage: Passage, call: Call | None) -> Route:
        """Not safe for threads: the playback holds its lock."""
        request, at_anchor = passage.request, call is not None and call is self._prefix.anchor
        self._world.began(passage)
        if at_anchor and self._live.answer is not None:
            return Route(origin="replaced", recorded=call, text=self._live.answer)
        self._live.call_began(request)
        if request.name in self._plan.memories and (read := call or self._matcher.answered(request)) and read.end:
            result = self._answers.served(read.end.result)
            return Route(origin="replaced", recorded=call, result=result, answered_by=read)
        if at_anchor:
            self._live.anchor_began(request)
        if request.effect == "read" and passage.scope.within is None and (recorded := self._read(passage, call)):
            return recorded
        if self._live.may_run(passage):
            if request.target is None:
                self._live.require_secrets(json.dumps(request.body))
            return Route(recorded=call, hint=self._live.hint_for(request))
        if call is not None and call in self._prefix.around:
            cause = f"Step {self._plan.anchor} is inside the tool {request.name}, which must run again to reach it."
            raise self._halt(CannotGoLive(f"{cause} Declare its effect, or add --allow {request.name}."))
        same = call if call is not None and call.answered else self._matcher.answered(request)
        end = same.end if same and same.end and not has_opaque(same.end.result.output) else None
        simulated = end is None or end.origin == "dry-run"
        if simulated and passage.has_stand_in:
            self._live.hold(request, simulated=False, stood_in=True)
            return Route(origin="held-back", recorded=call, stands_in=True)
        self._live.hold(request, simulated)
        self._live.last_was_dry_run = simulated
        if end is None:
            return Route(origin="dry-run", recorded=call, text=dry_run_answer(request))
        result = self._answers.served(end.result)
        return Route(origin="dry-run" if simulated else "held-back", recorded=call, result=result, answered_by=same)

    def _read(self, passage: Passage, call: Call | None) -> Route | None:
        """The recorded answer, unless the experiment is about this tool or the record has none. Else it runs."""
        request, plan, anchor = passage.request, self._plan, self._prefix.anchor
        is_retried = call in self._prefix.around or (anchor is not None and anchor.begin.request.name == request.name)
        is_asked_for = plan.rereads == "all" or request.name in plan.run_tools or self._live.allows(request.name)
        if not plan.forks or request.kind not in ("tool", "code", "http") or is_retried or is_asked_for:
            return None
        if (found := self._world.answer(passage)) and found.end:
            return Route(origin="replayed", result=self._answers.served(found.end.result), answered_by=found)
        what = "a request that only reads" if request.kind == "http" else request.name
        if request.kind == "http" or not self._world.is_restored:
            self._matcher.excused.add(f"{what} ran for real, and so saw today's world and not the recorded one")
        return None
