"""Putting a run and a rubric to the analyst."""

from typing import Literal

from symrepl._analyst import Analyst, Listener, Model, Prompt, Shape
from symrepl._analyst.analyst import ATTEMPTS
from symrepl._analyst.prompts import Templates, fenced
from symrepl._base.errors import SymreplError
from symrepl._base.text import abridge
from symrepl._engine.plan import Cost
from symrepl._engine.record.checks import Judgement
from symrepl._trace import Step, Trace, as_text

_MARKUP_BYTES = 100
_LEAST_SHARE = 40
_templates = Templates(__package__)


class _Grade(Shape):
    """Whether the run meets the rubric, and why."""

    reason: str
    passed: bool


def opinion_on(trace: Trace, rubric: str, model_name: str | None) -> Judgement:
    model = Model.chosen(model_name)
    if model is None:
        raise SymreplError('a rubric needs a model: set SYMREPL_MODEL, or pass model="provider:name"')
    model = model.for_runs([trace])
    instructions, question = _templates.render("instructions"), _templates.render("question", rubric=rubric)
    room = model.room - len((instructions + question).encode())
    prompt = Prompt(instructions, _material(trace, room), (question,))
    budget = Cost(calls=ATTEMPTS, tokens=ATTEMPTS * model.context_window)
    with Analyst(model, budget, {}, Listener()) as analyst:
        grade = analyst.ask(prompt, _Grade, lambda grade: grade)
    outcome: Literal["passed", "failed"] = "passed" if grade.passed else "failed"
    return Judgement(outcome=outcome, reason=grade.reason, opinion=f"{model}: {grade.reason}", by_trace=True)


def _material(trace: Trace, room: int) -> tuple[str, ...]:
    """Every step is shown. Where they do not fit, the longest texts lose their middle."""
    task, result, *said = texts = [trace.task, as_text(trace.result), *map(_said, trace.steps)]
    share = _share(sorted(len(text.encode(errors="replace")) for text in texts), room - _MARKUP_BYTES * len(texts))
    if share < _LEAST_SHARE:
        raise SymreplError(f"the run's {len(trace.steps):,} steps are too many for a model to read at once")
    steps = (
        fenced("step", abridge(text, share), n=step.index, kind=step.kind, agent=step.agent or "")
        for step, text in zip(trace.steps, said, strict=True)
    )
    return ("\n".join([fenced("task", abridge(task, share)), *steps, fenced("result", abridge(result, share))]),)


def _said(step: Step) -> str:
    return step.text if step.kind == "model" else f"{step.name}({as_text(step.arguments)}) gave: {step.text}"


def _share(sizes: list[int], room: int) -> int:
    """The most bytes that one text may have, for all to fit. `sizes` is sorted."""
    for done, size in enumerate(sizes):
        if size * (len(sizes) - done) > room:
            return room // (len(sizes) - done)
        room -= size
    return max(_LEAST_SHARE, *sizes)
