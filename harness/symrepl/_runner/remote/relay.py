"""A sandbox's only way out: the host makes its model calls for it, and adds the key."""

import contextlib
import http.client
import re
import urllib.error
import urllib.request
from collections.abc import Mapping
from dataclasses import dataclass

from symrepl._bundle.environment import looks_secret
from symrepl._runner.remote.channel import Message, Sender

STAND_IN = "kept-outside-the-sandbox"
_FIRST_PORT = 18080
_SECONDS = 600
# By the variable of its address: the variables of its keys, and where the SDK goes without that address.
_PROVIDERS = {
    "OPENAI_BASE_URL": (("OPENAI_API_KEY",), "https://api.openai.com/v1"),
    "OPENAI_API_BASE": (("OPENAI_API_KEY",), None),
    "ANTHROPIC_BASE_URL": (("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"), "https://api.anthropic.com"),
    "AZURE_OPENAI_ENDPOINT": (("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"), None),
}
# The key would also open the account's files and fine-tuning.
_MODEL_CALL = re.compile(
    r"(/v1|/openai(/v1|/deployments/\w[\w.-]*)?)?/((chat/)?completions|responses|embeddings|messages(/count_tokens)?)"
    r"(\?[\w=&.-]*)?",
    re.ASCII,
)
_KEY_HEADERS = ("authorization", "x-api-key", "api-key")
_PASSED_HEADERS = ("accept", "content-type", "user-agent", "anthropic-", "openai-", "x-stainless-", *_KEY_HEADERS)
_HOP_HEADERS = ("connection", "content-length", "transfer-encoding", "keep-alive", "set-cookie")


@dataclass(frozen=True)
class _Route:
    variable: str
    url: str
    keys: Mapping[str, str]
    """Each by its stand-in."""


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *arguments: object) -> None:
        return None


class Relay:
    """`env` is what the program would be given outside; `inner_env` is what it gets."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._routes: dict[int, _Route] = {}
        for port, (variable, (names, default)) in enumerate(_PROVIDERS.items(), _FIRST_PORT):
            keys = {f"{STAND_IN}-{name}": env[name] for name in names if name in env}
            # Those who name a server by the older variable have a key that is not for OpenAI's.
            instead = env.get("OPENAI_API_BASE") if variable == "OPENAI_BASE_URL" else None
            if url := env.get(variable) or instead or (default if keys else None):
                self._routes[port] = _Route(variable, url.rstrip("/"), keys)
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
