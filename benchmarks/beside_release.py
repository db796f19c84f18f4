"""This checkout's cost against that of a release, the two taking turns.

    python benchmarks/beside_release.py RELEASE_PYTHON [ROUNDS]

RELEASE_PYTHON is the interpreter of an environment with that release. Give both environments the same packages.
"""

import json
import statistics
import sys
from collections.abc import Callable

import numpy
from recording import write_questions
from scipy.stats import bootstrap
from side_by_side import BUNDLES, Times, call_by_call, in_turn, python, timed, workplace

Side = dict[str, str]


def record(side: Side) -> float:
    return timed("conversation.py", **side)


def replay(side: Side) -> float:
    python("conversation.py", **side)
    return timed("-m", "symrepl", "replay", side["SYMREPL_DIR"], **side)


def concurrent(side: Side) -> float:
    return json.loads(python("conversation_service.py", "concurrent", 200, **side))


def first_chunks(*sides: Side) -> list[float]:
    return [times.median for times in call_by_call(101, sides, "conversation_service.py", "first_chunk", 15)]


def show(work: str, theirs: Times, ours: Times) -> None:
    ratios = [one / other for one, other in zip(ours, theirs, strict=True)]
    low, high = bootstrap([ratios], numpy.median, method="percentile", rng=0).confidence_interval
    print(f"| {work} | {len(ratios)} | {statistics.median(ratios):.2f} ({low:.2f} to {high:.2f}) |", flush=True)


def main(release: str, rounds: str = "20") -> None:
    theirs = {"PYTHON": release, "SYMREPL_DIR": str(BUNDLES / "release")}
    ours = {"SYMREPL_DIR": str(BUNDLES / "checkout")}

    def compare(work: str, measure: Callable[[Side], float]) -> None:
        show(work, *in_turn(int(rounds), lambda: measure(theirs), lambda: measure(ours)))

    print("| Time, against the release's | n | Ratio (95% interval) |\n|---|---|---|")
    with workplace():
        write_questions(1, 150)
        compare("record 150 turns", record)
        compare("replay them", replay)
        compare("200 concurrent runs", concurrent)
        # One process can be a few percent quicker than its twin, so each round starts two new ones.
        chunks = [first_chunks(theirs, ours) for _ in range(int(rounds))]
        show("a stream's first chunk", *map(Times, zip(*chunks, strict=True)))


if __name__ == "__main__":
    main(*sys.argv[1:])
