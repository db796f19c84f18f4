"""What a model is asked about a failed run. It sees the log alone: no check, and no expected answer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Literal

from pydantic import Field

from symrepl._analyst import Analyst, Listener, Model, NoAnswerError, Prompt, Shape, UnusableError
from symrepl._analyst.prompts import fenced
from symrepl._base.text import abridge
from symrepl._diagnose.judges.log import Log, fitted
from symrepl._engine.plan import Cost
from symrepl._repair.hints import templates

Role = Literal["analyst", "self-reflection", "critic"]
_MOST_HINTS = 2
# In the schema alone: it keeps a small model short, and a longer reply is still of use.
_Sentences = Annotated[str, Field(json_schema_extra={"maxLength": 300})]


@dataclass(frozen=True, kw_only=True)
class Advice:
    """What the model made of the log."""

    rejected: tuple[int, ...] = ()
    """Places in the log's list of symptoms."""
    hints: tuple[tuple[int, str], ...] = ()
    cost: Cost = Cost()
    problem: str | None = None
    """Why the model gave none."""


class Hint(Shape):
    step: int
    instruction: _Sentences


class Review(Shape):
    rejected: list[int]
    hints: list[Hint]


class Feedback(Shape):
    advice: _Sentences


def advise(role: Role, log: Log, steps: Sequence[int], model: Model, budget: Cost) -> Advice:
    """The entry of an analysis bundle. `steps` can take a hint; a reflection or critique is for the first."""
    instructions = templates.render("adviser", role=role)
    question = templates.render("advise", role=role, symptoms=log.symptoms, steps=steps)
    opening = fenced("task", abridge(log.task, model.room // 8))
    room = model.room - Prompt(instructions, (opening,), (question,)).size
    prompt = Prompt(instructions, (opening, *fitted(log.entries, room)), (question,))
    with Analyst(model, budget, {}, Listener()) as analyst:
        try:
            if role == "analyst":
                advice = analyst.ask(prompt, Review, lambda review: _checked(review, log, steps))
            else:
                advice = analyst.ask(prompt, Feedback, lambda feedback: Advice(hints=((steps[0], feedback.advice),)))
        except NoAnswerError as error:
            advice = Advice(problem=str(error).partition(". ")[0])
    return replace(advice, cost=analyst.spent)


def _checked(review: Review, log: Log, steps: Sequence[int]) -> Advice:
    for number in review.rejected:
        if not 0 <= number < len(log.symptoms):
            raise UnusableError(f"there is no symptom {number}")
    hints = review.hints[:_MOST_HINTS]
    for hint in hints:
        if hint.step not in steps:
            raise UnusableError(f"step {hint.step} cannot take a hint")
    return Advice(rejected=tuple(review.rejected), hints=tuple((hint.step, hint.instruction) for hint in hints))
