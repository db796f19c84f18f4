"""Carrying a run, and nothing else of the context, into its threads and tasks; and counting their timeouts."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import wrapt

from symrepl._engine.gate import Scope
from symrepl._engine.hooks.stack import frames, is_own
from symrepl._engine.scope import any_scope, current, entered, handed_over

_ON_TIMEOUT = ("_on_timeout", "_handle_timeout", "_release_waiter")
"""The timers of asyncio's `timeout`, `wait_for`, `wait` and `as_completed`."""


def install() -> None:
    wrapt.wrap_function_wrapper(threading.Thread, "start", _start_thread)
    wrapt.wrap_function_wrapper(ThreadPoolExecutor, "submit", _submit)
    wrapt.wrap_function_wrapper(asyncio.BaseEventLoop, "create_task", _create_task)
    # Futures, queues and events all wait on a condition.
    wrapt.wrap_function_wrapper(threading.Condition, "wait", _wait)
    wrapt.wrap_function_wrapper(threading.Thread, "join", _join)
    wrapt.wrap_function_wrapper(asyncio.BaseEventLoop, "call_at", _call_at)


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


def _wait(wait: Callable[..., bool], condition: object, args: Any, kwargs: Any) -> bool:
    if not (woken := wait(*args, **kwargs)):
        _count_timeout()
    return woken


def _join(join: Callable[..., None], thread: threading.Thread, args: Any, kwargs: Any) -> None:
    join(*args, **kwargs)
    if thread.is_alive():
        _count_timeout()


def _count_timeout() -> None:
    """Not where a library's background thread ticks: a replay holds answers back until each timeout has come again."""
    if scope := current():
        callers = (frame.f_globals for frame in frames())
        names = next((each for each in callers if each.get("__name__") not in (__name__, "threading", "queue")), {})
        if is_own(names) or str(names.get("__name__")).startswith("concurrent."):
            scope.gate.timeouts += 1


def _call_at(call_at: Callable[..., Any], loop: object, args: Any, kwargs: Any) -> Any:
    scope = current() if len(args) > 1 and getattr(args[1], "__name__", None) in _ON_TIMEOUT else None
    if scope is None:
        return call_at(*args, **kwargs)

    def expire(*given: Any) -> None:
        scope.gate.timeouts += 1
        args[1](*given)

    return call_at(args[0], expire, *args[2:], **kwargs)
