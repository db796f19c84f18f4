"""Interventions: what a fork changes at its anchor. A new kind of change is one subclass of `Change` in this file."""

import copy
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import ClassVar, Self

from symrepl._base.errors import SymreplError
from symrepl._base.terms import Json, Parent
from symrepl._bundle.patterns import PLACEHOLDER
from symrepl._bundle.reader import Call
from symrepl._bundle.tracing import read_reply
from symrepl._providers import ModelRequest, Provider, provider_named
from symrepl._trace import Message, ToolCall, Trace

Body = dict[str, Json]
Edits = Mapping[str, Json] | Callable[[Body], Body]
"""Fields that take the place of the request's own, where None removes one; or a function from request to request."""


@dataclass(frozen=True)
class Change:
    """One thing that a fork does differently. It is its `name` and a text, so it reaches any worker and any bundle.

    A kind either overrides `rewrite`, to change what the model is asked, or `answer`, to answer in the step's place.
    """

    text: str
    name: ClassVar[str]
    """Stored in bundles, so it never changes."""
    noun: ClassVar[str]
    """For people, such as "a hint"."""
    lasts: ClassVar[bool] = False
    """It holds for every model call from the anchor on, and not only for the anchor and the SDK's retries of it."""

    def check(self, step: Call) -> None:
        """Raise `SymreplError` where it does not fit this anchor. Nothing has been spent yet."""
        if (kind := step.begin.request.kind) != "model" and not self.lasts:
            raise SymreplError(
                f"That step is a {kind} step, and only a model takes {self.noun}. Use --output, or another step."
            )

    def rewrite(self, request: ModelRequest, provider: Provider) -> ModelRequest:
        return request

    def answer(self) -> str | None:
        return None

    def restored(self, as_now: Callable[[Json], Json]) -> Self:
        """For a kind that quotes the bundle: with today's secrets and paths in place of the recorded ones."""
        return self


class Model(Change):
    """Another model of the program's provider."""

    name, noun, lasts = "model", "another model", True

    def rewrite(self, request: ModelRequest, provider: Provider) -> ModelRequest:
        return provider.set_model(request, self.text)


class Edit(Change):
    """Fields that take the place of the request's own, as JSON. Null removes one."""

    name, noun = "edit", "an edit"

    @classmethod
    def of(cls, request: Body, edits: Edits) -> Self:
        """With only the fields that differ."""
        wanted = edits(copy.deepcopy(request)) if callable(edits) else edits
        if not isinstance(wanted, Mapping):
            raise SymreplError(
                'An edit must give a JSON object with the request\'s fields, such as {"temperature": 0}.'
            )
        wanted = {**dict.fromkeys(request), **wanted} if callable(edits) else wanted
        fields = {name: value for name, value in wanted.items() if value != request.get(name)}
        if not fields:
            raise SymreplError("The edit changes nothing. To resample the step, leave --edit out.")
        if "stream" in fields:
            raise SymreplError("An edit cannot change `stream`: the program would not be able to read the answer.")
        try:
            return cls(json.dumps(fields, ensure_ascii=False, allow_nan=False))
        except (TypeError, ValueError) as error:
            raise SymreplError(f"The edited request is not JSON: {error}.") from None

    def rewrite(self, request: ModelRequest, provider: Provider) -> ModelRequest:
        fields = json.loads(self.text)
        body = {
            name: value for name, value in (request.body | fields).items() if value is not None or name not in fields
        }
        return request._replace(body=body)

    def restored(self, as_now: Callable[[Json], Json]) -> Self:
        return type(self)(json.dumps(as_now(json.loads(self.text))))


class Hint(Change):
    """Guidance, at the end of the request."""

    name, noun = "hint", "a hint"

    def check(self, step: Call) -> None:
        if not self.text.strip():
            raise SymreplError("The hint is empty. To resample the step, leave --hint out.")
        super().check(step)

    def rewrite(self, request: ModelRequest, provider: Provider) -> ModelRequest:
        return request._replace(body=provider.add_hint(request.body, self.text))


class RequireTool(Change):
    """A tool that the model must call, through the API and not as text. With commas, one for each reply in turn."""

    name, noun = "require_tool", "a required tool call"

    @property
    def tools(self) -> list[str]:
        return [name.strip() for name in self.text.split(",")]

    def check(self, step: Call) -> None:
        super().check(step)
        provider = provider_named(step.request.name)
        offered = [tool.name for tool in provider.read_tools(step.request.body)]
        if unknown := [name for name in self.tools if name not in offered]:
            tools = f"Choose from {', '.join(offered)}." if offered else "It was offered none."
            raise SymreplError(f"Step {step.step} has no tool {unknown[0]!r}. {tools}")
        provider.require_tool(step.request.body, self.tools[0])  # Not every API can.

    def rewrite(self, request: ModelRequest, provider: Provider) -> ModelRequest:
        return request._replace(body=provider.require_tool(request.body, self.tools[0]))


class CallingAnswer(str):
    """An answer that calls tools. As text, it is how a person reads it."""

    reply: Message


class Arguments(Change):
    """The step's recorded reply, with other arguments in one of its tool calls, as JSON."""

    name, noun = "arguments", "edited arguments"

    @classmethod
    def of(cls, step: Call, fields: str, tool: str = "") -> Self:
        """`fields` is a JSON object, where null removes one. They go to the first call that has most of them."""
        try:
            wanted = json.loads(fields)
        except (ValueError, RecursionError):
            wanted = None
        if not isinstance(wanted, dict):
            raise SymreplError('The arguments must be a JSON object, such as {"order": "1187"}.')
        is_model = step.request.kind == "model" and step.request.target is not None
        reply = (
            read_reply(provider_named(step.request.name), step.end.result).message if is_model and step.end else None
        )
        fitting = [call for call in reply.tool_calls if tool in ("", call.name)] if reply else []
        if reply is None or not fitting:
            raise SymreplError(f"Step {step.step} asked for no such tool call. Name the model step that did.")
        old = max(fitting, key=lambda call: len(_fields(call).keys() & wanted.keys()))
        merged = _fields(old) | wanted
        new = replace(old, arguments={key: merged[key] for key in merged if wanted.get(key, True) is not None})
        if new == old:
            raise SymreplError("The call has these arguments already.")
        calls = [asdict(new if call is old else call) for call in reply.tool_calls]
        if PLACEHOLDER.search(text := json.dumps({"text": reply.text, "calls": calls}, ensure_ascii=False)):
            raise SymreplError(f"The reply of step {step.step} holds a secret, so it cannot be edited. Use --hint.")
        return cls(text)

    def answer(self) -> CallingAnswer:
        said = json.loads(self.text)
        reply = Message("assistant", said["text"], tool_calls=tuple(ToolCall(**call) for call in said["calls"]))
        answer = CallingAnswer(reply)
        answer.reply = reply
        return answer


def _fields(call: ToolCall) -> Body:
    return call.arguments if isinstance(call.arguments, dict) else {}


class Output(Change):
    """Another answer for a step of any kind."""

    name, noun = "output", "an output"

    def check(self, step: Call) -> None:
        """Plain words may stand for any answer, but what begins like JSON was meant as JSON."""
        recorded = step.end.result.output if step.end and step.begin.request.kind != "model" else None
        if self.text.lstrip()[:1] in ("{", "[") and isinstance(recorded, dict | list):
            try:
                json.loads(self.text)
            except ValueError as error:
                raise SymreplError(f"Step {step.step} gave data, and --output is not valid JSON: {error}.") from None

    def answer(self) -> str:
        return self.text


def changes_of(texts: Mapping[str, str]) -> list[Change]:
    """In the order of their classes, in which they are applied."""
    kinds = {kind.name: kind for kind in Change.__subclasses__()}
    if unknown := texts.keys() - kinds.keys():
        raise SymreplError(f"This symrepl knows no intervention {min(unknown)!r}. Run the same version everywhere.")
    return [kind(texts[name]) for name, kind in kinds.items() if name in texts]


def after_reply(changes: Sequence[Change]) -> list[Change]:
    """What is left once the anchor is answered: all that lasts, and any further required calls with their hint."""
    due = [
        RequireTool(",".join(each.tools[1:])) for each in changes if isinstance(each, RequireTool) and each.tools[1:]
    ]
    return [each for each in changes if each.lasts or (due and isinstance(each, Hint))] + due


def unmade_call(fork: Trace) -> str | None:
    """Says so where a fork's model did not make a call that was required: some servers ignore the requirement."""
    texts = dict(fork.parent.changes) if fork.parent else {}
    if not fork.parent or RequireTool.name not in texts:
        return None
    steps = fork.steps[fork.parent.at :]
    replies = (step.reply for step in steps if step.reply and step.kind == "model" and step.agent == steps[0].agent)
    for tool, reply in zip(RequireTool(texts[RequireTool.name]).tools, replies, strict=False):
        if all(call.name != tool for call in reply.tool_calls):
            return f"the model did not call `{tool}` though that was required; its server may ignore `tool_choice`"
    return None


def parent_of(run: str, anchor: int | None, texts: Mapping[str, str]) -> Parent:
    """As a bundle stores it: four kinds have a field of their own."""
    others = dict(texts)
    hint, output, model, edit = (others.pop(kind.name, None) for kind in (Hint, Output, Model, Edit))
    return Parent(id=run, at=anchor, hint=hint, output=output, model=model, edit=edit, changes=tuple(others.items()))


@dataclass(frozen=True, kw_only=True)
class Intervention:
    """An anchor, and what a fork changes there. With no change, the step is resampled."""

    step: int
    hint: str | None = None
    output: str | None = None
    others: tuple[tuple[str, str], ...] = ()
    """The name and text of each further change."""

    @classmethod
    def of(cls, step: int, **texts: str | None) -> Self:
        """Each keyword is a kind's name."""
        hint, output = texts.pop(Hint.name, None), texts.pop(Output.name, None)
        others = tuple((name, text) for name, text in sorted(texts.items()) if text is not None)
        return cls(step=step, hint=hint, output=output, others=others)

    @property
    def texts(self) -> dict[str, str]:
        given = (Hint.name, self.hint), (Output.name, self.output), *self.others
        return {name: text for name, text in given if text is not None}

    @property
    def changes(self) -> list[Change]:
        return changes_of(self.texts)

    @property
    def required_tools(self) -> list[str]:
        return [tool for change in self.changes if isinstance(change, RequireTool) for tool in change.tools]

    def with_change(self, change: Change) -> Self:
        return self.of(self.step, **self.texts | {change.name: change.text})

    def as_resample(self) -> Self:
        return self.of(self.step)

    def check(self, step: Call) -> None:
        at_anchor = sorted(
            (each for each in self.changes if not each.lasts), key=lambda each: each.answer() is not None
        )
        if len(at_anchor) > 1 and (last := at_anchor[-1]).answer() is not None:
            raise SymreplError(
                f"Give {at_anchor[0].noun} or {last.noun}, not both: one asks the model again, and one answers for it."
            )
        for change in self.changes:
            change.check(step)
