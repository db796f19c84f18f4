"""Choosing the tool that an agent should have called, and saying so in words that a small model follows."""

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
_IS_ID = re.compile(r"(?:^|_)id$|[a-z]I[dD]$")
_FILLERS = words("number code reference key has with")
# A capital shows a name inside a sentence; at its start, only what follows it does.
_NAME = re.compile(
    r"(?<=[a-z,] )[A-Z][a-z]++(?: [A-Z][a-z]++)*+(?!:)"
    r"|\b(?!(?:Wh|Th|How|Here|It|Let|He|She)\w{0,3}\b)[A-Z][a-z]+(?='s\b| (?:is|has|wants|needs|asks|says)\b)"
)
_ADDRESS = re.compile(r"(?<![\w/<])(?:https?://|/)(?:[\w./?=&%#:~-]*[\w/])?(?=[.,;:!?)\"']*(?:\s|$))(?! \d)")
_TAKES_ADDRESS = re.compile(r"(?:url|uri|link|path)$", re.IGNORECASE)
_LINK = re.compile(r"\[([^\[\]\n]{1,80})\]\(((?:https?://|/)[^\s()]{0,200})\)")
_KINDS_OF_VALUE = (
    (re.compile(r"(?:^|_)name$|^(?:person|user|customer|city|place)$", re.IGNORECASE), _NAME),
    (_TAKES_ADDRESS, _ADDRESS),
)
READ = 4000
"""How many characters of a request or result are searched for words and arguments."""
_stems = lru_cache(maxsize=1024)(words)


class Fit(NamedTuple):
    """How well a tool suits what an agent was asked."""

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
    task: str = ""
    """The run's first request, which a later one may have put in other words."""
    tools: Sequence[ToolSpec] = ()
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
        return max(fits, key=lambda fit: fit.asked + fit.led + fit.named + 3 * self._readiness(fit), default=None)

    def arguments(self, tool: ToolSpec) -> dict[str, str]:
        """The required arguments that the latest results or the request plainly offer."""
        spent = " ".join(as_text(result.arguments) for result in self.results)
        texts = [result.text[:READ] for result in reversed(self.results)] + [self.request[:READ], self.task[:READ]]
        subjects = {word for offered in self.tools for name in required(offered) for word in _subject(name)}
        found = {name: _argument(name, texts, spent, subjects) for name in required(tool)}
        return {name: value for name, value in found.items() if value}

    def call_now(self, tool: ToolSpec) -> str:
        given = " and ".join(f'{name} "{value}"' for name, value in self.arguments(tool).items())
        return call_now(tool.name, given)

    def fitting_call(self, tools: Sequence[ToolSpec]) -> str | None:
        """The instruction to call an unused tool, if the request or a result leads to one."""
        fit = self.best_unused(tools)
        return self.call_now(fit.tool) if fit and (fit.asked or fit.led) else None

    def next_page(self) -> tuple[str, str, str] | None:
        """Tool, parameter and address of the latest page's one link that best fits the rest of the request."""
        page = self.results[-1] if self.results else None
        tool = next((tool for tool in self.tools if page and tool.name == page.name), None)
        parameter = next(filter(_TAKES_ADDRESS.search, required(tool) if tool else ()), None)
        if page is None or parameter is None:
            return None
        opened = _stems(" ".join(as_text(result.arguments) for result in self.results))
        asked = _stems(self.request[:READ]) - opened
        links = _LINK.findall(page.text[:READ])
        fits = {address: len(asked & _stems(f"{label} {address}")) for label, address in links}
        best = [address for address, fit in fits.items() if fit == max(fits.values()) > 0]
        return (page.name, parameter, best[0]) if len(best) == 1 else None

    def _readiness(self, fit: Fit) -> int:
        """1 for a fitting tool whose arguments are at hand, and -1 for one that needs an id which nobody has."""
        missing = set(required(fit.tool)) - self.arguments(fit.tool).keys()
        if missing:
            return -any(_IS_ID.search(name) for name in missing)
        return bool(required(fit.tool) and (fit.asked or fit.led or fit.named))

    def _names(self, tool: ToolSpec) -> bool:
        texts = (self.request, self.instructions)
        return any(re.search(rf"\b{re.escape(tool.name)}\b", text) for text in texts if tool.name in text)


def call_now(tool: str, arguments: str = "") -> str:
    given = f" with {arguments}" if arguments else ""
    return f"Call the tool `{tool}`{given} now. Do not answer until you have its result."


def situations(events: Sequence[Event]) -> Iterator[tuple[Turn, Situation]]:
    """Each turn with its agent's situation, which holds only until the next is asked for."""
    everyone = Situation()
    agents: defaultdict[str | None, Situation] = defaultdict(
        lambda: Situation(everyone.request, everyone.instructions, everyone.task)
    )
    for event in events:
        if isinstance(event, Heard):
            for situation in [agents[event.agent]] if event.agent else [everyone, *agents.values()]:
                if event.system:
                    situation.instructions = event.text
                else:
                    situation.request = event.text
                    situation.task = situation.task or event.text
                    situation.results.clear()
        elif isinstance(event, Result) and event.good:
            agents[event.agent].results.append(event)
            agents[event.agent].used.add(event.name)
        elif isinstance(event, Turn):
            agents[event.agent].tools = event.tools
            yield event, agents[event.agent]


def properties(schema: Json) -> dict[str, Json]:
    found = schema.get("properties") if isinstance(schema, dict) else None
    return found if isinstance(found, dict) else {}


def required(tool: ToolSpec) -> list[str]:
    names = tool.parameters.get("required") if isinstance(tool.parameters, dict) else None
    return [name for name in names if isinstance(name, str)] if isinstance(names, list) else []


def _interface(tool: ToolSpec) -> set[str]:
    return _stems(" ".join([tool.name, *properties(tool.parameters)]))


def _subject(parameter: str) -> set[str]:
    """The first word says what a parameter is about; the rest, such as "type" or "number", fits anything."""
    return _stems(re.split(r"_|(?<=[a-z])(?=[A-Z])", parameter)[0])


def _argument(name: str, texts: Sequence[str], spent: str, subjects: set[str]) -> str | None:
    """The one value that the first text to offer any has for this parameter. `subjects` are all the tools' own."""
    wanted = _subject(name)
    unlabelled: list[set[str]] = []
    for text in texts:
        fields = [(key, "".join(rest)) for key, *rest in _FIELD.findall(text)]
        ids = [value for value in values(text) if value.kind == "id" or len(value.text) > 2]
        offers = (
            {value for key, value in fields if key.lower() == name.lower()}
            or {value for key, value in fields if wanted & _stems(key) and value not in spent}
            or {value.text for value in ids if wanted & _label(text, value.position)}
        )
        if offers:
            return offers.pop() if len(offers) == 1 else None
        labelled = {value for key, value in fields if _stems(key)}
        labelled |= {value.text for value in ids if subjects & _label(text, value.position)}
        unlabelled.append({v.text for v in ids if v.kind == "id" and v.text not in spent} - labelled)
    offers = next(filter(None, unlabelled), set())
    if len(offers) == 1 and _IDENTIFIES.search(name):
        return offers.pop()
    return _by_kind(name, texts, spent)


def _by_kind(name: str, texts: Sequence[str], spent: str) -> str | None:
    """The only proper name, or the only address, in a text."""
    kinds = [value for parameter, value in _KINDS_OF_VALUE if parameter.search(name)]
    offers = ({found for found in kind.findall(text) if f'"{found}"' not in spent} for kind in kinds for text in texts)
    return next((str(found.pop()) for found in offers if len(found) == 1), None)


def _label(text: str, position: int) -> set[str]:
    """The nearest word before a value that says what it is: in "the seat for booking number 17", "booking"."""
    before = [words(word) for word in text[max(0, position - 40) : position].split()[-3:]]
    telling = [at for at, stems in enumerate(before) if stems - _FILLERS]
    return set[str]().union(*before[telling[-1] if telling else 0 :])
