"""Calls on Playwright's objects, and how each is made again: a launch cut off, and away from the user's profile."""

import contextlib
import inspect
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from symrepl.adapter.browser import BrowserCall, Browsing
from symrepl_adapters.playwright.apis import api, done, kind, until
from symrepl_adapters.playwright.references import UNKEPT, Names, UnknownObjectError, enclosing, member

LAUNCHES = ("launch", "launch_persistent_context")
CONNECTIONS = ("connect", "connect_over_cdp")
CREATIONS = (*LAUNCHES, *CONNECTIONS, "new_context", "new_page")
ENDINGS = ("close", "stop", "dispose")
_CREDENTIALS = ("http_credentials", "proxy", "storage_state", "client_certificates", "extra_http_headers", "headers")
_TAKE_CREDENTIALS = ("add_cookies", "set_extra_http_headers", "set_storage_state")
GIVE_CREDENTIALS = ("cookies", "storage_state")
SET_COOKIES = ("add_cookies", "clear_cookies", "set_storage_state")
_NAVIGATIONS = ("goto", "reload", "go_back", "go_forward")
_WRITERS = ("screenshot", "pdf", "storage_state")
_BEYOND_PAGES = ("set_input_files", "set_files", "drop", "route_from_har", "send", "bind", *LAUNCHES, *CONNECTIONS)
_TYPISTS = ("fill", "type", "press_sequentially", "insert_text")
_IS_PASSWORD = "fields => [fields].flat().some(field => field.type === 'password')"
_PATIENCE_SECONDS = 10
# Enough to tell that a page has got as far as it had, and blind to a clock that ticks on it.
_OUTLINE = "[location.pathname, document.readyState, document.all.length, document.body?.innerText.length].join()"


# Closes what passes no interception too, such as a connection opened ahead of need. A fork must be able to go live.
_NO_HOSTS = "--host-resolver-rules=MAP * ~NOTFOUND"
_LEFT_BEHIND = shutil.ignore_patterns("Singleton*", "*Cache")


def unfrozen(browser_type: Any, method: str) -> str | None:
    """What kind of browser this starts, if it is one whose traffic symrepl cannot see."""
    if method in CONNECTIONS:
        return f"a browser reached through {method}"
    return None if browser_type.name == "chromium" else f"a {browser_type.name} browser"


async def launch(run: Browsing | None, method: str, start: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    if run is not None and not run.forks:
        kwargs = kwargs | {"args": [*(kwargs.get("args") or ()), _NO_HOSTS]}
    if method == "launch":
        return await done(start(*args, **kwargs))
    kwargs = dict(kwargs)
    profile, copy = args[0] if args else kwargs.pop("user_data_dir"), tempfile.mkdtemp(prefix="symrepl-profile-")
    try:
        if profile and Path(profile).is_dir():
            shutil.copytree(profile, copy, symlinks=True, ignore=_LEFT_BEHIND, dirs_exist_ok=True)
        context = await done(start(copy, **kwargs))
    except BaseException:  # The copy holds the user's cookies.
        shutil.rmtree(copy, ignore_errors=True)
        raise
    context.browser.on("disconnected", lambda _: shutil.rmtree(copy, ignore_errors=True))
    return context


@dataclass(frozen=True)
class Invocation:
    """One call of a method, with its arguments."""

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

    @property
    def typed(self) -> str | None:
        """The text that this call types into a field."""
        texts = (*self.args, self.kwargs.get("value"), self.kwargs.get("text")) if self.method in _TYPISTS else ()
        return next((text for text in reversed(texts) if isinstance(text, str)), None)

    async def is_on_password(self, names: Names) -> bool:
        """This does not wait for a field that has not appeared yet, so the words that describe it count too."""
        field, form = self.target, kind(self.target)
        selector = [*self.args, self.kwargs.get("selector")][0] if form in ("Page", "Frame") else None
        if "passw" in str([selector, names.path(field)]).lower():
            return True
        if selector or form == "Keyboard":
            field = field.locator(selector) if selector else self.page.locator(":focus")
        with contextlib.suppress(api(field).Error):
            return bool(await done((field.evaluate if form == "ElementHandle" else field.evaluate_all)(_IS_PASSWORD)))
        return False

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
