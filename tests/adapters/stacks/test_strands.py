import functools
from pathlib import Path

import pytest

import symrepl
from support import stacks
from support.conformance import Conformance
from support.model_server import Call
from support.stacks import first_tool_then_done, reproduces, speakers, steps_of

HEAD = """
from strands import Agent, ToolContext, tool
from strands.models.openai import OpenAIModel

def agent(name, *tools, **options):
    return Agent(OpenAIModel(model_id="small"), name=name, tools=list(tools), callback_handler=None, **options)

clerk = agent("clerk", tool(save_note), system_prompt="You save notes.")
"""
program = functools.partial(stacks.program, HEAD)


class TestDelegation(Conformance):
    program = program(
        'return str(agent("lead", ask)("Go"))',
        """
        @tool
        def ask(text: str) -> str:
            "Have a note saved."
            return str(clerk(text))
        """,
    )
    steps = (("model", "lead"), *speakers("clerk"), ("model", "lead"))
    prompt = "You save notes."
    script = staticmethod(first_tool_then_done)
    repeats = 1


class TestConcurrentAgents(Conformance):
    program = program(
        """
        team = [agent(name, tool(save_note), system_prompt="You work.") for name in "ab"]
        return [str(await reply) for reply in asyncio.as_completed([each.invoke_async(each.name) for each in team])]
        """
    )
    steps = speakers("a", "b")
    prompt = "You work."
    script = staticmethod(first_tool_then_done)
    tool_runs = 2
    concurrent = True
    test_repair_verifies_a_hint_that_helps = None  # The class above has it.


def test_a_swarms_handoff_is_no_tool(project):
    handoff = Call("handoff_to_agent", agent_name="b", message="Yours.")
    project.server.script = lambda request: "Done." if request.tool_results or "Yours." in request.text else handoff
    body = 'return [node.node_id for node in Swarm([agent("a"), agent("b")])("Go").node_history]'
    bundle = project.record(program(body, "from strands.multiagent import Swarm"))
    assert {kind for kind, _ in steps_of(bundle)} == {"model"}
    assert reproduces(project, bundle).result == ["a", "b"]


def test_a_tools_interrupt_and_its_change_to_the_state_replay(project):
    project.server.script = first_tool_then_done
    setup = """
    @tool(context=True)
    def pay(text: str, tool_context: ToolContext) -> str:
        "Pay."
        tool_context.agent.state.set("said", tool_context.interrupt("sure"))
        return save_note(text)
    """
    body = """
    (asked,) = (till := agent("till", pay))("Go").interrupts
    till([{"interruptResponse": {"interruptId": asked.id, "response": "yes"}}])
    return till.state.get()
    """
    bundle = project.record(program(body, setup))
    assert (reproduces(project, bundle).result, project.effects) == ({"said": "yes"}, ["hello"])


@pytest.mark.parametrize(
    ("setup", "speaker"),
    [
        ('kept = agent("a", session_manager=FileSessionManager("ada", "talks"))', "kept"),
        ("", 'agent("a", session_manager=FileSessionManager("ada", "talks"))'),
        ("", 'agent("a", session_manager=SnapshotSessionManager("ada", storage=LocalFileStorage("talks")))'),
    ],
    ids=["opened on import", "repository", "snapshots"],
)
def test_a_session_is_found_as_it_was_and_never_changed(project, setup, speaker):
    imports = "from strands.session import *\nfrom strands.storage import LocalFileStorage\n"
    source = program(f'{speaker}("Ping")\nreturn str({speaker}("Ping")).strip()', imports + setup)
    stacks.check_store(project, source, lambda: {file: file.read_bytes() for file in Path("talks").rglob("*.json")})


@pytest.mark.parametrize(("manager", "allow"), [("None", []), ('FileSessionManager("ada", "talks")', ["files"])])
def test_a_replay_or_fork_in_the_users_process_leaves_the_agent_as_it_was(project, manager, allow):
    project.server.script = lambda request: f"Reply {request.text.count('Ping')}"
    body = f"""
    import copy, pathlib
    from strands.session import FileSessionManager

    kept = agent("a", session_manager={manager}, messages=(history := []))

    @symrepl.record
    def talk(turn):
        kept.state.set("turn", turn)
        kept("Ping")
        return kept.messages[-1]["content"][0]["text"]

    def session():
        return copy.deepcopy((history, kept.messages, kept.state.get(), kept.event_loop_metrics.cycle_count))

    runs = []
    for turn in range(3):
        talk(turn)
        runs += set(pathlib.Path(".symrepl/bundles").glob("*.symrepl")) - set(runs)
    before = session()
    for run in runs[:2]:
        replay = symrepl.replay(run, fn=talk, allow={allow})
        assert (replay.status, session()) == ("reproduced", before), replay
    symrepl.fork(runs[0], at=0, hint="Hint", fn=talk, allow={allow})
    assert session() == before
    assert talk(3) == "Reply 4"
    stored = sorted(file.stem for file in pathlib.Path("talks").rglob("message_*.json"))
    assert stored == [f"message_{{number}}" for number in range(8 if kept._session_manager else 0)], stored
    """
    project.write(stacks.script(HEAD, body))
    ran = project.run()
    assert ran.returncode == 0, ran.stderr
    assert sum("Hint" in request.text for request in project.server.requests) == 1


def test_an_mcp_tool_is_one_step_and_a_replay_starts_no_server(project):
    body = """
    with MCPClient(lambda: stdio_client(StdioServerParameters(command=sys.executable, args=["shop.py"]))) as shop:
        return str(agent("clerk", *shop.list_tools_sync())("Go"))
    """
    setup = "from mcp import StdioServerParameters, stdio_client\nfrom strands.tools.mcp import MCPClient"
    stacks.check_mcp(project, program(body, setup))


def test_a_scripts_result_is_the_agents(project):
    stacks.check_script(project, stacks.script(HEAD, 'clerk("Go")'))


def test_a_scripts_result_is_its_structured_output_and_not_an_earlier_reply(project):
    project.server.script = lambda request: '{"shelf": 4}' if "Where" in request.last else "Hello."
    run = """
    import pydantic

    class Place(pydantic.BaseModel):
        shelf: int

    clerk("Hi")
    clerk.structured_output(Place, "Where?")
    """
    project.write(stacks.script(HEAD, run))
    project.cli("record", "app.py")
    (bundle,) = project.bundles
    assert symrepl.load(bundle).result == reproduces(project, bundle).result == {"shelf": 4}
