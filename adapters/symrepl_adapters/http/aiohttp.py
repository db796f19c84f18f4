"""aiohttp, as the innermost middleware: below every redirect and the program's own, and above the connection."""

import functools
import http.client
import inspect
import zlib
from collections.abc import AsyncIterator, Sequence
from types import SimpleNamespace
from typing import Any

import aiohttp
from multidict import CIMultiDict, CIMultiDictProxy
from yarl import URL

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
    note,
    wrap,
)

_PACKED = ("gzip", "deflate")
_NO_FLOW_CONTROL: Any = SimpleNamespace(
    _reading_paused=False, pause_reading=lambda: None, resume_reading=lambda **_: None, connected=True
)


class _Content(aiohttp.StreamReader):
    """A response's body. It takes a chunk only when the program waits for one, and ends the exchange when closed."""

    def __init__(self, exchange: Exchange, chunks: AsyncIterator[bytes], response: Any, limit: int) -> None:
        super().__init__(_NO_FLOW_CONTROL, limit)
        self._exchange, self._chunks, self._sent = exchange, chunks, response.content if exchange.live else None
        self._is_chunked, self._was_interrupted = _is_chunked(response), False
        if self._is_chunked:
            self.begin_http_chunk_receiving()

    async def _wait(self, func_name: str) -> None:
        if self._was_interrupted:
            note("a response was read on after a read of it had been cancelled, so this run will not replay")
            self._chunks = self._sent.iter_any() if self._sent else self._chunks
        self._was_interrupted = True
        try:
            chunk = await anext(self._chunks, b"")
        except Exception as error:
            super().set_exception(error)
            raise
        self._was_interrupted = False
        if not chunk:
            return self.feed_eof()
        self.feed_data(chunk)
        return self.end_http_chunk_receiving() if self._is_chunked else None

    async def wait_eof(self) -> None:
        while not self.is_eof():
            await self._wait("wait_eof")

    def set_exception(self, *args: Any, **kwargs: Any) -> None:
        """This is how a response says that it was released or closed."""
        self._exchange.close()
        super().set_exception(*args, **kwargs)
        if self._sent is not None:
            self._sent.set_exception(*args, **kwargs)


def _install() -> None:
    # Middleware came with 3.12. A recording names an older one's connection as one that it missed.
    if "middlewares" in inspect.signature(aiohttp.ClientSession._request).parameters:
        wrap(aiohttp.ClientSession, "_request", _request)


def _request(request: Original, session: Any, args: Any, kwargs: Any) -> Any:
    def option(name: str) -> Any:
        return getattr(session, f"_{name}") if kwargs.get(name) is None else kwargs[name]

    if not in_run():
        return request(*args, **kwargs)
    gate = functools.partial(_pass_gate, option("auto_decompress"), option("read_bufsize"))
    return request(*args, **kwargs | {"middlewares": (*(option("middlewares") or ()), gate)})


async def _pass_gate(decompresses: bool, limit: int, request: Any, handler: Any) -> Any:
    is_small = isinstance(request.body, aiohttp.BytesPayload) and (request.body.size or 0) <= MAX_BODY
    body = await request.body.as_bytes() if is_small else request.body and STREAMED
    headers = [(str(name), str(value)) for name, value in request.headers.items()]
    plain = HttpRequest(request.method, str(request.url), headers, bytes(body))
    if "upgrade" in request.headers or (exchange := await aopen_exchange(plain)) is None:
        return await handler(request)
    if not exchange.live:
        response = _recorded(request, await exchange.ahead(), decompresses)
        response.content = _Content(exchange, exchange.achunks(), response, limit)
        return response
    if (changed := exchange.request) is not plain:
        request.url, request.headers = URL(changed.url, encoded=True), CIMultiDict(changed.headers)
        if changed.body != plain.body:
            await request.update_body(changed.body)
    with exchange.sending():
        response = await handler(request)
    headers = [(str(name), value) for name, value in response.headers.items()]
    is_packed = not decompresses and response.headers.get("content-encoding") in _PACKED
    version = f"HTTP/{response.version.major}.{response.version.minor}"
    exchange.received(HttpHead(response.status, headers, version), _decompress if is_packed else list)
    chunks = _whole_chunks(response.content) if _is_chunked(response) else response.content.iter_any()
    response.content = _Content(exchange, exchange.arelay(chunks), response, limit)
    return response


def _is_chunked(response: Any) -> bool:
    return "chunked" in response.headers.get("transfer-encoding", "")


async def _whole_chunks(content: aiohttp.StreamReader) -> AsyncIterator[bytes]:
    """A program may take the end of an HTTP chunk for the end of a message."""
    chunk = b""
    async for piece, ends in content.iter_chunks():
        chunk += piece
        if chunk and (ends or len(chunk) > 2**20):
            yield chunk
            chunk = b""
    if chunk:
        yield chunk


def _decompress(chunks: Sequence[bytes]) -> Sequence[bytes]:
    try:
        return [zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(b"".join(chunks), MAX_BODY + 1)]
    except zlib.error:
        return []


@functools.cache
def _newer_options() -> dict[str, Any]:
    takes_writer = "stream_writer" in inspect.signature(aiohttp.ClientResponse).parameters
    return {"stream_writer": SimpleNamespace(output_size=0)} if takes_writer else {}


def _recorded(request: Any, head: HttpHead, decompresses: bool) -> Any:
    response = request.response_class(
        request.method,
        request.original_url,
        writer=None,
        continue100=None,
        timer=request._timer,
        request_info=request.request_info,
        traces=request._traces,
        loop=request.loop,
        session=request.session,
        **_newer_options(),
    )
    headers = CIMultiDict(head.headers)
    if not decompresses and headers.get("content-encoding") in _PACKED:  # A body is stored decoded.
        del headers["content-encoding"]
    if head.size and "content-length" in headers and "content-encoding" not in headers:
        headers["content-length"] = str(head.size)
    response.version = aiohttp.HttpVersion10 if head.version == "HTTP/1.0" else aiohttp.HttpVersion11
    response.status, response.reason = head.status, http.client.responses.get(head.status, "")
    response._headers = CIMultiDictProxy(headers)
    response._raw_headers = tuple((name.encode(), value.encode(errors="replace")) for name, value in headers.items())
    response._raw_cookie_headers = tuple(headers.getall("set-cookie", ())) or None
    return response


ADAPTER = Adapter(name="aiohttp", distribution="aiohttp", tested=("3.14",), install=_install)
