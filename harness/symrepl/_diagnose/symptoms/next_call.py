"""Choosing the tool that an agent should have called, and saying so in words that a small model follows."""

from __future__ import annotations

import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from symrepl._diagnose.symptoms.events import Event, Heard, Result, Turn
from symrepl._diagnose.symptoms.text import words
from symrepl._diagnose.symptoms.values import values
from symrepl._trace import Json, ToolSpec, as_text

_FIELD = re.compile(r"""\b(\w++(?: \w++)?)["']?\s*[:=]\s*(?:"([^"\n]{1,60})"|'([^'\n]{1,60})'|([\w@./-]{0,59}\w))""")
_IDENTIFIES = re.compile(r"(?:id|number|code|ref|key|sku)$", re.IGNORECASE)
READ = 4000
"""How many characters of a request or result are searched for words and arguments."""
_stems = lru_cache(maxsize=1024)(words)


class Fit(NamedTuple):
    tool: ToolSpec
    asked: int
    """How many words the tool shares with the request, beyond those of tools that were already used."""
    led: int
    """The same, with the latest results."""
    named: bool
    """Whether the request or the agent's instructions name it."""
    called_for: bool
    """Whether the request has a word of its name."""


@dataclass(slots=True)
class Situation:
    """What one agent has been asked, and what it has to go on."""

    request: str = ""
    instructions: str = ""
    results: deque[Result] = field(default_factory=lambda: deque(maxlen=3))
    """Its latest good results since the request."""
    used: set[str] = field(default_factory=set)
    """The tools that have ever given it a good result."""

    def best_unused(self, tools: Sequence[ToolSpec]) -> Fit | None:
        """The offered tool, not yet used to good effect, that best fits the request and latest results."""
        covered = {word for tool in tools if tool.name in self.used for word in _interface(tool)}
        asked = _stems(self.request[:READ]) - covered
        led = {word for result in self.results for word in _stems(result.text[:READ])} - covered
        fits = [
            Fit(
                tool,
                len(asked & _interface(tool)) + len(asked & (_interface(tool) | _stems(tool.description))),
                len(led & _interface(tool)),
                self._names(tool),
                bool(asked & _stems(tool.name)),
            )
            for tool in tools
            if tool.name not in self.used
        ]
        # A tool whose arguments are at hand comes before one that needs its result.
        return max(fits, key=lambda fit: fit.asked + fit.led + fit.named + 3 * self._ready(fit), default=None)

    def arguments(self, tool: ToolSpec) -> dict[str, str]:
        """The required arguments that the latest results or the request plainly offer."""
        spent = " ".join(as_text(result.arguments) for result in self.results)
        texts = [result.text[:READ] for result in reversed(self.results)] + [self.request[:READ]]
        found = {name: _argument(name, texts, spent) for name in required(tool)}
        return {name: value for name, value in found.items() if value}

    def call_now(self, tool: ToolSpec) -> str:
        given = " and ".join(f'{name} "{value}"' for name, value in self.arguments(tool).items())
        return call_now(tool.name, given)

    def _ready(self, fit: Fit) -> bool:
        relevant = fit.asked or fit.led or fit.named
        return bool(relevant) and 0 < len(self.arguments(fit.tool)) == len(required(fit.tool))

    def _names(self, tool: ToolSpec) -> bool:
        texts = (self.request, self.instructions)
        return any(re.search(rf"\b{re.escape(tool.name)}\b", text) for text in texts if tool.name in text)


def call_now(tool: str, arguments: str = "") -> str:
    given = f" with {arguments}" if arguments else ""
    return f"Call the tool `{tool}`{given} now. Do not answer until you have its result."


def situations(events: Sequence[Event]) -> Iterator[tuple[Turn, Situation]]:
    """Each turn with its agent's situation, which holds only until the next is asked for."""
    everyone = Situation()
    agents: defaultdict[str | None, Situation] = defaultdict(lambda: Situation(everyone.request, everyone.instructions))
    for event in events:
        if isinstance(event, Heard):
            for situation in [agents[event.agent]] if event.agent else [everyone, *agents.values()]:
                if event.system:
                    situation.instructions = event.text
                else:
                    situation.request = event.text
                    situation.results.clear()
        elif isinstance(event, Result) and event.good:
            agents[event.agent].results.append(event)
            agents[event.agent].used.add(event.name)
        elif isinstance(event, Turn):
            yield event, agents[event.agent]


def properties(schema: Json) -> dict[str, Json]:
    found = schema.get("properties") if isinstance(schema, dict) else None
    return found if isinstance(found, dict) else {}


def required(tool: ToolSpec) -> list[str]:
    names = tool.parameters.get("required") if isinstance(tool.parameters, dict) else None
    return [name for name in names if isinstance(name, str)] if isinstance(names, list) else []


def _interface(tool: ToolSpec) -> set[str]:
    return _stems(" ".join([tool.name, *properties(tool.parameters)]))


def _argument(name: str, texts: Sequence[str], spent: str) -> str | None:
    """The one value that the first text to offer any has for this parameter."""
    # The first word says what the parameter is about; the rest, such as "type" or "number", fits anything.
    wanted = _stems(re.split(r"_|(?<=[a-z])(?=[A-Z])", name)[0])
    unlabelled: list[set[str]] = []
    for text in texts:
        fields = [(key, "".join(rest)) for key, *rest in _FIELD.findall(text)]
        ids = [value for value in values(text) if value.kind == "id" or len(value.text) > 2]
        offers = (
            {value for key, value in fields if key.lower() == name.lower()}
            or {value for key, value in fields if wanted & _stems(key) and value not in spent}
            or {value.text for value in ids if wanted & _words_before(text, value.position)}
        )
        if offers:
            return offers.pop() if len(offers) == 1 else None
        labelled = {value for key, value in fields if _stems(key)}
        unlabelled.append({v.text for v in ids if v.kind == "id" and v.text not in spent} - labelled)
    offers = next(filter(None, unlabelled), set())
    return offers.pop() if len(offers) == 1 and _IDENTIFIES.search(name) else None


def _words_before(text: str, position: int) -> set[str]:
    return words(" ".join(text[max(0, position - 40) : position].split()[-3:]))
