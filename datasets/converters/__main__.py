"""python -m converters webarena|assistantbench|bfcl|gsm8k FILE --out TASKS"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from converters import assistantbench, bfcl, gsm8k, webarena
from converters.files import write_tasks
from symrepl._base.errors import SymreplError


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m converters", description="Write a task file for `symrepl run`.")
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument("file", type=Path, help="the benchmark's tasks, as JSON or JSON Lines")
    common.add_argument("--out", type=Path, required=True, help="the task file to write")
    benchmarks = parser.add_subparsers(dest="benchmark", required=True)
    benchmarks.add_parser("webarena", parents=[common], help="WebArena-Verified").add_argument(
        "--site", action="append", default=[], metavar="NAME=URL", help="what stands for __NAME__; once for each site"
    )
    benchmarks.add_parser("assistantbench", parents=[common], help="AssistantBench").add_argument(
        "--min-score", type=float, default=1.0, help="the score, up to 1, at which a run passes (default: 1)"
    )
    benchmarks.add_parser("bfcl", parents=[common], help="the Berkeley Function Calling Leaderboard's multi-turn tasks")
    benchmarks.add_parser("gsm8k", parents=[common], help="GSM8K")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(argv)
    try:
        if options.benchmark == "webarena":
            conversion = webarena.convert(options.file, options.site)
        elif options.benchmark == "assistantbench":
            conversion = assistantbench.convert(options.file, options.min_score)
        else:
            conversion = (bfcl if options.benchmark == "bfcl" else gsm8k).convert(options.file)
        write_tasks(conversion, options.out, source=options.file)
    except SymreplError as error:
        sys.stderr.write(f"{error}\n")
        return 2
    check = f"converters.{options.benchmark}_check:passes"
    lines = [f"Wrote {len(conversion.tasks)} tasks. Run them with --check {check}", *conversion.omissions]
    sys.stdout.write("".join(f"{line}\n" for line in lines))
    return 0


if __name__ == "__main__":
    sys.exit(main())
