"""Strands' session repositories, and the storage below its snapshots."""

import contextlib
import copy
from typing import Any

from strands import storage
from strands.session.session_manager import SessionManager
from strands.session.session_repository import SessionRepository
from strands.session.snapshot_session_manager import SnapshotSessionManager

from symrepl.adapter import Block, Shadow, StoreCall, within

_NOUNS = ("agent", "message", "multi_agent")


class Repository(Shadow):
    """Sessions, agents, teams and lists of messages."""

    base = SessionRepository
    writes = (
        *(f"{verb}_{noun}" for verb in ("create", "update") for noun in _NOUNS),
        "create_session",
        "delete_session",
    )
    methods = (*(f"read_{noun}" for noun in _NOUNS), "read_session", "list_messages", *writes)
    passes = tuple(vars(SessionManager))

    @staticmethod
    def _parts(call: StoreCall) -> tuple[str, tuple[str, ...], Any]:
        """The verb, the key, and the value if it is a write."""
        verb, _, noun = call.name.removesuffix("s").partition("_")
        given = [value for name, value in call.arguments.items() if name not in ("kwargs", "limit", "offset")]
        if noun == "message":
            return verb, (noun, *given[:2]), given[-1]
        if verb not in ("create", "update"):
            return verb, (noun, *given), None
        name = getattr(given[-1], "id" if noun == "multi_agent" else f"{noun}_id")
        return verb, (noun, *given[:-1], name), given[-1]

    def to_repeat(self, call: StoreCall) -> dict[str, Any] | None:
        return None if "multi_agent" in call.name else super().to_repeat(call)

    async def load(self, call: StoreCall) -> None:
        verb, key, _ = self._parts(call)
        if key[0] == "message":
            await self.fetch(key, lambda: call.ask("list_messages", *key[1:]))
        elif verb == "read":
            await self.fetch(key, lambda: call.on(call.store))
        else:
            self.written.update([key, ("message", *key[1:])] if call.name == "create_agent" else [key])

    async def answer(self, call: StoreCall) -> Any:
        verb, key, value = self._parts(call)
        if key[0] == "message":
            messages = {each.message_id: each for each in self.records.get(key, ())}
            if verb == "list":
                return copy.deepcopy(list(messages.values())[call.arguments["offset"] :][: call.arguments["limit"]])
            if verb == "read":
                return copy.deepcopy(messages.get(value))
            value = list((messages | {value.message_id: value}).values())
        elif verb == "read":
            return copy.deepcopy(self.records.get(key))
        elif verb == "delete":
            self.records = {other: kept for other, kept in self.records.items() if other[1] != key[1]}
            return None
        self.records[key] = value.serialize_state() if key[0] == "multi_agent" else copy.deepcopy(value)
        return value if key[0] == "session" else None


class Files(Shadow):
    """A storage's bytes."""

    base = storage.Storage
    writes = ("write", "delete")
    methods = ("read", "list", *writes)
    inert = ("search",)
    passes = ("namespace", "for_sandbox")

    async def load(self, call: StoreCall) -> None:
        key = next(iter(call.arguments.values()))
        if call.name == "list":

            async def others() -> list[str]:
                return [name for name in await call.on(call.store) if name not in self.written]

            await self.fetch(("list", str(key)), others)
        elif call.name == "read":
            await self.fetch(key, lambda: call.on(call.store))
        else:
            self.written.add(key)

    async def answer(self, call: StoreCall) -> Any:
        key, *data = call.arguments.values()
        if call.name == "list":
            own = {name for name in self.written if name.startswith(str(key)) and self.records[name] is not None}
            return sorted({*self.records["list", str(key)]} - self.written | own)
        if call.name == "read":
            return self.records[key]
        self.records[key] = data[0] if call.name == "write" else None
        return None


def _opening(*args: Any, **kwargs: Any) -> Block:
    """A storage has no base class."""
    for given in (*args[1:], *kwargs.values()):
        if isinstance(given, storage.Storage) and not type(given).__module__.startswith("strands."):
            Files.cover(type(given))
    return contextlib.nullcontext()


def install() -> None:
    Repository.cover()
    for kind in (storage.InMemoryStorage, storage.LocalFileStorage, storage.S3Storage):
        Files.cover(kind)
    within(SnapshotSessionManager, "__init__", _opening)
