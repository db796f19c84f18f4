"""How long a search of 10,000 loaded runs takes beside one of 1,000, in Chromium.

    python benchmarks/viewer_search.py

A time is from the keystroke until the list is laid out again: the median of 30, with the two pages in turn.
"""

import random
import statistics
import sys
import tempfile
import threading
from contextlib import ExitStack
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support.site import LAUNCH
from support.viewing import chat, tool_use, write_chats
from symrepl._fork.limits import Limits
from symrepl._viewer.documents import open_documents
from symrepl._viewer.experiments import Experiments
from symrepl._viewer.server import Server

SIZES = (1_000, 10_000)
SEARCHES = {"one run's id": "order-777x", "a tool in a tenth": "tool_3", "two common words": "refund word1"}
TIMED = """sought => {
    const input = document.querySelector("[type=search]"), began = performance.now();
    input.value = sought;
    input.dispatchEvent(new Event("input"));
    document.body.offsetHeight;
    return performance.now() - began;
}"""


def runs(count):
    chance = random.Random(0)
    for number in range(count):
        said = " ".join(f"word{int(chance.paretovariate(0.5)) % 5000}" for _ in range(150))
        call = tool_use(f"tool_{number % 10}", said, order=f"order-{number}x")
        yield chat(f"r{number}", "Refund my order.", *call, "Done.", success=number % 3 > 0, task_id=number // 4)


def main():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        browser = stack.enter_context(stack.enter_context(sync_playwright()).chromium.launch(**LAUNCH))
        pages = []
        for size in SIZES:
            documents = stack.enter_context(open_documents([write_chats(folder / f"{size}.jsonl", *runs(size))], print))
            server = stack.enter_context(Server(documents, Experiments(documents.catalog, Limits(), 1)))
            threading.Thread(target=server.serve_forever, daemon=True).start()
            stack.callback(server.shutdown)
            pages.append(page := browser.new_page())
            page.goto(server.url)
            expect(page.locator(".toolbar .status")).to_have_text(f"{size:,} runs", timeout=600_000)
        print(f"{'ms':20}{SIZES[0]:>9,}{SIZES[1]:>9,}    ratio")
        for name, sought in SEARCHES.items():
            rounds = [[page.evaluate(TIMED, sought) for page in pages] for _ in range(30)]
            few, many = map(statistics.median, zip(*rounds, strict=True))
            print(f"{name:20}{few:9.1f}{many:9.1f}{many / few:9.1f}")


if __name__ == "__main__":
    main()
