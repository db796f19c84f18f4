import enum
import re
import warnings
from collections import namedtuple
from types import SimpleNamespace

import numpy as np
import pytest

import symrepl
from symrepl.checks import all_of

Grade = enum.IntEnum("Grade", "FAIL PASS")
Score = namedtuple("Score", "passed reason")
PASSES = [True, np.True_, 1, np.int64(1), re.match("a", "a"), (True, "fine"), (np.True_, None), Score(1, "fine")]
FAILS = [False, np.False_, None, 0, 0.0, "", [], {}, (), (False, "wrong city"), (None, "no match"), Score(False, "x")]
UNCLEAR = [
    *({"passed": False}, {"passed": True}, "FAIL", "PASS", "False", 0.1, 1.0, 2, -1, float("nan"), np.float64(0.9)),
    *(SimpleNamespace(passed=False), SimpleNamespace(score=0), Grade.FAIL, [False], [False, "why"], (False,)),
    *((True, False), (0.1, "low"), ("FAIL", "why"), (False, "a", "b"), np.array([True, False]), iter([False])),
    AssertionError("returned, not raised"),
]


def recorded(check, folder, **options):
    """The traces of one run."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert symrepl.record(check=check, dir=folder, **options)(lambda: "Porto")() == "Porto"
    return [symrepl.load(path) for path in folder.glob("*.symrepl")]


def shapes(answer):
    async def later(result):
        return answer

    return [lambda result: answer, later, all_of(lambda result: True, later)]


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [
        (answer, outcome)
        for outcome, answers in {"passed": PASSES, "failed": FAILS, "unknown": UNCLEAR}.items()
        for answer in answers
    ],
)
def test_only_a_plain_yes_passes_and_no_other_run_is_deleted(answer, outcome, tmp_path):
    for number, check in enumerate(shapes(answer)):
        kept = recorded(check, tmp_path / str(number), keep="failures")
        assert [trace.outcome for trace in kept] == ([] if outcome == "passed" else [outcome])
        if outcome == "unknown":
            assert "must return True, False or (passed, reason)" in kept[0].notes[-1]


def asserting(result):
    raise AssertionError("wrong city")


@pytest.mark.parametrize("check", [*shapes((False, "wrong city")), asserting, all_of(asserting)])
def test_the_reason_is_kept(check, tmp_path):
    (trace,) = recorded(check, tmp_path)
    assert (trace.outcome, trace.reason) == ("failed", "wrong city")
