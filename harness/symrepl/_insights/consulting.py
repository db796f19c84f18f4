"""An analyst's proposals, judged by code and added to a report."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from symrepl._analyst import Listener
from symrepl._insights.analyst import Brief, consult_on_record
from symrepl._insights.analyst.roles import Proposal
from symrepl._insights.design import Design
from symrepl._insights.findings import describe, ranked
from symrepl._insights.matching import Matcher, overlap
from symrepl._insights.report import Finding, Insights
from symrepl._insights.scouts import SHARES
from symrepl._insights.search import SAME_RUNS
from symrepl._insights.survey import statement_of
from symrepl._insights.verdicts import Claim, Ruling, on_held_out


def with_analyst(report: Insights, brief: Brief, listener: Listener, matcher: Matcher, design: Design) -> Insights:
    consultation, analysis = consult_on_record(brief, listener)
    findings = list(report.findings)
    for finding in ranked(_judged(consultation.proposals, matcher, design)):
        mine = matcher(finding.predicate)
        # Against a finding with another verdict, both stand: each rests on its own test.
        for at, other in enumerate(findings):
            if (
                other.verdict == finding.verdict
                and overlap(mine.has, matcher(other.predicate).has & mine.known) >= SAME_RUNS
            ):
                findings[at] = replace(other, also=(*other.also, finding.title), hint=other.hint or finding.hint)
                break
        else:
            findings.append(finding)
    nothing = () if consultation.proposals else ("The analyst proposed nothing that could be tested.",)
    report = replace(
        report,
        findings=ranked(findings),
        tried=report.tried + len(consultation.proposals),
        notes=(*report.notes, *consultation.notes, *nothing),
        cost=consultation.cost,
        analysis=analysis,
    )
    return replace(report, statement=statement_of(report)) if design.can_compare else report


def _judged(proposals: Sequence[Proposal], matcher: Matcher, design: Design) -> Iterator[Finding]:
    claims = [Claim(each.predicate, "analyst", late=matcher(each.predicate).is_late) for each in proposals]
    reason = "It was counted; whether it goes with failure cannot be told here."
    rulings = (
        on_held_out(claims, matcher, design, SHARES["analyst"])
        if design.can_compare
        else (
            Ruling(predicate=each.predicate, scout=each.scout, verdict="inconclusive", reason=reason) for each in claims
        )
    )
    for proposal, ruling in zip(proposals, rulings, strict=True):
        finding = describe(ruling, matcher, design)
        if finding.verdict != "refuted":
            finding = replace(finding, hint=proposal.hint or finding.hint, advice=proposal.advice or finding.advice)
        yield replace(finding, title=proposal.title)
