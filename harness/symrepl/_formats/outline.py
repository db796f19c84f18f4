"""What an export adds to its format so that it reads back into the same steps.

No format has a place for all of a step. The outline holds the rest, and points into the format's own fields for text.
"""

import dataclasses
import functools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from pydantic import TypeAdapter

from symrepl._base.errors import SymreplError
from symrepl._formats.values import Fields, parsed
from symrepl._trace import History, Json, Message, Prompts, Step, Trace

KEY = "symrepl"
_POINTER = "@text"
_SHORT = 24
"""A text up to this length is no longer than a pointer to it."""
_CHANGED = f"this export was changed, and its `{KEY}` fields no longer fit it. Export it again, or remove them."
_Place = tuple[str | int, ...]


def run_outline(trace: Trace) -> dict[str, Json]:
    return _fields(trace, but=("source", "format", "steps"))


def step_outlines(trace: Trace) -> Iterator[dict[str, Json]]:
    """A prompt is given as what it adds to an earlier step's, so that a long run stays linear."""
    first_offer: dict[int, int] = {}
    for step, (shared, added) in zip(trace.steps, prompt_outlines(trace.steps), strict=True):
        outline = _fields(step, but=("index", "prompt", "anchor", "tools", *_derived(step)))
        if step.tools:
            earlier = first_offer.setdefault(id(step.tools), step.index)
            outline["tools"] = _plain(step.tools) if earlier == step.index else earlier
        if step.prompt is not None:
            outline["prompt"] = {"shared": _plain(shared), "added": _plain(added)}
        yield outline


def _derived(step: Step) -> Iterator[str]:
    if step.prompt is not None:
        yield "new_messages"
    if step.reply is not None and step.output == str(step.reply):
        yield "output"


def prompt_outlines(steps: Iterable[Step]) -> Iterator[tuple[tuple[int, int] | None, list[Message]]]:
    """For each step: the earlier step whose prompt begins as its own, with how many messages, and those that follow."""
    seen: dict[History, tuple[int, int]] = {}
    for step in steps:
        links, link = [], step.prompt
        while link is not None and link not in seen:
            links.append(link)
            link = link.before
        shared, added = None if link is None else seen[link], list[Message]()
        for link in reversed(links):
            added += link.added
            seen[link] = (step.index, len(added) + (shared[1] if shared else 0))
        yield shared, added


def _fields(value: Any, but: Iterable[str] = ()) -> dict[str, Json]:
    wanted = (field for field in dataclasses.fields(value) if field.name not in but)
    return {field.name: _plain(held) for field in wanted if (held := getattr(value, field.name)) != field.default}


def _plain(value: object) -> Json:
    if dataclasses.is_dataclass(value):
        return _fields(value)
    return [_plain(item) for item in value] if isinstance(value, tuple | list) else value


def pointing_into(document: Json, outline: Json) -> Json:
    """The outline, with a pointer in place of each text that the document has too."""
    places = dict(_texts(document, ()))

    def pointed(value: Json) -> Json:
        if isinstance(value, dict):
            inner = {key: pointed(item) for key, item in value.items()}
            return {_POINTER: inner} if value.keys() == {_POINTER} else inner  # A run's own data may look like one.
        if isinstance(value, list):
            return [pointed(item) for item in value]
        return {_POINTER: list(places[value])} if isinstance(value, str) and value in places else value

    return pointed(outline)


def _texts(value: Json, place: _Place) -> Iterator[tuple[str, _Place]]:
    if isinstance(value, str) and len(value) > _SHORT:
        yield value, place
        value = parsed(value)
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _texts(item, (*place, key))


def restore(run: tuple[Json, Json], steps: Iterable[tuple[Json, Json]], format_name: str, source: str) -> Trace:
    """The run and each step come as a document and the outline that points into it."""
    try:
        built = _Steps()
        for document, outline in steps:
            built.add(_resolved(outline, document))
        facts = {**_resolved(run[1], run[0]), "source": source, "format": format_name, "steps": ()}
        trace: Trace = _adapter(Trace).validate_python(facts)
        return replace(trace, steps=tuple(built.steps))
    except (ValueError, LookupError, TypeError, AttributeError):
        raise SymreplError(_CHANGED) from None


def restore_whole(document: Fields, outline: Fields, format_name: str, source: str) -> Trace:
    steps = outline.get("steps")
    if not isinstance(steps, list):
        raise SymreplError(_CHANGED)
    return restore((document, outline.get("run")), ((document, step) for step in steps), format_name, source)


def _resolved(value: Json, document: Json) -> Json:
    if isinstance(value, dict) and value.keys() == {_POINTER}:
        value = value[_POINTER]
        if isinstance(value, list):
            return functools.reduce(lambda holder, key: parsed(holder)[key], value, document)
    if isinstance(value, dict):
        return {key: _resolved(item, document) for key, item in value.items()}
    return [_resolved(item, document) for item in value] if isinstance(value, list) else value


class _Steps:
    """The steps that were restored so far, whose prompts and tools later outlines refer to."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self._prompts = Prompts()
        self._links: dict[tuple[int, int], History] = {}

    def add(self, outline: dict[str, Json]) -> None:
        prompt, tools = outline.pop("prompt", None), outline.pop("tools", ())
        offered = self.steps[tools].tools if isinstance(tools, int) else tools
        step = _adapter(Step).validate_python({**outline, "index": len(self.steps), "tools": offered, "anchor": False})
        if step.reply is not None and "output" not in outline:
            step = replace(step, output=str(step.reply))
        self.steps.append(step if prompt is None else self._with_prompt(step, prompt))

    def _with_prompt(self, step: Step, prompt: Fields) -> Step:
        earlier, shared = prompt["shared"] or (None, 0)
        history, new = None if earlier is None else self._links[earlier, shared], list[Message]()
        for length, message in enumerate(prompt["added"], start=shared + 1):
            history, fresh = self._prompts.add([_adapter(Message).validate_python(message)], after=history)
            self._links[step.index, length] = history
            new += fresh
        return replace(step, prompt=history or History(), new_messages=tuple(new))


@functools.cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
