"""A predicate in words: what the run does, what a fork could be told, and what its owner could try."""

from typing import NamedTuple

from symrepl._insights.facts import ANY
from symrepl._insights.predicates import CHANNELS, VERSIONS, Condition, Predicate


class _Words(NamedTuple):
    """The templates for one kind of fact."""

    does: str
    lacks: str
    advice: str
    hint: str | None = None


_READ = "Read the quoted steps beside a passing run of the same task."
_KINDS = {
    "call": _Words(
        "calls `{subject}`",
        "never calls `{subject}`",
        "Check what `{subject}` does, and whether its description says when to use it.",
        "Do not call `{subject}` unless the task cannot be done without it.",
    ),
    "next": _Words(
        "calls `{second}` straight after `{first}`",
        "never calls `{second}` straight after `{first}`",
        "See what passing runs do between the two calls, and put that in the instructions.",
        "Do not call `{second}` straight after `{first}`. Check first what is still to be done.",
    ),
    "agent": _Words("involves {subject}", "never involves {subject}", "Check when work is handed to {subject}."),
    "change": _Words(
        "makes a change",
        "changes nothing",
        "Check each change against the rules before it is made, in the tool if possible.",
        "Before you change anything, check that the user asked for it and that the rules allow it.",
    ),
    "given": _Words(
        "gives `{tool}` the argument `{field}`",
        "leaves out its argument `{field}`",
        "Say in the description of `{tool}` when `{field}` is right, or remove it.",
        "When you call `{tool}`, leave out `{field}` unless the task needs it.",
    ),
    "argument": _Words(
        "calls `{tool}` with `{field}` {is}",
        "never calls `{tool}` with `{field}` {is}",
        "Check how `{tool}` treats `{field}` {is}; mend it, refuse it, or say in its description when it is right.",
        "When you call `{tool}`, do not use `{field}` {is} unless the task demands it.",
    ),
    "result": _Words(
        "gets `{field}` {is} from `{tool}`",
        "never gets `{field}` {is} from `{tool}`",
        "Say in the instructions what to do when `{tool}` gives `{field}` {is}.",
        "`{tool}` gave `{field}` {is}. Work out what that means for the task before you go on.",
    ),
    "error": _Words(
        "gets an error from {source}{detail}",
        "gets no error from {source}{detail}",
        "Mend the cause of the error, or have its text tell the agent what to do next.",
        "A tool gave an error. Read it, and put its cause right before you go on.",
    ),
    "empty": _Words(
        "finds nothing with `{subject}`",
        "always finds something with `{subject}`",
        "Have `{subject}` suggest what to try when it finds nothing.",
        "`{subject}` found nothing. Try other arguments before you answer.",
    ),
    "repeated": _Words(
        "repeats a call to `{subject}` unchanged",
        "repeats no call to `{subject}`",
        "See why the first answer of `{subject}` was not enough, and stop a repeated call in the program.",
        "Do not repeat a call to `{subject}`. Use the result that you have, or take another step.",
    ),
    "unconfirmed": _Words(
        "makes a change{through} with no yes from the user just before",
        "has the user's yes before each change{through}",
        "The instructions ask for a yes. Have the program refuse a change until the user has said yes.",
        "Before you change anything, tell the user exactly what you will do, and wait for a yes.",
    ),
    "symptom": _Words(
        "shows the symptom {subject}", "lacks the symptom {subject}", "Run `symrepl repair` on one of these runs."
    ),
    "raised": _Words("ends by raising “{rest}”", "does not raise “{rest}”", "Run `symrepl replay` on one to debug it."),
    "total": _Words(
        "takes {amount} {subject}",
        "does not take {amount} {subject}",
        "Look for where these runs leave the usual path.",
    ),
    "told": _Words(
        "has “{rest}” in its instructions", "lacks “{rest}” in its instructions", "Compare the two prompts."
    ),
    "asked": _Words(
        "has “{rest}” in its request", "lacks “{rest}” in its request", "Cover such requests in the instructions."
    ),
    "heard": _Words("hears “{rest}” from the user", "never hears “{rest}” from the user", _READ),
    "said": _Words("says “{rest}”", "never says “{rest}”", _READ),
    "sent": _Words("has “{rest}” in a tool call", "has “{rest}” in no tool call", _READ),
    "returned": _Words(
        "gets “{rest}” from a tool", "gets “{rest}” from no tool", "Say in the instructions what to do then."
    ),
    "input": _Words(
        "has {shape} in its request", "lacks {shape} in its request", "Try one such request, with and without it."
    ),
    "reason": _Words(
        "fails its check with “{rest}”", "does not fail with “{rest}”", "Run `symrepl diagnose` on one of them."
    ),
    "contrast": _Words("{parting}", "is not seen to be one that {parting}", "{remedy}"),
    "extracted": _Words("is a yes to “{rest}”", "is a no to “{rest}”", _READ),
    "code": _Words("matches the code", "does not match the code", _READ),
} | {
    kind: _Words(
        f"has the {kind} {{rest}}", f"lacks the {kind} {{rest}}", "Find what else changed with it: see --compare."
    )
    for kind in VERSIONS
}
_MISSING = {
    "call": (
        "Make `{subject}` a required step, in the instructions or in the program.",
        "Call `{subject}` before you go on.",
    ),
    "given": ("Make `{field}` a required argument of `{tool}`.", "When you call `{tool}`, give `{field}`."),
}
_ORDER = (
    "Require `{other}` before `{subject}`, in the instructions or in the tool itself.",
    "Call `{other}` first, and `{subject}` only after it.",
)
_PARTINGS = {
    "extra": (
        "makes a call to `{tool}` that passing runs of its task do without",
        "Have `{tool}` refuse what the rules forbid, or say in its description when it must not be called.",
    ),
    "missing": (
        "lacks a call to `{tool}` that every passing run of its task makes",
        "Read why the quoted runs ended without it, and say in the instructions when `{tool}` is due.",
    ),
    "changed": (
        "gives `{tool}` another `{field}` than passing runs of its task do",
        "Say in the description of `{tool}` how to choose `{field}`, or have the program work it out.",
    ),
}
_SYMPTOMS = {
    "dropped-result": "leaves a tool's result out of its answer",
    "failed-step": "has a failed step that it never mends",
    "ignored-error": "goes on as if an error had not happened",
    "repeated-answer": "says the same thing again",
    "repeated-call": "repeats a call with nothing new",
    "skipped-tool": "answers without the tool that the task needs",
    "unsupported-value": "uses a value that no input supports",
}


def title_of(predicate: Predicate) -> str:
    sentence = " and ".join(_clause(condition) for condition in sorted(predicate, key=lambda each: each.absent))
    return sentence[0].upper() + sentence[1:]


def remedy_of(predicate: Predicate) -> tuple[str, str | None]:
    """The advice and the hint, from the condition that is most in the agent's hands."""
    remedies = [(each.kind == "call" and not each.absent, *_remedy(each)) for each in predicate]
    _, advice, hint = min(remedies, key=lambda each: (each[2] is None, each[0]))
    return advice, hint


def _clause(condition: Condition) -> str:
    words, values = _KINDS[condition.kind], _values(condition)
    if condition.kind == "symptom" and not condition.absent and condition.subject in _SYMPTOMS:
        return _SYMPTOMS[condition.subject]
    clause = (words.lacks if condition.absent else words.does).format_map(values)
    if condition.kind in ("call", "change") and condition.at_least:
        clause += f" {condition.at_least:g} times or more"
    if other := condition.before or condition.without_earlier:
        calls = other.startswith("call:")
        what = f"`{values['other']}`" if calls else f"it {_clause(Condition(other))}"
        if condition.before:
            clause += f" before {what}"
        else:
            clause += f" without calling {what} first" if calls else f" unless {what} first"
    return clause


def _remedy(condition: Condition) -> tuple[str, str | None]:
    words = _KINDS[condition.kind]
    advice, hint = words.advice, words.hint
    if condition.absent:
        advice, hint = _MISSING.get(
            condition.kind, (advice if condition.kind in (*VERSIONS, *CHANNELS) else _READ, None)
        )
    elif condition.kind == "call" and (condition.before or condition.without_earlier or "").startswith("call:"):
        advice, hint = _ORDER
    elif condition.kind == "call" and condition.at_least:
        advice = "See why the earlier calls to `{subject}` were not enough."
        hint = "You have called `{subject}` already. Call it again only if the task needs that."
    values = _values(condition)
    return advice.format_map(values), hint and hint.format_map(values)


def _values(condition: Condition) -> dict[str, str]:
    subject, value = condition.subject, condition.value
    bounds = {"or more": condition.at_least, "or less": condition.at_most}
    amount = " and ".join(f"{number:.12g} {side}" for side, number in bounds.items() if number is not None)
    (tool, _, field), (first, _, second) = subject.partition("."), subject.partition(">")
    parting, remedy = (each.format(tool=tool, field=field) for each in _PARTINGS.get(value or "", ("differs", _READ)))
    rest = condition.fact.partition(":")[2]
    return {
        "parting": parting,
        "remedy": remedy,
        "shape": f"{rest} of {amount}" if amount else rest if " " in rest else f"“{rest}”",
        "subject": subject,
        "rest": rest,
        "tool": tool,
        "field": field,
        "first": first,
        "second": second,
        "amount": amount or "any",
        "is": f"of {amount}" if amount else "as a number" if value is None else f"= {value or '“”'}",
        "source": "a tool" if subject == ANY else f"`{subject}`",
        "through": "" if subject == ANY else f" with `{subject}`",
        "detail": f": “{value}”" if value else "",
        "other": (condition.before or condition.without_earlier or "").partition(":")[2],
    }
