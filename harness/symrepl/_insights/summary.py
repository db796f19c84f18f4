"""A report in words, for the terminal and as Markdown."""

import re
import shlex
from collections.abc import Iterator

from symrepl._base.stats.stratified import Effect
from symrepl._insights.predicates import Predicate, write_predicate
from symrepl._insights.report import Change, Comparison, Evidence, Failures, Finding, Insights

HEADINGS = {"confirmed": "Confirmed", "inconclusive": "Leads, not confirmed", "refuted": "Refuted"}
_SHOWN_TASKS = 20
_SPECIAL = re.compile(r"[\\`*_\[\]<>|&~#!]")


def sections(report: Insights) -> Iterator[tuple[str, list[tuple[int, Finding]]]]:
    for verdict, heading in HEADINGS.items():
        if findings := [(at, each) for at, each in enumerate(report.findings, 1) if each.verdict == verdict]:
            if verdict == "inconclusive" and findings[0][1].scout == "user":
                heading = "Not confirmed"
            yield "How common" if report.basis == "prevalence" else heading, findings


def opening(report: Insights) -> Iterator[str]:
    if report.question:
        yield f"Question: {report.question}"
    yield report.statement
    yield from report.notes
    if report.hard_tasks:
        more = ", …" if len(report.hard_tasks) > _SHOWN_TASKS else ""
        yield f"Tasks that never passed: {', '.join(report.hard_tasks[:_SHOWN_TASKS])}{more}"


def facts(finding: Finding, within: bool) -> Iterator[tuple[str, str]]:
    """A finding's lines, each with its name."""
    rates = f"; of these {_rate(finding.matching)} failed, of the others {_rate(finding.others)}"
    yield "runs", f"{len(finding.traces):,} ({finding.share:.0%}){rates if finding.effect or finding.p else ''}"
    if finding.effect:
        ps = {"p": finding.p, "corrected": finding.adjusted_p}
        basis = " across tasks" if finding.across_tasks else " within tasks"
        tests = "".join(f", {name} {_p(p)}" for name, p in ps.items() if p is not None)
        yield "effect", f"{_points(finding.effect)} on the failure rate{basis * within}{tests}"
    yield "why", finding.reason
    if finding.verdict == "refuted":
        return
    if finding.timing == "sign":
        yield "timing", "a sign of failure: it follows an error or the last action, or describes the whole run"
    elif finding.failures_explained:
        would = "explains" if finding.verdict == "confirmed" else "would explain"
        yield "timing", f"comes before the failure, and {would} about {finding.failures_explained:,.0f} failures"
    if finding.also:
        yield "same runs", "; ".join(finding.also)
    if check := finding.verification:
        yield "forks", f"{check.verdict}{' (simulated)' * check.simulated}: {check.reason}"
    yield from (("seen", _seen(evidence)) for evidence in finding.evidence)
    yield "try", finding.advice


def count_option(predicate: Predicate) -> str:
    return f"--count {shlex.quote(write_predicate(predicate))}"


def compared(comparison: Comparison) -> Iterator[str]:
    """A sentence on the outcomes, then a line for each change."""
    (first, second), (before, after) = comparison.versions, comparison.failures
    if comparison.effect is None or comparison.p is None:
        sizes = f"{first} has {comparison.traces[0]:,} runs and {second} {comparison.traces[1]:,}"
        yield f"{sizes}. Their outcomes cannot be compared: they have none, or share no task."
    else:
        rates = f"{_rate(before)} failed in {first}, and {_rate(after)} in {second}"
        yield f"{rates}: {_points(comparison.effect)}, p {_p(comparison.p)}."
    yield from map(_change, comparison.changes)
    if not comparison.changes:
        yield "No pattern is shown to be more common in either."


def as_markdown(report: Insights) -> str:
    lines = ["# Insights", *(f"\n{_escaped(line)}" for line in opening(report))]
    if report.comparison:
        outcomes, *changes = map(_escaped, compared(report.comparison))
        lines += ["\n## What changed\n", f"{outcomes}\n", *(f"- {change}" for change in changes)]
    for heading, findings in sections(report):
        lines.append(f"\n## {heading}")
        for number, finding in findings:
            lines.append(f"\n### {number}. {_escaped(finding.title)}\n")
            named = [*facts(finding, report.basis == "within tasks"), ("count", count_option(finding.predicate))]
            lines += [
                f"- **{name}**: {_code(text) if name in ('seen', 'count') else _escaped(text)}" for name, text in named
            ]
    return "\n".join(lines) + "\n"


def _change(change: Change) -> str:
    effect = f"; {_points(change.effect)} on the failure rate within a version" if change.effect else ""
    return f"{change.title}: from {change.shares[0]:.0%} of runs to {change.shares[1]:.0%}{effect}"


def _seen(evidence: Evidence) -> str:
    step = "" if evidence.step is None else f", step {evidence.step}"
    return f"{evidence.trace}{step}: {' '.join(evidence.quote.split())}"


def _rate(failures: Failures) -> str:
    return f"{failures.failed:,}/{failures.runs:,} ({failures.failed / max(failures.runs, 1):.0%})"


def _points(effect: Effect) -> str:
    value, low, high = (round(100 * each) for each in (effect.value, *effect.interval))
    return f"{value:+} points ({low:+} to {high:+})"


def _p(p: float) -> str:
    return "< 0.0001" if p < 0.0001 else f"= {p:.2g}"


def _escaped(text: str) -> str:
    """What stands between backticks stays code, and all else is plain text."""
    pieces = re.split(r"(`[^`]+`)", _one_line(text))
    return "".join(piece if at % 2 else _SPECIAL.sub(r"\\\g<0>", piece) for at, piece in enumerate(pieces))


def _code(text: str) -> str:
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {_one_line(text)} {fence}"


def _one_line(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]+", " ", text)
