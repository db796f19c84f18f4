"""Other tools' traces, recognised by their content."""

from symrepl._formats.files import TRACE_SUFFIXES, read_labels, read_traces
from symrepl._formats.who_and_when import Label

__all__ = ["TRACE_SUFFIXES", "Label", "read_labels", "read_traces"]
