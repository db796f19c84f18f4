"""Google ADK's artifact services."""

import copy
from typing import Any

from google.adk.artifacts import BaseArtifactService, InMemoryArtifactService

from symrepl.adapter import Shadow, StoreCall


class Artifacts(Shadow):
    """Files and their versions. Of those that were there before, the stand-in holds only how many there are."""

    base = BaseArtifactService
    writes = ("save_artifact", "delete_artifact")
    exact = ("get_artifact_version", "list_artifact_versions")
    methods = ("load_artifact", "list_artifact_keys", "list_versions", *exact, *writes)
    passes = ("ForwardingArtifactService",)

    def start(self) -> None:
        self._memory = InMemoryArtifactService()
        self._counts: dict[str, int] = {}
        self._deleted: set[str] = set()

    def _path(self, given: dict[str, Any], name: str | None = None) -> str:
        name = given["filename"] if name is None else name
        return self._memory._artifact_path(given["app_name"], given["user_id"], name, given.get("session_id"))

    def _earlier(self, given: dict[str, Any]) -> range:
        """The versions of a file that were there before the run, and still are."""
        path = self._path(given)
        return range(0 if path in self._deleted else self._counts[path])

    def _earlier_version(self, given: dict[str, Any]) -> int | None:
        """Which of them a read means. The service's latest may be one that the recorded run saved."""
        earlier, version = self._earlier(given), given.get("version", -1)
        if version is None and self._path(given) not in self.written:
            version = len(earlier) - 1
        return version if version in earlier else None

    async def load(self, call: StoreCall) -> None:
        given = call.arguments
        if call.name == "list_artifact_keys":
            await self.fetch(tuple(given.values()), lambda: self._earlier_names(call))
            return
        path = self._path(given)
        where = {name: given.get(name) for name in ("app_name", "user_id", "session_id", "filename")}

        async def count() -> int:
            return self._counts.setdefault(path, max(await call.ask("list_versions", **where), default=-1) + 1)

        for number in await self.original(path, count):
            self._counts[path] = number
            if number:
                self._memory.artifacts[path] = [None] * number  # type: ignore[list-item]
        if call.name in self.writes:
            self.written.add(path)
            if call.name == "delete_artifact":
                self._deleted.add(path)
        elif call.name == "list_artifact_versions" and self._earlier(given):
            await self.fetch((call.name, path), lambda: call.on(call.store))
        elif (version := self._earlier_version(given)) is not None:
            await self.fetch((call.name, path, version), lambda: call.ask(call.name, **where, version=version))

    async def _earlier_names(self, call: StoreCall) -> list[str]:
        """With those that the run has saved again or deleted, which a fork may leave alone."""
        given = call.arguments
        touched = {path: path.split("/", 3)[3] for path, count in self._counts.items() if count}
        others = [name for name in await call.on(call.store) if self._path(given, name) not in self._counts]
        return others + [name for path, name in touched.items() if self._path(given, name) == path]

    async def answer(self, call: StoreCall) -> Any:
        given = call.arguments
        if call.name == "list_artifact_keys":
            others = [
                name for name in self.records[tuple(given.values())] if self._path(given, name) not in self._counts
            ]
            return sorted(others + await call.on(self._memory))
        path = self._path(given)
        if call.name == "list_artifact_versions":
            earlier = [each for each in self.records.get((call.name, path), ()) if each.version in self._earlier(given)]
            own = [each.artifact_version for each in self._memory.artifacts.get(path, ()) if each]
            return copy.deepcopy(earlier + own)
        if (version := self._earlier_version(given)) is not None:
            return copy.deepcopy(self.records[call.name, path, version])
        return await call.on(self._memory)
