"""What a browser requests. It comes in any order and number, so it is stored beside the calls and never required."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl

from symrepl._base.http import Headers, HttpRequest
from symrepl._bundle.records import Request, Response, Result, Target, Traffic
from symrepl._bundle.values import decode_bytes, encode_bytes
from symrepl._engine.effects.dry_runs import dry_run_answer, dry_run_object
from symrepl._engine.effects.requests import name_of, only_reads, with_fixed_boundary
from symrepl._engine.gate import Gate
from symrepl._trace import Json

if TYPE_CHECKING:
    from symrepl._engine.playback.traffic import RecordedTraffic

MAX_BODY_BYTES = 32 * 2**20


@dataclass(frozen=True, kw_only=True)
class WebReply:
    """A response with its whole body, decoded, or why there is none."""

    status: int = 0
    headers: Headers = ()
    body: bytes = b""
    failure: str | None = None
    """The browser's word for a failed connection, or `REFUSED`."""
    unstored: str | None = None
    """Why the response went by without being kept, such as "an event stream". A replay refuses the request."""
    detail: Mapping[str, Json] = field(default_factory=dict)
    """Whatever else the adapter needs to give this answer again."""


REFUSED = "refused by symrepl"


@dataclass(frozen=True)
class WebExchange:
    """With no `reply`, send the request and `keep` what comes back."""

    reply: WebReply | None
    _gate: Gate
    _traffic: Traffic

    def keep(self, reply: WebReply) -> None:
        if self._gate.playback is not None:
            _recorded(self._gate).check_session(self._traffic.request, reply.status)
        if len(reply.body) > MAX_BODY_BYTES:
            reply = WebReply(unstored=f"larger than {MAX_BODY_BYTES // 2**20} MiB")
        if reply.unstored:
            self._gate.recorder.note(
                f"the answer to {self._traffic.request.name} is {reply.unstored}, and is not stored"
            )
        else:
            self._gate.recorder.traffic(replace(self._traffic, result=_stored(reply)))


def exchange(gate: Gate, browser: str, request: HttpRequest, window: range | None) -> WebExchange:
    """`window` holds the ticks of the recorded traffic that is being gone through again, if any is."""
    traffic = Traffic(tick=gate.recorder.tick(), browser=browser, request=describe(request), result=Result())
    if gate.playback is None:
        return WebExchange(None, gate, traffic)
    origin, result = _recorded(gate).answer(traffic, request, window)
    if origin == "live":
        return WebExchange(None, gate, traffic)
    if result is None and origin != "dry-run":
        return WebExchange(WebReply(failure=REFUSED), gate, traffic)
    result = result or _stored(_dry_run(traffic.request, request))
    gate.recorder.traffic(replace(traffic, result=result, origin=origin))
    return WebExchange(_reply(result), gate, traffic)


def _recorded(gate: Gate) -> RecordedTraffic:
    from symrepl._engine.playback.traffic import RecordedTraffic  # Recording has no use for it.

    return gate.part(RecordedTraffic)


def describe(request: HttpRequest) -> Request:
    """Without headers, which hold the cookies, and differ with the browser's version."""
    content_type = next((value for name, value in request.headers if name.lower() == "content-type"), "")
    content_type, content = with_fixed_boundary(content_type, request.body)
    if content_type.startswith("application/x-www-form-urlencoded"):
        # Decoded, so that a secret is found however the browser escaped it.
        fields = parse_qsl(content.decode(errors="replace"), keep_blank_values=True)
        content = "\n".join(f"{name}={value}" for name, value in fields).encode()
    return Request(
        kind="browser",
        name=name_of(request),
        body=encode_bytes(content) if content else None,
        target=Target(method=request.method, url=request.url),
        effect="read" if only_reads(request) else None,
    )


def _stored(reply: WebReply) -> Result:
    if reply.failure:
        return Result(error=reply.failure)
    response = Response(status=reply.status, headers=tuple(reply.headers))
    return Result(output=encode_bytes(reply.body), response=response, detail=dict(reply.detail))


def _reply(result: Result) -> WebReply:
    if result.response is None:
        return WebReply(failure=result.error or REFUSED)
    body = decode_bytes(result.output)
    return WebReply(
        status=result.response.status, headers=result.response.headers, body=body, detail=result.detail or {}
    )


def _dry_run(described: Request, request: HttpRequest) -> WebReply:
    text = dry_run_answer(described)
    sent = {name.lower(): value for name, value in request.headers}
    headers = [("access-control-allow-origin", sent.get("origin", "*")), ("access-control-allow-credentials", "true")]
    if "text/html" in sent.get("accept", ""):
        return WebReply(status=200, headers=[*headers, ("content-type", "text/plain")], body=text.encode())
    body = json.dumps(dry_run_object(text)).encode()
    return WebReply(status=200, headers=[*headers, ("content-type", "application/json")], body=body)
