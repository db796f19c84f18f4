"""A pool's containers: one for each run in progress, used again as long as its runs end well."""

import contextlib
import os
import queue
import threading
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from symrepl._base.errors import SymreplError
from symrepl._project.shell import Ended
from symrepl._runner.jobs import OUTPUT_FILE, REPORT_FILE
from symrepl._runner.remote.relay import Message, Relay, Sender, messages
from symrepl._runner.remote.transfer import files_of, model_variables, pack_project, write_results
from symrepl._runner.worker.launchers import Recipe

IMAGE = "symrepl"
LABEL = "symrepl.pool"
_NOBODY = 65534
_START_SECONDS = 120
_GRACE_SECONDS = 60
_MAX_CALLS_AT_ONCE = 64
_STDOUT = 1
_REMOVAL_SECONDS = 30


@dataclass(frozen=True, kw_only=True)
class Sandbox:
    """The image and the limits of each container."""

    image: str = IMAGE
    """It holds `python` with symrepl and the project's dependencies."""
    memory: int = 2 * 2**30
    """Bytes for each run, with no swap."""
    processes: int = 512
    """Processes and threads of each run."""
    mounts: tuple[Path, ...] = ()
    """Folders of the daemon's machine that a run may read, under the same paths."""


class Container:
    """One container, none of whose output is trusted. It goes when its connection closes, also after a kill."""

    def __init__(self, client: Any, sandbox: Sandbox, relay: Relay, pool: str) -> None:
        self._sandbox = sandbox
        self._relay = relay
        self._answers: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        self._errors = b""
        self._container = client.containers.create(
            sandbox.image,
            entrypoint=["python", "-P", "-m", "symrepl._runner.remote.container_main"],
            environment={**relay.inner_env, "HOME": "/tmp/home", "USER": "nobody", "TMPDIR": "/tmp"},
            working_dir="/tmp",
            user=f"{_NOBODY}:{_NOBODY}",
            network_mode="none",
            read_only=True,
            tmpfs={"/tmp": f"exec,uid={_NOBODY}"},
            volumes={str(path): {"bind": str(path), "mode": "ro"} for path in sandbox.mounts},
            mem_limit=sandbox.memory,
            memswap_limit=sandbox.memory,
            pids_limit=sandbox.processes,
            cap_drop=["ALL"],
            security_opt=["no-new-privileges"],
            log_config={"type": "none"},
            labels={LABEL: pool},
            stdin_open=True,
            auto_remove=True,
        )

    def start(self) -> None:
        self._stream = self._container.attach_socket(params={"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1})
        connection = getattr(self._stream, "_sock", self._stream)
        connection.settimeout(None)
        self._send = Sender(connection.sendall)
        self._container.start()
        threading.Thread(target=self._listen, daemon=True).start()
        if self.ask("start", _START_SECONDS, ports=self._relay.ports) is None:
            raise SymreplError(
                f"The image {self._sandbox.image} cannot start a worker: {self.last_words()}. It needs `python` with "
                "this version of symrepl, readable by any user; docker/Dockerfile in symrepl's repository builds one."
            )

    def ask(self, kind: str, timeout: float, **fields: Any) -> Message | None:
        """None if the container has died. It has to keep `timeout` itself, and is removed if it does not."""
        overdue = threading.Timer(timeout + _GRACE_SECONDS, self.remove)
        overdue.daemon = True
        overdue.start()
        with contextlib.suppress(OSError):
            self._send(kind, timeout=timeout, **fields)
        answer = self._answers.get()
        was_overdue = not overdue.is_alive()
        overdue.cancel()
        if answer is None and was_overdue:
            raise TimeoutError
        return answer

    def last_words(self) -> str:
        return "".join(self._errors.decode(errors="replace").strip().splitlines()[-1:]) or "its container ended"

    def remove(self) -> None:
        # The SDK's errors are OSErrors; here, that Docker is removing it already.
        with contextlib.suppress(OSError):
            self._container.remove(force=True, v=True)

    def _listen(self) -> None:
        calls = threading.Semaphore(_MAX_CALLS_AT_ONCE)

        def relay(request: Message) -> None:
            try:
                self._relay.answer(request, self._send)
            finally:
                calls.release()

        try:
            with contextlib.suppress(Exception), self._stream:  # What is no message ends the connection.
                for message in messages(self._output()):
                    if message["kind"] == "request":
                        calls.acquire()
                        threading.Thread(target=relay, args=(message,), daemon=True).start()
                    elif self._answers.empty():
                        self._answers.put(message)
        finally:
            self._answers.put(None)

    def _output(self) -> Iterator[bytes]:
        from docker.utils.socket import frames_iter

        for stream, chunk in frames_iter(self._stream, tty=False):  # type: ignore[no-untyped-call]
            if stream == _STDOUT:
                yield chunk
            else:
                self._errors = (self._errors + chunk)[-4096:]


class Containers:
    """The launcher for Docker. Making one raises where Docker, the image or a limit is missing."""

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

    def command(self, command: str, timeout: float) -> Ended:
        with contextlib.suppress(TimeoutError), self._container() as (container, _):
            answer = container.ask("command", timeout, project=pack_project(self._project), command=command) or {}
            status = answer.get("status")
            return Ended(status if isinstance(status, int) else None, str(answer.get("output", container.last_words())))
        return Ended(None, "")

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


def run_command(sandbox: Sandbox, project: Path, command: str, timeout: float) -> Ended:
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
