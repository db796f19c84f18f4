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
from symrepl._repair.candidates import templates

Role = Literal["analyst", "self-reflection", "critic"]
_MOST_HINTS = 2
# In the schema alone: it keeps a small model short, and a longer reply is still of use.
_Sentences = Annotated[str, Field(json_schema_extra={"maxLength": 300})]


class Hint(Shape):
    """What one step should do instead."""

    step: int
    instruction: _Sentences
    tool: str
    arguments: _Sentences


class Review(Shape):
    """The analyst's reply. `rejected` holds places in the log's list of symptoms."""

    rejected: list[int]
    hints: list[Hint]


class Feedback(Shape):
    """A reflection or a critique."""

    advice: _Sentences


@dataclass(frozen=True, kw_only=True)
class Advice:
    """What the model made of the log."""

    rejected: tuple[int, ...] = ()
    hints: tuple[tuple[int, str, str, str], ...] = ()
    """The fields of each `Hint`."""
    cost: Cost = Cost()
    problem: str | None = None
    """Why the model gave none."""


def advise(role: Role, log: Log, steps: Sequence[int], model: Model, budget: Cost) -> Advice:
    """The entry of an analysis bundle. `steps` can take a hint; a reflection or critique is for the first."""
    instructions = templates.render("adviser", role=role)
    question = templates.render("advise", role=role, log=log, steps=steps)
    opening = fenced("task", abridge(log.task, model.room // 8)), fenced("given", abridge(log.tools, model.room // 4))
    room = model.room - Prompt(instructions, opening, (question,)).size
    prompt = Prompt(instructions, (*opening, *fitted(log.entries, room)), (question,))
    with Analyst(model, budget, {}, Listener()) as analyst:
        try:
            if role == "analyst":
                advice = analyst.ask(prompt, Review, lambda review: _checked(review, log, steps))
            else:
                advice = analyst.ask(prompt, Feedback, lambda said: Advice(hints=((steps[0], said.advice, "", ""),)))
        except NoAnswerError as error:
            advice = Advice(problem=str(error).partition(". ")[0])
    return replace(advice, cost=analyst.spent)


def _checked(review: Review, log: Log, steps: Sequence[int]) -> Advice:
    hints = tuple((hint.step, hint.instruction, hint.tool, hint.arguments) for hint in review.hints[:_MOST_HINTS])
    for step, *_ in hints:
        if step not in steps:
            raise UnusableError(f"step {step} cannot take a hint")
    # A number that is no symptom's does no harm, and is not worth the hints that came with it.
    return Advice(rejected=tuple(sorted(set(review.rejected) & set(range(len(log.symptoms))))), hints=hints)
