"""One replay, fork or task, from its arguments to its report, in whichever process runs it."""

import contextlib
import traceback
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from symrepl._base.errors import SymreplError
from symrepl._bundle.reader import Bundle
from symrepl._bundle.values import NotRebuildableError, decode, encode, plain
from symrepl._engine.containment.containment import FILES
from symrepl._engine.containment.files import lead_kept_logs
from symrepl._engine.plan import Cost, Divergence, HeldBack, Plan, Problem
from symrepl._engine.playback.guard import ALLOWANCE, Guard
from symrepl._engine.playback.halts import CannotGoLive, Halt, OverBudget, RecordingEnded
from symrepl._engine.playback.playback import Playback
from symrepl._engine.record.run import Execution
from symrepl._engine.state.copies import Copies
from symrepl._engine.state.rewinder import Rewinder
from symrepl._project.files import is_users
from symrepl._runner.jobs import Report, Rerun
from symrepl._runner.program.arguments import Arguments
from symrepl._runner.program.driver import Work, to_end
from symrepl._runner.program.entry import own_function
from symrepl._runner.program.environment import with_changes_since, with_places
from symrepl._runner.program.loader import recorded_program, supplied
from symrepl._runner.state import attach, copies_of
from symrepl._trace import Outcome, as_text

_MOST_FRAMES = 5


class Rerunning:
    """One run of a program behind a playback. If it goes live, its execution writes a bundle."""

    def __init__(self, execution: Execution, arguments: Arguments, guard: Guard, copies: Copies | None) -> None:
        assert execution.playback is not None
        self.execution, self.playback, self._arguments = execution, execution.playback, arguments
        execution.gate.guard = self._guard = guard
        attach(execution, guard, copies)
        self.value: object = None
        self.error: BaseException | None = None
        """What the program raised."""

    @classmethod
    def of(
        cls,
        bundle: Bundle,
        plan: Plan,
        guard: Guard,
        folder: Path,
        state: Path | None,
        on_halt: Callable[[], None],
        on_spend: Callable[[Cost], object] = lambda cost: None,
        function: Callable[..., Any] | None = None,
        given: Mapping[str, object] | None = None,
    ) -> "Rerunning":
        """A replay or a fork. `state` is the folder of snapshots, and `given` are live arguments by name."""
        header, copies = bundle.header, copies_of(bundle.first_state, guard, state, keeps=plan.forks)
        if guard.containment is not None:
            lead_kept_logs(guard.containment, only_state=FILES in plan.allow)
        program = supplied(recorded_program(bundle, plan, function), given or {})
        if plan.judged and program.check is None and header.expected is None:
            raise SymreplError(
                f"{header.entry} has no check, so nothing can tell whether a trial passed. Give it one with "
                "@symrepl.record(check=...), or name one with --check MODULE:FUNCTION. It is called as "
                "check(result, *args, **kwargs) and returns whether the run passed."
            )
        program = replace(
            program, keep="all", tags=(), expected=header.expected, match=header.match, on_finish=None, notes=()
        )
        playback = Playback(_with_todays_classes(bundle), plan, on_halt, on_spend)
        execution = Execution(program, folder if plan.forks else None, guard.effects, playback)
        as_now = playback.answers.as_now
        execution.program = replace(program, expected=as_now(header.expected))
        return cls(execution, Arguments(program, as_now(header.args), as_now(header.kwargs)), guard, copies)

    def run(self) -> Work[None]:
        """Raises only where the program cannot be started."""
        guard, is_online = self._guard, self._guard.network_allowed
        try:
            # Tools that will run for real need their real connections.
            guard.network_allowed = is_online or goes_live(self.playback.plan)
            args, kwargs = yield from self._arguments.make()
            guard.network_allowed, guard.playback = is_online, self.playback
            try:
                self.value = yield from to_end(self.execution, args, kwargs)
            except BaseException as error:  # However the program ended, the execution has noted it.
                self.error = error
        finally:
            self.playback.order.fail(RecordingEnded())
            yield from self._arguments.close()

    def report(self) -> Report:
        report = _report_of(self.execution, self.playback)
        if (divergence := report.rerun.divergence) is None:
            return report
        divergence = with_changes_since(self.playback.bundle, self._with_crash(divergence), self._arguments.made_anew)
        return replace(report, rerun=replace(report.rerun, divergence=divergence))

    def _with_crash(self, divergence: Divergence) -> Divergence:
        """A divergence may only be the mark of a new exception, raised before the next recorded call: name that."""
        playback, error, recorded = self.playback, self.error, self.playback.bundle.finish
        if self._guard.has_stopped_run or (playback.halted and _users_frames(playback.halted)):  # It came first.
            return divergence
        if isinstance(error, Halt):  # It was raised as the run was concluded.
            error = error.__context__
        if playback.is_live or not isinstance(error, Exception | SystemExit):
            return divergence
        if recorded is not None and plain(recorded.raised) == plain(encode(error)):
            return divergence
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        own = _users_frames(error)[-_MOST_FRAMES:]
        lines = [f"{_short(frame.filename)}:{frame.lineno}, in {frame.name}: {frame.line}" for frame in own]
        place = f" at {_short(own[-1].filename)}:{own[-1].lineno}" if own else ""
        redact = self.execution.gate.recorder.secrets.redact
        reason = redact(f"the program raised {type(error).__name__}: {error}{place}")
        return replace(divergence, reason=reason, diff=redact("\n".join([*lines, divergence.diff])))


def _report_of(execution: Execution, playback: Playback) -> Report:
    gate, finish, halted = execution.gate, execution.finish, playback.halted
    if isinstance(halted, CannotGoLive):
        gate.recorder.discard()
        return Report(refusal=with_places(str(halted), playback.bundle), rerun=Rerun(cost=playback.live.charged))
    if playback.is_live and (path := gate.recorder.path) and not gate.recorder.whole:
        refusal = f"The run's bundle could not be written whole in {path.parent}. Check that folder and its disk."
        return Report(refusal=refusal, rerun=Rerun(cost=playback.live.charged))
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
        reordered=playback.reordered,
        held_back=tuple(playback.live.held_back),
        simulated=playback.simulated,
        cost=playback.live.charged,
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


def _with_todays_classes(bundle: Bundle) -> Bundle:
    """An own function's result as it would be stored today, when its classes may have moved or gained fields."""
    if bundle.finish is not None and own_function(bundle.header.entry):
        with contextlib.suppress(NotRebuildableError):
            return replace(bundle, finish=replace(bundle.finish, result=encode(decode(bundle.finish.result))))
    return bundle


def _users_frames(error: BaseException) -> list[traceback.FrameSummary]:
    frames = traceback.walk_tb(error.__traceback__)
    return traceback.StackSummary.extract((frame, line) for frame, line in frames if is_users(frame))


def _short(file: str) -> str:
    return str(Path(file).relative_to(Path.cwd())) if Path(file).is_relative_to(Path.cwd()) else file
