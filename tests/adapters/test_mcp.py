"""MCP in plain code. These run with MCP 2 here, and with MCP 1 in the classic environment."""

import importlib.util
import shutil
import socket
from pathlib import Path

import pytest

import symrepl
from support import mcp_shop

STORED = Path(__file__).with_name("stored")
PROGRAM = """
import asyncio
import sys

import mcp
import openai
from mcp import ClientSession, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client

import symrepl

async def advise(context, params):
    said = await openai.AsyncOpenAI().chat.completions.create(model="m", messages=[{{"role": "user", "content": "Go"}}])
    content = {{"type": "text", "text": said.choices[0].message.content}}
    return types.CreateMessageResult(role="assistant", content=content, model="m")

async def use(session, name, item):
    try:
        return (await session.call_tool(name, {{"item": item}})).content[0].text
    except Exception as error:
        return f"{{type(error).__name__.lower()}} {{error.error.code}}"

@symrepl.record
async def main():
    async with {transport} as (read, write, *_), ClientSession(read, write, sampling_callback=advise) as session:
        await session.initialize()
        said = [tool.name for tool in (await session.list_tools()).tools]
        said += [await use(session, "findPrice", "{item}"), await use(session, "order", "nail")]
        return [*said, (await session.read_resource("shop://hours")).contents[0].text]

if __name__ == "__main__":
    asyncio.run(main())
"""
STDIO = 'stdio_client(StdioServerParameters(command=sys.executable, args=["-S", "shop.py"]))'
RESULT = ["findPrice", "order", "findPrice: 3", "order: 3", "Open daily."]


def record(project, transport=STDIO, item="nail"):
    shutil.copy(mcp_shop.__file__, "shop.py")
    project.server.site = mcp_shop.site
    bundle = project.record(PROGRAM.format(transport=transport, item=item))
    (project.folder / "effects.log").unlink()
    return bundle


def assert_replays(project, bundle):
    project.server.other.clear()
    effects, replay = project.effects, project.replay(bundle, allow=["files", "subprocess"])
    assert (replay.divergence, replay.result) == (None, symrepl.load(bundle).result)
    assert (project.effects, project.server.other) == (effects, [])


@pytest.mark.parametrize("over_http", [False, True], ids=["stdio", "http"])
def test_a_tool_call_is_a_step_and_only_a_request_that_must_reach_the_server_starts_it(project, over_http):
    bundle = record(project, f"streamable_http_client('{project.server.url}/mcp')" if over_http else STDIO)
    trace = symrepl.load(bundle)
    steps = [(step.name, step.input, step.output) for step in trace.steps]
    assert steps == [(name, {"item": "nail"}, f"{name}: 3") for name in ("findPrice", "order")]
    assert (trace.result, trace.notes) == (RESULT, ())
    assert_replays(project, bundle)

    (trial,) = project.fork(bundle, at=0)
    assert ([held.name for held in trial.held_back], project.effects) == (["findPrice", "order"], ["started"])
    assert any("findPrice as read-only" in text for text in trial.excused)

    (trial,) = project.fork(bundle, at=0, allow=["findPrice"])
    assert (trial.result, project.effects[1:]) == (RESULT, ["started", "findPrice"])
    assert_replays(project, trial.bundle)

    (trial,) = project.fork(bundle, at=1, output="Sold out")
    assert trial.result[3] == "Sold out"


@pytest.mark.parametrize(("item", "answer"), [("advice", "Buy."), ("unknown", "mcperror -32601")])
def test_a_servers_question_to_the_model_and_its_error_belong_to_the_tool(project, item, answer):
    project.server.script = lambda request: "Buy."
    bundle = record(project, item=item)
    trace = symrepl.load(bundle)
    assert ([step.kind for step in trace.steps], trace.result[2]) == (["tool", "tool"], answer)
    assert_replays(project, bundle)


def test_a_server_that_did_not_start_fails_in_the_same_way(project):
    bundle = project.record(PROGRAM.format(transport=STDIO.replace("sys.executable", "'./absent'"), item=""))
    assert "FileNotFoundError" in symrepl.load(bundle).error
    assert project.replay(bundle).divergence is None


RETRY = """
@symrepl.record
async def main():
    errors = []
    for _ in range(2):
        try:
            return errors, await shop()
        except Exception as error:
            errors.append(repr(error))
    return errors, None

if __name__"""


def test_an_http_server_that_was_unreachable_fails_in_the_same_way(project):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        transport = f"streamable_http_client('http://127.0.0.1:{closed.getsockname()[1]}/mcp')"
        bundle = project.record(PROGRAM.format(transport=transport, item=""))
        assert symrepl.load(bundle).error
        assert project.replay(bundle).divergence is None


@pytest.mark.parametrize("fails_at", ["initialize", "tools/list", "tools/call"])
def test_a_connection_that_broke_and_was_made_again_replays(project, fails_at):
    failures = [(503, {}, b"")]
    project.server.site = lambda *asked: (
        failures.pop() if failures and f'"{fails_at}"' in str(asked[2]) else mcp_shop.site(*asked)
    )
    source = PROGRAM.format(transport=f"streamable_http_client('{project.server.url}/mcp')", item="nail")
    source = source.replace("@symrepl.record\nasync def main()", "async def shop()")
    bundle = project.record(source.replace("\nif __name__", RETRY))
    assert (failures, symrepl.load(bundle).result[1][-1]) == ([], RESULT[-1])
    assert_replays(project, bundle)


NEEDS = {"ag2": "ag2", "plain_http": "ag2", "agentchat": "autogen_ext", "crewai": "crewai"}


@pytest.mark.parametrize("name", [name for name, package in NEEDS.items() if importlib.util.find_spec(package)])
def test_a_bundle_of_0_2_0_replays_with_no_server(project, name):
    for suffix in (".py", ".symrepl"):
        shutil.copy(STORED / f"mcp_{name}{suffix}", project.folder)
    bundle = project.folder / f"mcp_{name}.symrepl"
    assert "order: 3" in str(symrepl.load(bundle).result)
    assert_replays(project, bundle)
