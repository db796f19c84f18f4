"""Repeating a recorded run."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from symrepl._bundle.reader import Bundle, read_bundle
from symrepl._defaults import MAX_CALLS, MAX_TOKENS, TIMEOUT
from symrepl._engine.results import Plan
from symrepl._errors import SymreplError
from symrepl._experiment.limits import Limits
from symrepl._runner.jobs import Report, Rerun
from symrepl._runner.pool import Pool
from symrepl._store import RunName, path_of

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
    allow: Iterable[str] = (),
    check: str | None = None,
    max_calls: int = MAX_CALLS,
    max_tokens: int = MAX_TOKENS,
    timeout: float = TIMEOUT,
) -> Replay:
    """Run the recorded program again in another process, offline, with every answer taken from the bundle.

    With `on_divergence="live"` it runs on from the first difference, as a fork; the other options are `fork`'s.
    """
    limits = Limits.of(allow, check, max_calls, max_tokens, timeout)
    with Pool(warm=False) as pool:
        (result,) = replay_all([read_bundle(path_of(bundle))], on_divergence, limits, pool)
    if isinstance(result, SymreplError):
        raise result
    return result


def replay_all(
    bundles: Sequence[Bundle], on_divergence: OnDivergence, limits: Limits, pool: Pool
) -> Iterator[Replay | SymreplError]:
    if on_divergence not in get_args(OnDivergence):
        raise SymreplError(f'on_divergence must be "stop" or "live", not {on_divergence!r}.')
    plan = Plan(live_on_divergence=on_divergence == "live")
    reports = pool.map((bundle, limits.job(bundle.path, plan)) for bundle in bundles)
    yield from map(_result, bundles, reports)


def _result(bundle: Bundle, report: Report) -> Replay | SymreplError:
    rerun = report.rerun
    if report.refusal is not None:
        return SymreplError(f"Cannot replay {bundle.path}. {report.refusal}")
    if rerun.divergence is None and rerun.problem is not None:
        return SymreplError(f"The replay of {bundle.path} did not finish: {rerun.problem}.")
    status: Literal["reproduced", "diverged"] = "diverged" if rerun.divergence else "reproduced"
    return Replay(id=bundle.header.id, source=bundle.path, status=status, fork=report.bundle, **vars(rerun))
