"""A process that a tool or a check starts cannot see the scratch layer, so it is led to the copies themselves."""

import functools
import inspect
import os
import shlex
import subprocess
import sys
from collections.abc import Callable
from typing import Any

import wrapt

from symrepl._engine.containment import mounts
from symrepl._engine.containment.containment import Containment, containment_here, hook_everywhere
from symrepl._engine.containment.files import name_of
from symrepl._engine.containment.overlay import Overlay, is_within
from symrepl._engine.hooks.escapes import is_housekeeping, program_of
from symrepl._engine.scope import any_scope

_POSITIONAL = tuple(inspect.signature(subprocess.Popen).parameters)


@functools.cache
def install() -> None:
    wrapt.wrap_function_wrapper(subprocess.Popen, "__init__", _start)
    hook_everywhere([(os.system, _system)])


def _start(real: Callable[..., Any], _: object, args: Any, kwargs: Any) -> Any:
    containment = containment_here()
    if containment is None or is_housekeeping():
        return real(*args, **kwargs)
    kwargs = dict(zip(_POSITIONAL, args, strict=False)) | kwargs
    tops = _mounted(containment, kwargs.get("args"))
    command, folder = _in_view(containment, kwargs.pop("args"), kwargs.get("cwd"), tops)
    if not tops:
        return real(command, **kwargs | {"cwd": folder})
    with containment.working() as overlay:
        named = overlay.resolve(name_of(folder) or ".")
        enter, own = mounts.entering(overlay, tops, named), kwargs.get("preexec_fn")
        place = overlay.visible(named)

    def prepare() -> None:
        enter()
        if own is not None:
            own()

    return real(command, **kwargs | {"cwd": place, "preexec_fn": prepare})


def _mounted(containment: Containment, command: Any) -> list[str]:
    """The folders in which the process will find the copies of the declared state. If it cannot, it is refused."""
    if containment.closed:
        return []
    with containment.working() as overlay:
        tops = mounts.exchanged(overlay)
        is_shown = not tops or (mounts.are_possible() and not any(is_within(overlay.root, top) for top in tops))
    if containment.has_stores or not is_shown:
        containment.require_trust(f"the process {program_of(command)}")
    return tops if is_shown else []


def _system(containment: Containment, real: Callable[..., Any], command: Any) -> Any:
    if _mounted(containment, command):
        status = subprocess.call(command, shell=True)
        return -status if status < 0 else status << 8
    command, folder = _in_view(containment, command, None, [])
    return real(f"cd {shlex.quote(folder)} || exit; {command}" if folder and sys.platform != "win32" else command)


def _in_view(containment: Containment, command: Any, given: Any, mounted: list[str]) -> tuple[Any, Any]:
    """The command and its working folder.

    A `state` tool's process works in a copy of that folder. So does any other, where the run has changed the folder,
    unless its tool was allowed to act on the real one.
    """
    scope, reach = any_scope(), containment.reach()
    if scope is None or not (scope.within or scope.muted) or containment.closed:
        return command, given  # The guard refuses it, or the user has allowed it.
    with containment.working() as overlay:
        folder = overlay.resolve(name_of(given) or ".")
        is_new = overlay.visible(folder) != folder
        is_state = reach == "scratch" and not scope.muted
        is_adapters = scope.muted and bool(scope.gate.run_id)
        is_copied = is_new or is_state or (reach != "real" and not is_adapters and overlay.is_changed(folder))
        is_copied = is_copied and not any(is_within(folder, top) for top in mounted)
        if is_copied and os.path.isdir(overlay.visible(folder)):
            given = overlay.whole(folder, with_installed=False)
        seen = functools.partial(_word, overlay, folder, is_copied, mounted)
        if isinstance(command, list | tuple):
            return [seen(word) for word in command], given
        if isinstance(command, str):
            return " ".join(map(seen, command.split(" "))), given
        return command, given


def _word(overlay: Overlay, folder: str, is_copied: bool, mounted: list[str], word: Any) -> Any:
    """A word that names a file becomes the path at which the process finds that file."""
    name = name_of(word)
    if not name or not name.isprintable() or not ({os.sep, "."} & set(name)):
        return word
    path = overlay.resolve(os.path.join(folder, name))
    if not is_copied and any(is_within(path, top) for top in mounted):
        return word
    place = overlay.visible(path)
    if is_copied and not os.path.isabs(name):  # Installed packages, as in `.venv/bin/python`, are not copied.
        is_left_out = os.path.lexists(os.path.join(folder, name)) and not overlay.is_changed(
            overlay.resolve(os.path.join(folder, name), follow=False)
        )
        return os.path.join(folder, name) if is_left_out and place == path and os.sep in name else word
    if is_copied and path == folder:
        return overlay.writable(folder)
    return place if place != path else word
