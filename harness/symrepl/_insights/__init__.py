"""What many runs have in common, with statistics that hold: a search, or the count of one predicate."""

import difflib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl
from pydantic import TypeAdapter

from symrepl._analyst import HOW_TO_CHOOSE, Listener, Model
from symrepl._base.defaults import MAX_CALLS, MAX_TOKENS
from symrepl._base.errors import SymreplError
from symrepl._base.stats import LEVEL
from symrepl._base.stats.stratified import Flags, Strata
from symrepl._engine.plan import Cost
from symrepl._insights.analyst import Brief, with_analyst
from symrepl._insights.comparison import apart_from_versions, compare_versions
from symrepl._insights.corpus import Corpus
from symrepl._insights.design import Design, design_of
from symrepl._insights.findings import describe, ranked
from symrepl._insights.matcher import Matcher
from symrepl._insights.predicates import Condition, Predicate, is_circular, read_predicate
from symrepl._insights.report import Finding, Insights, Verdict
from symrepl._insights.rulings import Ruling
from symrepl._insights.store import Reading
from symrepl._insights.summary import count_option
from symrepl._insights.survey import counts_of, statement_of, survey
from symrepl._insights.verification import Forking, verified
from symrepl._store.runs import RunName, load_all, path_of

__all__ = ["Insights", "insights"]

_SMALL = 0.1
_COMMONEST = 2000
_NO_GROUND = "Change nothing yet: gather more runs."
_QUIET = Listener()
_REPORT = TypeAdapter(Insights)


def insights(
    paths: Iterable[RunName],
    *,
    model: Model | None = None,
    question: str | None = None,
    budget: Cost = Cost(calls=MAX_CALLS, tokens=MAX_TOKENS),
    count: str | None = None,
    compare: tuple[str, str] | None = None,
    verify: Forking | None = None,
    jobs: int = 1,
    ray: str | None = None,
    on_error: Callable[[SymreplError], object] | None = None,
    on_read: Callable[[int], None] = lambda runs: None,
    listener: Listener = _QUIET,
) -> Insights:
    """Find what goes with failure in these bundles, other traces and folders.

    With `count`, only that predicate is tested. A bad file or record raises, unless `on_error` takes its error.
    """
    if question and count:
        raise SymreplError("Give --question or --count, not both: --count tests one predicate, and asks no model.")
    if question and model is None:
        raise SymreplError(f"--question needs a model. {HOW_TO_CHOOSE} With no question, the search needs none.")
    predicate = None if count is None else read_predicate(count)
    files = [*map(path_of, paths), *(Path(version) for version in compare or () if Path(version).exists())]
    apart = [Path(version) for version in (compare or ())[1:] if Path(version).exists()]
    corpus = Corpus(files, Reading(jobs=jobs, ray=ray, on_error=on_error, on_read=on_read), apart)
    matcher, design = Matcher(corpus), design_of(corpus)
    changes = compare_versions(compare, matcher, design) if compare else None
    if predicate:
        earlier = corpus.kept("survey", _REPORT)
        report = _count(predicate, matcher, design, earlier.findings if earlier else ())
    else:
        report = corpus.cached("survey", _REPORT, lambda: survey(matcher, design))
    if model and not predicate and report.basis != "none":
        known = tuple(finding.title for finding in report.findings if finding.verdict == "confirmed")
        sources = tuple(str(file.resolve()) for file in files)
        brief = Brief(
            paths=sources,
            question=question,
            known=known,
            model=model.for_runs(load_all(*files, on_error=lambda error: None)),
            budget=budget,
        )
        report = with_analyst(report, brief, listener, matcher, design)
    findings = ranked(apart_from_versions(report.findings, compare or (), matcher, design))
    report = replace(report, findings=findings, question=question, comparison=changes)
    if not predicate and report.basis in ("within tasks", "across tasks"):
        report = replace(report, statement=statement_of(report))
    return verified(report, corpus, verify) if verify else report


def _count(predicate: Predicate, matcher: Matcher, design: Design, reported: Sequence[Finding]) -> Insights:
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
        compared = design.can_compare and not is_circular(predicate) and strata.mixed(match.has) > 0
        verdict, reason = _verdict(predicate, match.has, strata if compared else None)
        p = strata.p(match.has) if compared else None
        ruling = Ruling(predicate=predicate, scout="user", verdict=verdict, reason=reason, p=p, late=match.is_late)
        finding = describe(ruling, matcher, design)
        if verdict == "inconclusive" and finding.effect and finding.effect.value <= 0:
            finding = replace(finding, advice=_NO_GROUND, hint=None)
    return replace(report, statement=statement, tried=1, findings=(finding,))


def _verdict(predicate: Predicate, has: Flags, strata: Strata | None) -> tuple[Verdict, str]:
    if is_circular(predicate):
        return "inconclusive", "Only a failed run can have this, so it is counted and not tested."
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
    named = (fact for each in predicate if not each.code for fact in (each.fact, *each.others))
    for condition in map(Condition, dict.fromkeys(named)):
        if matcher((condition,)).has.any():
            continue
        of_kind = matcher.corpus.table("facts", pl.col("fact").str.starts_with(f"{condition.kind}:"))
        counts = of_kind.group_by("fact").len().sort("len", "fact", descending=[True, False]).head(_COMMONEST)
        known = {fact.lower(): fact for fact in counts.collect(engine="streaming")["fact"]}
        nearest = [known[each] for each in difflib.get_close_matches(condition.fact.lower(), known, cutoff=0)]
        yield f"No run has {condition.fact}." + f" The nearest facts: {', '.join(nearest)}" * bool(nearest)
