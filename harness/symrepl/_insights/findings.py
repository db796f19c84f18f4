"""A ruling, counted on the whole corpus and shown with its steps."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from symrepl._base.stats.stratified import Flags, Whole
from symrepl._base.text import shorten
from symrepl._insights.corpus import Corpus
from symrepl._insights.design import Design
from symrepl._insights.matcher import NOWHERE, Match, Matcher, words_of
from symrepl._insights.predicates import CHANNELS, Condition, Predicate, is_circular
from symrepl._insights.report import Evidence, Failures, Finding
from symrepl._insights.rulings import Ruling
from symrepl._insights.titles import remedy_of, title_of

MOST_STEPS = 1000
_QUOTES = 3
_QUOTE_LENGTH = 200
_RANKS = ("confirmed", "inconclusive", "refuted")
_REFUTED = "Change nothing on the strength of this pattern."
_SIGN = "Use it to spot failures. For the cause, look earlier in these runs: `symrepl diagnose`."


def describe(ruling: Ruling, matcher: Matcher, design: Design) -> Finding:
    corpus, match, compared = matcher.corpus, matcher(ruling.predicate), design.can_compare
    judged = design.judged & match.known if compared else (corpus.passed | corpus.failed) & match.known
    is_tested = compared and not is_circular(ruling.predicate)
    effect = ruling.across_tasks or (design.strata(among=judged).effect(match.has) if is_tested else None)
    matching = failures_among(match.has & judged, corpus)
    explained = 0.0
    if effect and ruling.verdict != "refuted" and not ruling.late:
        explained = round(float(min(max(effect.value, 0) * matching.runs, matching.failed)), 1)
    rows = _shown_first(match.has, corpus, design)[:MOST_STEPS]
    lines = _lines_of(ruling.predicate, matcher, match, rows)
    advice, hint = remedy_of(ruling.predicate)
    if ruling.verdict == "refuted":
        advice, hint = _REFUTED, None
    else:
        hint = hint or _usual_instruction(ruling.predicate, corpus, rows)
        advice = _SIGN if ruling.late and ruling.scout != "symptoms" else advice
    return Finding(
        title=title_of(ruling.predicate),
        verdict=ruling.verdict,
        reason=ruling.reason,
        timing="sign" if ruling.late else "before",
        scout=ruling.scout,
        predicate=ruling.predicate,
        share=float(match.has.sum() / max(match.known.sum(), 1)),
        matching=matching,
        others=failures_among(~match.has & judged, corpus),
        effect=effect,
        across_tasks=ruling.across_tasks is not None,
        p=ruling.p,
        adjusted_p=ruling.adjusted_p,
        failures_explained=explained,
        hint=hint,
        advice=advice,
        also=tuple(dict.fromkeys(map(title_of, ruling.merged))),
        evidence=tuple(
            Evidence(trace, source, step, _quote(text, ruling.predicate))
            for trace, source, step, text in lines.head(_QUOTES).iter_rows()
        ),
        steps=dict(lines.unique("id", keep="first", maintain_order=True).select("id", "step").iter_rows()),
        traces=tuple(corpus.runs["id"].filter(match.has)),
    )


def ranked(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """By failures explained; but leads by their evidence, as the largest of them may be mere chance."""

    def rank(finding: Finding) -> tuple[int, float, float]:
        doubt = (finding.adjusted_p or 1.0) if finding.verdict == "inconclusive" else 0.0
        if is_circular(finding.predicate):  # A group of failures is no guess.
            return _RANKS.index(finding.verdict), 0.0, -finding.matching.failed
        return _RANKS.index(finding.verdict), doubt, -finding.failures_explained

    return tuple(sorted(findings, key=rank))


def failures_among(runs: Flags, corpus: Corpus) -> Failures:
    failed, passed = (corpus.runs["id"].filter(runs & side).to_list() for side in (corpus.failed, ~corpus.failed))
    return Failures(len(failed), len(failed) + len(passed), (*failed, *passed))


def _shown_first(has: Flags, corpus: Corpus, design: Design) -> Whole:
    """Failures, of different tasks; the best of them have a run of the same task that passed without the pattern."""
    rows = np.flatnonzero(has)
    runs = pl.DataFrame({"task": design.tasks[rows], "failed": corpus.failed[rows]})
    repeat = runs.select(pl.int_range(pl.len()).over("task", "failed")).to_series().to_numpy()
    contrasted = np.isin(design.tasks[rows], design.tasks[corpus.passed & ~has])
    return rows[np.lexsort((~contrasted, repeat, ~corpus.failed[rows]))]


def _lines_of(predicate: Predicate, matcher: Matcher, match: Match, rows: Whole) -> pl.DataFrame:
    """Each row's id and source, and the step and text that show the pattern."""
    corpus = matcher.corpus
    places = corpus.runs[rows].select("row", "id", "source", at=pl.Series(match.at[rows], dtype=pl.Int32)).lazy()
    missing = next((each for each in predicate if each.absent and each.kind == "call"), None)
    if missing and (match.at[rows] == NOWHERE).all():
        places = places.drop("at").join(_where_due(missing, matcher, rows), on="row", how="left", maintain_order="left")
    lines = places.join(corpus.table("lines", rows=rows), on=["row", "at"], how="left", maintain_order="left")
    return lines.select("id", "source", "step", "text").collect(engine="streaming")


def _where_due(missing: Condition, matcher: Matcher, rows: Whole) -> pl.LazyFrame:
    """For a call that was never made: what the agent did at the point where other runs make it."""
    made, corpus = matcher((Condition(missing.fact),)), matcher.corpus
    others = np.flatnonzero(made.has)[:MOST_STEPS]
    calls = corpus.table("lines", pl.col("channel") == "sent", others).collect(engine="streaming")
    earlier = calls.filter(pl.col("at") < made.at[calls["row"].to_numpy()]).height / max(len(others), 1)
    acts = corpus.table("lines", pl.col("channel").is_in(["sent", "said"]), rows).sort("at").group_by("row")
    instead = pl.col("at").filter(pl.col("channel") == "sent").slice(round(earlier), 1).first()
    return acts.agg(pl.coalesce(instead, pl.col("at").last()))


def _quote(text: str | None, predicate: Sequence[Condition]) -> str:
    if text is None:
        return ", ".join(("no " if each.absent else "") + each.fact for each in predicate)
    needles = (
        r"[\W_]+".join(words_of(each)) if each.kind in CHANNELS else re.escape(each.subject.rpartition(".")[2])
        for each in predicate
    )
    found = re.search("|".join(needles), text, re.IGNORECASE)
    return shorten(text, _QUOTE_LENGTH, found.start() if found else 0).removeprefix("…").removesuffix("…")


def _usual_instruction(predicate: Predicate, corpus: Corpus, rows: Whole) -> str | None:
    """A symptom's rule words an instruction for each run. One that fits most of them serves as the hint."""
    facts = [each.fact for each in predicate if each.kind == "symptom" and not each.absent]
    if not facts:
        return None
    written = corpus.table("facts", pl.col("fact") == facts[0], rows).select("instruction").collect().to_series()
    commonest = written.value_counts().sort("count", "instruction", descending=True).head(1).rows()
    return next((str(text) for text, count in commonest if 2 * count >= len(written)), None)
