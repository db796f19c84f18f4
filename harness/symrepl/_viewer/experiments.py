"""The forks and repairs that the page orders. They belong to the server, so no reload or closed tab ends them."""

import itertools
import re
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from symrepl._base.defaults import MOST_TRIALS
from symrepl._base.errors import SymreplError
from symrepl._base.text import counted, one_line
from symrepl._bundle.reader import Bundle, read_bundle
from symrepl._engine.plan import Cost
from symrepl._engine.prices import estimate
from symrepl._fork.arms import Trial
from symrepl._fork.code import Code
from symrepl._fork.fork import Forks, Intervention, check_anchor
from symrepl._fork.limits import Limits
from symrepl._repair.batch import Batch
from symrepl._repair.strategies import Guide
from symrepl._runner.pool import Pool
from symrepl._store.reports import jsonable
from symrepl._trace import Json, as_text
from symrepl._trials.ledger import Tried
from symrepl._viewer.catalog import Catalog
from symrepl._viewer.reports import key_of

_MAX_TRIALS = 100
_REMEMBERED = 20
_FORM_FIELDS = {"--hint": "Hint", "--output": "Answer", "--trials": "Trials"}


class _Order(BaseModel):
    """The page chooses what is tried. What may run and be spent is the command line's to say."""

    model_config = ConfigDict(extra="forbid", strict=True)
    run: str


class _ForkOrder(_Order):
    at: int
    hint: str | None = None
    output: str | None = None
    trials: int = Field(1, ge=1, le=_MAX_TRIALS)


AnyOrder = TypeVar("AnyOrder", bound=_Order)


@dataclass
class _Progress:
    """How one order stands, as the page shows it. A repair has no `at`, and no number of trials that is `wanted`."""

    run: str
    at: int | None = None
    hint: str | None = None
    output: str | None = None
    wanted: int | None = None
    state: Literal["running", "stopping", "ended"] = "running"
    trials: list[Json] = field(default_factory=list)
    cost: Cost = field(default_factory=Cost)
    ending: str | None = None
    error: str | None = None
    report: str | None = None


class _StoppedError(Exception):
    """Ends a repair between two trials."""


class Experiments:
    """Runs one order at a time, in a thread of its own."""

    def __init__(self, catalog: Catalog, limits: Limits, workers: int) -> None:
        self._catalog, self._limits, self._workers = catalog, limits, workers
        self._latest = deque[_Progress](maxlen=_REMEMBERED)
        self._lock = threading.Lock()

    def progress(self) -> Json:
        return jsonable(list(self._latest))

    def terms(self, run: str, at: int) -> Json:
        """The limits, and what `each` trial from this step would cost if it went on as the recorded run did."""
        each, limits = estimate(self._catalog.trace(self._catalog.find(run)).steps[at:]), self._limits
        return jsonable({"each": each, "budget": limits.budget, "allow": limits.allow, "check": limits.check})

    def fork(self, request: bytes) -> None:
        order, bundle = self._read(_ForkOrder, request)
        for name, text in (("hint", order.hint), ("answer", order.output)):
            if text is not None and not text.strip():
                raise SymreplError(f"The {name} is empty. Write one, or choose Resample.")
        change = Intervention(step=order.at, hint=order.hint, output=order.output)
        check_anchor(bundle, change)
        progress = _Progress(order.run, order.at, order.hint, order.output, order.trials)
        self._start(progress, lambda: self._fork(bundle, change, order.trials, progress))

    def repair(self, request: bytes) -> None:
        order, bundle = self._read(_Order, request)
        progress = _Progress(order.run)
        self._start(progress, lambda: self._repair(bundle, progress))

    def stop(self, request: bytes) -> None:
        with self._lock:
            if self._latest and self._latest[-1].state == "running":
                self._latest[-1].state, self._latest[-1].ending = "stopping", "Stopped."

    def _read(self, kind: type[AnyOrder], request: bytes) -> tuple[AnyOrder, Bundle]:
        try:
            order = kind.model_validate_json(request)
        except ValidationError as error:
            problem = error.errors()[0]
            raise SymreplError(f"{' '.join(map(str, problem['loc'])).capitalize()}: {problem['msg']}.") from None
        entry = self._catalog.find(order.run)
        if not entry.is_bundle:
            raise SymreplError("This is an imported trace, so there is no program to run.")
        return order, read_bundle(entry.file)

    def _start(self, progress: _Progress, work: Callable[[], None]) -> None:
        def run() -> None:
            try:
                work()
            except _StoppedError:
                progress.ending = "Stopped. Start it again to go on from these trials."
            except Exception as error:  # No terminal is watching this thread.
                progress.error = in_the_forms_words(error)
            finally:
                with self._lock:
                    progress.state = "ended"

        with self._lock:
            if self._latest and self._latest[-1].state != "ended":
                raise SymreplError("Other trials are running. Wait for them, or stop them.")
            self._latest.append(progress)
        threading.Thread(target=run, daemon=True).start()

    def _fork(self, bundle: Bundle, change: Intervention, trials: int, progress: _Progress) -> None:
        due = itertools.takewhile(lambda each: progress.state == "running", itertools.repeat(change, trials))
        with Code().ready(bundle, self._workers, warm=trials > 1) as (pool, plan):
            forks = Forks(bundle, pool, self._limits, base=plan)
            if progress.state == "running":
                forks.run(due, lambda trial: self._note(progress, trial))
        if forks.budget.ran_out:
            progress.ending = (
                f"The budget ended this after {counted(len(progress.trials), 'trial')}. For a larger one, start the "
                "viewer with --max-calls or --max-tokens."
            )

    def _repair(self, bundle: Bundle, progress: _Progress) -> None:
        def on_trial(tried: Tried) -> None:
            self._note(progress, tried.trial, f"{tried.phase}, {tried.label}")
            if progress.state != "running":
                raise _StoppedError

        with Pool(self._workers) as pool, Batch(Guide(), MOST_TRIALS) as batch:
            result = batch.repair(Forks(bundle, pool, self._limits, for_verdict=True), on_trial)
        progress.ending, progress.report = f"Verdict: {result.verdict}.", key_of("repair", jsonable(result))

    def _note(self, progress: _Progress, trial: Trial, label: str | None = None) -> None:
        entry = self._catalog.add(trial.bundle) if trial.bundle else None
        shown = {"key": entry and entry.key, "result": one_line(as_text(trial.result), 300), "label": label}
        progress.cost += trial.cost
        progress.trials.append(jsonable(trial) | shown)


def in_the_forms_words(error: Exception) -> str:
    return re.sub(r"--[a-z-]+", lambda flag: _FORM_FIELDS.get(flag[0], flag[0]), str(error))
