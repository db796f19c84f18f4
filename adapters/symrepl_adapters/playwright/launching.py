"""Starting a browser for a replay or fork: cut off where it can be, and away from the user's own profile."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from symrepl.adapter.browser import Browsing
from symrepl_adapters.playwright.driving import done

LAUNCHES = ("launch", "launch_persistent_context")
CONNECTIONS = ("connect", "connect_over_cdp")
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
