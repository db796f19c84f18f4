"""Naming the agent and step at fault, by any method."""

from __future__ import annotations

import functools
import itertools
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

from symrepl._analyst import HOW_TO_CHOOSE, Listener, Model, NoAnswerError, UnreachableError
from symrepl._analyst.journal import Journal
from symrepl._analyst.models import BYTES_PER_TOKEN
from symrepl._analyst.recording import on_record
from symrepl._base.defaults import CONTEXT_WINDOW, MAX_CALLS, MAX_TOKENS, TIMEOUT
from symrepl._base.errors import SymreplError
from symrepl._base.settings import load_settings
from symrepl._bundle.frames import SUFFIX
from symrepl._bundle.reader import read_bundle
from symrepl._diagnose import rules
from symrepl._diagnose.contrast import Contrast, Peers
from symrepl._diagnose.judges import JUDGES, judge
from symrepl._diagnose.judges.log import log_of
from symrepl._diagnose.suspect import Suspect, placed
from symrepl._diagnose.symptoms import Symptom, find_symptoms
from symrepl._engine.plan import Cost
from symrepl._fork.fork import Forks
from symrepl._fork.limits import Limits
from symrepl._runner.pool import Pool
from symrepl._runner.program.entry import own_entry
from symrepl._store.runs import RunName, file_of, load, load_all, path_of
from symrepl._trace import Outcome, Trace
from symrepl._trace.graph import dependencies

if TYPE_CHECKING:
    from symrepl._diagnose.counterfactual import LockIn
    from symrepl._trials.ledger import Tried

RULES, COUNTERFACTUAL = "rules", "counterfactual"
METHODS = (RULES, *JUDGES, COUNTERFACTUAL)
COUNTERFACTUAL_CALLS = 2_000
"""The budget that suits that method: it pays for the rest of the run in each of some dozens of trials."""
_MOST_NEIGHBOURS = 200


@dataclass(frozen=True, kw_only=True)
class Diagnosis:
    """What one method found in one run."""

    id: str
    source: str
    outcome: Outcome
    method: str
    chosen_because: str | None = None
    """Why the default took this method; None where it was asked for."""
    suspects: tuple[Suspect, ...]
    """Best first; empty where there is no evidence."""
    symptoms: tuple[Symptom, ...]
    reason: str | None = None
    """Why the check, or a person, failed the run."""
    contrast: Contrast = field(default_factory=Contrast)
    ruled_out: tuple[str, ...] = ()
    """What the rules looked for and did not find."""
    model: str | None = None
    cost: Cost = Cost()
    """Of the whole diagnosis, over every time that it was resumed."""
    reused: Cost = Cost()
    """The part of a judge's cost that an earlier, unfinished command had paid."""
    analysis: Path | None = None
    """The bundle of symrepl's own model calls."""
    notes: tuple[str, ...] = ()
    lock_in: LockIn | None = None
    """What the forks of `counterfactual` showed."""

    @property
    def proven(self) -> bool:
        """Whether forks singled out the first suspect."""
        return self.lock_in is not None and self.lock_in.step is not None


def diagnose(
    run: RunName,
    method: str | None = None,
    *,
    peers: Iterable[RunName] = (),
    model: str | None = None,
    context_window: int = CONTEXT_WINDOW,
    allow: Iterable[str] = (),
    check: str | None = None,
    max_calls: int | None = None,
    max_tokens: int = MAX_TOKENS,
    max_dollars: float | None = None,
    timeout: float = TIMEOUT,
    jobs: int = 1,
) -> Diagnosis:
    """Name the steps likeliest to be at fault in one run: a bundle, another tool's trace, or a `Trace`.

    With no `method`, it uses the rules or, where `model` or the settings name one, a judge. The run is contrasted with
    passing runs of its task among `peers` and beside it. Only `"counterfactual"` runs the program; `allow`, `check`,
    `timeout` and `jobs` are for its forks.
    """
    limits = Limits.of(allow, check, calls_for(method, max_calls), max_tokens, timeout, max_dollars)
    with Diagnoses(Model.chosen(model, context_window), limits, jobs) as diagnoses:
        diagnoses.require(method)
        trace, named = load(run), [peers] if isinstance(peers, str | os.PathLike | Trace) else peers
        given = (each for peer in named for each in ([peer] if isinstance(peer, Trace) else load_all(peer)))
        diagnoses.peers = Peers(itertools.chain(given, neighbours([path_of(run)])))
        return diagnoses.of(trace, method)


def neighbours(named: Iterable[Path]) -> Iterator[Trace]:
    """The other runs of a file of which one was named, and the newest bundles in the folder of a named bundle."""
    files = [(path, file_of(path)) for path in named]
    places = {file for path, file in files if file != path}
    for folder in {file.parent for _, file in files if file.suffix == SUFFIX and file.is_file()}:
        # A bundle's name begins with its function's, and goes on with its date.
        for start in {file.name.partition("-")[0] for _, file in files if file.parent == folder}:
            bundles = sorted(folder.glob(f"*{SUFFIX}"), key=lambda each: (each.name.startswith(start), each.name))
            places.update(bundles[-_MOST_NEIGHBOURS:])
    return load_all(*sorted(places - {path for path, _ in files}), on_error=lambda error: None)


def calls_for(method: str | None, asked: int | None) -> int:
    usual = COUNTERFACTUAL_CALLS if method == COUNTERFACTUAL else MAX_CALLS
    return usual if asked is None else asked


class Diagnoses:
    """The diagnoses of one command. Answers are kept until all of them are done, so that it can be resumed."""

    def __init__(
        self,
        model: Model | None,
        limits: Limits,
        workers: int = 1,
        on_call: Callable[[Trace, Cost], None] = lambda trace, cost: None,
        on_trial: Callable[[Tried], None] = lambda tried: None,
    ) -> None:
        self._pool = Pool(workers)
        self.model = model
        self.peers = Peers()
        """The runs that each failure is contrasted with."""
        self.paid: list[Cost] = []
        """Each call of a judge, also those of a diagnosis that ended in an error."""
        self._limits = limits
        self._on_call = on_call
        self._on_trial = on_trial
        self._journals: list[Journal] = []
        self._unfinished = False
        self._stopping = threading.Event()
        self._threads = ThreadPoolExecutor(workers)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *details: object) -> None:
        self._stopping.set()
        self._pool.__exit__()
        self._threads.shutdown(cancel_futures=True)  # Waits for the answers that are on their way.
        if error is None and not self._unfinished:
            for journal in self._journals:
                journal.clear()

    def require(self, method: str | None) -> None:
        """Raise, before anything is spent, if this method cannot be used."""
        if method not in (None, *METHODS):
            raise SymreplError(f"There is no method {method!r}. Choose from {', '.join(METHODS)}.")
        if method in JUDGES and self.model is None:
            raise SymreplError(f"--method {method} asks a model, and none is set. {HOW_TO_CHOOSE}")
        if self.model is not None and method != RULES:
            self.model.client_class()

    def each(self, traces: Iterable[Trace], method: str | None) -> Iterator[tuple[Trace, Diagnosis | SymreplError]]:
        """In order. One trace's error does not stop the rest, unless no model can be reached."""
        is_serial = self._pool.workers == 1 or self.model is None or method in (RULES, COUNTERFACTUAL)
        caught = functools.partial(self._caught, method=method)
        return map(caught, traces) if is_serial else self._threads.map(caught, traces)

    def of(self, trace: Trace, method: str | None) -> Diagnosis:
        symptoms, contrast = find_symptoms(trace), self.peers.contrast(trace)
        found = Diagnosis(
            id=trace.id,
            source=trace.source,
            outcome=trace.outcome,
            method=RULES,
            suspects=(),
            symptoms=symptoms,
            reason=trace.reason,
            contrast=contrast,
            notes=trace.notes,
        )
        if method == COUNTERFACTUAL:
            return self._by_forks(trace, found)
        if not any(step.text or step.arguments or step.new_messages for step in trace.steps):
            return replace(found, chosen_because="the trace holds no text to judge")
        if method is None:
            method, because = self._default(trace)
            found = replace(found, chosen_because=because)
        if method == RULES:
            suspects = rules.suspects(trace, symptoms, contrast)
            return replace(found, suspects=suspects, ruled_out=rules.ruled_out(trace, symptoms, contrast))
        return self._by_judge(trace, found, method)

    def _caught(self, trace: Trace, method: str | None) -> tuple[Trace, Diagnosis | SymreplError]:
        try:
            return trace, self.of(trace, method)
        except UnreachableError:
            raise
        except SymreplError as error:
            self._unfinished = True
            way_out = " --method rules needs no model." if isinstance(error, NoAnswerError) else ""
            return trace, SymreplError(f"Cannot diagnose {trace.id} ({trace.source}). {error}{way_out}")

    def _unless_stopping(self) -> None:
        """Ctrl-C reaches only the main thread, so it is passed on here."""
        if self._stopping.is_set():
            raise KeyboardInterrupt

    def _default(self, trace: Trace) -> tuple[str, str]:
        if self.model is None:
            return RULES, "no model is set"
        if trace.outcome == "passed":
            return RULES, "the run passed, so no model was asked"
        size = log_of(trace, ()).size
        tokens = f"about {size / BYTES_PER_TOKEN:,.0f} tokens"
        if size > 0.8 * self.model.room:
            return "continual", f"the log nearly fills the window, with {tokens}"
        return "weigh", f"the log fits the window, with {tokens}"

    def _by_judge(self, trace: Trace, found: Diagnosis, method: str) -> Diagnosis:
        assert self.model is not None
        model = self.model.for_runs([trace])

        def on_call(cost: Cost) -> None:
            self.paid.append(cost)
            self._on_call(trace, cost)

        journal = Journal(load_settings().dir / "unfinished", (trace.id, method, model))
        self._journals.append(journal)
        listener = Listener(before_call=self._unless_stopping, on_call=on_call, on_answer=journal.add)
        # Earlier answers are among the run's arguments, so a resumed diagnosis replays on its own too.
        arguments = (method, log_of(trace, found.symptoms, found.contrast), model, self._limits.budget, journal.read())
        tags = (f"method={method}", f"trace={trace.id}")
        judged, bundle = on_record(functools.partial(judge, listener=listener), own_entry("judge"), arguments, tags)
        return replace(
            found,
            method=method,
            suspects=placed(judged.suspects, trace, dependencies(trace)),
            model=str(model),
            cost=judged.spent + judged.reused,
            reused=judged.reused,
            analysis=bundle,
            notes=found.notes + judged.notes,
        )

    def _by_forks(self, trace: Trace, found: Diagnosis) -> Diagnosis:
        from symrepl._diagnose.counterfactual import locate  # It loads SciPy, which no other method needs.

        if trace.format != "bundle":
            raise SymreplError(
                "It is an imported trace, so there is no program to fork. Record the program with @symrepl.record, "
                "or use another --method."
            )
        bundle = read_bundle(Path(trace.source))
        if (guide := self._default(trace)[0]) != RULES:
            try:
                found = self._by_judge(trace, found, guide)
            except NoAnswerError as error:
                found = replace(found, notes=(*found.notes, f"The rules alone guided the search. {error}"))
        guides = {suspect.step: suspect for suspect in found.suspects}
        guides |= {
            each.step: each for each in rules.suspects(trace, found.symptoms, found.contrast) if each.step not in guides
        }
        limits = replace(self._limits, budget=self._limits.budget - found.cost + found.reused)
        forks = Forks(bundle, self._pool, limits, for_verdict=True)
        lock_in = locate(forks, trace, tuple(guides.values()), self._on_trial)
        self._unfinished |= lock_in.stopped_because is not None
        cost = found.cost + lock_in.cost
        return replace(found, method=COUNTERFACTUAL, suspects=lock_in.suspects, cost=cost, lock_in=lock_in)
