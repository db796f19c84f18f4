"""LangGraph's long-term stores."""

import functools
import sys
from typing import Any

from langgraph.store.base import BaseStore, GetOp, PutOp, SearchOp
from langgraph.store.memory import InMemoryStore

from symrepl.adapter import Original, Shadow, StoreCall, recalled, remember
from symrepl_adapters.langchain import tool_run
from symrepl_adapters.stores.langgraph.checkpoints import with_async

VERBS = ("get", "search", "put", "delete", "list_namespaces")


class Items(Shadow):
    """A long-term store. A replay repeats each read; a fork finds the recorded items with its own changes."""

    base = BaseStore
    methods = ("batch", "abatch")
    inert = ("setup", "sweep_ttl")
    passes = (
        *(f"AsyncBatchedBaseStore.{name}" for name in with_async(*VERBS)),
        "start_ttl_sweeper",
        "stop_ttl_sweeper",
    )

    def changes(self, call: StoreCall) -> bool:
        return any(isinstance(op, PutOp) for op in _ops(call))

    def start(self) -> None:
        self._memory = InMemoryStore()

    async def load(self, call: StoreCall) -> None:
        for op in _ops(call):
            if isinstance(op, PutOp):
                await self._seed(op, functools.partial(self._read, call, GetOp(op.namespace, op.key, False)))
                self.written.add((op.namespace, op.key))
                if run := tool_run.get():
                    run.store_writes.append(op)

    async def observe(self, call: StoreCall, result: Any) -> None:
        for op, found in zip(call.arguments["ops"], result, strict=False):
            if not isinstance(op, PutOp):
                remember(self.name(tuple(op)), [found])

    async def answer(self, call: StoreCall) -> Any:
        ops = list(call.arguments["ops"])
        results = [
            None if isinstance(op, PutOp) else (recalled(self.name(tuple(op))) or [await self._find(call, op)])[0]
            for op in ops
        ]
        self._memory.batch(op for op in ops if isinstance(op, PutOp))
        await self.observe(call, results)
        return results

    async def _find(self, call: StoreCall, op: Any) -> Any:
        recorded = self.readings(self.name(tuple(op)))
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


def _ops(call: StoreCall) -> Any:
    """An iterator must be left for the store."""
    return call.arguments["ops"] if isinstance(call.arguments["ops"], list | tuple) else ()
