"""One container, as its host sees it. Nothing that comes out of it is trusted."""

import contextlib
import queue
import threading
from collections.abc import Iterator
from typing import Any

from symrepl._base.errors import SymreplError
from symrepl._runner.remote.channel import Message, Sender, messages
from symrepl._runner.remote.relay import Relay
from symrepl._runner.remote.sandbox import Sandbox

LABEL = "symrepl.pool"
_NOBODY = 65534
_START_SECONDS = 120
_GRACE_SECONDS = 60
_MAX_CALLS_AT_ONCE = 64
_STDOUT = 1


class Container:
    """It ends, and Docker removes it, when the connection to it closes: also if this process is killed."""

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
