"""`max_rpm` holds back only the model calls that are really sent."""

import functools
from collections.abc import Callable
from typing import Any

from crewai.utilities.rpm_controller import RPMController

from symrepl.adapter import Action, perform
from symrepl_adapters.patching import wrap


def install() -> None:
    wrap(RPMController, "check_or_wait", _check_or_wait)


def _check_or_wait(original: Callable[..., bool], limiter: Any, args: Any, kwargs: Any) -> bool:
    """Every check is frozen, not only those that waited: which ones do depends on the clock."""
    check = functools.partial(original, *args, **kwargs)
    return check() if limiter.max_rpm is None else perform(Action("internal", "max_rpm", None), check)
