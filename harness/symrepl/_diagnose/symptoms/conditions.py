"""Unresolved condition: an error, a timeout or an empty result that nothing made good."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from symrepl._diagnose.symptoms.events import CODE, NEVER_RETURNED, Event, Heard, Result, Turn, signature
from symrepl._diagnose.symptoms.next_call import Situation, situations
from symrepl._diagnose.symptoms.symptom import Symptom
from symrepl._diagnose.symptoms.text import quoted
from symrepl._trace import as_text

_RECOVERY = 12
"""Within how many events a success with other arguments counts as the failed call put right."""


def failed_steps(events: Sequence[Event]) -> Iterator[Symptom]:
    """A step whose failure stands."""
    for failure in unresolved(events):
        if failure.own_step and failure.error:
            yield Symptom(
                step=failure.step,
                category="unresolved-condition",
                rule="failed-step",
                evidence=f"{describe(failure)}, and no later step made that good.",
                instruction=retry(failure),
                confidence=0.5,
                quote=failure.error if failure.error in failure.text else "",
            )


def wrong_calls(events: Sequence[Event]) -> Iterator[Symptom]:
    """The call that caused such a failure, where the trace offers a better one."""
    failures = {failure.asked_at: failure for failure in unresolved(events) if failure.error}
    for turn, situation in situations(events):
        failure = failures.get(turn.step)
        if failure and turn.calls and (better := _better_call(failure, turn, situation)):
            yield Symptom(
                step=turn.step,
                category="unresolved-condition",
                rule="wrong-call",
                evidence=f"{describe(failure)}, after the call {quoted(_said(turn), 80)}.",
                instruction=better,
                confidence=0.7,
            )


def ignored_failures(events: Sequence[Event]) -> Iterator[Symptom]:
    """The turn that went on as if it had not failed."""
    last_heard = max((event.step for event in events if isinstance(event, Heard) and event.agent is None), default=0)
    for turn, situation, failure in _passed_over(events):
        if not turn.acts and (turn.step < last_heard or not turn.last):
            continue  # It spoke to someone who could still answer.
        yield Symptom(
            step=turn.step,
            category="unresolved-condition",
            rule="ignored-error" if failure.error else "ignored-empty-result",
            evidence=f"{describe(failure)}, and the agent went on with {quoted(_said(turn), 80)}.",
            instruction=retry(failure, turn, situation),
            confidence=(0.6 if turn.acts else 0.7) - (0 if failure.error else 0.25),
        )


def unresolved(events: Sequence[Event]) -> list[Result]:
    """The failed and empty results that no later result replaced."""
    standing = []
    succeeded: set[str] = set()
    next_success: dict[str, int] = {}
    next_good: dict[str | None, Result] = {}
    for at in reversed(range(len(events))):
        result = events[at]
        if isinstance(result, Turn) and result.inputs_known:
            # A failed model call has no arguments, and any later turn is its retry.
            next_success[f"turn of {result.agent}"] = at
        if not isinstance(result, Result):
            continue
        call = signature(result.name, result.arguments)
        if result.good:
            succeeded.add(call)
            next_success[result.name] = at
            next_good[result.agent] = result
            continue
        other = next_good.get(result.agent)
        rerouted = other is not None and (result.empty or other.arguments == result.arguments)
        retried = result.asked_at is None and result.arguments is None and f"turn of {result.agent}" in next_success
        corrected = next_success.get(result.name, len(events) + _RECOVERY) - at <= _RECOVERY
        if not (call in succeeded or corrected or rerouted or retried):
            standing.append(result)
    return standing[::-1]


def _passed_over(events: Sequence[Event]) -> Iterator[tuple[Turn, Situation, Result]]:
    """For each standing failure, its agent's first turn after it that does not try again."""
    failures = unresolved(events)[::-1]
    waiting: defaultdict[str | None, dict[str, Result]] = defaultdict(dict)
    last_try = {(event.agent, event.name): event.step for event in events if isinstance(event, Result)}
    for turn, situation in situations(events):
        while failures and failures[-1].step <= turn.step:
            failure = failures.pop()
            # A step that the program ran belongs to no agent: whoever speaks next is handed its result.
            waiting[turn.agent if failure.asked_at is None else failure.agent][failure.name] = failure
        tried = {call.name for call in turn.calls} or ({CODE} if turn.acts else set())
        for name in [name for name in waiting[turn.agent] if name not in tried]:
            # Another call on the way to a new try is not going on without the result.
            if not turn.calls or last_try.get((turn.agent, name), -1) <= turn.step:
                yield turn, situation, waiting[turn.agent].pop(name)


def describe(failure: Result) -> str:
    subject = "The code" if failure.name == CODE else f"`{failure.name}`"
    if failure.error == NEVER_RETURNED:
        return f"{subject} never returned"
    if failure.error:
        return f"{subject} failed with {quoted(failure.error)}"
    return f"{subject} found nothing ({quoted(failure.text)})"


def retry(failure: Result, turn: Turn | None = None, situation: Situation | None = None) -> str:
    """The instruction that deals with a failure."""
    if failure.name == CODE:
        return "Fix the code and run it again. Do not answer until it runs without an error."
    if failure.of_model:
        return "Keep the reply short and well formed."
    better = _better_call(failure, turn, situation) if turn and situation else None
    return better or (
        f"Call the tool `{failure.name}` again now, and correct its arguments if they were wrong. "
        "Do not answer until you have its result."
    )


def _better_call(failure: Result, turn: Turn, situation: Situation) -> str | None:
    """The instruction for another call than the failed one, where the trace offers its arguments."""
    tool = next((tool for tool in turn.tools if tool.name == failure.name), None)
    at_hand = situation.arguments(tool) if tool else {}
    if any(done.name == failure.name and done.arguments == at_hand for done in situation.results):
        at_hand = {}
    if tool and any(value not in as_text(failure.arguments) for value in at_hand.values()):
        return situation.call_now(tool)
    fit = situation.best_unused([other for other in turn.tools if other is not tool])
    # The failed tool was given what another one takes, or needs what another has yet to find.
    if fit and (not tool or (not at_hand and (fit.asked or fit.led) and situation.arguments(fit.tool))):
        return situation.call_now(fit.tool)
    return None


def _said(turn: Turn) -> str:
    return str(turn.calls[0]) if turn.calls else turn.text
