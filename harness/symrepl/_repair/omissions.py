"""Omissions: the tool calls that a failed run left out. A symptom shows where it hurt; these say what was due."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from symrepl._diagnose.symptoms.conditions import describe, unresolved
from symrepl._diagnose.symptoms.events import Event, Heard, Result, Turn, read_events
from symrepl._diagnose.symptoms.next_call import READ, properties, required
from symrepl._diagnose.symptoms.text import words
from symrepl._diagnose.symptoms.values import supported_by, values
from symrepl._repair.anchors import takes_hint
from symrepl._trace import Json, ToolSpec, Trace, as_text
from symrepl._trace.graph import dependencies

MOST_CALLS = 5


@dataclass(frozen=True)
class Omission:
    """Calls that were due from `step` on, in their order."""

    step: int
    tools: tuple[str, ...]
    evidence: str
    is_sure: bool = True
    """An error or a guess shows the need, or the check's reason speaks of one of the tools."""
    when: str = "When a request needs it"
    """The instruction holds for any run, as it may go into the prompt."""

    @property
    def instruction(self) -> str:
        names = ", then ".join(f"`{name}`" for name in self.tools)
        return f"{self.when}, call the tool {names}, with values from the request and the tools' results."


@dataclass
class _Episode:
    """What one agent did between a request and the next."""

    request: str
    turns: list[Turn] = field(default_factory=list)
    done: list[Result] = field(default_factory=list)
    """Its calls that gave a good result."""


def omissions(trace: Trace) -> list[Omission]:
    """The sure ones first. Of those that the run itself shows, the earliest: a later one may be its consequence."""
    events = read_events(trace, dependencies(trace))
    episodes, blamed = _episodes(events), _blamed(trace)
    shown = sorted([*_remedies(events), *_lookups(events), *_as_text(episodes, blamed)], key=lambda each: each.step)
    found = (each for each in (*shown, *_never_called(episodes, blamed)) if takes_hint(trace.steps[each.step]))
    return sorted(found, key=lambda each: not each.is_sure)


def _episodes(events: Sequence[Event]) -> list[_Episode]:
    found: list[_Episode] = []
    current: dict[str | None, _Episode] = {}
    task = ""
    for event in events:
        if isinstance(event, Heard) and not event.system:
            if event.agent is None:
                current, task = {}, event.text
            else:
                found.append(episode := _Episode(event.text))
                current[event.agent] = episode
        elif isinstance(event, Turn):
            if event.agent not in current:
                found.append(current.setdefault(event.agent, _Episode(task)))
            current[event.agent].turns.append(event)
        elif isinstance(event, Result) and event.good and event.agent in current:
            current[event.agent].done.append(event)
    return [each for each in found if each.turns]


def _blamed(trace: Trace) -> set[str]:
    """The tools whose names share a word with the check's reason. "watch_list" speaks of `add_to_watchlist`."""
    said, names = words(trace.reason or ""), {tool.name for step in trace.steps for tool in step.tools}
    return {name for name in names if any(part.startswith(word) for part in words(name) for word in said)}


def _remedies(events: Sequence[Event]) -> Iterator[Omission]:
    """For each error that nothing made good, at the turn that read it."""
    errors, done = {id(each) for each in unresolved(events) if each.error}, frozenset[str]()
    unread: dict[str | None, list[tuple[Result, frozenset[str]]]] = {}
    for event in events:
        if isinstance(event, Turn):
            for failure, before in unread.pop(event.agent, ()):
                yield from _remedy(failure, event, before)
        elif isinstance(event, Result) and id(event) in errors:
            unread.setdefault(event.agent, []).append((event, done))
        elif isinstance(event, Result) and event.good:
            done |= {event.name}


def _remedy(failure: Result, reader: Turn, done: frozenset[str]) -> Iterator[Omission]:
    """An error that speaks of another tool, as "the door is locked" does of `unlock_door`: that, then a retry."""
    names = [tool.name for tool in reader.tools]
    said = _terms(failure.text[:READ] or failure.error or "") - _terms(failure.name)
    if failure.name in names and (others := [name for name in names if said & _terms(name)]):
        best = max(others, key=lambda name: len(said & _terms(name)) / len(_terms(name)))
        tools = (failure.name,) if best in done else (best, failure.name)
        yield Omission(reader.step, tools, f"{describe(failure)}.", when=f"If `{failure.name}` gives an error")


def _terms(text: str) -> set[str]:
    """With "id", which is too short for a word and often all that an error and its remedy share."""
    return words(text) | {"id" for _ in re.findall(r"(?<![A-Za-z])(?:id|ID)\b|[a-z]Id\b", text)}


def _lookups(events: Sequence[Event]) -> Iterator[Omission]:
    """A call with a value from nowhere, which a tool not yet used could have given: that, then the reply's calls."""
    known, used = set[str](), set[str]()
    for event in events:
        if not isinstance(event, Turn):
            known |= supported_by(event.text) | _tokens(event.text)
            used |= {event.name} if isinstance(event, Result) and event.good else set()
            continue
        calls = [(call.name, call.arguments) for call in event.calls]
        calls += [(name, event.text) for name in event.written_calls]
        offered, lookups, evidence = {tool.name: tool for tool in event.tools}, list[str](), ""
        for name, arguments in (call for call in calls if call[0] in offered):
            unused = [tool for tool in event.tools if tool.name not in {name, *used}]
            for parameter, guess in _guesses(offered[name], arguments, known):
                if lookup := _lookup_for(parameter, offered[name], unused):
                    lookups.append(lookup)
                    evidence = evidence or f'The call of `{name}` has "{guess}", which nothing before it shows.'
        if lookups:
            tools = tuple(dict.fromkeys([*lookups, *(name for name, _ in calls if name in offered)]))
            yield Omission(event.step, tools[:MOST_CALLS], evidence, when="Rather than guess a value")


def _tokens(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))


def _guesses(tool: ToolSpec, arguments: Json, known: set[str]) -> Iterator[tuple[str, str]]:
    """Each parameter with a number, id or single word that neither the run nor the tool's definition has."""
    for parameter, given in arguments.items() if isinstance(arguments, dict) else [("", arguments)]:
        found = [value.text for value in values(as_text(given)) if value.key not in known and value.text[1:]]
        # A script without capitals may have no spaces either, so its words are not among those that are known.
        if isinstance(given, str) and given.isalpha() and (word := given.casefold()) != given.upper():
            found += [] if word in known or word in _tokens(as_text(tool.parameters)) else [given]
        yield from ((parameter, guess) for guess in found[:1])


def _lookup_for(parameter: str, tool: ToolSpec, unused: Sequence[ToolSpec]) -> str | None:
    """One that is named for the parameter and does not need it, or else one that takes the call's other arguments."""
    wanted = _terms(f"{parameter} {_about(tool).get(parameter, '')}") - _terms(tool.name)
    fits = {
        each.name: len(wanted & _terms(each.name) - _terms(" ".join([*_about(each), *_about(each).values()])))
        for each in unused
        if parameter not in properties(each.parameters)
    }
    leading = (each.name for each in unused if each.name in fits and _leads_to(each, tool))
    return max(filter(fits.get, fits), key=fits.__getitem__, default=None) or next(leading, None)


def _about(tool: ToolSpec) -> dict[str, str]:
    schemas = properties(tool.parameters).items()
    return {name: as_text(schema.get("description", "")) for name, schema in schemas if isinstance(schema, dict)}


def _leads_to(lookup: ToolSpec, tool: ToolSpec) -> bool:
    return set() < set(required(lookup)) < set(properties(tool.parameters))


def _as_text(episodes: Sequence[_Episode], blamed: set[str]) -> Iterator[Omission]:
    for episode in episodes:
        made = {result.name for result in episode.done}
        for turn in episode.turns:
            if names := [name for name in turn.written_calls if name not in made][:MOST_CALLS]:
                evidence = f"It wrote a call of `{names[0]}` as text, so that did not run."
                is_sure = not blamed or not blamed.isdisjoint(names)
                yield Omission(turn.step, tuple(names), evidence, is_sure, "Rather than write a call as text")


def _never_called(episodes: Sequence[_Episode], blamed: set[str]) -> Iterator[Omission]:
    """A tool that the request has words of. Only the check's reason makes that sure.

    One that the request names was due in the end. One of which it only gives an argument was a step on the way.
    """
    used = {result.name for episode in episodes for result in episode.done}
    for episode in episodes:
        asked, first, last = words(episode.request[:READ]), episode.turns[0], episode.turns[-1]
        unused = [tool for tool in last.tools if tool.name not in used]
        fits = {tool.name: len(asked & words(tool.name)) for tool in unused}
        for name in sorted(filter(fits.get, fits), key=lambda name: (name not in blamed, -fits[name]))[:1]:
            yield Omission(last.step, (name,), f"The request speaks of `{name}`, which never ran.", name in blamed)
        made = [result.name for result in episode.done][: MOST_CALLS - 1]
        for tool in unused if made else ():
            if not fits[tool.name] and required(tool) and all(asked & words(name) for name in required(tool)):
                evidence = f"The request gives what `{tool.name}` takes, and that never ran."
                yield Omission(first.step, (tool.name, *made), evidence, False)
