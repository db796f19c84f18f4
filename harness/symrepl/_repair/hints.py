"""Candidates: hints written as instructions, from the rules' evidence. They never see the check or an answer."""

import textwrap
from dataclasses import dataclass

from jinja2 import Environment, PackageLoader, StrictUndefined

from symrepl._diagnose.symptoms import Symptom, find_symptoms
from symrepl._experiment.forking import Intervention
from symrepl._repair.anchors import rank_anchors, takes_hint
from symrepl._trace import Trace

MAX_CANDIDATES = 5
_MAX_TASK = 300
_templates = Environment(loader=PackageLoader(__package__, "templates"), undefined=StrictUndefined)


@dataclass(frozen=True)
class Candidate:
    intervention: Intervention
    symptom: Symptom | None
    """None where no rule fired, and the hint is a general one."""


def candidates(trace: Trace) -> list[Candidate]:
    """Most promising first: the best anchor in two wordings, the next anchors, then the run's ends."""
    anchors = rank_anchors(trace, find_symptoms(trace))
    wanted: list[tuple[int, Symptom | None, str]] = [
        (anchor.step, anchor.symptoms[0], "with_task") for anchor in anchors
    ]
    if anchors:
        best = anchors[0]
        others = [symptom for symptom in best.symptoms if symptom.instruction != best.symptoms[0].instruction]
        wanted[1:1] = [
            (best.step, best.symptoms[0], "brief"),
            *((best.step, other, "with_task") for other in others[:1]),
        ]
    models = [step.index for step in trace.steps if takes_hint(step)]
    covered = {anchor.step for anchor in anchors}
    # A silent failure has no symptom to go by: try where the run first went its way, and where it answered.
    wanted += [
        (step, None, "general")
        for step in dict.fromkeys([*models[-1:], *models[:1], *models[-2:0:-1]])
        if step not in covered
    ]
    task = textwrap.shorten(trace.task[: 4 * _MAX_TASK], _MAX_TASK, placeholder=" …")
    found: dict[Intervention, Candidate] = {}
    for step, symptom, wording in wanted:
        tools = [tool.name for tool in trace.steps[step].tools]
        hint = _templates.get_template(f"{wording}.jinja").render(symptom=symptom, task=task, tools=tools)
        intervention = Intervention(step=step, hint=hint.strip())
        found.setdefault(intervention, Candidate(intervention, symptom))
        if len(found) == MAX_CANDIDATES:
            break
    return list(found.values())
