"""What recording costs a conversation through `requests` and aiohttp, as whole processes. `make bench` runs it."""

import argparse
import contextlib
import functools
import os
import tempfile
from pathlib import Path

from instant_server import prose, serve
from side_by_side import compared, compile_symrepl, in_turn, timed

TURNS = 150
_START = """
import asyncio, os, pathlib, {client}
URL, messages = os.environ["OPENAI_BASE_URL"] + "/chat/completions", []

def asking(question):
    messages.append({{"role": "user", "content": question}})
    return {{"model": "instant", "messages": messages}}

questions = pathlib.Path("questions.txt").read_text().splitlines()
"""
_CONVERSATIONS = {
    "requests": """
async def converse():
    with requests.Session() as session:
        for question in questions:
            messages.append(session.post(URL, json=asking(question)).json()["choices"][0]["message"])
""",
    "aiohttp": """
async def converse():
    async with aiohttp.ClientSession() as session:
        for question in questions:
            async with session.post(URL, json=asking(question)) as response:
                messages.append((await response.json())["choices"][0]["message"])
""",
}
_END = """
if os.environ["RECORDER"] == "symrepl":
    import symrepl
    converse = symrepl.record(converse)
asyncio.run(converse())
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=25)
    rounds = parser.parse_args().rounds
    for name in [name for name in os.environ if name.startswith("SYMREPL_")]:
        del os.environ[name]
    os.environ["OPENAI_BASE_URL"] = serve()
    compile_symrepl()
    print("| Work | Measured | Beside | Ratio | Aim |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("questions.txt").write_text("\n".join(prose(str(turn), 30) for turn in range(TURNS)))
        for client, conversation in _CONVERSATIONS.items():
            Path("program.py").write_text(_START.format(client=client) + conversation + _END)
            run = functools.partial(timed, "program.py")
            bare, recorded = in_turn(rounds, functools.partial(run, recorder="none"), run)
            work = f"record {TURNS} turns through {client}"
            print(compared(work, recorded, "unrecorded", bare, at_most=1.15).as_markdown(), flush=True)


if __name__ == "__main__":
    main()
