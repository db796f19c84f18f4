"""LangGraph's checkpointers and stores."""

import contextlib
import functools
import itertools
import sys
from collections.abc import AsyncGenerator, Generator, Hashable
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.base import BaseStore, GetOp, Item, PutOp, SearchItem, SearchOp
from langgraph.store.base.batch import AsyncBatchedBaseStore
from langgraph.store.memory import InMemoryStore

from symrepl.adapter import Original, Shadow, StoreCall, in_run, recalled, remember, replaying, storable, wrap
from symrepl_adapters.langchain import tool_run

_HISTORY = "get_delta_channel_history"
_ADDRESS = "_symrepl_address"
_TIDYING = ("delete_for_runs", "copy_thread", "prune")


def _with_async(*names: str) -> tuple[str, ...]:
    return (*names, *(f"a{name}" for name in names))


class Checkpoints(Shadow):
    """The threads of a checkpointer, each from the checkpoint at which the run found it."""

    methods = _with_async("get_tuple", "list", "put", "put_writes", "delete_thread", "get_transcript", *_TIDYING)

    @staticmethod
    def place(store: Any) -> Hashable:
        """A graph may work on a shallow copy of its checkpointer."""
        return vars(store).get(_ADDRESS) or id(getattr(store, "conn", getattr(store, "storage", store)))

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
            self.written.add(call.arguments["checkpoint"]["id"])

    def _seed(self, found: list[Any]) -> None:
        for saved in filter(None, found):
            if self._memory.get_tuple(saved.config) is None:
                first = saved.config | {"configurable": saved.config["configurable"] | {"checkpoint_id": None}}
                parent = saved.parent_config or first
                self._memory.put(parent, saved.checkpoint, saved.metadata, saved.checkpoint["channel_versions"])
                for task, writes in itertools.groupby(saved.pending_writes or (), lambda write: write[0]):
                    self._memory.put_writes(saved.config, [write[1:] for write in writes], task)

    async def answer(self, call: StoreCall) -> Any:
        name = call.name.removeprefix("a" * call.is_async)
        return None if name in _TIDYING else await call.on(self._memory, name)


class Items(Shadow):
    """A long-term store. A replay repeats each read; a fork finds the recorded items with its own changes."""

    methods = _with_async("batch")

    def start(self) -> None:
        self._memory = InMemoryStore()

    async def load(self, call: StoreCall) -> None:
        for op in call.arguments["ops"] if isinstance(call.arguments["ops"], list | tuple) else ():
            if isinstance(op, PutOp):
                await self._seed(op, functools.partial(self._read, call, GetOp(op.namespace, op.key, False)))
                self.written.add((op.namespace, op.key))
                if run := tool_run.get():
                    run.store_writes.append(op)

    async def observe(self, call: StoreCall, result: Any) -> None:
        for op, found in zip(call.arguments["ops"], result, strict=False):
            if not isinstance(op, PutOp):
                remember(self.name(op), [found])

    async def answer(self, call: StoreCall) -> Any:
        ops = list(call.arguments["ops"])
        results = [
            None if isinstance(op, PutOp) else (recalled(self.name(op)) or [await self._find(call, op)])[0]
            for op in ops
        ]
        self._memory.batch(op for op in ops if isinstance(op, PutOp))
        await self.observe(call, results)
        return results

    async def _find(self, call: StoreCall, op: Any) -> Any:
        recorded = self.readings(self.name(op))
        is_own = isinstance(op, GetOp) and (op.namespace, op.key) in self.written
        before = None if is_own else recorded[0][0] if recorded else await self._read(call, op)
        if isinstance(op, GetOp):
            await self._seed(op, lambda: before)
            return self._memory.batch([op])[0]
        if not isinstance(op, SearchOp):
            return sorted({*(before or ()), *self._memory.batch([op])[0]})  # type: ignore[misc]
        ranks = {(item.namespace, item.key): rank for rank, item in enumerate(before or ())}
        for item in before or ():
            await self._seed(item, functools.partial(lambda found: found, item))
        # Nothing is embedded here, so the fork's own items come first.
        items = self._memory.search(op.namespace_prefix, filter=op.filter, limit=sys.maxsize)
        found = [item for item in items if (item.namespace, item.key) in {*ranks, *self.written}]
        return sorted(found, key=lambda item: ranks.get((item.namespace, item.key), -1))[: op.limit]

    async def _seed(self, where: Any, read: Original) -> None:
        for item in filter(None, await self.original((where.namespace, where.key), read)):
            self._memory._data[item.namespace][item.key] = item

    async def _read(self, call: StoreCall, op: Any) -> Any:
        """Reading must not lengthen an item's life."""
        return (await call.ask(call.name, [op._replace(refresh_ttl=False) if "refresh_ttl" in op._fields else op]))[0]


def _as_the_base_does(base: type, name: str, original: Original, store: Any, args: Any, kwargs: Any) -> Any:
    return getattr(base, name)(store, *args, **kwargs) if in_run() or replaying() else original(*args, **kwargs)


def _history(name: str, original: Original, saver: Any, args: Any, kwargs: Any) -> Any:
    """The base class walks the checkpoints one by one, which a shadow sees."""
    if original.__func__ is vars(BaseCheckpointSaver)[name].__wrapped__:  # type: ignore[attr-defined]
        return original(*args, **kwargs)
    return _as_the_base_does(BaseCheckpointSaver, name, original, saver, args, kwargs)


def _from_address(original: Original, _: object, args: Any, kwargs: Any) -> Any:
    # A program may open its checkpointer anew for each turn, and a fork's turn must find the one before it.
    manager, given = original(*args, **kwargs), repr([*args, *kwargs.values()])
    address = {_ADDRESS: (hash(given),)}  # It may hold a password.

    @contextlib.contextmanager
    def opened() -> Generator[Any, None, None]:
        with manager as saver:
            vars(saver).update(address)
            yield saver

    @contextlib.asynccontextmanager
    async def aopened() -> AsyncGenerator[Any, None]:
        async with manager as saver:
            vars(saver).update(address)
            yield saver

    if not in_run() or ":memory:" in given or given == "['']":
        return manager
    if isinstance(manager, contextlib._AsyncGeneratorContextManager):
        return aopened()
    return opened() if isinstance(manager, contextlib._GeneratorContextManager) else manager


def install() -> None:
    Checkpoints.cover(BaseCheckpointSaver)
    wrap(BaseCheckpointSaver, "from_conn_string", _from_address, subclasses=True)
    Items.cover(BaseStore)
    storable(Item, SearchItem)
    for name in _with_async(_HISTORY):
        wrap(BaseCheckpointSaver, name, functools.partial(_history, name), subclasses=True)
    # These queue their calls for a task that may belong to no run.
    for name in ("aget", "asearch", "aput", "adelete", "alist_namespaces"):
        wrap(AsyncBatchedBaseStore, name, functools.partial(_as_the_base_does, BaseStore, name))
