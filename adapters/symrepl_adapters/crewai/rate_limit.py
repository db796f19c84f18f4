"""`max_rpm` holds back only the model calls that are really sent."""

from collections.abc import Callable
from typing import Any

from crewai.utilities.rpm_controller import RPMController

from symrepl.adapter import HttpHead, HttpRequest, open_exchange, wrap

# Never sent. The gate tells an exchange whether it is live, and this one is no step.
_PERMIT = HttpRequest("GET", "crewai://max-rpm")


def install() -> None:
    wrap(RPMController, "check_or_wait", _check_or_wait)


def _check_or_wait(original: Callable[..., bool], limiter: Any, args: Any, kwargs: Any) -> bool:
    return True if limiter.max_rpm is not None and _replaying() else original(*args, **kwargs)


def _replaying() -> bool:
    exchange = open_exchange(_PERMIT)
    if exchange is None:
        return False
    if exchange.live:
        exchange.received(HttpHead(204))
        list(exchange.relay(iter(())))
    else:
        exchange.head()
        list(exchange.chunks())
    return not exchange.live
