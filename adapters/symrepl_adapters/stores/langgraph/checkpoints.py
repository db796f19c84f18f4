"""LangGraph's checkpointers."""

import functools
import itertools
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde import types

from symrepl.adapter import Shadow, StoreCall

HISTORY = "get_delta_channel_history"
_TIDYING = ("delete_for_runs", "copy_thread", "prune")
# Earlier versions have no transcripts.
_GROWTH: Any = getattr(types, "_TranscriptWrite", ())
_POINTER: Any = getattr(types, "_TranscriptRef", ())


def with_async(*names: str) -> tuple[str, ...]:
    return (*names, *(f"a{name}" for name in names))


def _thread(config: Any) -> tuple[str, str]:
    return config["configurable"]["thread_id"], config["configurable"].get("checkpoint_ns", "")


class Checkpoints(Shadow):
    """The threads of a checkpointer, each from the checkpoint at which the run found it."""

    base = BaseCheckpointSaver
    writes = with_async("put", "put_writes", "delete_thread", *_TIDYING)
    methods = (*with_async("get_tuple", "list", "get_transcript"), *writes)
    inert = with_async("setup")
    passes = (*with_async(HISTORY), "get_next_version", "with_allowlist")

    def to_repeat(self, call: StoreCall) -> None:
        """A graph's configuration holds the whole runtime."""

    def start(self) -> None:
        self._memory = InMemorySaver()

    async def load(self, call: StoreCall) -> None:
        self._memory.serde, prefix = call.store.serde, "a" * call.is_async
        given = (call.arguments.get("config") or {}).get("configurable") or call.arguments
        name, thread = call.name.removeprefix(prefix), given.get("thread_id")
        latest = {"thread_id": thread, "checkpoint_ns": given.get("checkpoint_ns", "")}
        wanted = [] if thread is None else [latest]
        if name == "get_tuple" and given.get("checkpoint_id") not in (None, *self.written):
            wanted.append(latest | {"checkpoint_id": given["checkpoint_id"]})
        for each in wanted:
            read = functools.partial(call.ask, f"{prefix}get_tuple", {"configurable": each})
            self._seed(await self.original(each, read))
        if name == "list":

            async def earlier() -> list[Any]:
                return [each for each in await call.on(call.store) if each.checkpoint["id"] not in self.written]

            for found in await self.original(("list", latest, *list(call.arguments.values())[1:]), earlier):
                self._seed(found)
        if name == "put":
            saved = call.arguments["checkpoint"]
            grown = [each for each in saved["channel_values"].values() if isinstance(each, _GROWTH)]
            self.written.update([saved["id"]], ((each.transcript_id, each.head) for each in grown))
        if name == "get_transcript":
            await self._load_transcript(call)

    def _seed(self, found: list[Any]) -> None:
        for saved in filter(None, found):
            if self._memory.get_tuple(saved.config) is None:
                first = saved.config | {"configurable": saved.config["configurable"] | {"checkpoint_id": None}}
                parent, values = saved.parent_config or first, saved.checkpoint["channel_values"]
                # `put` would check each pointer against a transcript, which is read only when the graph asks for it.
                pointers = {name: value for name, value in values.items() if isinstance(value, _POINTER)}
                others = {name: value for name, value in values.items() if name not in pointers}
                versions, (thread, space) = saved.checkpoint["channel_versions"], _thread(saved.config)
                self._memory.put(parent, saved.checkpoint | {"channel_values": others}, saved.metadata, versions)
                for name, pointer in pointers.items():
                    self._memory.blobs[thread, space, name, versions[name]] = self._memory.serde.dumps_typed(pointer)
                for task, writes in itertools.groupby(saved.pending_writes or (), lambda write: write[0]):
                    self._memory.put_writes(saved.config, [write[1:] for write in writes], task)

    async def _load_transcript(self, call: StoreCall) -> None:
        pointer = call.arguments["ref"]
        key = (*_thread(call.arguments["config"]), pointer.transcript_id)
        for found in (
            [] if pointer in self.written else await self.original((*key, pointer), lambda: call.on(call.store))
        ):
            self._memory.transcripts.setdefault(key, None)
            entries = self._memory.transcript_entries.setdefault(key, {})
            for each in found.entries if self._memory.transcripts[key] is None else ():
                entries.setdefault(each.seq, (each.message_id, self._memory.serde.dumps_typed(each.value)))
            self.records[pointer] = found.has_later_entries

    async def answer(self, call: StoreCall) -> Any:
        name = call.name.removeprefix("a" * call.is_async)
        result = None if name in _TIDYING else await call.on(self._memory, name)
        is_behind = name == "get_transcript" and self.records.get(call.arguments["ref"])
        return result._replace(has_later_entries=True) if result and is_behind else result
