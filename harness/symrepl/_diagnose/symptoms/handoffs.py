"""What gets lost on the way: a constraint between two agents, or a result before the answer."""

import re
from collections.abc import Iterator, Sequence

from symrepl._diagnose.symptoms.events import CODE, Event, Heard, Result, Turn
from symrepl._diagnose.symptoms.next_call import situations
from symrepl._diagnose.symptoms.symptom import Symptom
from symrepl._diagnose.symptoms.text import quoted, words
from symrepl._diagnose.symptoms.values import supported_by
from symrepl._trace import as_text

_CONSTRAINT = re.compile(
    r"\b(?:must|only|never|not|no|without|except|excluding|under|over|below|above|before|after"
    r"|at (?:most|least))"
    r"(?: (?!and\b|but\b)[^\s,;!?]*[^\s,;!?.]){1,4}",
    re.IGNORECASE,
)
_KEY = re.compile(r"""["'][\w ]+["']\s*:""")
_STATUS = words("okay done success successful successfully true false null none complete completed sent saved")
_SHORT_RESULT = 200


def dropped_constraints(events: Sequence[Event]) -> Iterator[Symptom]:
    """An agent passes the task on in its own words, and whoever takes over never hears of a limit in it."""
    if not events or not isinstance(task := events[0], Heard):
        return
    asked = words(task.text)
    limits = {match[0]: _terms(match[0].partition(" ")[2]) for match in _CONSTRAINT.finditer(task.text)}
    for turn, passed_on, heard in _handoffs(events) if limits else ():
        restates = len(asked & words(passed_on)) >= len(asked) / 3
        lost = next((limit for limit, terms in limits.items() if terms and not terms & heard), None)
        if restates and lost:
            yield Symptom(
                step=turn.step,
                category="constraint-violation",
                rule="dropped-constraint",
                evidence=f"The task says {quoted(lost)}, but the agent passed on {quoted(passed_on)}.",
                instruction=f"When you pass the task on, keep these words in it: {quoted(lost)}.",
                confidence=0.6,
            )
            return


def _handoffs(events: Sequence[Event]) -> Iterator[tuple[Turn, str, set[str]]]:
    """A turn that is quoted to an agent new to the run, the quoted text, and all that the agent was told."""
    spoke: set[str | None] = set()
    has_results: set[str | None] = set()
    told: list[str] = []
    sender: Turn | None = None
    for event in events[1:]:
        if isinstance(event, Heard):
            told.append(event.text)
        elif isinstance(event, Result):
            has_results.add(event.agent)
        elif isinstance(event, Turn):
            # An agent that has results, or skipped its tools, passes on findings and not the task.
            plans = sender and sender.agent not in has_results and (sender.calls or not sender.tools)
            if sender and plans and event.agent not in spoke:
                brief = "\n".join(told)
                if passed_on := max((text for text in _outputs(sender) if text in brief), key=len, default=""):
                    yield sender, passed_on, _terms(brief)
            spoke.add(event.agent)
            sender, told = event, []


def _outputs(turn: Turn) -> list[str]:
    arguments = [call.arguments for call in turn.calls if isinstance(call.arguments, dict)]
    return [turn.text.strip(), *(as_text(value) for given in arguments for value in given.values())]


def dropped_results(events: Sequence[Event]) -> Iterator[Symptom]:
    """An agent's last word holds nothing of the short result that the run ended on."""
    last = next((event for event in reversed(events) if isinstance(event, Result) and event.own_step), None)
    if not last or not last.good or last.changes or last.name == CODE or len(last.text) > _SHORT_RESULT:
        return
    given = _terms(events[0].text) | _terms(f"{last.name} {as_text(last.arguments)}")
    news = _terms(_KEY.sub(" ", last.text)) - given - _STATUS
    for turn, situation in situations(events) if news else ():
        own = last in situation.results
        if turn.step > last.step and turn.last and not turn.calls and not news & _terms(turn.text):
            fit = situation.best_unused(turn.tools)
            relayed = turn.agent != last.agent and news & _terms(situation.request)
            # Where the result is an argument for another tool, the fault is in not calling that.
            if (own and not (fit and fit.led)) or relayed:
                source = f"the result of `{last.name}`" if own else "the message that you were given"
                yield Symptom(
                    step=turn.step,
                    category="plan-action-mismatch",
                    rule="dropped-result",
                    evidence=f"The reply {quoted(turn.text, 80)} has nothing of what `{last.name}` returned.",
                    instruction=f"Answer from {source}. Copy its names and numbers exactly.",
                    confidence=0.55,
                )


def _terms(text: str) -> set[str]:
    return words(text) | supported_by(text) - {""}
