"""A pool's containers: one for each run in progress, used again as long as its runs end well."""

import contextlib
import os
import threading
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from symrepl._base.errors import SymreplError
from symrepl._runner.jobs import OUTPUT_FILE, REPORT_FILE
from symrepl._runner.remote.container import LABEL, Container
from symrepl._runner.remote.relay import Relay
from symrepl._runner.remote.sandbox import Sandbox
from symrepl._runner.remote.transfer import files_of, model_variables, pack_project, write_results
from symrepl._runner.worker.launchers import Recipe

_REMOVAL_SECONDS = 30


@dataclass(frozen=True)
class Ran:
    status: int | None
    """None if it passed its time limit, or its container died."""
    output: str
    """The end of its stdout and stderr."""


class Containers:
    """Making one raises where Docker, the image or a limit is missing."""

    def __init__(self, sandbox: Sandbox, project: Path, env: Mapping[str, str]) -> None:
        self._sandbox = sandbox
        self._project = project
        self._client = _connect(sandbox)
        self._relay = Relay({**model_variables(project), **env})
        self._name = os.urandom(8).hex()
        self._idle: list[Container] = []
        self._closed = False
        self._lock = threading.Lock()

    def run(self, recipe: Recipe, folder: Path, timeout: float) -> None:
        job = {"hash_seed": recipe.hash_seed, "preload": recipe.preload, "files": files_of(folder)}
        with self._container() as (container, keep):
            answer = container.ask("job", timeout, project=pack_project(self._project), **job) or {}
            with contextlib.suppress(AttributeError, LookupError, TypeError):
                write_results(answer["files"], folder)
            if answer.get("timed_out"):
                raise TimeoutError
            if (folder / REPORT_FILE).exists():
                keep.set()
            elif answer.get("out_of_memory"):
                (folder / OUTPUT_FILE).write_text(f"it needed over {self._sandbox.memory // 2**20} MiB of memory")
            elif not answer:
                (folder / OUTPUT_FILE).write_text(container.last_words())

    def command(self, command: str, timeout: float) -> Ran:
        with contextlib.suppress(TimeoutError), self._container() as (container, _):
            answer = container.ask("command", timeout, project=pack_project(self._project), command=command) or {}
            status = answer.get("status")
            return Ran(status if isinstance(status, int) else None, str(answer.get("output", container.last_words())))
        return Ran(None, "")

    def close(self) -> None:
        """Returns when Docker has removed them all."""
        with self._lock:
            self._closed = True
        api, deadline = self._client.api, time.monotonic() + _REMOVAL_SECONDS
        with contextlib.suppress(OSError):  # The daemon has gone.
            while left := api.containers(all=True, filters={"label": f"{LABEL}={self._name}"}):
                for container in left:
                    with contextlib.suppress(OSError):  # Docker is removing it already.
                        api.remove_container(container["Id"], v=True, force=True)
                if time.monotonic() > deadline:
                    break
                time.sleep(0.05)

    @contextlib.contextmanager
    def _container(self) -> Iterator[tuple[Container, threading.Event]]:
        """It is removed afterwards, unless the event is set."""
        from docker.errors import APIError
        from requests import RequestException

        container, keep = None, threading.Event()
        try:
            with self._lock:
                if self._closed:
                    raise SymreplError("The sandbox is closed.")
                is_new = not self._idle
                container = (
                    Container(self._client, self._sandbox, self._relay, self._name) if is_new else self._idle.pop()
                )
            if is_new:
                container.start()
            yield container, keep
        except RequestException as error:
            cause = error.explanation if isinstance(error, APIError) else error
            raise SymreplError(f"Docker cannot run `python` in the image {self._sandbox.image}: {cause}") from None
        finally:
            if container is not None and keep.is_set():
                self._idle.append(container)
            elif container is not None:
                container.remove()


def run_command(sandbox: Sandbox, project: Path, command: str, timeout: float) -> Ran:
    """Run a shell command, such as the project's tests, on a copy of the project in a container of its own."""
    with contextlib.closing(Containers(sandbox, project.resolve(), {})) as containers:
        return containers.command(command, timeout)


def _connect(sandbox: Sandbox) -> Any:
    try:
        import docker
    except ImportError:
        raise SymreplError("--sandbox docker needs the Docker SDK. Install it with: pip install docker") from None
    try:
        client = docker.from_env()
        abilities = client.info()
        client.images.get(sandbox.image)
    except docker.errors.ImageNotFound:
        raise SymreplError(
            f"Docker has no image {sandbox.image}. Build one that holds symrepl and your project's dependencies "
            "(docker/Dockerfile in symrepl's repository is the recipe), and name it with --image."
        ) from None
    except docker.errors.APIError as error:
        raise SymreplError(f"Docker cannot use the image {sandbox.image}: {error.explanation}") from None
    except (docker.errors.DockerException, OSError) as error:
        place = os.environ.get("DOCKER_HOST", "its usual socket")
        cause = "; this user may not use it" if "PermissionError" in str(error) else ""
        raise SymreplError(f"No Docker daemon answers at {place}{cause}. Start Docker, or set DOCKER_HOST.") from None
    if not (abilities.get("MemoryLimit") and abilities.get("PidsLimit")):
        raise SymreplError("This Docker daemon cannot limit memory and processes. `docker info` says what it lacks.")
    return client
