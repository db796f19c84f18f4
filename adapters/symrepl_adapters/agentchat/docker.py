"""Docker: in a replay or fork, a container is started only if some code must really run."""

import asyncio
import functools
import secrets
import tempfile
from typing import Any
from weakref import WeakKeyDictionary

from autogen_ext import code_executors

from symrepl.adapter import Action, Answer, Original, aperform, freeze, in_run, muted, replaying, within, wrap


class _Owed:
    """A start that the program believes has happened."""

    def __init__(self, start: Original) -> None:
        self.start = start
        self.lock = asyncio.Lock()


_owed: WeakKeyDictionary[object, _Owed] = WeakKeyDictionary()


async def _start(original: Original, executor: Any, args: Any, kwargs: Any) -> None:
    if in_run() and executor._work_dir is None and executor._temp_dir is None:
        executor._temp_dir = tempfile.TemporaryDirectory()

    def owe(_: Answer | None = None) -> None:
        _owed[executor] = _Owed(functools.partial(original, *args, **kwargs))

    async def start() -> None:
        if replaying():  # Also after the anchor, where starting would remove the user's container of that name.
            owe()
        else:
            await original(*args, **kwargs)

    await aperform(Action("internal", "start a container", executor._image, restore=owe), start)


async def _restart(original: Original, executor: object, args: Any, kwargs: Any) -> None:
    if executor not in _owed:
        with muted():
            await original(*args, **kwargs)


async def _stop(original: Original, executor: Any, args: Any, kwargs: Any) -> None:
    if _owed.pop(executor, None) and executor._temp_dir is not None:
        executor._temp_dir.cleanup()
        executor._temp_dir = None
    with muted():
        await original(*args, **kwargs)


async def _execute(original: Original, executor: Any, args: Any, kwargs: Any) -> Any:
    if owed := _owed.get(executor):
        async with owed.lock:
            if executor in _owed:
                # A name that the user fixed may belong to a container that is at work.
                executor.container_name += f"-{secrets.token_hex(4)}"
                await owed.start()
                del _owed[executor]
    return await original(*args, **kwargs)


def install() -> None:
    freeze(code_executors, "_is_docker_available", lambda _: Action("internal", "look for Docker", None))
    executor = vars(code_executors)["DockerCommandLineCodeExecutor"]
    if executor is not None:  # None without the `docker` extra.
        # Starting removes any container of the same name, so trials must not draw the recorded one.
        within(executor, "__init__", lambda *_, **__: muted())
        wrap(executor, "start", _start)
        wrap(executor, "restart", _restart)
        wrap(executor, "stop", _stop)
        wrap(executor, "_execute_code_dont_check_setup", _execute)
