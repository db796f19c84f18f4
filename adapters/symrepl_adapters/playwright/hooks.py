"""Wrapping the public classes of one of Playwright's APIs."""

import asyncio
import functools
import importlib
import inspect
import re
from collections.abc import Callable
from typing import Any

from symrepl.adapter import Original, in_run, muted, reading, recalled, remember, wrap
from symrepl.adapter.browser import Browsing, Observed, browsing
from symrepl_adapters.playwright import calls, outside
from symrepl_adapters.playwright.apis import api, aside, done, drive, is_aside, is_sync
from symrepl_adapters.playwright.calls import Invocation
from symrepl_adapters.playwright.network import Network, Use
from symrepl_adapters.playwright.references import UNKEPT, derive, enclosing
from symrepl_adapters.playwright.session import Session, earlier_browsers, rerun_session, session_of

# Requests, responses and downloads are left alone: what they hold comes from the traffic.
_CLASSES = """APIRequest APIRequestContext Browser BrowserContext BrowserType CDPSession Clock ElementHandle FileChooser
    Frame FrameLocator JSHandle Keyboard Locator Mouse Page Touchscreen WebStorage""".split()  # noqa: SIM905
_DERIVED = re.compile(r"APIRequestContext|Clock|FrameLocator|Keyboard|Locator|Mouse|Touchscreen|WebStorage")


def install(module: str) -> None:
    classes = importlib.import_module(module)
    # Only the async API tells which methods wait for the browser.
    reference = importlib.import_module("playwright.async_api._generated")
    for name in outside.SENDERS:
        wrap(classes.APIRequestContext, name, functools.partial(_send, name))
    for class_name in (name for name in _CLASSES if hasattr(classes, name)):
        cls = getattr(classes, class_name)
        for name in [name for name in vars(cls) if not name.startswith("_")]:
            if inspect.iscoroutinefunction(getattr(getattr(reference, class_name), name, None)):
                wrap(cls, name, functools.partial(_call, name))
            elif name.startswith("expect_"):
                wrap(cls, name, functools.partial(_expect, name))
            else:
                _wrap_if_deriving(cls, name)
    _wrap_property(classes.Page, "url", _address)
    _wrap_property(classes.Browser, "contexts", _listing)
    _wrap_property(classes.BrowserContext, "pages", _listing)
    wrap(classes.Page, "on", _listen)
    wrap(classes.Page, "once", _listen)
    wrap(classes.Route, "fetch", _fetch_for_route)
    wrap(classes.Route, "fulfill", lambda fulfill, _, args, kwargs: fulfill(*args, **outside.fulfilment(kwargs)))
    wrap(classes.WebSocketRoute, "connect_to_server", _connect_socket)
    starter = importlib.import_module(f"{module}._context_manager").PlaywrightContextManager
    if module.endswith(".sync_api"):
        wrap(starter, "__exit__", _stop)
    else:
        wrap(starter, "__aenter__", _start)
        wrap(starter, "__aexit__", _stop)


def _wrap_if_deriving(cls: type, name: str) -> None:
    member = vars(cls)[name]
    function = member.fget if isinstance(member, property) else member
    returned = getattr(function, "__annotations__", {}).get("return")
    if isinstance(returned, str) and _DERIVED.fullmatch(returned):
        if isinstance(member, property):
            _wrap_property(cls, name, lambda get, parent: _derived(get(), parent, name))
        else:
            wrap(
                cls,
                name,
                lambda get, parent, args, kwargs: _derived(get(*args, **kwargs), parent, (name, args, kwargs)),
            )


def _wrap_property(cls: type, name: str, wrapper: Callable[[Original, Any], Any]) -> None:
    original = vars(cls)[name]
    setattr(cls, name, property(lambda self: wrapper(lambda: original.fget(self), self), doc=original.__doc__))


def _derived(child: Any, parent: object, step: object) -> Any:
    derive(child, parent, step)
    return child


def _session() -> Session | None:
    """Handlers run whenever the browser's events come, so their calls are no part of the recorded sequence."""
    run = None if is_aside() else browsing()
    return session_of(run) if run else None


def _call(method: str, original: Original, target: Any, args: Any, kwargs: Any) -> Any:
    session, call = _session(), Invocation(target, method, original, args, kwargs)
    if session is not None:
        return drive(target, session.call(call))
    if Browsing.offline and not is_aside() and method in (*calls.LAUNCHES, *calls.CONNECTIONS, "goto"):
        return drive(target, _call_outside_run(call))
    return original(*args, **kwargs)


async def _call_outside_run(call: Invocation) -> Any:
    """A program that is imported for a replay may start its browser, but not go anywhere."""
    refusal = "symrepl refused {} outside the recorded function. Move it inside, and record again."
    with aside():
        if call.method == "goto":
            network = Network.of(enclosing(call.target, "Browser"))
            try:
                return await call.make()
            except api(call.target).Error:
                if network.refused and not network.uses:
                    raise ConnectionRefusedError(refusal.format(f"a visit to {network.refused}")) from None
                raise
        if what := calls.unfrozen(call.target, call.method):
            raise ConnectionRefusedError(refusal.format(what))
        started = await calls.launch(None, call.method, call.function, call.args, call.kwargs)
        earlier_browsers.append(enclosing(started, "Browser"))
        await Network.of(earlier_browsers[-1]).watch()
        return started


def _address(get: Callable[[], str], page: object) -> str:
    if (session := _session()) is None:
        return get()
    session.before_reading(page)
    return reading("page.url", get)


def _listing(get: Original, owner: object) -> Any:
    if (session := _session()) is None:
        return get()
    session.before_reading(owner)
    session.keepers.looked_up(found := get())
    return found


_PATIENCE_MILLISECONDS = 30_000
_CAME = ""


def _expect(method: str, original: Original, target: Any, args: Any, kwargs: Any) -> Any:
    """`expect_popup` and the like: whether the event came in time is a race, so it is recorded."""
    if is_aside() or not in_run():
        return original(*args, **kwargs)
    name, timeout_error = f"outcome of {method}", api(target).TimeoutError

    def note(event: asyncio.Future[Any]) -> None:
        error = None if event.cancelled() else event.exception()
        remember(name, str(error) if isinstance(error, timeout_error) else _CAME)

    recorded = recalled(name)
    if recorded == _CAME:
        given = kwargs.get("timeout")
        kwargs = kwargs | {"timeout": _PATIENCE_MILLISECONDS + (given if isinstance(given, int | float) else 0)}
    waiting = original(*args, **kwargs)
    if recorded:
        # After its first step: a task cancelled before that never awaits what it holds, and Python warns.
        target._loop.call_soon(waiting._event._future.cancel)
        waiting._event._future = target._loop.create_future()
        waiting._event._future.set_exception(timeout_error(recorded))
    if recorded is None:
        waiting._event._future.add_done_callback(note)
    else:
        remember(name, recorded)
    return waiting


def _listen(listen: Original, _: object, args: Any, kwargs: Any) -> Any:
    if (args[0] if args else kwargs.get("event")) == "dialog" and (session := _session()):
        session.keepers.listens()
    return listen(*args, **kwargs)


def _use(thing: object) -> Use | None:
    """Found from the browser, because a handler has no run of its own."""
    browser = enclosing(thing, "Browser")
    if browser is not None:
        return next((use for use in Network.of(browser).uses if not use.run.ended), None)
    return getattr(thing, "_symrepl_use", None)


def _send(method: str, send: Original, sender: Any, args: Any, kwargs: Any) -> Any:
    target = args[0] if args else kwargs.get("url_or_request")
    return _fetch(sender, sender, (method, target, kwargs), lambda: send(*args, **kwargs))


def _fetch_for_route(send: Original, route: Any, args: Any, kwargs: Any) -> Any:
    request = route.request
    context = api(route).BrowserContext(route._impl_obj._context)
    return _fetch(route, context, ("fetch", request, kwargs), lambda: send(*args, **kwargs))


def _fetch(sender: Any, owner: Any, request: tuple[str, Any, dict[str, Any]], send: Callable[[], Any]) -> Any:
    async def fetch(use: Use) -> Any:
        with aside():
            return await outside.fetch(use, sender, described, send)

    with aside():
        use = _use(owner)
    if use is None and not Browsing.offline:
        return send()
    described = outside.described(*request)
    if use is None:
        raise ConnectionRefusedError(f"symrepl refused {described.url}, which Playwright requested outside the run.")
    return drive(sender, fetch(use))


def _connect_socket(connect: Original, socket: Any, args: Any, kwargs: Any) -> Any:
    """For the user's own `route_web_socket`. Left unconnected, the socket is the mock that such a route makes."""
    session = rerun_session()
    if not Browsing.offline or (session and outside.socket_may_connect(session.browserless, socket.url)):
        return connect(*args, **kwargs)
    return type(socket)(socket._impl_obj._server)


async def _start(start: Original, _: object, args: Any, kwargs: Any) -> Any:
    with aside():  # Every handler's task descends from those begun here.
        return await start(*args, **kwargs)


def _stop(stop: Original, starter: Any, args: Any, kwargs: Any) -> Any:
    """Stopping closes every browser, which tells a tool that used its own from one that kept it."""

    async def nothing(_: object) -> Observed:
        return Observed(None)

    async def stopped() -> None:
        session = _session()
        with muted():
            await done(stop(*args, **kwargs))
        if session is not None and session.run.tool is not None:
            await session.run.call("Playwright.stop", {"on": UNKEPT}, nothing, blocking=is_sync(starter))

    return drive(starter, stopped())
