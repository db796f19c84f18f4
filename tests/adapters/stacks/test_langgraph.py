import functools
import shutil
import sqlite3
from pathlib import Path

import pytest

import symrepl
from support import stacks
from support.conformance import Conformance
from support.model_server import Call, Reply
from support.stacks import first_tool_then_done, reproduces, speakers, steps_of

HEAD = """
from langchain_openai import ChatOpenAI
from langchain.agents import create_agent
from langchain.messages import ToolMessage
from langchain.tools import BaseTool, ToolRuntime, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, Send, interrupt

model = ChatOpenAI(model="small")
clerk = create_agent(model, [save_note], system_prompt="You save notes.", name="clerk")
GO, THREAD = {"messages": [("user", "Ping")]}, {"configurable": {"thread_id": "1"}}
"""
program = functools.partial(stacks.program, HEAD)


class TestDelegation(Conformance):
    program = program(
        'return create_agent(model, [ask_clerk], name="lead").invoke(GO)["messages"][-1].text',
        """
        @tool
        def ask_clerk(text: str) -> str:
            "Have a note saved."
            return clerk.invoke({"messages": [("user", text)]})["messages"][-1].text
        """,
    )
    steps = (("model", "lead"), *speakers("clerk"), ("model", "lead"))
    prompt = "You save notes."
    script = staticmethod(first_tool_then_done)
    repeats = 1


class TestParallelBranches(Conformance):
    program = program(
        """
        graph = StateGraph(MessagesState).add_node("a", create_agent(model, [save_note], system_prompt="You work."))
        graph.add_node("b", clerk).add_node("editor", lambda state: {"messages": model.invoke(state["messages"])})
        graph.add_conditional_edges(START, lambda _: [Send(name, {"messages": [("user", name)]}) for name in "ab"])
        return graph.add_edge(["a", "b"], "editor").compile(InMemorySaver()).invoke(GO, THREAD)["messages"][-1].text
        """
    )
    steps = (*speakers("a", "clerk"), ("model", "editor"))
    prompt = "You work."
    script = staticmethod(first_tool_then_done)
    tool_runs = 2
    concurrent = True
    test_repair_verifies_a_hint_that_helps = None  # The class above has it.


def test_a_streamed_state_replays_with_its_ids_and_a_tool_class_keeps_its_artifact(project):
    project.server.script = first_tool_then_done
    setup = """
    class Saver(BaseTool):
        name: str = "saver"
        description: str = "Saves."
        response_format: str = "content_and_artifact"

        def _run(self, text: str, run_manager=None):
            return save_note(text), {"managed": run_manager is not None}
    """
    body = """
    stream = create_agent(model, [Saver()]).astream(GO, stream_mode=["messages", "values"])
    return [each async for each in stream][-1]
    """
    bundle = project.record(program(body, setup))
    assert steps_of(bundle) == list(speakers("agent"))
    assert "'managed': True" in str(reproduces(project, bundle).result)
    project.server.script = lambda request: "Done." if request.tool_results else Call("saver", text="other")
    (trial,) = project.fork(bundle, at=0, allow=["files"])
    assert (trial.result is None, "Dry run" in project.server.requests[-1].text, project.effects) == (
        False,
        True,
        ["hello"],
    )


def test_a_handoff_is_no_tool_and_a_tool_that_returns_a_command_answers_a_forks_own_call(project):
    project.server.script = lambda request: Call(request.tools[0]) if request.tools else "Done."
    setup = """
    @tool
    def transfer_to_b(runtime: ToolRuntime) -> Command:
        "Hand over."
        return Command(goto="b", graph=Command.PARENT)

    @tool(return_direct=True)
    def pay(runtime: ToolRuntime) -> Command:
        "Pay."
        log("paid")
        return Command(update={"messages": [ToolMessage("Paid.", tool_call_id=runtime.tool_call_id)]})
    """
    body = """
    graph = StateGraph(MessagesState).add_node("a", create_agent(model, [transfer_to_b])).add_edge(START, "a")
    graph.add_node("b", create_agent(model, [pay]))
    return graph.compile().invoke(GO)["messages"][-1].text
    """
    bundle = project.record(program(body, setup))
    assert steps_of(bundle) == [("model", "a"), ("model", "b"), ("tool", "b")]
    (trial,) = project.fork(bundle, at=1, hint="Now.", allow=["files"])
    assert (trial.result, project.effects) == ("Paid.", ["paid"])


def test_a_held_back_handoff_passes_on_the_forks_own_conversation(project):
    def asking(words):
        return lambda request: Reply(words, calls=(Call("hand"),)) if request.tools else f"Heard {request.text.split()}"

    setup = """
    UP = Command.PARENT

    def team(handoff):
        def hand(runtime: ToolRuntime):
            "Hand over."
            log("handed")
            return handoff(runtime.state["messages"], ToolMessage("Handed.", tool_call_id=runtime.tool_call_id))

        graph = StateGraph(MessagesState).add_node("a", create_agent(model, [hand])).add_edge(START, "a")
        return graph.add_node("b", create_agent(model)).compile()

    handoffs = [
        lambda said, note: Command(goto="b", update={"messages": [*said, note]}, graph=UP),
        lambda said, note: Command(goto="b", update={"messages": [said[-1], note, ("user", "Go on.")]}, graph=UP),
        lambda said, note: Command(goto=[Send("b", {"messages": [*said, note]})], graph=UP),
    ]
    """
    project.server.script = asking("Old.")
    bundle = project.record(program('return [team(each).invoke(GO)["messages"][-1].text for each in handoffs]', setup))
    reproduces(project, bundle)
    project.server.script = asking("New.")
    (trial,) = project.fork(bundle, at=0, allow=["files"])
    expected = [each.replace("Old.", "New.") for each in symrepl.load(bundle).result]
    assert (list(trial.result), project.server.rejected, project.effects) == (expected, [], ["handed"] * 3)
    assert all("New." in each for each in expected)
    assert list(project.replay(trial.bundle, allow=["files"]).result) == expected


def test_a_fork_of_a_supervisor_or_a_swarm_hands_over_to_an_agent_that_the_recording_did_not(project):
    def choosing(name):
        def script(request):
            is_new = f"transfer_to_{name}" in request.tools and not request.tool_results
            return Call(f"transfer_to_{name}") if is_new else "Done."

        return script

    setup = """
    from langgraph_supervisor import create_supervisor
    from langgraph_swarm import create_handoff_tool, create_swarm

    staff = [create_agent(model, name=name) for name in "ab"]
    desk = create_agent(model, [create_handoff_tool(agent_name=name) for name in "ab"], name="desk")
    teams = create_supervisor(staff, model=model), create_swarm([desk, *staff], default_active_agent="desk")
    """
    project.server.script = choosing("a")
    bundle = project.record(program('return [team.compile().invoke(GO)["messages"][-1].text for team in teams]', setup))
    assert [agent for _, agent in steps_of(bundle)] == ["supervisor", "a", "supervisor", "desk", "a"]
    reproduces(project, bundle)
    project.server.script = choosing("b")
    (trial,) = project.fork(bundle, at=0)
    assert [agent for _, agent in steps_of(trial.bundle)] == ["supervisor", "b", "supervisor", "desk", "b"]


def test_a_supervisor_replays_and_forks_though_its_handoffs_come_from_a_set(project):
    setup = """
    from langgraph_supervisor import create_supervisor

    # So many that no two hash seeds give the same order.
    team = create_supervisor([create_agent(model, name=f"a{n}") for n in range(16)], model=model).compile()
    """
    project.server.script = lambda request: "Done." if request.tool_results else Call("transfer_to_a3")
    bundle = project.record(program('return team.invoke(GO)["messages"][-1].text', setup))
    assert [step for step, _ in reproduces(project, bundle).reordered] == [0, 2]
    (trial,) = project.fork(bundle, at=2, output="Mended.")
    assert (trial.replayed, trial.result, symrepl.diff(bundle, trial.bundle).first_difference) == (2, "Mended.", 2)
    assert reproduces(project, trial.bundle).reordered == ()


def test_each_answer_to_an_interrupt_is_one_human_step_that_a_fork_can_change(project):
    body = """
    def desk(state):
        return {"messages": model.invoke(f"{interrupt('Who?')} {interrupt('Sure?')}")}

    graph = StateGraph(MessagesState).add_node(desk).add_edge(START, "desk").compile(InMemorySaver())
    graph.invoke(GO, THREAD)
    graph.invoke(Command(resume="Ada"), THREAD)
    return graph.invoke(Command(resume="yes"), THREAD)["messages"][-1].text
    """
    bundle = project.record(program(body))
    asked = [(step.agent, step.input, step.output) for step in symrepl.load(bundle).steps if step.kind == "human"]
    assert asked == [("desk", "Who?", "Ada"), ("desk", "Sure?", "yes")]
    reproduces(project, bundle)
    assert project.fork(bundle, at=0, output="Bo")[0].result == "You said: Bo yes"


def dump(name):
    with sqlite3.connect(name) as database:
        return list(database.iterdump())


def test_a_checkpointer_is_found_as_it_was_and_never_changed(project):
    body = """
    async with AsyncSqliteSaver.from_conn_string("threads.db") as saver:
        await create_agent(model, checkpointer=saver).ainvoke(GO, THREAD)
    with SqliteSaver.from_conn_string("threads.db") as saver:
        graph = create_agent(model, checkpointer=saver)
        graph.invoke(GO, THREAD)
        return next(graph.get_state_history(THREAD)).values["messages"][-1].text
    """
    setup = """
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
    """
    source = program(body, setup)
    project.server.script = lambda request: f"Reply {request.text.count('Ping')}{' MENDED' * ('Hint' in request.text)}"
    *_, bundle, _ = (project.record(source) for _ in range(3))
    before = dump("threads.db")
    assert reproduces(project, bundle).result == "Reply 4"
    (trial,) = project.fork(bundle, at=1, output="Mine", allow=["files"])
    assert (trial.result, dump("threads.db")) == ("Mine", before)
    project.fork(bundle, at=0, output="Mine", allow=["files"])
    assert "Mine" in project.server.requests[-1].text  # The second checkpointer has the first one's turn.
    Path("threads.db").unlink()
    assert reproduces(project, bundle).result == "Reply 4"


def test_two_checkpointers_in_memory_stay_apart(project):
    body = """
    for _ in range(2):
        with SqliteSaver.from_conn_string(":memory:") as saver:
            state = create_agent(model, checkpointer=saver).invoke(GO, THREAD)
    return len(state["messages"])
    """
    bundle = project.record(program(body, "from langgraph.checkpoint.sqlite import SqliteSaver"))
    assert reproduces(project, bundle).result == 2


@pytest.mark.parametrize(("answer", "kept"), [(Call("keep", text="hello"), ["hello", "old"]), ("No.", ["old"])])
def test_a_fork_finds_in_a_store_only_what_was_there_and_what_its_tools_put(project, answer, kept):
    setup = """
    from langgraph.store.sqlite.aio import AsyncSqliteStore

    async def keep(text: str, runtime: ToolRuntime) -> str:
        "Keep a note."
        await runtime.store.aput(("notes",), text, {"text": text})
        return "Kept."
    """
    body = """
    async with AsyncSqliteStore.from_conn_string("store.db") as store:
        await store.setup()
        await create_agent(model, [keep], store=store).ainvoke(GO)
        return sorted([item.key for item in await store.asearch(("notes",))])
    """
    project.server.script = lambda request: "Done." if request.tool_results else Call("keep", text="old")
    project.record(program(body, setup))
    project.server.script = first_tool_then_done
    bundle, before = project.record(program(body, setup)), dump("store.db")
    reproduces(project, bundle)
    project.server.script = lambda request: "Done." if request.tool_results else answer
    (trial,) = project.fork(bundle, at=0, allow=["files"])
    assert (trial.result, dump("store.db")) == (kept, before)


def test_a_replay_in_the_programs_own_process_leaves_its_memory_alone(project):
    setup = "from langgraph.store.memory import InMemoryStore\nsaver, store = InMemorySaver(), InMemoryStore()"
    source = stacks.HEAD + HEAD + setup
    source += """
@symrepl.record
def talk():
    store.put(("seen",), str(len(store.search(("seen",)))), {})
    return len(create_agent(model, checkpointer=saver).invoke(GO, THREAD)["messages"])

from pathlib import Path
talk()
(first,) = Path(".symrepl/bundles").glob("*.symrepl")
talk()
print(symrepl.replay(first, fn=talk).status, len(store.search(("seen",))), talk())
"""
    project.write(source)
    ran = project.run()
    assert ran.stdout.split() == ["reproduced", "2", "6"], ran.stderr


def test_an_mcp_tool_is_one_step_and_a_replay_starts_no_server(project):
    body = """
    async with MCPAdapter({"mcpServers": {"shop": {"command": sys.executable, "args": ["shop.py"]}}}) as shop:
        return (await create_agent(model, await shop.list_tools(), name="clerk").ainvoke(GO))["messages"][-1].text
    """
    stacks.check_mcp(project, program(body, "from langchain.mcp import MCPAdapter"))


def test_a_scripts_result_is_the_last_reply_of_a_graph_that_it_only_streams(project):
    run = """
    from langgraph.func import entrypoint

    @entrypoint()
    async def desk(go):
        return (await clerk.ainvoke(go))["messages"]

    async def main():
        async for each in desk.astream(GO, stream_mode="messages"):
            print(each)

    asyncio.run(main())
    """
    stacks.check_script(project, stacks.script(HEAD, run))


def test_a_graph_that_imports_no_tools_replays_and_its_question_is_not_its_result(project):
    project.write("""
    from langgraph.graph import START, MessagesState, StateGraph

    class State(MessagesState):
        answer: int

    graph = StateGraph(State).add_node("desk", lambda _: {"answer": 42}).add_edge(START, "desk")
    graph.compile().invoke({"messages": [("user", "Ping")]})
    """)
    ran = project.cli("record", "app.py")
    assert "Warning" not in ran.stderr
    assert reproduces(project, project.bundles[0]).result["answer"] == 42


def test_a_tool_that_acts_once_it_is_approved_does_so_once_also_inside_another_agents_tool(project):
    project.server.script = first_tool_then_done
    setup = """
    def send(text: str) -> str:
        "Send it."
        return save_note(text) if interrupt({"send": text}).get("approved") else "Refused."

    mailer = create_agent(model, [send], name="mailer")

    def ask(text: str) -> str:
        "Have it sent."
        return mailer.invoke({"messages": [("user", text)]})["messages"][-1].text.strip()
    """
    body = """
    lead = create_agent(model, [ask], name="lead", checkpointer=InMemorySaver())
    (question,) = lead.invoke(GO, THREAD)["__interrupt__"]
    return question.value, lead.invoke(Command(resume={question.id: {"approved": True}}), THREAD)["messages"][-1].text
    """
    bundle = project.record(program(body, setup))
    assert list(reproduces(project, bundle).result) == [{"send": "hello"}, "Done."]
    (trial,) = project.fork(bundle, at=0, allow=["files"])
    assert (trial.divergence, list(trial.result), project.effects) == (None, [{"send": "hello"}, "Done."], ["hello"])


def test_the_example_passes_where_the_model_looks_both_up(project):
    turns = [Call("get_order", order_id="A-17"), Call("get_price", product_id="P4"), "42 euros."]
    project.server.script = lambda request: turns[len(request.tool_results)]
    bundle = project.record((Path(__file__).parents[3] / "examples/langgraph_agent/agent.py").read_text())
    assert steps_of(bundle) == [("model", "clerk"), ("tool", "tools")] * 2 + [("model", "clerk")]
    assert reproduces(project, bundle).outcome == "passed"


def test_a_bundle_from_before_the_adapters_replays_and_so_do_its_forks(project):
    project.server.script = first_tool_then_done
    setup = """
    if os.environ.get("EARLIER"):
        from symrepl._engine.hooks.adapters import entry_points
        del entry_points()["langgraph.pregel"], entry_points()["langchain_core.tools.base"]
    """
    bundle = project.record(program('return clerk.invoke(GO)["messages"][-1].text', setup), env={"EARLIER": "1"})
    assert steps_of(bundle) == list(speakers(None))
    reproduces(project, bundle)
    reproduces(project, project.fork(bundle, at=2)[0].bundle)
    assert project.effects == ["hello"]


def test_a_real_models_failure_and_the_trials_of_its_repair_replay_offline(project):
    root = Path(__file__).parents[3]
    project.write((root / "examples/langgraph_agent/agent.py").read_text(), "agent.py")
    kept = Path(shutil.copytree(root / "bundles/langgraph", "runs"))
    for place, outcomes in {
        "failure.symrepl": ["failed"],
        "treated": ["passed"] * 3,
        "control": ["failed"] * 3,
    }.items():
        ran = project.cli("replay", kept / place, "--check", "agent:gives_the_total", "--json", env=project.offline)
        assert [(each["status"], each["outcome"]) for each in ran.objects] == [("reproduced", o) for o in outcomes]
    assert project.server.requests == []
