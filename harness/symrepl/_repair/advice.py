"""What a model is asked about a failed run. It sees the log alone: no check, and no expected answer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Literal

from pydantic import Field, create_model

from symrepl._analyst import Analyst, Listener, Model, NoAnswerError, Prompt, Shape, UnusableError
from symrepl._analyst.prompts import fenced
from symrepl._base.text import abridge
from symrepl._bundle.secrets import Secrets
from symrepl._diagnose.judges.log import Log, fitted
from symrepl._diagnose.symptoms.next_call import properties
from symrepl._engine.plan import Cost
from symrepl._repair.candidates import templates
from symrepl._repair.omissions import MOST_CALLS
from symrepl._trace import Trace, as_text

Role = Literal["analyst", "self-reflection", "critic"]
_MOST_HINTS = 2
# In the schema alone: it keeps a small model short, and a longer reply is still of use.
_Sentences = Annotated[str, Field(json_schema_extra={"maxLength": 300})]


class Hint(Shape):
    """What the agent should do instead, from one step on."""

    mistake: _Sentences
    calls: list[str]
    step: int
    instruction: _Sentences
    arguments: _Sentences


class Review(Shape):
    """The analyst's reply. `rejected` holds places in the log's list of symptoms."""

    rejected: list[int]
    hints: list[Hint]


class Feedback(Shape):
    """A reflection or a critique."""

    advice: _Sentences


@dataclass(frozen=True)
class Advised:
    """A `Hint` that has been checked, or a reflection."""

    step: int
    instruction: str
    calls: tuple[str, ...] = ()
    arguments: str = ""


@dataclass(frozen=True, kw_only=True)
class Advice:
    """What the model made of the log."""

    rejected: tuple[int, ...] = ()
    hints: tuple[Advised, ...] = ()
    cost: Cost = Cost()
    problem: str | None = None
    """Why the model gave none."""


def advise(role: Role, log: Log, steps: Sequence[int], tools: Sequence[str], model: Model, budget: Cost) -> Advice:
    """The entry of an analysis bundle. `steps` can take a hint; a reflection or critique is for the first."""
    instructions = templates.render("adviser")
    question = templates.render("advise", role=role, log=log, steps=steps)
    opening = fenced("task", abridge(log.task, model.room // 8)), fenced("given", abridge(log.tools, model.room // 4))
    room = model.room - Prompt(instructions, opening, (question,)).size
    prompt = Prompt(instructions, (*opening, *fitted(log.entries, room)), (question,))
    with Analyst(model, budget, {}, Listener()) as analyst:
        try:
            if role == "analyst":
                advice = analyst.ask(prompt, _review_with(tools), lambda review: _checked(review, log, steps))
            else:
                advice = analyst.ask(prompt, Feedback, lambda said: Advice(hints=(Advised(steps[0], said.advice),)))
        except NoAnswerError as error:
            advice = Advice(problem=str(error).partition(". ")[0])
    return replace(advice, cost=analyst.spent)


def signatures(*traces: Trace) -> str:
    """The runs' tools, in a third of the tokens of their schemas."""
    lines, offered = [], (tool for trace in traces for step in trace.steps for tool in step.tools)
    for tool in {(tool.name, tool.description, as_text(tool.parameters)): tool for tool in offered}.values():
        lines.append(f"{tool.name}({', '.join(properties(tool.parameters))}): {tool.description}")
        for name, schema in properties(tool.parameters).items():
            if isinstance(schema, dict) and (said := [as_text(schema[key]) for key in schema if key != "type"]):
                lines.append(f"  {name}: {' '.join(said)}")
    return str(Secrets().redact("\n".join(lines)))


def _review_with(tools: Sequence[str]) -> type[Review]:
    """With the tools' names in its schema, or a small model writes arguments and code among them."""
    name = Annotated[str, Field(json_schema_extra={"enum": list(tools)} if tools else None)]
    calls = Annotated[list[name], Field(json_schema_extra={"maxItems": MOST_CALLS})]
    hint = create_model("Hint", __base__=Hint, calls=(calls, ...))
    return create_model("Review", __base__=Review, hints=(list[hint], ...))  # type: ignore[valid-type]


def _checked(review: Review, log: Log, steps: Sequence[int]) -> Advice:
    hints = []
    for hint in review.hints[:_MOST_HINTS]:
        if not steps[0] <= hint.step < len(log.entries):
            raise UnusableError(f"step {hint.step} cannot take a hint")
        step = max(step for step in steps if step <= hint.step)  # A tool's step stands for the model's that called it.
        hints.append(Advised(step, hint.instruction, tuple(hint.calls), hint.arguments))
    # A number that is no symptom's does no harm, and is not worth the hints that came with it.
    return Advice(rejected=tuple(sorted(set(review.rejected) & set(range(len(log.symptoms))))), hints=tuple(hints))
