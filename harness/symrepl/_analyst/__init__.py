"""The one interface through which symrepl asks a model."""

from symrepl._analyst.analyst import Analyst, Answer, Listener, NoAnswerError, Shape, UnusableError
from symrepl._analyst.models import HOW_TO_CHOOSE, Model
from symrepl._analyst.provider import Prompt, UnreachableError

__all__ = [
    "HOW_TO_CHOOSE",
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
