"""Carrying a run into the threads and tasks that it starts. Nothing else of the context is copied."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import wrapt

from symrepl._engine.gate import Scope
from symrepl._engine.scope import any_scope, current, entered, handed_over


def install() -> None:
    wrapt.wrap_function_wrapper(threading.Thread, "start", _start_thread)
    wrapt.wrap_function_wrapper(ThreadPoolExecutor, "submit", _submit)
    wrapt.wrap_function_wrapper(asyncio.BaseEventLoop, "create_task", _create_task)


def _label(work: object) -> str:
    return str(getattr(work, "__qualname__", type(work).__qualname__))


def _carried(scope: Scope, work: Callable[..., Any], label: str) -> Callable[..., Any]:
    branch = scope if scope.muted else scope.branch(label)

    def run(*args: Any, **kwargs: Any) -> Any:
        with handed_over(scope.lane, branch):
            return work(*args, **kwargs)

    return run


def _start_thread(start: Callable[..., None], thread: Any, args: Any, kwargs: Any) -> None:
    if scope := any_scope():
        thread.run = _carried(scope, thread.run, _label(getattr(thread, "_target", None) or thread))
    start(*args, **kwargs)


def _submit(submit: Callable[..., Any], pool: object, args: Any, kwargs: Any) -> Any:
    scope = any_scope()
    if scope is None or not args:
        return submit(*args, **kwargs)
    elsewhere = any(cls.__module__ == "concurrent.futures.interpreter" for cls in type(pool).__mro__)
    work = args[0] if elsewhere else _carried(scope, args[0], _label(args[0]))
    with entered(None):  # The pool's threads outlive this run, and serve others.
        return submit(work, *args[1:], **kwargs)


def _create_task(create_task: Callable[..., Any], loop: object, args: Any, kwargs: Any) -> Any:
    scope = current()
    if scope is None or not args:
        return create_task(*args, **kwargs)
    with entered(scope.branch(_label(args[0]))):
        return create_task(*args, **kwargs)
