"""What changed from one version to another."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np
import polars as pl

from symrepl._base.errors import SymreplError
from symrepl._base.stats import LEVEL
from symrepl._base.stats.stratified import Flags, Strata, Whole
from symrepl._base.text import shorten
from symrepl._insights.corpus import Corpus
from symrepl._insights.design import FEWEST_RUNS, Design
from symrepl._insights.findings import failures_among
from symrepl._insights.matcher import Matcher, overlap
from symrepl._insights.predicates import VERSIONS, Predicate
from symrepl._insights.report import Change, Comparison, Finding
from symrepl._insights.sample import FEWEST, Hypothesis
from symrepl._insights.search import NEEDED, Pick, Search
from symrepl._insights.store import trace_files
from symrepl._insights.titles import title_of

_MARKS = 0.5
"""A pattern marks a version where their shares of runs with it are this far apart."""
_MOST_CHANGES = 10
_SAME_CHANGE = 0.9
_ECHOES = ("phrases", "order", "thresholds", "values")
_ECHO = 0.5
_SHORTEST_COMMIT = 7
_PROMPTS_FROM = 20


def compare_versions(versions: tuple[str, str], matcher: Matcher, design: Design) -> Comparison:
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


def apart_from_versions(
    findings: Iterable[Finding], versions: Sequence[str], matcher: Matcher, design: Design
) -> Iterator[Finding]:
    """A pattern that tells one folder, file or prompt from another must also hold within them. If not, it is a lead."""
    corpus = matcher.corpus
    source = pl.col("source")
    place = pl.when(pl.col("format") == "bundle").then(source.str.replace(r"[^/\\]*$", "")).otherwise(source)
    prompts = corpus.table("facts", pl.col("fact").str.starts_with("prompt:")).group_by("row").agg(pl.min("fact"))
    runs = corpus.runs.join(prompts.collect(), on="row", how="left", maintain_order="left")
    ranks = runs.select(place.rank("dense"), pl.col("fact").fill_null("").rank("dense"))
    partitions = {"folders or files": ranks["source"].to_numpy(), "prompts": ranks["fact"].to_numpy()}
    if versions:
        partitions = {
            "the two versions": _runs_of(versions[0], corpus) + 2 * _runs_of(versions[1], corpus),
            **partitions,
        }
    for finding in findings:
        # Unless versions are being compared, that one fails more often than another is a finding in itself.
        is_a_version = not versions and all(each.kind in VERSIONS for each in finding.predicate)
        is_tested = finding.verdict != "refuted" and finding.effect and not is_a_version
        for name, sides in partitions.items() if is_tested else ():
            has = matcher(finding.predicate).has
            if (within := _unless_it_holds(has, sides.astype(np.int64), design, by_choice=bool(versions))) is not None:
                yield replace(
                    finding,
                    verdict="inconclusive",
                    reason=f"It marks a difference between {name}, and is not shown to go with failure within one. "
                    "Anything else that differs between them may be the cause.",
                    effect=within.effect(has),
                    p=within.p(has),
                    adjusted_p=None,
                    failures_explained=0.0,
                    hint=None,
                    advice="See what else differs, with --compare. Then change one thing at a time.",
                )
                break
        else:
            yield finding


def _unless_it_holds(has: Flags, sides: Whole, design: Design, by_choice: bool) -> Strata | None:
    """The runs grouped by side, if the pattern marks a side and does not hold within sides."""
    sizes, having, failing = (np.bincount(sides, design.judged & each) for each in (True, has, design.failed))
    large = sizes >= FEWEST
    if large.sum() < 2 or np.ptp(having[large] / sizes[large]) < _MARKS or sizes[large].sum() < sizes.sum() / 2:
        return None
    if not by_choice and np.isin(failing / np.maximum(sizes, 1), (0, 1)).all():
        return None  # The runs were filed by their outcome.
    within = Strata(design.groups * len(sizes) + sides, design.failed, design.judged)
    if within.mixed(has) < min(FEWEST, len(np.unique(design.groups))):
        within = Strata(sides, design.failed, design.judged)
    return within if within.p(has) > NEEDED else None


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
    return "".join(f", {how} “{shorten(words, 120)}”" for how, words in shown.items() if words)


def _is_behaviour(hypothesis: Hypothesis) -> bool:
    return not hypothesis.predicate[0].absent


def _is_same(one: Hypothesis, other: Hypothesis) -> bool:
    """Phrases, orders and numbers mostly echo a change in what is called."""
    echo = _ECHO if one.scout in _ECHOES else _SAME_CHANGE
    mirrored = overlap(one.has, ~other.has) if echo == _ECHO else 0
    return max(overlap(one.has, other.has), mirrored) >= echo or one.predicate[0].fact == other.predicate[0].fact
