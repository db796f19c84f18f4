"""What `diagnose`, `insights` and `context` printed with `--json`, as leads on single runs."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, NonNegativeInt, ValidationError

from symrepl._base.errors import SymreplError
from symrepl._formats.records import Damage, read_records, read_text
from symrepl._trace import Trace

Command = Literal["diagnose", "insights", "context", "counterfactual"]
_WHAT_IT_TAKES = "--report takes what `symrepl diagnose`, `insights` or `context` prints with --json."
_SURE, _UNSURE = 0.8, 0.3


@dataclass(frozen=True, kw_only=True)
class Lead:
    """What a report or a judge says of one run."""

    origin: Command
    step: int | None
    score: float
    evidence: str
    hint: str | None = None
    locked_in: bool = field(default=False, repr=False)  # 0.2.0 named its files by the repr.
    """Forks have shown that none passes from a later step."""


@dataclass(frozen=True)
class Report:
    """The leads in one file."""

    path: Path
    leads: Mapping[str, Sequence[Lead]]
    """By the run's id."""
    only_diagnoses: bool

    def leads_on(self, trace: Trace) -> Sequence[Lead]:
        leads = self.leads.get(trace.id, ())
        for lead in leads:
            if lead.step is not None and lead.step >= len(trace.steps):
                raise SymreplError(
                    f"{self.path} names step {lead.step} of {trace.source}, which has only {len(trace.steps)} steps, "
                    "counted from 0. Make the report again."
                )
        return leads


def read_report(path: Path) -> Report:
    leads, kinds = defaultdict[str, list[Lead]](list), set[type[_Printed]]()
    for record in read_records(read_text(path)):
        if isinstance(record, Damage):
            raise SymreplError(f"{path}, line {record.line}: {record.problem} {_WHAT_IT_TAKES}")
        fields = record.value if isinstance(record.value, dict) else {}
        kind = next((kind for name, kind in _KINDS.items() if name in fields), None)
        if kind is None:
            raise SymreplError(f"{path}, line {record.line}: this is not a report. {_WHAT_IT_TAKES}")
        try:
            printed = kind.model_validate(fields)
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"]))
            raise SymreplError(f"{path}, line {record.line}: `{place}`: {first['msg']}. {_WHAT_IT_TAKES}") from None
        kinds.add(kind)
        for run, found in printed.leads():
            leads[run] += found
    if not kinds:
        raise SymreplError(f"{path} is empty. {_WHAT_IT_TAKES}")
    return Report(path, dict(leads), only_diagnoses=kinds <= {_Diagnosis, _Label})


def unused(reports: Sequence[Report], runs: Collection[str]) -> list[str]:
    """A note for each report that concerns none of the runs.

    A corpus may well hold no finding on a run, but diagnoses of nothing but other runs are the wrong file.
    """
    idle = [report for report in reports if report.leads.keys().isdisjoint(runs)]
    notes = [f"{report.path} concerns none of these bundles" for report in idle]
    if idle and len(idle) == len(reports) and all(report.only_diagnoses for report in idle):
        raise SymreplError(f"{'; '.join(notes)}. Diagnose these bundles, or leave --report out.")
    return notes


class _Suspect(BaseModel):
    step: NonNegativeInt
    score: float = _SURE
    reason: str = ""


class _Symptom(BaseModel):
    step: NonNegativeInt
    evidence: str = ""


class _LockIn(BaseModel):
    step: NonNegativeInt | None = None


class _Diagnosis(BaseModel):
    id: str
    suspects: list[_Suspect]
    symptoms: list[_Symptom] = []
    lock_in: _LockIn | None = None

    def leads(self) -> Iterator[tuple[str, list[Lead]]]:
        found = [(each.step, each.score, each.reason) for each in self.suspects]
        found = found or [(each.step, _UNSURE, each.evidence) for each in self.symptoms]
        last = self.lock_in and self.lock_in.step
        for step, score, why in found:
            yield self.id, [Lead(origin="diagnose", step=step, score=score, evidence=why, locked_in=step == last)]


class _Label(BaseModel):
    """A line of a labelled set of failures, which is a diagnosis too."""

    id: str
    step: NonNegativeInt
    evidence: str = ""

    def leads(self) -> Iterator[tuple[str, list[Lead]]]:
        yield self.id, [Lead(origin="diagnose", step=self.step, score=1.0, evidence=self.evidence)]


class _AboutRuns(BaseModel):
    traces: list[str]
    steps: dict[str, NonNegativeInt | None] = {}
    hint: str | None = None


class _Evidence(BaseModel):
    trace: str
    step: NonNegativeInt | None = None


class _Finding(_AboutRuns):
    title: str
    scout: str = ""
    verdict: Literal["confirmed", "refuted", "inconclusive"]
    evidence: list[_Evidence] = []


class _Insights(BaseModel):
    findings: list[_Finding]

    def leads(self) -> Iterator[tuple[str, list[Lead]]]:
        for finding in self.findings:
            steps = {each.trace: each.step for each in finding.evidence}
            steps |= {run: step for run, step in finding.steps.items() if step is not None}
            score, why = _SURE if finding.verdict == "confirmed" else _UNSURE, finding.title
            hint = None if finding.scout == "reasons" else finding.hint  # A check's reason may hold the answer.
            for run in finding.traces if finding.verdict != "refuted" else ():
                yield run, [Lead(origin="insights", step=steps.get(run), score=score, evidence=why, hint=hint)]


class _Recommendation(_AboutRuns):
    path: str | None = None
    fault: str | None = None


class _Context(BaseModel):
    recommendations: list[_Recommendation]

    def leads(self) -> Iterator[tuple[str, list[Lead]]]:
        for each in self.recommendations:
            why = " in ".join(filter(None, [each.fault, each.path]))
            for run in each.traces:
                yield run, [Lead(origin="context", step=each.steps.get(run), score=_SURE, evidence=why, hint=each.hint)]


_Printed = _Diagnosis | _Label | _Insights | _Context
_KINDS: Mapping[str, type[_Printed]] = {
    "suspects": _Diagnosis,
    "findings": _Insights,
    "recommendations": _Context,
    "category": _Label,
}
