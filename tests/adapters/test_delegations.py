"""Which tools run again in a replay, because they only pass the work on."""

import runpy
import textwrap

import pytest

from symrepl_adapters.delegations import Delegations

SOURCE = """
import os, queue, sys
from typing import Annotated, Literal, TypedDict

class Agent: ...
class Context: ...
class Order: ...
class State(TypedDict):
    messages: list

def send(text): ...

clerk, worker, log, rows = Agent(), queue.Queue(), sys.stderr, map(send, "ab")
PROMPT, TOPICS, QUEUES, call = "Save {{}}.", ["a", "b"], [worker], os.system

async def tool(ctx: Context, bare, text: str, words: list[str] | None, order: Order, state: Annotated[State, 1],
               kind: Literal["a"], held=worker):
{body}
"""
ONLY_PASS_ON = [
    "return (await clerk.run(text.strip().lower(), deps=ctx.deps)).output.strip()",
    "return await clerk.run(PROMPT.format(ctx.deps.name) + ', '.join([*words, *TOPICS, kind, bare.upper()]))",
    "print(f'{order.id}', ctx.deps, flush=True)\nreturn await clerk.run('Hi ' + ctx.deps.name)",
    "helper = Agent(tools=[send])\nreply = helper(text)\nreturn str(reply).split()[0]",
    "last = next(m for m in reversed(ctx.state['messages']) if isinstance(m, Order))\nreturn clerk(last.text.strip())",
    "return clerk(max(state['messages'], key=lambda message: len(message.text)))",
    "text = text.strip()\nfor word in sorted(text.split()):\n    clerk(word.upper())",
    "try:\n    return clerk(text)\nexcept Exception as error:\n    return f'Failed: {error}'",
    "if 'urgent' in text.lower():\n    ctx.actions.escalate = True",
]
DO_MORE = [
    "worker.join()",
    "ctx.deps.thread.join()",
    "bare.deps.disk.format()",
    "order.split()",
    "held.join()",
    "QUEUES[0].join()",
    "mine = worker\nother = mine\nother.join()",
    "text = worker\ntext.join()",
    "(mine := ctx.deps).join()",
    "mine, other = worker, 1\nmine.join()",
    "[each.join() for each in QUEUES]",
    "print(text, file=log)",
    "print(text, **{'file': log})",
    "sorted(words, key=send)",
    "max(words, key=ctx.deps.send)",
    "min(words, key=lambda word: send(word))",
    "min(words, key=lambda word, to=worker: to.join())",
    "[len(text) for len in TOPICS]",
    "next(rows)",
    "list(ctx.deps.cursor)",
    "' '.join(rows)",
    "[*rows]",
    "for row in rows:\n    pass",
    "await ctx.deps.payment",
    "worker << text",
    "call(text)",
    "@send\ndef hook(): ...",
    "order.escalate = True",
    "state['messages'] = []",
    "helper = Agent()\nfor helper in TOPICS:\n    helper(text)",
]


def passes_on(folder, body):
    (file := folder / "tool.py").write_text(SOURCE.format(body=textwrap.indent(body, "    ")))
    names = runpy.run_path(str(file))
    return names["tool"] in Delegations(agents=(names["Agent"],), runs=("run",), flags=("escalate",))


@pytest.mark.parametrize("body", ONLY_PASS_ON)
def test_a_function_that_only_prepares_text_and_passes_the_work_on_is_no_tool(tmp_path, body):
    assert passes_on(tmp_path, body)


@pytest.mark.parametrize("line", DO_MORE)
def test_one_that_may_also_run_other_code_is_a_tool(tmp_path, line):
    assert not passes_on(tmp_path, f"{line}\nreturn clerk('Go')")


def test_one_that_passes_nothing_on_is_a_tool(tmp_path):
    assert not passes_on(tmp_path, "return text.upper()")
