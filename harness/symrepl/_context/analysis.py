"""Find the complaints, trace each to its source, and propose an edit for each cause."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from symrepl._base.errors import SymreplError
from symrepl._context.causes import Cause
from symrepl._context.conversations import Conversation, conversations_of
from symrepl._context.edits import apply_all
from symrepl._context.library import Library
from symrepl._context.proposals import Proposal, proposals
from symrepl._context.provenance import Provenance
from symrepl._context.report import ContextReport, Flag, Recommendation
from symrepl._project.sources import Sources
from symrepl._trace import Trace

Reviewer = Callable[[Sequence[Conversation], list[list[Cause]], Provenance], list[list[Cause]]]
"""Given each conversation's causes by evidence alone, it returns those to go by."""
_UNREAD = (
    "No analyst read these conversations. Code finds disputed values, failed lookups and tools' errors. It misses a "
    "complaint in plain words, and cannot tell a correction from a wish or a special case. For those, add --model same."
)


@dataclass(frozen=True)
class Analysis:
    """A report, with what is needed to verify and write its edits."""

    report: ContextReport
    proposals: Sequence[Proposal]
    """In the order of the report's recommendations."""
    satisfied: Sequence[Conversation]
    """Those in which no complaint was found."""

    def with_recommendations(self, recommendations: Iterable[Recommendation]) -> "Analysis":
        return replace(self, report=replace(self.report, recommendations=tuple(recommendations)))


def recommend(traces: Iterable[Trace], sources: Path) -> tuple[Recommendation, ...]:
    """With no analyst. Nothing is written."""
    return analyse(traces, sources).report.recommendations


def analyse(traces: Iterable[Trace], folder: Path, review: Reviewer | None = None) -> Analysis:
    conversations = conversations_of(traces)
    sources = Sources(folder, exclude={Path(trace.source) for each in conversations for trace in each.traces})
    provenance = Provenance(conversations, Library(sources))
    found = [provenance.causes_in(conversation) for conversation in conversations]
    if review:
        found = review(conversations, found, provenance)
    decided = list(proposals((cause for causes in found for cause in causes), provenance))
    decided.sort(key=lambda each: (each.edit is None, each.causes[0].fault is None, -len(each.causes)))
    complaints = [cause.complaint for proposal in decided for cause in proposal.causes]
    report = ContextReport(
        sources=folder,
        files=len(sources.files),
        conversations=len(conversations),
        complaints=tuple(Flag(trace=c.objection.trace, step=c.objection.step, signals=c.signals) for c in complaints),
        recommendations=tuple(proposal.recommendation for proposal in decided),
        skipped=sources.skipped,
        notes=() if review else (_UNREAD,),
    )
    return Analysis(report, decided, [each for each, causes in zip(conversations, found, strict=True) if not causes])


def applied(
    analysis: Analysis, is_approved: Callable[[Recommendation], bool], on_error: Callable[[SymreplError], None]
) -> Analysis:
    """Write the edits, but none that failed its verification. One on users' words alone must be approved."""
    found = analysis.report.recommendations
    edits = {
        at: proposal.edit
        for at, (proposal, each) in enumerate(zip(analysis.proposals, found, strict=True))
        if proposal.edit and (each.verification is None or each.verification.verdict == "verified")
        if each.grounds != "users" or is_approved(each)
    }
    problems = dict(zip(edits, apply_all(list(edits.values()), analysis.report.sources), strict=True))
    for problem in filter(None, problems.values()):
        on_error(problem)
    return analysis.with_recommendations(
        replace(each, applied=at in problems and problems[at] is None) for at, each in enumerate(found)
    )
