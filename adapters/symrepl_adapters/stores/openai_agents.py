"""The OpenAI Agents SDK's sessions."""

import asyncio
import copy
import functools
import inspect
import sys
from collections.abc import Hashable
from typing import Any

from agents.memory import OpenAIResponsesCompactionSession
from agents.memory.session import SessionABC

from symrepl.adapter import Original, Shadow, StoreCall, in_run, recalled, remember, wrap

_COMPACTED = "a compacted session"


class Sessions(Shadow):
    """The items of one session."""

    base = SessionABC
    writes = ("add_items", "pop_item", "clear_session", "run_compaction")
    methods = ("get_items", *writes)
    inert = ("ping", "store_run_usage", "get_session_usage", "get_turn_usage")

    @classmethod
    def place(cls, store: Any) -> Hashable:
        held = vars(store)
        if isinstance(store, OpenAIResponsesCompactionSession):
            return cls.place(store.underlying_session)
        # One that the provider keeps has no id until it is first used.
        return super().place(store), held.get("session_id", held.get("_session_id", "")) or id(store)

    @staticmethod
    def view(store: Any) -> Hashable:
        inner = store.underlying_session if isinstance(store, OpenAIResponsesCompactionSession) else store
        return getattr(inner, "_current_branch_id", None)

    def knows(self, call: StoreCall) -> bool:
        return super().knows(call) and call.arguments.get("branch_id") is None

    def to_repeat(self, call: StoreCall) -> dict[str, Any] | None:
        given = {"items": _items(call)} if call.name == "add_items" else {}
        return None if call.name == "run_compaction" else given

    def start(self) -> None:
        self._items: list[Any] = []

    async def load(self, call: StoreCall) -> None:
        for items in await self.original(vars(call.store).get("session_id"), lambda: call.ask("get_items")):
            self._items = items

    async def observe(self, call: StoreCall, result: Any) -> None:
        if call.name == "run_compaction":
            remember(_COMPACTED, await call.ask("get_items"))

    async def answer(self, call: StoreCall) -> Any:
        match call.name:
            case "get_items":
                limit = call.arguments.get("limit")
                if limit is None:
                    limit = getattr(getattr(call.store, "session_settings", None), "limit", None)
                return copy.deepcopy(self._items if limit is None else self._items[max(len(self._items) - limit, 0) :])
            case "add_items":
                self._items += copy.deepcopy(_items(call))
            case "pop_item":
                return self._items.pop() if self._items else None
            case "clear_session":
                self._items = []
            case "run_compaction":  # A fork goes on with all its items.
                self._items = recalled(_COMPACTED) or self._items
                remember(_COMPACTED, self._items)
        return None


def _items(call: StoreCall) -> Any:
    return next(iter(call.arguments.values()))


def _cover_unrelated() -> None:
    """A session need not have a base class."""
    _search_classes(len(sys.modules), len(object.__subclasses__()))


@functools.lru_cache(maxsize=1)
def _search_classes(*sizes: int) -> None:
    """The search is slow, so it is made again only where the program's `sizes` have changed."""
    left, seen = [object], set[int]()
    while left:
        fresh = [each for each in type.__subclasses__(left.pop()) if id(each) not in seen]
        seen.update(map(id, fresh))
        left += fresh
        for kind in (each for each in fresh if "clear_session" in vars(each) and not vars(each).get("_is_protocol")):
            if SessionABC not in kind.__mro__ and all(hasattr(kind, name) for name in SessionABC.__abstractmethods__):
                Sessions.cover(kind)


def _starting(run: Original, _: object, args: Any, kwargs: Any) -> Any:
    """No session does anything before an event loop starts."""
    _cover_unrelated()
    frame = getattr(args[0], "cr_frame", None) if args else None
    if frame is not None and in_run() and frame.f_code.co_name in SessionABC.__abstractmethods__:
        # As in `asyncio.run(session.clear_session())`, where the call came before its class was covered.
        names, _, more, given = inspect.getargvalues(frame)
        method = getattr(given[names[0]], frame.f_code.co_name, None) if names else None
        if method is not None and getattr(method, "__code__", None) is frame.f_code:
            anew = method(**{name: given[name] for name in names[1:]}, **given.get(more or "", {}))
            args[0].close()
            args = (anew, *args[1:])
    return run(*args, **kwargs)


def install() -> None:
    Sessions.cover()
    _cover_unrelated()
    wrap(asyncio.Runner, "run", _starting)
    wrap(asyncio.BaseEventLoop, "run_until_complete", _starting)
