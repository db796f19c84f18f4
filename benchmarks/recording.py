"""Recording and replaying a long conversation, beside the bare SDK and vcrpy.

Each figure is the median wall time of whole processes, run in turn against a local server that answers at once.
"""

import argparse
import contextlib
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import zstandard
from rich.console import Console
from rich.table import Table


def prose(chance: random.Random, words: int) -> str:
    """Made-up words with Zipf's frequencies, which compress about as well as English."""
    ranks = (int(5000 ** chance.random()) for _ in range(words))
    return " ".join("".join(random.Random(rank).choices("etaoinshrdlucmfwyp", k=2 + rank % 7)) for rank in ranks)


def serve(answers: list[str]) -> HTTPServer:
    class Instant(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True
        wbufsize = -1

        def do_POST(self) -> None:
            turn = self.rfile.read(int(self.headers["Content-Length"])).count(b'"assistant"')
            choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": answers[turn]}}
            usage = {"prompt_tokens": 130 * turn, "completion_tokens": 90, "total_tokens": 130 * turn + 90}
            head = {"id": f"chatcmpl-{os.urandom(12).hex()}", "object": "chat.completion", "model": "instant"}
            body = json.dumps(head | {"created": int(time.time()), "choices": [choice], "usage": usage}).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments: object) -> None:
            pass

    server = HTTPServer(("127.0.0.1", 0), Instant)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


def timed(recorder: str, *command: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *command], env=os.environ | {"RECORDER": recorder}, check=True, capture_output=True)
    return time.perf_counter() - start


def measure(rounds: int, vcrpy_rounds: int) -> dict[str, list[float]]:
    seconds = defaultdict(list)
    for number in range(rounds):
        shutil.rmtree(".symrepl", ignore_errors=True)
        seconds["bare SDK"].append(timed("none", "conversation.py"))
        seconds["symrepl, recording"].append(timed("symrepl", "conversation.py"))
        seconds["symrepl replay"].append(timed("symrepl", "-m", "symrepl", "replay", ".symrepl/bundles"))
        if number < vcrpy_rounds:
            Path("cassette.yaml").unlink(missing_ok=True)
            seconds["vcrpy, recording"].append(timed("vcrpy", "conversation.py"))
            seconds["vcrpy, replaying"].append(timed("vcrpy", "conversation.py"))
    return seconds


def report(seconds: dict[str, list[float]], text: str) -> None:
    times, bare = Table("work", "runs", "median s", "range s", "times bare"), statistics.median(seconds["bare SDK"])
    for work, runs in seconds.items():
        median = statistics.median(runs)
        times.add_row(work, str(len(runs)), f"{median:.2f}", f"{min(runs):.2f}-{max(runs):.2f}", f"{median / bare:.2f}")
    bundle = next(Path(".symrepl/bundles").iterdir()).stat().st_size
    stored = {"bundle": bundle, "unique text, compressed": len(zstandard.compress(text.encode()))}
    if (cassette := Path("cassette.yaml")).exists():
        stored["cassette"] = cassette.stat().st_size
    sizes = Table("file", "bytes", "times the bundle")
    for name, size in stored.items():
        sizes.add_row(name, f"{size:,}", f"{size / bundle:.2f}")
    Console().print(times, sizes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=150)
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--vcrpy-rounds", type=int, default=1, help="vcrpy is slow to replay")
    options = parser.parse_args()
    chance = random.Random(0)
    questions, answers = ([prose(chance, words) for _ in range(options.turns)] for words in (30, 70))
    program, server = Path(__file__).resolve().with_name("conversation.py"), serve(answers)
    os.environ.update(OPENAI_BASE_URL=f"http://127.0.0.1:{server.server_port}/v1", OPENAI_API_KEY="none")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        shutil.copy(program, folder)
        Path("questions.txt").write_text("\n".join(questions))
        report(measure(options.rounds, options.vcrpy_rounds), "\n".join(questions + answers))


if __name__ == "__main__":
    main()
