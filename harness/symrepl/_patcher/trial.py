"""What an edit goes through once the guards have passed it: screening, and the gate's look at the deciding tasks."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from symrepl._formats.tasks import Task
from symrepl._patcher.answers import hedges
from symrepl._patcher.bench import Bench, Run
from symrepl._patcher.gate import REPEATS, Votes, is_harmless_gain
from symrepl._patcher.results import Look, RejectedError, Screening
from symrepl._store.runs import load


@dataclass(frozen=True)
class Standing:
    """A version of the program, with runs that it repeats."""

    tree: str
    shown: tuple[Run, ...]
    deciding: tuple[Run, ...]


def rates(runs: Iterable[Run]) -> dict[str, float]:
    """Each task's pass rate."""
    outcomes = defaultdict[str, list[bool]](list)
    for run in runs:
        outcomes[run.task].append(run.passed)
    return {task: fmean(passes) for task, passes in outcomes.items()}


def votes(after: Mapping[str, float], before: Mapping[str, float], tasks: int) -> Votes:
    return Votes.of((after[task] - before[task] for task in after), tasks)


def screen(bench: Bench, phase: str, old: Standing, tree: str) -> tuple[Screening, tuple[Run, ...]]:
    """Also returns the shown runs as they are under the edit."""
    pairs = list(zip(old.shown, bench.rerun(f"{phase}-screening", tree, old.shown), strict=True))
    screening = Screening(
        runs=len(pairs),
        touched=sum(new is not None for _, new in pairs),
        mended=sum(new.passed > run.passed for run, new in pairs if new),
        broken=sum(new.passed < run.passed for run, new in pairs if new),
        saved_calls=sum(new.replayed_calls if new else run.calls for run, new in pairs),
    )
    return screening, tuple(new or run for run, new in pairs)


def require_promise(screening: Screening, old: Sequence[Run], new: Sequence[Run]) -> None:
    """An edit that touches no failure among the shown runs may still mend others, and goes on."""
    if _overrated(new) and not _overrated(old):
        raise RejectedError("it weakens the check: the edited code passes runs that the original check fails")
    touches_failure = any(not before.passed and after is not before for before, after in zip(old, new, strict=True))
    if screening.mended <= screening.broken and (touches_failure or screening.broken):
        raise RejectedError(
            f"it changes {screening.touched} of the {screening.runs} shown runs, mends {screening.mended} and "
            f"breaks {screening.broken}"
        )


def require_single_answers(old: Sequence[Run], new: Sequence[Run], tasks: Sequence[Task]) -> None:
    """An expected answer need only stand somewhere in a result, so naming every candidate would pass any task."""
    by_id = {task.id: task for task in tasks}
    mended = [after for before, after in zip(old, new, strict=True) if after.passed > before.passed]
    hedging = sum(hedges(load(run.bundle).result, by_id[run.task], tasks) for run in mended if run.bundle)
    if hedging > len(mended) / 2:
        raise RejectedError(
            f"it games the check: {hedging} of the {len(mended)} results that it mends also give most other tasks' "
            "answers; a result must give its own answer, and not list candidates"
        )


def _overrated(runs: Iterable[Run]) -> bool:
    return any(run.claimed and not run.passed for run in runs)


def require_reach(screening: Screening, old: Standing, touched: Collection[str], level: float) -> None:
    """No look is spent on an edit that could not pass if it gained every task that it touches."""
    best = Votes(len(rates(old.deciding)), len(touched), 0)
    if not touched:
        raise RejectedError("it changes no run of the deciding tasks: each replays just as it was recorded")
    if best.p > level and not _is_harmless(screening, best, old, touched):
        raise RejectedError(
            f"it changes only {len(touched)} of the {best.tasks} deciding tasks, too few to tell a gain from luck; it "
            "may be right, so propose it again together with other fixes"
        )


def _is_harmless(screening: Screening, tally: Votes, old: Standing, touched: Collection[str]) -> bool:
    shown = Votes(screening.runs, screening.mended, screening.broken)
    return is_harmless_gain(shown, tally, any(run.passed and run.task in touched for run in old.deciding))


def look(
    bench: Bench,
    phase: str,
    old: Standing,
    tree: str,
    touched: Sequence[Task],
    screening: Screening,
    trials: int,
    level: float,
) -> tuple[Look, tuple[Run, ...]]:
    """Fresh trials of both versions, in turn. Also returns the deciding runs as they are under the edit."""
    recorded = rates(old.deciding)
    treated, control = list[Run](), list[Run]()
    for repeat in range(trials):
        treated += bench.fresh(f"{phase}-treated", tree, touched, [repeat])
        control += bench.fresh(f"{phase}-control", old.tree, touched, [repeat])
        tally = votes(rates(treated), rates(control), len(recorded))
        # Giving up early can only make acceptance rarer, so the test keeps its level.
        if tally.gained <= tally.lost:
            break
    names, repeated = {task.id for task in touched}, 0
    after, before = rates(treated), rates(control)
    if tally.p > level and _is_harmless(screening, tally, old, names):
        gained = [task for task in touched if after[task.id] > before[task.id]]
        repeated = _repeat(bench, phase, old.tree, tree, gained)
    found = Look(
        tasks=tally.tasks,
        touched=len(touched),
        gained=tally.gained,
        lost=tally.lost,
        p=tally.p,
        level=level,
        repeated=repeated,
        before=fmean((recorded | before).values()),
        after=fmean((recorded | after).values()),
        treated=tuple(run.bundle for run in treated if run.bundle),
        control=tuple(run.bundle for run in control if run.bundle),
        simulated=any(run.simulated for run in treated + control),
    )
    return found, (*(run for run in old.deciding if run.task not in names), *treated)


def _repeat(bench: Bench, phase: str, old: str, new: str, gained: Sequence[Task]) -> int:
    """How many further pairs of runs the edit wins, one after another; 0 as soon as it fails to win one."""
    pairs = max(REPEATS, len(gained))
    for number, task in enumerate(itertools.islice(itertools.cycle(gained), pairs)):
        for side, tree, should_pass in (("treated", new, True), ("control", old, False)):
            if bench.fresh(f"{phase}-{side}-again", tree, [task], [number])[0].passed != should_pass:
                return 0
    return pairs


def passes(found: Look) -> bool:
    return (found.p <= found.level or found.repeated > 0) and found.after > found.before


def evidence_of(found: Look) -> str:
    chance = f"p = {found.p:.2g}, where {found.level:.2g} is needed"
    again = f"in {found.repeated} further pairs of runs, each passed with the edit and failed without"
    return (
        f"of {found.tasks} deciding tasks it gains {found.gained} and loses {found.lost}, from {found.before:.0%} to "
        f"{found.after:.0%} ({again if found.repeated else chance})"
    )
