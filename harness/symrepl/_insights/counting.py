"""A user's own predicate, counted and tested."""

import difflib
from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from symrepl._base.stats import LEVEL
from symrepl._base.stats.stratified import Flags, Strata
from symrepl._insights.design import Design
from symrepl._insights.findings import describe
from symrepl._insights.matching import Matcher
from symrepl._insights.predicates import Condition, Predicate
from symrepl._insights.report import Finding, Insights, Verdict
from symrepl._insights.survey import counts_of
from symrepl._insights.text import count_option
from symrepl._insights.verdicts import Ruling

_SMALL = 0.1
_COMMONEST = 2000
_NO_GROUND = "Change nothing yet: gather more runs."


def counted(predicate: Predicate, matcher: Matcher, design: Design, reported: Sequence[Finding]) -> Insights:
    """`reported` are the findings of an earlier search of these runs. To count one again is no new test of it."""
    report, match = counts_of(matcher.corpus, design), matcher(predicate)
    unknown = list(_unknown(predicate, matcher))
    statement = " ".join([f"{match.has.sum():,} of {match.known.sum():,} runs match.", *unknown])
    if unknown or not match.has.any():
        return replace(report, statement=statement)
    if finding := next((each for each in reported if each.predicate == predicate), None):
        statement += " The search of these runs found this pattern, so the verdict is the search's."
    else:
        strata = design.strata(among=match.known)
        compared = design.can_compare and strata.mixed(match.has) > 0
        verdict, reason = _verdict(predicate, match.has, strata if compared else None)
        p = strata.p(match.has) if compared else None
        ruling = Ruling(predicate=predicate, scout="user", verdict=verdict, reason=reason, p=p, late=match.is_late)
        finding = describe(ruling, matcher, design)
        if verdict == "inconclusive" and finding.effect and finding.effect.value <= 0:
            finding = replace(finding, advice=_NO_GROUND, hint=None)
    return replace(report, statement=statement, tried=1, findings=(finding,))


def _verdict(predicate: Predicate, has: Flags, strata: Strata | None) -> tuple[Verdict, str]:
    if strata is None or (effect := strata.effect(has)) is None:
        return "inconclusive", "There are no runs of one task, with outcomes, that differ in it."
    if strata.p(has) <= LEVEL:
        return "confirmed", "It holds as one test, which is fair only if you chose it before seeing these runs."
    if strata.p(~has) <= LEVEL:
        opposite = count_option((replace(predicate[0], absent=not predicate[0].absent),))
        return "refuted", "Runs with it fail less often." + f" Test its opposite: {opposite}" * (len(predicate) == 1)
    if effect.interval[1] < _SMALL:
        return "refuted", f"It adds less than {_SMALL * 100:.0f} points to the failure rate."
    if effect.value <= 0:
        return "inconclusive", "Runs with it fail no more often here, but they are too few to rule it out."
    return "inconclusive", "The runs are too few to confirm it or to rule it out."


def _unknown(predicate: Predicate, matcher: Matcher) -> Iterator[str]:
    """A sentence on each fact that no run has, which is most often a slip of the pen."""
    named = (fact for each in predicate if not each.code for fact in (each.fact, each.before, each.without_earlier))
    for condition in map(Condition, dict.fromkeys(filter(None, named))):
        if matcher((condition,)).has.any():
            continue
        of_kind = matcher.corpus.table("facts", pl.col("fact").str.starts_with(f"{condition.kind}:"))
        counts = of_kind.group_by("fact").len().sort("len", "fact", descending=[True, False]).head(_COMMONEST)
        known = {fact.lower(): fact for fact in counts.collect(engine="streaming")["fact"]}
        nearest = [known[each] for each in difflib.get_close_matches(condition.fact.lower(), known, cutoff=0)]
        yield f"No run has {condition.fact}." + f" The nearest facts: {', '.join(nearest)}" * bool(nearest)
