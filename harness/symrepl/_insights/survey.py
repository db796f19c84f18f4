"""All that can be said of a corpus with no model."""

from dataclasses import replace

import numpy as np
import polars as pl

from symrepl._base.stats import Rate
from symrepl._base.text import counted
from symrepl._insights.corpus import Corpus
from symrepl._insights.design import FEWEST_OF_EACH, FEWEST_RUNS, Design
from symrepl._insights.facts import ANY
from symrepl._insights.findings import describe, ranked
from symrepl._insights.leads import with_leads
from symrepl._insights.matcher import MOSTLY, Matcher, overlap
from symrepl._insights.predicates import SYMPTOMS, Condition
from symrepl._insights.report import Insights
from symrepl._insights.rulings import Ruling, rulings
from symrepl._insights.search import Search

_MOST_SYMPTOMS = 12
_MOST_HARD_TASKS = 100


def counts_of(corpus: Corpus, design: Design) -> Insights:
    return Insights(
        traces=len(corpus),
        passed=int(corpus.passed.sum()),
        failed=int(corpus.failed.sum()),
        tasks=len(np.unique(design.tasks)),
        basis="prevalence" if not design.can_compare else "within tasks" if design.within else "across tasks",
        statement="",
    )


def survey(matcher: Matcher, design: Design) -> Insights:
    corpus, report = matcher.corpus, counts_of(matcher.corpus, design)
    if statement := _too_little(report):
        return replace(report, basis="none", statement=statement)
    if not design.can_compare:
        report = _prevalence(matcher, design, report)
        return replace(report, findings=tuple(with_leads(report.findings, matcher, design)))
    search = Search(matcher, design)
    findings = ranked(describe(ruling, matcher, design) for ruling in rulings(search))
    findings = ranked(with_leads(findings, matcher, design, search))
    runs = corpus.runs.filter(design.judged).drop_nulls("task_id").group_by("task_id", maintain_order=True)
    hard = runs.agg(pl.len(), always=(pl.col("outcome") == "failed").all()).filter("always", pl.col("len") > 1)
    hard_tasks, notes = tuple(hard["task_id"].head(_MOST_HARD_TASKS)), _notes(matcher, design, hard)
    return replace(
        report, findings=findings, tried=search.tried, held_out=design.splits, hard_tasks=hard_tasks, notes=notes
    )


def statement_of(report: Insights) -> str:
    verdicts = [finding.verdict for finding in report.findings]
    confirmed, leads, refuted = (verdicts.count(each) for each in ("confirmed", "inconclusive", "refuted"))
    how = (
        "Runs were compared only with runs of the same task."
        if report.basis == "within tasks"
        else "Few tasks repeat, so a pattern may only mark a hard task: run each task several times to tell."
    )
    return (
        f"{report.failed:,} of {report.traces:,} runs failed, on {counted(report.tasks, 'task')}. "
        f"Of {report.tried:,} patterns tried: {confirmed or 'none'} confirmed, {leads} inconclusive, {refuted} refuted."
        f" {how}"
    )


def _too_little(report: Insights) -> str | None:
    if not report.traces:
        return "There are no runs here, so there is nothing to compare."
    if report.passed == report.traces:
        return f"Every run passed ({report.traces:,} in all), so there is no failure to explain."
    if report.traces < FEWEST_RUNS:
        return (
            f"Too few runs to find a pattern: {report.traces}, where {FEWEST_RUNS} is the least and 40 a fair start. "
            "`symrepl diagnose` looks at one run at a time."
        )
    if (
        report.failed < FEWEST_OF_EACH
        and report.traces - report.passed < FEWEST_RUNS
        and 2 * report.passed > report.traces
    ):
        return f"Only {report.failed} of {report.traces:,} runs failed: too few for a pattern. Try `symrepl diagnose`."
    return None


def _notes(matcher: Matcher, design: Design, hard: pl.DataFrame) -> tuple[str, ...]:
    corpus, notes = matcher.corpus, []
    failures, erring = corpus.failed.sum(), (corpus.failed & matcher((Condition(f"error:{ANY}"),)).has).sum()
    raising = corpus.table("facts", pl.col("fact").str.starts_with("raised:")).select(pl.len()).collect().item()
    if erring < failures and not raising:
        notes.append(f"{failures - erring:,} of the {failures:,} failures are silent: no tool gave an error.")
    if len(hard) and design.within:
        notes.append(
            f"{hard['len'].sum():,} failures are on the {len(hard):,} repeated tasks that never passed. They can "
            "only be compared with other tasks, so what they share is a lead at most."
        )
    if left_out := len(corpus) - design.judged.sum():
        notes.append(
            f"{left_out:,} runs are counted but not compared: they have no outcome, or only failures were kept."
        )
    if corpus.copies:
        notes.append(f"{corpus.copies:,} runs were in more than one file, and are counted once.")
    return tuple(notes)


def _prevalence(matcher: Matcher, design: Design, report: Insights) -> Insights:
    corpus = matcher.corpus
    is_symptom = pl.col("fact").str.contains(f"^(?:{'|'.join(SYMPTOMS)}):")
    counts = corpus.table("facts", is_symptom).group_by("fact").agg(pl.mean("late"), runs=pl.len())
    commonest = counts.sort("runs", pl.col("fact").str.len_chars(), "fact", descending=True).head(4 * _MOST_SYMPTOMS)
    kept: list[Ruling] = []
    for fact, late, runs in commonest.collect(engine="streaming").iter_rows():
        predicate = (Condition(fact),)
        has = matcher(predicate).has
        twin = next((at for at, each in enumerate(kept) if overlap(has, matcher(each.predicate).has) > 0.95), None)
        if twin is not None:
            kept[twin] = replace(kept[twin], merged=(*kept[twin].merged, predicate))
        elif len(kept) < _MOST_SYMPTOMS:
            low, high = Rate(runs, len(corpus)).interval
            reason = f"It is in {low:.0%} to {high:.0%} of such runs. Whether it goes with failure cannot be told here."
            kept.append(Ruling(predicate=predicate, scout="symptoms", reason=reason, late=late >= MOSTLY))
    findings = tuple(describe(ruling, matcher, design) for ruling in kept)
    lack = (
        "No run has an outcome"
        if not report.failed + report.passed
        else "Too few runs passed, or failed, to compare them"
    )
    found = "here is how common each symptom is" if findings else "the rules find no symptom in them"
    way_out = "For causes, keep passing runs too, and give runs outcomes with a check or `symrepl label`."
    return replace(report, findings=findings, statement=f"{report.traces:,} runs. {lack}; {found}. {way_out}")
