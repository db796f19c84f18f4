"""AgentChat's teams, agents and tools."""

import json
import random
import re
from pathlib import Path

import pytest

import symrepl
from support.agentchat import assert_forks_at, assert_replays, first_tool_then_done, program, steps_of
from support.conformance import Conformance
from support.model_server import Call, Reply
from support.stacks import check_script

ORCHESTRATOR = "MagenticOneOrchestrator"
MAGENTIC_ONE = program("""
    coder = MagenticOneCoderAgent("coder", client)
    terminal = CodeExecutorAgent("terminal", LocalCommandLineCodeExecutor(), sources=["coder"])
    team = MagenticOneGroupChat([coder, terminal, clerk()], client)
    return (await team.run(task="Add up, then save a note.")).messages[-1].content
""", """
from autogen_ext.agents.magentic_one import MagenticOneCoderAgent
from autogen_ext.code_executors.local import LocalCommandLineCodeExecutor
""")  # fmt: skip


def ledger(speaker, progress=True):
    answers = {
        "is_request_satisfied": speaker is None,
        "is_in_loop": False,
        "is_progress_being_made": progress,
        "next_speaker": speaker or "clerk",
        "instruction_or_question": f"Your turn, {speaker}.",
    }
    return json.dumps({key: {"reason": "So it is.", "answer": answer} for key, answer in answers.items()})


def magentic_one(request):
    if "is_request_satisfied" in request.last or "response_format" in request.body:
        waiting = (name for name in ("coder", "terminal", "clerk") if f"Your turn, {name}." not in request.text)
        return ledger(next(waiting, None))
    if "Your turn, coder." in request.last:
        return f"```sh\necho code >> {Path.cwd()}/effects.log; echo $((20 + 22))\n```"
    return first_tool_then_done(request)


class TestMagenticOne(Conformance):
    program = MAGENTIC_ONE
    steps = (
        *[("model", ORCHESTRATOR)] * 3,
        ("model", "coder"),
        ("model", ORCHESTRATOR),
        ("code", "terminal"),
        ("model", ORCHESTRATOR),
        ("model", "clerk"),
        ("tool", "clerk"),
        *[("model", ORCHESTRATOR)] * 2,
    )
    prompt = "You save notes."
    script = staticmethod(magentic_one)
    tool_runs = 2
    repeats = 20

    def test_the_task_and_the_ledgers_are_shown_as_such(self, project, bundle):
        (trace,) = project.cli("show", bundle, "--json").objects
        assert trace["task"] == "Add up, then save a note."
        assert [step["purpose"] for step in trace["steps"]] == [
            "task ledger: facts",
            "task ledger: plan",
            *["progress ledger", None] * 3,
            None,
            "progress ledger",
            "final answer",
        ]


def test_a_stalled_orchestrator_updates_its_task_ledger(project):
    project.server.script = lambda request: ledger("clerk", False) if "response_format" in request.body else "Noted."
    bundle = project.record(
        program('\n    return await MagenticOneGroupChat([clerk()], client, max_stalls=1, max_turns=1).run(task="Go")')
    )
    assert [step.purpose for step in symrepl.load(bundle).steps[2:]] == [
        *["progress ledger", "task ledger: updated facts", "task ledger: updated plan"] * 2,
        "final answer",
    ]
    assert_replays(project, bundle)


def work(name):
    return [f"{name}: model", f"{name}: save_note"]


OWN_AGENT = """
from autogen_agentchat.base import Response
from autogen_agentchat.messages import TextMessage
from autogen_core.models import UserMessage
from autogen_core.tools import FunctionTool

class Own(BaseChatAgent):
    produced_message_types = (TextMessage,)

    async def on_messages(self, messages, cancellation_token):
        reply = await client.create([UserMessage(content="Go", source="user")])
        receipt = await FunctionTool(save_note, "Saves.").run_json({"text": reply.content}, cancellation_token)
        return Response(chat_message=TextMessage(content=receipt, source=self.name))

    async def on_reset(self, cancellation_token):
        pass
"""
SETUP = "from autogen_agentchat.tools import AgentTool, TeamTool\n" + OWN_AGENT
# What runs the task, its steps, and a step to fork at.
TEAMS = {
    "streaming and reflecting": (
        "clerk(model_client_stream=True, reflect_on_tool_use=True)",
        [*work("clerk"), "clerk: model"],
        2,
    ),
    "own agent": ('Own("mine", "Saves.")', work("mine"), 1),
    "round robin of ten steps": (
        'RoundRobinGroupChat([clerk(f"a_{n}", model_client_stream=n % 2 == 0) for n in range(5)], max_turns=5)',
        [step for n in range(5) for step in work(f"a_{n}")],
        9,
    ),
    "selector": (
        'SelectorGroupChat([clerk("idle"), clerk()], client, max_turns=1)',
        ["SelectorGroupChatManager: model", *work("clerk")],
        1,
    ),
    "swarm": (
        'Swarm([clerk("desk", tools=[], handoffs=["clerk"]), clerk()], max_turns=2)',
        ["desk: model", *work("clerk")],
        0,
    ),
    "nested team": (
        'RoundRobinGroupChat([clerk("a"), RoundRobinGroupChat([clerk("b"), clerk("c")], max_turns=2)], max_turns=2)',
        [*work("a"), *work("b"), *work("c")],
        4,
    ),
    "society of mind": (
        'SocietyOfMindAgent("mind", RoundRobinGroupChat([clerk()], max_turns=1), client)',
        [*work("clerk"), "mind: model"],
        2,
    ),
    "agent as a tool": (
        'clerk("lead", tools=[AgentTool(clerk("ask_clerk"))], reflect_on_tool_use=True)',
        ["lead: model", *work("ask_clerk"), "lead: model"],
        1,
    ),
    "team as a tool": (
        'clerk("lead", tools=[TeamTool(RoundRobinGroupChat([clerk("b"), clerk("c")], max_turns=2), "ask_team", "")])',
        ["lead: model", *work("b"), *work("c")],
        3,
    ),
}


@pytest.mark.parametrize(("team", "steps", "anchor"), TEAMS.values(), ids=TEAMS)
def test_a_team_names_its_agents_replays_and_forks(project, team, steps, anchor):
    project.server.script = lambda request: "clerk" if "role play" in request.text else first_tool_then_done(request)
    bundle = project.record(program(f'\n    return await {team}.run(task="Go")', SETUP))
    assert steps_of(bundle) == steps
    assert [step.purpose for step in symrepl.load(bundle).steps] == [
        "next speaker" if step.startswith("Selector") else None for step in steps
    ]
    assert_replays(project, bundle)
    trial = assert_forks_at(project, bundle, anchor)
    assert {held.name for held in trial.held_back} <= {"save_note"}
    assert len(project.effects) == sum("save_note" in step for step in steps)


def test_concurrent_agents_with_parallel_tools_replay_every_time(project):
    def script(request):
        if request.tool_results:
            return Reply("Done.", delay=random.random() / 20, chunk_delay=0.005)
        return Reply(calls=(Call("save_note", text="x"), Call("save_note", text="y")), delay=random.random() / 20)

    project.server.script = script
    bundle = project.record(
        program("""
    agents = [clerk(name, reflect_on_tool_use=True, model_client_stream=name != "a") for name in "abc"]
    graph = DiGraphBuilder()
    for agent in agents:
        graph.add_node(agent)
    return await GraphFlow(agents, graph.build()).run(task="Go")
""")
    )
    assert sorted(steps_of(bundle)) == sorted(step for name in "abc" for step in work(name) * 2)
    for _ in range(20):
        assert_replays(project, bundle)
    assert_forks_at(project, bundle, 6)
    assert len(project.effects) == 6


def test_a_stream_s_reader_is_not_taken_for_the_agent(project):
    bundle = project.record(
        program(
            """
    async for message in clerk(tools=[]).run_stream(task="Go"):
        if getattr(message, "source", None) == "clerk":
            await client.create([UserMessage(content="Translate it.", source="user")])
""",
            SETUP,
        )
    )
    assert steps_of(bundle) == ["clerk: model", "None: model"]


def test_a_team_that_fails_with_a_traceback_fails_in_the_same_way(project):
    project.server.script = lambda request: Reply("The prompt is too long.", status=400)
    bundle = project.record(program('\n    return await RoundRobinGroupChat([clerk()]).run(task="Go")'))
    recorded, replay = symrepl.load(bundle), project.replay(bundle)
    assert "Traceback" in recorded.error
    assert (replay.status, replay.error) == ("reproduced", recorded.error)


TOOLS = """
from autogen_agentchat.messages import TextMessage
from autogen_core.tools import BaseStreamTool, FunctionTool, StaticWorkbench, ToolOverride
from pydantic import BaseModel

@symrepl.tool(effect="read")
def look_up(text: str) -> object:
    save_note(text)
    return object()

def broken(text: str) -> str:
    raise KeyError(text)

class Text(BaseModel):
    text: str

class Slow(BaseStreamTool):
    async def run(self, args, cancellation_token):
        raise NotImplementedError

    async def run_stream(self, args, cancellation_token):
        yield TextMessage(content="Halfway.", source="slow")
        yield Text(text=save_note(args.text))
"""


def test_tools_that_raise_stream_or_return_what_cannot_be_stored_replay(project):
    project.server.script = lambda request: Reply(calls=tuple(Call(tool, text=tool) for tool in request.tools))
    body = """
    # A small model may give its arguments as a string.
    refusal = await StaticWorkbench([FunctionTool(save_note, "Saves.")]).call_tool("save_note", "hello")
    return [refusal.is_error, await clerk(tools=[broken, look_up, Slow(Text, Text, "slow", "")]).run(task="Go")]
"""
    bundle = project.record(program(body, TOOLS))
    trace = symrepl.load(bundle)
    assert (trace.steps[0].input, trace.result[0]) == ("hello", True)
    assert sorted(steps_of(bundle)[1:]) == ["clerk: broken", "clerk: look_up", "clerk: model", "clerk: slow"]
    assert [step.error for step in trace.steps[1:] if step.error] == ["KeyError: 'broken'"]
    assert "Halfway." in str(trace.result)
    assert_replays(project, bundle)


def test_a_decorated_tool_is_one_step_and_keeps_its_effect_under_another_name(project):
    project.server.script = first_tool_then_done
    body = """
    bench = StaticWorkbench([FunctionTool(look_up, "Looks.")], {"look_up": ToolOverride(name="find")})
    return (await clerk(tools=None, workbench=bench).run(task="Go")).messages[-1].content
"""
    bundle = project.record(program(body, TOOLS))
    assert [(step.name, step.effect) for step in symrepl.load(bundle).steps[1:]] == [("find", "read")]
    assert assert_forks_at(project, bundle, 0).held_back == ()
    assert assert_forks_at(project, bundle, 1, output="Nothing found.").result == "Nothing found."


@pytest.mark.parametrize(
    "options", ["", ", input_func=lambda prompt: save_note(prompt) and 'yes'"], ids=["stdin", "own"]
)
def test_the_user_proxy_is_asked_once_and_a_fork_can_change_its_answer(project, options):
    body = f"""
    team = RoundRobinGroupChat([UserProxyAgent("customer"{options}), clerk(tools=[])], max_turns=2)
    return (await team.run(task="Shall I?")).messages[-1].content
"""
    bundle = project.record(program(body), stdin="yes\n")
    assert steps_of(bundle) == ["customer: human", "clerk: model"]
    assert symrepl.load(bundle).result == "You said: yes"
    assert_replays(project, bundle)
    assert assert_forks_at(project, bundle, 0, output="no").result == "You said: no"


def test_a_scripts_result_is_its_teams_last_message(project):
    run = 'Console(RoundRobinGroupChat([clerk(tools=[])], max_turns=1).run_stream(task="Go"))'
    source = program(f'\n    await {run}\n    print("+---+")\n', "from autogen_agentchat.ui import Console\n")
    check_script(project, re.sub(r"@symrepl.record.*\n", "", source))
