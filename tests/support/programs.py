"""Small user programs, made from the body of their recorded function."""

import textwrap

OPENAI = """
import openai

def ask(text, **options):
    options = {"model": "small", "messages": [{"role": "user", "content": text}]} | options
    return openai.OpenAI().chat.completions.create(**options).choices[0].message.content

async def aask(text):
    async with openai.AsyncOpenAI() as client:
        reply = await client.chat.completions.create(model="small", messages=[{"role": "user", "content": text}])
    return reply.choices[0].message.content
"""
# No SDK, for tests of what does not depend on one: it starts many times faster.
HTTPX = """
import httpx

client = httpx.Client(verify=False)

def ask(text):
    body = {"model": "small", "messages": [{"role": "user", "content": text}]}
    reply = client.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body)
    return reply.raise_for_status().json()["choices"][0]["message"]["content"]
"""
_START = """
import asyncio, os, sys, threading, time
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

import symrepl

def log(line):
    with open("effects.log", "a") as file:
        print(line, file=file)
"""


def program(body, setup="", client=OPENAI, record="", parameters="", arguments=""):
    """The function is async where its body awaits."""
    body = textwrap.dedent(body).strip("\n")
    is_async = "await " in body or "async " in body
    call = f"asyncio.run(main({arguments}))" if is_async else f"main({arguments})"
    return "\n".join(
        [
            _START + client + textwrap.dedent(setup),
            f"@symrepl.record({record})",
            f"{'async ' * is_async}def main({parameters}):",
            textwrap.indent(body, "    "),
            'if __name__ == "__main__":',
            f"    print(ascii({call}))",
            "",
        ]
    )


def plain(body, setup="", **options):
    return program(body, setup, client=HTTPX, **options)
