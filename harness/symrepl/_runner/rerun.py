"""One replay or fork, from its arguments to its report, in whichever process runs it."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from symrepl._base.errors import SymreplError
from symrepl._bundle.reader import Bundle
from symrepl._bundle.values import plain
from symrepl._engine.plan import Cost, HeldBack, Plan, Problem
from symrepl._engine.playback.guard import ALLOWANCE, Guard
from symrepl._engine.playback.halts import CannotGoLive, OverBudget, RecordingEnded
from symrepl._engine.playback.playback import Playback
from symrepl._engine.record.run import Execution, Program
from symrepl._engine.state.copies import Copies
from symrepl._engine.state.rewinder import Rewinder
from symrepl._runner.jobs import Report, Rerun
from symrepl._runner.program.arguments import Arguments
from symrepl._runner.program.changes import changes_since
from symrepl._runner.program.checkouts import changed_files, full_commit
from symrepl._runner.program.driver import Work, to_end
from symrepl._runner.state import attach
from symrepl._trace import Outcome, as_text


class Rerunning:
    """One run of a program against its bundle. If it goes live, it writes its bundle into `folder`."""

    def __init__(
        self,
        bundle: Bundle,
        program: Program,
        plan: Plan,
        guard: Guard,
        folder: Path,
        on_halt: Callable[[], None] = lambda: None,
        on_spend: Callable[[Cost], object] = lambda cost: None,
        copies: Copies | None = None,
    ) -> None:
        header = bundle.header
        if plan.judged and program.check is None and header.expected is None:
            raise SymreplError(
                f"{header.entry} has no check, so nothing can tell whether a trial passed. Give it one with "
                "@symrepl.record(check=...), or name one with --check MODULE:FUNCTION. It is called as "
                "check(result, *args, **kwargs) and returns whether the run passed."
            )
        program = replace(
            program, keep="all", tags=(), expected=header.expected, match=header.match, on_finish=None, notes=()
        )
        self.playback = Playback(bundle, plan, on_halt, on_spend)
        self.execution = Execution(program, folder if plan.forks else None, guard.effects, self.playback)
        self.execution.gate.guard = self._guard = guard
        attach(self.execution, guard, copies)
        as_now = self.playback.answers.as_now
        self.execution.program = replace(program, expected=as_now(header.expected))
        self._arguments = Arguments(program, as_now(header.args), as_now(header.kwargs))
        self.value: object = None
        self.error: BaseException | None = None
        """What the program raised."""

    def run(self) -> Work[None]:
        """Raises only where the program cannot be started."""
        guard, plan = self._guard, self.playback.plan
        try:
            # Tools that will run for real need their real connections.
            guard.network_allowed = goes_live(plan)
            args, kwargs = yield from self._arguments.make()
            guard.network_allowed, guard.playback = ALLOWANCE in plan.allow, self.playback
            try:
                self.value = yield from to_end(self.execution, args, kwargs)
            except BaseException as error:  # However the program ended, the execution has noted it.
                self.error = error
        finally:
            self.playback.order.fail(RecordingEnded())
            yield from self._arguments.close()

    def report(self) -> Report:
        report = report_of(self.execution, self.playback)
        if (divergence := report.rerun.divergence) is None:
            return report
        changes = (*changes_since(self.playback.bundle), *self._arguments.made_anew)
        commit = (recorded := self.playback.bundle.header.setting.commit) and full_commit(recorded)
        divergence = replace(divergence, changes=changes, code_changed=bool(commit and changed_files(commit)))
        return replace(report, rerun=replace(report.rerun, divergence=divergence))


def report_of(execution: Execution, playback: Playback) -> Report:
    gate, finish, halted = execution.gate, execution.finish, playback.halted
    if isinstance(halted, CannotGoLive):
        gate.recorder.discard()
        return Report(refusal=str(halted), rerun=Rerun(cost=playback.live.cost))
    if playback.is_live and (path := gate.recorder.path) and not gate.recorder.whole:
        refusal = f"The run's bundle could not be written whole in {path.parent}. Check that folder and its disk."
        return Report(refusal=refusal, rerun=Rerun(cost=playback.live.cost))
    repeated = not playback.is_live and playback.divergence is None
    if not playback.is_live:
        gate.recorder.discard()
    outcome = finish.outcome if finish else "incomplete"
    opinion, reason = (finish.opinion, finish.reason) if finish else (None, None)
    judged = finish
    if repeated and (not playback.judges or isinstance(halted, RecordingEnded)):
        outcome, opinion, reason = playback.bundle.outcome, playback.bundle.opinion, playback.bundle.reason
        judged = playback.bundle.finish
    redact = gate.recorder.secrets.redact
    problem = _problem(execution, playback, outcome)
    replayed = gate.steps["replayed"] - playback.world.served_steps
    rerun = Rerun(
        outcome=outcome,
        result=plain(redact(finish.result)) if finish else None,
        error=redact(as_text(plain(finish.raised))) or None if finish else None,
        replayed=replayed,
        live=gate.steps.total() - replayed,
        divergence=playback.divergence,
        excused=playback.excused,
        held_back=tuple(playback.live.held_back),
        simulated=playback.simulated,
        cost=playback.live.cost,
        problem=redact(problem.text) if problem else None,
        problem_kind=problem.kind if problem else None,
        opinion=redact(opinion),
        reason=redact(reason),
        by_trace=judged is not None and judged.by_trace,
        state_changes=gate.state.difference if isinstance(gate.state, Rewinder) else None,
        ambiguous=execution.judgement is not None and execution.judgement.ambiguous,
    )
    bundle = gate.recorder.path if playback.is_live else None
    return Report(rerun=rerun, bundle=bundle)


def _problem(execution: Execution, playback: Playback, outcome: Outcome) -> Problem | None:
    live, said = playback.live, playback.problem
    if playback.halted is not None:
        return Problem("over-budget", str(playback.halted)) if isinstance(playback.halted, OverBudget) else None
    if live.problem and (outcome == "incomplete" or live.refused_intervention):
        return live.problem
    if said and outcome in ("incomplete", "unknown"):
        return Problem("made-up" if outcome == "incomplete" else "no-verdict", said)
    if outcome == "unknown":
        return Problem("no-verdict", "the check gave no verdict") if playback.plan.judged else None
    # A check that reads the trace grades the call itself, whatever it was answered.
    if playback.simulated and playback.judges and not (execution.judgement and execution.judgement.by_trace):
        return made_up(live.held_back)
    return None


def made_up(held_back: Iterable[HeldBack]) -> Problem:
    names = ", ".join(dict.fromkeys(held.name for held in held_back if held.simulated)) or "a held-back call"
    way_out = "give the tool a stand_in=, --allow it, or let the check take `trace`"
    return Problem("made-up", f"it rests on a made-up answer from {names} ({way_out})")


def goes_live(plan: Plan) -> bool:
    """Whether anything may be sent anywhere."""
    return plan.forks or ALLOWANCE in plan.allow or bool(plan.run_tools)
