"""One run, as the page needs it: a row for the list, an outline of all steps, and the steps a few at a time."""

import functools
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from symrepl._diagnose import rules
from symrepl._diagnose.contrast import Argument, Contrast, Difference, task_of
from symrepl._diagnose.symptoms import Symptom, find_symptoms
from symrepl._engine.prices import estimate
from symrepl._fork.arms import digest_of
from symrepl._formats.outline import prompt_outlines
from symrepl._providers.content import given
from symrepl._store.reports import jsonable
from symrepl._trace import Json, Message, Step, Trace, as_text
from symrepl._trace.graph import Graph, dependencies
from symrepl._viewer.screenshots import Screenshots

STEPS_A_PAGE = 50
_MAX_TEXT = 200_000
_ROW_TEXT = 300
_ONE_LINE = 100
_WORD = re.compile(r"""[^\s"'`,;:(){}[\]<>\\]+""")
_FACTS = ("id", "source", "format", "outcome", "reason", "task_id", "tags", "started", "parent", "entry", "commit")
_STEP_FACTS = (
    "kind", "agent", "name", "purpose", "hint", "usage", "stop_reason", "anchor", "origin", "effect", "browser",
    "changes",
)  # fmt: skip


class RunView:
    """One run's documents. `partial`: the trace is only its opening, so nothing can be concluded from it."""

    def __init__(self, key: str, trace: Trace, screenshots: Screenshots, partial: bool = False) -> None:
        self.key, self.trace, self._screenshots, self._partial = key, trace, screenshots, partial

    @functools.cached_property
    def _symptoms(self) -> Sequence[Symptom]:
        return () if self._partial else find_symptoms(self.trace)

    @functools.cached_property
    def _symptoms_at(self) -> dict[int, list[Symptom]]:
        found: dict[int, list[Symptom]] = {}
        for symptom in self._symptoms:
            found.setdefault(symptom.step, []).append(symptom)
        return found

    @functools.cached_property
    def _graph(self) -> Graph:
        return dependencies(self.trace)

    @property
    def tools(self) -> list[str]:
        """Those that were called."""
        asked = (call.name for step in self.trace.steps if step.reply for call in step.reply.tool_calls)
        return list(dict.fromkeys([*asked, *(step.name for step in self.trace.steps if step.kind == "tool")]))

    def row(self) -> Json:
        trace = self.trace
        return {
            "key": self.key,
            **{name: jsonable(getattr(trace, name)) for name in ("id", "outcome", "tags", "started", "parent")},
            "task": trace.task[:_ROW_TEXT],
            "task_id": trace.task_id,
            "task_key": task_key(trace),
            "result": self._ending()[:_ROW_TEXT],
            "reason": trace.reason and trace.reason[:_ROW_TEXT],
            "tools": self.tools,
            "models": list(dict.fromkeys(step.name for step in trace.steps if step.kind == "model" and step.name)),
            "words": " ".join(set(_WORD.findall(self._screenshots.marked("\n".join(self._texts())).lower()))),
            "steps": len(trace.steps),
            "tokens": sum(map(_tokens, trace.steps)),
            "seconds": max((step.ended or step.started or 0 for step in trace.steps), default=0),
            "agents": list(dict.fromkeys(step.agent for step in trace.steps if step.agent)),
            "symptoms": Counter(symptom.category for symptom in self._symptoms),
        }

    def outline(self, contrast: Contrast) -> Json:
        """A few numbers for each step, by column: all that is needed to draw the lanes."""
        trace, steps = self.trace, self.trace.steps
        lanes = {agent: lane for lane, agent in enumerate(dict.fromkeys(step.agent for step in steps))}
        suspects = rules.suspects(trace, self._symptoms, contrast) if steps and not self._partial else ()
        return {
            "key": self.key,
            "partial": self._partial,
            **{name: jsonable(getattr(trace, name)) for name in _FACTS},
            "task": self._shown(trace.task),
            "result": self._shown(self._ending()),
            "raised": trace.error is not None,
            "opinion": trace.opinion,
            "notes": trace.notes,
            "agents": list(lanes),
            "suspects": [jsonable(each) | {"upstream": self._upstream(each.step)} for each in suspects],
            "symptoms": list(self._symptoms_at),
            "page_size": STEPS_A_PAGE,
            "lane": [lanes[step.agent] for step in steps],
            "is_tool": [int(_is_tool(step)) for step in steps],
            "began": [_rounded(step.started) for step in steps],
            "ended": [_rounded(step.ended) for step in steps],
            "tokens": list(map(_tokens, steps)),
            "dollars": estimate(steps).dollars,
        }

    def page(self, number: int) -> list[Json]:
        return [self._step(step) for step in self.trace.steps[number * STEPS_A_PAGE : (number + 1) * STEPS_A_PAGE]]

    def _texts(self) -> Iterator[str]:
        """All that a search of the list finds. System prompts stay out: every run of a program would match."""
        trace = self.trace
        about = (trace.id, trace.task_id, trace.task, trace.outcome, trace.reason, self._ending(), *trace.tags)
        yield from filter(None, about)
        for step in trace.steps:
            yield from filter(None, (step.agent, step.name, step.hint, step.error))
            if not (step.reply and step.reply.role == "system"):
                yield from map(as_text, (step.arguments, step.output))
                said = (*step.new_messages, *filter(None, [step.reply]))
                yield from (f"{each.text} {each.thinking}" for each in said if each.role != "system")

    def _upstream(self, step: int) -> tuple[int, ...]:
        """From the earliest step whose output reached this one."""
        return self._graph.path(min(self._graph.towards(step)), step)

    def _step(self, step: Step) -> Json:
        said = step.reply or Message("assistant", _indented(step.output))
        fields = {
            **{name: jsonable(getattr(step, name)) for name in _STEP_FACTS},
            "unfinished": not step.finished,
            "error": self._shown(step.error or ""),
            "arguments": self._shown(_indented(step.arguments)),
            "messages": [self._message(message) for message in step.new_messages],
            "follows": self._follows[step.index],
            "tools": [tool.name for tool in step.tools],
            "consumed": self._graph.consumed(step.index),
            "symptoms": jsonable(self._symptoms_at.get(step.index)),
        }
        return {"index": step.index, "said": self._message(said)} | given(**fields)

    def _message(self, message: Message) -> Json:
        text, urls = self._shown(message.text), [self._screenshots.marked(url) for url in message.images]
        calls = [
            {"name": call.name, "arguments": self._shown(_indented(call.arguments))} for call in message.tool_calls
        ]
        fields = {
            "name": message.name,
            "text": text,
            "thinking": self._shown(message.thinking),
            "calls": calls,
            "is_error": message.is_error,
            "images": self._screenshots.named_in("".join([*urls, text])),
            "other_images": [url[:_ROW_TEXT] for url in urls if not self._screenshots.named_in(url)],
        }
        return {"role": message.role} | given(**fields)

    @functools.cached_property
    def _follows(self) -> list[Json]:
        """For a prompt that begins as an earlier one did: the step that has its last old message, and how many."""
        return [old and {"step": old[0], "messages": old[1]} for old, _ in prompt_outlines(self.trace.steps)]

    def _ending(self) -> str:
        return self.trace.error or as_text(self.trace.result)

    def _shown(self, text: str) -> str:
        text = self._screenshots.marked(text)
        if len(text) <= _MAX_TEXT:
            return text
        rest = len(text) - _MAX_TEXT
        return f"{text[:_MAX_TEXT]}\n… and {rest:,} more characters, which `symrepl show --step` prints."


def task_key(trace: Trace) -> str:
    """The same for the runs that a contrast takes to be of one task."""
    return digest_of(task_of(trace) or (trace.source, trace.id))


def differences(contrast: Contrast) -> dict[str, Json]:
    def sides(argument: Argument) -> Json:
        return {"name": argument.name, "here": _indented(argument.here), "passing": _indented(argument.passing)}

    def shown(each: Difference) -> Json:
        arguments = each.arguments if each.kind == "changed" else ()
        return {"step": each.step, "text": str(each), "arguments": [*map(sides, arguments)]}

    return {"differences": [*map(shown, contrast.differences)]}


def _is_tool(step: Step) -> bool:
    return step.kind in ("tool", "code") or (step.reply is not None and step.reply.role == "tool")


def _tokens(step: Step) -> int:
    return step.usage.total if step.usage else 0


def _rounded(seconds: float | None) -> float | None:
    return None if seconds is None else round(seconds, 4)


def _indented(value: Json) -> str:
    text = as_text(value)
    return json.dumps(value, indent=2, ensure_ascii=False) if len(text) > _ONE_LINE and text is not value else text
