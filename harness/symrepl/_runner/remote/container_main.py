"""A container's main process: it runs the jobs that the host sends, one at a time, and passes on their model calls."""

import contextlib
import itertools
import os
import queue
import re
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from symrepl._runner.remote.channel import Message, Sender, messages
from symrepl._runner.remote.remote_pool import Outpost
from symrepl._runner.remote.transfer import unpack_project
from symrepl._runner.worker.launchers import Recipe

_PROJECT = Path("/tmp/project")
_OUTPUT_BYTES = 65536
_NO_BYTECODE = {"PYTHONDONTWRITEBYTECODE": "1"}


class _Door(ThreadingHTTPServer):
    """Where the model seems to be."""

    numbers = itertools.count()
    answers: dict[int, "queue.SimpleQueue[Message]"] = {}  # noqa: RUF012
    send: Sender


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Door

    def do_POST(self) -> None:
        number, body = next(_Door.numbers), self.rfile.read(int(self.headers.get("content-length", 0)))
        answers = _Door.answers[number] = queue.SimpleQueue()
        place = {"port": self.server.server_port, "method": self.command, "path": self.path}
        self.server.send("request", number=number, headers=self.headers.items(), body=body, **place)
        self.close_connection = True
        with contextlib.suppress(OSError):
            while (part := answers.get())["kind"] != "end":
                self._pass_on(part)
            if part["whole"]:
                self.wfile.write(b"0\r\n\r\n")
        del _Door.answers[number]

    do_GET = do_PUT = do_PATCH = do_DELETE = do_POST  # noqa: N815

    def _pass_on(self, part: Message) -> None:
        if part["kind"] == "chunk":
            self.wfile.write(b"%x\r\n%b\r\n" % (len(part["body"]), part["body"]))
            return
        self.send_response_only(part["status"])
        for name, value in (*part["headers"], ("transfer-encoding", "chunked"), ("connection", "close")):
            self.send_header(name, value)
        self.end_headers()


def main() -> None:
    if child := os.fork():  # The first process of a container inherits every orphan, and has to bury it.
        while os.wait()[0] != child:
            pass
        os._exit(0)
    incoming, outgoing = os.fdopen(os.dup(0), "rb", buffering=0), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    def write(line: bytes) -> None:
        outgoing.write(line)
        outgoing.flush()

    send = Sender(write)
    orders: queue.SimpleQueue[Message] = queue.SimpleQueue()
    threading.Thread(target=_work, args=(iter(orders.get, None), send), daemon=True).start()
    for message in messages(iter(lambda: incoming.read(2**20), b"")):
        if "number" not in message:
            orders.put(message)
        elif answers := _Door.answers.get(message["number"]):
            answers.put(message)
    os._exit(0)  # The host has gone, and with this process goes the container.


def _work(orders: Iterator[Message], send: Sender) -> None:
    try:
        for port in next(orders)["ports"]:
            door = _Door(("127.0.0.1", port), _Handler)
            door.send = send
            threading.Thread(target=door.serve_forever, args=(60,), daemon=True).start()
        for folder in (_PROJECT, Path.home()):
            folder.mkdir(exist_ok=True)
        outpost = Outpost(_PROJECT)
        send("ready")
        for order in orders:
            _renew(order["project"])
            if order["kind"] == "command":
                send("done", **_command(order))
                continue
            preload = None if order["preload"] is None else tuple(order["preload"])
            recipe = Recipe(project=_PROJECT, hash_seed=order["hash_seed"], preload=preload, env=_NO_BYTECODE)
            files, timed_out = outpost.run(recipe, order["files"], order["timeout"])
            send("done", files=files, timed_out=timed_out, out_of_memory=_ran_out_of_memory())
    except Exception as error:
        os.write(2, f"{type(error).__name__}: {error}\n".encode())
    os._exit(1)


def _renew(project: bytes) -> None:
    """The folder itself stays, as the warm workers stand in it."""
    for entry in _PROJECT.iterdir():
        if entry.is_dir() and not entry.is_symlink():
            shutil.rmtree(entry)
        else:
            entry.unlink()
    unpack_project(project, _PROJECT)


def _ran_out_of_memory() -> bool:
    """Docker itself tells only of the container's first process."""
    counters = (Path("/sys/fs/cgroup", name) for name in ("memory.events", "memory/memory.oom_control"))
    return any(re.search(r"oom_kill [1-9]", file.read_text()) for file in counters if file.exists())


def _command(order: Message) -> Message:
    status = None
    with tempfile.TemporaryFile() as output:
        with contextlib.suppress(subprocess.TimeoutExpired):
            options = {"cwd": _PROJECT, "stdout": output, "stderr": output, "timeout": order["timeout"]}
            status = subprocess.call(order["command"], shell=True, **options)
        output.seek(max(0, output.seek(0, os.SEEK_END) - _OUTPUT_BYTES))
        return {"status": status, "output": output.read().decode(errors="replace")}


if __name__ == "__main__":
    main()
