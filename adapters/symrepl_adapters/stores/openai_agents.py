"""The OpenAI Agents SDK's sessions."""

import copy
import functools
from collections.abc import Hashable
from typing import Any

from agents.memory.session import SessionABC

from symrepl.adapter import Original, Shadow, StoreCall, recalled, remember, wrap

_COMPACTED = "a compacted session"


class Sessions(Shadow):
    """The items of one session."""

    methods = ("get_items", "add_items", "pop_item", "clear_session", "run_compaction")

    @staticmethod
    def place(store: Any) -> Hashable:
        """A program may open its session anew for each turn."""
        file = str(getattr(store, "db_path", ":memory:"))
        return id(store) if file == ":memory:" else (file, store.session_id)

    def start(self) -> None:
        self._items: list[Any] = []

    async def load(self, call: StoreCall) -> None:
        # One that the provider keeps has no id until it is first used.
        key = vars(call.store).get("session_id")
        for items in await self.original(key, lambda: call.ask("get_items")):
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
                self._items += copy.deepcopy(call.arguments["items"])
            case "pop_item":
                return self._items.pop() if self._items else None
            case "clear_session":
                self._items = []
            case "run_compaction":  # A fork goes on with all its items.
                self._items = recalled(_COMPACTED) or self._items
                remember(_COMPACTED, self._items)
        return None


def _keep_pop_known(kind: Any) -> None:
    # `EncryptedSession` checks its key before a pop only if `pop_item` is the very function that the class marked.
    # Otherwise a wrong key empties the session. A wrapper is a new object at each access, and a plain function is not.
    covered: Any = vars(kind).get("pop_item")
    if hasattr(covered, "__wrapped__") and covered.__wrapped__ is vars(kind).get("_validatable_pop"):

        @functools.wraps(covered.__wrapped__)
        async def pop_item(session: object, /, *args: Any, **kwargs: Any) -> Any:
            return await covered.__get__(session, type(session))(*args, **kwargs)

        vars(pop_item)["_self_shadow"] = Sessions  # It is covered already.
        kind.pop_item = kind._validatable_pop = pop_item
    for subclass in kind.__subclasses__():
        _keep_pop_known(subclass)


def _subclassed(original: Original, kind: type, args: Any, kwargs: Any) -> None:
    original(*args, **kwargs)
    _keep_pop_known(kind)


def install() -> None:
    Sessions.cover(SessionABC)
    _keep_pop_known(SessionABC)
    wrap(SessionABC, "__init_subclass__", _subclassed)
