"""From users' complaints to an edit of a prompt, skill or knowledge file, after TRACE (arXiv 2608.09153)."""

from symrepl._context.analysis import Analysis, analyse, recommend
from symrepl._context.report import ContextReport, Recommendation

__all__ = ["Analysis", "ContextReport", "Recommendation", "analyse", "recommend"]
