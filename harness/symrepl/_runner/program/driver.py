"""Running a program to its end, whether it is sync, async or a stream, from sync or async code."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Generator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeAlias, TypeVar

from symrepl._engine.playback.halts import RecordingEnded
from symrepl._engine.playback.playback import Playback
from symrepl._engine.record.run import Execution
from symrepl._engine.record.streams import Ending, chunks_of
from symrepl._engine.waits import awaited, running_loop

T = TypeVar("T")
_END = object()
Work: TypeAlias = Generator[Awaitable[Any], Any, T]
"""Yields what it must await, and is sent the result. Its sync parts run with no loop of symrepl's around them."""


def drive(work: Work[T], ended: Callable[[], None] = lambda: None) -> T:
    """`ended` is called before the loop is closed, which waits for tasks and threads that the program left behind."""
    runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
    with ThreadPoolExecutor(1) as aside:

        def with_no_loop(function: Callable[..., Any], *args: object) -> Any:
            return aside.submit(function, *args).result() if running_loop() else function(*args)

        resume: Callable[[Any], Awaitable[Any]] = work.send
        given: object = None
        try:
            while True:
                pending = resume(given)
                try:
                    resume, given = work.send, with_no_loop(runner.run, awaited(pending))
                except BaseException as error:
                    resume, given = work.throw, error
        except StopIteration as stop:
            return stop.value  # type: ignore[no-any-return]
        finally:
            ended()
            with_no_loop(runner.close)


async def adrive(work: Work[T]) -> T:
    resume: Callable[[Any], Awaitable[Any]] = work.send
    given: object = None
    try:
        while True:
            pending = resume(given)
            try:
                resume, given = work.send, await pending
            except BaseException as error:
                resume, given = work.throw, error
    except StopIteration as stop:
        return stop.value  # type: ignore[no-any-return]


def to_end(execution: Execution, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Work[Any]:
    """Gives what the program returned. A stream is read as far as its recorded consumer read it, or to its end."""
    result = execution.call(args, kwargs)
    if inspect.iscoroutine(result):
        result = yield result
    chunks, playback = chunks_of(result), execution.playback
    if chunks is None or execution.finish is not None:
        return result
    taken: list[object] = []
    if inspect.isgenerator(chunks):
        while _reads_on(playback, len(taken)) and (chunk := next(chunks, _END)) is not _END:
            taken.append(chunk)
        chunks.close()
    else:
        yield _read(chunks, playback, taken)
    if execution.finish is None:  # Closing tells nothing to a generator that never began.
        execution.end(Ending(stored="", pulled=0))
    return taken


async def _read(chunks: Any, playback: Playback | None, taken: list[object]) -> None:
    while _reads_on(playback, len(taken)) and (chunk := await anext(chunks, _END)) is not _END:
        taken.append(chunk)
    await chunks.aclose()


def _reads_on(playback: Playback | None, taken: int) -> bool:
    if playback is None or playback.is_live or playback.plan.anchor is not None:
        return True
    finish = playback.bundle.finish
    if finish is None or finish.pulled is None or taken < finish.pulled:
        return True
    if not playback.bundle.complete:
        playback.halt(RecordingEnded())
    return False
