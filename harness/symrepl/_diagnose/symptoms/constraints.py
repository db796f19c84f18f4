"""Constraint violation: a turn that is not what the agent is able to give."""

from collections.abc import Iterator, Sequence

from symrepl._diagnose.symptoms.events import Event
from symrepl._diagnose.symptoms.next_call import properties, required, situations
from symrepl._diagnose.symptoms.symptom import Symptom
from symrepl._diagnose.symptoms.text import quoted
from symrepl._trace import Json, ToolSpec, as_text

_TYPES: dict[str, type | tuple[type, ...]] = {
    "string": str,
    "integer": int,
    "number": (int, float),
    "boolean": bool,
    "array": list,
    "object": dict,
}
_CUT_OFF = frozenset({"length", "max_tokens", "max_output_tokens", "model_context_window_exceeded"})


def bad_arguments(events: Sequence[Event]) -> Iterator[Symptom]:
    """A call whose arguments break its tool's schema."""
    for turn, situation in situations(events):
        offered = {tool.name: tool for tool in turn.tools} if turn.calls else {}
        for call in turn.calls:
            if (tool := offered.get(call.name)) and (fault := _schema_fault(call.arguments, tool)):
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


def cut_off_replies(events: Sequence[Event]) -> Iterator[Symptom]:
    """A reply that ran into the token limit."""
    for turn, situation in situations(events):
        if (turn.stop_reason or "").lower() in _CUT_OFF:
            yield Symptom(
                step=turn.step,
                category="constraint-violation",
                rule="cut-off",
                evidence=f"The reply was cut off at the token limit, after {quoted(turn.text[-60:])}.",
                instruction=situation.fitting_call(turn.tools)
                or "Give a short, complete reply. Do not repeat yourself.",
                confidence=0.7,
                quote=turn.text[-60:],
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
