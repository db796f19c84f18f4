"""Jobs and mapped work on a Ray cluster, which is joined, or started on this machine, for as long as this process."""

import atexit
import contextlib
import functools
import logging
import os
import secrets
import shutil
import site
import socket
import tempfile
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

from symrepl._base.errors import SymreplError
from symrepl._runner.jobs import OUTPUT_FILE
from symrepl._runner.remote.transfer import Files, RemoteWorker, files_of, model_variables, pack_project, write_results
from symrepl._runner.worker.launchers import LOCAL, Recipe

Item = TypeVar("Item")
Result = TypeVar("Result")
_GRACE_SECONDS = 300
_CLOSE_SECONDS = 10
_NEEDS = "Each node needs this version of Python, symrepl and Ray, and the project's dependencies."
_CONNECT_SECONDS = 10
_OBJECT_STORE_BYTES = 256 * 2**20
_QUIET = {"logging_level": logging.ERROR, "log_to_driver": False}
_SETTINGS = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}
# Ray's own switch for a cluster of one machine, which listens on the loopback address.
_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


class Cluster:
    """The launcher for Ray: one actor a node, which imports the frameworks once. Runs spread by the nodes' CPUs."""

    def __init__(self, address: str, workers: int, project: Path) -> None:
        packed = project if address == LOCAL else pack_project(project)
        self._ray = connect(address, workers)
        self._project = self._ray.put(packed)
        self._env = dict(os.environ) if address == LOCAL else model_variables(project)
        self._workers = workers
        self._actors: dict[str, Any] = {}
        self._busy: Counter[str] = Counter()
        self._closed = False
        self._lock = threading.Lock()

    def run(self, recipe: Recipe, folder: Path, timeout: float) -> None:
        recipe = replace(recipe, env={**self._env, **recipe.env})
        results, timed_out = self._on_a_node(recipe, files_of(folder), timeout)
        write_results(results, folder)
        if timed_out:
            raise TimeoutError

    def close(self) -> None:
        with self._lock:
            self._closed = True
            actors, self._actors = list(self._actors.values()), {}
        if closing := [actor.close.remote() for actor in actors]:
            self._ray.wait(closing, num_returns=len(closing), timeout=_CLOSE_SECONDS)
        for actor in actors:
            self._ray.kill(actor)

    def _on_a_node(self, recipe: Recipe, files: Files, timeout: float) -> tuple[Files, bool]:
        with self._least_busy() as (node, actor):
            try:
                ran: tuple[Files, bool] = self._ray.get(
                    actor.run.remote(recipe, files, timeout), timeout=timeout + _GRACE_SECONDS
                )
            except self._ray.exceptions.RayError as error:
                cause = str(error).strip().splitlines()[-1]
                if "ModuleNotFoundError" in str(error) or isinstance(error, self._ray.exceptions.RayTaskError):
                    raise SymreplError(f"A Ray node cannot start runs: {cause}. {_NEEDS}") from None
                with self._lock:
                    if self._actors.get(node) is actor:
                        del self._actors[node]
                return {OUTPUT_FILE: f"its Ray node was lost ({cause})".encode()}, False
            return ran

    @contextlib.contextmanager
    def _least_busy(self) -> Iterator[tuple[str, Any]]:
        alive = (node for node in self._ray.nodes() if node["Alive"])
        cpus = {node["NodeID"]: count for node in alive if (count := node["Resources"].get("CPU"))}
        with self._lock:
            if self._closed or not cpus:
                raise SymreplError("The Ray cluster has no node with a CPU. Start a worker node, and try again.")
            node = min(cpus, key=lambda node: (self._busy[node] + 1) / cpus[node])
            if node not in self._actors:
                self._actors[node] = self._actor_on(node)
            self._busy[node] += 1
            actor = self._actors[node]
        try:
            yield node, actor
        finally:
            with self._lock:
                self._busy[node] -= 1

    def _actor_on(self, node: str) -> Any:
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        # It reserves no CPU: a run mostly waits for its model, and must not wait for ever for a free core.
        there = NodeAffinitySchedulingStrategy(node, soft=False)
        options = {"num_cpus": 0, "max_concurrency": self._workers + 1, "scheduling_strategy": there}
        return self._ray.remote(RemoteWorker).options(**options).remote(self._project)


@contextlib.contextmanager
def remote_calls(
    function: Callable[[Item], Result], address: str, workers: int
) -> Iterator[tuple[Callable[[Item], Callable[[], Result]], int]]:
    """Yields what starts a call and returns the wait for its result, and how many calls can run at once."""
    ray = connect(address, workers)
    env = dict(os.environ) if address == LOCAL else model_variables(Path.cwd())
    call, shared, started = ray.remote(_call), ray.put((function, env)), set[Any]()

    def start(item: Item) -> Callable[[], Result]:
        started.add(reference := call.remote(shared, item))
        return lambda: result(reference)

    def result(reference: Any) -> Result:
        ray.wait([reference])
        started.discard(reference)  # Also if it failed: cancelling a task as it ends can crash Ray, and this process.
        try:
            value: Result = ray.get(reference)
        except ray.exceptions.RayTaskError as error:
            if isinstance(error.cause, ImportError | ray.exceptions.RayError):
                raise SymreplError(f"A Ray node cannot do this work: {error.cause}. {_NEEDS}") from None
            raise error.cause from None
        except ray.exceptions.RayError as error:
            raise SymreplError(f"Ray lost a piece of the work: {error}") from None
        return value

    try:
        yield start, max(workers, int(ray.cluster_resources().get("CPU", 0)))
    finally:
        for reference in started:
            ray.cancel(reference)


def _call(shared: tuple[Callable[[Item], Result], Mapping[str, str]], item: Item) -> Result:
    function, env = shared
    os.environ.update(env)
    return function(item)


def connect(address: str, workers: int) -> Any:
    """Returns the module `ray`. A connection that this process already has is used as it is."""
    # Ray reads some of its variables on import.
    with _variables(_SETTINGS | (_LOOPBACK if address == LOCAL else {})):
        try:
            import ray
        except ImportError:
            raise SymreplError("--ray needs Ray. Install it with: pip install ray") from None
        if ray.is_initialized():
            return ray
        try:
            if address == LOCAL:
                _start_here(ray, workers)
            else:
                _reach(address)
                ray.init(address, **_QUIET)  # type: ignore[arg-type]
        except SymreplError:
            raise
        except Exception as error:  # Ray has no common class for them.
            raise SymreplError(f"Cannot use the Ray cluster at {address}: {error}") from None
    return ray


def _start_here(ray: Any, workers: int) -> None:
    home = {"HOME": _private_home(), "USERPROFILE": _private_home(), "PYTHONUSERBASE": site.getuserbase()}
    with _variables(home):
        ray.init(LOCAL, num_cpus=workers, include_dashboard=False, object_store_memory=_OBJECT_STORE_BYTES, **_QUIET)


@functools.cache
def _private_home() -> str:
    """Unless its home holds this file, Ray asks the clouds' metadata services where it runs, even with usage
    statistics off."""
    home = tempfile.mkdtemp(prefix="symrepl-ray-")
    atexit.register(shutil.rmtree, home, ignore_errors=True)
    Path(home, "ray_bootstrap_config.yaml").write_text("{}")
    Path(home, ".ray").mkdir(0o700)
    Path(home, ".ray/auth_token").touch(0o600)
    Path(home, ".ray/auth_token").write_text(secrets.token_hex())  # Or Ray would announce the one that it makes.
    return home


def _reach(address: str) -> None:
    """Ray itself would try for minutes."""
    if address == "auto":
        return
    try:
        place = urlsplit(address if "//" in address else f"//{address}")
        if not place.hostname or not place.port:
            raise ValueError
        socket.create_connection((place.hostname, place.port), _CONNECT_SECONDS).close()
    except ValueError:
        raise SymreplError(f"--ray takes HOST:PORT, ray://HOST:PORT, auto or local, not {address!r}.") from None
    except OSError as error:
        raise SymreplError(f"No Ray cluster answers at {address} ({error}). To start one here: --ray local") from None


@contextlib.contextmanager
def _variables(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            del os.environ[name]
        os.environ.update(before)
