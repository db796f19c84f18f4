"""How often `counterfactual` names a planted fault's exact step, and its live calls beside a linear scan's.

    python benchmarks/counterfactual.py [--runs N] [--forked N] [--seed N]

The model is a seeded script, so this measures the search, and no model's quality. `--runs` simulates the forks in
this process. `--forked` records real runs of the same model behind an HTTP server, and forks them for real.
"""

import argparse
import contextlib
import json
import os
import random
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import mean, median
from typing import Any

import numpy as np
from scipy.stats import binom

from symrepl._base import defaults as _defaults
from symrepl._base.stats import Rate
from symrepl._bundle.reader import read_bundle
from symrepl._bundle.tracing import to_trace
from symrepl._diagnose.counterfactual import anchors_of, locate
from symrepl._diagnose.counterfactual.lock_in import likeliest
from symrepl._diagnose.counterfactual.search import SEARCHING, search
from symrepl._diagnose.diagnosis import COUNTERFACTUAL_CALLS
from symrepl._diagnose.suspect import Suspect
from symrepl._engine.plan import Cost
from symrepl._fork.fork import Forks
from symrepl._fork.limits import Limits
from symrepl._runner.pool import Pool
from symrepl._trace import Step, Trace

FAULTS = ("wrong value", "dropped constraint", "ignored error")
LENGTHS = (10, 20, 30, 50, 100, 200)
PRICE = 10
UNLIMITED = 10**9
MOST_ASKED = 0.99
"""Of the scan's accuracy: no scan reaches 100%, which a sample of the search may."""
Note = dict[str, Any]

PROGRAM = """
import json, os, sys
import httpx, symrepl

client = httpx.Client(base_url=os.environ["OPENAI_BASE_URL"])

@symrepl.tool(effect="read")
def price(item):
    return client.get(f"/price/{item}").json()["price"]

@symrepl.record(check=lambda note, items: note == {"items": items, "total": 10 * items, "currency": "EUR"})
def add_up(items):
    note = {"items": 0, "total": 0, "currency": "EUR"}
    for item in range(items):
        messages = [{"role": "user", "content": json.dumps([note, price(item)])}]
        reply = client.post("/chat/completions", json={"model": "noisy", "messages": messages}).json()
        note = json.loads(reply["choices"][0]["message"]["content"])
    return note

if __name__ == "__main__":
    add_up(int(sys.argv[1]))
"""


@dataclass(frozen=True)
class Planted:
    """A run that adds up prices. Each turn is a tool step and then a model step, which rewrites a running note."""

    fault: str
    turns: int
    turn: int
    right: float
    """The chance that the model gets the faulty turn right when asked again."""
    slip: float
    """The chance of a new mistake in each other turn."""
    leak: float
    """The chance that the last turn notices any mistake, and mends it."""
    outage: float = 0.5
    """The chance that the tool before an ignored error fails again."""

    @property
    def step(self) -> int:
        return 2 * self.turn + 1

    @property
    def as_recorded(self) -> "Planted":
        return replace(self, right=0, slip=0, leak=0, outage=1)

    def price(self, turn: int, luck: random.Random) -> int | str:
        down = self.fault == "ignored error" and turn == self.turn and luck.random() < self.outage
        return "Error: the shop is down, use the list price" if down else PRICE

    def reply(self, note: Note, price: int | str, luck: random.Random) -> Note:
        turn = note["items"]
        good = note | {"items": turn + 1, "total": note["total"] + PRICE}
        if turn == self.turns - 1 and luck.random() < self.leak:
            return self.note_after(self.turns)
        if turn != self.turn:
            return good | {"total": good["total"] + 1} if luck.random() < self.slip else good
        if luck.random() < self.right or (self.fault == "ignored error" and price == PRICE):
            return good
        mistakes = ({"total": good["total"] + 1000}, {"currency": None}, {"total": note["total"] - 1000})
        return good | mistakes[FAULTS.index(self.fault)]

    def note_after(self, turns: int) -> Note:
        return {"items": turns, "total": PRICE * turns, "currency": "EUR"}

    def fork(self, step: int, luck: random.Random) -> bool:
        first, recorded = step // 2, self.as_recorded
        note = self.note_after(min(first, self.turn))
        for turn in range(note["items"], self.turns):
            tool, model = (self if 2 * turn + part >= step else recorded for part in (0, 1))
            note = model.reply(note, tool.price(turn, luck), luck)
        return note == self.note_after(self.turns)

    def rate(self, step: int) -> float:
        """The chance that `fork(step)` passes."""
        spared = 1 - self.outage if self.fault == "ignored error" and step < self.step else 0
        clean = (spared + (1 - spared) * self.right) * (1 - self.slip) ** (self.turns - step // 2 - 1)
        return self.leak + (1 - self.leak) * clean * (step <= self.step)


@dataclass(frozen=True)
class Searched:
    planted: Planted
    step: int | None
    likeliest: int
    calls: int
    searching_calls: int
    anchors: int


class Simulated:
    def __init__(self, planted: Planted, luck: random.Random, budget: int) -> None:
        self._planted, self._luck, self._budget = planted, luck, budget
        self.done: dict[tuple[str, int], list[bool]] = defaultdict(list)
        self.calls: dict[str, int] = defaultdict(int)

    def outcomes(self, phase: str, steps: Sequence[int], each: int) -> list[list[bool]]:
        for step in [step for number in range(each) for step in steps if len(self.done[phase, step]) <= number]:
            calls, left = self._planted.turns - step // 2, self._budget - sum(self.calls.values())
            self.calls[phase] += min(calls, left)
            if calls > left:
                break
            self.done[phase, step].append(self._planted.fork(step, self._luck))
        return [self.done[phase, step] for step in steps]


def plant(steps: int, luck: random.Random) -> Planted:
    turns = steps // 2
    slip = 1 - luck.uniform(0.6, 1) ** (1 / turns)
    leak = luck.choice([0, 0, 0.02, 0.05])
    return Planted(luck.choice(FAULTS), turns, luck.randrange(turns), luck.uniform(0.2, 0.9), slip, leak)


def guesses(planted: Planted, luck: random.Random, hit: float = 0.3) -> list[Suspect]:
    """Three suspects. The first is right with the chance `hit`; all else is wrong."""
    steps = luck.sample([step for step in range(2 * planted.turns) if step != planted.step], 3)
    steps[0] = planted.step if luck.random() < hit else steps[0]
    return [Suspect(step, None, score, "") for step, score in zip(steps, (0.7, 0.3, 0.2), strict=True)]


def simulate(planted: Planted, suspects: Sequence[Suspect], luck: random.Random, budget: int = UNLIMITED) -> Searched:
    steps = (
        Step(index=index, kind="model" if index % 2 else "tool", effect="read", anchor=True)
        for index in range(2 * planted.turns)
    )
    source = Simulated(planted, luck, budget)
    found = search(anchors_of(Trace(id="", source="", steps=tuple(steps)), suspects, Limits().may_change), source)
    anchors = len({step for _, step in source.done})
    return Searched(
        planted, found.step, likeliest(found.chances)[0], sum(source.calls.values()), source.calls[SEARCHING], anchors
    )


def linear_scan(runs: Sequence[Planted], accuracy: float) -> str:
    """The expected calls of the cheapest scan that is as accurate, with its two numbers tuned on these very runs.

    It goes backwards, where trials are cheapest, over model steps alone. It stops at the first that has `need`
    passes in at most `most` trials, and leaves a step as soon as that is out of reach.
    """
    rates = np.array([[run.rate(step) for step in range(2 * run.turns - 1, 0, -2)] for run in runs])
    places = [run.turns - 1 - run.turn for run in runs]
    calls, options = np.arange(1, rates.shape[1] + 1), []
    for need in range(1, 21):
        # The chance of each count of passes, among scans that are still at this step.
        counts = np.zeros((need, *rates.shape))
        counts[0], accepted, running = 1, np.zeros(rates.shape), []
        for most in range(1, 161):
            running.append(counts.cumsum(axis=0).astype(np.float32))
            accepted = accepted + counts[-1] * rates
            counts = counts * (1 - rates) + np.concatenate([np.zeros((1, *rates.shape)), counts[:-1] * rates])
            reached = np.cumprod(np.hstack([np.ones((len(runs), 1)), 1 - accepted[:, :-1]]), axis=1)
            if (reached * accepted)[range(len(runs)), places].mean() >= accuracy:
                hopeless = [need - 1 - (most - done) for done in range(most)]
                trials = sum(
                    now[-1] - (now[low] if low >= 0 else 0) for now, low in zip(running, hopeless, strict=True)
                )
                options.append((float((reached * trials * calls).sum(axis=1).mean()), need, most))
                break
        if len(options) == 2:  # Asking for more passes only costs more.
            break
    return "{:,.0f} ({} of {})".format(*min(options)) if options else "none is as accurate"


def exact(results: Sequence[Searched]) -> Rate:
    return Rate(sum(result.step == result.planted.step for result in results), len(results))


def row(name: str, results: Sequence[Searched], *more: str) -> None:
    rate, unnamed = exact(results), sum(result.step is None for result in results)
    cells = [
        name,
        f"{rate.passed}/{rate.trials}, {rate.value:.1%} ({rate.interval[0]:.1%} to {rate.interval[1]:.1%})",
        f"{rate.trials - rate.passed - unnamed} / {unnamed}",
        f"{mean(result.likeliest == result.planted.step for result in results):.1%}",
        f"{median(result.anchors for result in results):.0f}",
        f"{mean(result.calls for result in results):,.0f} ({mean(result.searching_calls for result in results):,.0f})",
    ]
    print("|", " | ".join([*cells, *more]), "|", flush=True)


def simulated_figures(runs: int, luck: random.Random) -> None:
    def sample(
        steps: int,
        change: Callable[[Planted], Planted] = lambda planted: planted,
        suspects: Callable[[Planted], Sequence[Suspect]] = lambda planted: guesses(planted, luck),
        budget: int = UNLIMITED,
    ) -> list[Searched]:
        plants = (change(plant(steps, luck)) for _ in range(runs))
        return [simulate(planted, suspects(planted), luck, budget) for planted in plants]

    everything = []
    for steps in LENGTHS:
        everything += (results := sample(steps))
        row(
            f"{steps} steps",
            results,
            linear_scan([each.planted for each in results], min(exact(results).value, MOST_ASKED)),
        )
    row("all", everything)
    for fault in FAULTS:
        row(fault, [result for result in everything if result.planted.fault == fault])
    for budget, lengths in ((_defaults.MAX_CALLS, LENGTHS[:3]), (COUNTERFACTUAL_CALLS, LENGTHS[2:])):
        for steps in lengths:
            row(f"{steps} steps, at most {budget} calls", sample(steps, budget=budget))
    for name, hit in (("right", 1), ("wrong", 0)):
        row(f"50 steps, {name} suspect", sample(50, suspects=lambda planted, hit=hit: guesses(planted, luck, hit)))
    row("50 steps, no suspect", sample(50, suspects=lambda planted: ()))
    row("50 steps, low rate", sample(50, lambda planted: replace(planted, right=luck.uniform(0.1, 0.3))))
    row("50 steps, leak of 10%", sample(50, lambda planted: replace(planted, leak=0.1)))


def forked_figures(runs: int, luck: random.Random) -> None:
    sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
    from support.model_server import ModelServer

    forked, simulated, passed, expected, variance = [], [], 0, 0.0, 0.0
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), ModelServer() as server:
        os.environ.update(server.env, SYMREPL_DIR=folder)
        Path("app.py").write_text(PROGRAM)

        def serve(model: Planted) -> None:
            server.script = lambda request: json.dumps(model.reply(*json.loads(request.last), luck))
            server.site = lambda method, path, body, headers: {"price": model.price(int(Path(path).name), luck)}

        with Pool() as pool:
            for number in range(runs):
                planted = replace(plant(LENGTHS[number // 3 % 4], luck), fault=FAULTS[number % 3])
                serve(planted.as_recorded)
                subprocess.run([sys.executable, "app.py", str(planted.turns)], check=True)
                serve(planted)
                (path,) = Path(folder).glob("*.symrepl")
                bundle, suspects, tried = read_bundle(path), guesses(planted, luck), []
                limits = Limits(budget=Cost(calls=UNLIMITED, tokens=UNLIMITED))
                found = locate(Forks(bundle, pool, limits, for_verdict=True), to_trace(bundle), suspects, tried.append)
                path.unlink()
                searching = sum(each.trial.cost.calls for each in tried if each.phase == SEARCHING)
                forked.append(
                    Searched(
                        planted, found.step, found.suspects[0].step, found.cost.calls, searching, len(found.probed)
                    )
                )
                simulated += [simulate(planted, suspects, luck) for _ in range(20)]
                for probe in found.probed:
                    passes = binom(probe.trials, planted.rate(probe.step))
                    passed, expected, variance = (
                        passed + probe.passed,
                        expected + passes.mean(),
                        variance + passes.var(),
                    )
    row("really forked", forked)
    row("the same runs, simulated 20 times", simulated)
    print(f"Real forks that passed: {passed}; the model's rates predict {expected:.0f} +- {variance**0.5:.0f}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=200, help="simulated runs for each row")
    parser.add_argument("--forked", type=int, default=0, help="runs to record and fork for real")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    print("| Runs | Exact step (95% interval) | Wrong / none | Ranked first | Anchors | Calls (search) | Linear scan |")
    if options.runs:
        simulated_figures(options.runs, random.Random(options.seed))
    if options.forked:
        forked_figures(options.forked, random.Random(options.seed))


if __name__ == "__main__":
    main()
