"""Joining a Ray cluster, or starting one on this machine. Either lasts as long as this process."""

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
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from symrepl._base.errors import SymreplError
from symrepl._runner.worker.launchers import LOCAL

_CONNECT_SECONDS = 10
_OBJECT_STORE_BYTES = 256 * 2**20
_QUIET = {"logging_level": logging.ERROR, "log_to_driver": False}
_SETTINGS = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}
# Ray's own switch for a cluster of one machine, which listens on the loopback address.
_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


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
