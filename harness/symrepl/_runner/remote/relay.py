"""A sandbox's only way out: lines of JSON over its standard streams, by which the host makes its model calls."""

import base64
import contextlib
import http.client
import json
import re
import threading
import urllib.error
import urllib.request
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from symrepl._bundle.environment import looks_secret
from symrepl._providers import PROVIDERS

Message = dict[str, Any]
MAX_MESSAGE_BYTES = 512 * 2**20
STAND_IN = "kept-outside-the-sandbox"
_FIRST_PORT = 18080
_SECONDS = 600
_RELAYED = [provider for provider in PROVIDERS.values() if provider.paths]
# A cloud's credentials are more than a key that can be put into a header.
_SERVERS = [each for provider in _RELAYED for each in provider.servers if each.url_variable and not each.authorise]
# The key would also open the account's files and fine-tuning.
_MODEL_CALL = re.compile(rf"({'|'.join(provider.paths for provider in _RELAYED)})(\?[\w=&.-]*)?", re.ASCII)
_KEY_HEADERS = {server.header for server in _SERVERS}
_SDK_HEADERS = [name for provider in _RELAYED for name in provider.sdk_headers]
_PASSED_HEADERS = ("accept", "content-type", "user-agent", *_SDK_HEADERS, *_KEY_HEADERS)
_HOP_HEADERS = ("connection", "content-length", "transfer-encoding", "keep-alive", "set-cookie")


class Sender:
    """One end of the channel. Safe for threads."""

    def __init__(self, write: Callable[[bytes], object]) -> None:
        self._write = write
        self._lock = threading.Lock()

    def __call__(self, kind: str, **fields: Any) -> None:
        line = json.dumps({"kind": kind, **fields}, default=_spelt).encode() + b"\n"
        with self._lock:
            self._write(line)


def messages(chunks: Iterable[bytes]) -> Iterator[Message]:
    """Raises `ValueError` for what is no message."""
    line = bytearray()
    for chunk in chunks:
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            yield json.loads(line + end, object_hook=_unspelt)
            line.clear()
        line += rest
        if len(line) > MAX_MESSAGE_BYTES:
            raise ValueError("a message is too long")


def _spelt(content: bytes) -> dict[str, str]:
    return {"$bytes": base64.b64encode(content).decode()}


def _unspelt(fields: Mapping[str, Any]) -> Any:
    return base64.b64decode(fields["$bytes"]) if "$bytes" in fields else fields


@dataclass(frozen=True)
class _Route:
    """A provider's server, behind one of the container's ports."""

    variable: str
    url: str
    keys: Mapping[str, str]
    """Each by its stand-in."""


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A handler that follows no redirect, which would take the key elsewhere."""

    def redirect_request(self, *arguments: object) -> None:
        return None


class Relay:
    """The host's proxy for model calls. `env` is what the program would get outside, and `inner_env` what it gets."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._routes: dict[int, _Route] = {}
        for port, server in enumerate({each.url_variable: each for each in _SERVERS[::-1]}.values(), _FIRST_PORT):
            keys = {
                f"{STAND_IN}-{name}": env[name] for name in (server.key_variable, *server.other_keys) if name in env
            }
            # Those who name a server by an older variable have a key that is not for the provider's own.
            alike = (server, *(each for each in _SERVERS if each.key_variable == server.key_variable and server.url))
            named = next((each for each in alike if env.get(each.url_variable)), server if keys else None)
            if url := named and named.base_url(env):
                self._routes[port] = _Route(server.url_variable, url, keys)
        self.ports = tuple(self._routes)
        self.inner_env = {
            **{name: f"{STAND_IN}-{name}" if looks_secret(name) else value for name, value in env.items()},
            **{route.variable: f"http://127.0.0.1:{port}" for port, route in self._routes.items()},
        }
        self._opener = urllib.request.build_opener(_NoRedirects)

    def answer(self, request: Message, send: Sender) -> None:
        """Sends `head`, any number of `chunk`s and `end`. Without `whole`, the connection is to be cut."""
        number, whole = request.get("number"), False
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError, http.client.HTTPException):
            route, path = self._routes[request["port"]], request["path"]
            if request["method"] == "POST" and _MODEL_CALL.fullmatch(path):
                with self._open(route, request) as response:
                    headers = [pair for pair in response.getheaders() if pair[0].lower() not in _HOP_HEADERS]
                    send("head", number=number, status=response.status, headers=headers)
                    while chunk := response.read1():
                        send("chunk", number=number, body=chunk)
                    whole = not response.length
            else:
                send("head", number=number, status=403, headers=[("content-type", "application/json")])
                send("chunk", number=number, body=b'{"error": {"message": "Only model calls leave the sandbox."}}')
                whole = True
        with contextlib.suppress(OSError):
            send("end", number=number, whole=whole)

    def _open(self, route: _Route, request: Message) -> http.client.HTTPResponse:
        headers = {str(name).lower(): str(value) for name, value in request["headers"]}
        headers = {name: value for name, value in headers.items() if name.startswith(_PASSED_HEADERS)}
        for name in headers.keys() & _KEY_HEADERS:
            for stand_in, key in route.keys.items():
                headers[name] = headers[name].replace(stand_in, key)
        outgoing = urllib.request.Request(route.url + request["path"], request["body"], headers, method="POST")
        try:
            response: http.client.HTTPResponse = self._opener.open(outgoing, timeout=_SECONDS)
        except urllib.error.HTTPError as refusal:
            return refusal  # type: ignore[return-value]
        return response
