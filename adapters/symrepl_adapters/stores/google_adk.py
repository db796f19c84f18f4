"""Google ADK's session services."""

import functools
from collections.abc import Hashable
from typing import Any

from google.adk.sessions import BaseSessionService, InMemorySessionService

from symrepl.adapter import Shadow, StoreCall

_SHARED = ("app:", "user:")


class Sessions(Shadow):
    """The sessions of one service, with the state that they share."""

    methods = (
        *("create_session", "get_session", "list_sessions", "delete_session"),
        *("get_user_state", "append_event", "append_events"),
    )

    @staticmethod
    def place(store: Any) -> Hashable:
        # A program may open its file anew for each turn.
        file = str(getattr(store, "_db_connect_path", ""))
        return id(store) if not file or ":memory:" in file or "mode=memory" in file else file

    def start(self) -> None:
        self._memory = InMemorySessionService()
        self._touched: set[str] = set()
        self._created = 0
        self._listed: dict[object, list[Any]] = {}

    async def load(self, call: StoreCall) -> None:
        given = call.arguments
        if session := given.get("session"):
            given = given | {"app_name": session.app_name, "user_id": session.user_id, "session_id": session.id}
        app, user, name = given["app_name"], given["user_id"], given.get("session_id")
        if name and name not in self._touched:
            read = functools.partial(call.ask, "get_session", app_name=app, user_id=user, session_id=name)
            for found in filter(None, await self.original((app, user, name), read)):
                self._share(app, user, found.state)
                found.state = {key: value for key, value in found.state.items() if not key.startswith(_SHARED)}
                self._memory.sessions.setdefault(app, {}).setdefault(user, {})[name] = found
            self._touched.add(name)
        if call.name == "get_user_state":
            for state in await self.original((app, user), lambda: call.on(call.store)):
                self._share(app, user, {f"user:{key}": value for key, value in state.items()})
        if call.name == "list_sessions":
            for others in await self.original(("list", app, user), lambda: call.on(call.store)):
                self._listed[app, user] = others.sessions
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
        elif call.name == "create_session":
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
        if call.name == "create_session" and not self._holds(given):
            ((name, shared),) = await self._next_created(None, {})
            app, user, name = given["app_name"], given["user_id"], given["session_id"] or name
            self._share(app, user, shared)
            created = await self._memory.create_session(
                app_name=app, user_id=user, state=given["state"], session_id=name
            )
            self._touched.add(created.id)
            return created
        result = await call.on(self._memory)
        if call.name == "list_sessions":
            others = self._listed[given["app_name"], given["user_id"]]
            result.sessions[:0] = [session for session in others if session.id not in self._touched]
        return result


def install() -> None:
    Sessions.cover(BaseSessionService)
