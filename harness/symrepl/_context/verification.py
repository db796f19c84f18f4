"""Running an edit: forks of the recorded runs in a scratch copy that has it, against forks in one that does not."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from symrepl._base.errors import SymreplError
from symrepl._bundle.reader import Bundle, read_bundle
from symrepl._bundle.tracing import last_anchor_of, to_trace
from symrepl._context.analysis import Analysis
from symrepl._context.causes import Cause
from symrepl._context.conversations import Conversation, conversations_of
from symrepl._context.proposals import Proposal
from symrepl._context.report import Count, Forked, Verification
from symrepl._context.values import Value, values_in
from symrepl._engine.plan import Cost, Plan
from symrepl._fork.arms import Budget, Trial
from symrepl._fork.fork import ForkArm, Forks, Intervention
from symrepl._fork.limits import Limits
from symrepl._project.scratch import scratch_copy
from symrepl._project.sources import Edit
from symrepl._runner.pool import Pool
from symrepl._trace import Step, Trace, as_text
from symrepl._trials.experiment import Experiment, OnTrial
from symrepl._trials.ledger import Ledger
from symrepl._trials.verdict import CONFIRMING, confirm

MOST_RUNS = 10
"""Of the complained-of runs, and of the satisfied ones, how many are forked for one edit."""
_LOOKING_FOR_HARM = "looking for harm"


class _Judged(ForkArm):
    """An arm whose trials pass by `is_right`, where it can tell."""

    def __init__(self, forks: Forks, anchor: int, is_right: Callable[[Trial], bool | None]) -> None:
        super().__init__(forks, Intervention(step=anchor))
        self._is_right = is_right

    def __str__(self) -> str:
        return f"{self.task} {'without the edit' if self.version == 'unedited' else 'with the edit'}"

    def run(self, budget: Cost) -> Trial:
        trial = super().run(budget)
        if trial.problem or trial.simulated or trial.outcome in ("failed", "incomplete"):
            return trial
        right = self._is_right(trial)
        return trial if right is None else replace(trial, outcome="passed" if right else "failed")


class _Run:
    """A recorded run, with an arm in the edited copy and one in the plain copy."""

    def __init__(self, trace: Trace, step: Step, proposal: Proposal, limits: Limits, complained_of: bool) -> None:
        self.trace, self.complained_of, self._cause, self._limits = trace, complained_of, proposal.causes[0], limits
        self.bundle = read_bundle(Path(trace.source).resolve())
        self.anchor = max(min(step.index, last_anchor_of(self.bundle)), 0)
        ending = self.bundle.finish
        self.by_check = bool(limits.check or (ending and ending.outcome == "failed" and not trace.error))
        """A check that passed the faulty run cannot tell whether the fault is gone."""

    def arms(self, pools: Mapping[str, Pool]) -> Sequence[_Judged]:
        """The anchor runs live, so a tool reads the file anew. So does any earlier step that the edit changes."""
        plan, judge = Plan(live_on_divergence=True), self._is_right if self.complained_of else self._is_as_before
        forks = (Forks(self.bundle, pool, self._limits, base=plan, version=v, quiet=True) for v, pool in pools.items())
        return [_Judged(each, self.anchor, judge) for each in forks]

    def follows_the_edit(self, trial: Trial) -> bool:
        """A user who did not notice the fault now gets the new value, and all else as before. That is no harm."""
        before, old = _values(self.trace.result), self._cause.old
        return (old is None or old in before) and before != _values(trial.result) == before - {old} | {self._cause.new}

    def _is_right(self, trial: Trial) -> bool | None:
        cause, answer = self._cause, as_text(trial.result)
        if self.by_check:
            return None
        if not cause.complaint.by_user and trial.bundle:
            (conversation,) = conversations_of([to_trace(read_bundle(trial.bundle))])
            failed = [turn.failed for turn in conversation.turns if turn.tool == cause.complaint.answer.tool]
            return bool(failed) and not any(failed)
        if cause.new is None or cause.fault == "TOOL_PROMPT_ERROR":
            return None
        return cause.new.stands_in(answer) and not (cause.old and cause.old.stands_in(answer))

    def _is_as_before(self, trial: Trial) -> bool:
        same = _values(trial.result) == _values(self.trace.result)
        return trial.outcome == "passed" or same or self.follows_the_edit(trial)


def verified(
    analysis: Analysis, limits: Limits, trials: int, on_trial: OnTrial, on_error: Callable[[SymreplError], None]
) -> Analysis:
    """Test each edit as one experiment. Unless one was cut short, all start afresh next time."""
    sources, experiments = place_in_project(analysis.report.sources), list[Experiment]()

    def verify(proposal: Proposal, edit: Edit) -> Verification:
        if not (runs := _runs_for(proposal, analysis.satisfied, limits)):
            return Verification(verdict="untested", notes=("Only bundles can be forked, and these runs are logs.",))
        ledger = Ledger.unfinished(("context", edit.diff, [run.trace.id for run in runs], trials), limits)
        experiments.append(Experiment(ledger, Budget(sum((limits.budget for _ in runs), Cost())), on_trial=on_trial))
        return _tested(edit, sources, runs, experiments[-1], trials)

    found = []
    for proposal, each in zip(analysis.proposals, analysis.report.recommendations, strict=True):
        try:
            tested = verify(proposal, proposal.edit) if proposal.edit else None
        except SymreplError as error:
            on_error(error)
            tested = Verification(verdict="untested", notes=(str(error),))
        is_checked = each.grounds == "users" and tested and tested.verdict == "verified" and tested.by_check
        found.append(replace(each, verification=tested, grounds="check" if is_checked else each.grounds))
    if not any(experiment.stopped_because for experiment in experiments):
        for experiment in experiments:
            experiment.close()
    return analysis.with_recommendations(found)


def _runs_for(proposal: Proposal, satisfied: Sequence[Conversation], limits: Limits) -> list[_Run]:
    """The complained-of bundles, then satisfied ones that read the like."""
    readers = list({trace.id: (trace, step) for trace, step in filter(None, map(_reader, proposal.causes))}.values())
    faulty = [_Run(*each, proposal, limits, True) for each in readers[:MOST_RUNS]]
    return faulty and faulty + [_Run(*each, proposal, limits, False) for each in _alike(satisfied, readers[0][1])]


def _tested(edit: Edit, sources: Path, runs: Sequence[_Run], experiment: Experiment, each_arm: int) -> Verification:
    faulty = [run for run in runs if run.complained_of]
    with scratch_copy(Path.cwd()) as edited, scratch_copy(Path.cwd()) as plain:
        edit.apply(edited / sources)
        with Pool(folder=edited) as treated, Pool(folder=plain) as control:
            arms = {run: run.arms({"edited": treated, "unedited": control}) for run in runs}
            comparison = confirm(experiment, [(arms[run][0], arms[run][1]) for run in faulty], each_arm)
            others = [arm for run in runs[len(faulty) :] for arm in arms[run]]
            is_complete = experiment.fill(_LOOKING_FOR_HARM, others, each_arm)
    trials = {
        run: [experiment.counted(CONFIRMING if run.complained_of else _LOOKING_FOR_HARM, arm) for arm in arms[run]]
        for run in runs
    }
    forked = [_forked(run, *trials[run]) for run in runs if trials[run][0]]
    changed = sum(not each.good for each in forked if not each.complained_of)
    verdict = "inconclusive" if comparison.verdict == "verified" and not is_complete else comparison.verdict
    notes = [
        f"{run.trace.id} had the fault unnoticed, and now gives the new value."
        for run in runs[len(faulty) :]
        if any(map(run.follows_the_edit, trials[run][0]))
    ]
    if unjudged := any(trial.outcome == "unknown" for run in faulty for trial in trials[run][0]):
        notes.append("Nothing can tell whether these runs are right now. Name a --check.")
    with_edit, without = comparison.treated, comparison.control
    return Verification(
        verdict="harmful" if changed else verdict if with_edit.trials and not unjudged else "untested",
        complained_of=sum(each.complained_of for each in forked),
        now_right=sum(each.good for each in forked if each.complained_of),
        satisfied=sum(not each.complained_of for each in forked),
        changed=changed,
        treated=Count(passed=with_edit.passed, trials=with_edit.trials, interval=with_edit.interval),
        control=Count(passed=without.passed, trials=without.trials, interval=without.interval),
        p=comparison.difference.p if with_edit.trials and not (unjudged or experiment.why_short()) else None,
        by_check=all(run.by_check for run in faulty),
        simulated=comparison.simulated,
        runs=tuple(forked),
        held_back=experiment.held_back,
        notes=(*notes, *experiment.problems, *filter(None, [experiment.why_short()])),
        cost=experiment.cost,
    )


def place_in_project(sources: Path) -> Path:
    if not sources.resolve().is_relative_to(project := Path.cwd().resolve()):
        raise SymreplError(
            f"--verify edits a copy of the working folder, and {sources} is outside it. Run this from the folder "
            "of the recorded program, with the sources inside."
        )
    return sources.resolve().relative_to(project)


def bundles_of(proposals: Sequence[Proposal]) -> list[Bundle]:
    """Of the complained-of runs that would be forked."""
    readers = (_reader(cause) for each in proposals if each.edit for cause in each.causes[:MOST_RUNS])
    return [read_bundle(Path(trace.source)) for trace, _ in filter(None, readers)]


def _reader(cause: Cause) -> tuple[Trace, Step] | None:
    """The first step that read the text: the faulty one; for a prompt or a description, the first model call."""
    trace = next(trace for trace in cause.complaint.conversation.traces if trace.id == cause.turn.trace)
    if trace.format != "bundle" or not trace.steps:
        return None
    step = trace.steps[cause.turn.step]
    if cause.turn.role == "assistant":
        step = next((each for each in trace.steps if each.kind == "model" and each.agent == step.agent), step)
    return trace, step


def _alike(satisfied: Sequence[Conversation], reader: Step) -> list[tuple[Trace, Step]]:
    """Runs with a step like the one that read the text; first those that read the very same."""
    found = []
    for trace in (trace for conversation in satisfied for trace in conversation.traces):
        alike = [step for step in trace.steps if (step.kind, step.name) == (reader.kind, reader.name)]
        if alike and trace.format == "bundle" and trace.outcome in ("passed", "unknown"):
            found.append((all(step.text != reader.text for step in alike), trace, alike[0]))
    return [(trace, step) for _, trace, step in sorted(found, key=lambda each: each[0])[:MOST_RUNS]]


def _values(result: object) -> set[Value]:
    return {value for value in values_in(as_text(result)) if not value.is_loose}


def _forked(run: _Run, treated: Sequence[Trial], control: Sequence[Trial]) -> Forked:
    """A satisfied run that goes as wrong without the edit has not been harmed by it."""
    failed = [trial for trial in treated if trial.outcome != "passed"]
    usual = [] if run.complained_of else [_values(each.result) for each in control if each.outcome != "passed"]
    wrong = [trial for trial in failed if _values(trial.result) not in usual]
    shown = (wrong or treated)[0]
    return Forked(
        trace=run.trace.id,
        step=run.anchor,
        complained_of=run.complained_of,
        good=not wrong,
        before=as_text(run.trace.result)[:400],
        after=(shown.error or as_text(shown.result))[:400],
        treated=tuple(trial.bundle for trial in treated if trial.bundle),
        control=tuple(trial.bundle for trial in control if trial.bundle),
    )
