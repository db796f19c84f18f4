"""How often a method names the labelled agent and step, and how often rules that read nothing do."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from symrepl._base.errors import SymreplError
from symrepl._base.stats import Rate
from symrepl._diagnose.diagnosis import Diagnoses, Diagnosis
from symrepl._engine.plan import Cost
from symrepl._formats.files import TRACE_SUFFIXES, read_labels, read_traces
from symrepl._formats.who_and_when import Label
from symrepl._store.runs import files_in
from symrepl._trace import Step, Trace

TOP = 3


@dataclass(frozen=True)
class Labelled:
    """A log and its label. A method gets `trace` alone."""

    trace: Trace
    label: Label

    @property
    def mistake(self) -> str | None:
        """Why no method can match the label."""
        steps, label = self.trace.steps, self.label
        if label.step >= len(steps):
            return f"step {label.step}, but the run has {len(steps)} steps, counted from 0"
        if all((step.agent or "") != label.agent for step in steps):
            return f"the agent {label.agent!r}, which has no step in the run"
        return None


@dataclass(frozen=True)
class Share:
    """A share of the logs."""

    value: float
    hits: int | None = None
    interval: tuple[float, float] | None = None
    """Wilson's, at 95%. An expected value has neither hits nor an interval."""


@dataclass(frozen=True, kw_only=True)
class Accuracy:
    """How one method or baseline scores."""

    method: str
    logs: int
    agent: Share
    step: Share
    within: Share
    """The first step named is at most `k` from the label."""
    k: int
    top_3: Share
    answered: Share
    """The logs on which it names a suspect."""
    right_when_answered: Share
    """Of those, the logs on which the first is the labelled step."""


@dataclass(frozen=True, kw_only=True)
class Evaluation(Accuracy):
    """A method's accuracy, with its cost and the baselines."""

    model: str | None
    cost: Cost
    errors: tuple[str, ...]
    """One for each log on which the method gave no answer. Those count as wrong."""
    baselines: tuple[Accuracy, ...]


def evaluate(method: str | None, logs: Sequence[Labelled], k: int, diagnoses: Diagnoses) -> Evaluation:
    """With no `method`, the default picks for each log."""
    calls_before = len(diagnoses.paid)
    results = [result for _, result in diagnoses.each((log.trace for log in logs), method)]
    found = [result for result in results if isinstance(result, Diagnosis)]
    named = [[suspect.step for suspect in each.suspects] if isinstance(each, Diagnosis) else [] for each in results]
    name = method or " and ".join(sorted({each.method for each in found})) or "default"
    cost = sum((*diagnoses.paid[calls_before:], *(each.reused for each in found)), Cost())
    return Evaluation(
        **vars(score(name, logs, named, k)),
        model=str(diagnoses.model) if cost.calls else None,
        cost=cost,
        errors=tuple(str(result) for result in results if isinstance(result, SymreplError)),
        baselines=baselines(logs, k),
    )


def labelled_in(paths: Iterable[Path]) -> Iterator[Labelled | Trace | SymreplError]:
    """A run with no label comes as a bare trace, and a bad file, record or label as its error."""
    for file in files_in(paths, TRACE_SUFFIXES):
        if isinstance(file, SymreplError):
            yield file
            continue
        labels = read_labels(file)
        for found in read_traces(file):
            if isinstance(found, Trace) and (label := labels.get(found.id)):
                yield label if isinstance(label, SymreplError) else Labelled(found, label)
            else:
                yield found


def score(method: str, logs: Sequence[Labelled], named: Sequence[Sequence[int]], k: int) -> Accuracy:
    """`named` has each log's suspects, best first. Only equal is right, and naming nothing is wrong."""
    hits = [_hits(log, steps, k) for log, steps in zip(logs, named, strict=True)]
    answered = sum(map(bool, named))
    rates = [Rate(sum(column), len(logs)) for column in zip(*hits, strict=True)]
    rates += [Rate(answered, len(logs)), Rate(rates[1].passed, answered)]
    return _accuracy(method, len(logs), k, (Share(rate.value, rate.passed, rate.interval) for rate in rates))


def baselines(logs: Sequence[Labelled], k: int) -> tuple[Accuracy, ...]:
    fixed = (score(name, logs, [_first(log.trace, rule) for log in logs], k) for name, rule in _BASELINES.items())
    return (*fixed, _by_chance(logs, k))


def _hits(log: Labelled, named: Sequence[int], k: int) -> tuple[bool, bool, bool, bool]:
    if not named:
        return False, False, False, False
    best, label = log.trace.steps[named[0]], log.label
    return (
        (best.agent or "") == label.agent,
        best.index == label.step,
        abs(best.index - label.step) <= k,
        label.step in named[:TOP],
    )


def _first(trace: Trace, rule: Callable[[Sequence[Step]], list[Step]]) -> list[int]:
    """Where a rule matches nothing, the steps after the task stand in."""
    return [step.index for step in (rule(trace.steps) or trace.steps[1:] or trace.steps)[:TOP]]


def _workers(steps: Sequence[Step]) -> list[Step]:
    """The steps of agents that are neither the user nor one that addresses the others."""
    directing = {step.agent for step in steps if step.reply and (step.reply.role in ("user", "system") or step.name)}
    return [step for step in steps if step.agent not in directing]


def _python(steps: Sequence[Step]) -> list[Step]:
    return [step for step in steps if "```python" in step.text]


_BASELINES: Mapping[str, Callable[[Sequence[Step]], list[Step]]] = {
    "first worker's first step": _workers,
    "first Python block": _python,
}


def _by_chance(logs: Sequence[Labelled], k: int) -> Accuracy:
    """What a step drawn at random is expected to score."""
    means = []
    for log in logs:
        hits = [_hits(log, [step.index], k) for step in log.trace.steps] or [_hits(log, [], k)]
        agent, step, within, _ = map(fmean, zip(*hits, strict=True))
        means.append((agent, step, within, step * min(TOP, len(hits)), 1, step))
    return _accuracy("a random step", len(logs), k, (Share(fmean(column)) for column in zip(*means, strict=True)))


def _accuracy(method: str, logs: int, k: int, shares: Iterable[Share]) -> Accuracy:
    names = ("agent", "step", "within", "top_3", "answered", "right_when_answered")
    return Accuracy(method=method, logs=logs, k=k, **dict(zip(names, shares, strict=True)))
