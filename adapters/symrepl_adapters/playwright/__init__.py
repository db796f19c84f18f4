"""Playwright, sync and async: its calls, and what Chromium requests (docs/browser.md)."""

import functools

from symrepl.adapter import Adapter, when_imported
from symrepl.adapter.browser import Browsing
from symrepl_adapters.playwright import hooks, session

_APIS = ("playwright.sync_api", "playwright.async_api")


def _install() -> None:
    Browsing.rebuilders.append(session.tool_served)
    for api in _APIS:
        when_imported(api, functools.partial(hooks.install, api))


ADAPTER = Adapter(name="Playwright", distribution="playwright", tested=("1.66",), install=_install, preload=_APIS)
