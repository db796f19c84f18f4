"""The connections that pass no interception in Chromium: `page.request`, `route.fetch` and WebSockets."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from symrepl.adapter import HttpRequest
from symrepl.adapter.browser import REFUSED, WebReply
from symrepl_adapters.playwright.apis import api, done, drive, kind
from symrepl_adapters.playwright.network import Use

SENDERS = ("fetch", "get", "head", "post", "put", "patch", "delete")
_BODIES = ("data", "post_data", "form", "multipart")


@dataclass(frozen=True)
class Served:
    """What Playwright's `APIResponse` wraps, for an answer from the bundle."""

    url: str
    status: int
    status_text: str
    headers_array: list[dict[str, str]]
    content: bytes
    _loop: object
    _dispatcher_fiber: object

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def headers(self) -> dict[str, str]:
        values: dict[str, list[str]] = {}
        for header in self.headers_array:
            values.setdefault(header["name"].lower(), []).append(header["value"])
        return {name: ("\n" if name == "set-cookie" else ", ").join(each) for name, each in values.items()}

    async def body(self) -> bytes:
        return self.content

    async def text(self) -> str:
        return self.content.decode(errors="replace")

    async def json(self) -> Any:
        return json.loads(self.content)

    async def dispose(self) -> None:
        """Nothing is held for it."""


def described(method: str, target: Any, options: dict[str, Any]) -> HttpRequest:
    """`target` is an address, or a page's request that is to be sent again."""
    given = kind(target) == "Request"
    url = options.get("url") or (target.url if given else target)
    if parameters := options.get("params"):
        url += ("&" if "?" in url else "?") + (parameters if isinstance(parameters, str) else urlencode(parameters))
    if method == "fetch":
        method = options.get("method") or (target.method if given else "GET")
    body = next((options[name] for name in _BODIES if options.get(name) is not None), None)
    if body is None:
        body = (target.post_data_buffer if given else None) or b""
    if not isinstance(body, bytes):
        body = (body if isinstance(body, str) else json.dumps(body, default=_fields)).encode(errors="replace")
    return HttpRequest(method.upper(), url, tuple((options.get("headers") or {}).items()), body)


def _fields(value: object) -> object:
    return vars(value) if hasattr(value, "__dict__") else str(value)


async def fetch(use: Use, sender: Any, request: HttpRequest, send: Callable[[], Any]) -> Any:
    exchange = use.request(request)
    if exchange.reply is not None:
        await use.jars.restore(exchange.reply.detail.get("cookies"))
        return _served(exchange.reply, sender, request)
    try:
        response = await done(send())
    except api(sender).Error as error:
        # The log that follows lists the request's headers.
        exchange.keep(WebReply(failure=error.message.partition("\nCall log:")[0]))
        raise
    await use.keep(
        exchange,
        WebReply(
            status=response.status,
            headers=[(header["name"], header["value"]) for header in response.headers_array],
            body=await done(response.body()),
            detail={"url": response.url, "status_text": response.status_text},
        ),
    )
    return response


def _served(reply: WebReply, sender: Any, request: HttpRequest) -> Any:
    if reply.failure:
        refusal = f"symrepl refused {request.method} {request.url}: the bundle has no answer to it"
        raise api(sender).Error(refusal if reply.failure == REFUSED else reply.failure)
    served = Served(
        url=reply.detail.get("url", request.url),
        status=reply.status,
        status_text=reply.detail.get("status_text", "OK"),
        headers_array=[{"name": name, "value": value} for name, value in reply.headers],
        content=reply.body,
        _loop=sender._loop,
        _dispatcher_fiber=getattr(sender, "_dispatcher_fiber", None),
    )
    return api(sender).APIResponse(served)


def fulfilment(options: dict[str, Any]) -> dict[str, Any]:
    """The options of `route.fulfill`, with a served response spelt out: the driver has never heard of it."""
    served = getattr(options.get("response"), "_impl_obj", None)
    if not isinstance(served, Served):
        return options
    given = {name: value for name, value in options.items() if value is not None and name != "response"}
    body = {} if given.keys() & {"body", "json", "path"} else {"body": served.content}
    return {"status": served.status, "headers": served.headers, **body, **given}


def socket_may_connect(use: Use, url: str) -> bool:
    """A socket's messages are not stored, and any of them could change something."""
    return use.request(HttpRequest("WEBSOCKET", url)).reply is None


async def guard_sockets(use: Use, context: Any) -> None:
    if use.run.recording:

        def note(socket: Any) -> None:
            use.run.note(f"the WebSocket {socket.url.partition('?')[0]} is not stored; a replay refuses it")

        context.on("page", lambda page: page.on("websocket", note))
        for page in context.pages:
            page.on("websocket", note)
        return

    async def connect(socket: Any) -> None:
        if socket_may_connect(use, socket.url):
            socket._impl_obj.connect_to_server()
        else:
            await done(socket.close(code=1008, reason=REFUSED))

    await done(context.route_web_socket(re.compile(""), lambda socket: drive(socket, connect(socket))))
