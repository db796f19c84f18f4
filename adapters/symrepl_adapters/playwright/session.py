"""One run's browsers: recording their calls, and bringing them back to where they were."""

import asyncio
import contextlib
import threading
import time
import weakref
from collections import deque
from concurrent.futures import Future
from typing import Any

from symrepl.adapter import muted, recalled, remember
from symrepl.adapter.browser import BrowserCall, Browsing, Observed, ServedTool
from symrepl_adapters.playwright import calls, outside
from symrepl_adapters.playwright.apis import api, aside, done, drive, is_sync, kind, until
from symrepl_adapters.playwright.calls import CREATIONS, ENDINGS, GIVE_CREDENTIALS, SET_COOKIES, Invocation
from symrepl_adapters.playwright.keepers import Keepers, why_not_repeatable
from symrepl_adapters.playwright.network import Network, Use
from symrepl_adapters.playwright.references import OBJECT, UNKEPT, Names, enclosing, holds_object

_ARRIVAL_SECONDS = 3.0
_AWAY_SECONDS = 0.05
_ON_PASSWORD = "typing a password"
_sessions: weakref.WeakKeyDictionary[Browsing, "Session"] = weakref.WeakKeyDictionary()
earlier_browsers: list[Any] = []
"""Those that a replay's process started before the run, as a program does on import."""


def session_of(run: Browsing) -> "Session":
    for ended in [each for each in list(_sessions) if each.ended]:
        _sessions.pop(ended, None)
    return _sessions.get(run) or _sessions.setdefault(run, Session(run))


def rerun_session() -> "Session | None":
    """For a handler, which has no run of its own. A process replays or forks only one."""
    return next((session for run, session in list(_sessions.items()) if not run.recording), None)


def tool_served(run: Browsing, tool: ServedTool) -> Future[None] | None:
    return session_of(run).owe(tool)


class Session:
    """One run's browsers, and the calls that are still to be repeated on them."""

    def __init__(self, run: Browsing) -> None:
        self.run = run
        self.names = Names()
        self.keepers = Keepers(run)
        self.browserless = Use(run, "none", None if run.live else run.prefix)
        """For requests that are sent without a browser."""
        self._uses: dict[Any, Use] = {}
        self._guarded: set[Any] = set()
        self._owed: deque[tuple[ServedTool, BrowserCall]] = deque()
        self._repaying = False
        self._lost: str | None = None
        """Why the browser is not as it was when recorded."""
        self._astray: dict[Any, str] = {}
        self._home: tuple[Any, int] | None = None
        self._returned = time.monotonic()
        self._earlier = 0

    async def call(self, call: Invocation) -> Any:
        """A call of the program's."""
        with aside():
            with muted():
                await self._prepare(call)
            if call.typed:
                await self._hide_password(call)
            results: list[Any] = []
            marks = self.keepers.marks(call)

            async def run(past: BrowserCall | None) -> Observed:
                with muted():
                    if past is None or not past.answered:
                        return await self._observe(call, results, marks, live=past is None)
                    results.append(await self._repeat(call, past, self.run.prefix))
                    if self._lost and holds_object(past.output) and results[0] is None:
                        self.run.stop(self._lost)
                    return Observed(None)

            try:
                await self.run.call(call.name, call.described(self.names), run, blocking=is_sync(call.target))
            finally:
                self._returned = time.monotonic()
            self.keepers.obtained(results[0])
            return results[0]

    def owe(self, tool: ServedTool) -> Future[None] | None:
        """Repeat a served tool's calls now if this thread can, and otherwise before the next call."""
        if self.run.forks and (reason := why_not_repeatable(tool, self.run.details)):
            self._lose(reason)
        self._owed += ((tool, call) for call in tool.calls)
        if self._home is None and earlier_browsers:
            self._home = (earlier_browsers[0], threading.main_thread().ident or 0)
        if self._home is None:
            self._owed.clear()
            return None
        browser, here = self._home[0], self._home[1] == threading.get_ident()
        if is_sync(browser):
            if here:
                drive(browser, self._repay())
        elif browser._loop.is_running() and (tool.awaited or not here):
            with muted():
                return asyncio.run_coroutine_threadsafe(self._repay(), browser._loop)
        return None

    def before_reading(self, thing: object) -> None:
        """A page's address and the lists of pages are read without a call, and must not be stale either."""
        if is_sync(thing):
            drive(thing, self._repay())
        if self.run.live:
            self._require_rebuilt()

    def _require_rebuilt(self) -> None:
        if reason := self._lost or next(iter(self._astray.values()), None):
            self.run.stop(reason)

    async def _prepare(self, call: Invocation) -> None:
        browser = enclosing(call.target, "Browser")
        if browser is not None and not self.names.of(browser):
            await self._adopt_earlier(browser)
        await self._repay()
        await self._track_cookies(call)
        away = time.monotonic() - self._returned
        # The sync API handles the browser's messages only during a call, so its requests have been kept waiting.
        if browser in self._uses and is_sync(browser) and away > _AWAY_SECONDS:
            await Network.of(browser).catch_up(away)

    async def _hide_password(self, call: Invocation) -> None:
        if (is_password := recalled(_ON_PASSWORD)) is None:
            with muted():
                is_password = await call.is_on_password(self.names)
        remember(_ON_PASSWORD, is_password)
        if is_password:
            self.run.hide({"password": call.typed})

    async def _track_cookies(self, call: Invocation) -> None:
        context = enclosing(call.target, "BrowserContext")
        if context is not None and (use := self._uses.get(context.browser)):
            await use.jars.track(str(self.names.path(context)), context)

    async def _observe(self, call: Invocation, results: list[Any], marks: dict[str, Any], live: bool) -> Observed:
        if live and not self.run.recording and call.method not in ENDINGS:
            await self._go_live()
        use, page = self._uses.get(enclosing(call.target, "Browser")), call.page
        detail = marks | {"answered": use and use.answered, "from": page and _place(page.url)}
        results.append(await self._start(call) if kind(call.target) == "BrowserType" else await call.make())
        output = (
            UNKEPT if call.method in GIVE_CREDENTIALS else self.names.christen(results[0], call.method in CREATIONS)
        )
        await self._take_in(call, results[0])
        detail |= {"to": page and _place(page.url), "outline": await call.outline()}
        return Observed(output, {key: value for key, value in detail.items() if value} or None)

    async def _go_live(self) -> None:
        self._require_rebuilt()
        for browser, use in list(self._uses.items()):
            if use.repeating is not None and browser.is_connected():
                await Network.of(browser).catch_up()
            use.repeating = None
        self.browserless.repeating = None

    async def _repeat(self, call: Invocation, past: BrowserCall, ticks: range) -> Any:
        """Returns the recorded result, with today's objects in it."""
        if self._lost and not holds_object(past.output) and call.method not in ENDINGS:
            return past.output
        self.browserless.repeating = ticks
        browser, detail = enclosing(call.target, "Browser"), past.detail or {}
        if browser in self._uses:
            self._uses[browser].repeating = ticks
            await Network.of(browser).reach(self._uses[browser], detail.get("answered", 0))
        if call.page is not None and "from" in detail:
            await self._arrive(call.page, detail["from"], detail.get("to"))
        try:
            real = await (self._start(call) if kind(call.target) == "BrowserType" else call.repeat(past))
            result = self.names.merge(past.output, real)
        except (api(call.target).Error, LookupError, OSError) as error:
            if past.error is None and kind(call.target) == "BrowserType":
                self.run.stop(f"the browser did not start ({_first_line(error)}); `symrepl doctor` checks Chromium")
            if past.error is None:
                self._lose(f"the page cannot be rebuilt, because {call.name} now fails ({_first_line(error)})")
            return None if holds_object(past.output) else past.output
        await self._take_in(call, real, ticks)
        return result

    async def _arrive(self, page: Any, *places: str | None) -> None:
        patience = 0 if page in self._astray else _ARRIVAL_SECONDS
        if await until(page, lambda: _place(page.url) in places, patience):
            self._astray.pop(page, None)
        else:
            self._astray[page] = f"the page cannot be rebuilt: it is at {_place(page.url)}, and was at {places[0]}"

    async def _repay(self) -> None:
        if self._repaying or not self._owed:
            return
        self._repaying = True
        try:
            with aside(), muted():
                while self._owed:
                    await self._repeat_for(*self._owed.popleft())
        finally:
            self._repaying = False

    async def _repeat_for(self, tool: ServedTool, past: BrowserCall) -> None:
        on, method = past.arguments["on"], past.name.partition(".")[2]
        root = on[OBJECT][0] if on[OBJECT] else None
        if root is not None and root.startswith("earlier-") and not self.names.knows(root):
            for browser in [each for each in earlier_browsers if not self.names.of(each)][:1]:
                await self._adopt_earlier(browser)
        # A browser that the tool started for itself is of no use to anyone else.
        if (root and not self.names.knows(root)) or method in ("wait_for_event", "stop") or self._home is None:
            return

        def there() -> bool:  # A popup or a frame may be on its way.
            with contextlib.suppress(IndexError):
                return self.names.resolve(on) is not None
            return False

        try:
            await until(self._home[0], there, 0 if self._lost else _ARRIVAL_SECONDS)
            target, arguments = self.names.resolve(on), self.names.resolve(past.arguments)
            call = Invocation.from_bundle(target, method, arguments["args"], arguments["kwargs"])
        except LookupError as error:
            if method not in ENDINGS:
                self._lose(
                    f"the page cannot be rebuilt, because {past.name} in the tool {tool.name} cannot be repeated "
                    f'({error}). Declare the tool with effect="state", so that it runs again'
                )
            return
        await self._track_cookies(call)
        await self._repeat(call, past, tool.ticks)

    def _lose(self, reason: str) -> None:
        self._lost = self._lost or reason
        if not self.run.forks:
            self.run.excuse(self._lost)

    async def _start(self, call: Invocation) -> Any:
        if what := calls.unfrozen(call.target, call.method):
            self.run.note(f"the traffic of {what} is not stored, so a replay refuses to start it")
            if not self.run.allows("network"):
                self.run.stop(f"symrepl cannot freeze {what}. Launch Chromium, or let it through with --allow network")
            return await call.make()
        if self.run.recording:
            return await call.make()
        return await calls.launch(self.run, call.method, call.function, call.args, call.kwargs)

    async def _take_in(self, call: Invocation, result: Any, ticks: range | None = None) -> None:
        """Keep up with the browser, context or cookies that a call made."""
        if call.method in SET_COOKIES and (use := self._uses.get(call.target.browser)):
            await use.jars.given(call.target)
        if call.name == "APIRequest.new_context":
            result._symrepl_use = self.browserless
        browser = enclosing(result, "Browser") if call.method in CREATIONS else None
        if browser is None:
            return
        if call.method in calls.LAUNCHES and not calls.unfrozen(call.target, call.method):
            if not self.names.of(browser):
                self.names.add(f"browser of {self.names.of(result)}", browser)
            await self._watch(browser, ticks)
        await self._guard(browser)

    async def _adopt_earlier(self, browser: Any) -> None:
        self.names.add(f"earlier-{self._earlier}", browser)
        self._earlier += 1
        for page in (page for context in browser.contexts for page in context.pages):
            self.keepers.belongs_to_program(page)
            if page.url.startswith("http"):
                self.run.note(f"{_place(page.url)} was opened before the run began, so a replay cannot rebuild it")
        if browser.browser_type.name == "chromium":
            await self._watch(browser, self.browserless.repeating)
            await self._guard(browser)

    async def _watch(self, browser: Any, ticks: range | None) -> None:
        if self._home is None or not self._home[0].is_connected() or self._home[0]._loop.is_closed():
            self._home = (browser, threading.get_ident())
        network = Network.of(browser)
        self._uses[browser] = Use(self.run, str(self.names.of(browser)), ticks)
        network.uses.append(self._uses[browser])
        await network.watch()

    async def _guard(self, browser: Any) -> None:
        for context in browser.contexts if browser in self._uses else ():
            if context not in self._guarded:
                self._guarded.add(context)
                await done(outside.guard_sockets(self._uses[browser], context))


def _place(url: str) -> str:
    """A query may hold the time, and a `data:` address a temporary path."""
    return url.partition("?")[0].partition("#")[0] if url.startswith("http") else url.partition(":")[0]


def _first_line(error: BaseException) -> str:
    return str(error).partition("\n")[0]
