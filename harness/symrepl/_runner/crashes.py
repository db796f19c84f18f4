"""A divergence that is only the mark of a crash: the program raised before it came to its next recorded call."""

import traceback
from dataclasses import replace
from pathlib import Path

from symrepl._bundle.values import encode, plain
from symrepl._engine.playback.guard import Guard
from symrepl._engine.playback.halts import Halt
from symrepl._project.files import is_users
from symrepl._runner.jobs import Report
from symrepl._runner.rerun import Rerunning

_MOST_FRAMES = 5


def report_with_crash(rerunning: Rerunning, guard: Guard) -> Report:
    """Its report, whose divergence names the exception and its line where the program raised a new one."""
    report, playback, error = rerunning.report(), rerunning.playback, rerunning.error
    if guard.has_stopped_run or (playback.halted and _users_frames(playback.halted)):  # The divergence came first.
        return report
    if isinstance(error, Halt):  # It was raised as the run was concluded.
        error = error.__context__
    divergence, recorded = report.rerun.divergence, playback.bundle.finish
    if divergence is None or playback.is_live or not isinstance(error, Exception | SystemExit):
        return report
    if recorded is not None and plain(recorded.raised) == plain(encode(error)):
        return report
    while isinstance(error, ExceptionGroup):
        error = error.exceptions[0]
    own = _users_frames(error)[-_MOST_FRAMES:]
    lines = [f"{_short(frame.filename)}:{frame.lineno}, in {frame.name}: {frame.line}" for frame in own]
    place = f" at {_short(own[-1].filename)}:{own[-1].lineno}" if own else ""
    redact = rerunning.execution.gate.recorder.secrets.redact
    reason = redact(f"the program raised {type(error).__name__}: {error}{place}")
    divergence = replace(divergence, reason=reason, diff=redact("\n".join([*lines, divergence.diff])))
    return replace(report, rerun=replace(report.rerun, divergence=divergence))


def _users_frames(error: BaseException) -> list[traceback.FrameSummary]:
    frames = traceback.walk_tb(error.__traceback__)
    return traceback.StackSummary.extract((frame, line) for frame, line in frames if is_users(frame))


def _short(file: str) -> str:
    return str(Path(file).relative_to(Path.cwd())) if Path(file).is_relative_to(Path.cwd()) else file
