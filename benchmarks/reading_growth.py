"""Whether reading a trace, its `rules` diagnosis and its omissions grow linearly, from 1,000 to 10,000 steps.

    python benchmarks/reading_growth.py

Each figure is the least CPU time of three runs. Linear growth is a ratio of 10, and quadratic one of 100.
"""

import json
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path

import symrepl
from symrepl._repair.omissions import omissions

SIZES = (1_000, 10_000)
TASK = "Check each order, and report the total of the last. Never refund more than 500."


def turns(steps: int) -> Iterator[tuple[int, str, str]]:
    """Two steps each. Every turn uses the last one's value, and one result in seven is an error."""
    for n in range(steps // 2):
        result = "Error: the request timed out." if n % 7 == 3 else f"Order A-{n} has a total of {1000 + n}."
        yield n, f"The total of order A-{n - 1} was {999 + n}. Next I look up order A-{n}.", result


def chat_log(steps: int, folder: Path) -> Path:
    messages: list[object] = [{"role": "user", "content": TASK}]
    for n, said, result in turns(steps):
        call = {"id": f"c{n}", "function": {"name": "find_order", "arguments": json.dumps({"order": f"A-{n}"})}}
        messages.append({"role": "assistant", "content": said, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": f"c{n}", "content": result})
    return written(folder, {"success": False, "messages": messages})


def team_log(steps: int, folder: Path) -> Path:
    pairs = ((("Planner", said), ("Clerk", result)) for _, said, result in turns(steps))
    history = [{"name": name, "content": text} for pair in pairs for name, text in pair]
    return written(folder, {"question": TASK, "history": history})


def spans(steps: int, folder: Path) -> Path:
    def span(number: int, attributes: dict[str, str]) -> object:
        return {
            "traceId": "a" * 32,
            "spanId": f"{number + 1:016x}",
            "name": "step",
            "startTimeUnixNano": str(10**18 + number * 10**9),
            "endTimeUnixNano": str(10**18 + number * 10**9 + 10**8),
            "attributes": [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()],
        }

    found, heard = [], TASK
    for n, said, result in turns(steps):
        model = {"openinference.span.kind": "LLM", "input.value": heard, "output.value": said}
        tool = {"openinference.span.kind": "TOOL", "tool.name": "find_order", "input.value": f"A-{n}"}
        found += [span(2 * n, model), span(2 * n + 1, tool | {"output.value": result})]
        heard = result
    return written(folder, {"resourceSpans": [{"scopeSpans": [{"spans": found}]}]})


def tool_bundle(steps: int, folder: Path) -> Path:
    @symrepl.tool(effect="read")
    def echo(text: str) -> str:
        return text

    @symrepl.record(dir=folder)
    def run(task: str) -> str:
        return [echo(text) for _, *texts in turns(steps) for text in texts][-1]

    run(TASK)
    return next(folder.glob("*.symrepl"))


def written(folder: Path, record: object) -> Path:
    (folder / "trace.json").write_text(json.dumps(record))
    return folder / "trace.json"


def seconds(write: Callable[[int, Path], Path], steps: int) -> list[float]:
    def least(work: Callable[[], object]) -> float:
        return min(timeit.repeat(work, setup="gc.enable()", timer=time.process_time, number=1, repeat=3))

    with tempfile.TemporaryDirectory() as folder:
        path = write(steps, Path(folder))
        trace = symrepl.load(path)
        assert len(trace.steps) >= steps
        parts = (lambda: symrepl.load(path), lambda: symrepl.diagnose(trace, "rules"), lambda: omissions(trace))
        return [least(part) for part in parts]


def main() -> None:
    print(f"{'':24}{SIZES[0]:>8,}{SIZES[1]:>8,}   ratio")
    for write in (chat_log, team_log, spans, tool_bundle):
        small, large = (seconds(write, steps) for steps in SIZES)
        for part, few, many in zip(("reading", "rules", "omissions"), small, large, strict=True):
            print(f"{write.__name__.replace('_', ' '):14}{part:10}{few:7.3f}s{many:7.3f}s{many / few:8.1f}", flush=True)


if __name__ == "__main__":
    main()
