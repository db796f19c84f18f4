"""Where each failed run parts from the passing runs of its task."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from pydantic import TypeAdapter

from symrepl._diagnose.contrast import CHANGES, Peers
from symrepl._insights.corpus import Corpus
from symrepl._store.runs import load_all
from symrepl._trace import Trace

MOST_RUNS = 2000
"""A contrast needs whole traces, so the files are read again, up to this many runs."""


@dataclass(frozen=True)
class FirstDifference:
    """The first call in which a failed run differs from passing runs."""

    row: int
    at: int | None
    """The line that shows it."""
    fact: str
    """`contrast:TOOL=extra`, `contrast:TOOL=missing` or `contrast:TOOL.ARGUMENT=changed`."""
    sentence: str


_DIFFERENCES = TypeAdapter(tuple[FirstDifference, ...])


def first_differences(corpus: Corpus) -> tuple[FirstDifference, ...]:
    return corpus.cached("partings", _DIFFERENCES, lambda: tuple(_contrasted(corpus)))


def _contrasted(corpus: Corpus) -> Iterator[FirstDifference]:
    tasks = corpus.runs.group_by(pl.coalesce("task_id", "request")).agg("outcome")["outcome"]
    if not (tasks.list.contains("passed") & tasks.list.contains("failed")).any():
        return
    runs = dict(itertools.islice(_traces(corpus), MOST_RUNS))
    peers = Peers(runs.values())
    failed = np.array([row for row in runs if corpus.failed[row]], np.int64)
    for row, lines in corpus.traces(failed):
        contrast = peers.contrast(runs[row])
        # A run that is about other ids than the passing ones would differ from them in everything.
        for first in contrast.differences[: not contrast.tools_only]:
            if first.weight >= CHANGES or first.kind != "extra":
                argument = f".{first.arguments[0].name}" if first.kind == "changed" and first.arguments else ""
                calls = [line["at"] for line in lines if (line["step"], line["name"]) == (first.step, first.tool)]
                # Where no call was tried, the run's last words show what it did instead.
                at = next(iter(calls or [line["at"] for line in reversed(lines) if line["channel"] == "said"]), None)
                yield FirstDifference(row, at, f"contrast:{first.tool}{argument}={first.kind}", str(first))


def _traces(corpus: Corpus) -> Iterator[tuple[int, Trace]]:
    rows = {(source, run): row for source, run, row in corpus.runs.select("source", "id", "row").iter_rows()}
    for source in corpus.runs["source"].unique(maintain_order=True):
        for trace in load_all(source, on_error=lambda error: None):
            if (row := rows.pop((source, trace.id), None)) is not None:
                yield row, trace
