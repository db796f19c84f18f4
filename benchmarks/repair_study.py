"""The study of docs/repair-study.md: each strategy on a real model's failures, pooled over the frameworks.

    .venv/bin/python benchmarks/repair_study.py [FAILURES] [--so-far] [--plot FILE.svg]

FAILURES holds a folder of bundles for each framework. The model is whatever OPENAI_BASE_URL serves. The stages run
in order of importance, and a study that was stopped goes on where it was; --so-far runs none, and prints the tables.
"""

import argparse
import json
import os
import random
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from symrepl._base.plots import rates_plot
from symrepl._base.stats import Rate
from symrepl._bundle.reader import read_bundle
from symrepl._cli.repair_evals import show_reproductions, show_scores
from symrepl._diagnose.symptoms import find_symptoms
from symrepl._evals.repair import Attempts, scores
from symrepl._evals.reproduction import Reproduction
from symrepl._fork.fork import Forks, Intervention
from symrepl._fork.limits import Limits
from symrepl._repair.anchors import rank_anchors
from symrepl._repair.follow_ups import Chains
from symrepl._runner.jobs import load
from symrepl._runner.pool import Pool
from symrepl._store.runs import load_all
from symrepl._trials.trials import Trials
from symrepl._trials.verdict import compare, confirm

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENTS = {"ag2": ".venv", "crewai": ".venv-classic", "magentic_one": ".venv-classic"}
CHEAPEST, DEAREST = "ag2", "magentic_one"
"""A slow model can afford the lesser stages on one framework only, and one attempt on the dearest."""
MAIN, BLIND, WRITTEN = ("symptoms", "rerun"), ("random-step", "last-step"), ("self-reflection", "critic")
ANALYST = ("--model", f"openai:{os.environ.get('SUITE_MODEL', 'SmolLM2-360M-Instruct')}", "--context-window", "4096")
ATTEMPTS, CONFIRMED, CONFIRMING_TRIALS, REPRODUCED = 3, 4, 6, 5


def evaluate(framework, *words, so_far):
    """What `symrepl eval` prints as JSON. Its progress and complaints go to stderr."""
    command = [ROOT / ENVIRONMENTS[framework] / "bin/python", "-m", "symrepl", "eval", *map(str, words), "--json"]
    command += ["--jobs", "4"]  # So that the model does not wait while a trial starts.
    return subprocess.run(command + ["--so-far"] * so_far, stdout=subprocess.PIPE, text=True).stdout.splitlines()


def attempts(failures, framework, strategies, most, so_far):
    # Only the baselines that need an analyst get one: the small model is at chance as a judge.
    options = [word for name in strategies for word in ("--strategy", name)] + [*ANALYST] * (strategies == WRITTEN)
    lines = evaluate(framework, "repair", failures / framework, "--attempts", most, *options, so_far=so_far)
    return [load(Attempts, json.dumps(run)) for line in lines for run in json.loads(line)["runs"]]


def confirmations(runs, so_far):
    """A seeded sample of the repairs, each against its control on fresh trials, with follow-ups where it had any."""
    repaired = sorted((run for run in runs if run.strategy == "symptoms" and run.passing), key=lambda run: run.id)

    def confirmed(run):
        forks, first = Forks(read_bundle(run.source), pool, Limits(), for_verdict=True), run.intervention
        trials = Trials(forks, "study")
        pair = forks.arm(first), forks.arm(Intervention(step=first.step + (first.hint is None)))
        trials.stopped_because = "--so-far" if so_far else None
        chained = {"to_end": Chains(trials, always=True).last_fork} if run.follow_ups else {}
        result = confirm(trials, [pair], CONFIRMING_TRIALS, passed_before=True, **chained)
        if result.treated.trials == result.control.trials == CONFIRMING_TRIALS:
            return run, compare(result.treated, result.control, passed_before=True)
        return None

    with Pool(2) as pool, ThreadPoolExecutor(2) as threads:
        yield from filter(
            None, threads.map(confirmed, random.Random(0).sample(repaired, min(CONFIRMED, len(repaired))))
        )


def reproduction(failures, so_far):
    """Of failures whose anchor is not the first step: there, a replay to the anchor is a rerun."""
    traces = sorted(load_all(failures / CHEAPEST), key=lambda trace: trace.id)
    later = [each.source for each in traces if any(at.step for at in rank_anchors(each, find_symptoms(each))[:1])]
    lines = evaluate(CHEAPEST, "reproduction", *later[:REPRODUCED], so_far=so_far) if later else []
    return [load(Reproduction, line) for line in lines]


def show(title, runs, strategies, most):
    print(f"\n## {title}\n", flush=True)
    scored = scores(runs, strategies, most)
    show_scores(scored)
    return scored


def main(failures, so_far, plot):
    os.chdir(ROOT / "datasets")
    most = {name: 1 if name == DEAREST else ATTEMPTS for name in ENVIRONMENTS}
    whole = {name: attempts(failures, name, MAIN, most[name], so_far) for name in ENVIRONMENTS}
    for limit in range(1, ATTEMPTS + 1):
        cut = {name: attempts(failures, name, MAIN, limit, so_far=True) for name in whole if limit < most[name]}
        runs = [run for runs in (whole | cut).values() for run in runs]
        pooled = show(f"All frameworks, attempts: {limit} (one on {DEAREST})", runs, MAIN, limit)
    followed = sum(bool(run.follow_ups) for run in pooled[0].runs)
    print(f"{followed} of the repairs needed a follow-up.")
    saved = sum(run.replayed_tokens for run in pooled[0].runs)
    print(f"The steps replayed before the anchors would have cost {saved:,} tokens more.")
    for name, runs in whole.items():
        show(name, runs, MAIN, most[name])
    if plot:
        rows = [(each.strategy, Rate(each.repaired, each.failures)) for each in pooled]
        plot.write_text(rates_plot("Failures repaired", rows), encoding="utf-8")

    print(f"\n## A sample of the {CHEAPEST} repairs against the control\n")
    for run, result in confirmations(whole[CHEAPEST], so_far):
        arms = (f"{arm.passed} of {arm.trials}" for arm in (result.treated, result.control))
        name = f"{run.id}, follow-ups: {len(run.follow_ups)}"
        print(name, " against ".join(arms), f"p = {result.difference.p:.2g}", result.verdict, sep="  ", flush=True)

    once = attempts(failures, CHEAPEST, MAIN, 1, so_far=True) + attempts(failures, CHEAPEST, BLIND, 1, so_far)
    if found := reproduction(failures, so_far):
        print(f"\n## Reproduction on {CHEAPEST}\n", flush=True)
        show_reproductions(found)
    once += attempts(failures, CHEAPEST, WRITTEN, 1, so_far)
    show(f"{CHEAPEST}, one attempt", once, (*MAIN, *BLIND, *WRITTEN), 1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "failures", nargs="?", default=ROOT / "datasets/failures/report", type=lambda x: Path(x).resolve()
    )
    parser.add_argument("--so-far", action="store_true")
    parser.add_argument("--plot", type=lambda name: Path(name).resolve())
    main(**vars(parser.parse_args()))
