"""The one interface through which symrepl asks a model."""

from symrepl._analyst.analyst import Analyst, Answer, Listener, NoAnswerError, Shape, UnusableError
from symrepl._analyst.models import Model
from symrepl._analyst.provider import Prompt, UnreachableError

__all__ = [
    "Analyst",
    "Answer",
    "Listener",
    "Model",
    "NoAnswerError",
    "Prompt",
    "Shape",
    "UnreachableError",
    "UnusableError",
]
