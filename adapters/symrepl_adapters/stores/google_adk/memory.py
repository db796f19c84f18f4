"""Google ADK's memory services."""

from typing import Any

from google.adk.events import Event
from google.adk.memory import BaseMemoryService, InMemoryMemoryService

from symrepl.adapter import Shadow, StoreCall, remember

_ADDED = "events added to memory"


class Memories(Shadow):
    """A memory service. A fork finds what the recorded run did not add itself, and its own memories by their words."""

    base = BaseMemoryService
    writes = ("add_session_to_memory", "add_events_to_memory", "add_memory", "delete_memory")
    exact = ("search_memory",)
    methods = (*exact, *writes)

    def start(self) -> None:
        self._memory = InMemoryMemoryService()

    async def load(self, call: StoreCall) -> None:
        if call.name in self.writes:
            events = _events(call)
            self.written.update(filter(None, [call.arguments.get("memory_id"), *map(_text, events)]))
            remember(_ADDED, [each.id for each in events])

    async def observe(self, call: StoreCall, result: Any) -> None:
        if call.name == "search_memory":
            await self.fetch(tuple(call.arguments.values()), lambda: self._others(result.memories))

    def _others(self, found: list[Any]) -> list[Any]:
        return [each for each in found if not {each.id, _text(each)} & self.written]

    async def answer(self, call: StoreCall) -> Any:
        given = call.arguments
        if call.name == "add_memory":
            return await self._memory.add_events_to_memory(
                app_name=given["app_name"], user_id=given["user_id"], events=_events(call)
            )
        result = await call.on(self._memory)
        if call.name == "search_memory":

            async def today() -> list[Any]:
                added = {name for names in self.readings(_ADDED) for name in names}
                return [each for each in (await call.on(call.store)).memories if each.id not in added]

            await self.fetch(key := tuple(given.values()), today)
            result.memories += self._others(self.records[key])
        return result


def _events(call: StoreCall) -> list[Any]:
    given = call.arguments
    entries = [
        Event(id=each.id or "-", author=each.author or "user", content=each.content, timestamp=0)
        for each in given.get("memories", ())
    ]
    return [*entries, *given.get("events", ()), *getattr(given.get("session"), "events", ())]


def _text(entry: Any) -> str:
    parts = (entry.content and entry.content.parts) or ()
    return " ".join(part.text for part in parts if part.text and not part.thought)
