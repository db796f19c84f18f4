"""Forks that the page asks for."""

import threading
from collections.abc import Callable

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from symrepl._base.errors import SymreplError
from symrepl._bundle.reader import read_bundle
from symrepl._fork.fork import Intervention, Trial, check_anchor, run_fork
from symrepl._fork.limits import Limits
from symrepl._store.reports import jsonable
from symrepl._trace import Json, as_text
from symrepl._viewer.catalog import Catalog

_MAX_TRIALS = 100


class _Order(BaseModel):
    """The page chooses the intervention. What may run and be spent is the command line's to say."""

    model_config = ConfigDict(extra="forbid", strict=True)
    run: str
    at: int
    hint: str | None = None
    output: str | None = None
    trials: int = Field(1, ge=1, le=_MAX_TRIALS)


class Forker:
    def __init__(self, catalog: Catalog, limits: Limits, workers: int) -> None:
        self._catalog, self._limits, self._workers = catalog, limits, workers
        self._busy = threading.Lock()

    def terms(self) -> Json:
        limits = self._limits
        return jsonable({"budget": limits.budget, "allow": limits.allow, "check": limits.check})

    def fork(self, request: bytes, send: Callable[[Json], None]) -> None:
        """Sends each trial as it ends, then the cost. An exception from `send` stops the trials."""
        try:
            order = _Order.model_validate_json(request)
        except ValidationError as error:
            problem = error.errors()[0]
            raise SymreplError(f"Cannot fork: {' '.join(map(str, problem['loc']))}: {problem['msg']}.") from None
        entry = self._catalog.find(order.run)
        if not entry.is_bundle:
            raise SymreplError("This is an imported trace, so there is no program to fork.")
        bundle, change = read_bundle(entry.file), Intervention(step=order.at, hint=order.hint, output=order.output)
        check_anchor(bundle, change)
        if not self._busy.acquire(blocking=False):
            raise SymreplError("Another fork is running. Try again when its trial has ended.")
        try:
            done = run_fork(
                bundle, change, order.trials, self._limits, self._workers, lambda trial: send(self._told(trial))
            )
        finally:
            self._busy.release()
        send({"cost": jsonable(done.cost)})

    def _told(self, trial: Trial) -> Json:
        entry = self._catalog.add(trial.bundle) if trial.bundle else None
        return {"trial": jsonable(trial) | {"key": entry and entry.key, "result": as_text(trial.result)[:1000]}}
