"""Finding the model and tool calls in a tree of spans."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from symrepl._formats import conventions
from symrepl._formats.spans import Span
from symrepl._formats.values import agent_name, word
from symrepl._trace import Message, Step

_FILLED_FROM_WRAPPER = ("arguments", "output", "error", "tools", "reply", "stop_reason", "usage")


@dataclass(slots=True, eq=False)
class Call:
    span: Span
    agent: str | None
    step: Step
    prompt: tuple[Message, ...] = ()
    call_id: str = ""
    inner: list["Call"] = field(default_factory=list)
    """The same call as lower layers saw it; several where they retried or looped."""

    def complete_from(self, other: "Call") -> None:
        missing = (name for name in _FILLED_FROM_WRAPPER if getattr(self.step, name) in (None, ()))
        self.step = replace(self.step, **{name: getattr(other.step, name) for name in missing})
        self.prompt = self.prompt or other.prompt
        self.call_id = self.call_id or other.call_id


@dataclass(frozen=True, slots=True)
class _Scope:
    """What a span inherits from those above it."""

    agent: str = ""
    node: str = ""
    wrapper: Call | None = None


def in_tree_order(spans: Sequence[Span]) -> list[Span]:
    """Parents before children. Spans whose parent is missing, or is their own descendant, are roots."""
    ids = {span.id for span in spans}
    by_start = sorted(spans, key=lambda span: span.started or 0)
    children = defaultdict(list)
    for span in by_start:
        children[span.parent].append(span)
    ordered: dict[int, Span] = {}
    for root in sorted(by_start, key=lambda span: span.parent in ids):
        stack = [root]
        while stack:
            span = stack.pop()
            if id(span) not in ordered:
                ordered[id(span)] = span
                stack += reversed(children.pop(span.id, []) if span.id else [])
    return list(ordered.values())


def without_evaluators(spans: Sequence[Span]) -> list[Span]:
    """What grades a run is no part of it, and is often shown the expected answer. For spans in tree order."""
    kept, grading = [], set[str]()
    for span in spans:
        if conventions.kind_of(span) == "evaluator" or (span.parent and span.parent in grading):
            grading.add(span.id)
        else:
            kept.append(span)
    return kept


def find_calls(spans: Sequence[Span]) -> list[Call]:
    """One for each model or tool call, in start order, from spans in tree order."""
    calls = list(_calls(spans))
    for call in calls:
        if len(call.inner) == 1:
            call.inner[0].complete_from(call)
    innermost = sorted((call for call in calls if not call.inner), key=lambda call: call.span.started or 0)
    return list(_without_twins(innermost))


def _calls(spans: Sequence[Span]) -> Iterator[Call]:
    kinds = [conventions.kind_of(span) for span in spans]
    models = {at: conventions.model_step(span) for at, span in enumerate(spans) if kinds[at] == "model"}
    # Older callbacks mark no tools: a span that bears the name of a tool that a model asked for is its run.
    unmarked_tools = {call.name for step in models.values() if step.reply for call in step.reply.tool_calls}
    unmarked_tools -= {conventions.tool_name(span) for at, span in enumerate(spans) if kinds[at] == "tool"}
    scopes: dict[str, _Scope] = {}
    for at, (span, kind) in enumerate(zip(spans, kinds, strict=True)):
        above = scopes.get(span.parent, _Scope()) if span.parent else _Scope()
        scope = _Scope(
            conventions.agent_of(span, kind) or above.agent,
            conventions.graph_node_of(span) or above.node,
            None if kind == "agent" else above.wrapper,
        )
        service = "" if span.service.startswith("unknown_service") else span.service
        agent = agent_name(scope.agent or scope.node or service) or None
        call = None
        if kind == "model":
            call = Call(span, agent, models[at], conventions.prompt_of(span))
        elif kind == "tool" or (kind == "unmarked" and span.name and span.name in unmarked_tools):
            call = Call(span, agent, conventions.tool_step(span), call_id=conventions.call_id_of(span))
        if call and scope.wrapper and _wraps(scope.wrapper, call):
            scope.wrapper.inner.append(call)
        scopes[span.id] = replace(scope, wrapper=call or scope.wrapper)
        if call:
            yield call


def _wraps(outer: Call, inner: Call) -> bool:
    if outer.step.kind != inner.step.kind:
        return False
    if inner.step.kind == "model":
        return True
    if outer.call_id and inner.call_id:
        return outer.call_id == inner.call_id
    return outer.step.name == inner.step.name


def _without_twins(calls: Sequence[Call]) -> Iterator[Call]:
    """Two instrumentations may each give one model call a span, side by side."""
    seen: dict[str, Call] = {}
    for call in calls:
        response_id = word(call.span.attributes.get("gen_ai.response.id")) if call.step.kind == "model" else ""
        twin = seen.get(response_id) if response_id else None
        if twin and (call.span.started or 0) < (twin.span.ended or 0):
            twin.complete_from(call)
        else:
            seen[response_id] = call
            yield call
