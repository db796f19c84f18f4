"""What a trial of a CrewAI crew costs, cold and warm, and how many tokens the recorded prefix saves.

Run it with a Python that has CrewAI. The model is a local server that answers at once, so the times are all
symrepl's and the framework's. The tokens are those that a real model reported when the bundles were recorded.
"""

import argparse
import json
import os
import shutil
import statistics
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from rich.console import Console
from rich.table import Table

import symrepl
from symrepl._bundle.reader import read_bundle
from symrepl._fork.fork import Forks, Intervention
from symrepl._fork.limits import Limits
from symrepl._formats.tasks import Task
from symrepl._runner.pool import Pool
from symrepl._trials.tasks import Tasks

ROOT = Path(__file__).resolve().parents[1]
RECORDED = ("crewai/help_desk", "ag2_classic/parcel", "magentic_one/stock", "demo/failure")
QUIET = {"CREWAI_DISABLE_TELEMETRY": "true", "CREWAI_DISABLE_VERSION_CHECK": "true", "OTEL_SDK_DISABLED": "true"}


class Instant(BaseHTTPRequestHandler):
    """Calls the tool that it is offered, once, and then names the shelf."""

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        message = {"role": "assistant", "content": "Emma is on shelf B4."}
        if request.get("tools") and all(each["role"] != "tool" for each in request["messages"]):
            call = {"name": "find_shelf", "arguments": '{"title": "Emma"}'}
            message |= {"content": None, "tool_calls": [{"id": "c1", "type": "function", "function": call}]}
        head = {"id": "1", "object": "chat.completion", "created": 0, "model": "instant"}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(
            json.dumps(head | {"choices": [{"index": 0, "finish_reason": "stop", "message": message}]}).encode()
        )

    def log_message(self, *arguments: object) -> None:
        pass


def timed(forks: Forks, step: int) -> float:
    start = time.perf_counter()
    (trial,) = forks.run([Intervention(step=step)])
    assert trial.outcome == "passed", trial
    return time.perf_counter() - start


def trial_times(rounds: int, warm_each_round: int) -> Table:
    with Pool(warm=False) as cold_pool, Pool() as warm_pool:
        task = Task("emma", "Emma")
        run = Tasks("crew:help_desk", [task], cold_pool, Limits()).arm(task, Path("runs")).run(Limits().budget)
        bundle = read_bundle(run.bundle)
        cold, warm = (Forks(bundle, pool, Limits(), for_verdict=True) for pool in (cold_pool, warm_pool))
        seconds = {"cold": [], "warm, the first": [timed(warm, 2)], "warm": []}
        for _ in range(rounds):
            seconds["cold"].append(timed(cold, 2))
            seconds["warm"] += [timed(warm, 2) for _ in range(warm_each_round)]
    table = Table("Trial", "n", "Median seconds (range)", "Of a cold one")
    for name, times in seconds.items():
        median = statistics.median(times)
        share = median / statistics.median(seconds["cold"])
        table.add_row(name, str(len(times)), f"{median:.2f} ({min(times):.2f} to {max(times):.2f})", f"{share:.3f}")
    return table


def prefix_tokens() -> Table:
    """A fork pays for no model step before its anchor, where a rerun pays for all."""
    table = Table("Bundle", "Model steps", "Tokens", "Saved, mean over anchors", "Saved, last anchor")
    for name in RECORDED:
        steps = symrepl.load(ROOT / "bundles" / f"{name}.symrepl").steps
        tokens = [step.usage.total for step in steps if step.kind == "model" and step.usage]
        saved = [sum(tokens[:anchor]) for anchor in range(len(tokens))]
        shares = (f"{count:,.0f} ({count / sum(tokens):.0%})" for count in (statistics.mean(saved), saved[-1]))
        table.add_row(name, str(len(tokens)), f"{sum(tokens):,}", *shares)
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="cold trials, each followed by four warm ones")
    rounds = parser.parse_args().rounds
    server = ThreadingHTTPServer(("127.0.0.1", 0), Instant)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        shutil.copy(ROOT / "examples/crewai_crew/crew.py", folder)
        model = {"OPENAI_BASE_URL": f"http://127.0.0.1:{server.server_port}/v1", "OPENAI_API_KEY": "none"}
        os.environ.update(QUIET, **model, CREWAI_TRACING_ENABLED="false", CREWAI_STORAGE_DIR=folder, SYMREPL_DIR="runs")
        Console().print(trial_times(rounds, 4), prefix_tokens())


if __name__ == "__main__":
    main()
