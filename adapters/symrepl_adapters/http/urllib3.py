"""urllib3, and so `requests` and botocore: below every retry and redirect, and above the connection."""

import contextlib
import functools
import http.client
import io
import sys
from collections.abc import Generator, Iterator, Sequence
from types import FrameType, SimpleNamespace
from typing import Any
from urllib.parse import urlsplit

import urllib3

from symrepl.adapter import (
    MAX_BODY,
    STREAMED,
    Adapter,
    Exchange,
    HttpHead,
    HttpRequest,
    Original,
    in_run,
    muted,
    open_exchange,
    wrap,
)
from symrepl_adapters.http import SENT_AT_ONCE

_BITE = 2**16
_TUNNEL = "_symrepl_tunnel"
# Telemetry, and downloads that are cached for good: no replay asks for them again in the same way.
_HOUSEKEEPERS = (
    "opentelemetry.exporter.",
    "sentry_sdk.transport",
    "posthog.request",
    "langsmith._internal._background",
    "tiktoken.load",
    "huggingface_hub.file_download",
)
_CALLERS_SEARCHED = 25


class _Body:
    """A response's chunks as a file, which ends the exchange when the program closes it."""

    def __init__(self, exchange: Exchange, chunks: Iterator[bytes]) -> None:
        self._exchange, self._chunks = exchange, chunks
        self._left = b""
        self.closed = False

    def read1(self, size: int | None = None) -> bytes:
        if size == 0:
            return b""
        chunk = self._left or next(self._chunks, b"")
        self.closed |= not chunk
        self._left = b"" if size is None else chunk[size:]
        return chunk[:size]

    def read(self, size: int | None = None) -> bytes:
        read = bytearray()
        while chunk := self.read1(None if size is None else size - len(read)):
            read += chunk
        return bytes(read)

    def close(self) -> None:
        self.closed = True
        self._exchange.close()


class _Response(urllib3.HTTPResponse):
    """What the program reads. `sent` is the server's response, where there is one."""

    sent: Any = None

    def stream(self, amt: int | None = _BITE, decode_content: bool | None = None) -> Generator[bytes, None, None]:
        """Each chunk is passed on as it arrives, and does not wait for `amt` bytes."""
        if self.chunked:
            yield from iter(functools.partial(self.read1, amt, decode_content), b"")
        else:
            yield from super().stream(amt, decode_content)

    def read_chunked(self, amt: int | None = None, decode_content: bool | None = None) -> Generator[bytes, None, None]:
        return self.stream(amt, decode_content)

    def _init_decoder(self) -> None:
        if self.sent is not None:  # A body is stored decoded.
            super()._init_decoder()

    @property
    def connection(self) -> Any:
        return None if self.sent is None else self.sent.connection

    def release_conn(self) -> None:
        if self.sent is not None:
            self.sent.release_conn()

    def close(self) -> None:
        super().close()
        if self.sent is not None:
            self.sent.close()


def _install() -> None:
    # Before 2.2 a stream cannot be read as it arrives. A recording names such a connection as one that it missed.
    if hasattr(urllib3.HTTPResponse, "read1"):
        wrap(urllib3.HTTPConnectionPool, "_make_request", _make_request)
        wrap(urllib3.HTTPSConnectionPool, "_prepare_proxy", _put_off_tunnel)


def _put_off_tunnel(prepare: Original, _: object, args: Any, kwargs: Any) -> None:
    """It connects to the proxy, which only a request that is sent may do."""
    if in_run():
        setattr(args[0], _TUNNEL, functools.partial(prepare, *args, **kwargs))
    else:
        prepare(*args, **kwargs)


def _make_request(make: Original, pool: Any, args: Any, kwargs: Any) -> Any:
    if not in_run():
        return make(*args, **kwargs)
    connection, method, target = args
    tunnel = vars(connection).pop(_TUNNEL, None)

    def send(target: str = target, **changed: Any) -> Any:
        if tunnel:
            tunnel()
        return make(connection, method, target, **kwargs | changed)

    if _is_housekeeping():
        with muted():
            return send()
    plain = _plain(pool, method, target, kwargs)
    # Docker's client, and whoever upgrades a connection, go on to use the socket itself.
    takes_socket = plain.header("upgrade") or type(pool).__module__.startswith("docker.")
    if takes_socket or (exchange := open_exchange(plain)) is None:
        return send()
    if exchange.live:
        changed = {} if exchange.request is plain else _changed(target, exchange.request)
        with _sending(exchange, connection):
            sent = send(**changed, preload_content=False)
        response = _relayed(exchange, sent)
    else:
        response = _recorded(exchange)
        if kwargs.get("response_conn"):
            pool._put_conn(connection)
    response.length_remaining, response.url, response._pool = None, target, pool
    response.retries, response.decode_content = kwargs.get("retries"), kwargs.get("decode_content", True)
    if kwargs.get("preload_content", True):
        response._body = response.read()
    return response


@contextlib.contextmanager
def _sending(exchange: Exchange, connection: Any) -> Iterator[None]:
    """On an open connection, a small request can hang only where it waits for the response."""

    def getresponse(*args: Any, **kwargs: Any) -> Any:
        exchange.sent()
        return type(connection).getresponse(connection, *args, **kwargs)

    is_quick = getattr(connection, "sock", None) is not None and len(exchange.body) <= SENT_AT_ONCE
    reports = is_quick and vars(connection).setdefault("getresponse", getresponse) is getresponse
    try:
        with exchange.sending(reports_sent=reports):
            yield
    finally:
        if reports:
            del connection.getresponse


def _is_housekeeping() -> bool:
    frame: FrameType | None = sys._getframe()
    for _ in range(_CALLERS_SEARCHED):
        if frame is None or str(frame.f_globals.get("__name__")).startswith(_HOUSEKEEPERS):
            return frame is not None
        frame = frame.f_back
    return False


def _plain(pool: Any, method: str, target: str, options: Any) -> HttpRequest:
    host = f"[{pool.host}]" if ":" in pool.host else pool.host
    port = "" if pool.port in (None, urllib3.connection.port_by_scheme.get(pool.scheme)) else f":{pool.port}"
    url = f"{pool.scheme}://{host}{port}{target}" if target.startswith("/") else target
    body = options.get("body") or b""
    body = body.encode() if isinstance(body, str) else body
    is_small = isinstance(body, bytes | bytearray) and len(body) <= MAX_BODY
    headers = [(_text(name), _text(value)) for name, value in (options.get("headers") or {}).items()]
    return HttpRequest(method, url, headers, bytes(body) if is_small else STREAMED)


def _text(value: object) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


def _changed(target: str, request: HttpRequest) -> dict[str, Any]:
    path = urlsplit(request.url)._replace(scheme="", netloc="").geturl()
    options = {"target": path if target.startswith("/") else request.url, "headers": dict(request.headers)}
    return options if request.body is STREAMED else options | {"body": request.body or None}


def _relayed(exchange: Exchange, sent: Any) -> _Response:
    encoding = sent.headers.get("content-encoding")
    head = HttpHead(sent.status, list(sent.headers.items()), "HTTP/1.0" if sent.version == 10 else "HTTP/1.1")
    exchange.received(head, functools.partial(_decompress, encoding) if encoding else list)
    body: Any = _Body(exchange, exchange.relay(iter(functools.partial(sent.read1, _BITE, False), b"")))
    response = _response(body, head, sent.reason, sent._original_response)
    response.sent, response._sock_shutdown = sent, getattr(sent, "_sock_shutdown", None)
    return response


def _recorded(exchange: Exchange) -> _Response:
    head, message = exchange.head(), http.client.HTTPMessage()
    for name, value in head.headers:
        message[name] = value
    # `requests` takes cookies from it.
    original = SimpleNamespace(msg=message, isclosed=lambda: False, close=lambda: None)
    response = _response(_Body(exchange, exchange.chunks()), head, http.client.responses.get(head.status), original)
    if head.size and "content-length" in message and "content-encoding" not in message:
        response.headers["content-length"] = str(head.size)  # botocore counts.
    return response


def _response(body: Any, head: HttpHead, reason: str | None, original: Any) -> _Response:
    response = _Response(
        body,
        urllib3.HTTPHeaderDict(head.headers),
        head.status,
        10 if head.version == "HTTP/1.0" else 11,
        reason=reason,
        preload_content=False,
        original_response=original,
    )
    response.version_string = head.version
    return response


def _decompress(encoding: str, chunks: Sequence[bytes]) -> Sequence[bytes]:
    """A body that broke off keeps what came before the break."""
    packed, decoded = io.BytesIO(b"".join(chunks)), bytearray()
    with contextlib.suppress(urllib3.exceptions.HTTPError):
        response = urllib3.HTTPResponse(packed, {"content-encoding": encoding}, preload_content=False)
        while len(decoded) <= MAX_BODY and (piece := response.read1(_BITE, decode_content=True)):
            decoded += piece
    return [bytes(decoded)]


ADAPTER = Adapter(name="urllib3", distribution="urllib3", tested=("2.8",), install=_install)
