"""httpx and httpx2, at the transport: below every SDK's retries, and above the connection."""

import contextlib
import functools
import importlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from typing import Any

from symrepl.adapter import (
    Adapter,
    Exchange,
    HttpHead,
    HttpRequest,
    aopen_exchange,
    in_run,
    open_exchange,
    wrap,
)

_MAX_BODY = 64 * 2**20
_BITE = 4096
"""So much is decompressed at a time, as a small body can hold a vast one."""
_STREAMED = b"(a streamed body, not stored)"


class _Client:
    """The two packages have one interface, but each has its own classes."""

    def __init__(self, package: str) -> None:
        self._httpx: Any = importlib.import_module(package)
        self._sync_stream = type("Stream", (_SyncStream, self._httpx.SyncByteStream), {})
        self._async_stream = type("AsyncStream", (_AsyncStream, self._httpx.AsyncByteStream), {})

    def install(self) -> None:
        wrap(self._httpx.HTTPTransport, "handle_request", self._handle)
        wrap(self._httpx.AsyncHTTPTransport, "handle_async_request", self._ahandle)

    def _handle(self, send: Callable[[Any], Any], _: object, args: Any, kwargs: Any) -> Any:
        request = args[0] if args else kwargs["request"]
        if not in_run():
            return send(request)
        exchange = open_exchange(_described(request, request.read() if _is_small(request) else _STREAMED))
        if exchange is None:
            return send(request)
        if not exchange.live:
            return self._recorded(exchange.head(), self._sync_stream(exchange, exchange.chunks()))
        with exchange.sending():
            response = send(self._outgoing(request, exchange))
        self._report(exchange, response)
        response.stream = self._sync_stream(exchange, exchange.relay(iter(response.stream)), response.stream)
        return response

    async def _ahandle(self, send: Callable[[Any], Awaitable[Any]], _: object, args: Any, kwargs: Any) -> Any:
        request = args[0] if args else kwargs["request"]
        if not in_run():
            return await send(request)
        exchange = await aopen_exchange(_described(request, await request.aread() if _is_small(request) else _STREAMED))
        if exchange is None:
            return await send(request)
        if not exchange.live:
            return self._recorded(await exchange.ahead(), self._async_stream(exchange, exchange.achunks()))
        with exchange.sending():
            response = await send(self._outgoing(request, exchange))
        self._report(exchange, response)
        response.stream = self._async_stream(exchange, exchange.arelay(aiter(response.stream)), response.stream)
        return response

    def _outgoing(self, request: Any, exchange: Exchange) -> Any:
        if exchange.body is _STREAMED or exchange.body is request.content:
            return request
        method, url, headers, body = exchange.request
        raw = [(name.encode("latin-1"), value.encode("latin-1")) for name, value in headers]
        raw = [header for header in raw if header[0].lower() != b"content-length"]
        return self._httpx.Request(method, url, headers=raw, content=body, extensions=request.extensions)

    def _report(self, exchange: Exchange, response: Any) -> None:
        version = response.extensions.get("http_version", b"HTTP/1.1").decode("latin-1")
        encoding = response.headers.get("content-encoding")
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
                if (size := size + len(piece)) > _MAX_BODY:
                    break
        return [bytes(chunk) for chunk in decoded if chunk]

    def _recorded(self, head: HttpHead, stream: object) -> Any:
        response = self._httpx.Response(head.status, stream=stream, extensions={"http_version": head.version.encode()})
        # The body is stored decoded. The decoder is chosen once, so choose it before the headers name an encoding.
        response._get_content_decoder()
        response.headers = self._httpx.Headers(
            [(name.encode("latin-1"), value.encode("latin-1", "replace")) for name, value in head.headers]
        )
        return response


class _SyncStream:
    def __init__(self, exchange: Exchange, chunks: Iterator[bytes], connection: Any = None) -> None:
        self._exchange, self._chunks, self._connection = exchange, chunks, connection

    def __iter__(self) -> Iterator[bytes]:
        return self._chunks

    def close(self) -> None:
        self._exchange.close()
        if self._connection is not None:
            self._connection.close()


class _AsyncStream:
    def __init__(self, exchange: Exchange, chunks: AsyncIterator[bytes], connection: Any = None) -> None:
        self._exchange, self._chunks, self._connection = exchange, chunks, connection

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._chunks

    async def aclose(self) -> None:
        self._exchange.close()
        if self._connection is not None:
            await self._connection.aclose()


def _is_small(request: Any) -> bool:
    """Reading an upload first would fill the memory or, where it waits for the response, never end."""
    return "transfer-encoding" not in request.headers and int(request.headers.get("content-length", 0)) <= _MAX_BODY


def _described(request: Any, body: bytes) -> HttpRequest:
    return HttpRequest(request.method, str(request.url), _text(request.headers), body)


def _text(headers: Any) -> list[tuple[str, str]]:
    return [(name.decode("latin-1"), value.decode("latin-1")) for name, value in headers.raw]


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
