"""What recording and replaying cost, side by side with the alternatives. Prints the table of docs/performance.md."""

import argparse
import os
import platform
import sys
from importlib.metadata import version

import recording
import recording_service
from side_by_side import Benchmarks, Plan, workplace

BENCHMARKS: Benchmarks = {
    "conversation": recording.conversation,
    "first-chunk": recording_service.first_chunk,
    "concurrent": recording_service.concurrent,
    "endurance": recording_service.endurance,
    "imports": recording.imports,
    "batch": recording.batch,
    "cost": recording_service.cost,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="at the usual size")
    parser.add_argument("--large-rounds", type=int, default=0, help="at ten times that size; each takes minutes")
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=BENCHMARKS)
    parser.add_argument("--no-vcrpy", action="store_true", help="vcrpy takes about two minutes")
    options = parser.parse_args()
    plans = [Plan(options.rounds, 1, not options.no_vcrpy), Plan(options.large_rounds, 10, False)]
    print("| Work | Measured | Beside | Ratio | Aim |\n|---|---|---|---|---|")
    with workplace():
        for name in options.only:
            for row in (row for plan in plans if plan.rounds > 0 for row in BENCHMARKS[name](plan)):
                print(row.as_markdown(), flush=True)
            print(f"{name}: {sum(os.times()[:4]) / 60:.1f} CPU minutes so far", file=sys.stderr)
    packages = ", ".join(f"{name} {version(name)}" for name in ["openai", *([] if options.no_vcrpy else ["vcrpy"])])
    print(f"\nOn {os.cpu_count()} cores, with Python {platform.python_version()}, {packages}.")


if __name__ == "__main__":
    main()
