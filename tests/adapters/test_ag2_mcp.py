"""The tools that come with AG2 1.x: those of an MCP server, its delegations, and its code and shell tools."""

import socket
import subprocess
import sys

import pytest

import symrepl
from support.model_server import Call, Reply

SERVER = """
import socket
import sys

import uvicorn
from mcp.server import MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("shop")

def log(line):
    with open("effects.log", "a") as effects:
        print(line, file=effects)

@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def price(item: str) -> str:
    log("price")
    return "3 euros"

@server.tool()
def pay(item: str) -> str:
    log("pay")
    raise ValueError("no money")

if sys.argv[1:]:
    uvicorn.Server(uvicorn.Config(server.streamable_http_app())).run([socket.socket(fileno=int(sys.argv[1]))])
else:
    server.run()
"""
PROGRAM = """
import asyncio
import sys
from pathlib import Path

from ag2 import Agent, TaskConfig
from ag2.config import OpenAIConfig
from ag2.tools import LocalEnvironment, MCPStdioServerConfig, MCPToolkit, SandboxCodeTool, SandboxShellTool
from ag2.tools.dynamic import dynamic_agent
from ag2.tools.subagents import background_agent_tool

import symrepl

async def dawdle(call_next, event, context):
    result = await call_next(event, context)
    while Path("slow").exists() and not context.pending_messages:
        await asyncio.sleep(0.01)
    return result

config = OpenAIConfig(model="small")
lead = Agent("lead", prompt="You lead.", config=config, {options})

@symrepl.record
async def main():
    return (await lead.ask("Go")).body

if __name__ == "__main__":
    for _ in range({runs}):
        asyncio.run(main())
"""


def record(project, options, *calls, runs=1):
    """The lead makes the calls and then says what they gave; other agents just answer. Returns the last bundle."""

    def script(request):
        if "You lead." not in request.text:
            return "Helped."
        return " | ".join(request.tool_results) or Reply(calls=calls)

    project.server.script = script
    project.write(PROGRAM.format(options=options, runs=runs))
    ran = project.run()
    assert len(project.bundles) == runs, ran.stderr
    return project.bundles[-1]


def assert_replays(project, bundle):
    trace, requests, effects = symrepl.load(bundle), len(project.server.requests), project.effects
    replay = project.replay(bundle, allow=["files"])
    assert (trace.error, trace.notes, replay.divergence, replay.replayed) == (None, (), None, len(trace.steps))
    assert (len(project.server.requests), project.effects) == (requests, effects)


def test_a_stdio_server_is_not_started_in_a_replay(project):
    project.write(SERVER, "server.py")
    toolkit = 'MCPToolkit(MCPStdioServerConfig(command=sys.executable, args=["server.py"], tool_name_prefix="shop_"))'
    bundle = record(project, f"tools=[{toolkit}]", Call("shop_price", item="tea"))
    steps = symrepl.load(bundle).steps
    assert [(step.kind, step.agent) for step in steps] == [(kind, "lead") for kind in ("model", "tool", "model")]
    assert (steps[1].name, steps[1].input, steps[1].output) == ("shop_price", {"item": "tea"}, "3 euros")
    project.write('open("effects.log", "a").write("started")', "server.py")
    assert_replays(project, bundle)


@pytest.fixture
def shop(project):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, project.write(SERVER, "server.py"), str(listener.fileno())]
        server = subprocess.Popen(command, pass_fds=[listener.fileno()])
        server.url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
    yield server
    server.kill()
    server.wait()


def test_a_read_only_mark_is_only_advice_and_a_second_run_replays_with_the_server_off(project, shop):
    calls = Call("price", item="tea"), Call("pay", item="tea")
    bundle = record(project, f"tools=[MCPToolkit({shop.url!r})]", *calls, runs=2)
    tools = {step.name: step for step in symrepl.load(bundle).steps if step.kind == "tool"}
    assert (tools["price"].effect, tools["pay"].effect) == (None, None)
    assert "pay" in tools["pay"].error

    (trial,) = project.fork(bundle, at=0, allow=["price"])
    assert any("price as read-only" in text for text in trial.excused)
    assert ([held.name for held in trial.held_back], trial.result) == (["pay"], symrepl.load(bundle).result)
    assert (project.effects.count("price"), project.effects.count("pay")) == (3, 2)

    shop.kill()
    assert_replays(project, bundle)


def test_the_steps_inside_sub_tasks_and_background_and_dynamic_agents_are_the_steps(project):
    tools = 'background_agent_tool(Agent("night", config=config), description="Later."), '
    tools += "dynamic_agent(available_tools=[], config=config)"
    bundle = record(
        project,
        f"tasks=TaskConfig(), tools=[{tools}]",
        Call("run_subtasks", tasks=["One", "Two"]),
        Call("background_task_night", objective="Three"),
        Call("create_and_run_agent", spec={"name": "temp"}, objective="Four"),
    )
    steps = symrepl.load(bundle).steps
    assert [step.kind for step in steps] == ["model"] * len(project.server.requests)
    others = sorted(step.agent.partition("-")[0] for step in steps if step.agent != "lead")
    assert others == ["night", "subtask", "subtask", "temp"]
    assert_replays(project, bundle)
    (trial,) = project.fork(bundle, at=3)
    assert (trial.divergence, trial.problem, trial.replayed) == (None, None, 3)


def test_a_background_report_reaches_the_same_model_call_in_a_faster_replay(project):
    slow = project.write("", "slow")
    tool = 'background_agent_tool(Agent("night", config=config), description="Later.", middleware=[dawdle])'
    bundle = record(project, f"tools=[{tool}]", Call("background_task_night", objective="Look"))
    assert project.server.requests[-1].last.endswith("completed:\nHelped.")
    slow.unlink()
    assert_replays(project, bundle)
    (trial,) = project.fork(bundle, at=2)
    assert (trial.divergence, trial.live, project.server.requests[-1].text.count("Helped.")) == (None, 1, 1)


def test_code_and_shell_commands_are_code_steps_that_run_once(project):
    log = project.folder / "effects.log"
    bundle = record(
        project,
        "tools=[SandboxCodeTool(LocalEnvironment()), SandboxShellTool()]",
        Call("run_code", code=f"echo code >> {log}; echo 1", language="bash"),
        Call("run_shell_command", command=f"echo shell >> {log}; echo 2"),
    )
    trace = symrepl.load(bundle)
    assert ([step.kind for step in trace.steps], trace.result) == (["model", "code", "code", "model"], "1 | 2")
    assert_replays(project, bundle)
    (trial,) = project.fork(bundle, at=1)
    assert sorted(held.name for held in trial.held_back) == ["run_code", "run_shell_command"]
    assert sorted(project.effects) == ["code", "shell"]
