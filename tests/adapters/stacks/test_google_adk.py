import functools
import sqlite3

import pytest

import symrepl
from support import stacks
from support.conformance import Conformance
from support.model_server import Call
from support.stacks import first_tool_then_done, reproduces, speakers, steps_of

HEAD = """
from google.adk.runners import InMemoryRunner, Runner
from google.adk.agents import Agent, LoopAgent, ParallelAgent, SequentialAgent
from google.adk.models import Gemini
from google.adk.tools import AgentTool, ToolContext
from google.genai.types import Content, Part

def agent(name, *tools, **options):
    model = Gemini(model="gemini-2.5-flash", base_url=os.environ["ANTHROPIC_BASE_URL"])
    return Agent(name=name, model=model, tools=list(tools), **options)

async def talk(runner, text="Go"):
    given = {"user_id": "ada", "session_id": "1"}
    runner.auto_create_session = True
    message = Content(role="user", parts=[Part(text=text)])
    events = [event async for event in runner.run_async(**given, new_message=message)]
    return events[-1].content.parts[0].text

clerk = agent("clerk", save_note, instruction="You save notes.")
"""
program = functools.partial(stacks.program, HEAD)


@pytest.fixture(autouse=True)
def _key(monkeypatch):
    monkeypatch.setenv("GOOGLE_API_KEY", "scripted-0123456789abcdefghijklmnop")


def team(request):
    if request.tool_results:
        return "Done."
    if "save_note" in request.tools:
        return Call("save_note", text="hello")
    return (
        Call("triage", request="Save it.")
        if "triage" in request.tools
        else Call("transfer_to_agent", agent_name="clerk")
    )


class TestTransferInsideAnAgentAsTool(Conformance):
    program = program(
        'return await talk(InMemoryRunner(agent("lead", AgentTool(agent("triage", sub_agents=[clerk])))))'
    )
    steps = (("model", "lead"), ("model", "triage"), *speakers("clerk"), ("model", "lead"))
    prompt = "You save notes."
    script = staticmethod(team)
    repeats = 1


class TestParallelThenSequential(Conformance):
    program = program(
        """
        both = ParallelAgent(name="both", sub_agents=[agent("a", save_note, instruction="You work."), clerk])
        return await talk(InMemoryRunner(SequentialAgent(name="all", sub_agents=[both, agent("editor")])))
        """
    )
    steps = (*speakers("a", "clerk"), ("model", "editor"))
    prompt = "You work."
    script = staticmethod(first_tool_then_done)
    tool_runs = 2
    concurrent = True
    test_repair_verifies_a_hint_that_helps = None  # The class above has it.


def test_a_tools_changes_to_the_state_replay_and_leaving_a_loop_is_no_tool(project):
    project.server.script = first_tool_then_done
    setup = """
    def add(text: str, tool_context: ToolContext) -> dict:
        log(text)
        tool_context.state["notes"].append(text)
        tool_context.state["user:last"] = text
        return {"count": 1}

    def leave(text: str, tool_context: ToolContext):
        tool_context.actions.escalate = True
        tool_context.actions.skip_summarization = True
    """
    body = """
    agents = [agent("a", add), agent("b", leave, instruction="{notes}")]
    runner = InMemoryRunner(LoopAgent(name="loop", sub_agents=agents))
    given = {"app_name": runner.app_name, "user_id": "ada"}
    session = await runner.session_service.create_session(**given, state={"notes": []})
    await runner.run_debug("Go", user_id="ada", session_id=session.id, quiet=True)
    session = await runner.session_service.get_session(**given, session_id=session.id)
    return session.state, session.id, [event.id for event in session.events]
    """
    bundle = project.record(program(body, setup))
    assert steps_of(bundle) == [*speakers("a"), ("model", "b")]
    assert reproduces(project, bundle).result[0] == {"notes": ["hello"], "user:last": "hello"}
    (trial,) = project.fork(bundle, at=0, allow=["files"])
    assert (trial.result[0], project.effects) == (symrepl.load(bundle).result[0], ["hello"])


def test_a_session_is_found_as_it_was_and_never_changed(project):
    body = """
    runner = Runner(app_name="shop", agent=agent("a"), session_service=SqliteSessionService("talks.db"))
    await talk(runner, "Ping")
    return await talk(runner, "Ping")
    """
    source = program(body, "from google.adk.sessions.sqlite_session_service import SqliteSessionService")
    stacks.check_store(project, source, lambda: list(sqlite3.connect("talks.db").iterdump()))


def test_an_mcp_tool_is_one_step_and_a_replay_starts_no_server(project):
    body = """
    shop = McpToolset(connection_params=StdioServerParameters(command=sys.executable, args=["shop.py"]))
    async with InMemoryRunner(agent("clerk", shop)) as runner:
        return await talk(runner)
    """
    setup = "from google.adk.tools.mcp_tool import McpToolset\nfrom mcp import StdioServerParameters"
    stacks.check_mcp(project, program(body, setup))


def test_a_scripts_result_is_the_last_final_response(project):
    stacks.check_script(project, stacks.script(HEAD, "asyncio.run(talk(InMemoryRunner(clerk)))"))


def test_code_runs_once_and_neither_a_replay_nor_a_fork_writes_to_memory(project):
    project.server.script = lambda request: "Done." if "ran" in request.text else "```python\nprint(1)\n```"
    setup = """
    from google.adk.code_executors import BaseCodeExecutor
    from google.adk.code_executors.code_execution_utils import CodeExecutionResult
    from google.adk.memory import InMemoryMemoryService
    from google.adk.sessions import Session

    class Executor(BaseCodeExecutor):
        def execute_code(self, invocation_context, code_execution_input):
            log("code")
            return CodeExecutionResult(stdout="ran")

    class Memory(InMemoryMemoryService):
        async def add_session_to_memory(self, session):
            log("memory")
    """
    body = """
    await talk(InMemoryRunner(agent("a", code_executor=Executor())))
    await Memory().add_session_to_memory(Session(id="1", app_name="shop", user_id="ada"))
    """
    bundle = project.record(program(body, setup))
    assert [kind for kind, _ in steps_of(bundle)] == ["model", "code", "model"]
    reproduces(project, bundle)
    (trial,) = project.fork(bundle, at=0, allow=["files"])
    assert (len(trial.held_back), project.effects) == (1, ["code", "memory"])


def test_a_session_that_is_opened_and_created_for_each_turn_goes_on_in_a_replay_and_a_fork(project):
    setup = """
    import contextlib
    from google.adk.errors.already_exists_error import AlreadyExistsError
    from google.adk.sessions.sqlite_session_service import SqliteSessionService
    """
    body = """
    for _ in range(2):
        service = SqliteSessionService("talks.db")
        with contextlib.suppress(AlreadyExistsError):
            await service.create_session(app_name="shop", user_id="ada", session_id="1")
        reply = await talk(Runner(app_name="shop", agent=agent("a"), session_service=service), "Ping")
    return reply
    """
    stacks.check_store(project, program(body, setup), lambda: list(sqlite3.connect("talks.db").iterdump()))
