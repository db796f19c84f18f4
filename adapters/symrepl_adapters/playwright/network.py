"""Everything that one Chromium requests, through DevTools' Fetch domain on the browser itself.

That lies below the pages' own routes, which stay as the user set them, and sees what they miss: the hops of a
redirect, popups and service workers. While recording, Chromium still makes each request itself.
"""

import base64
import contextlib
import json
import time
from dataclasses import dataclass, field, replace
from http import HTTPStatus
from typing import Any

from symrepl.adapter import HttpRequest
from symrepl.adapter.browser import REFUSED, Browsing, WebExchange, WebReply
from symrepl_adapters.playwright.apis import api, done, drive, pause, until
from symrepl_adapters.playwright.cookies import Jars

_QUIET_SECONDS = 0.1
_MAX_CATCH_UP_SECONDS = 2.0
# The stored body is decoded, and redaction may have changed its length.
_STALE_HEADERS = ("content-encoding", "content-length", "transfer-encoding")
_STREAMS = ("application/x-ndjson", "text/event-stream", "multipart/x-mixed-replace")
# A worker's sockets pass no route, but a worker obeys the policy that came with its script.
_NO_SOCKETS = {"name": "Content-Security-Policy", "value": "connect-src http: https: data: blob:"}
_PHRASES = {status.value: status.phrase for status in HTTPStatus}


@dataclass
class Use:
    """One run's use of a browser."""

    run: Browsing
    browser: str
    repeating: range | None
    """The recorded traffic that answers its requests. None once the program has made a live call."""
    answered: int = 0
    jars: Jars = field(default_factory=Jars)

    def request(self, request: HttpRequest) -> WebExchange:
        return self.run.request(self.browser, request, self.repeating)

    async def keep(self, exchange: WebExchange, reply: WebReply) -> None:
        cookies = await self.jars.changes()
        self.run.hide(cookies and json.loads(cookies))
        exchange.keep(replace(reply, detail={**reply.detail, "cookies": cookies}))


class Network:
    """One browser's requests, each paused until the runs that use it have stored or answered it."""

    def __init__(self, browser: Any) -> None:
        self.browser = browser
        self.uses: list[Use] = []
        self.refused: str | None = None
        """The last page that was asked for outside a run, in a process that must stay offline."""
        self._devtools: Any = None
        self._enabled = False
        self._sent: dict[str, tuple[float, list[tuple[Use, WebExchange]]]] = {}
        self._active = 0.0

    @staticmethod
    def of(browser: Any) -> "Network":
        network: Network = vars(browser).setdefault("_symrepl_network", Network(browser))
        return network

    async def watch(self) -> None:
        if self._enabled:
            return
        self._enabled = True
        if self._devtools is None:
            self._devtools = await done(self.browser.new_browser_cdp_session())
            self._devtools.on("Fetch.requestPaused", lambda event: drive(self.browser, self._paused(event)))
        await self._send("enable", patterns=[{"requestStage": "Request"}, {"requestStage": "Response"}])

    async def catch_up(self, seconds: float = _MAX_CATCH_UP_SECONDS) -> None:
        """Let the requests that are waiting, and those that follow from them, run their course."""
        since = time.monotonic()
        await pause(self.browser)

        def quiet() -> bool:
            return self._idle(_QUIET_SECONDS) and all(sent < since for sent, _ in self._sent.values())

        await until(self.browser, quiet, min(seconds, _MAX_CATCH_UP_SECONDS))

    async def reach(self, use: Use, answered: int) -> None:
        """Wait for as many requests as had been answered by now when recorded, but not for one that does not come."""
        if use.answered < answered:
            self._active = time.monotonic()
            await until(self.browser, lambda: use.answered >= answered or self._idle(3 * _QUIET_SECONDS), 10)
        use.answered = answered

    def _idle(self, seconds: float) -> bool:
        return time.monotonic() - self._active > seconds

    async def _paused(self, event: dict[str, Any]) -> None:
        self._active = time.monotonic()
        # The page may be gone, or have given up on the request.
        with contextlib.suppress(api(self.browser).Error):
            if "responseStatusCode" in event or "responseErrorReason" in event:
                await self._received(event)
            else:
                await self._requested(event)
        self._active = time.monotonic()

    async def _requested(self, event: dict[str, Any]) -> None:
        request, identity = _request(event["request"]), event["requestId"]
        self.uses = [use for use in self.uses if not use.run.ended]
        if not request.url.startswith(("http:", "https:")):
            await self._send("continueRequest", requestId=identity)
        elif self.uses:
            exchanges = [(use, use.request(request)) for use in self.uses]
            use, exchange = exchanges[0]
            if exchange.reply is None:
                self._sent[identity] = (time.monotonic(), exchanges)
                await self._send("continueRequest", requestId=identity)
            else:
                await use.jars.restore(exchange.reply.detail.get("cookies"))
                await self._answer(event, exchange.reply)
                use.answered += event["resourceType"] != "Other"
        elif Browsing.offline:
            self.refused = request.url if event["resourceType"] == "Document" else self.refused
            await self._answer(event, WebReply(failure=REFUSED))
        else:
            self._enabled = False
            await self._send("continueRequest", requestId=identity)
            if not self._enabled:
                await self._send("disable")

    async def _answer(self, event: dict[str, Any], reply: WebReply) -> None:
        if reply.failure:
            reason = "BlockedByClient" if reply.failure == REFUSED else reply.failure
            await self._send("failRequest", requestId=event["requestId"], errorReason=reason)
            return
        headers = [
            {"name": name, "value": value} for name, value in reply.headers if name.lower() not in _STALE_HEADERS
        ]
        if event["resourceType"] == "Other":
            headers.append(_NO_SOCKETS)
        await self._send(
            "fulfillRequest",
            requestId=event["requestId"],
            responseCode=reply.status,
            responsePhrase=reply.detail.get("status_text") or _PHRASES.get(reply.status, "Unknown"),
            responseHeaders=headers,
            body=base64.b64encode(reply.body).decode(),
        )

    async def _received(self, event: dict[str, Any]) -> None:
        identity = event["requestId"]
        try:
            if identity in self._sent:
                reply = await self._reply(event)
                for use, exchange in self._sent[identity][1]:
                    await use.keep(exchange, reply)
                    use.answered += event["resourceType"] != "Other" and not reply.unstored
        finally:
            self._sent.pop(identity, None)
            await self._send("continueRequest", requestId=identity)

    async def _reply(self, event: dict[str, Any]) -> WebReply:
        if "responseErrorReason" in event:
            return WebReply(failure=event["responseErrorReason"])
        status, body = event["responseStatusCode"], b""
        headers = [(header["name"], header["value"]) for header in event.get("responseHeaders", ())]
        named = {name.lower(): value for name, value in headers}
        if named.get("content-type", "").startswith(_STREAMS):
            return WebReply(unstored="a stream")
        if event["resourceType"] == "Media":
            return WebReply(unstored="audio or video")
        if not (status in (301, 302, 303, 307, 308) and "location" in named):
            stored = await self._send("getResponseBody", requestId=event["requestId"])
            body = base64.b64decode(stored["body"]) if stored["base64Encoded"] else stored["body"].encode()
        return WebReply(
            status=status, headers=headers, body=body, detail={"status_text": event.get("responseStatusText")}
        )

    async def _send(self, command: str, **parameters: object) -> Any:
        return await done(self._devtools.send(f"Fetch.{command}", parameters))


def _request(request: dict[str, Any]) -> HttpRequest:
    body = b"".join(base64.b64decode(entry.get("bytes", "")) for entry in request.get("postDataEntries", ()))
    return HttpRequest(request["method"], request["url"], tuple(request["headers"].items()), body)
