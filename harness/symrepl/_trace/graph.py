"""Which earlier outputs each step took in, and in what order the steps were seen to run."""

from __future__ import annotations

import heapq
import math
import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from symrepl._base.terms import Json, as_text
from symrepl._trace.messages import History, Message, ToolCall
from symrepl._trace.model import Step, Trace

_TOKEN = re.compile(r"[^\W_]+(?:[-._][^\W_]+)*")
_ESCAPED_SPACE = re.compile(r"\\[nrt]")
_OPENING = 48
"""An output counts as quoted where its first this many tokens stand together."""
_REACH = 64
"""How many turns, or unanswered calls, are searched; the bound keeps a long run linear."""


class Request(NamedTuple):
    """A call, and the step that asked for it."""

    step: int
    call: ToolCall


@dataclass(frozen=True, slots=True)
class Graph:
    """The dependencies between a run's steps. Every edge points to an earlier step."""

    _consumed: Sequence[tuple[int, ...]]
    _after: Sequence[tuple[int, ...]]
    _requests: Sequence[Request | None]

    def consumed(self, step: int) -> tuple[int, ...]:
        """The earlier steps whose outputs this step took in directly."""
        return self._consumed[step]

    def after(self, step: int) -> tuple[int, ...]:
        """The steps that had just ended when this one began. Concurrent steps are not ordered."""
        return self._after[step]

    def request(self, step: int) -> Request | None:
        """The call that this step answers; None where no model asked for it."""
        return self._requests[step]

    def path(self, start: int, end: int) -> tuple[int, ...]:
        """A shortest chain by which the output of `start` reached `end`, with both; empty if none did."""
        onward = self.towards(end)
        if start not in onward:
            return ()
        chain = [start]
        while chain[-1] != end:
            chain.append(onward[chain[-1]])
        return tuple(chain)

    def towards(self, end: int) -> dict[int, int]:
        """`end` and every step that it depends on, each with the next step on a shortest way there."""
        onward, queue = {end: end}, deque([end])
        while queue:
            step = queue.popleft()
            for source in reversed(self._consumed[step]):
                if source not in onward:
                    onward[source] = step
                    queue.append(source)
        return onward


def dependencies(trace: Trace) -> Graph:
    """Work out the graph from what the steps hold, in time that is linear in the run's text."""
    requests = _pair_calls(trace.steps)
    flow = _Flow(trace.task)
    consumed = []
    for step, request in zip(trace.steps, requests, strict=True):
        consumed.append(tuple(sorted({request.step} if request else flow.sources(step))))
        flow.add(step, request)
    return Graph(consumed, _observed_order(trace.steps), requests)


def _pair_calls(steps: Sequence[Step]) -> list[Request | None]:
    waiting: deque[Request] = deque()
    requests: list[Request | None] = []
    for step in steps:
        if step.kind == "model" or (step.reply and step.reply.role != "tool"):
            waiting.extend(Request(step.index, call) for call in (step.reply.tool_calls if step.reply else ()))
            requests.append(None)
            continue
        while len(waiting) > _REACH and waiting[0].step != waiting[-1].step:
            waiting.popleft()
        reach = [waiting[at] for at in range(min(len(waiting), _REACH))]
        # Of equal fits the latest turn wins, as an older call may never have run; within a turn, the first.
        fits = [(_fit(step, request, steps), request.step, -at) for at, request in enumerate(reach)]
        fit, _, at = max(fits, default=(0, 0, 0))
        requests.append(reach[-at] if fit else None)
        if fit:
            del waiting[-at]
    return requests


def _fit(step: Step, request: Request, steps: Sequence[Step]) -> int:
    """How surely `step` answers the call; 0 if it does not."""
    asked, ran = (re.sub(r"[\W_]", "", name.lower()) for name in (request.call.name, step.name))
    same_id = bool(step.reply and step.reply.tool_call_id and step.reply.tool_call_id == request.call.id)
    same_arguments: bool = step.arguments == request.call.arguments
    renamed = bool(asked and ran) and (asked in ran or ran in asked)
    if not (same_id or asked == ran or renamed or (same_arguments and step.arguments)):
        return 0
    same_agent = step.agent == steps[request.step].agent
    return 1 + 8 * same_id + 4 * (asked == ran) + 4 * same_arguments + same_agent


class _Flow:
    """The outputs so far, indexed so that a later step's input can be traced to them."""

    def __init__(self, task: str) -> None:
        self._given = set(_tokens(task))
        self._openings: dict[tuple[str, ...], int] = {}
        self._lengths: defaultdict[tuple[str, ...], set[int]] = defaultdict(set)
        self._values: dict[str, int] = {}
        self._results: dict[str, list[int]] = {}
        self._asked_by: dict[str, int] = {}
        self._prompts: dict[History, set[int]] = {}
        self._last_turn: dict[str | None, int] = {}

    def sources(self, step: Step) -> set[int]:
        if step.kind == "message":
            since = max(self._last_turn.get(step.agent, 0), step.index - _REACH)
            return {*range(since, step.index), *self._carried(_tokens(step.text))}
        if step.kind != "model":
            return {source for leaf in _leaves(step.arguments) for source in self._quoted(leaf)}
        if step.prompt in self._prompts:
            return self._prompts[step.prompt]
        found = {source for message in step.new_messages for source in self._heard(message)}
        if step.prompt is not None:
            self._prompts[step.prompt] = found
        return found

    def add(self, step: Step, request: Request | None) -> None:
        tokens = _tokens(step.text)
        if opening := tuple(tokens[:_OPENING]):
            self._openings[opening] = step.index
            self._lengths[opening[:2]].add(len(opening))
        self._values.update((token, step.index) for token in tokens if _distinctive(token))
        if request is None:
            self._last_turn[step.agent] = step.index
            return
        # Ids recur, so an id stands for the results of the latest turn that used it.
        if self._asked_by.get(request.call.id) != request.step:
            self._asked_by[request.call.id] = request.step
            self._results[request.call.id] = []
        self._results[request.call.id].append(step.index)

    def _heard(self, message: Message) -> set[int]:
        if message.role == "tool" and (results := self._results.get(message.tool_call_id or "")):
            return {results.pop(0)}
        return self._quoted(str(message))

    def _quoted(self, text: str) -> set[int]:
        tokens = _tokens(text)
        if (whole := self._openings.get(tuple(tokens))) is not None and len(tokens) < _OPENING:
            return {whole}
        found, loose, at = set(), [], 0
        while at < len(tokens):
            if length := self._opening_at(tokens, at):
                found.add(self._openings[tuple(tokens[at : at + length])])
            else:
                loose.append(tokens[at])
            at += length or 1
        return found | self._carried(loose)

    def _opening_at(self, tokens: list[str], at: int) -> int:
        """The length of the longest output that starts here."""
        lengths = self._lengths.get(tuple(tokens[at : at + 2]), set())
        # One short word, such as "ok", is too common to show where it came from.
        if (len(tokens[at]) > 3 or tokens[at].isdigit()) and tokens[at] not in self._given:
            lengths = lengths | {1}
        return max((n for n in lengths if tuple(tokens[at : at + n]) in self._openings), default=0)

    def _carried(self, tokens: list[str]) -> set[int]:
        return {self._values[token] for token in tokens if token in self._values and token not in self._given}


def _tokens(text: str) -> list[str]:
    return _TOKEN.findall(_ESCAPED_SPACE.sub(" ", text).lower())


def _distinctive(token: str) -> bool:
    return len(token) > 2 and not token.isalpha() and any(map(str.isdigit, token))


def _leaves(arguments: Json) -> Iterator[str]:
    yield from map(as_text, arguments.values()) if isinstance(arguments, dict) else [as_text(arguments)]


def _observed_order(steps: Sequence[Step]) -> list[tuple[int, ...]]:
    after: list[tuple[int, ...]] = []
    running: list[tuple[float, int]] = []
    latest: tuple[int, ...] = ()
    for step in steps:
        began = math.inf if step.started is None else step.started
        ended = []
        while running and running[0][0] <= began:
            ended.append(heapq.heappop(running)[1])
        if ended:
            # Steps that began together share one tuple, which is read once.
            superseded = set().union(*{id(after[index]): after[index] for index in ended}.values())
            latest = tuple(sorted({*latest, *ended} - superseded))
        after.append(latest)
        if step.finished:
            heapq.heappush(running, (-math.inf if step.ended is None else step.ended, step.index))
    return after
