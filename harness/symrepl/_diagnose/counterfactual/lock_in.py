"""What a counterfactual search found, in figures and in words."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from symrepl._base.stats import LEVEL, Difference
from symrepl._diagnose.counterfactual.search import Found
from symrepl._diagnose.suspect import Suspect
from symrepl._engine.plan import Cost, HeldBack
from symrepl._trace import Trace
from symrepl._trace.graph import dependencies
from symrepl._trials.verdict import Tally

_MOST = 5
_WORTH_LISTING = 0.02
_WORTH_REPEATING = 0.5
"""Below this score, another method's reason says little more than that it was guessing."""


@dataclass(frozen=True, kw_only=True)
class Probe(Tally):
    """The forks from one anchor."""

    step: int

    def __str__(self) -> str:
        low, high = self.interval
        return f"{self.passed} of {self.trials} forks from step {self.step} passed ({low:.0%} to {high:.0%})"


@dataclass(frozen=True, kw_only=True)
class LockIn:
    """The step after which failure is locked in, and the forks that show it."""

    source: Path
    summary: str
    suspects: tuple[Suspect, ...]
    step: int | None
    """The last step from which forks still pass. None unless the trials single one out."""
    before: Probe | None
    """Forks that resample `step`."""
    after: Probe | None
    """Forks that keep it. None also where no later step could go another way."""
    fresh: bool
    """The two rest on trials that were run after the step was chosen. If not, the search has flattered them."""
    difference: Difference | None
    """Before less after, where they are fresh."""
    probed: tuple[Probe, ...]
    """Every trial that counted, by anchor."""
    held_back: tuple[HeldBack, ...]
    simulated: bool
    """Some trial met a made-up answer, and counts because its check grades the call itself."""
    lost: int
    """Trials that were not counted: an outage, a refusal, a crash, a made-up answer."""
    cost: Cost
    stopped_because: str | None
    """Set where the search ended before it was sure, or before it had measured both sides."""
    problems: tuple[str, ...] = ()
    """Why trials were not counted, or were counted as failed."""


def likeliest(chances: Mapping[int, float]) -> list[int]:
    best, *others = sorted(chances, key=lambda step: -chances[step])[:_MOST]
    return [best, *(step for step in others if chances[step] >= _WORTH_LISTING)]


def suspects_of(
    trace: Trace, found: Found, probed: Sequence[Probe], summary: str, earlier: Sequence[Suspect]
) -> Iterator[Suspect]:
    """The likeliest steps, with what another method saw in them."""
    if not any(probe.passed for probe in probed):
        yield from (replace(each, reason=f"Not proven, as no fork passed. {each.reason}") for each in earlier)
        return
    graph, known = dependencies(trace), {suspect.step: suspect for suspect in reversed(earlier)}
    for index in likeliest(found.chances):
        step, score = trace.steps[index], round(found.chances[index], 3)
        reason = summary if index == found.step else f"Not proven: {_around(index, probed)}."
        if seen := known.get(index):
            yield replace(seen, score=score, reason=reason + f" {seen.reason}" * (seen.score >= _WORTH_REPEATING))
        else:
            path = graph.path(index, len(trace.steps) - 1)
            yield Suspect(index, step.agent, score, reason, step.text.strip()[:160].rstrip(), path)


def summary_of(result: LockIn, trace: Trace, found: Found) -> str:
    before, after, probed = result.before, result.after, result.probed
    if before is None:
        return _without_a_step(result, found)
    if result.step is None:
        return (
            f"The fault is at step {before.step} or later: {before}, and no fork can start after a result that could "
            "not be stored."
        )
    step = trace.steps[before.step]
    who = ", ".join(filter(None, [step.agent, None if step.kind == "model" else f"{step.kind} {step.name}"]))
    where = f"Failure is locked in at step {step.index}" + (f" ({who})" if who else "")
    if after is None:
        rare = (
            " As none failed, either the recorded answer was a rare one, or the model, a tool or the check has "
            "changed since."
        )
        return f"{where}, the last that can go another way: {before}." + rare * (before.passed == before.trials)
    few = " These fresh trials alone are too few to show the drop. With the search's own, "
    few += f"{_around(step.index, probed)}."
    return f"{where}: {before}, and {after}." + (few if result.difference and result.difference.p > LEVEL else "")


def _without_a_step(result: LockIn, found: Found) -> str:
    probed, best = result.probed, likeliest(found.chances)[0]
    if any(probe.passed for probe in probed):
        return f"The forks single out no step. The likeliest so far is step {best}: {_around(best, probed)}."
    if result.stopped_because:
        return "The search was stopped before any fork had passed, and too early to conclude anything."
    causes = "the prompt, the task or the check" + (", or in a tool that was held back" if result.held_back else "")
    return (
        f"No fork passed, of {sum(probe.trials for probe in probed)} from step {probed[0].step} on, so no step is "
        f"shown to be at fault. The model may make the same mistake nearly every time, or the cause is in {causes}."
    )


def _around(step: int, probed: Sequence[Probe]) -> str:
    """The rates at the nearest anchors that were tried, on each side."""
    before = [probe for probe in probed if probe.step <= step][-1:]
    after = [probe for probe in probed if probe.step > step][:1]
    return ", and ".join(map(str, [*before, *after]))
