"""Google ADK's session services."""

import functools
from collections.abc import Hashable
from typing import Any, ClassVar

from google.adk.sessions import BaseSessionService, InMemorySessionService

from symrepl.adapter import Shadow, StoreCall

_SHARED = ("app:", "user:")


class Sessions(Shadow):
    """The sessions of one service, with the state that they share."""

    base = BaseSessionService
    writes: ClassVar[tuple[str, ...]] = ("create_session", "delete_session", "append_event", "append_events")
    writes += ("create_session_sync", "delete_session_sync")
    methods = ("get_session", "list_sessions", "get_user_state", "get_session_sync", "list_sessions_sync", *writes)
    inert = ("flush", "flush_session", "prepare_tables")

    @classmethod
    def place(cls, store: Any) -> Hashable:
        return super().place(store._delegate if type(store).__name__ == "BufferedSessionService" else store)

    def start(self) -> None:
        self._memory = InMemorySessionService()
        self._touched: set[str] = set()
        self._created = 0

    async def load(self, call: StoreCall) -> None:
        given = call.arguments
        if session := given.get("session"):
            given = given | {"app_name": session.app_name, "user_id": session.user_id, "session_id": session.id}
        app, user, name = given["app_name"], given["user_id"], given.get("session_id")
        if name and name not in self._touched:
            get = "get_session" if call.is_async else "get_session_sync"
            read = functools.partial(call.ask, get, app_name=app, user_id=user, session_id=name)
            for found in filter(None, await self.original((app, user, name), read)):
                self._share(app, user, found.state)
                found.state = {key: value for key, value in found.state.items() if not key.startswith(_SHARED)}
                self._memory.sessions.setdefault(app, {}).setdefault(user, {})[name] = found
            self._touched.add(name)
        if call.name == "get_user_state":
            for state in await self.original((app, user), lambda: call.on(call.store)):
                self._share(app, user, {f"user:{key}": value for key, value in state.items()})
        if call.name.startswith("list_sessions"):
            await self.fetch(("list", app, user), lambda: call.on(call.store))
        self.written.update(given.get("state") or ())

    def _share(self, app: str, user: str, state: dict[str, Any]) -> None:
        scopes = {
            "app": self._memory.app_state.setdefault(app, {}),
            "user": self._memory.user_state.setdefault(app, {}).setdefault(user, {}),
        }
        for key in state.keys() - self.written:
            if key.startswith(_SHARED):
                scope, _, name = key.partition(":")
                scopes[scope].setdefault(name, state[key])

    async def observe(self, call: StoreCall, result: Any) -> None:
        if call.name.startswith("append_event"):
            for event in result if isinstance(result, list) else [result]:
                self.written.update(event.actions.state_delta)
        elif call.name.startswith("create_session"):
            shared = {key: value for key, value in result.state.items() if key not in self.written}
            self._touched.add(result.id)
            await self._next_created(result.id, shared)

    async def _next_created(self, name: str | None, shared: dict[str, Any]) -> Any:
        """A new session's id, and the shared state with which it began."""
        self._created += 1
        return await self.original(("created", self._created), lambda: (name, shared))

    def _holds(self, given: dict[str, Any]) -> bool:
        return given["session_id"] in self._memory.sessions.get(given["app_name"], {}).get(given["user_id"], {})

    async def answer(self, call: StoreCall) -> Any:
        given = call.arguments
        # The stand-in refuses to create one that exists, as the service did.
        if call.name.startswith("create_session") and not self._holds(given):
            ((name, shared),) = await self._next_created(None, {})
            app, user, name = given["app_name"], given["user_id"], given["session_id"] or name
            self._share(app, user, shared)
            created = await self._memory.create_session(
                app_name=app, user_id=user, state=given["state"], session_id=name
            )
            self._touched.add(created.id)
            return created
        result = await call.on(self._memory)
        if call.name.startswith("list_sessions"):
            others = self.records["list", given["app_name"], given["user_id"]].sessions
            result.sessions[:0] = [session for session in others if session.id not in self._touched]
        return result
