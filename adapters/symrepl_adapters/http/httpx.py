"""httpx and httpx2, at the transport: below every SDK's retries, and above the connection."""

import contextlib
import functools
import importlib
import threading
from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import Any

from symrepl.adapter import (
    MAX_BODY,
    STREAMED,
    Adapter,
    Exchange,
    HttpHead,
    HttpRequest,
    Original,
    aopen_exchange,
    in_run,
    open_exchange,
    wrap,
)
from symrepl_adapters.http import SENT_AT_ONCE

_BITE = 4096
"""So much is decompressed at a time, as a small body can hold a vast one."""
_IN_PROCESS = ("ASGITransport", "WSGITransport", "_TestClientTransport")
"""These call an app of the program's, whose own calls are the steps."""


class _Body:
    """A response's chunks, sync or async, which end the exchange when the program closes them."""

    def __init__(self, exchange: Exchange, chunks: Any, connection: Any = None) -> None:
        self._exchange, self._chunks, self._connection = exchange, chunks, connection

    def __iter__(self) -> Any:
        return self._chunks

    __aiter__ = __iter__

    def close(self) -> None:
        self._exchange.close()
        if self._connection is not None:
            self._connection.close()

    async def aclose(self) -> None:
        self._exchange.close()
        if self._connection is not None:
            await self._connection.aclose()


class _Client:
    """One of the two packages, which have one interface but each its own classes."""

    def __init__(self, package: str) -> None:
        self._httpx: Any = importlib.import_module(package)
        self._body = type("Stream", (_Body, self._httpx.SyncByteStream), {})
        self._async_body = type("AsyncStream", (_Body, self._httpx.AsyncByteStream), {})

    def install(self) -> None:
        wrap(self._httpx.HTTPTransport, "handle_request", self._handle)
        wrap(self._httpx.AsyncHTTPTransport, "handle_async_request", self._ahandle)
        for client in (self._httpx.Client, self._httpx.AsyncClient):
            wrap(client, "_transport_for_url", self._with_gate)

    def _with_gate(self, choose: Original, _: object, args: Any, kwargs: Any) -> Any:
        """A custom transport gets the gate in front of it, unless it hands its requests on to one that has it."""
        transport, httpx = choose(*args, **kwargs), self._httpx
        if isinstance(transport, httpx.HTTPTransport | httpx.AsyncHTTPTransport) or not in_run():
            return transport
        inner = (httpx.HTTPTransport, httpx.AsyncHTTPTransport, httpx.Client, httpx.AsyncClient)
        hands_on = any(isinstance(each, inner) for each in getattr(transport, "__dict__", {}).values())
        if hands_on or any(cls.__name__ in _IN_PROCESS for cls in type(transport).__mro__):
            return transport
        return SimpleNamespace(
            handle_request=lambda *args: self._handle(transport.handle_request, transport, args, {}),
            handle_async_request=lambda request: self._ahandle(
                transport.handle_async_request, transport, (request,), {}
            ),
        )

    def _is_mock(self, transport: object) -> bool:
        """Its handler is a part of the program, and runs again, unless it plays a model."""
        return isinstance(transport, self._httpx.MockTransport)

    def _never_queues(self, transport: Any) -> bool:
        """httpcore tells no trace of a wait for a connection, or for an HTTP/2 stream.

        An idle connection proves nothing, as another thread may take it: the pool must have room for every thread.
        """
        pool = getattr(transport, "_pool", None) if isinstance(transport, self._httpx.HTTPTransport) else None
        room = getattr(pool, "_max_connections", 0) - threading.active_count()
        return 0 < len(getattr(pool, "connections", ())) <= room and not getattr(pool, "_http2", True)

    def _handle(self, send: Original, transport: object, args: Any, kwargs: Any) -> Any:
        request = args[0] if args else kwargs["request"]
        plain = in_run() and _plain(request, request.read() if _is_small(request) else STREAMED)
        if not (plain and (exchange := open_exchange(plain, models_only=self._is_mock(transport)))):
            return send(*args, **kwargs)
        if not exchange.live:
            return self._recorded(exchange.head(), self._body(exchange, exchange.chunks()))
        if traces := "trace" not in request.extensions and self._never_queues(transport):
            request.extensions["trace"] = functools.partial(_trace, exchange, request.extensions)
        try:
            with exchange.sending(reports_sent=traces):
                response = send(request if exchange.request is plain else self._changed(request, exchange.request))
        finally:
            if traces:
                request.extensions.pop("trace", None)
        self._report(exchange, response)
        if _is_read(response):
            list(exchange.relay(iter([response.content])))
        else:
            response.stream = self._body(exchange, exchange.relay(iter(response.stream)), response.stream)
        return response

    async def _ahandle(self, send: Original, transport: object, args: Any, kwargs: Any) -> Any:
        request = args[0] if args else kwargs["request"]
        plain = in_run() and _plain(request, await request.aread() if _is_small(request) else STREAMED)
        if not (plain and (exchange := await aopen_exchange(plain, models_only=self._is_mock(transport)))):
            return await send(*args, **kwargs)
        if not exchange.live:
            return self._recorded(await exchange.ahead(), self._async_body(exchange, exchange.achunks()))
        with exchange.sending():
            response = await send(request if exchange.request is plain else self._changed(request, exchange.request))
        self._report(exchange, response)
        if _is_read(response):
            async for _ in exchange.arelay(aiter(self._httpx.ByteStream(response.content))):
                pass
        else:
            response.stream = self._async_body(exchange, exchange.arelay(aiter(response.stream)), response.stream)
        return response

    def _changed(self, request: Any, changed: HttpRequest) -> Any:
        if changed.body is STREAMED:
            request.headers = self._httpx.Headers(_raw(changed.headers))
            return request
        headers = [header for header in _raw(changed.headers) if header[0].lower() != b"content-length"]
        options = {"headers": headers, "content": changed.body, "extensions": request.extensions}
        return self._httpx.Request(changed.method, changed.url, **options)

    def _report(self, exchange: Exchange, response: Any) -> None:
        version = response.extensions.get("http_version", b"HTTP/1.1").decode("latin-1")
        encoding = not _is_read(response) and response.headers.get("content-encoding")
        decompress = functools.partial(self._decompress, encoding) if encoding else list
        exchange.received(HttpHead(response.status_code, _text(response.headers), version), decompress)

    def _decompress(self, encoding: str, chunks: Sequence[bytes]) -> Sequence[bytes]:
        decoded, size = list[bytearray](), 0

        def bites() -> Iterator[bytes]:
            for chunk in chunks:
                decoded.append(bytearray())
                yield from (chunk[start : start + _BITE] for start in range(0, len(chunk), _BITE))

        # A body that broke off keeps what came before the break.
        with contextlib.suppress(self._httpx.DecodingError):
            response = self._httpx.Response(200, headers={"content-encoding": encoding}, content=bites())
            for piece in response.iter_bytes():
                decoded[-1] += piece
                if (size := size + len(piece)) > MAX_BODY:
                    break
        return [bytes(chunk) for chunk in decoded if chunk]

    def _recorded(self, head: HttpHead, stream: object) -> Any:
        response = self._httpx.Response(head.status, stream=stream, extensions={"http_version": head.version.encode()})
        # The body is stored decoded. The decoder is chosen once, so choose it before the headers name an encoding.
        response._get_content_decoder()
        response.headers = self._httpx.Headers(_raw(head.headers))
        return response


def _trace(exchange: Exchange, extensions: dict[str, Any], event: str, details: object) -> None:
    """Told by httpcore of each stage of a request, until the first that can hang."""
    if "send_request_headers" not in event and ("send_request_body" not in event or len(exchange.body) > SENT_AT_ONCE):
        extensions.pop("trace", None)
        exchange.sent()


def _is_read(response: Any) -> bool:
    """A custom transport may give the whole body at once, decoded."""
    return hasattr(response, "_content")


def _is_small(request: Any) -> bool:
    return "transfer-encoding" not in request.headers and int(request.headers.get("content-length", 0)) <= MAX_BODY


def _plain(request: Any, body: bytes) -> HttpRequest:
    return HttpRequest(request.method, str(request.url), _text(request.headers), body)


def _text(headers: Any) -> list[tuple[str, str]]:
    return [(name.decode("latin-1"), value.decode("latin-1")) for name, value in headers.raw]


def _raw(headers: Sequence[tuple[str, str]]) -> list[tuple[bytes, bytes]]:
    return [(name.encode("latin-1"), value.encode("latin-1", "replace")) for name, value in headers]


def _adapter(package: str, core: str, tested: tuple[str, ...]) -> Adapter:
    return Adapter(
        name=package,
        distribution=package,
        tested=tested,
        install=lambda: _Client(package).install(),
        preload=(core, "anyio._backends._asyncio"),
    )


HTTPX = _adapter("httpx", "httpcore", ("0.28", "0.29"))
HTTPX2 = _adapter("httpx2", "httpcore2", ("2.18",))
