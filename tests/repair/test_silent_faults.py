"""A 14-step run with no symptom, whose step 6 takes the wrong turn."""

import itertools

import pytest

import symrepl
from support.programs import plain
from symrepl._diagnose.symptoms import find_symptoms

WALK = plain(
    """
    turns = []
    for place in ("gate", "yard", "hall", "stairs", "attic", "ladder", "roof"):
        turns.append(walk(place, ask(f"Which way at the {place}?")))
    return " ".join(turns)
    """,
    """
    @symrepl.tool(effect="read")
    def walk(place, way):
        return f"went {way} at the {place}"
    """,
    record='check=lambda result: "left" not in result',
)


def walker(right, heeds):
    pattern = itertools.cycle(right)

    def script(request):
        is_sure = "stairs" not in request.last or (heeds and "Read the instructions" in request.last)
        return "ahead" if is_sure or next(pattern) else "left"

    return script


@pytest.mark.parametrize(
    ("right", "heeds", "verdict", "locked_in"),
    [([0, 1, 0], True, "verified", 6), ([0, 1], False, "flaky", 6), ([0], True, "verified", None)],
)
def test_with_no_model_the_step_is_found_within_the_default_budget(project, right, heeds, verdict, locked_in):
    project.server.script = walker([0], False)
    trace = symrepl.load(bundle := project.record(WALK))
    assert (len(trace.steps), find_symptoms(trace)) == (14, ())
    project.server.script = walker(right, heeds)
    repair = symrepl.repair(bundle)
    assert (repair.verdict, repair.step, repair.locked_in, repair.stopped_because) == (verdict, 6, locked_in, None)
    assert locked_in is None or all(each.intervention.step <= 6 for each in repair.screened)
