"""The study of docs/repair-study.md: a real model's failures on public tasks, and what each arm makes of them.

    python benchmarks/repair_study.py record FOLDER --bfcl FILE --gsm8k FILE
    python benchmarks/repair_study.py arms FOLDER [--analyst MODEL]
    python benchmarks/repair_study.py report FOLDER

The model is whatever OPENAI_BASE_URL serves. Each command can be stopped at any point, and goes on where it was.
FOLDER gets a copy of the scaffold, so that work on this repository does not change the program under study.
"""

import argparse
import functools
import hashlib
import json
import multiprocessing
import os
import shutil
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from symrepl._analyst import Model, UnreachableError
from symrepl._base.errors import SymreplError
from symrepl._base.files import write_whole
from symrepl._base.stats import Rate, mcnemar
from symrepl._bundle.reader import read_bundle
from symrepl._bundle.secrets import Secrets, placeholder
from symrepl._cli.repair_evals import show_reproductions, show_scores
from symrepl._evals.repair import PURPOSE, Attempts, attempt, scores
from symrepl._evals.reproduction import Repeats, repeat, reproductions
from symrepl._fork.fork import Forks
from symrepl._fork.limits import Limits
from symrepl._repair.strategies import Guide
from symrepl._runner.jobs import load
from symrepl._runner.pool import Pool
from symrepl._store.reports import jsonable

DATASETS = Path(__file__).resolve().parents[1] / "datasets"
ENTRIES = {"bfcl": "agent:assist", "gsm8k": "agent:solve"}
ATTEMPTS, WINDOW, TIMEOUT = 3, 5120, 1800.0
REPRODUCTION = "reproduction"


def part_of(task_id):
    """A third of the tasks are for development. The id alone decides, so no task ever changes sides."""
    return "scored" if hashlib.sha256(task_id.encode()).digest()[0] % 3 else "development"


def record(options):
    if not Path("agent.py").exists():
        for source, copy in [(DATASETS / "converters", "converters"), (DATASETS / "plain", ".")]:
            shutil.copytree(source, copy, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
    for name, entry in ENTRIES.items():
        if source := getattr(options, name):
            every, chosen = Path(f"{name}.jsonl"), Path(f"{name}-{options.part}.jsonl")
            subprocess.run([sys.executable, "-m", "converters", name, source, "--out", every], check=True)
            lines = [line for line in every.open(encoding="utf-8") if part_of(json.loads(line)["id"]) == options.part]
            chosen.write_text("".join(lines[: options.tasks]), "utf-8")
            words = ["run", entry, "--tasks", chosen, "--check", f"converters.{name}_check:passes"]
            words += ["--out", Path("runs", options.part, name), "--timeout", str(TIMEOUT), "--jobs", str(options.jobs)]
            subprocess.run([sys.executable, "-m", "symrepl", *words], check=True)


def failures(part):
    """One for each task, in the order of recording."""
    bundles = sorted(map(read_bundle, Path("runs", part).glob("*/*.symrepl")), key=lambda each: each.header.started)
    return {each.about.task_id: each for each in bundles if each.outcome == "failed" and not each.finish.raised}


def credentials(bundles):
    """Recording hides BFCL's toy passwords like any other, and a fork needs them back."""
    found = {name: "made-up-by-the-model" for bundle in bundles for name in bundle.about.redacted if "_SECRET_" in name}
    for line in Path("bfcl.jsonl").read_text("utf-8").splitlines() if Path("bfcl.jsonl").exists() else ():
        (secrets := Secrets()).redact(json.loads(line))
        found |= {name: secrets.fill(placeholder(name), [name]) for name in secrets.redacted}
    return found


def guides(analyst):
    same = Model.chosen("same", WINDOW)
    found = {
        "rerun": Guide(strategy="rerun", purpose=PURPOSE),
        "same": Guide(model=same, purpose=PURPOSE),
        "templates": Guide(purpose=PURPOSE),
        "self-reflection": Guide(strategy="self-reflection", model=same, purpose=PURPOSE),
    }
    return found | ({"strongest": Guide(model=Model.chosen(analyst), purpose=PURPOSE)} if analyst else {})


def arms(options):
    """All arms of one failure before the next, so that whatever is finished is paired and its prompts stay cached."""
    failed = failures(options.part)
    work = functools.partial(try_arms, options, credentials(failed.values()))
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn")) as workers:
        list(workers.map(work, failed, [bundle.path for bundle in failed.values()]))


def try_arms(options, env, task, path):
    chosen = guides(options.analyst)
    with Pool(env=env) as pool:
        for name in options.arm or [*chosen, REPRODUCTION]:
            if (file := Path("results", options.part, name, f"{task}.json")).exists():
                continue
            print(f"{task}, {name}", flush=True)
            forks = Forks(read_bundle(path), pool, Limits(timeout=TIMEOUT), for_verdict=True)
            try:
                if name == REPRODUCTION:
                    made = jsonable(repeat(forks, [], ATTEMPTS, lambda tried: None))
                else:
                    made = jsonable(attempt(forks, chosen[name], ATTEMPTS, lambda tried: None)) | {"strategy": name}
            except UnreachableError:
                raise
            except SymreplError as error:
                print(f"  {task} is left for the next command: {error}", flush=True)
                continue
            file.parent.mkdir(parents=True, exist_ok=True)
            write_whole(file, json.dumps(made))


def report(options):
    def read(name, kind):
        files = sorted(Path("results", options.part, name).glob("*.json"))
        return {file.stem: load(kind, file.read_text()) for file in files}

    done = {name: found for name in guides("same") if (found := read(name, Attempts))}
    paired = set.intersection(*map(set, done.values())) if "rerun" in done else set()
    print(f"The {options.part} part: {len(failures(options.part))} failures, {len(paired)} with every arm finished.")
    if paired:
        show_arms({name: [runs[task] for task in sorted(paired)] for name, runs in done.items()})
    if repeats := [run for runs in read(REPRODUCTION, list[Repeats]).values() for run in runs]:
        print("\nReproduction; SymTrace's paper has 80.78%\n", flush=True)
        show_reproductions(reproductions(repeats, ATTEMPTS))


def show_arms(arms):
    scored = scores([run for runs in arms.values() for run in runs], list(arms), ATTEMPTS)
    show_scores(scored)
    for each in scored[1:] if scored[0].tokens_per_repair else ():
        ratio = scored[0].tokens_per_repair / each.tokens_per_repair if each.tokens_per_repair else 0
        print(f"For the same tokens, {each.strategy} gives {ratio:.2f} times rerun's repairs.")
    won = {name: [run.repaired_at is not None for run in runs] for name, runs in arms.items()}
    # An analyst's arm begins with the rules' candidate, so only this shows what the analyst adds.
    for name in [name for name in ("same", "strongest") if name in won and "templates" in won]:
        print(f"templates against {name}: {mcnemar(zip(won['templates'], won[name], strict=True))}")
    print(f"\nThose that {ATTEMPTS} reruns do not mend")
    for name in list(won)[1:]:
        hard = [mended for by_rerun, mended in zip(won["rerun"], won[name], strict=True) if not by_rerun]
        low, high = Rate(sum(hard), len(hard)).interval
        print(f"{name}: {sum(hard)} of {len(hard)} ({low:.0%} to {high:.0%})")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = {command.__name__: command for command in (record, arms, report)}
    parser.add_argument("command", choices=commands)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--part", choices=["development", "scored"], default="development")
    for name in ENTRIES:
        parser.add_argument(f"--{name}", type=lambda text: Path(text).resolve(), help="the benchmark's own file")
    parser.add_argument("--tasks", type=int, help="record only so many of each benchmark")
    parser.add_argument("--jobs", type=int, default=1, help="so many tasks or failures at once")
    parser.add_argument("--analyst", help="the strongest analyst in reach, as for --model")
    parser.add_argument("--arm", action="append", choices=[*guides("same"), REPRODUCTION], help="only these")
    options = parser.parse_args()
    if options.command == "record" and not (options.bfcl or options.gsm8k):
        parser.error("record needs --bfcl FILE or --gsm8k FILE")
    options.folder.mkdir(parents=True, exist_ok=True)
    os.chdir(options.folder)
    try:
        commands[options.command](options)
    except (SymreplError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("Interrupted. The same command goes on from here.")


if __name__ == "__main__":
    main()
