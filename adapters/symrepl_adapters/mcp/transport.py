"""Connections to MCP servers. In a replay or fork, a server is started only when a request must really reach it."""

import asyncio
import contextlib
import functools
import importlib
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Any

import anyio

from symrepl.adapter import Original, in_run, in_tool, muted, per_run, recording, wrap
from symrepl_adapters.mcp.catalogue import GREETINGS, Catalogue, Reply, server_id

_muted_writers: set[int] = set()


@dataclass
class Connection:
    """One connection to a server, at a URL or a command line."""

    address: str | list[str]
    answered: int = 0
    failure: Reply = field(default_factory=dict)
    """When recorded, its transport `raised` an error: on opening, or `after` so many answers."""
    tasks: Any = None

    def breaks(self) -> bool:
        """Called as a request begins. A transport fails in a task of its own, which cancels the program's."""
        if is_due := self.answered == self.failure.get("after") and not _is_live():
            self.tasks.start_soon(self.fail)
        return is_due

    async def fail(self) -> None:
        if (failure := self.failure) and not _is_live():  # The request may have been a fork's anchor.
            self.failure = {}
            raise failure["raised"]


_connections: dict[int, Connection] = {}
"""The open ones, by the id of the stream that a session reads."""


def _is_live() -> bool:
    return (recorded := recording()) is None or recorded.is_live


def connection_of(session: Any) -> Connection:
    stream = getattr(getattr(session, "_dispatcher", session), "_read_stream", None)
    return _connections.get(id(stream)) or Connection([])


def server_of(session: Any) -> str:
    return server_id(connection_of(session).address)


def is_remote(session: Any) -> bool:
    return isinstance(connection_of(session).address, str)


class _Deferred:
    """The stream that a session writes to, which connects when it is first given a request."""

    def __init__(self, connect: Original) -> None:
        self._connect = connect
        self._incoming, self.reader = anyio.create_memory_object_stream[Any](0)
        self._writer: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        self._task: asyncio.Task[None] | None = None
        self._notifications: list[Any] = []
        self._closing = asyncio.Event()

    async def send(self, item: Any) -> None:
        message = getattr(item.message, "root", item.message)
        if self._task is None and not hasattr(message, "id"):
            self._notifications.append(item)
            return
        with muted():
            self._task = self._task or asyncio.create_task(self._serve())
            writer = await asyncio.shield(self._writer)
            while self._notifications and getattr(message, "method", None) not in GREETINGS:
                await writer.send(self._notifications.pop(0))
            await writer.send(item)

    async def _serve(self) -> None:
        """A transport must be left by the task that entered it."""
        try:
            async with self._connect() as (reader, writer, *_):
                self._writer.set_result(writer)
                relay = asyncio.create_task(self._relay(reader))
                try:
                    await self._closing.wait()
                finally:
                    relay.cancel()
        except Exception as error:
            if not self._writer.done():
                self._writer.set_exception(error)
        finally:
            self._incoming.close()

    async def _relay(self, reader: Any) -> None:
        with contextlib.suppress(anyio.ClosedResourceError, anyio.BrokenResourceError), self._incoming:
            async for item in reader:
                await self._incoming.send(item)

    async def disconnect(self) -> None:
        self._closing.set()
        self._incoming.close()
        self.reader.close()
        if self._task is not None:
            await asyncio.shield(self._task)

    async def aclose(self, *_: object) -> None:
        self._closing.set()

    async def __aenter__(self) -> "_Deferred":
        return self

    __aexit__ = aclose


async def _open(original: Original, extras: tuple[Any, ...], /, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
    connect = functools.partial(contextlib.asynccontextmanager(original), *args, **kwargs)
    target: Any = args[0] if args else kwargs.get("url") or kwargs.get("server")
    address = [target.command, *target.args] if hasattr(target, "command") else str(target)
    catalogue = per_run(Catalogue) if in_run() and not in_tool() else None
    connection, server, streams, escaped = Connection(address), server_id(address), None, None
    if catalogue is not None:
        catalogue.connections[server] += 1
        asked = f"connection {catalogue.connections[server]}"
    try:
        async with contextlib.AsyncExitStack() as stack:
            if catalogue is not None and catalogue.is_absent:
                streams = await stack.enter_async_context(connect())
            elif catalogue is not None and recording() and asyncio._get_running_loop():
                connection.failure = catalogue.recall(server, asked) or {}
                if "after" not in connection.failure:
                    await connection.fail()
                # As in a real transport, whatever leaves the block is wrapped in an exception group.
                connection.tasks = await stack.enter_async_context(anyio.create_task_group())
                deferred = _Deferred(connect)
                stack.push_async_callback(deferred.disconnect)
                streams = (deferred.reader, deferred, *extras)
            else:
                streams = await stack.enter_async_context(_unseen(connect))
            _connections[id(streams[0])] = connection
            stack.callback(_connections.pop, id(streams[0]), None)
            try:
                yield streams
            except BaseException as error:
                escaped = error
                raise
            await connection.fail()
    except Exception as error:
        own = [each for each in getattr(error, "exceptions", [error]) if each is not escaped]
        if catalogue is not None and not catalogue.is_absent and own:
            failure = {"raised": own[0], "after": connection.answered} if streams else {"raised": error}
            catalogue.keep(server, asked, failure)
        raise


@contextlib.asynccontextmanager
async def _unseen(connect: Original) -> AsyncIterator[Any]:
    """A connection whose own traffic is no part of the run: the session's requests are."""
    with contextlib.ExitStack() as closing:
        async with contextlib.AsyncExitStack() as stack:
            with muted():
                streams = await stack.enter_async_context(connect())
            _muted_writers.add(id(streams[1]))
            try:
                yield streams
            finally:
                _muted_writers.discard(id(streams[1]))
                closing.enter_context(muted())


async def _write(original: Original, stream: object, args: Any, kwargs: Any) -> None:
    """MCP 2 posts each message in the context of whoever wrote it."""
    with muted() if id(stream) in _muted_writers else contextlib.nullcontext():
        await original(*args, **kwargs)


def _replace_generator(function: Any, extras: tuple[Any, ...] = ()) -> None:
    """Programs import these context managers by name, so the change is made inside them."""
    (cell,) = function.__closure__
    cell.cell_contents = functools.partial(_open, cell.cell_contents, extras)


def install() -> None:
    stdio, sse, http = (importlib.import_module(f"mcp.client.{name}") for name in ("stdio", "sse", "streamable_http"))
    is_1 = hasattr(http, "streamablehttp_client")
    _replace_generator(stdio.stdio_client)
    _replace_generator(sse.sse_client)
    # In MCP 1 it also gives a function that tells the session's id.
    _replace_generator(
        getattr(http, "streamable_http_client", None) or http.streamablehttp_client, (lambda: None,) if is_1 else ()
    )
    if not is_1:
        wrap(importlib.import_module("mcp.shared._context_streams").ContextSendStream, "send", _write)
