"""Constraint violation: tool calls that the tool cannot take."""

import difflib
import re
from collections.abc import Iterator, Sequence

from symrepl._diagnose.symptoms.events import Event, Turn
from symrepl._diagnose.symptoms.next_call import Situation, properties, required, situations
from symrepl._diagnose.symptoms.symptom import Symptom
from symrepl._diagnose.symptoms.text import quoted
from symrepl._trace import Json, ToolCall, ToolSpec, as_text

_TYPES: dict[str, type | tuple[type, ...]] = {
    "string": str,
    "integer": int,
    "number": (int, float),
    "boolean": bool,
    "array": list,
    "object": dict,
}
_CALL_MARKUP = re.compile(
    r"""<(?:tool_call|function_call|function=|invoke\b)|["']name["']:[^{}]{1,80}["']arguments["']:"""
)


def bad_calls(events: Sequence[Event]) -> Iterator[Symptom]:
    """A call to a tool that was not offered, or with arguments that break its schema."""
    for turn, situation in situations(events):
        offered = {tool.name: tool for tool in turn.tools}
        for call in turn.calls if offered else ():
            if call.name not in offered:
                yield _unknown(turn, call, situation)
            elif fault := _schema_fault(call.arguments, tool := offered[call.name]):
                names = ", ".join(f"`{name}`" for name in required(tool))
                yield Symptom(
                    step=turn.step,
                    category="constraint-violation",
                    rule="bad-arguments",
                    evidence=f"In the call {quoted(str(call))}, {fault}.",
                    instruction=situation.call_now(tool) + (f" It needs {names}." if names else ""),
                    confidence=0.9,
                    quote=str(call),
                )


def calls_as_text(events: Sequence[Event]) -> Iterator[Symptom]:
    """A call written into the reply, where nothing runs it."""
    for turn, situation in situations(events):
        if turn.calls or not turn.tools:
            continue
        markup = _CALL_MARKUP.search(turn.text)
        named = [tool for tool in turn.tools if tool.name in turn.text]
        written = [tool for tool in named if markup or re.search(rf"\b{re.escape(tool.name)}\s?[({{]", turn.text)]
        fit = situation.best_unused(turn.tools) if markup and not written else None
        if tool := written[0] if written else fit.tool if fit else None:
            quote = turn.text[markup.start() if markup else turn.text.index(tool.name) :][:160]
            yield Symptom(
                step=turn.step,
                category="constraint-violation",
                rule="call-as-text",
                evidence=f"The reply has a tool call as text, so nothing ran: {quoted(quote)}.",
                instruction=situation.call_now(tool),
                confidence=0.9 if markup or tool.name not in situation.used else 0.4,
                quote=quote,
            )


def _unknown(turn: Turn, call: ToolCall, situation: Situation) -> Symptom:
    offered = {tool.name: tool for tool in turn.tools}
    unused = [name for name in offered if name not in situation.used]
    close = difflib.get_close_matches(call.name, unused, n=1, cutoff=0.75)
    fit = situation.best_unused(turn.tools)
    tool = offered[close[0]] if close else fit.tool if fit else None
    return Symptom(
        step=turn.step,
        category="constraint-violation",
        rule="unknown-tool",
        evidence=f"The call {quoted(str(call))} names a tool that was not offered.",
        instruction=situation.call_now(tool) if tool else "Call no more tools. Answer from the results you have.",
        confidence=0.95,
        quote=str(call),
    )


def _schema_fault(arguments: Json, tool: ToolSpec) -> str | None:
    """What is wrong with the top level of the arguments, where models' mistakes gather."""
    if not isinstance(tool.parameters, dict):
        return None
    if not isinstance(arguments := arguments or {}, dict):
        return "the arguments are not a JSON object"
    known = properties(tool.parameters)
    if missing := [name for name in required(tool) if name not in arguments]:
        return f"`{missing[0]}` is missing"
    for name, value in arguments.items():
        if name not in known and known and not tool.parameters.get("additionalProperties"):
            return f"`{name}` is not a parameter"
        if fault := _value_fault(value, known.get(name)):
            return f"`{name}` {fault}"
    return None


def _value_fault(value: Json, schema: Json) -> str | None:
    if not isinstance(schema, dict) or value is None:
        return None
    if isinstance(choices := schema.get("enum"), list) and value not in choices:
        return f"is not one of {as_text(choices)}"
    kind = schema.get("type")
    whole = kind == "integer" and isinstance(value, float) and value.is_integer()
    if isinstance(kind, str) and not whole and not isinstance(value, _TYPES.get(kind, object)):
        return f"is not of type {kind}"
    return None
