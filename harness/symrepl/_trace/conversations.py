"""The runs of one conversation, as one run."""

import itertools
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from symrepl._base.terms import Json, Outcome, as_text
from symrepl._trace.messages import Message, Prompts
from symrepl._trace.model import Step, Trace

FORMAT = "conversation"
WORST_FIRST: tuple[Outcome, ...] = ("failed", "incomplete", "unknown", "passed")
_DISTINCT = 12
"""A shorter text may stand in another by chance."""
_QUOTED = 60


@dataclass(frozen=True, kw_only=True)
class Turn:
    """One run of a conversation."""

    trace: Trace = field(repr=False)
    first_step: int
    """The number that its step 0 has in the conversation."""
    user: str
    """What the user said."""
    lost_before: tuple[str, ...] = ()
    """What the user said in turns that this one remembers, and that no run here holds."""


@dataclass(frozen=True, kw_only=True)
class Conversation:
    """The runs that share a conversation's id, in order."""

    id: str
    turns: tuple[Turn, ...]
    keeps_failures_only: bool = False

    @property
    def notes(self) -> tuple[str, ...]:
        cause = (
            'It was recorded with keep="failures", which deletes each turn that passed; use keep="all".'
            if self.keeps_failures_only
            else "Its bundle was deleted, was not sampled, or lies in another folder; name that folder too."
        )
        lost = tuple(
            f"A turn of the conversation {self.id} is lost: {turn.trace.id} remembers the user saying "
            f"{said[:_QUOTED]!r}, and no run here holds that turn. {cause}"
            for turn in self.turns
            for said in turn.lost_before
        )
        return lost or (f"The conversation {self.id} may lack turns. {cause}",) * self.keeps_failures_only

    def turn_at(self, step: int) -> int:
        return max(at for at, turn in enumerate(self.turns) if turn.first_step <= step)

    def as_run(self) -> Trace:
        """Steps count on through the turns. It has failed if any turn has."""
        traces = [turn.trace for turn in self.turns]
        worst = min(traces, key=lambda trace: WORST_FIRST.index(trace.outcome))
        return replace(
            traces[-1],
            id=self.id,
            format=FORMAT,
            steps=tuple(self._steps()),
            task="\n".join(turn.user for turn in self.turns),
            outcome=worst.outcome,
            reason=worst.reason,
            opinion=worst.opinion,
            started=traces[0].started,
            tags=tuple(dict.fromkeys(tag for trace in traces for tag in trace.tags)),
            notes=(*self.notes, *dict.fromkeys(note for trace in traces for note in trace.notes)),
        )

    def _steps(self) -> Iterator[Step]:
        prompts, start = Prompts(), self.turns[0].trace.started or 0
        for turn in self.turns:
            later = (turn.trace.started or start) - start
            for step in turn.trace.steps:
                prompt, new = (None, ()) if step.prompt is None else prompts.add(step.prompt)
                yield replace(
                    step,
                    index=turn.first_step + step.index,
                    prompt=prompt,
                    new_messages=new,
                    started=None if step.started is None else step.started + later,
                    ended=None if step.ended is None else step.ended + later,
                )


def by_conversation(traces: Iterable[Trace]) -> dict[tuple[str, ...], list[Trace]]:
    """Each conversation's runs in order, under a key that begins with its id. A run that is given twice counts once."""
    groups: defaultdict[tuple[str, ...], dict[object, Trace]] = defaultdict(dict)
    for trace in traces:
        content = (trace.id, hash(tuple(step.text for step in trace.steps)))
        key = (trace.conversation_id,) if trace.conversation_id else (trace.id, str(content[1]))
        groups[key].setdefault(content, trace)
    return {key: sorted(runs.values(), key=lambda run: run.started or 0) for key, runs in groups.items()}


def turns_of(runs: Sequence[tuple[Trace, Json]]) -> tuple[Turn, ...]:
    """Each run comes with its arguments."""
    turns: list[Turn] = []
    known: set[str] = set()
    for trace, arguments in runs:
        prompt = opening(trace)
        given = [
            *texts_in(arguments),
            *(text for step in trace.steps if not step.prompt for text in texts_in(step.output)),
        ]
        lost = []
        for asked, answer in exchanges(prompt):
            # Examples in a prompt look like turns too, but they come from the code, and are there from the start.
            is_history = bool(turns) or any(holds(text, answer) for text in given)
            if is_history and not any(holds(text, answer) or holds(answer, text) for text in known):
                lost.append(asked)
            known.add(answer)
        known.update(filter(None, (step.reply.text.strip() for step in trace.steps if step.reply)))
        known.update(text.strip() for text in texts_in(trace.result) if text.strip())
        first = turns[-1].first_step + len(turns[-1].trace.steps) if turns else 0
        turns.append(Turn(trace=trace, first_step=first, user=_said(trace, prompt, arguments), lost_before=tuple(lost)))
    return tuple(turns)


def user_turns(trace: Trace) -> list[tuple[int, str]]:
    """What the user said after the first answer within one run, each with the first step that was shown it.

    A turn is a person's answer to the program, or a user's message that follows an agent's own reply in that
    agent's prompt. What another agent or a tool wrote there is not the user's.
    """
    turns: dict[object, tuple[int, str]] = {}
    replies: set[str] = set()
    for at, step in enumerate(trace.steps):
        is_users = step.kind == "message" and step.reply and step.reply.role == "user" and replies
        if is_users or (step.kind == "human" and step.origin != "dry-run" and not step.error):
            turns[at] = step.index, step.text.strip()
        has_news = any(message.role == "user" for message in step.new_messages)
        for before, message in itertools.pairwise(step.prompt if step.prompt and has_news else ()):
            # By the exchange, since a prompt that is built anew repeats all earlier turns.
            exchange = before.text.strip(), message.text.strip()
            follows = (before.role, message.role) == ("assistant", "user") and exchange[0] in replies
            if follows and exchange not in turns:
                is_relayed = any(_repeats(message, earlier) for earlier in trace.steps[:at])
                turns[exchange] = step.index, "" if is_relayed else exchange[1]
        if step.reply and step.reply.role == "assistant" and not step.reply.tool_calls:
            replies.add(step.reply.text.strip())
    return [turn for turn in turns.values() if turn[1]]


def _repeats(message: Message, step: Step) -> bool:
    """A user may quote an answer, but does not mostly consist of one."""
    return holds(message.text, step.text) and (step.kind == "human" or 2 * len(step.text) > len(message.text))


def opening(trace: Trace) -> list[Message]:
    """The first prompt that has earlier answers in it, which a router's may not; else the first."""
    own: set[str] = set()
    prompts = []
    for step in (step for step in trace.steps if step.prompt):
        prompts.append(list(step.prompt or ()))
        if any(answer not in own for _, answer in exchanges(prompts[-1])):
            return prompts[-1]
        own.add(step.reply.text.strip() if step.reply else "")
    return next(iter(prompts), [])


def holds(text: str, part: str) -> bool:
    """Whether `text` is `part`, or has it inside by more than chance."""
    part = part.strip()
    if len(part) < _DISTINCT:
        return bool(part) and (text.strip() == part or json.dumps(part) in text or f": {part}\n" in f"{text}\n")
    return part in text or json.dumps(part)[1:-1] in text


def texts_in(value: Json) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_in(item)


def exchanges(prompt: Sequence[Message]) -> Iterator[tuple[str, str]]:
    """What the user said and the answer to it, of each exchange after which the user spoke again."""
    asked = answer = ""
    for message in prompt:
        if message.role == "user":
            if asked and answer:
                yield asked, answer
            asked, answer = message.text.strip(), ""
        elif message.role == "assistant" and not message.tool_calls:
            answer = message.text.strip()


def _said(trace: Trace, prompt: Sequence[Message], arguments: Json) -> str:
    """The argument that stands last in the user's last message, which the program may have wrapped in its own words."""
    last = next((message.text for message in reversed(prompt) if message.role == "user"), "")
    inside = [text for text in texts_in(arguments) if text.strip() and text.strip() in last]
    if sentences := [text for text in inside if " " in text.strip()]:
        return max(sentences, key=lambda text: (last.rfind(text.strip()) + len(text.strip()), len(text)))
    return max(inside, key=len, default="") or last or trace.task or as_text(arguments)
