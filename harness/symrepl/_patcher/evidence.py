"""What the shown runs of one version say: findings, diagnoses, faults of the context, and verified hints."""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from symrepl._base.errors import SymreplError
from symrepl._bundle.reader import read_bundle
from symrepl._context import recommend
from symrepl._diagnose.rules import suspects
from symrepl._diagnose.symptoms import find_symptoms
from symrepl._fork.fork import Forks
from symrepl._insights import insights
from symrepl._patcher.bench import Bench, Run
from symrepl._patcher.budget import Budget
from symrepl._repair.search import search
from symrepl._store.runs import load
from symrepl._trace import Step, Trace, as_text

_MAX_FAILURES = 12
_MAX_STEPS = 12
_MAX_FINDINGS = 8
_REPAIR_TRIALS = 6


@dataclass(frozen=True, kw_only=True)
class Failure:
    task: str
    steps: tuple[str, ...]
    ending: str
    diagnosis: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Hint:
    guidance: str
    task: str
    counts: str
    texts: tuple[str, ...]
    """The prompts that the hinted step read, in the order in which the guidance might be added to them."""


@dataclass(frozen=True, kw_only=True)
class ContextChange:
    path: str
    reason: str
    diff: str
    runs: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Evidence:
    runs: int
    failed: int
    findings: tuple[str, ...]
    failures: tuple[Failure, ...]
    context: tuple[ContextChange, ...]
    hints: tuple[Hint, ...]


def gather(
    runs: Sequence[Run], tree: str, bench: Bench, budget: Budget, checkout: Path, repairs: int, folder: Path
) -> Evidence:
    """`checkout` is the proposer's, so that nothing withheld is quoted. What the analyses keep goes under `folder`."""
    loaded = [(run, load(run.bundle)) for run in runs if run.bundle]
    traces = [trace for _, trace in loaded]
    failed = {run.task: trace for run, trace in loaded if not run.passed}
    varied = _varied(list(failed.values()))
    with _bundles_folder(folder):
        return Evidence(
            runs=len(runs),
            failed=sum(not run.passed for run in runs),
            findings=_findings(traces),
            failures=tuple(map(_failure, varied[:_MAX_FAILURES])),
            context=_context(traces, checkout),
            hints=tuple(hint for trace in varied[:repairs] if (hint := _hint(trace, tree, bench, budget))),
        )


@contextlib.contextmanager
def _bundles_folder(folder: Path) -> Iterator[None]:
    """Forks and caches would otherwise appear among the user's own bundles."""
    before = os.environ.get("SYMREPL_DIR", "")
    os.environ["SYMREPL_DIR"] = str(folder)
    try:
        yield
    finally:
        os.environ["SYMREPL_DIR"] = before
        if not before:
            del os.environ["SYMREPL_DIR"]


def _varied(traces: Sequence[Trace]) -> list[Trace]:
    """One failure of each kind, the commonest kind first, before a second of any."""
    kinds = [frozenset(symptom.rule for symptom in find_symptoms(trace)) for trace in traces]
    order = sorted(range(len(traces)), key=lambda at: (kinds[:at].count(kinds[at]), -kinds.count(kinds[at])))
    return [traces[at] for at in order]


def _findings(traces: Sequence[Trace]) -> tuple[str, ...]:
    found = insights([trace.source for trace in traces]).findings if traces else ()
    return tuple(
        f"{'Confirmed' if each.verdict == 'confirmed' else 'A lead'}: {each.title} (failed: {each.matching.failed} of "
        f"{each.matching.runs} such runs, {each.others.failed} of {each.others.runs} others)."
        for each in found
        if each.verdict != "refuted"
    )[:_MAX_FINDINGS]


def _context(traces: Sequence[Trace], checkout: Path) -> tuple[ContextChange, ...]:
    return tuple(
        ContextChange(path=each.path, reason=each.reason, diff=each.diff, runs=each.traces)
        for each in recommend(traces, checkout)
        if each.path is not None
    )[:_MAX_FINDINGS]


def _failure(trace: Trace) -> Failure:
    symptoms = find_symptoms(trace)
    found = suspects(trace, symptoms)[:2]
    half = _MAX_STEPS // 2
    wanted = {*range(half), *range(len(trace.steps) - half, len(trace.steps)), *(each.step for each in found)}
    reasons = [f"Step {each.step} is a suspect: {each.reason}" for each in found]
    others = [each for each in symptoms if not any(each.evidence in reason for reason in reasons)]
    ending = _short(f"raised {trace.error}" if trace.error else f"returned {as_text(trace.result)}")
    return Failure(
        task=_short(trace.task, 600),
        steps=tuple(_step(step) for step in trace.steps if step.index in wanted),
        ending="did not end: it crashed, or ran out of time or calls" if trace.outcome == "incomplete" else ending,
        diagnosis=tuple(reasons + [f"Step {each.step}, {each.category}: {each.evidence}" for each in others[:3]]),
    )


def _step(step: Step) -> str:
    what = "model" if step.kind == "model" else f"{step.kind} {step.name}({_short(as_text(step.arguments))})"
    return f"{step.index}. {f'{step.agent}, ' if step.agent else ''}{what}: {_short(step.text)}"


def _short(text: str, width: int = 300) -> str:
    line = " ".join(text[: 4 * width].split())
    return line if len(line) <= width else f"{line[:width]}…"


def general(guidance: str, task: str) -> str:
    """Without the values that it quotes from this one task, as a prompt serves them all."""
    return re.sub(r'"([^"]+)"', lambda quoted: "from the request" if quoted[1] in task else quoted[0], guidance)


def _hint(trace: Trace, tree: str, bench: Bench, budget: Budget) -> Hint | None:
    budget.require()
    # A quarter at most, so that the edit can still be tried.
    limits = replace(bench.limits, budget=budget.left // 4)
    forks = Forks(read_bundle(Path(trace.source)), bench.open(tree).pool, limits, for_verdict=True)
    try:
        repair = search(forks, _REPAIR_TRIALS)
    except SymreplError:  # This run cannot be forked; its diagnosis still stands in the brief.
        return None
    finally:
        budget.spend(forks.budget.spent)
    if repair.verdict != "verified" or not repair.guidance:
        return None
    step, treated, control = trace.steps[repair.step], repair.treated, repair.control
    messages = list(step.prompt or ())
    system = [message.text for message in messages if message.role == "system"]
    tools = [tool.description for tool in step.tools if tool.name in repair.guidance]
    asked = [message.text for message in messages if message.role == "user"][:1]
    return Hint(
        guidance=general(repair.guidance, trace.task),
        task=_short(trace.task),
        counts=f"{treated.passed} of {treated.trials} passed with it, {control.passed} of {control.trials} without",
        texts=(*system, *tools, *([] if system else asked)),
    )
