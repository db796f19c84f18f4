"""What changed from one version to another."""

from collections.abc import Iterator
from dataclasses import replace
from difflib import SequenceMatcher
from pathlib import Path
from textwrap import shorten

import numpy as np
import polars as pl

from symrepl._base.errors import SymreplError
from symrepl._base.stats import LEVEL
from symrepl._base.stats.stratified import Flags, Strata
from symrepl._insights.corpus import Corpus
from symrepl._insights.design import FEWEST_RUNS, Design
from symrepl._insights.findings import failures_among
from symrepl._insights.matching import Matcher, overlap
from symrepl._insights.predicates import Predicate
from symrepl._insights.report import Change, Comparison
from symrepl._insights.scouts.sample import Hypothesis
from symrepl._insights.search import Pick, Search
from symrepl._insights.store import trace_files
from symrepl._insights.wording import title_of

_MOST_CHANGES = 10
_SAME_CHANGE = 0.9
_ECHOES = ("phrases", "order", "thresholds", "values")
_ECHO = 0.5
_SHORTEST_COMMIT = 7
_PROMPTS_FROM = 20


def compare(versions: tuple[str, str], matcher: Matcher, design: Design) -> Comparison:
    corpus = matcher.corpus
    first, second = (_runs_of(version, corpus) for version in versions)
    if (first & second).any():
        raise SymreplError(
            f"{(first & second).sum()} runs belong to both {' and '.join(versions)}. Name two that differ."
        )
    judged = design.judged & (first | second)
    strata = Design.of(corpus, corpus.failed, judged).strata()
    effect = strata.effect(second)
    enough = (first | second).sum() >= FEWEST_RUNS
    return Comparison(
        versions=versions,
        traces=(int(first.sum()), int(second.sum())),
        failures=(failures_among(first & judged, corpus), failures_among(second & judged, corpus)),
        effect=effect,
        p=min(2 * strata.p(second), 2 * strata.p(first), 1.0) if effect else None,
        changes=tuple(_changes(first, second, matcher, design)) if enough else (),
    )


def _runs_of(version: str, corpus: Corpus) -> Flags:
    """A version is a file or folder, a tag, the value of a `name=value` tag, or the start of a commit."""
    if Path(version).exists():
        belongs = pl.col("source").is_in(trace_files([Path(version)]))
    else:
        tag = pl.element()
        is_commit = (
            tag.str.starts_with(version) & tag.str.contains("^[0-9a-f]{40}") & (len(version) >= _SHORTEST_COMMIT)
        )
        belongs = pl.col("tags").list.eval((tag == version) | tag.str.ends_with(f"={version}") | is_commit).list.any()
    runs: Flags = corpus.runs.select(belongs).to_series().to_numpy()
    if not runs.any():
        tags = ", ".join(corpus.runs["tags"].explode().drop_nulls().unique().sort().head(10)) or "none"
        raise SymreplError(
            f"No run belongs to {version!r}. Name a file, a folder, a tag or a commit. Tags here: {tags}."
        )
    return runs


def _changes(first: Flags, second: Flags, matcher: Matcher, outcomes: Design) -> Iterator[Change]:
    """The same scouts and tests, with the version in the place of the outcome."""
    design = Design.of(matcher.corpus, second, first | second)
    # Versions that ran different tasks can only be compared as wholes.
    if not design.strata().mixed(second):
        design = replace(design, groups=np.zeros_like(design.groups))
    search = Search(matcher, design)
    picks: list[Pick] = []
    for version in (search.failed, ~search.failed):
        strata = Strata(search.groups, version)
        scores = strata.scores(search.pool.matrix)
        picks += (each for each in search.ranked(strata, scores, _is_behaviour) if 2 * each.p * each.price <= LEVEL)
    shown: list[Hypothesis] = []
    for pick in sorted(picks, key=lambda each: (each.hypothesis.scout in _ECHOES, each.p * each.price)):
        mine = pick.hypothesis
        if len(shown) < _MOST_CHANGES and not any(_is_same(mine, other) for other in shown):
            if mine.scout != "versions":
                shown.append(mine)
            # What all runs of one version do has the same runs as that version's tag, and is listed as its twin.
            for predicate in (mine.predicate, *mine.twins):
                if predicate[0].kind not in ("tag", "commit"):
                    has = matcher(predicate).has
                    yield Change(
                        title=title_of(predicate) + _wording(predicate, first, second, matcher),
                        predicate=predicate,
                        shares=(float(has[first].mean()), float(has[second].mean())),
                        adjusted_p=2 * pick.p * pick.price,
                        effect=outcomes.strata([second], first | second).effect(has),
                    )


def _wording(predicate: Predicate, first: Flags, second: Flags, matcher: Matcher) -> str:
    """A prompt's digest tells a reader nothing: how it differs from the nearest prompt of the other version."""
    if predicate[0].kind != "prompt":
        return ""
    match, told = matcher(predicate), pl.col("channel") == "told"
    row, other = int(match.has.argmax()), first if match.has[first].mean() < match.has[second].mean() else second
    mine = matcher.corpus.table("lines", pl.col("at") == match.at[row], np.array([row])).collect()["text"][0].split()
    others = matcher.corpus.table("lines", told, np.flatnonzero(other & ~match.has)[:_PROMPTS_FROM]).collect()["text"]
    prompts = [text.split() for text in others.unique().sort()]
    theirs: list[str] = min(prompts, key=lambda words: len(set(words) ^ set(mine)), default=[])
    edits = [each for each in SequenceMatcher(None, theirs, mine).get_opcodes() if each[0] != "equal"]
    added = " … ".join(" ".join(mine[start:end]) for *_, start, end in edits if end > start)
    removed = " … ".join(" ".join(theirs[start:end]) for _, start, end, *_ in edits if end > start)
    shown = {"with": added, "without": removed}
    return "".join(f", {how} “{shorten(words, 120, placeholder=' …')}”" for how, words in shown.items() if words)


def _is_behaviour(hypothesis: Hypothesis) -> bool:
    return not hypothesis.predicate[0].absent


def _is_same(one: Hypothesis, other: Hypothesis) -> bool:
    """Phrases, orders and numbers mostly echo a change in what is called."""
    echo = _ECHO if one.scout in _ECHOES else _SAME_CHANGE
    mirrored = overlap(one.has, ~other.has) if echo == _ECHO else 0
    return max(overlap(one.has, other.has), mirrored) >= echo or one.predicate[0].fact == other.predicate[0].fact
