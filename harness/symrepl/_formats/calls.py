"""Pairing tool results with their calls, and telling which results are errors."""

import re
from collections import defaultdict, deque
from dataclasses import dataclass

from symrepl._formats.values import first, parsed, word
from symrepl._providers.loose import mapping
from symrepl._trace import Json, Step, ToolCall, as_text

_ERROR_TEXT = re.compile(
    r"\s*(?:\[?(?:error|exception)(?:\]|\s*[:!]| (?:execut|call|runn|invok)ing\b| occurred\b)"
    r"|[\w.]{1,80}(?:error|exception):|traceback \(most recent|an error occurred\b|<tool_use_error>)",
    re.IGNORECASE,
)


def error_in(result: Json) -> str | None:
    """The result's text, where it says that it is an error."""
    found = mapping(parsed(result))
    flagged = first(found, "error", "isError", "is_error") or word(found.get("status")).lower() == "error"
    return as_text(result) if flagged or (isinstance(result, str) and _ERROR_TEXT.match(result)) else None


def run_of(call: ToolCall, output: str | None) -> Step:
    """The tool step for a call and its result, without its index or agent."""
    return Step(index=0, kind="tool", name=call.name, arguments=call.arguments, output=output, error=error_in(output))


@dataclass(slots=True)
class Asked:
    call: ToolCall
    agent: str | None
    turn: int
    answered: bool = False


class OpenCalls:
    """The calls of a run that have no result yet.

    Ids may be reused or missing, so a result goes to the latest turn that has a fitting call,
    and within that turn to the first.
    """

    def __init__(self) -> None:
        self._turns: defaultdict[tuple[str, str], list[deque[Asked]]] = defaultdict(list)
        self._count = 0

    def ask(self, calls: tuple[ToolCall, ...], agent: str | None) -> None:
        self._count += 1
        for call in calls:
            asked = Asked(call, agent, self._count)
            for key in (("id", call.id), ("name", call.name), ("name", ""), ("no id", call.id)):
                turns = self._turns[key]
                if not turns or turns[-1][-1].turn != asked.turn:
                    turns.append(deque())
                turns[-1].append(asked)

    def answer(self, call_id: str | None, name: str | None) -> Asked | None:
        """Find the call by its id, or else by its tool's name; with neither, take the next."""
        by_id = self._take(("id", call_id)) if call_id else None
        return by_id or self._take(("no id", "") if call_id and not name else ("name", name or ""))

    def unanswered(self) -> list[Asked]:
        """Gives them up, in the order in which they were made."""
        left = [asked for turn in self._turns["name", ""] for asked in turn if not asked.answered]
        self._turns.clear()
        return list({id(asked): asked for asked in left}.values())

    def _take(self, key: tuple[str, str]) -> Asked | None:
        turns = self._turns[key]
        while turns:
            asked = turns[-1].popleft()
            if not turns[-1]:
                turns.pop()
            if not asked.answered:
                asked.answered = True
                return asked
        return None
