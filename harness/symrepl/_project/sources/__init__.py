"""Where a text stands in a folder of prompts, pages and code, and how to change it there."""

from symrepl._project.sources.edits import Edit
from symrepl._project.sources.files import Skipped, SourceFile
from symrepl._project.sources.index import Location, Sources
from symrepl._project.sources.rewriting import add_sentence, replace_span

__all__ = ["Edit", "Location", "Skipped", "SourceFile", "Sources", "add_sentence", "replace_span"]
