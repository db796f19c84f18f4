"""A process that a tool or a check starts cannot see the scratch layer, so it is led to the copies themselves."""

import functools
import os
import shlex
import subprocess
import sys
from collections.abc import Callable
from typing import Any

import wrapt

from symrepl._engine.containment.containment import Containment, containment_here, hook_everywhere
from symrepl._engine.containment.files import name_of
from symrepl._engine.containment.overlay import Overlay
from symrepl._engine.hooks.escapes import is_housekeeping
from symrepl._engine.scope import any_scope


@functools.cache
def install() -> None:
    wrapt.wrap_function_wrapper(subprocess.Popen, "__init__", _start)
    hook_everywhere([(os.system, _system)])


def _start(real: Callable[..., Any], _: object, args: Any, kwargs: Any) -> Any:
    containment = containment_here()
    if containment is None or len(args) > 1 or is_housekeeping():
        return real(*args, **kwargs)
    command, folder = _in_view(containment, args[0] if args else kwargs.pop("args"), kwargs.get("cwd"))
    return real(command, **kwargs | {"cwd": folder})


def _system(containment: Containment, real: Callable[..., Any], command: Any) -> Any:
    command, folder = _in_view(containment, command, None)
    return real(f"cd {shlex.quote(folder)} || exit; {command}" if folder and sys.platform != "win32" else command)


def _in_view(containment: Containment, command: Any, given: Any) -> tuple[Any, Any]:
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
        if is_copied and os.path.isdir(overlay.visible(folder)):
            given = overlay.whole(folder, with_installed=False)
        seen = functools.partial(_word, overlay, folder, is_copied)
        if isinstance(command, list | tuple):
            return [seen(word) for word in command], given
        if isinstance(command, str):
            return " ".join(map(seen, command.split(" "))), given
        return command, given


def _word(overlay: Overlay, folder: str, is_copied: bool, word: Any) -> Any:
    """A word that names a file becomes the path at which the process finds that file."""
    name = name_of(word)
    if not name or not name.isprintable() or not ({os.sep, "."} & set(name)):
        return word
    path = overlay.resolve(os.path.join(folder, name))
    place = overlay.visible(path)
    if is_copied and not os.path.isabs(name):  # Installed packages, as in `.venv/bin/python`, are not copied.
        is_left_out = os.path.lexists(os.path.join(folder, name)) and not overlay.is_changed(
            overlay.resolve(os.path.join(folder, name), follow=False)
        )
        return os.path.join(folder, name) if is_left_out and place == path and os.sep in name else word
    if is_copied and path == folder:
        return overlay.writable(folder)
    return place if place != path else word
