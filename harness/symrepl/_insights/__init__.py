"""What many runs have in common, with statistics that hold."""

from symrepl._insights.inquiry import insights
from symrepl._insights.report import Insights

__all__ = ["Insights", "insights"]
