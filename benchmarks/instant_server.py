"""A model server that answers at once, which is the worst case for a recorder. Only the model `fast` takes time."""

import functools
import json
import os
import random
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

FAST_SECONDS = 0.1
"""About the least that a hosted model takes to its first token."""


@functools.cache
def _word(rank: int) -> str:
    return "".join(random.Random(rank).choices("etaoinshrdlucmfwyp", k=2 + rank % 7))


@functools.cache
def prose(seed: str, words: int) -> str:
    """Made-up words with Zipf's frequencies, which compress about as well as English."""
    chance = random.Random(seed)
    return " ".join(_word(int(5000 ** chance.random())) for _ in range(words))


def answer_to(question: str) -> str:
    return prose(question, 70)


class _Instant(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def do_POST(self) -> None:
        request = self.rfile.read(int(self.headers["Content-Length"]))
        if b'"model":"fast"' in request:
            time.sleep(FAST_SECONDS)
        question = request.rpartition(b'"content":')[2].split(b'"')[1].decode()
        said = {"role": "assistant", "content": answer_to(question)}
        head = {"id": f"chatcmpl-{os.urandom(12).hex()}", "object": "chat.completion", "model": "instant"}
        whole: dict[str, object] = {**head, "created": int(time.time())}
        if b'"stream":true' in request:
            chunk = json.dumps(whole | {"choices": [{"index": 0, "delta": said}]})
            kind, body = "text/event-stream", f"data: {chunk}\n\ndata: [DONE]\n\n"
        else:
            read = len(request) // 4
            usage = {"prompt_tokens": read, "completion_tokens": 90, "total_tokens": read + 90}
            choice = {"index": 0, "finish_reason": "stop", "message": said}
            kind, body = "application/json", json.dumps(whole | {"choices": [choice], "usage": usage})
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *arguments: object) -> None:
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, *arguments: object) -> None:
        """A client that has ended resets its connections."""


def serve() -> str:
    """Returns the base URL."""
    server = _Server(("127.0.0.1", 0), _Instant)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/v1"
