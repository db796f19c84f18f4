"""One `map` for work on traces: in this process, in several, or on a Ray cluster."""

import contextlib
import multiprocessing
import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import TypeVar

from symrepl._base.errors import SymreplError

Item = TypeVar("Item")
Result = TypeVar("Result")
_AHEAD = 2


def map_items(
    function: Callable[[Item], Result], items: Iterable[Item], *, workers: int = 1, ray: str | None = None
) -> Iterator[Result]:
    """The results in the items' order, drawing at most two items a worker ahead. What `function` raises is raised.

    With one worker and no `ray`, no process is started. Otherwise `function` must stand at the top of its module
    (or be a `functools.partial` of one), and items and results must pickle. A Ray node may not see this
    machine's disk, so an item should hold data and not a path.
    """
    if workers < 1:
        raise SymreplError(f"--jobs must be 1 or more, not {workers}.")
    if ray is None and workers == 1:
        yield from map(function, items)
        return
    if ray is None:
        calls = _processes(function, workers)
    else:
        from symrepl._runner.remote.cluster import remote_calls

        calls = remote_calls(function, ray, workers)
    with calls as (start, width):
        running: deque[Callable[[], Result]] = deque()
        for item in items:
            running.append(start(item))
            if len(running) == _AHEAD * width:
                yield running.popleft()()
        while running:
            yield running.popleft()()


@contextlib.contextmanager
def _processes(
    function: Callable[[Item], Result], workers: int
) -> Iterator[tuple[Callable[[Item], Callable[[], Result]], int]]:
    # Never forked: the caller may have threads, as Polars does.
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(workers, context, signal.signal, (signal.SIGINT, signal.SIG_IGN))
    try:
        yield (lambda item: pool.submit(function, item).result), workers
    except BrokenProcessPool:
        raise SymreplError("A worker's process died, perhaps for lack of memory. Try a lower --jobs.") from None
    finally:
        pool.shutdown(cancel_futures=True)
