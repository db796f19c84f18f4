"""The cookies that sites set. Chromium hides `Set-Cookie` from interception, so they are read from the contexts.

Responses overlap, and a replay need not ask for all of them. So each carries every change so far, with a version.
What a context began with, or the program put in, is not stored.
"""

import contextlib
import json
import time
from dataclasses import dataclass, field
from typing import Any

from symrepl_adapters.playwright.apis import api, done

Cookies = dict[str, dict[str, Any]]
_DELETED = 1
"""As the time of expiry."""


@dataclass
class _Jar:
    """One context's cookies: those that it was given, and the changes since."""

    context: Any
    given: Cookies
    changes: Cookies = field(default_factory=dict)

    async def read(self) -> Cookies:
        cookies = await done(self.context.cookies())
        return {
            " ".join(each.get(key, "") for key in ("domain", "path", "name", "partitionKey")): each for each in cookies
        }


class Jars:
    """The cookies of all of one browser's contexts."""

    def __init__(self) -> None:
        self._jars: dict[str, _Jar] = {}
        self._version = 0

    async def track(self, name: str, context: Any) -> None:
        if all(jar.context is not context for jar in self._jars.values()):
            jar = self._jars[name] = _Jar(context, {})
            with contextlib.suppress(api(context).Error):
                jar.given = await jar.read()

    async def given(self, context: Any) -> None:
        """The program has set or cleared cookies itself."""
        for jar in [jar for jar in self._jars.values() if jar.context is context]:
            jar.given = await jar.read()
            jar.changes = {key: cookie for key, cookie in jar.changes.items() if jar.given.get(key) == cookie}

    async def changes(self) -> str | None:
        """As one text, which a bundle stores once however many responses carry it."""
        for name, jar in list(self._jars.items()):
            try:
                now = await jar.read()
            except api(jar.context).Error:  # It was closed.
                self._jars.pop(name, None)
                continue
            known = jar.given | jar.changes
            now = {key: cookie | {"value": "", "expires": _DELETED} for key, cookie in known.items()} | now
            if changed := {key: cookie for key, cookie in now.items() if known.get(key) != cookie}:
                jar.changes |= changed
                self._version += 1
        changes = {name: jar.changes for name, jar in self._jars.items() if jar.changes}
        return json.dumps([self._version, changes]) if changes else None

    async def restore(self, stored: str | None) -> None:
        version, changes = json.loads(stored or "[0, {}]")
        if version <= self._version:
            return
        self._version = version
        for name in changes.keys() & self._jars.keys():
            jar = self._jars[name]
            fresh = [_unexpired(cookie) for key, cookie in changes[name].items() if jar.changes.get(key) != cookie]
            jar.changes |= changes[name]
            with contextlib.suppress(api(jar.context).Error):
                await done(jar.context.add_cookies(fresh))


def _unexpired(cookie: dict[str, Any]) -> dict[str, Any]:
    """It was good when recorded, however long ago that is."""
    return cookie | {"expires": -1} if _DELETED < cookie["expires"] < time.time() else cookie
