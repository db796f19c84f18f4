"""The patcher beside GEPA, with one proposing model and the same number of calls (docs/repair-study.md).

    python benchmarks/patch_study.py FOLDER --analyst MODEL [-- OPTIONS OF symrepl patch]

In FOLDER, `repair_study.py record` has run on both parts of BFCL. Some scored tasks are held out, and their recordings
are the plain scaffold's score. Both tools get all the others. A stopped command goes on where it was.
"""

import argparse
import contextlib
import hashlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import gepa
from gepa.core.adapter import EvaluationBatch

import symrepl
from symrepl._analyst import Analyst, Listener, Model, Prompt, Shape
from symrepl._base.stats import Rate, mcnemar
from symrepl._engine.plan import Cost
from symrepl._project.git import git

PROMPT, GIVEN, HELD_OUT = "assistant.txt", "given.jsonl", "held-out.jsonl"
TARGET, CHECK = "agent:assist", "converters.bfcl_check:passes"
TIMEOUT = "1800"
MINIBATCH = 12
"""Runs in each of GEPA's reflections: as many as the patcher's brief shows."""


def command(folder, *words):
    """The JSON of a symrepl command. Exit status 1 is a result, such as a patch with no accepted edit."""
    words = [sys.executable, "-m", "symrepl", *map(str, words), "--check", CHECK, "--timeout", TIMEOUT, "--json"]
    ended = subprocess.run(words, cwd=folder, stdout=subprocess.PIPE, text=True, check=False)
    if ended.returncode not in (0, 1):
        sys.exit(ended.returncode)
    return json.loads(ended.stdout)


def scaffold(study, name):
    if not (folder := study / name).exists():
        shutil.copytree(study / "converters", folder / "converters", ignore=shutil.ignore_patterns("__pycache__"))
        for file in ("agent.py", PROMPT):
            shutil.copy(study / file, folder)
        (folder / ".gitignore").write_text("__pycache__\n")
        git(folder, "init")
        git(folder, "add", ".")
        git(folder, "-c", "user.name=symrepl", "-c", "user.email=symrepl@localhost", "commit", "-m", "Plain scaffold")
    return folder


def once(file, make):
    if not file.exists():
        file.write_text(json.dumps(make()))
    return json.loads(file.read_text())


def patched(study, options):
    words = ["--target", TARGET, "--tasks", study / GIVEN, "--model", options.analyst]
    made = command(scaffold(study, "patcher"), "patch", ".", *words, "--jobs", options.jobs, *options.patch)
    if not made["finished"]:
        sys.exit(f"The patcher stopped: {made['stopped_because']}.")
    return made


class Reflection(Shape):
    """The reply that GEPA's prompt asks for."""

    reply: str


class Scaffold:
    """GEPA's adapter. Like the patcher's proposer, it sees the runs and no expected answer."""

    propose_new_texts = None

    def __init__(self, study, options):
        self._folder, self._options = scaffold(study, "gepa"), options
        self._batches = 0
        self._model = Model.chosen(options.analyst)
        self.calls = 0

    def evaluate(self, batch, candidate, capture_traces=False):
        """Each batch has a folder of its own, so that a second command reads what the first paid for."""
        self._batches += 1
        (self._folder / PROMPT).write_text(candidate[PROMPT], "utf-8")
        tasks = self._folder.with_name("gepa-runs") / f"{self._batches}.jsonl"
        tasks.parent.mkdir(exist_ok=True)
        tasks.write_text("".join(json.dumps(task) + "\n" for task in {each["id"]: each for each in batch}.values()))
        runs = run(self._folder, tasks, tasks.with_suffix(""), self._options.jobs)
        self.calls += sum(step.kind == "model" for trace in runs.values() for step in trace.steps)
        traces = [runs[task["id"]] for task in batch]
        self._model = self._model.for_runs(traces)
        scores = [float(trace.outcome == "passed") for trace in traces]
        return EvaluationBatch([trace.result for trace in traces], scores, traces if capture_traces else None)

    def make_reflective_dataset(self, candidate, eval_batch, components_to_update):
        def record(trace):
            said = [text for step in trace.steps for text in (*map(str, step.new_messages), step.text)]
            tools = [f"{tool.name}: {tool.description}" for step in trace.steps[:1] for tool in step.tools]
            log = "\n".join(dict.fromkeys(said))
            return {"Tools": tools, "Conversation": log, "Feedback": f"{trace.outcome}. {trace.reason or ''}"}

        return {PROMPT: [record(trace) for trace in eval_batch.trajectories]}

    def reflect(self, text):
        def ask():
            with Analyst(self._model, Cost(calls=3, tokens=10**6), {}, Listener()) as analyst:
                prompt = Prompt("Put your whole answer in `reply`.", (), (text,))
                return analyst.ask(prompt, Reflection, lambda said: said.reply)

        self.calls += 1
        name = f"{self._batches}-{hashlib.sha256(text.encode()).hexdigest()[:12]}.json"
        return once(self._folder.with_name("gepa-runs") / name, ask)


def optimised(study, options, calls):
    """Reflections see a third of the tasks, and the others choose the best prompt, much as in the patcher."""
    tasks = [json.loads(line) for line in (study / GIVEN).read_text("utf-8").splitlines()]
    adapter, shown = Scaffold(study, options), len(tasks) // 3
    with contextlib.redirect_stdout(sys.stderr):  # GEPA prints its progress.
        result = gepa.optimize(
            {PROMPT: (study / PROMPT).read_text("utf-8")},
            tasks[:shown],
            tasks[shown:],
            adapter=adapter,
            reflection_minibatch_size=MINIBATCH,
            reflection_lm=adapter.reflect,
            stop_callbacks=lambda state: adapter.calls >= calls,
        )
    return {"prompt": result.best_candidate[PROMPT], "calls": adapter.calls}


def run(folder, tasks, out, jobs):
    made = command(folder, "run", TARGET, "--tasks", tasks, "--out", out, "--jobs", jobs)
    if made["not_run"] or made["uncounted"]:
        sys.exit(f"Some runs in {out} did not count. The same command makes them again.")
    return {each["task_id"]: symrepl.load(folder / each["bundle"]) for each in made["results"]}


def hold_out(study, count):
    """Write the held-out tasks and the given ones, both chosen and ordered by hash, and return the held-out ids."""

    def lines(part):
        return {json.loads(line)["id"]: line for line in (study / f"bfcl-{part}.jsonl").open(encoding="utf-8")}

    def shuffled(ids):
        return sorted(ids, key=lambda task: hashlib.sha256(task.encode()).digest()[1:])

    tasks, held_out = lines("development") | lines("scored"), sorted(shuffled(lines("scored"))[:count])
    for name, ids in {HELD_OUT: held_out, GIVEN: shuffled(tasks.keys() - held_out)}.items():
        file, text = study / name, "".join(tasks[task] for task in ids)
        if file.exists() and file.read_text("utf-8") != text:
            sys.exit(f"{file} holds other tasks, which the tools may have seen. Keep --held-out, or take a new folder.")
        file.write_text(text, "utf-8")
    return held_out


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("--analyst", required=True, help="the proposing model, as for --model")
    parser.add_argument("--jobs", default="1")
    parser.add_argument("--held-out", type=int, default=40, metavar="N", help="how many tasks give the score")
    parser.add_argument("patch", nargs="*", help="further options of symrepl patch")
    study = (options := parser.parse_intermixed_args()).folder

    held_out_ids = hold_out(study, options.held_out)
    patch = once(study / "patcher.json", lambda: patched(study, options))
    rival = once(study / "gepa.json", lambda: optimised(study, options, patch["cost"]["calls"]))
    git(study / "patcher", "checkout", patch["branch"] or "HEAD")
    (study / "gepa" / PROMPT).write_text(rival["prompt"], "utf-8")

    recorded = {trace.task_id: trace for trace in map(symrepl.load, study.glob("runs/scored/bfcl/*.symrepl"))}
    plain = {task: recorded[task] for task in held_out_ids}
    is_edited = {"patcher": bool(patch["branch"]), "gepa": rival["prompt"] != (study / PROMPT).read_text("utf-8")}
    runs = {"plain": plain}
    for name, edited in is_edited.items():
        held_out = study / name, study / HELD_OUT, study / "held-out" / name, options.jobs
        runs[name] = run(*held_out) if edited else plain
    report(runs, {"plain": 0, "patcher": patch["cost"]["calls"], "gepa": rival["calls"]})


def report(runs, calls):
    passes = {name: [each[task].outcome == "passed" for task in runs["plain"]] for name, each in runs.items()}
    for name, passed in passes.items():
        low, high = (rate := Rate(sum(passed), len(passed))).interval
        print(f"{name}: {rate.passed} of {rate.trials} ({low:.0%} to {high:.0%}), after {calls[name]} calls")
    for other in ("plain", "gepa"):
        print(f"{other} against patcher: {mcnemar(zip(passes[other], passes['patcher'], strict=True))}")


if __name__ == "__main__":
    main()
