"""Stalled progress: doing or saying the same thing again, with nothing new to show for it."""

import re
from collections.abc import Iterator, Sequence

from symrepl._diagnose.symptoms.events import Event, Result, Turn, signature
from symrepl._diagnose.symptoms.next_call import situations
from symrepl._diagnose.symptoms.symptom import Symptom
from symrepl._diagnose.symptoms.text import quoted

_URL = re.compile(r"https?://(?:www\.)?([^\s\"'<>)\]#]+)(?:#[^\s\"']*)?")
_SHORTEST_ANSWER = 20
"""Shorter turns, such as "OK", recur in any healthy conversation."""


def repeated_calls(events: Sequence[Event]) -> Iterator[Symptom]:
    """The same call or URL again, with the same result. A poll or a retry that works is progress."""
    gave: dict[tuple[str | None, str], Result] = {}
    repeats: dict[int, tuple[Result, Result]] = {}
    for result in events:
        if isinstance(result, Result) and result.asked_at is not None and result.arguments is not None:
            key = (result.agent, _action(result))
            before = gave.get(key)
            if before and (before.text, before.error) == (result.text, result.error):
                repeats[result.asked_at] = (before, result)
            else:
                gave[key] = result
    for turn, situation in situations(events):
        if turn.step in repeats:
            before, again = repeats[turn.step]
            call = next((str(call) for call in turn.calls if call.name == again.name), turn.text)
            advance = situation.fitting_call(turn.tools) or "Use the result that you already have."
            advance = "Change the arguments or use another tool." if again.error else advance
            yield Symptom(
                step=turn.step,
                category="stalled-progress",
                rule="repeated-call",
                evidence=f"The call {quoted(call)} repeats step {before.asked_at} and gives the same result.",
                instruction=f"Do not repeat that call to `{again.name}`. {advance}",
                confidence=0.75 if again.error else 0.6,
                quote=call,
            )


def repeated_answers(events: Sequence[Event]) -> Iterator[Symptom]:
    """An agent says again, word for word, what it said before."""
    said: dict[tuple[str | None, str], int] = {}
    for event in events:
        if isinstance(event, Turn) and not event.calls and len(event.text) >= _SHORTEST_ANSWER:
            first = said.setdefault((event.agent, " ".join(event.text.lower().split())), event.step)
            if first != event.step:
                yield Symptom(
                    step=event.step,
                    category="stalled-progress",
                    rule="repeated-answer",
                    evidence=f"The agent repeats step {first} word for word: {quoted(event.text)}.",
                    instruction="Do not repeat your earlier message. Take a different step towards the task.",
                    confidence=0.5,
                )


def _action(result: Result) -> str:
    """A call without the differences that change nothing: key order, and a URL's scheme and fragment."""
    call = signature(result.name, result.arguments)
    return _URL.sub(lambda url: url[1].rstrip("/"), call)
