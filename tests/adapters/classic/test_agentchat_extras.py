"""FileSurfer, MCP and the code executors: what AgentChat does to the world outside its process."""

import shutil
import sys

import pytest

import symrepl
from support import docker_daemon
from support.agentchat import assert_forks_at, assert_replays, program, steps_of
from support.model_server import Call, Reply
from symrepl._bundle.reader import read_bundle

FILE_SURFER = program(
    """
    surfer = FileSurfer("reader", client, base_path="papers")
    return [(await surfer.run(task=move)).messages[-1].content for move in ("open", "find", "break", "down")]
""",
    "from autogen_ext.agents.file_surfer import FileSurfer",
)
MOVES = {
    "open": Call("open_path", path="report.txt"),
    "find": Call("find_on_page_ctrl_f", search_string="west"),
    "break": Reply("The provider refuses.", status=400),
    "down": Call("page_down"),
}


def test_file_surfer_replays_and_forks_on_the_same_page_with_the_files_gone(project):
    project.server.script = lambda request: MOVES[request.last]
    project.write("".join(f"{word} " * 1024 for word in ("east", "west", "last")), "papers/report.txt")
    bundle = project.record(FILE_SURFER)
    assert [step.removeprefix("reader: ") for step in steps_of(bundle)] == [
        *("model", "open_path", "model", "find_on_page_ctrl_f", "model", "model", "page_down")
    ]
    assert "Traceback" in symrepl.load(bundle).result[2]
    shutil.rmtree("papers")
    assert_replays(project, bundle)

    last = assert_forks_at(project, bundle, 5).result[-1]
    assert "report.txt\nViewport position: Showing page 3 of 3" in last
    assert last.count("last") == 1024
    opened = assert_forks_at(project, bundle, 1, output="Only west.").result[1]
    assert opened.endswith("report.txt\nViewport position: Showing page 1 of 1.\n=======================\nOnly west.")
    _, found, _, last = assert_forks_at(project, bundle, 3, output="No match.").result
    assert (found.endswith("page 2 of 3.\n=======================\nNo match."), last.count("last")) == (True, 1024)


# Written to the protocol, since a server built on the SDK takes a second to start.
MCP_SERVER = """
import json, sys

def log(line):
    with open("effects.log", "a") as file:
        print(line, file=file)

def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)

def answer(method, params):
    if method == "initialize":
        log("started")
        info = {"name": "shop", "version": "1"}
        return {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}, "serverInfo": info}
    if method == "tools/list":
        schema = {"type": "object", "properties": {"item": {"type": "string"}}}
        price = {"name": "price", "inputSchema": schema, "annotations": {"readOnlyHint": True}}
        return {"tools": [price, {"name": "order", "inputSchema": schema}]}
    if method == "resources/read":
        return {"contents": [{"uri": params["uri"], "text": "Open daily."}]}
    log(params["name"])
    if params["arguments"]["item"] == "advice":
        asking = [{"role": "user", "content": {"type": "text", "text": "Advise."}}]
        send(id="s", method="sampling/createMessage", params={"messages": asking, "maxTokens": 9})
        return {"content": [json.loads(input())["result"]["content"]]}
    return {"content": [{"type": "text", "text": f"{params['name']}: 3"}]}

for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        send(id=request["id"], result=answer(request["method"], request.get("params")))
"""
MCP = f"""
from autogen_core.tools import ToolOverride
from autogen_ext.tools.mcp import *

server = StdioServerParams(command={sys.executable!r}, args=["-S", "server.py"])
"""
WORKBENCH = """
    async with McpWorkbench(server, {"price": ToolOverride(name="cost")}, client) as bench:
        hours = (await bench.read_resource("shop://hours")).contents[0].text
        result = await clerk(tools=None, workbench=bench, max_tool_iterations=3).run(task="Go")
        return [bench.initialize_result.serverInfo.name, hours, result.messages[-1].content]
"""
ADAPTERS = """
    result = await clerk(tools=await mcp_server_tools(server), max_tool_iterations=3).run(task="Go")
    return result.messages[-1].content
"""


def each_tool_in_turn(request, item="nail"):
    waiting = request.tools[len(request.tool_results) :]
    return Call(waiting[0], item=item) if waiting else " ".join(request.tool_results) or "Buy."


@pytest.mark.parametrize(("body", "lookup"), [(WORKBENCH, "cost"), (ADAPTERS, "price")], ids=["workbench", "tools"])
def test_mcp_replays_with_no_server_and_a_fork_runs_only_what_is_allowed(project, body, lookup):
    project.server.script = each_tool_in_turn
    project.write(MCP_SERVER, "server.py")
    bundle = project.record(program(body, MCP))
    assert steps_of(bundle) == [f"clerk: {name}" for name in ("model", lookup, "model", "order", "model")]
    assert [line for line in project.effects if line != "started"] == ["price", "order"]
    assert_replays(project, bundle)

    (project.folder / "effects.log").unlink()
    (trial,) = project.fork(bundle, at=1, allow=[lookup])
    assert (trial.result, [held.name for held in trial.held_back]) == (symrepl.load(bundle).result, ["order"])
    assert project.effects == ["started", "price"]


def test_a_model_call_that_an_mcp_server_asks_for_belongs_to_its_tool(project):
    project.server.script = lambda request: each_tool_in_turn(request, "advice")
    project.write(MCP_SERVER, "server.py")
    bundle = project.record(program(WORKBENCH, MCP))
    inner = [call for call in read_bundle(bundle).calls if call.request.kind == "model" and call.begin.within]
    assert (steps_of(bundle).count("clerk: model"), len(inner), len(project.server.requests)) == (3, 2, 5)
    assert_replays(project, bundle)


def terminal_program(executor):
    body = f"""
    async with {executor} as executor:
        terminal = CodeExecutorAgent("terminal", executor)
        scripts = ("echo 42 > total", "cat total; exit 3")
        return [(await terminal.run(task=f"```sh\\n{{code}}\\n```")).messages[-1].content for code in scripts]
"""
    setup = """
from autogen_ext.code_executors.docker import DockerCommandLineCodeExecutor
from autogen_ext.code_executors.local import LocalCommandLineCodeExecutor
"""
    return program(body, setup)


def test_code_that_is_declared_state_rebuilds_its_folder_for_a_fork(project):
    project.write('[tool.symrepl.effects]\nexecute_code = "state"', "pyproject.toml")
    bundle = project.record(terminal_program("LocalCommandLineCodeExecutor()"))
    recorded = symrepl.load(bundle)
    assert [(step.output, step.error) for step in recorded.steps] == [("", None), ("42\n", "exit code 3")]
    trial = assert_forks_at(project, bundle, 1)
    assert (trial.result, trial.held_back) == (recorded.result, ())


def test_the_code_tool_is_one_code_step_even_where_a_mixin_runs_the_code(project):
    project.server.script = lambda request: Call("CodeExecutor", code="print(6 * 7)")
    setup = """
from autogen_core.code_executor import CodeResult
from autogen_ext.code_executors.local import LocalCommandLineCodeExecutor
from autogen_ext.tools.code_execution import PythonCodeExecutionTool

class Remote:
    async def execute_code_blocks(self, code_blocks, cancellation_token):
        return CodeResult(exit_code=0, output="42\\n")

class Sandbox(Remote, LocalCommandLineCodeExecutor):
    pass

tool = PythonCodeExecutionTool(Sandbox())
"""
    bundle = project.record(
        program('\n    return (await clerk(tools=[tool]).run(task="Go")).messages[-1].content', setup)
    )
    assert (steps_of(bundle), symrepl.load(bundle).result) == (["clerk: model", "clerk: code"], "42\n")
    assert assert_forks_at(project, bundle, 1, output="41").result == "41"


@pytest.fixture
def daemon():
    if reason := docker_daemon.missing():
        pytest.skip(reason)
    with docker_daemon.DockerDaemon() as running:
        yield running


def test_docker_is_needed_only_where_code_really_runs(project, daemon):
    # The shell in a container ignores the signal to stop unless told otherwise, and Docker then waits ten seconds.
    stopping = "trap exit TERM; while :; do read -t 0.1; done"
    executor = f"DockerCommandLineCodeExecutor({docker_daemon.IMAGE!r}, auto_remove=False, init_command={stopping!r})"
    source = f"import os\nos.environ['DOCKER_HOST'] = {daemon.host!r}\n" + terminal_program(executor)
    source = source.replace("    async with", '    await clerk(tools=[]).run(task="Plan.")\n    async with')

    def containers():
        return daemon.docker("ps", "--all", "--format", "{{.State}}").split()

    bundle = project.record(source)
    assert steps_of(bundle) == ["clerk: model", *["terminal: code"] * 2]
    assert (symrepl.load(bundle).steps[2].output, containers()) == ("42\n", ["exited"])

    trial = assert_forks_at(project, bundle, 1, allow=["execute_code"])
    assert (trial.result, trial.held_back, containers()) == (symrepl.load(bundle).result, (), ["exited"] * 2)

    project.edit(daemon.host, f"unix://{project.folder}/no-daemon.sock")
    assert_replays(project, bundle)
    assert [held.name for held in assert_forks_at(project, bundle, 0).held_back] == ["execute_code"]


def test_a_connection_that_is_not_frozen_is_refused_by_name(project):
    setup = """
import os
import urllib.request
from autogen_core.memory import ListMemory

class Remote(ListMemory):
    async def update_context(self, context):
        urllib.request.urlopen(os.environ["ANTHROPIC_BASE_URL"] + "/memories")
        return await super().update_context(context)
"""
    body = '\n    return await RoundRobinGroupChat([clerk(memory=[Remote()])], max_turns=1).run(task="Go")'
    replay = project.replay(project.record(program(body, setup)))
    assert project.server.url.removeprefix("http://") in replay.divergence.reason
    assert "through urllib" in replay.divergence.reason
    assert len(project.server.other) == 1
