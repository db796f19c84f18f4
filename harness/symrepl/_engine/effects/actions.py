"""Tool calls, code runs and human answers at the gate."""

from __future__ import annotations

import asyncio
import inspect
import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Literal, TypeVar, cast

from symrepl._base.signals import raise_if_signalled
from symrepl._base.terms import Effect
from symrepl._bundle.records import Request, Result
from symrepl._engine.effects import declarations
from symrepl._engine.effects.dry_runs import DRY_RUN, dry_run_object
from symrepl._engine.effects.mutations import Snapshot
from symrepl._engine.gate import Passage, Scope
from symrepl._engine.playback import playback_of
from symrepl._engine.record.sources import ToolSources
from symrepl._engine.scope import any_guard, any_scope, entered
from symrepl._engine.waits import Waits, block, running_loop, suspend

T = TypeVar("T")
_JSON_TYPES = (dict, list, int, float)
HUMAN = "human"
"""The name of every question to a person, so that `--allow human` covers them all."""


@dataclass(frozen=True)
class Answer:
    """An action's result in the form that a bundle keeps."""

    output: Any
    """What a person reads as the step's output. After `--output` or a dry run it is all there is."""
    error: str | None = None
    """Set where the framework returns a failure and does not raise it."""
    detail: Any = None
    """Whatever else `Action.restore` needs."""

    @property
    def is_dry_run(self) -> bool:
        """Whether a fork made it up for a call that was held back."""
        return isinstance(self.output, str) and self.output.startswith(DRY_RUN)


def _output(answer: Answer) -> Any:
    return answer.output


@dataclass(frozen=True)
class Action(Generic[T]):
    """A tool call, code run or question to a person that is about to happen."""

    kind: Literal["tool", "code", "human", "internal"]
    """An internal one, such as listing a server's tools, is frozen like a tool, but is no step and never held back."""
    name: str
    arguments: object
    """What identifies the call. Leave out whatever differs from run to run, such as a call's id."""
    function: Callable[..., Any] | None = None
    """The user's own function, where the framework has one: `@symrepl.tool` declared its effect there."""
    effect: Effect | None = None
    """What the framework knows of the effect, such as that of a built-in reader."""
    save: Callable[[T], Answer] = Answer
    restore: Callable[[Answer], T] = _output
    inputs: Mapping[str, object] = field(default_factory=dict)
    """The objects that the function is given, by name. What it does to them is done again in a replay."""
    has_stand_in: bool = False
    """`run` answers without harm where the call is held back."""


def perform(action: Action[T], run: Callable[[], T]) -> T:
    """Pass an action through the gate. `run` is called only where the action is to happen for real."""
    passage = _passage(action)
    if passage is None:
        return run()
    if not block(passage.open()).runs:
        return block(passage.serve())
    try:
        with entered(passage.inside()):
            value = run()
    except BaseException as error:
        block(passage.conclude(passage.failure(error)))
        raise
    passage.arrive()
    block(passage.conclude(passage.saved(value)))
    return value


async def aperform(action: Action[T], run: Callable[[], Awaitable[T]]) -> T:
    """`perform` for a coroutine."""
    passage = _passage(action)
    if passage is None:
        return await run()
    if not (await suspend(passage.open())).runs:
        try:
            return await suspend(passage.serve(awaited=True))
        except asyncio.CancelledError as error:
            passage.fail(error)
            raise
    gave_way: list[bool] = []
    if loop := running_loop():  # There is none under Trio.
        loop.call_soon(gave_way.append, True)
    try:
        with entered(passage.inside()):
            value = await run()
        if gave_way:
            await passage.gate.arrivals.take_turn()
    except BaseException as error:
        await suspend(passage.conclude(passage.failure(error), instant=not gave_way))
        raise
    await suspend(passage.conclude(passage.saved(value), instant=not gave_way))
    return value


class Decorated(Action[T]):
    """An action that `@tool` made, as against an adapter."""


class Requested(Action[T]):
    """An action of a plain function, which a model asked for or the settings name."""


def _passage(action: Action[T]) -> _ActionPassage[T] | None:
    scope = any_scope()
    if scope is None and action.kind != "internal" and (guard := any_guard()):
        guard.admit(action.name, _declared(action))
    if (
        scope is None
        or scope.muted
        or (isinstance(scope.within, _ActionPassage) and _same_step(scope.within.action, action))
    ):
        return None
    with scope.gate.shield():
        return _ActionPassage(scope, action)
    return None


def stands_in(stand_in: object) -> bool:
    """Whether the call in progress was held back, for this stand-in to answer. A framework still leads up to it."""
    scope = any_scope()
    tool = scope.within if scope else None
    is_held = isinstance(tool, _ActionPassage) and tool.route.stands_in
    return is_held and declarations.stand_in_of(cast("_ActionPassage[Any]", tool).action.function) is stand_in


def _declared(action: Action[Any]) -> Effect | None:
    return declarations.declared(action.name, action.function) or action.effect


def _same_step(outer: Action[Any], inner: Action[Any]) -> bool:
    """One call can cross several seams: a framework's, often twice, and then `@tool`."""
    if outer.kind != inner.kind or (isinstance(outer, Decorated) and isinstance(inner, Decorated)):
        return False
    if outer.function is not None and inner.function is not None:
        return outer.name == inner.name or _innermost(outer.function) is _innermost(inner.function)
    return outer.name == inner.name


def _innermost(function: Callable[..., Any]) -> object:
    return inspect.unwrap(getattr(function, "__func__", function))


class _ActionPassage(Passage, Generic[T]):
    """An action on its way through the gate."""

    def __init__(self, scope: Scope, action: Action[T]) -> None:
        request = Request(
            kind=action.kind,
            name=action.name,
            body=scope.gate.store(action.arguments, f"an argument of {action.name}"),
            effect=declarations.resolve(action.name, _declared(action), scope.gate.effects),
        )
        super().__init__(scope, request)
        self.action, self.function = action, action.function
        self.has_stand_in = action.has_stand_in or declarations.stand_in_of(action.function) is not None
        self._lane = scope.lane.branch(action.name)
        self._snapshot = Snapshot(action.inputs) if action.inputs else None
        if scope.gate.tool_calls is not None and not isinstance(action, Requested):
            scope.gate.tool_calls.served(action.name)

    def inside(self) -> Scope:
        if self.request.effect == "read":
            with self.gate.shield():
                self.gate.part(ToolSources).watch(self.request.name, self.function)
        return replace(self.scope, lane=self._lane, within=self)

    def saved(self, value: T) -> Result:
        try:
            answer = self.action.save(value)
        except Exception as error:
            raise_if_signalled(error)
            self.gate.recorder.note(f"the adapter cannot read what {self.action.name} returned ({error!r})")
            answer = Answer(value)
        return self._stored(answer)

    def conclude(self, result: Result | None, instant: bool = False) -> Waits[None]:
        """End a call that ran."""
        if result is None:
            return
        if self._snapshot is not None:
            with self.gate.shield():
                result = self._with_changes(result, self._snapshot)
        if (playback := playback_of(self.gate)) and not result.cancelled:
            playback.check_rerun(self, result)
            yield from self.turn("end")
        self.end(replace(result, instant=instant))

    def serve(self, awaited: bool = False) -> Waits[T]:
        """Answer without running."""
        result = self.route.result
        if result is None:
            answer = Answer(self._made_up())
            self.end(self._stored(answer))
            return self.action.restore(answer)
        if not result.instant:
            yield None
        from symrepl._engine.effects import browser  # Recording has no use for it.

        yield from self.gate.part(browser.Browsing).served(self, awaited)
        yield from self.turn("end")
        error = self.rebuild(result.raised)
        answer = Answer(self.rebuild(result.output), result.error, self.rebuild(result.detail))
        if self._snapshot is not None and answer.detail:
            both: Any = answer.detail if isinstance(answer.detail, dict) else {"changes": answer.detail, "own": None}
            self._snapshot.repeat(both["changes"])
            answer = replace(answer, detail=both["own"])
        self.end(result)
        if isinstance(error, BaseException):
            raise error
        return self.action.restore(answer)

    def _with_changes(self, result: Result, snapshot: Snapshot) -> Result:
        what = f"what {self.action.name} put into its arguments"
        changes = snapshot.changes(lambda: self.gate.recorder.note(f"{what} cannot be stored, so a replay lacks it"))
        stored = self.gate.store(changes, what)
        return replace(
            result, detail=(stored or None) if result.detail is None else {"changes": stored, "own": result.detail}
        )

    def _stored(self, answer: Answer) -> Result:
        what = f"the result of {self.action.name}"
        output, detail = self.gate.store(answer.output, what), self.gate.store(answer.detail, what)
        return Result(output=output, error=answer.error, detail=detail)

    def _made_up(self) -> object:
        """A made-up answer is text. Where the tool gave something else when recorded, it takes that shape."""
        text, playback = self.route.text or "", playback_of(self.gate)
        example = playback.answers.example_of(self) if playback else None
        if example is None or isinstance(example, str):
            return text
        if self.route.origin == "dry-run":
            return dry_run_object(text) if isinstance(example, dict) else text
        try:
            return json.loads(text) if isinstance(example, _JSON_TYPES) else _parsed_as(type(example), text)
        except (ValueError, TypeError):
            return text


def _parsed_as(kind: type, text: str) -> object:
    from pydantic import TypeAdapter

    return TypeAdapter(kind).validate_json(text)
