"""An HTTP request as the gate compares it: without credentials, and without what differs from run to run."""

import contextlib
import functools
import re
from urllib.parse import parse_qsl, urlsplit

from symrepl._base.http import HttpRequest as HttpRequest
from symrepl._base.terms import Json
from symrepl._bundle.environment import looks_secret
from symrepl._bundle.records import Request, Target
from symrepl._bundle.secrets import Secrets, is_credential
from symrepl._bundle.values import encode_bytes
from symrepl._engine.record.bodies import Bodies

_INCIDENTAL_HEADER = re.compile(
    r"host|connection|content-length|transfer-encoding|accept-encoding|user-agent|cookie|date|x-amz-date"
    r"|amz-sdk-.*|x-amz-content-sha256|x-goog-user-project|x-allowed-locations"
    r"|(x-)?idempotency-key|.*request-id|x-correlation-id|x-stainless-.*|x-goog-api-client"
    r"|(openai|anthropic)-(organization|project|workspace).*"
    r"|traceparent|tracestate|baggage|b3|x-b3-.*|sentry-trace|x-datadog-.*|x-amzn-trace-id|newrelic"
)
_MIN_KEY_LENGTH = 16
AWS_SIGNATURE = re.compile(r"AWS4-\S+ Credential=([^/]*)")


def name_of(request: HttpRequest) -> str:
    """What `--allow` and the settings call a request, whether the program or its browser makes it."""
    url = urlsplit(request.url)
    return f"{request.method} {url.netloc.rpartition('@')[2]}{url.path}"


def only_reads(request: HttpRequest) -> bool:
    return request.method in ("GET", "HEAD", "OPTIONS")


def with_fixed_boundary(content_type: str, content: bytes) -> tuple[str, bytes]:
    """A multipart body's boundary is drawn anew for each request."""
    if boundary := content_type.partition("boundary=")[2]:
        return content_type.replace(boundary, "boundary"), content.replace(boundary.encode(), b"boundary")
    return content_type, content


def describe(request: HttpRequest, secrets: Secrets, bodies: Bodies) -> Request:
    """Also teaches `secrets` the request's credentials, in case a server echoes them."""
    for name, value in parse_qsl(urlsplit(request.url).query) if "?" in request.url else ():
        if _is_key(name, value):
            secrets.learn(value)
    headers, content = {}, request.body
    for name, value in request.headers:
        if _is_incidental(name):
            continue
        name = name.lower()
        if _holds_key(name):
            # An AWS signature is new in each request, and good for no other.
            secrets.learn(signed[1] if (signed := AWS_SIGNATURE.match(value)) else value.split(" ", 1)[-1])
            continue
        if name == "content-type":
            value, content = with_fixed_boundary(value, content)
        headers[name] = value
    body = _body(content, headers.get("content-type", ""), bodies)
    target = Target(method=request.method, url=request.url, headers=headers)
    if provider := _provider_name(request, body):
        return Request(kind="model", name=provider, body=body, target=target)
    return as_plain_http(request, body, target)


def as_plain_http(request: HttpRequest, body: Json, target: Target | None) -> Request:
    reads = only_reads(request) or reads_at_provider(urlsplit(request.url).path, body)
    return Request(kind="http", name=name_of(request), body=body, target=target, effect="read" if reads else None)


@functools.lru_cache(maxsize=1024)
def _is_incidental(header: str) -> bool:
    return bool(_INCIDENTAL_HEADER.fullmatch(header.lower()))


@functools.lru_cache(maxsize=1024)
def _holds_key(header: str) -> bool:
    return looks_secret(header) or header.endswith("-auth")


def _provider_name(request: HttpRequest, body: Json) -> str | None:
    if request.method.upper() != "POST" or not isinstance(body, dict):
        return None
    from symrepl._providers import ModelRequest, provider_of  # A program that asks no model does not pay for it.

    provider = provider_of(ModelRequest(request.url, body))
    return provider.name if provider else None


def reads_at_provider(path: str, body: Json) -> bool:
    """Whether a POST asks a model's provider for something that changes nothing."""
    if not isinstance(body, dict):
        return False
    from symrepl._providers import PROVIDERS

    return any(provider.only_reads(path, body) for provider in PROVIDERS.values())


def _is_key(name: str, value: str) -> bool:
    """A parameter called `key` or `token` is as often a record's id, or a page's."""
    looks_random = len(value) >= _MIN_KEY_LENGTH and any(map(str.isdigit, value))
    return is_credential(name) or (name.lower() in ("key", "token", "sig", "appid") and looks_random)


def _body(content: bytes, content_type: str, bodies: Bodies) -> Json:
    if not content:
        return None
    if "json" in content_type or content.startswith(b"{"):
        with contextlib.suppress(ValueError, RecursionError):
            return bodies.parse(content)
    return encode_bytes(content)
