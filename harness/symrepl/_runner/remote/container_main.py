"""A container's main process: it runs the jobs that the host sends, one at a time, and passes on their model calls."""

import contextlib
import itertools
import os
import queue
import re
import shutil
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from symrepl._project.shell import run_shell
from symrepl._runner.remote.relay import Message, Sender, messages
from symrepl._runner.remote.transfer import RemoteWorker, unpack_project
from symrepl._runner.worker.launchers import Recipe

_PROJECT = Path("/tmp/project")
_NO_BYTECODE = {"PYTHONDONTWRITEBYTECODE": "1"}


class _ModelServer(ThreadingHTTPServer):
    """What the program takes for the model's server. The host answers each request."""

    numbers = itertools.count()
    answers: dict[int, "queue.SimpleQueue[Message]"] = {}  # noqa: RUF012
    send: Sender


class _Handler(BaseHTTPRequestHandler):
    """One request, passed on to the host."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _ModelServer

    def do_POST(self) -> None:
        number, body = next(_ModelServer.numbers), self.rfile.read(int(self.headers.get("content-length", 0)))
        answers = _ModelServer.answers[number] = queue.SimpleQueue()
        place = {"port": self.server.server_port, "method": self.command, "path": self.path}
        self.server.send("request", number=number, headers=self.headers.items(), body=body, **place)
        self.close_connection = True
        with contextlib.suppress(OSError):
            while (part := answers.get())["kind"] != "end":
                self._pass_on(part)
            if part["whole"]:
                self.wfile.write(b"0\r\n\r\n")
        del _ModelServer.answers[number]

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
        elif answers := _ModelServer.answers.get(message["number"]):
            answers.put(message)
    os._exit(0)  # The host has gone, and with this process goes the container.


def _work(orders: Iterator[Message], send: Sender) -> None:
    try:
        for port in next(orders)["ports"]:
            server = _ModelServer(("127.0.0.1", port), _Handler)
            server.send = send
            threading.Thread(target=server.serve_forever, args=(60,), daemon=True).start()
        for folder in (_PROJECT, Path.home()):
            folder.mkdir(exist_ok=True)
        worker = RemoteWorker(_PROJECT)
        send("ready")
        for order in orders:
            _renew(order["project"])
            if order["kind"] == "command":
                ended = run_shell(f"exec 2>&1\n{order['command']}", _PROJECT, order["timeout"], os.environ)
                send("done", status=ended.status, output=ended.output)
                continue
            preload = None if order["preload"] is None else tuple(order["preload"])
            recipe = Recipe(project=_PROJECT, hash_seed=order["hash_seed"], preload=preload, env=_NO_BYTECODE)
            files, timed_out = worker.run(recipe, order["files"], order["timeout"])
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


if __name__ == "__main__":
    main()
