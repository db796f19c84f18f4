"""How often contrast's first difference names a tool at fault in tau2-bench's failures, beside trivial rules.

    python benchmarks/contrast.py DIR

DIR holds results of tau2-bench's airline domain (sierra-research/tau2-bench, MIT). A tool is at fault if a write of
it went through that is not among the task's expected actions, or if an expected one is missing. Only this script
reads those actions, and knows which tools write.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path

import symrepl
from symrepl._base.stats import Rate
from symrepl._diagnose.contrast import Peers, task_of
from symrepl._trace import Json, Trace

WRITES = ("book_", "cancel_", "send_", "update_")


def plain(value: Json) -> Json:
    """The tools ignore all of a flight but its number and date."""
    if isinstance(value, dict):
        kept = ("flight_number", "date") if "flight_number" in value else value
        return {name: plain(value.get(name)) for name in kept}
    return [plain(each) for each in value] if isinstance(value, list) else value


def writes(run: Trace) -> list[tuple[str, Json]]:
    done = (step for step in run.steps if step.kind == "tool" and step.finished and not step.error)
    return [(step.name, plain(step.arguments)) for step in done if step.name.startswith(WRITES)]


def expected_writes(folder: Path) -> dict[str, list[tuple[str, Json]]]:
    expected = {}
    for file in folder.glob("*.json"):
        results = json.loads(file.read_bytes())
        actions = {task["id"]: task["evaluation_criteria"]["actions"] or [] for task in results["tasks"]}
        for run in results["simulations"]:
            wanted = (each for each in actions[run["task_id"]] if each["name"].startswith(WRITES))
            expected[run["id"]] = [(each["name"], plain(each["arguments"])) for each in wanted]
    return expected


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="DIR")
    folder = parser.parse_args().folder
    runs, expected = list(symrepl.load_all(*sorted(folder.glob("*.json")))), expected_writes(folder)
    everything, hits = Peers(runs), defaultdict[str, list[bool]](list)
    for run in runs:
        made, wanted = writes(run), expected[run.id]
        at_fault = {name for name, given in made + wanted if ((name, given) in made) != ((name, given) in wanted)}
        passing = [other for other in runs if other.outcome == "passed" and task_of(other) == task_of(run)]
        if run.outcome != "failed" or not at_fault or not passing:
            continue
        for name, peers in (
            ("contrast, given all runs", everything),
            ("given one passing run", Peers([run, passing[0]])),
        ):
            hits[name].append(any(each.tool in at_fault for each in peers.contrast(run).differences[:1]))
        if not (found := everything.contrast(run)).tools_only:
            hits["where the users' ids agree"].append(any(each.tool in at_fault for each in found.differences[:1]))
        hits["the first write"].append(bool(made) and made[0][0] in at_fault)
        hits["the last write"].append(bool(made) and made[-1][0] in at_fault)
    for name, column in hits.items():
        rate = Rate(sum(column), len(column))
        low, high = rate.interval
        print(f"{name:28}{rate.passed} of {len(column)}, {rate.value:.1%} ({low:.0%} to {high:.0%})")


if __name__ == "__main__":
    main()
