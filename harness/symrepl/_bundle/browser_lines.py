"""What a run did in its browsers, as a few short lines for each step. Nothing that was typed is in them."""

import bisect
import itertools
import math
import re
from collections import defaultdict

from symrepl._bundle.reader import Bundle, Call
from symrepl._bundle.values import plain
from symrepl._trace import Json

_ACTIONS = """check clear click dblclick dispatch_event drag_and_drop drag_to drop fill go_back go_forward goto hover
    insert_text press press_sequentially reload select_option set_checked set_content set_files set_input_files tap
    type uncheck wheel""".split()  # noqa: SIM905
_CREDENTIALS_OR_QUERY = re.compile(r"(?<=://)[^/]*@|[?#].*|(?<=^data:).*", re.DOTALL)


def browser_lines(bundle: Bundle) -> dict[int, tuple[str, ...]]:
    """By step: its actions in order, then its requests, which a page makes in any order and number."""
    steps = bundle.steps
    ends = list(itertools.accumulate((step.end.tick if step.end else math.inf for step in steps), max))
    actions, requests = defaultdict[int, list[str]](list), defaultdict[int, set[str]](set)
    for call in bundle.calls:
        if call.begin.request.kind == "browser" and (line := _action(call)):
            tools = (tool.step for tool in bundle.enclosing(call) if tool.step is not None)
            actions[next(tools, bisect.bisect(ends, call.begin.tick))].append(line)
    for traffic in (each for each in bundle.traffic if each.request.effect != "read"):
        index, origin = bisect.bisect(ends, traffic.tick), traffic.origin
        if origin == "replayed" and index < len(steps) and _held_back(steps[index], traffic.tick):
            origin = "held-back"
        requests[index].add(traffic.request.name + ("" if origin in ("live", "replayed") else f" ({origin})"))
    lines = {index: (*actions[index], *sorted(requests[index])) for index in {*actions, *requests}}
    if afterwards := lines.pop(len(steps), ()):
        lines[len(steps) - 1] = (*lines.get(len(steps) - 1, ()), *(f"then {line}" for line in afterwards))
    return lines


def _held_back(step: Call, tick: int) -> bool:
    """A held-back tool's calls are repeated against its recorded traffic."""
    return step.end is not None and step.end.origin == "held-back" and step.begin.tick < tick


def _action(call: Call) -> str | None:
    owner, _, method = call.begin.request.name.partition(".")
    if method not in _ACTIONS:
        return None
    target = ""
    match owner, plain(call.request.body):
        case "Locator", {"on": {"$object": [_, *path]}}:
            target = " ".join(filter(None, map(_selector, path)))
        case "Page" | "Frame", {"args": list(args), "kwargs": dict(kwargs)} if method != "set_content":
            target = str(args[0] if args else kwargs.get("selector", kwargs.get("url", "")))
    if method == "goto":
        target = _CREDENTIALS_OR_QUERY.sub("", target)
    failed = call.end is not None and call.end.result.raised is not None
    return f"{method} {target}".rstrip() + " (failed)" * failed


def _selector(link: Json) -> str:
    """One link of a locator's chain, such as `get_by_role("button", name="Send")`."""
    match link:
        case [_, list(args), dict(kwargs)]:
            return " ".join(value for value in (*args, *kwargs.values()) if isinstance(value, str))
    return ""
