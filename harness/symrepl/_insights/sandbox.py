"""A model's Python runs in Monty: an interpreter in a process of its own, with no files, network or environment."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Self

import numpy as np
import pydantic_monty as monty

from symrepl._base.errors import SymreplError
from symrepl._insights.corpus import Corpus
from symrepl._trace import Json

SECONDS = 10.0
MEMORY = 256 * 2**20
_TRACES_AT_ONCE = 100
_MOST_PRINTED = 2**20


class CodeError(SymreplError):
    """The code failed, or passed a limit."""


class Sandbox:
    """Variables last from one piece of code to the next. `functions` are all that it can reach outside."""

    def __init__(self, functions: Mapping[str, Callable[..., object]]) -> None:
        self._functions = dict(functions)
        self._process = contextlib.ExitStack()
        self._session: monty.MontySession | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._session = None
        self._process.close()

    def run(self, code: str, **inputs: Json) -> tuple[Json, str]:
        """The value of the last expression, and what was printed."""
        printed = monty.CollectString(_MOST_PRINTED)
        try:
            value = self._open().feed_run(code, inputs=inputs, external_lookup=self._functions, print_callback=printed)
        except monty.MontyError as error:
            said = error.display("type-msg") if isinstance(error, monty.MontyRuntimeError) else str(error)
            if isinstance(error, monty.MontyCrashedError) or isinstance(error.exception(), TimeoutError | MemoryError):
                self.__exit__()
                said = (
                    f"it passed the limit of {SECONDS:g} seconds or of {MEMORY >> 20} MiB, and its variables are gone"
                )
            raise CodeError(f"The code failed: {said[:1000]}") from None
        return value, printed.output

    def _open(self) -> monty.MontySession:
        if self._session is None:
            pool = self._process.enter_context(monty.Monty(max_processes=1, request_timeout=SECONDS + 30))
            limits = monty.ResourceLimits(max_feed_duration_secs=SECONDS, max_memory=MEMORY, max_total_sleep_secs=1)
            self._session = self._process.enter_context(pool.checkout(limits=limits))
        return self._session


def as_data(lines: Sequence[Mapping[str, Json]]) -> dict[str, Json]:
    """A trace as code sees it. With no id and no outcome, a predicate cannot look the answer up."""
    return {"lines": [{key: line[key] for key in ("step", "channel", "name", "text")} for line in lines]}


def matches_of(code: str, corpus: Corpus) -> Iterator[tuple[int, int | None, None, bool]]:
    """The row, line, number and lateness of each run for which `matches(trace)` gives True or a step."""
    with Sandbox({}) as sandbox:
        sandbox.run(code)
        traces = corpus.traces(np.arange(len(corpus)))
        while some := list(itertools.islice(traces, _TRACES_AT_ONCE)):
            answers, _ = sandbox.run("[matches(each) for each in _all]", _all=[as_data(lines) for _, lines in some])
            for (row, lines), answer in zip(some, answers, strict=True):
                if not isinstance(answer, int | None):
                    raise CodeError("`matches(trace)` must return a step's number, True, False or None.")
                if answer is True:
                    yield row, None, None, False
                elif answer is not None and answer is not False:
                    if (line := next((each for each in lines if each["step"] == answer), None)) is None:
                        raise CodeError("`matches(trace)` returned a step that the trace does not have.")
                    yield row, line["at"], None, line["late"]
