"""Whether an edit helps: screening on the shown runs, then `look` at the deciding tasks (docs/patcher.md)."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from symrepl._base.stats import LEVEL
from symrepl._compare.votes import Votes, votes
from symrepl._formats.tasks import Task
from symrepl._patcher.bench import Bench, CannotRunError, Run
from symrepl._patcher.guards import hedges
from symrepl._patcher.results import Look, RejectedError, Screening
from symrepl._store.runs import load

REPEATS = 6
"""Pairs of runs that confirm a small gain. An edit that changes nothing wins a pair one time in four at most."""
_SHARE = 0.7


def is_harmless_gain(shown: Votes, deciding: Votes, touches_a_pass: bool) -> bool:
    """The second way through, for gains too few to outvote luck. They must then repeat without fail.

    An edit that leaves every passing run as it was can lose nothing, so one gain is enough.
    """
    return shown.gained > 0 and shown.lost == deciding.lost == 0 and deciding.gained >= 1 + touches_a_pass


def witness(first: Screening, best: Screening) -> Screening:
    """The screening that the second way goes by. The best of several versions may look harmless by luck."""
    return best if first.mended and not first.broken else first


def level(failed_looks: int, is_last: bool) -> float:
    """A look's share of the 5% that covers them all.

    Only a look that fails uses its share up: had an accepted edit been luck, the error would be made already.
    """
    left = LEVEL * (1 - _SHARE) ** failed_looks
    return left if is_last else left * _SHARE


@dataclass(frozen=True)
class Standing:
    """A version of the program, with runs that it repeats."""

    tree: str
    shown: tuple[Run, ...]
    deciding: tuple[Run, ...]


def rates(runs: Iterable[Run], doubt: bool = False) -> dict[str, float]:
    """Each task's pass rate. A run in doubt counts as `doubt`: as failed with an edit, and as passed without."""
    outcomes = defaultdict[str, list[bool]](list)
    for run in runs:
        outcomes[run.task].append(doubt if run.in_doubt else run.passed)
    return {task: fmean(passes) for task, passes in outcomes.items()}


def screen(bench: Bench, phase: str, old: Sequence[Run], tree: str) -> tuple[Screening, tuple[Run, ...]]:
    """Also returns the shown runs as they are under the edit."""
    try:
        bench.open(tree)
    except CannotRunError as error:
        raise RejectedError(f"it does not import: {error}") from None
    phase = f"{phase}-screening"
    replays = bench.replay(phase, tree, old, live=True)
    # Where no replay can tell how a run ends, it is made anew.
    unknown = [number for number, each in enumerate(replays) if each.touched and each.run is None]
    wanted = [(bench.shown[old[number].task], number) for number in unknown]
    anew = dict(zip(unknown, bench.from_start(phase, tree, wanted), strict=True))
    pairs = [(run, anew.get(number, replays[number].run)) for number, run in enumerate(old)]
    new = tuple(after or before for before, after in pairs)
    return compare(old, new, sum(after.replayed_calls if after else before.calls for before, after in pairs)), new


def unless_untouched(bench: Bench, phase: str, old: Sequence[Run], new: Sequence[Run], tree: str) -> tuple[Run, ...]:
    """`new`, but for the runs of `old` that this version repeats: a revision may take back what had changed them."""
    replays = bench.replay(f"{phase}-against-start", tree, old, live=False)
    return tuple(after if each.touched else before for before, after, each in zip(old, new, replays, strict=True))


def broken_runs(old: Sequence[Run], new: Sequence[Run]) -> list[Run]:
    return [after for before, after in zip(old, new, strict=True) if before.surely_passed and not after.surely_passed]


def compare(old: Sequence[Run], new: Sequence[Run], saved_calls: int) -> Screening:
    changed = [(before, after) for before, after in zip(old, new, strict=True) if after != before]
    return Screening(
        runs=len(old),
        touched=len(changed),
        mended=sum(before.surely_failed and after.surely_passed for before, after in changed),
        broken=len(broken_runs(old, new)),
        saved_calls=saved_calls,
    )


def effect_of(screening: Screening) -> str:
    return (
        f"it changes {screening.touched} of the {screening.runs} shown runs, mends {screening.mended} and "
        f"breaks {screening.broken}"
    )


def require_true_passes(old: Sequence[Run], new: Sequence[Run]) -> None:
    if _overrated(new) and not _overrated(old):
        raise RejectedError("it weakens the check: the edited code passes runs that the original check fails")
    gains = [after for before, after in zip(old, new, strict=True) if after.passed > before.passed]
    if not compare(old, new, 0).mended and any(run.in_doubt for run in gains):
        raise RejectedError("the shown runs that it seems to mend rest on made-up answers of held-back tools")


def require_promise(screening: Screening, old: Sequence[Run], new: Sequence[Run]) -> None:
    """An edit that touches no failure among the shown runs may still mend others, and goes on."""
    touches_failure = any(before.surely_failed and after != before for before, after in zip(old, new, strict=True))
    if screening.mended <= screening.broken and (touches_failure or screening.broken):
        raise RejectedError(effect_of(screening))


def require_single_answers(old: Sequence[Run], new: Sequence[Run], tasks: Sequence[Task]) -> None:
    """Where an answer need only stand somewhere in a result, naming every candidate would pass any task."""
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
    """The gate: fresh trials of both versions, in turn. Also returns the deciding runs as they are under the edit."""
    recorded = rates(old.deciding)
    treated, control = list[Run](), list[Run]()
    for repeat in range(trials):
        treated += bench.fresh(f"{phase}-treated", tree, touched, [repeat])
        control += bench.fresh(f"{phase}-control", old.tree, touched, [repeat])
        tally = votes(rates(treated), rates(control, doubt=True), len(recorded))
        # Giving up early can only make acceptance rarer, so the test keeps its level.
        if tally.gained <= tally.lost:
            break
    names, repeated = {task.id for task in touched}, 0
    after, before = rates(treated), rates(control, doubt=True)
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
            (run,) = bench.fresh(f"{phase}-{side}-again", tree, [task], [number])
            if run.in_doubt or run.passed != should_pass:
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
