"""HTTP at the gate: model calls, and whatever else a run requests outside its tools."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NoReturn, TypeVar

from symrepl._base.errors import SymreplError
from symrepl._base.http import Headers, HttpRequest
from symrepl._bundle.records import Request, Response, Result
from symrepl._bundle.values import decode_bytes, encode_bytes
from symrepl._engine.effects import declarations
from symrepl._engine.effects.requests import AWS_SIGNATURE, as_plain_http, describe, name_of
from symrepl._engine.gate import Gate, Passage, Scope
from symrepl._engine.hooks import adapters
from symrepl._engine.playback import playback_of
from symrepl._engine.scope import current, entered, muted
from symrepl._engine.waits import Waits, block, suspend

_T = TypeVar("_T")
MAX_BODY = 64 * 2**20
STREAMED = b"(a streamed body, not stored)"
"""Stands for an upload: reading it first would fill the memory or, where it waits for the response, never end."""
_EVENT_STREAM = "vnd.amazon.eventstream"
_TOO_LONG = f"only the first {MAX_BODY // 2**20} MiB of a response are stored"


@dataclass(frozen=True)
class HttpHead:
    """A response's status and headers."""

    status: int
    headers: Headers = ()
    version: str = "HTTP/1.1"
    size: int | None = None
    """Of a recorded body as it is served, which a placeholder may have made another than the headers say."""


def open_exchange(request: HttpRequest, *, models_only: bool = False) -> Exchange | None:
    """Bring a request to the gate. None: it is no part of a run, and is sent as if symrepl were not there."""
    exchange = _exchange(request, models_only)
    if exchange is not None:
        block(exchange._open())
    return exchange


async def aopen_exchange(request: HttpRequest, *, models_only: bool = False) -> Exchange | None:
    """`open_exchange` for an async client."""
    exchange = _exchange(request, models_only)
    if exchange is not None:
        await suspend(exchange._open())
    return exchange


def _exchange(request: HttpRequest, models_only: bool) -> Exchange | None:
    scope = current()
    if scope is not None:
        with scope.gate.shield():
            return _exchange_in(scope, request, models_only)
    return None


def _exchange_in(scope: Scope, request: HttpRequest, models_only: bool) -> Exchange | None:
    described = describe(request, scope.gate.recorder.secrets, scope.gate.bodies)
    if models_only and described.kind != "model":
        return None
    if described.kind == "model" and scope.gate.playback is not None:
        recorded = scope.gate.part(_recorded_names)
        if described.name not in recorded and name_of(request) in recorded:  # Stored before its API was known.
            described = as_plain_http(request, described.body, described.target)
    tool = scope.within
    # A tool's own traffic is needed again only where the tool runs again.
    if tool and described.kind == "http" and tool.request.effect != "state" and tool.route.reaches_out:
        if playback := playback_of(scope.gate):
            playback.require_secrets(request)
        return None
    for adapter in list(adapters.active.values()) if described.kind == "model" else ():
        if adapter.on_model_call is not None:
            adapter.on_model_call(request.body)
    return Exchange(scope, request, described)


def _recorded_names(gate: Gate) -> set[str]:
    playback = playback_of(gate)
    return {call.begin.request.name for call in playback.bundle.calls} if playback else set()


class Exchange:
    """One request and its response.

    Where `live`, send `request` inside `sending()`, report the head to `received`, and hand the program the body
    through `relay` or `arelay`. Otherwise answer with `head()` and `chunks()`, or their async forms. Either way,
    call `close` when the program closes the response.
    """

    def __init__(self, scope: Scope, request: HttpRequest, described: Request) -> None:
        if described.kind == "http":
            described = replace(
                described, effect=declarations.resolve(described.name, described.effect, scope.gate.effects)
            )
        self._passage = Passage(scope, described)
        self._response: Response | None = None
        self._chunks: list[bytes] = []
        self._decompress: Callable[[Sequence[bytes]], Sequence[bytes]] = list
        self._pieces: list[bytes] = []
        self._size = 0
        self._is_json = False
        self._last_tick = 0
        self.live = True
        self.request = request
        """What to send. It is another object only where a fork has changed the address, headers or body."""

    @property
    def body(self) -> bytes:
        return self.request.body

    def _open(self) -> Waits[None]:
        passage, asked = self._passage, self.request
        writes_later = passage.gate.playback is None and passage.request.kind == "model"
        self.live = (yield from passage.open(writes_later)).runs
        if self.live and (playback := playback_of(passage.gate)):
            self.request = self._authorised(playback.outgoing(passage, self.request))
            if self.request is not asked:
                playback.require_secrets(self.request)
        passage.gate.open_streams[passage] = self.close
        if passage.request.kind == "model" and passage.gate.tool_calls is not None:
            with passage.gate.shield():
                passage.gate.tool_calls.asked(passage, lambda: b"".join(self._decompress(self._chunks)))

    def _authorised(self, changed: HttpRequest) -> HttpRequest:
        request = changed
        try:
            with muted():
                for adapter in list(adapters.active.values()):
                    request = adapter.authorise(request) if adapter.authorise else request
        except PermissionError as error:
            self._refuse(f"This run cannot go live without credentials, and bundles hold none. {error}")
        if request is changed is not self.request and AWS_SIGNATURE.match(request.header("authorization")):
            self._refuse("symrepl cannot sign a changed request again for AWS, unless botocore signed the program's.")
        return request

    def _refuse(self, reason: str) -> NoReturn:
        """The program must not take it for a failure of its own."""
        from symrepl._engine.playback.halts import CannotGoLive  # Recording has no use for it.

        playback = playback_of(self._passage.gate)
        assert playback is not None
        raise playback.halt(CannotGoLive(reason)) from None

    def _is_framed(self, content_type: str) -> bool:
        return _EVENT_STREAM in content_type and self._passage.request.kind == "model"

    @contextlib.contextmanager
    def sending(self, *, reports_sent: bool = False) -> Iterator[None]:
        """`reports_sent`: the block calls `sent` before anything that can hang, such as waiting for the response."""
        if not reports_sent:
            self.sent()
        try:
            with entered(replace(self._passage.scope, muted=True)):
                yield
        except BaseException as error:
            self._fail(error)
            raise
        finally:
            self.sent()

    def sent(self) -> None:
        """Write the request into the bundle, while the server works on it."""
        self._passage.gate.recorder.flush()

    def received(self, head: HttpHead, decompress: Callable[[Sequence[bytes]], Sequence[bytes]] = list) -> None:
        """`decompress` undoes the body's content encoding, so that it can be redacted and read."""
        self._last_tick = self._passage.headed()
        self._response = Response(
            status=head.status, headers=tuple(head.headers), version=head.version, tick=self._last_tick
        )
        kind = _content_type(head.headers)
        self._decompress = (lambda chunks: _unframed(decompress(chunks))) if self._is_framed(kind) else decompress
        self._is_json = "/json" in kind

    def relay(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        try:
            for chunk in chunks:
                yield self._keep(chunk)
        except BaseException as error:
            self._fail(error)
            raise
        # A program acts on a JSON body only once it has all of it, so that is when it arrives.
        if self._is_json:
            self._passage.arrive()
            self._last_tick = self._passage.gate.recorder.tick()
        self._end(Result())

    async def arelay(self, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        try:
            async for chunk in chunks:
                await self._passage.gate.arrivals.take_turn()
                yield self._keep(chunk)
        except BaseException as error:
            self._fail(error)
            raise
        self._end(Result())

    def close(self) -> None:
        if self._response is not None and self._passage in self._passage.gate.open_streams:
            self._response = replace(self._response, complete=False)
            self._end(Result())

    def head(self) -> HttpHead:
        """Raises what the recorded request raised."""
        return block(self._head())

    async def ahead(self) -> HttpHead:
        return await self._cancellable(suspend(self._head()))

    def chunks(self) -> Iterator[bytes]:
        """The body, with no content encoding, in the pieces in which it arrived."""
        pieces = self._pieces
        yield from map(self._keep, pieces[:-1])
        block(self._before_last())
        yield from map(self._keep, pieces[-1:])
        block(self._after_last())

    async def achunks(self) -> AsyncIterator[bytes]:
        pieces = self._pieces
        for piece in pieces[:-1]:
            yield self._keep(piece)
        await self._cancellable(suspend(self._before_last()))
        for piece in pieces[-1:]:
            yield self._keep(piece)
        await self._cancellable(suspend(self._after_last()))

    async def _cancellable(self, waiting: Awaitable[_T]) -> _T:
        try:
            return await waiting
        except asyncio.CancelledError as error:
            self._fail(error)
            raise

    def _head(self) -> Waits[HttpHead]:
        passage = self._passage
        if passage.route.result is None:
            playback = playback_of(passage.gate)
            assert playback is not None
            try:
                passage.route = replace(passage.route, result=playback.answers.made_up_response(passage))
            except SymreplError as error:
                self._refuse(str(error))
        result = passage.route.result
        assert result is not None
        yield None
        passage.scope.lane.backing_off = result.raised is not None or (result.response or _OK).status >= 400
        if result.response is None:
            yield from passage.turn("end")
            self._raise_recorded(result)
            passage.diverge("the bundle holds no answer to this request")
        yield from passage.turn("head")
        self._pieces = self._recorded_pieces(result, result.response)
        size = sum(map(len, self._pieces)) if result.response.complete and self._pieces and not result.raised else None
        head = HttpHead(result.response.status, result.response.headers, result.response.version, size)
        self.received(head)
        return head

    def _recorded_pieces(self, result: Result, response: Response) -> list[bytes]:
        body = decode_bytes(result.output)
        if self._is_framed(_content_type(response.headers)):
            from symrepl._providers.event_stream import as_frames

            return list(as_frames(body))
        cuts = [0, *itertools.accumulate(response.chunks), len(body)]
        return [piece for start, stop in itertools.pairwise(cuts) if (piece := body[start:stop])]

    def _before_last(self) -> Waits[None]:
        result = self._passage.route.result
        if result is not None and not result.cancelled:
            yield from self._passage.turn("end")
            if playback := self._passage.gate.playback:
                playback.passed(self._passage, "end")

    def _after_last(self) -> Waits[None]:
        result = self._passage.route.result
        assert result is not None
        assert result.response is not None
        if result.cancelled:
            yield from self._passage.turn("end")
        self._raise_recorded(result)
        if not result.response.complete:
            self._passage.diverge("the program now reads more of this stream than it did when recorded")
        self._end(Result())

    def _raise_recorded(self, result: Result) -> None:
        error = self._passage.rebuild(result.raised)
        if isinstance(error, BaseException):
            self._end(Result(raised=result.raised))
            raise error

    def _keep(self, chunk: bytes) -> bytes:
        self._size += len(chunk)
        if self._size <= MAX_BODY:
            self._chunks.append(chunk)
        else:
            self._passage.gate.recorder.note(_TOO_LONG)
            self.close()
        self._last_tick = self._passage.gate.recorder.tick()
        return chunk

    def _fail(self, error: BaseException) -> None:
        if isinstance(error, GeneratorExit):
            self.close()
        elif result := self._passage.failure(error):
            self._end(result)
        else:
            self._passage.gate.open_streams.pop(self._passage, None)

    def _end(self, result: Result) -> None:
        """A response ends, for the order of a replay, when its last chunk arrives: closing may come at any time."""
        passage = self._passage
        if passage.gate.open_streams.pop(passage, None) is None:
            return
        if self._response is None:
            passage.end(result)
            return
        with passage.gate.shield():
            # With no chunk, the end needs a tick of its own.
            passage.end(self._with_body(result, self._response), self._last_tick if self._chunks else 0)

    def _with_body(self, result: Result, response: Response) -> Result:
        passage, chunks = self._passage, self._decompress(self._chunks)
        body = b"".join(chunks)
        if len(body) > MAX_BODY:
            passage.gate.recorder.note(_TOO_LONG)
            response = replace(response, complete=False)
        if passage.request.kind == "model" and (not body.startswith(b"{") or b"}\n{" in body):
            events = passage.gate.recorder.secrets.redact_stream(body.decode(errors="surrogateescape"))
            body = events.encode(errors="surrogateescape")
        if len(chunks) > 1:
            response = response.replace(chunks=tuple(map(len, chunks[:-1])))
        return result.replace(output=encode_bytes(body), response=response)


def _content_type(headers: Headers) -> str:
    return " ".join([value for name, value in headers if name.lower() == "content-type"])


def _unframed(chunks: Sequence[bytes]) -> list[bytes]:
    from symrepl._providers.event_stream import as_events  # A run that calls no model does not load them.

    return list(as_events(b"".join(chunks)))


_OK = Response(status=200)
