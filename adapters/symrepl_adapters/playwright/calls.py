"""One call on one of Playwright's objects, and how it is made again."""

import contextlib
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from symrepl.adapter.browser import BrowserCall
from symrepl_adapters.playwright.driving import api, done, kind, until
from symrepl_adapters.playwright.launching import CONNECTIONS, LAUNCHES
from symrepl_adapters.playwright.references import UNKEPT, Names, UnknownObjectError, enclosing, member

CREATIONS = (*LAUNCHES, *CONNECTIONS, "new_context", "new_page")
ENDINGS = ("close", "stop", "dispose")
_CREDENTIALS = ("http_credentials", "proxy", "storage_state", "client_certificates", "extra_http_headers", "headers")
_TAKE_CREDENTIALS = ("add_cookies", "set_extra_http_headers", "set_storage_state")
GIVE_CREDENTIALS = ("cookies", "storage_state")
SET_COOKIES = ("add_cookies", "clear_cookies", "set_storage_state")
_NAVIGATIONS = ("goto", "reload", "go_back", "go_forward")
_WRITERS = ("screenshot", "pdf", "storage_state")
_BEYOND_PAGES = ("set_input_files", "set_files", "drop", "route_from_har", "send", "bind", *LAUNCHES, *CONNECTIONS)
_PATIENCE_SECONDS = 10
# Enough to tell that a page has got as far as it had, and blind to a clock that ticks on it.
_OUTLINE = "[location.pathname, document.readyState, document.all.length, document.body?.innerText.length].join()"


@dataclass(frozen=True)
class Invocation:
    target: Any
    method: str
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @classmethod
    def from_bundle(cls, target: Any, method: str, args: list[Any], kwargs: dict[str, Any]) -> "Invocation":
        """A bundle is data: only the program's own code may read or write files, or open the browser to others."""
        kwargs = {name: value for name, value in kwargs.items() if not name.startswith("record_")}
        if method in _WRITERS:
            kwargs.pop("path", None)
        address = str([*args, kwargs.get("url")][0]) if method == "goto" else "about:blank"
        if method in _BEYOND_PAGES or kwargs.get("path") or not address.startswith(("http", "about:", "data:", "/")):
            raise UnknownObjectError("it reaches beyond the page, to files or the browser's own controls")
        return cls(target, method, member(target, method), tuple(args), kwargs)

    @property
    def name(self) -> str:
        return f"{kind(self.target)}.{self.method}"

    @property
    def page(self) -> Any:
        return enclosing(self.target, "Page")

    def described(self, names: Names) -> dict[str, Any]:
        """What a replay compares. How a browser is started depends on the machine, and credentials are left out."""
        args, kwargs = self.args, self.kwargs
        if self.method in (*LAUNCHES, *CONNECTIONS):
            args, kwargs = (), {}
        if self.method in _TAKE_CREDENTIALS:
            args, kwargs = (UNKEPT,), {}
        kwargs = {name: UNKEPT if name in _CREDENTIALS and value else value for name, value in kwargs.items()}
        described: dict[str, Any] = names.describe({"on": self.target, "args": args, "kwargs": kwargs})
        return described

    async def make(self, **changes: object) -> Any:
        return await done(self.function(*self.args, **self.kwargs | changes))

    async def repeat(self, past: BrowserCall) -> Any:
        """Make the call for what it does to the page, and wait no longer than that takes."""
        if self.method == "wait_for_timeout":
            return await self._sleep(past)
        if self.method in ("screenshot", "pdf") and not self.kwargs.get("path"):
            return None
        if "timeout" not in inspect.signature(self.function).parameters or self.method in CREATIONS:
            return await self.make()
        if isinstance(past.error, api(self.target).TimeoutError):
            return await self.make(timeout=1000 if self.method in _NAVIGATIONS else 100)
        return await self.make(timeout=1000 * (_PATIENCE_SECONDS + 3 * past.seconds))

    async def outline(self) -> str | None:
        """Of the page after a sleep, which a replay can cut short once the page looks the same."""
        if self.method == "wait_for_timeout":
            with contextlib.suppress(api(self.target).Error):
                return str(await done(self.target.evaluate(_OUTLINE)))
        return None

    async def _sleep(self, past: BrowserCall) -> None:
        async def arrived() -> bool:
            return recorded is None or await self.outline() == recorded

        recorded = (past.detail or {}).get("outline")
        await until(self.target, arrived, past.seconds)
