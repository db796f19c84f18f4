"""symrepl's own recorded functions, such as a judge. Nothing else outside the user's project is ever started."""

import contextlib
import pkgutil
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from symrepl._bundle.reader import Bundle
from symrepl._bundle.records import Entry
from symrepl._bundle.values import NotRebuildableError, decode, encode

HOMES = {
    "judge": "symrepl._diagnose.judges:judge",
    "advise": "symrepl._repair.advice:advise",
    "insights": "symrepl._insights.analyst:consult",
    "context": "symrepl._context.analyst:consult",
    "resample": "symrepl._fork.single_call:ask",
}
"""Where each lives, by the name that bundles know it by. A function may move; its name stays."""

_NAMES_IN_0_2 = {
    "symrepl._diagnose.judges:judge": "judge",
    "symrepl._repair.advice:advise": "advise",
    "symrepl._insights.analyst:consult": "insights",
    "symrepl._context.consulting:consult": "context",
    "symrepl._experiment.resampling:ask": "resample",
}


def own_entry(name: str) -> Entry:
    """The entry under which to record the function that `HOMES` lists by this name."""
    return Entry(module="symrepl", function=name)


def own_function(entry: Entry) -> Callable[..., Any] | None:
    name = entry.function if entry.module == "symrepl" else _NAMES_IN_0_2.get(str(entry))
    return pkgutil.resolve_name(HOMES[name]) if name in HOMES else None


def with_todays_classes(bundle: Bundle) -> Bundle:
    """An own function's result as it would be stored today, when its classes may have moved or gained fields."""
    if bundle.finish is not None and own_function(bundle.header.entry):
        with contextlib.suppress(NotRebuildableError):
            return replace(bundle, finish=replace(bundle.finish, result=encode(decode(bundle.finish.result))))
    return bundle
