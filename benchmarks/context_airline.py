"""What `context` flags in tau-bench's airline conversations, and how much of it is a complaint.

    python benchmarks/context_airline.py FOLDER

FOLDER holds gpt-4o-airline.json and the policy, wiki.md (sierra-research/tau-bench, MIT). The rules were tuned on the
even tasks. datasets/context/airline_labels.jsonl has a model's label for each user's message flagged in the odd ones.
"""

import json
import sys
from collections import Counter
from pathlib import Path

from symrepl import load_all
from symrepl._base.stats import Rate
from symrepl._context import analyse

LABELS = Path(__file__).parents[1] / "datasets/context/airline_labels.jsonl"

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    report = analyse(load_all(folder / "gpt-4o-airline.json"), folder).report
    errors = sum("tool-error" in each.signals for each in report.complaints)
    flagged = len({each.trace for each in report.complaints})
    messages = len(report.complaints) - errors
    print(f"{flagged} of {report.conversations} conversations: {errors} tool errors, {messages} messages")
    print(dict(Counter(signal for each in report.complaints for signal in each.signals)))
    print(dict(Counter(each.operation for each in report.recommendations)))
    labels = {
        (each["id"], each["step"]): each["complaint"] for each in map(json.loads, LABELS.read_text().splitlines())
    }
    marks = [labels[key] for each in report.complaints if (key := (each.trace, each.step)) in labels]
    rate = Rate(sum(marks), len(marks))
    print(f"precision {rate.passed} of {rate.trials}, {rate.interval[0]:.0%} to {rate.interval[1]:.0%}")
