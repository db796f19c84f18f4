"""Runs that yield: generators, and responses with a streamed body. Such a run lasts until its stream ends.

Each pull enters the run's scope and leaves it again, so any thread or task may pull, and what the consumer does between
two chunks is no part of the run.
"""

import contextlib
import inspect
import sys
import weakref
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Generator
from typing import Any, Protocol

from symrepl._base.frozen import Frozen
from symrepl._base.terms import Json
from symrepl._engine.gate import Scope
from symrepl._engine.scope import entered
from symrepl._engine.waits import awaited

MAX_CHUNKS = 200_000
MAX_BYTES = 64 * 2**20
_BODY = "body_iterator"
"""Where the streamed responses of Starlette, FastAPI and sse-starlette hold their body."""
_CAUGHT_UP = object()
"""The first chunk of a relay whose generator had begun already. Only `follow` sees it."""


class Ending(Frozen):
    """How a program ended."""

    result: object = None
    """What its check is given."""
    stored: Json = None
    error: BaseException | None = None
    pulled: int | None = None
    """How many chunks a stream had given when its consumer gave it up."""
    is_whole: bool = True
    """False where `result` is only the start of a long stream."""


class Ends(Protocol):
    """A run, as its stream sees it."""

    def end(self, ending: Ending) -> None: ...
    async def aend(self, ending: Ending) -> None: ...


class Stream:
    """The chunks of a run that yields. With no `run`, nothing is kept; with no `scope` either, they just pass."""

    def __init__(self, chunks: Any, scope: Scope | None = None, run: Ends | None = None, is_body: bool = False) -> None:
        self.chunks = chunks
        self._scope = scope
        self._run = run
        self._is_body = is_body
        self._kept: list[object] = []
        self._stored: list[Json] = []
        self._pulled = 0
        self._bytes = 0
        self._is_whole = True
        self._begun = False
        self._dropped = False

    def pulling(self, sent: object = None) -> contextlib.AbstractContextManager[None]:
        self._begun = True
        if self._scope is None:
            return contextlib.nullcontext()
        if sent is not None:
            self._scope.gate.recorder.note(
                "something was sent or thrown into the generator, so this run will not replay"
            )
        return entered(self._scope.blocks[-1] if self._scope.blocks else self._scope)

    def keep(self, chunk: object) -> None:
        if chunk is _CAUGHT_UP:
            return
        self._pulled += 1
        if self._run is None or self._scope is None or self._scope.muted or not self._is_whole:
            return
        # Now, as the consumer may change it.
        stored = None if isinstance(chunk, str | bytes) else self._store(chunk)
        self._bytes += len(chunk if isinstance(chunk, str | bytes) else str(stored))
        if self._pulled > MAX_CHUNKS or self._bytes > MAX_BYTES:
            self._is_whole = False
            limit = f"{MAX_CHUNKS:,} chunks or {MAX_BYTES // 2**20} MiB"
            self._scope.gate.recorder.note(f"only the first {limit} of the run's stream are stored, and not checked")
            return
        self._kept.append(chunk)
        self._stored.append(stored)

    def close(self) -> None:
        """A generator whose relay was collected is only let go of: the program may hold it elsewhere, and read on."""
        if self._dropped:
            self.chunks = None
        else:
            self.chunks.close()

    def end(self, error: BaseException | None = None) -> None:
        if self._run is not None:
            self._run.end(self._ending(error))

    async def aend(self, error: BaseException | None = None) -> None:
        if self._run is not None:
            await self._run.aend(self._ending(error))

    def dropped(self) -> None:
        """A generator that never began is told nothing when it is collected."""
        self._dropped = True
        if not self._begun and self._scope is not None and not self._scope.gate.closed:
            self.end(GeneratorExit())

    def _store(self, value: object) -> Json:
        assert self._scope is not None
        return self._scope.gate.store(value, "the run's result")

    def _ending(self, error: BaseException | None) -> Ending:
        if error is not None and not isinstance(error, GeneratorExit):
            return Ending(error=error, pulled=None if isinstance(error, Exception) else self._pulled)
        result = _joined(self._kept, self._is_body)
        if isinstance(result, list):
            stored = [each or self._store(chunk) for each, chunk in zip(self._stored, result, strict=True)]
        else:
            stored = self._store(result)
        pulled = None if error is None else self._pulled
        return Ending(result=result, stored=stored, pulled=pulled, is_whole=self._is_whole)


def _joined(chunks: list[Any], is_body: bool) -> object:
    if all(isinstance(chunk, str) for chunk in chunks):
        return "".join(chunks)
    if is_body and all(isinstance(chunk, str | bytes) for chunk in chunks):
        body = b"".join(chunk.encode(errors="replace") if isinstance(chunk, str) else chunk for chunk in chunks)
        return body.decode(errors="backslashreplace")
    return b"".join(chunks) if all(isinstance(chunk, bytes) for chunk in chunks) else chunks


def chunks_of(result: object) -> Any:
    """The iterator that a result streams from; None where it is no stream."""
    if inspect.isgenerator(result) or inspect.isasyncgen(result):
        return None if inspect.isawaitable(result) else result  # `types.coroutine` makes such generators.
    is_response = any(cls.__module__ == "starlette.responses" for cls in type(result).__mro__)
    body = vars(result).get(_BODY) if is_response else None
    return body if isinstance(body, AsyncIterator) else None


def follow(result: Any, scope: Scope, run: Ends | None) -> Any:
    """What to hand the caller in place of a result that streams."""
    chunks = chunks_of(result)
    stream = Stream(chunks, scope, run, is_body=chunks is not result)
    is_sync, begun = inspect.isgenerator(chunks), _has_begun(chunks)
    relayed: Any = relay(stream, begun) if is_sync else async_relay(lambda: stream, begun)()
    if begun:  # Or the relay would refuse what is sent to it, and pass on nothing that is thrown, nor its closing.
        with contextlib.suppress(StopIteration):
            (relayed if is_sync else anext(relayed)).send(None)
    weakref.finalize(relayed, stream.dropped)
    if chunks is result:
        return relayed
    setattr(result, _BODY, relayed)
    return result


def _has_begun(chunks: Any) -> bool:
    if inspect.isgenerator(chunks):
        return inspect.getgeneratorstate(chunks) == inspect.GEN_SUSPENDED
    frame = chunks.ag_frame if inspect.isasyncgen(chunks) else None
    # Python tells the state of an async generator only from 3.12 on.
    return frame is not None and frame.f_lineno != frame.f_code.co_firstlineno


def relay(stream: Stream, begun: bool = False) -> Generator[Any, Any, Any]:
    resume: Callable[[Any], Any] = (lambda _: _CAUGHT_UP) if begun else stream.chunks.send
    given = None
    while True:
        try:
            with stream.pulling(given):
                chunk = resume(given)
        except StopIteration as stop:
            returned = stop.value
            break
        except BaseException as error:
            stream.end(error)
            raise
        stream.keep(chunk)
        try:
            del resume  # It holds the generator, which `Stream.close` may have to let go of.
            given = yield chunk
            resume = stream.chunks.send
        except GeneratorExit as closing:
            _close(stream, closing)
            raise
        except BaseException as error:
            resume, given = stream.chunks.throw, error
    stream.end()
    return returned


def _close(stream: Stream, reason: BaseException) -> None:
    try:
        with stream.pulling():
            stream.close()
    except BaseException as error:
        reason = error
        raise
    finally:
        stream.end(reason)


def async_relay(begin: Callable[..., Stream], begun: bool = False) -> Callable[..., AsyncGenerator[Any, Any]]:
    """An async generator function, whose arguments go to `begin` at the first pull. There is no `async yield from`."""

    async def relaying(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        stream = begin(*args, **kwargs)
        chunks, given = stream.chunks, None
        pending, dismissal = awaited(_CAUGHT_UP) if begun else _first_pull(chunks), None
        while True:
            try:
                with stream.pulling(given):
                    chunk = await pending
            except StopAsyncIteration:
                break
            except BaseException as error:
                await stream.aend(GeneratorExit() if error is dismissal else error)
                raise
            stream.keep(chunk)
            try:
                given = yield chunk
                pending = anext(chunks) if given is None else chunks.asend(given)
            except BaseException as error:
                if isinstance(error, GeneratorExit) or not inspect.isasyncgen(chunks):
                    await _aclose(stream, error)
                    raise
                # A loop that shuts down cancels the closing of an abandoned generator, which arrives here.
                given, dismissal = (error, None) if isinstance(error, Exception) else (None, error)
                pending = chunks.athrow(error)
        await stream.aend()

    return relaying


def _first_pull(chunks: AsyncIterator[Any]) -> Any:
    """Unseen by the event loop, which would otherwise close the generator itself, outside the run."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(None, lambda generator: None)
    try:
        return anext(chunks)
    finally:
        sys.set_asyncgen_hooks(*hooks)


async def _aclose(stream: Stream, reason: BaseException) -> None:
    try:
        with stream.pulling():
            if hasattr(stream.chunks, "aclose"):
                await stream.chunks.aclose()
    except BaseException as error:
        reason = error
        raise
    finally:
        await stream.aend(reason)
