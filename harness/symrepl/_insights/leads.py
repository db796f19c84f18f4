"""Groups of failures that no test within tasks can find: by the check's reason, by contrast, and by their inputs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from difflib import SequenceMatcher

import numpy as np
from scipy import stats

from symrepl._base.stats.stratified import Flags, Reals, Strata
from symrepl._base.text import counted
from symrepl._insights.design import Design
from symrepl._insights.findings import describe
from symrepl._insights.matcher import Matcher, first_differences, overlap
from symrepl._insights.predicates import Condition, Predicate
from symrepl._insights.report import Finding
from symrepl._insights.rulings import Ruling
from symrepl._insights.sample import Hypothesis, Sample
from symrepl._insights.scouts import scout, shapes
from symrepl._insights.search import SAME_RUNS, Search
from symrepl._insights.titles import title_of

_MOST_OF_A_KIND = 8
_FEWEST_RUNS = 3
_MOST_REASONS = 300
_MOST_RUNS = 3000
_SURE = 0.8
"""Of the tasks that have a lead's pattern, the share that must never have passed."""
_SHUFFLES = 100
_LEAD_CHANCE = 0.5
_LEAD_P = 0.1
_CLEAR = 0.02


def with_leads(
    known: Sequence[Finding], matcher: Matcher, design: Design, search: Search | None = None
) -> Iterator[Finding]:
    """The leads, then the `known` findings, less those that could only say that they mark hard tasks."""
    reasons = list(_groups(_reason_facts(matcher), "reasons", matcher, design))
    if search or reasons:
        sample = search.sample if search else Sample(matcher.corpus, np.arange(min(len(matcher.corpus), _MOST_RUNS)))
        pool = search.pool if search else scout(sample, design.groups[sample.rows])
        tasks = _Tasks(design, sample, [*(each for each in pool.hypotheses if not each.late), *shapes(sample)])
        reasons = [tasks.described(each, matcher(each.predicate).has) for each in reasons]
    # A reason that every failure has sets none of them apart.
    telling = (each for each in reasons if each.merged or (matcher(each.predicate).has != design.failed).any())
    yield from (describe(each, matcher, design) for each in telling)

    examples = {each.fact: each for each in reversed(first_differences(matcher.corpus))}
    for ruling in _groups(list(examples), "contrast", matcher, design):
        first = examples[ruling.predicate[0].fact]
        example = f" This is where each parts from the passing runs. In {matcher.corpus.runs['id'][first.row]}: "
        yield describe(replace(ruling, reason=ruling.reason + example + first.sentence), matcher, design)

    confirmed = (each for each in known if each.verdict == "confirmed" and each.timing != "sign")
    for ruling in tasks.shared_by_failures([matcher(each.predicate).has for each in confirmed]) if search else ():
        has = matcher(ruling.predicate).has
        same = [each for each in known if overlap(has, matcher(each.predicate).has) >= SAME_RUNS]
        if all(each.verdict == "inconclusive" and each.effect is None for each in same):
            known = [each for each in known if each not in same]
            yield describe(ruling, matcher, design)
    yield from (tasks.with_shapes(each, matcher(each.predicate).has) for each in known) if search else known


def across_tasks(predicate: Predicate, matcher: Matcher, design: Design) -> Ruling | None:
    """A lead, if the tasks that have this pattern are mostly those that never passed."""
    sample = Sample(matcher.corpus, np.flatnonzero(design.judged & matcher(predicate).known)[:_MOST_RUNS])
    tasks = _Tasks(design, sample, [Hypothesis(predicate, "analyst", matcher(predicate).has[sample.rows])])
    found = next(tasks.shared_by_failures([]), None)
    return found and replace(found, adjusted_p=None, reason=f"{found.reason} The analyst saw half of these tasks.")


def _reason_facts(matcher: Matcher) -> list[str]:
    """Each reason that recurs, and of rarer ones that are alike, their common words with `#` for the rest."""
    corpus, templates = matcher.corpus, list[list[str]]()
    given = corpus.runs.drop_nulls("reason").select("reason", "task_id", "request", "id").rows()
    tasks = Counter(reason for reason, _ in {(reason, next(filter(None, keys))) for reason, *keys in given})
    worded = (reason for reason in tasks if any(map(str.isalpha, reason)))
    ordered = sorted(worded, key=lambda reason: (-tasks[reason], reason))[:_MOST_REASONS]
    for words in (reason.split() for reason in ordered if tasks[reason] < _FEWEST_RUNS):
        for template in templates:
            blocks = SequenceMatcher(None, template, words).get_opcodes()
            common = [word for tag, a, b, *_ in blocks for word in (template[a:b] if tag == "equal" else ["#"])]
            if common[0] != "#" and 5 * sum(word != "#" for word in common) >= 2 * len(words) and len(common) > 2:
                template[:] = common
                break
        else:
            templates.append(words)
    recurring = [reason for reason in ordered if tasks[reason] >= _FEWEST_RUNS]
    return [f"reason:{reason}" for reason in (*recurring, *map(" ".join, templates))]


def _groups(facts: Sequence[str], scout: str, matcher: Matcher, design: Design) -> Iterator[Ruling]:
    """The largest groups. One that is a single task's says nothing of the program, and may quote the task's answer."""
    members = {fact: matcher((Condition(fact),)).has for fact in facts}
    spread = {fact: len(np.unique(design.tasks[has])) for fact, has in members.items()}
    fitting = [fact for fact in members if members[fact].sum() >= _FEWEST_RUNS and spread[fact] > 1]
    for fact in sorted(fitting, key=lambda fact: -members[fact].sum())[:_MOST_OF_A_KIND]:
        reason = f"A lead: {members[fact].sum():,} of the {design.failed.sum():,} failures, on {spread[fact]:,} tasks."
        yield Ruling(predicate=(Condition(fact),), scout=scout, reason=reason)


class _Tasks:
    """Hypotheses by task, so that a task counts once however often it was run. It has what most of its runs have."""

    def __init__(self, design: Design, sample: Sample, hypotheses: Sequence[Hypothesis]) -> None:
        self._rows, self._within = sample.rows, design.within
        self._task = np.unique(design.tasks[sample.rows], return_inverse=True)[1]
        self._hypotheses = [each for each in hypotheses if not each.predicate[0].absent or each.scout == "tools"]
        self._matrix = np.array([self._most(each.has) for each in self._hypotheses], bool).reshape(
            -1, self._task.max() + 1
        )
        self._is_a_bound = np.array([each.scout == "thresholds" for each in self._hypotheses], bool)
        self._hard = np.bincount(self._task, ~design.failed[sample.rows]) == 0

    def described(self, group: Ruling, has: Flags) -> Ruling:
        """With the pattern that best tells the group's tasks from all others, if one does."""
        members = np.bincount(self._task, has[self._rows]) > 0
        fits = [overlap(members, each) for each in self._matrix]
        if members.all() or max(fits, default=0) < SAME_RUNS:
            return group
        best = self._hypotheses[int(np.argmax(fits))].predicate
        return replace(group, reason=f"{group.reason} What sets those tasks apart: {title_of(best)}.", merged=(best,))

    def with_shapes(self, finding: Finding, has: Flags) -> Finding:
        """The search tries no shapes of requests, and one may say better what these runs share."""
        alike = (each for each in self._hypotheses if each.scout == "shapes" and (each.has == has[self._rows]).all())
        return replace(finding, also=(*(title_of(each.predicate) for each in alike), *finding.also))

    def shared_by_failures(self, causes: Sequence[Flags]) -> Iterator[Ruling]:
        """Each in turn, the pattern that best tells the unexplained tasks that never passed from those that did."""
        left = np.ones(len(self._hard), bool)
        for has in causes:
            left &= ~(self._hard & self._most(has[self._rows]))
        for _ in range(_MOST_OF_A_KIND if self._hypotheses else 0):
            matrix, hard = self._matrix[:, left], self._hard[left]
            ps = _chances(matrix, hard[None])[0]
            # A bound on a number or a length can lump several causes together, so it comes after the rest.
            best = int(np.argmin(ps.round(12) + self._is_a_bound * (ps[~self._is_a_bound] <= _CLEAR).any()))
            if ps[best] > _LEAD_P:
                return
            shuffled = np.random.default_rng(0).permuted(np.tile(hard, (_SHUFFLES, 1)), axis=1)
            chance = (1 + (_chances(matrix, shuffled).min(axis=1) <= ps[best]).sum()) / (_SHUFFLES + 1)
            # A task that failed every one of several runs is no accident, even if its pattern may be.
            mine, has = self._hypotheses[best], self._matrix[best]
            is_given = mine.predicate[0].kind in ("asked", "input", "argument") and (matrix[best] <= hard).all()
            if chance > _LEAD_CHANCE and not (self._within and is_given):
                return
            twins = [
                each.predicate for each, row in zip(self._hypotheses, self._matrix, strict=True) if (row == has).all()
            ]
            yield Ruling(
                predicate=mine.predicate,
                scout="inputs",
                reason=f"A lead: of {counted(int(has.sum()), 'task')} with it, {(has & self._hard).sum():,} never "
                f"passed; of the {(~has).sum():,} others, {(~has & self._hard).sum():,}. They may be hard for "
                "another reason.",
                p=float(ps[best]),
                adjusted_p=float(chance),
                merged=tuple(dict.fromkeys([*mine.twins, *twins[1:]]))[:4],
                across_tasks=Strata(np.zeros(len(has), np.int64), self._hard).effect(has),
            )
            left &= ~(has & self._hard)

    def _most(self, has: Flags) -> Flags:
        return np.bincount(self._task, has) > np.bincount(self._task) / 2


def _chances(patterns: Flags, outcomes: Flags) -> Reals:
    """Fisher's p of each pattern under each row of outcomes; 1 where it has too few hard tasks, or too many others."""
    having, hits = patterns.sum(axis=1), (outcomes.astype(np.float32) @ patterns.T.astype(np.float32)).astype(np.int64)
    fits, ps = (hits >= 2) & (hits >= _SURE * having), np.ones(hits.shape)
    cells, places = np.unique([hits[fits], np.broadcast_to(having, hits.shape)[fits]], axis=1, return_inverse=True)
    ps[fits] = stats.hypergeom.sf(cells[0] - 1, outcomes.shape[1], outcomes[0].sum(), cells[1])[places.ravel()]
    return ps
