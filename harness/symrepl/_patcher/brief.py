"""What a proposer is told. It is made from the shown runs alone, and holds no expected answer."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from symrepl._analyst import Model
from symrepl._analyst.prompts import Templates
from symrepl._base.errors import SymreplError
from symrepl._base.text import one_line, shorten
from symrepl._bundle.reader import read_bundle
from symrepl._context import recommend
from symrepl._diagnose.rules import suspects
from symrepl._diagnose.symptoms import find_symptoms
from symrepl._fork.fork import Forks
from symrepl._insights import insights
from symrepl._patcher.bench import Bench, Run
from symrepl._patcher.gate import Standing
from symrepl._patcher.results import Options, Round
from symrepl._repair.advice import signatures
from symrepl._repair.batch import search
from symrepl._repair.edits import lasting
from symrepl._repair.omissions import omissions
from symrepl._store.runs import load
from symrepl._trace import Step, Trace, as_text

_MAX_FAILURES = 12
_MAX_STEPS = 24
_MAX_FINDINGS = 8
_MAX_TOOLS_TEXT = 16_000
_REPAIR_TRIALS = 10
_REPAIR_RUNS = 50
"""What the search for one hint may cost, in runs like the failed one. It would otherwise outspend the gate."""
_MAY_HOLD_ANSWERS = ("reasons", "contrast")
"""The leads that quote a check's reason, or the arguments of passing runs."""
_templates = Templates(__package__)


@dataclass(frozen=True, kw_only=True)
class Failure:
    """A failed run, in short."""

    task: str
    steps: tuple[str, ...]
    ending: str
    diagnosis: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Hint:
    """Guidance that repair verified on one failed run."""

    guidance: str
    task: str
    counts: str
    texts: tuple[str, ...]
    """The prompts that the hinted step read, in the order in which the guidance might be added to them."""


@dataclass(frozen=True, kw_only=True)
class ContextChange:
    """A fault in a prompt or knowledge file, with the edit that would mend it."""

    path: str
    reason: str
    diff: str
    runs: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """What the shown runs of one version say."""

    runs: int
    failed: int
    findings: tuple[str, ...]
    failures: tuple[Failure, ...]
    context: tuple[ContextChange, ...]
    hints: tuple[Hint, ...]
    tools: str = ""
    """Those that the failed runs were offered, which may come with the task and stand in no file."""


@dataclass(frozen=True, kw_only=True)
class Brief:
    """A proposer's instructions for one round."""

    target: str
    evidence: Evidence
    accepted: tuple[Round, ...]
    rejected: tuple[Round, ...]
    revising: Round | None = None
    """This round so far, where its edit is in the files and `evidence` tells how that ran."""
    deciding: int
    protect: tuple[str, ...]
    file: Path
    """Where a copy is kept."""
    bundles: tuple[Path, ...] = ()
    """The shown runs, which name the model for `--model same`. The text does not tell of them."""
    diff_size: int = 10_000
    """Characters of each earlier edit that are quoted."""

    @property
    def text(self) -> str:
        return _templates.render("brief", **vars(self), cut=lambda diff: shorten(diff.rstrip(), self.diff_size)) + "\n"

    def within(self, size: int) -> str:
        """Where the whole would be too long: without the tools and most of each diff, then with fewer failed runs."""
        brief = self
        if len(brief.text) > size:
            brief = replace(
                brief, evidence=replace(brief.evidence, tools=""), diff_size=min(self.diff_size // 5, size // 10)
            )
        while len(brief.text) > size and len(brief.evidence.failures) > 1:
            brief = replace(brief, evidence=replace(brief.evidence, failures=brief.evidence.failures[:-1]))
        return brief.text[:size]


def gather(
    version: Standing,
    bench: Bench,
    options: Options,
    checkout: Path,
    folder: Path,
    model: Model | None,
    broken: Sequence[Run] = (),
) -> Evidence:
    """`checkout` is the proposer's, so that nothing withheld is quoted. What the analyses keep goes under `folder`.

    `model` writes the hints that repair tries. `broken` are the runs that passed before an edit; they come first.
    """
    runs = [run for run in version.shown if not run.in_doubt or run in broken]
    # A check's reason may quote the expected answer.
    loaded = [(run, replace(load(run.bundle), reason=None, opinion=None)) for run in runs if run.bundle]
    traces = [trace for _, trace in loaded]
    harmed = {run.task: trace for run, trace in loaded if run in broken}
    others = {run.task: trace for run, trace in loaded if not run.passed and run.task not in harmed}
    varied = [*harmed.values(), *_varied(list(others.values()))]
    with _bundles_folder(folder):
        return Evidence(
            runs=len(runs),
            failed=sum(not run.surely_passed for run in runs),
            findings=_findings(traces),
            failures=tuple(_failure(trace, at < len(harmed)) for at, trace in enumerate(varied[:_MAX_FAILURES])),
            tools=signatures(*varied[:_MAX_FAILURES])[:_MAX_TOOLS_TEXT],
            context=_context(traces, checkout),
            hints=tuple(
                filter(None, (_hint(trace, version.tree, bench, options, model) for trace in varied[: options.repairs]))
            ),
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
        if each.verdict != "refuted" and each.scout not in _MAY_HOLD_ANSWERS
    )[:_MAX_FINDINGS]


def _context(traces: Sequence[Trace], checkout: Path) -> tuple[ContextChange, ...]:
    return tuple(
        ContextChange(path=each.path, reason=each.reason, diff=each.diff, runs=each.traces)
        for each in recommend(traces, checkout)
        if each.path is not None
    )[:_MAX_FINDINGS]


def _failure(trace: Trace, passed_before: bool = False) -> Failure:
    symptoms = find_symptoms(trace)
    found = suspects(trace, symptoms)[:2]
    half = _MAX_STEPS // 2
    wanted = {*range(half), *range(len(trace.steps) - half, len(trace.steps)), *(each.step for each in found)}
    reasons = ["This task passed without the edit."] if passed_before else []
    reasons += [f"Step {each.step} is a suspect: {each.reason}" for each in found]
    others = [each for each in symptoms if not any(each.evidence in reason for reason in reasons)]
    reasons += [
        f"Step {each.step}: {each.evidence} {each.instruction}" for each in omissions(trace)[:1] if each.is_sure
    ]
    ending = one_line(f"raised {trace.error}" if trace.error else f"returned {as_text(trace.result)}", 300)
    return Failure(
        task=one_line(trace.task, 600),
        steps=tuple(line for step in trace.steps if step.index in wanted for line in _lines(step, trace.task)),
        ending="did not end: it crashed, or ran out of time or calls" if trace.outcome == "incomplete" else ending,
        diagnosis=tuple(reasons + [f"Step {each.step}, {each.category}: {each.evidence}" for each in others[:3]]),
    )


def _lines(step: Step, task: str) -> Iterator[str]:
    """A later request is no step, but the answer makes no sense without it."""
    requests = [message.text for message in step.new_messages if message.role == "user" and message.text != task]
    yield from (f"user: {one_line(text, 300)}" for text in requests[-1:] if step.index and text)
    what = "model" if step.kind == "model" else f"{step.kind} {step.name}({one_line(as_text(step.arguments), 300)})"
    yield f"{step.index}. {f'{step.agent}, ' if step.agent else ''}{what}: {one_line(step.text, 300)}"


def _hint(trace: Trace, tree: str, bench: Bench, options: Options, model: Model | None) -> Hint | None:
    bench.require_budget()
    # A quarter at most, so that the edit can still be tried.
    quarter, calls = bench.budget.left // 4, sum(step.kind == "model" for step in trace.steps)
    limits = replace(options.limits, budget=replace(quarter, calls=min(quarter.calls, _REPAIR_RUNS * max(1, calls))))
    forks = Forks(read_bundle(Path(trace.source)), bench.open(tree).pool, limits, for_verdict=True, version=tree)
    try:
        repair = search(forks, _REPAIR_TRIALS, model=model)
    except SymreplError:  # This run cannot be forked; its diagnosis still stands in the brief.
        return None
    finally:
        bench.budget.spend(forks.budget.spent)
    if repair.verdict != "verified" or not repair.guidance or repair.marked:
        return None
    step, treated, control = trace.steps[repair.step], repair.treated, repair.control
    messages = list(step.prompt or ())
    system = [message.text for message in messages if message.role == "system"]
    tools = [tool.description for tool in step.tools if tool.name in repair.guidance]
    asked = [message.text for message in messages if message.role == "user"][:1]
    forced = ", its calls required through the API (`tool_choice`)," if repair.kind == "call" else ""
    return Hint(
        guidance=lasting(repair.guidance, step),
        task=one_line(trace.task, 300),
        counts=f"{treated.passed} of {treated.trials} passed with it{forced} and {control.passed} of {control.trials} "
        "without",
        texts=(*system, *tools, *([] if system else asked)),
    )
