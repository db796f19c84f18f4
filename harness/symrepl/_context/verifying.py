"""Running an edit: forks of the recorded runs in a scratch copy that has it, against one that does not."""

import contextlib
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from symrepl._base.errors import SymreplError
from symrepl._bundle.reader import Bundle, read_bundle
from symrepl._bundle.tracing import last_anchor_of, to_trace
from symrepl._context.causes import Cause
from symrepl._context.conversations import Conversation, conversations_of
from symrepl._context.language import IGNORANCE
from symrepl._context.results import Count, Forked, Proposal, Verification
from symrepl._context.values import Value, values_in
from symrepl._engine.plan import Cost, Plan
from symrepl._fork.fork import Trial, trial_of
from symrepl._fork.limits import Limits
from symrepl._project.files import is_installed
from symrepl._runner.pool import Pool
from symrepl._trace import Step, Trace, as_text
from symrepl._trials.verdict import Tally, compare

MOST_RUNS = 10
"""Of the complained-of runs, and of the satisfied ones, how many are forked for one edit."""
_NOT_COPIED = (".git", ".symrepl", ".mypy_cache", ".ruff_cache", ".pytest_cache", ".tox")


@dataclass
class _Run:
    trace: Trace
    bundle: Bundle
    anchor: int
    complained_of: bool
    treated: list[Trial] = field(default_factory=list)
    control: list[Trial] = field(default_factory=list)


class Verifier:
    """`on_trial` is told of each trial, and what it was of."""

    def __init__(self, sources: Path, limits: Limits, trials: int, on_trial: Callable[[str, Trial], None]) -> None:
        self._project, self._sources = Path.cwd().resolve(), place_in_project(sources)
        self._limits, self._trials, self._on_trial = limits, trials, on_trial

    def verify(self, proposal: Proposal, satisfied: Sequence[Conversation]) -> Verification:
        assert proposal.edit is not None
        readers = list(
            {trace.id: (trace, step) for trace, step in filter(None, map(_reader, proposal.causes))}.values()
        )
        if not readers:
            return Verification(verdict="untested", notes=("Only bundles can be forked, and these runs are logs.",))
        runs = [_run(trace, step, True) for trace, step in readers[:MOST_RUNS]]
        runs += _satisfied_runs(satisfied, readers[0][1])
        with self._copy() as edited, self._copy() as plain:
            proposal.edit.apply(edited / self._sources)
            with Pool(folder=edited) as treated, Pool(folder=plain) as control:
                for run in runs:
                    for _ in range(self._trials):
                        run.treated.append(self._trial(run, treated, "with the edit"))
                        run.control.append(self._trial(run, control, "without it"))
        return _verification(runs, proposal)

    def _trial(self, run: _Run, pool: Pool, arm: str) -> Trial:
        """The anchor runs live, so a tool reads the file anew. So does any earlier step that the edit changes."""
        spent = sum((trial.cost for trial in (*run.treated, *run.control)), Cost())
        job = self._limits.job(run.bundle.path.resolve(), Plan(anchor=run.anchor, live_on_divergence=True))
        job = replace(job, plan=replace(job.plan, budget=self._limits.budget - spent), quiet=True)
        (report,) = pool.map([(run.bundle, job)])
        trial = trial_of(report)
        self._on_trial(f"{run.trace.id} {arm}", trial)
        return trial

    @contextlib.contextmanager
    def _copy(self) -> Iterator[Path]:
        def left_out(parent: str, names: list[str]) -> list[str]:
            paths = (Path(parent, name) for name in names)
            return [path.name for path in paths if _is_left_out(path, Path(scratch))]

        with tempfile.TemporaryDirectory(prefix="symrepl-context-") as scratch:
            yield Path(shutil.copytree(self._project, Path(scratch, "project"), symlinks=True, ignore=left_out))


def place_in_project(sources: Path) -> Path:
    project = Path.cwd().resolve()
    if not sources.resolve().is_relative_to(project):
        raise SymreplError(
            f"--verify edits a copy of the working folder, and {sources} is outside it. Run this from the folder "
            "of the recorded program, with the sources inside."
        )
    return sources.resolve().relative_to(project)


def bundles_of(proposals: Sequence[Proposal]) -> list[Bundle]:
    """Of the complained-of runs that would be forked."""
    readers = (_reader(cause) for each in proposals if each.edit for cause in each.causes[:MOST_RUNS])
    return [read_bundle(Path(trace.source)) for trace, _ in filter(None, readers)]


def _is_left_out(path: Path, scratch: Path) -> bool:
    ordinary = path.is_symlink() or path.is_dir() or path.is_file()
    return path.name in _NOT_COPIED or path == scratch or not ordinary or is_installed(path)


def _reader(cause: Cause) -> tuple[Trace, Step] | None:
    """The first step that read the text: the faulty one; for a prompt or a description, the first model call."""
    trace = next(trace for trace in cause.complaint.conversation.traces if trace.id == cause.turn.trace)
    if trace.format != "bundle" or not trace.steps:
        return None
    step = trace.steps[cause.turn.step]
    if cause.turn.role == "assistant":
        step = next((each for each in trace.steps if each.kind == "model" and each.agent == step.agent), step)
    return trace, step


def _run(trace: Trace, step: Step, complained_of: bool) -> _Run:
    bundle = read_bundle(Path(trace.source))
    return _Run(trace, bundle, max(min(step.index, last_anchor_of(bundle)), 0), complained_of)


def _satisfied_runs(satisfied: Sequence[Conversation], reader: Step) -> list[_Run]:
    """Those with a step like the one that read the text; first those that read the very same."""
    found = []
    for trace in (trace for conversation in satisfied for trace in conversation.traces):
        alike = [step for step in trace.steps if (step.kind, step.name) == (reader.kind, reader.name)]
        if alike and trace.format == "bundle" and trace.outcome in ("passed", "unknown"):
            found.append((all(step.text != reader.text for step in alike), trace, alike[0]))
    return [_run(trace, step, False) for _, trace, step in sorted(found, key=lambda each: each[0])[:MOST_RUNS]]


def _is_right(trial: Trial, run: _Run, proposal: Proposal) -> bool | None:
    """By a check that failed the recorded run; else by the answer's value. None where nothing can tell."""
    if trial.problem or trial.outcome == "incomplete":
        return None
    answer, recorded = as_text(trial.result), run.bundle.finish
    if trial.outcome == "failed":
        return False
    if trial.outcome == "passed" and (proposal.new is None or (recorded and recorded.outcome == "failed")):
        return True
    if not proposal.causes[0].complaint.by_user or proposal.causes[0].fault == "TOOL_PROMPT_ERROR":
        return _calls_are_right(trial, proposal)
    if proposal.new is None:
        return None
    says_old = proposal.old is not None and proposal.old.stands_in(answer)
    return proposal.new.stands_in(answer) and not says_old


def _calls_are_right(trial: Trial, proposal: Proposal) -> bool | None:
    """Where the complaint was a tool's error: the tool was called for real, and refused nothing."""
    complaint = proposal.causes[0].complaint
    if complaint.by_user or trial.bundle is None or trial.simulated:
        return None
    (conversation,) = conversations_of([to_trace(read_bundle(trial.bundle))])
    results = [turn for turn in conversation.turns if turn.tool == complaint.answer.tool]
    return bool(results) and not any(turn.failed for turn in results)


def _is_unharmed(trial: Trial, run: _Run) -> bool:
    """By its check; else it gives the values that it gave before, or gives without the edit. Wording may differ."""
    if trial.outcome in ("passed", "failed"):
        return trial.outcome == "passed" or any(each.outcome == "failed" for each in run.control)
    before = [run.trace.result, *(each.result for each in run.control)]
    return _gist(trial.result) in map(_gist, before)


def _follows_the_edit(trial: Trial, run: _Run, proposal: Proposal) -> bool:
    """A user who did not notice the fault now gets the new value, and all else as before. That is no harm."""
    (before, knew_nothing), (after, _) = _gist(run.trace.result), _gist(trial.result)
    had_the_fault = proposal.old in before if proposal.old else knew_nothing
    return trial.outcome == "unknown" and had_the_fault and after == (before - {proposal.old}) | {proposal.new}


def _gist(result: object) -> tuple[set[Value], bool]:
    text = as_text(result)
    return {value for value in values_in(text) if not value.is_loose}, bool(IGNORANCE.search(text))


def _marks(run: _Run, trials: Sequence[Trial], proposal: Proposal) -> list[bool | None]:
    """Whether each trial went as it should. None where nothing can tell."""
    if run.complained_of:
        return [_is_right(trial, run, proposal) for trial in trials]
    return [_follows_the_edit(trial, run, proposal) or _is_unharmed(trial, run) for trial in trials]


def _judged(run: _Run, trials: Sequence[Trial], proposal: Proposal) -> list[tuple[Path | None, bool]]:
    marks = zip(trials, _marks(run, trials, proposal), strict=True)
    return [(trial.bundle, right) for trial, right in marks if right is not None]


def _verification(runs: Sequence[_Run], proposal: Proposal) -> Verification:
    with_edit: list[tuple[Path | None, bool]] = []
    without: list[tuple[Path | None, bool]] = []
    forked, notes = [], list[str]()
    for run in runs:
        name, trials = run.trace.id, [trial for trial in run.treated if not trial.problem]
        if not run.complained_of and any(_follows_the_edit(trial, run, proposal) for trial in trials):
            notes.append(f"{name} had the fault unnoticed, and now gives the new value.")
        problems = (trial.problem for trial in (*run.treated, *run.control) if trial.problem)
        notes += (f"A trial of {name} was lost: {problem}." for problem in problems)
        marks = _marks(run, trials, proposal)
        if None in marks:
            notes.append(f"Nothing can tell whether {name} is right now. Name a --check.")
        elif marks:
            forked.append(_forked(run, all(marks), shown=trials[marks.index(all(marks))]))
            if run.complained_of:
                with_edit += _judged(run, run.treated, proposal)
                without += _judged(run, run.control, proposal)
    everything = [trial for run in runs for trial in (*run.treated, *run.control)]
    comparison = compare(Tally.of(with_edit), Tally.of(without)) if with_edit and without else None
    changed = sum(not each.good for each in forked if not each.complained_of)
    verification = Verification(
        verdict="harmful" if changed else comparison.verdict if comparison else "untested",
        complained_of=sum(each.complained_of for each in forked),
        now_right=sum(each.good for each in forked if each.complained_of),
        satisfied=sum(not each.complained_of for each in forked),
        changed=changed,
        simulated=any(trial.simulated for trial in everything),
        runs=tuple(forked),
        held_back=tuple(dict.fromkeys(held for trial in everything for held in trial.held_back)),
        notes=tuple(dict.fromkeys(notes)),
        cost=sum((trial.cost for trial in everything), Cost()),
    )
    if comparison is None:
        return verification
    treated, control = (
        Count(passed=a.passed, trials=a.trials, interval=a.interval) for a in (comparison.treated, comparison.control)
    )
    return replace(verification, treated=treated, control=control, p=comparison.difference.p)


def _forked(run: _Run, good: bool, shown: Trial) -> Forked:
    return Forked(
        trace=run.trace.id,
        step=run.anchor,
        complained_of=run.complained_of,
        good=good,
        before=as_text(run.trace.result)[:400],
        after=(shown.error or as_text(shown.result))[:400],
        treated=tuple(trial.bundle for trial in run.treated if trial.bundle),
        control=tuple(trial.bundle for trial in run.control if trial.bundle),
    )
