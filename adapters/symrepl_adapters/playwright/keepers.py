"""Noticing a tool that leaves more behind than a changed page: repeating its browser calls would not restore that."""

from collections.abc import Iterable
from typing import Any

from symrepl.adapter.browser import Browsing, ServedTool
from symrepl_adapters.playwright.apis import kind
from symrepl_adapters.playwright.calls import CONNECTIONS, CREATIONS, ENDINGS, LAUNCHES, Invocation

_Tool = tuple[int, str] | None


class Keepers:
    """Which tool got hold of each page. Used elsewhere without being looked up, it was kept in a variable."""

    def __init__(self, run: Browsing) -> None:
        self._run = run
        self._holders: dict[Any, _Tool] = {}
        self._last: _Tool = None
        self._looked_up: set[_Tool] = set()
        self._listening: set[_Tool] = set()

    def belongs_to_program(self, page: object) -> None:
        self._holders[page] = None

    def obtained(self, result: object) -> None:
        if kind(result) == "Page" and (result not in self._holders or self._holders[result]):
            self._holders[result] = self._run.tool

    def looked_up(self, found: Iterable[object]) -> None:
        self._looked_up.add(self._run.tool)
        for each in found:
            self.obtained(each)

    def listens(self) -> None:
        self._listening.add(self._run.tool)

    def marks(self, call: Invocation) -> dict[str, Any]:
        """For the call's `detail`."""
        tool, page = self._run.tool, call.page
        # A page that nobody was seen to get is a popup from the call before.
        holder = self._holders.setdefault(page, self._last) if page is not None else None
        self._last = tool
        return {
            "kept_by": holder[1] if holder and holder != tool and call.method not in ENDINGS else None,
            "looked_up": tool and tool in self._looked_up,
            "listens": tool and tool in self._listening,
        }


def why_not_repeatable(tool: ServedTool, all_details: Iterable[dict[str, Any]]) -> str | None:
    details = [call.detail or {} for call in tool.calls]
    looks_up = any(detail.get("looked_up") for detail in details)
    left_open = False
    for call in tool.calls:
        method = call.name.partition(".")[2]
        if method in (*LAUNCHES, *CONNECTIONS) or (method in CREATIONS and not looks_up):
            left_open |= call.error is None and not call.name.startswith("APIRequest")
        left_open &= method not in ENDINGS
    if left_open or any(detail.get("kept_by") == tool.name for detail in all_details):
        fault = "opens or picks a page and keeps it"
    elif any(detail.get("listens") for detail in details):
        fault = "answers a dialog from a handler"
    else:
        return None
    return (
        f"the page cannot be rebuilt, because the tool {tool.name} {fault}, and did not run again. "
        f'Declare it with effect="state", or set {tool.name} = "state" in [tool.symrepl.effects]'
    )
