"""Which code a replay or fork runs, and in which process."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

from symrepl._base.errors import SymreplError
from symrepl._bundle.reader import Bundle
from symrepl._engine.plan import Plan, Stops
from symrepl._engine.record.decorators import recording
from symrepl._engine.record.registry import Registry
from symrepl._runner.jobs import Job, Report
from symrepl._runner.pool import Pool
from symrepl._runner.program.checkouts import recorded_code
from symrepl._runner.program.entry import in_notebook

Fn = Callable[..., Any] | str | None


class Workers(Protocol):
    """What runs jobs: a pool of processes, or this one."""

    workers: int

    def map(self, jobs: Iterable[tuple[Bundle, Job]]) -> Iterator[Report]: ...


@dataclass(frozen=True, kw_only=True)
class Code:
    """The code that runs. By default, today's code of the recorded function, in a worker."""

    function: Callable[..., Any] | None = None
    entry: str | None = None
    recorded: bool = False
    stops: Stops = field(default_factory=Stops)

    @classmethod
    def of(cls, bundle: Bundle, fn: Fn, recorded: bool, stops: Stops | None = None) -> "Code":
        """For a call from Python, whose process may hold the function."""
        entry = bundle.header.entry
        if (
            fn is None
            and in_notebook(entry)
            and (known := Registry.functions.get((entry.module, entry.function or "")))
        ):
            fn = recording(known)
        if not (fn is None or isinstance(fn, str) or callable(fn)):
            raise SymreplError(f'fn must be a function, or name one as in "app:answer", not {fn!r}.')
        if recorded and (callable(fn) or stops):
            raise SymreplError(
                "recorded_code needs a process of its own, as this one has today's code. Name fn as text, and to "
                "debug the recorded code, use `symrepl replay --recorded-code --break-at N`."
            )
        function, name = (None, fn) if isinstance(fn, str) else (fn, None)
        return cls(function=function, entry=name, recorded=recorded, stops=stops or Stops())

    @contextlib.contextmanager
    def ready(self, bundle: Bundle, workers: int = 1, warm: bool = False) -> Iterator[tuple[Workers, Plan]]:
        """Workers, and the plan that has them run this code. It serves all bundles of that one's commit."""
        with contextlib.ExitStack() as stack:
            checkout = stack.enter_context(recorded_code(bundle)) if self.recorded else None
            plan = Plan(entry=self.entry, checkout=checkout)
            if self.function is not None or self.stops:
                from symrepl._runner.in_process import Here  # It imports the debugger.

                yield Here(self.function, self.stops), plan
            else:
                yield stack.enter_context(Pool(workers, warm=warm)), plan
