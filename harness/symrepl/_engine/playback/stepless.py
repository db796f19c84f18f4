"""Tool calls that a bundle has no step for. Their answers stand in the request that followed.

symrepl 0.2.0 recorded plain functions so, and a cache around a tool leaves the same gap.
"""

import ast
import contextlib
import functools
import itertools
import json
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import CodeType

from symrepl._bundle.reader import Bundle, Call
from symrepl._bundle.values import decode_bytes
from symrepl._engine.effects import declarations
from symrepl._engine.gate import Passage, Scope
from symrepl._engine.plan import Plan
from symrepl._engine.playback.halts import CannotGoLive, Halt
from symrepl._providers import provider_named
from symrepl._trace import Effect, Json, ToolCall

_MAX_LATER_REQUESTS = 200


@dataclass(frozen=True)
class _Gap:
    """What the bundle holds between a model's request for a tool and the request that reports the result."""

    between: tuple[Call, ...]
    result: str | None


@dataclass(frozen=True, kw_only=True, eq=False)
class SteplessCalls:
    """Answers plain functions from a bundle's conversation. Each answer is a list: empty, or the one value."""

    bundle: Bundle
    plan: Plan
    as_now: Callable[[Json], Json]
    allows: Callable[[str], bool]
    waive: Callable[[Call], None]
    """Lets the replay go on without a recorded call."""
    excuse: Callable[[str], None]
    halt: Callable[[Halt], Halt]

    def lacks_step(self, asker: Passage, call: ToolCall) -> bool:
        """Whether a replayed reply asked for this call, and the recording made no step of it."""
        recorded = asker.route.recorded
        if recorded is None or asker.route.origin != "replayed":
            return False
        later = self.bundle.calls[recorded.begin.call + 1 :]
        if any(_is_step_of(each, call) for each in itertools.takewhile(lambda each: not _is_model(each), later)):
            return False
        calls = _calls_of(recorded)
        position = next((at for at, each in enumerate(calls) if each.id == call.id), 0)
        return not any(_is_step_of(each, call) for each in self._gap(recorded, position).between)

    def replayed(
        self, scope: Scope, asker: Passage, position: int, effect: Effect | None, code: CodeType
    ) -> list[object]:
        """No answer: the function is to run."""
        assert asker.route.recorded is not None
        name, gap = _calls_of(asker.route.recorded)[position].name, self._gap(asker.route.recorded, position)
        wanted = name in self.plan.run_tools or (self.plan.rereads and effect == "read")
        if effect == "state" or (wanted and (effect != "irreversible" or self.allows(name))):
            return []
        if gap.result is None:
            if effect == "read" or self.allows(name):
                return []
            cause = f"The bundle holds no result of the tool {name}, so it would have to run again."
            raise self.halt(CannotGoLive(f"{cause} {_way_out(name)}"))
        for call in gap.between:  # The function may have made them itself.
            if call.begin.request.lane == scope.lane.name:
                self.waive(call)
        self.excuse(f"{name} has no step in the bundle, and was answered from the next request")
        return [_value(self.as_now(gap.result), code)]

    def same_call(self, call: ToolCall, code: CodeType) -> list[object]:
        """For a fork's own call: what the recording reported of the same one, where it has no step."""
        for asker, position, recorded in self._unanswered:
            same = (recorded.name, self.as_now(recorded.arguments)) == (call.name, call.arguments)
            if same and (result := self._gap(asker, position).result) is not None:
                return [_value(self.as_now(result), code)]
        return []

    def never_called(self, name: str) -> bool:
        """Whether an irreversible function has no step at all, and is allowed to run. If it is not, stop."""
        if any(call.begin.request.name == name for call in self.bundle.calls):
            return False
        if not (self.allows(name) or self.plan.live_on_divergence):
            cause = f"The function {name} is declared irreversible, and the bundle holds no call of it."
            raise self.halt(CannotGoLive(f"{cause} Record again, or add --allow {name} to let it run."))
        return self.allows(name)

    def not_found(self, asker: Passage, call: ToolCall) -> None:
        """No function was found for a tool, so nothing can hold it back: stop, if the settings say that it must be."""
        effect = declarations.resolve(call.name, None, asker.gate.effects)
        carried_out = (self._gap(each, at).result for each, at, asked in self._unanswered if asked.name == call.name)
        if effect == "irreversible" and not self.allows(call.name) and any(carried_out):
            cause = f"The tool {call.name} is declared irreversible, and symrepl finds no function to hold back."
            way_out = f"Give it a function of its own, or add --allow {shlex.quote(call.name)} to let its code run."
            raise self.halt(CannotGoLive(f"{cause} {way_out}"))

    @functools.cached_property
    def _unanswered(self) -> list[tuple[Call, int, ToolCall]]:
        stepped = {call.begin.request.name for call in self.bundle.calls if call.begin.request.kind == "tool"}
        asked = ((asker, at, call) for asker in self.bundle.calls for at, call in enumerate(_calls_of(asker)))
        return [each for each in asked if each[2].name not in stepped]

    def _gap(self, asker: Call, position: int) -> _Gap:
        calls, later = _calls_of(asker), self.bundle.calls[asker.begin.call + 1 :]
        call = calls[position]
        # Some providers give no ids, or the same one in each turn.
        skipped = sum(each.id == call.id for each in calls[:position])
        earlier = len(list(_results(asker, call)))
        requests = [at for at, each in enumerate(later) if _is_model(each)]
        for at in requests[:_MAX_LATER_REQUESTS]:
            results = list(_results(later[at], call))
            keeps_history = provider_named(later[at].request.name).keeps_history(later[at].request.body)
            if results := results[skipped if keeps_history else earlier + skipped :]:
                return _Gap(later[:at], results[0])
        return _Gap(later, None)


def _way_out(name: str) -> str:
    return f'To let it, add --allow {shlex.quote(name)}, or "{name}" = "read" under [tool.symrepl.effects].'


def _is_model(call: Call) -> bool:
    return call.begin.request.kind == "model"


def _is_step_of(step: Call, call: ToolCall) -> bool:
    return step.begin.request.kind == "tool" and step.begin.request.name == call.name


def _calls_of(asker: Call) -> tuple[ToolCall, ...]:
    if not _is_model(asker) or asker.end is None:
        return ()
    return provider_named(asker.begin.request.name).tool_calls(decode_bytes(asker.end.result.output))


def _results(asker: Call, call: ToolCall) -> Iterator[str]:
    request = asker.request
    provider = provider_named(request.name)
    items = request.body.get(provider.conversation_key)
    for item in items if isinstance(items, list) else ():
        for message in provider.read_item(item):
            if message.role == "tool" and (message.tool_call_id or "") == call.id:
                yield message.text


def _value(text: str, code: CodeType) -> object:
    """What the function returned, given the text that the program made of it. A wrong guess shows as a divergence."""
    if text in code.co_consts or "dumps" in code.co_names or "model_dump_json" in code.co_names:
        return text
    for parse in (json.loads, ast.literal_eval):
        with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError):
            value = parse(text)
            is_own_text = "str" in code.co_names and not isinstance(value, dict | list | str)
            return text if is_own_text else value
    return text
