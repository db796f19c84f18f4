"""The programs that `recording_service.py` measures. `python conversation_service.py NAME SIZE` prints JSON."""

import asyncio
import gc
import json
import os
import resource
import sys
import time
from pathlib import Path

import openai
from instant_server import prose

if os.environ["RECORDER"] == "symrepl":
    from symrepl import record, tool
else:
    record = tool = lambda function: function

MODEL = os.environ.get("MODEL", "instant")


def _said(text: str) -> list[dict[str, str]]:
    return [{"role": "user", "content": text}]


def first_chunk(turns: int) -> None:
    """For each line on stdin, print the seconds from a call to its first chunk, after a history of so many turns."""
    client = openai.OpenAI()
    history = [message for turn in range(2 * turns) for message in _said(prose(str(turn), 50))]

    @record
    def talk() -> None:
        for question in sys.stdin:
            messages, start = history + _said(question.strip()), time.perf_counter()
            stream = client.chat.completions.create(model=MODEL, messages=messages, stream=True)
            next(stream)
            wait = time.perf_counter() - start
            list(stream)
            print(wait, flush=True)

    talk()


def concurrent(runs: int) -> float:
    """Seconds for so many runs of three calls. All are open at once, and share 20 connections."""
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(limit, runs + 1000) if limit > 0 else runs + 1000, limit))
    client, connections = openai.AsyncOpenAI(timeout=600), asyncio.Semaphore(20)

    async def ask(text: str) -> None:
        async with connections:
            await client.chat.completions.create(model=MODEL, messages=_said(text))

    @record
    async def run(name: str) -> None:
        for number in range(3):
            await ask(f"{name} {number}")

    async def all_runs() -> float:
        await ask("The SDK imports more at its first call.")
        start = time.perf_counter()
        await asyncio.gather(*(run(f"run {number}") for number in range(runs)))
        return time.perf_counter() - start

    return asyncio.run(all_runs())


def endurance(runs: int) -> dict[int, tuple[int, int]]:
    """Peak resident memory and open files after each power of ten of runs. One in a hundred asks the model."""
    client, seen = openai.OpenAI(), {}
    look_up = tool(lambda order: f"order {order} has shipped")

    @record(keep="failures", check=lambda *_: True)
    def run(order: int) -> None:
        status = look_up(order)
        if order % 100 == 1:
            client.chat.completions.create(model=MODEL, messages=_said(status))

    for order in range(1, runs + 1):
        run(order)
        if order in (1000, 10_000, runs):
            gc.collect()
            seen[order] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, len(list(Path("/dev/fd").iterdir()))
    return seen


def one_run(turns: int) -> float:
    """CPU seconds for a run of so many turns, each a model call and a tool call."""
    client, runs = openai.OpenAI(), 20 if turns else 500
    look_up = tool(lambda seed: prose(seed, 30))

    @record
    def run(number: int) -> None:
        messages = []
        for turn in range(turns):
            messages += _said(look_up(f"{number} {turn}"))
            reply = client.chat.completions.create(model=MODEL, messages=messages)
            messages.append({"role": "assistant", "content": reply.choices[0].message.content})

    run(-1)
    start = time.process_time()
    for number in range(runs):
        run(number)
    return (time.process_time() - start) / runs


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](int(sys.argv[2]))))
