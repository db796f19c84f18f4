"""Rulings: what a search's picks come to, which patterns are leads, and which mislead."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from symrepl._base.stats import LEVEL, holm
from symrepl._base.stats.stratified import Effect, Flags, Strata
from symrepl._insights.design import Design
from symrepl._insights.matcher import Matcher, overlap
from symrepl._insights.predicates import Predicate
from symrepl._insights.report import Verdict
from symrepl._insights.sample import Hypothesis
from symrepl._insights.scouts import SHARES
from symrepl._insights.search import Pick, Search
from symrepl._insights.titles import title_of

_MOST_LEADS = 4
_MOST_DOUBTS = 6
_LEAD_P = LEVEL / 2
_LEAD_ODDS = 4
"""The most that p times the price may be, in a lead from a scout with many hypotheses."""
_ALIKE = 0.5
_FEW_TASKS = 3


@dataclass(frozen=True, kw_only=True)
class Ruling:
    """The verdict on a predicate, before it is counted on the whole corpus."""

    predicate: Predicate
    scout: str
    verdict: Verdict = "inconclusive"
    reason: str
    p: float | None = None
    adjusted_p: float | None = None
    late: bool = False
    merged: tuple[Predicate, ...] = ()
    given: tuple[Predicate, ...] = ()
    """The patterns in which the runs that test it must be alike."""
    across_tasks: Effect | None = None
    """The effect of a property of the request, which cannot be taken within tasks. Each task counts once."""


def rulings(search: Search) -> list[Ruling]:
    """The search's picks; then leads, unless tasks were kept back to test the picks; then patterns that mislead."""
    picks, compared = search.run(), _compared(search.design)
    found = [pick.hypothesis for pick in picks]
    if search.design.splits:
        claims = [
            replace(_ruling(pick, "inconclusive", ""), given=tuple(g.predicate for g in pick.given if g in found))
            for pick in picks
        ]
        return [*on_held_out(claims, search.match, search.design, 1 - SHARES["analyst"]), *_Doubts(search, found, [])]
    leads = list(_leads(search, found))
    holds = f"It holds {compared}, after correcting for the {search.tried:,} patterns tried."
    may_hold = f"A lead: it goes with failure {compared}, but among so many patterns chance could give one as strong."
    return [
        *(_ruling(pick, "confirmed", holds + _beside(pick, pick.given, search)) for pick in picks),
        *(_ruling(pick, "inconclusive", may_hold + _beside(pick, found, search)) for pick in leads),
        *_Doubts(search, found, [pick.hypothesis for pick in leads]),
    ]


def on_held_out(claims: Sequence[Ruling], match: Matcher, design: Design, share: float) -> Iterator[Ruling]:
    """Holm's method over these few, on runs that had no part in choosing them. `share` is their part of the level."""
    matches = [match(claim.predicate) for claim in claims]
    strata = [
        design.strata([match(each).has for each in claim.given], design.held_out & found.known)
        for claim, found in zip(claims, matches, strict=True)
    ]
    ps = [each.p(found.has) for each, found in zip(strata, matches, strict=True)]
    where = f"{_compared(design)}, on runs that were kept back from the search"
    for claim, found, each, p, adjusted in zip(claims, matches, strata, ps, holm(ps), strict=True):
        effect = each.effect(found.has)
        seen = Strata(np.zeros_like(design.groups), design.failed, design.open_half & found.known).effect(found.has)
        verdict: Verdict = "inconclusive"
        if adjusted / share <= LEVEL:
            verdict, reason = "confirmed", f"It holds {where}."
        elif effect is None:
            reason = "No runs that were kept back can be compared: within a task, all have it or none does."
        elif effect.interval[1] < max(seen.value if seen else 0, 0.1):
            verdict, reason = "refuted", f"It vanishes {where}."
        else:
            reason = "The runs that were kept back from the search are too few to confirm it or to rule it out."
        yield replace(claim, verdict=verdict, reason=reason, p=p, adjusted_p=min(adjusted / share, 1.0))


def _leads(search: Search, found: Sequence[Hypothesis]) -> Iterator[Pick]:
    strata, seen = search.strata([each for each in found if not each.late]), list(found)
    for pick in search.ranked(strata, strata.scores(search.pool.matrix), lambda each: _is_new(each, seen)):
        if _is_lead(pick) and len(seen) < len(found) + _MOST_LEADS:
            seen.append(pick.hypothesis)
            yield pick


def _beside(pick: Pick, earlier: Sequence[Hypothesis], search: Search) -> str:
    """A later pattern is tested among runs that are alike in the earlier causes, which its plain counts hide."""
    if not (causes := [each.has for each in earlier if not each.late]):
        return ""
    rest, has = ~np.any(causes, axis=0), pick.hypothesis.has
    having, lacking = (f"{search.failed[runs].sum():,}/{runs.sum():,}" for runs in (rest & has, rest & ~has))
    return f" Its p allows for earlier findings; of the runs with none, {having} fail with it and {lacking} without."


def _is_lead(pick: Pick) -> bool:
    """What the agent chose to do can be acted on, so less is asked of that than of a phrase or a result's value."""
    if pick.hypothesis.predicate[0].absent and pick.hypothesis.has.mean() > 0.8:
        return False  # A step that few runs take is not one that the others skip.
    is_plain = pick.hypothesis.scout in ("versions", "tools", "arguments", "symptoms", "order")
    return pick.p <= _LEAD_P and (is_plain or (pick.p * pick.price <= _LEAD_ODDS and not pick.hypothesis.late))


class _Doubts:
    """Patterns that look like causes when all runs are pooled, as in a dashboard."""

    def __init__(self, search: Search, found: Sequence[Hypothesis], leads: Sequence[Hypothesis]) -> None:
        self._search, self._seen = search, [*found, *leads]
        self._causes = [each for each in found if not each.late]
        self._pooled, self._within = Strata(np.zeros_like(search.groups), search.failed), search.strata()

    def __iter__(self) -> Iterator[Ruling]:
        search, room = self._search, len(self._seen) + _MOST_DOUBTS
        for pick in search.ranked(self._pooled, self._pooled.scores(search.pool.matrix), self._is_telling):
            # Errors are the first thing that anyone suspects.
            suspected = pick.hypothesis.predicate[0].kind == "error" and pick.p <= LEVEL
            is_loud = pick.p * pick.price <= LEVEL and len(self._seen) < room
            if (suspected or is_loud) and (ruling := self._explained(pick)):
                self._seen.append(pick.hypothesis)
                yield ruling

    def _is_telling(self, hypothesis: Hypothesis) -> bool:
        is_plain = hypothesis.scout in ("versions", "tools", "arguments", "symptoms", "thresholds")
        is_plain &= hypothesis.predicate[0].kind != "result"
        return (is_plain or hypothesis.predicate[0].kind == "asked") and _is_new(hypothesis, self._seen)

    def _explained(self, pick: Pick) -> Ruling | None:
        has, pooled = pick.hypothesis.has, self._pooled.effect(pick.hypothesis.has)
        gap = pooled.value if pooled else 0.0
        loud = f"Runs with it fail {gap * 100:.0f} points more often overall"
        if self._search.design.within and self._within.mixed(has) < _FEW_TASKS:
            return self._task_marker(pick, loud)
        if self._search.design.within and _vanishes(self._within, has, gap):
            reason = f"{loud}, but that vanishes within tasks: it marks hard tasks, not bad runs."
            return _ruling(Pick(pick.hypothesis, self._within.p(has), 0), "refuted", reason)
        alike = self._search.strata(self._causes)
        cause = max(self._causes, key=lambda each: overlap(each.has, has), default=None)
        if cause and not ((cause.has <= has).all() or (has <= cause.has).all()) and _vanishes(alike, has, gap):
            reason = f"{loud}, but only in the company of another finding: {title_of(cause.predicate)}."
            return _ruling(Pick(pick.hypothesis, alike.p(has), 0), "refuted", reason)
        return None

    def _task_marker(self, pick: Pick, loud: str) -> Ruling | None:
        """Here each task counts once, however often it was run."""
        search = self._search
        tasks = np.unique(search.groups, return_inverse=True)[1]
        marked, rates = (np.bincount(tasks, each) / np.bincount(tasks) for each in (pick.hypothesis.has, search.failed))
        by_task = Strata(np.zeros(len(rates), np.int64), rates > rates.mean())
        if (p := by_task.p(marked > 0.5)) > LEVEL:
            return None
        if not search.design.named and pick.hypothesis.predicate[0].kind == "asked" and p * pick.price <= LEVEL:
            reason = "Requests with it fail more often, after correcting for all patterns tried. They may be harder."
            return replace(_ruling(replace(pick, p=p), "confirmed", reason), across_tasks=by_task.effect(marked > 0.5))
        reason = f"{loud}, but within a task all runs have it or none does, so it cannot be told from a hard task."
        return _ruling(Pick(pick.hypothesis, p, 0), "inconclusive", reason) if p <= LEVEL / 5 else None


def _vanishes(strata: Strata, has: Flags, gap: float) -> bool:
    effect = strata.effect(has)
    return effect is not None and strata.p(has) > LEVEL and (effect.interval[1] < gap or effect.value < gap / 3)


def _is_new(hypothesis: Hypothesis, seen: Sequence[Hypothesis]) -> bool:
    facts = {condition.before or condition.fact for condition in hypothesis.predicate}
    return all(
        overlap(hypothesis.has, each.has) < _ALIKE and facts != {c.fact for c in each.predicate} for each in seen
    )


def _compared(design: Design) -> str:
    return "between runs of the same task" if design.within else "across tasks"


def _ruling(pick: Pick, verdict: Verdict, reason: str) -> Ruling:
    """A pick with no price was not a candidate for confirmation."""
    mine = pick.hypothesis
    return Ruling(
        predicate=mine.predicate,
        scout=mine.scout,
        verdict=verdict,
        reason=reason,
        p=pick.p,
        adjusted_p=min(pick.p * pick.price, 1.0) if pick.price else None,
        late=mine.late,
        merged=pick.merged or mine.twins,
    )
