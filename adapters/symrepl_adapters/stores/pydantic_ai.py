"""Pydantic AI's conversation stores."""

import functools
from typing import Any

from pydantic_ai.conversation_store import ConversationStore, InMemoryConversationStore

from symrepl.adapter import Shadow, StoreCall


class Conversations(Shadow):
    """The conversations of one store. Its other methods are built on these."""

    base = ConversationStore
    writes = ("write_record", "write_details", "delete_record")
    methods = ("read_record", "read_records", "read_history", "read_entry", *writes)

    def start(self) -> None:
        self._memory = InMemoryConversationStore()

    async def load(self, call: StoreCall) -> None:
        given = call.arguments
        if name := given["record"].conversation_id if "record" in given else given.get("conversation_id"):
            self.written.add(name)
            for record, entries in await self.original(name, functools.partial(_whole, call, name)):
                self._memory._records.update({name: record} if record else {})
                self._memory._entries.update({entry.id: entry for entry in entries})
        elif call.name == "read_records":
            for records in await self.original(given, lambda: call.on(call.store)):
                others = (record for record in records if record.conversation_id not in self.written)
                self._memory._records.update({record.conversation_id: record for record in others})

    async def answer(self, call: StoreCall) -> Any:
        return await call.on(self._memory)


async def _whole(call: StoreCall, name: str) -> tuple[Any, list[Any]]:
    record = await call.ask("read_record", name)
    heads = [record.head_id, *record.branches] if record else []
    return record, [entry for head in heads for entry in await call.ask("read_history", head)]


def install() -> None:
    Conversations.cover()
