"""Repeating a recorded run."""

import contextlib
import itertools
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, get_args

from symrepl._base.defaults import MAX_CALLS, MAX_TOKENS, TIMEOUT
from symrepl._base.errors import SymreplError
from symrepl._bundle.reader import Bundle, read_bundle
from symrepl._engine.plan import Plan, Stops
from symrepl._engine.playback.halts import QUIT
from symrepl._engine.prices import Purse
from symrepl._fork.code import Code, Fn, Workers
from symrepl._fork.fork import require_step
from symrepl._fork.limits import Limits
from symrepl._runner.jobs import Job, Report, Rerun
from symrepl._store.runs import RunName, path_of

OnDivergence = Literal["stop", "live"]


@dataclass(frozen=True, kw_only=True)
class Replay(Rerun):
    id: str
    source: Path
    status: Literal["reproduced", "diverged"]
    """A failure that fails again in the same way is reproduced."""
    fork: Path | None = None
    """The bundle of the run that went live at the divergence."""


def replay(
    bundle: RunName,
    *,
    on_divergence: OnDivergence = "stop",
    fn: Fn = None,
    recorded_code: bool = False,
    break_at: int | None = None,
    pdb: bool = False,
    run_tools: Iterable[str] = (),
    allow: Iterable[str] = (),
    check: str | None = None,
    max_calls: int = MAX_CALLS,
    max_tokens: int = MAX_TOKENS,
    max_dollars: float | None = None,
    timeout: float = TIMEOUT,
) -> Replay:
    """Run the recorded program again in another process, offline, with every answer taken from the bundle.

    With `on_divergence="live"` it runs on from the first difference, as a fork; the other options are `fork`'s.
    `fn` runs in place of the recorded function: a function in this process, or `"module:function"` in another.
    `recorded_code` runs the bundle's commit. `break_at` stops in the debugger at that step, and `pdb` at a divergence
    or an exception, both in this process. `run_tools` run for real, and are compared with their recorded results.
    """
    limits = Limits.of(allow, check, max_calls, max_tokens, timeout, max_dollars)
    recorded = read_bundle(path_of(bundle))
    code = Code.of(recorded, fn, recorded_code, Stops(break_at=break_at, on_fault=pdb))
    tools = (run_tools,) if isinstance(run_tools, str) else tuple(run_tools)
    (result,) = replay_with(code, [recorded], on_divergence, limits, tools)
    if isinstance(result, SymreplError):
        raise result
    return result


def replay_with(
    code: Code,
    bundles: Sequence[Bundle],
    on_divergence: OnDivergence,
    limits: Limits,
    run_tools: tuple[str, ...] = (),
    workers: int = 1,
) -> Generator[Replay | SymreplError, None, None]:
    """A result for each bundle, in order."""
    _check_stops(bundles, code.stops)
    _check_tools(bundles, run_tools)
    for _, group in itertools.groupby(bundles, lambda bundle: code.recorded and bundle.header.setting.commit):
        alike = list(group)
        with contextlib.ExitStack() as stack:
            try:
                pool, plan = stack.enter_context(code.ready(alike[0], workers, warm=len(alike) > 1))
            except SymreplError as error:
                yield from [error] * len(alike)
            else:
                yield from replay_all(alike, on_divergence, limits, pool, replace(plan, run_tools=run_tools))


def _check_stops(bundles: Sequence[Bundle], stops: Stops) -> None:
    if stops and len(bundles) > 1:
        raise SymreplError(f"--break-at and --pdb take one run, and there are {len(bundles)} here. Name one.")
    if stops.break_at is not None and bundles:
        require_step(bundles[0], stops.break_at)


def _check_tools(bundles: Sequence[Bundle], names: tuple[str, ...]) -> None:
    called = [call.begin.request for bundle in bundles for call in bundle.steps if call.begin.request.kind == "tool"]
    for name in names if bundles else ():
        if all(request.name != name for request in called):
            tools = ", ".join(sorted({request.name for request in called})) or "none"
            raise SymreplError(f"No step calls a tool named {name}. The tools that were called: {tools}.")


def replay_all(
    bundles: Sequence[Bundle], on_divergence: OnDivergence, limits: Limits, pool: Workers, plan: Plan | None = None
) -> Iterator[Replay | SymreplError]:
    if on_divergence not in get_args(OnDivergence):
        raise SymreplError(f'on_divergence must be "stop" or "live", not {on_divergence!r}.')
    plan = replace(plan or Plan(), live_on_divergence=on_divergence == "live")
    purse, held = Purse.of_command, deque[float | None]()

    def job(bundle: Bundle) -> Job:
        """Those that run at once each hold a part of the command's dollars."""
        left = purse.bound(limits.budget).dollars
        held.append(left and left / max(1, min(pool.workers, len(bundles)) - len(held)))
        purse.spend(held[-1])
        return limits.job(bundle.path, plan, replace(limits.budget, dollars=held[-1]))

    for bundle, report in zip(bundles, pool.map((bundle, job(bundle)) for bundle in bundles), strict=True):
        purse.spend((report.rerun.cost.dollars or 0) - (held.popleft() or 0))
        yield _result(bundle, report)


def _result(bundle: Bundle, report: Report) -> Replay | SymreplError:
    rerun = report.rerun
    if report.refusal == QUIT:
        return SymreplError(QUIT)
    if report.refusal is not None:
        return SymreplError(f"Cannot replay {bundle.path}. {report.refusal}")
    if rerun.divergence is None and rerun.problem is not None and rerun.outcome not in ("passed", "failed"):
        return SymreplError(f"The replay of {bundle.path} did not finish: {rerun.problem}.")
    status: Literal["reproduced", "diverged"] = "diverged" if rerun.divergence else "reproduced"
    return Replay(id=bundle.header.id, source=bundle.path, status=status, fork=report.bundle, **vars(rerun))
