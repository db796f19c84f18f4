"""Detect, attribute, group and recommend."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from symrepl._context.attribution import Attribution
from symrepl._context.causes import Cause
from symrepl._context.complaints import complaints_in
from symrepl._context.conversations import Conversation, conversations_of
from symrepl._context.grouping import grouped
from symrepl._context.library import Library
from symrepl._context.recommending import proposals
from symrepl._context.results import ContextReport, Flag, Proposal, Recommendation
from symrepl._context.signals import signals_in
from symrepl._context.testimony import weighed
from symrepl._project.sources import Sources
from symrepl._trace import Trace

Reviewer = Callable[[Sequence[Conversation], list[list[Cause]], Library], list[list[Cause]]]
"""Given each conversation's causes by the rules, it returns those to go by."""


@dataclass(frozen=True)
class Analysis:
    report: ContextReport
    proposals: Sequence[Proposal]
    """In the order of the report's recommendations."""
    satisfied: Sequence[Conversation]


def recommend(traces: Iterable[Trace], sources: Path) -> tuple[Recommendation, ...]:
    """By the rules alone. Nothing is written."""
    return analyse(traces, sources).report.recommendations


def analyse(traces: Iterable[Trace], folder: Path, review: Reviewer | None = None) -> Analysis:
    conversations = conversations_of(traces)
    logs = {Path(trace.source) for conversation in conversations for trace in conversation.traces}
    library = Library(Sources(folder, exclude=logs))
    attribution = Attribution(conversations, library)
    signals = [signals_in(conversation.turns) for conversation in conversations]
    found = [attribution.causes_of(complaints_in(*each)) for each in zip(conversations, signals, strict=True)]
    if review:
        found = review(conversations, found, library)
    groups = grouped([weighed(cause) for causes in found for cause in _distinct(causes)], library)
    decided = [proposal for group in groups for proposal in proposals(group, library, attribution.pages)]
    decided.sort(key=lambda each: (each.edit is None, each.causes[0].fault is None, -len(each.causes)))
    report = ContextReport(
        sources=folder,
        files=len(library.sources.files),
        conversations=len(conversations),
        complaints=tuple(_flag(cause) for causes in found for cause in causes),
        recommendations=tuple(proposal.recommendation for proposal in decided),
        skipped=library.sources.skipped,
    )
    # With no cause, a correction is only a statement that the sources did not bear out.
    satisfied = [
        conversation
        for conversation, causes, its_signals in zip(conversations, found, signals, strict=True)
        if not causes and all(each.kind == "correction" for each in its_signals)
    ]
    return Analysis(report, decided, satisfied)


def _distinct(causes: Sequence[Cause]) -> list[Cause]:
    """A user who complains of a failed call adds no second cause."""
    explained = {cause.complaint.begin for cause in causes if cause.fault or not cause.complaint.by_user}
    named = {cause.complaint.begin for cause in causes if cause.fault}
    return [
        cause
        for cause in causes
        if cause.fault or cause.complaint.begin not in (explained if cause.complaint.by_user else named)
    ]


def _flag(cause: Cause) -> Flag:
    objection = cause.complaint.objection
    kinds = dict.fromkeys(signal.kind for signal in cause.complaint.signals)
    return Flag(trace=objection.trace, step=objection.step, signals=tuple(kinds))
