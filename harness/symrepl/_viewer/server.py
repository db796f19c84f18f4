"""Serving the page to its owner: on loopback, under a path that only the printed link holds."""

import contextlib
import json
import secrets
import socketserver
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler

from symrepl._base.errors import SymreplError
from symrepl._trace import Json
from symrepl._viewer.documents import Documents
from symrepl._viewer.experiments import Experiments, in_the_forms_words
from symrepl._viewer.page import page

_MAX_REQUEST_BYTES = 4 * 2**20
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class Server(socketserver.ThreadingTCPServer):
    """The viewer's HTTP server."""

    daemon_threads = True
    allow_reuse_address = True
    request_queue_size = 64

    def __init__(self, documents: Documents, experiments: Experiments, port: int = 0) -> None:
        self.documents, self.experiments = documents, experiments
        self.last_progress: Json = None
        self.token = secrets.token_urlsafe(24)
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise SymreplError(f"Cannot listen on port {port}: {error.strerror}. Leave --port out.") from None

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_address[1]}/{self.token}/"


class _Handler(BaseHTTPRequestHandler):
    """One request: GET for the page and its documents, POST for an order."""

    server: Server

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # The page was closed.
            super().handle()

    def do_GET(self) -> None:
        if (name := self._admitted()) is None:
            return
        if not name:
            self._begin(HTTPStatus.OK, "text/html")
            self.wfile.write(page(served=True).encode())
            return
        self._answer(lambda: self._document(name))

    def do_POST(self) -> None:
        if (name := self._admitted()) is None:
            return
        length, experiments = self.headers.get("Content-Length", ""), self.server.experiments
        action = {"fork": experiments.fork, "repair": experiments.repair, "stop": experiments.stop}.get(name)
        if action is None or self.headers.get_content_type() != "application/json":
            self._refuse(HTTPStatus.BAD_REQUEST, "The actions are `fork`, `repair` and `stop`, and they take JSON.")
        elif not length.isdecimal() or int(length) > _MAX_REQUEST_BYTES:
            self._refuse(HTTPStatus.BAD_REQUEST, "A request must give its length, which is at most 4 MiB.")
        else:
            self._answer(lambda: action(self.rfile.read(int(length))))

    def _document(self, name: str) -> Json:
        documents, experiments = self.server.documents, self.server.experiments
        match name.split("/"):
            case ["start" | "pulse"]:
                # The trials first, so that the version covers all that an ended experiment wrote.
                progress = experiments.progress()
                version = documents.version(at_once=name == "start" or progress != self.server.last_progress)
                self.server.last_progress = progress
                return {"version": version, "experiments": progress, **(documents.start() if name == "start" else {})}
            case ["terms", key, at] if at.isdecimal():
                return experiments.terms(key, int(at))
        return documents.get(name)

    def _answer(self, make: Callable[[], Json]) -> None:
        try:
            answer = {"document": make()}
        except (SymreplError, OSError) as error:
            answer = {"error": in_the_forms_words(error)}
        self._begin(HTTPStatus.OK, "application/json")
        self.wfile.write(json.dumps(answer, separators=(",", ":")).encode())

    def log_message(self, format: str, *args: object) -> None:
        """A request's path holds the token."""

    def _admitted(self) -> str | None:
        """The name after the token. The Host check stops a site whose own name was pointed at this machine."""
        host = self.headers.get("Host", "")
        token, slash, name = self.path.partition("?")[0].removeprefix("/").partition("/")
        # Any port, as a tunnel may forward another one.
        if host.partition(":")[0] not in ("127.0.0.1", "localhost"):
            self._refuse(HTTPStatus.FORBIDDEN, "The viewer answers only to 127.0.0.1 and localhost.")
        elif self.headers.get("Origin", f"http://{host}") != f"http://{host}":
            self._refuse(HTTPStatus.FORBIDDEN, "The viewer answers only its own page.")
        elif not (slash and secrets.compare_digest(token.encode(), self.server.token.encode())):
            self._refuse(HTTPStatus.FORBIDDEN, "Open the whole link that `symrepl view` printed.")
        else:
            return name
        return None

    def _refuse(self, status: HTTPStatus, reason: str) -> None:
        self._begin(status, "text/plain")
        self.wfile.write(f"{reason}\n".encode())

    def _begin(self, status: HTTPStatus, content_type: str) -> None:
        self.send_response(status)
        for name, value in {"Content-Type": f"{content_type}; charset=utf-8", **_HEADERS}.items():
            self.send_header(name, value)
        self.end_headers()
