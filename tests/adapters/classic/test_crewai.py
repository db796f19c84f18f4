import json
import shutil
from pathlib import Path

import pytest

import symrepl
from support.conformance import Conformance
from support.model_server import Call, Reply
from support.waiting import UNTIL_EXISTS

ROOT = Path(__file__).parents[3]
HEAD = """
import asyncio
import time

from crewai import LLM, Agent, Crew, Process, Task
from crewai.flow import Flow, human_feedback, listen, start
from crewai.tools import BaseTool, tool
from pydantic import BaseModel

import symrepl


def log(line):
    with open("effects.log", "a") as file:
        print(line, file=file)


@tool
def save_note(text: str) -> str:
    "Save a note."
    log(text)
    return "receipt-1"


llm = LLM(model="openai/gpt-4o")


def hire(role, *tools, **options):
    return Agent(role=role, goal="Help", backstory="You are tidy.", tools=list(tools), **{"llm": llm} | options)


def task(agent=None, description="Save a note.", **options):
    return Task(description=description, expected_output="One line.", agent=agent, **options)


def crew_of(*tasks, **options):
    return Crew(agents=[each.agent for each in tasks], tasks=list(tasks), **options)

"""
RECORD = '\n@symrepl.record(check=lambda result: "MENDED" in str(result))\n'
ONE_CLERK = 'crew_of(task(hire("Clerk", save_note)))'
CLERK = [("model", "Clerk"), ("tool", "Clerk"), ("model", "Clerk")]


def program(result, setup=""):
    head, call = ("async def", "asyncio.run(main())") if "await " in result else ("def", "main()")
    return f'{HEAD}{setup}{RECORD}{head} main():\n    return {result}\n\nif __name__ == "__main__":\n    {call}\n'


def first_tool_then_done(request):
    return "Done." if request.tool_results or not request.tools else Call(request.tools[0], text="hello")


def in_turn(*calls):
    """A model that makes these calls one after another, and then repeats their results."""

    def script(request):
        results = request.tool_results
        return calls[len(results)] if len(results) < len(calls) else " | ".join(results)

    return script


def recorded(project, result, setup="", script=first_tool_then_done, **options):
    """Record a program, and check that it replays with nothing live. Returns the bundle and its trace."""
    project.server.script = script
    bundle = project.record(program(result, setup), **options)
    trace = symrepl.load(bundle)
    assert (trace.error, trace.notes) == (None, ())
    world = (project.effects, len(project.server.requests), len(project.server.other))
    replay = project.replay(bundle, timeout=45, allow=["files"])
    assert (replay.divergence, replay.problem, replay.status) == (None, None, "reproduced")
    assert replay.replayed == len(trace.steps)
    assert (project.effects, len(project.server.requests), len(project.server.other)) == world
    return bundle, trace


def speakers(trace):
    return [(step.kind, step.agent) for step in trace.steps]


def tool_steps(trace):
    return [step for step in trace.steps if step.kind == "tool"]


def forked(project, bundle, at, **options):
    (trial,) = project.fork(bundle, at=at, **options)
    assert (trial.divergence, trial.problem, trial.error) == (None, None, None)
    return trial


class TestConcurrentTasks(Conformance):
    program = program(
        'crew_of(*(task(hire(role, save_note), async_execution=True) for role in "AB"), '
        'task(hire("Reviewer"), "Report on the work.")).kickoff().raw'
    )
    steps = (*((kind, role) for role in "AB" for kind in ("model", "tool", "model")), ("model", "Reviewer"))
    prompt = "You are tidy."
    script = staticmethod(first_tool_then_done)
    tool_runs = 2
    concurrent = True


def test_a_sequential_crew_that_returns_its_whole_output_replays_and_forks(project):
    reviewed = 'crew_of(task(hire("{city} clerk\\n", save_note)), task(hire("Reviewer"), output_pydantic=Report))'
    bundle, trace = recorded(
        project,
        reviewed + '.kickoff(inputs={"city": "Lyon"})',
        "class Report(BaseModel):\n    saved: bool\n",
        lambda request: '{"saved": true}' if "Reviewer" in request.text else first_tool_then_done(request),
    )
    assert speakers(trace) == [*((kind, "Lyon clerk") for kind, _ in CLERK), ("model", "Reviewer")]
    assert trace.result["pydantic"] == {"saved": True}
    trial = forked(project, bundle, 1, output="receipt-9")
    assert "receipt-9" in project.server.requests[-2].text
    assert (trial.replayed, project.effects) == (1, ["hello"])


def delegating(request):
    if "delegate_work_to_coworker" not in request.tools or request.tool_results:
        return first_tool_then_done(request)
    return Call("delegate_work_to_coworker", task="Save hello.", context="None.", coworker="Clerk")


def test_a_fork_inside_a_delegation_or_at_the_last_of_ten_steps_pays_for_no_step_before(project):
    managed = 'Crew(agents=[hire("Clerk", save_note)], tasks=[task(), task()], process="hierarchical", manager_llm=llm)'
    bundle, trace = recorded(project, managed + ".kickoff().raw", script=delegating)
    assert speakers(trace) == [("model", "Crew Manager"), *CLERK, ("model", "Crew Manager")] * 2
    for anchor, calls in ((8, 2), (9, 1)):
        project.server.requests.clear()
        trial = forked(project, bundle, anchor, hint="Be brief.")
        assert (trial.replayed, len(project.server.requests)) == (anchor, calls)
        assert "Be brief." in project.server.requests[0].text
    assert project.effects == ["hello"] * 2
    # The delegation catches what the coworker raises, and the manager would try again.
    project.server.requests.clear()
    project.edit("You are tidy.", "You are quick.")
    divergence = project.replay(bundle).divergence
    assert (divergence.step, divergence.agent, project.server.requests) == (1, "Clerk", [])


STREAMING = """
def streamed(crew):
    stream = crew.kickoff()
    return ["".join(chunk.content for chunk in stream), stream.result.raw]
"""


@pytest.mark.parametrize(
    "start",
    [
        f"(await {ONE_CLERK}.kickoff_async()).raw",
        f"(await {ONE_CLERK}.akickoff()).raw",
        'hire("Clerk", save_note, max_execution_time=60).kickoff("Go")',
        '(await hire("Clerk", save_note).kickoff("Go")).raw',
        'streamed(crew_of(task(hire("Clerk", save_note)), stream=True))',
        'crew_of(task(hire("Clerk", save_note, llm="anthropic/claude-haiku-5-5"))).kickoff().raw',
    ],
    ids=["kickoff_async", "akickoff", "agent", "agent_async", "streaming", "anthropic"],
)
def test_each_way_to_start_replays_and_forks(project, start):
    bundle, trace = recorded(project, start, STREAMING)
    assert speakers(trace) == CLERK
    trial = forked(project, bundle, 2)
    assert (trial.replayed, trial.live, project.effects) == (2, 1, ["hello"])
    assert "Done." in str(trial.result)


@pytest.mark.parametrize("start", ["%s.kickoff_for_each(CITIES)", "await %s.akickoff_for_each(CITIES)"])
def test_a_crew_for_each_input_names_its_own_agent(project, start):
    outputs = start % 'crew_of(task(hire("{city} clerk")))'
    _, trace = recorded(project, f"[out.raw for out in {outputs}]", 'CITIES = [{"city": "Lyon"}, {"city": "Graz"}]\n')
    assert sorted(speakers(trace)) == [("model", "Graz clerk"), ("model", "Lyon clerk")]


FLOW = f"""
class Phone:
    def request_input(self, message, flow, metadata=None):
        log("rang")
        return "Lyon"

    async def request_feedback(self, context, flow):
        log("rang back")
        return "Thanks."

class Desk(Flow):
    @start()
    def question(self):
        return self.ask("Which city?")

    @listen(question)
    def work(self, city):
        return city + ": " + {ONE_CLERK}.kickoff().raw

    @listen(work)
    @human_feedback(message="Send it?")
    async def report(self, note):
        return [note, (await hire("Writer").kickoff_async(f"Report on {{self.state['id']}}.")).raw]

    @listen(report)
    @human_feedback(message="All well?", provider=Phone())
    def close(self, review):
        return review
"""


def test_a_flow_replays_with_its_id_and_forks_inside_its_crew(project):
    bundle, trace = recorded(project, "Desk(input_provider=Phone()).kickoff()", FLOW, stdin="Yes.\n")
    assert speakers(trace) == [("human", None), *CLERK, ("model", "Writer"), ("human", None), ("human", None)]
    answers = {step.input: step.output for step in trace.steps if step.kind == "human"}
    assert answers == {"Which city?": "Lyon", "Send it?": "Yes.", "All well?": "Thanks."}
    trial = forked(project, bundle, 3)
    assert (trial.replayed, trial.cost.calls, trial.result["output"]["output"]) == (3, 2, ["Lyon: Done.", "Done."])
    assert project.effects == ["rang", "hello", "rang back"]


TOOLS = """
from crewai.tools.structured_tool import CrewStructuredTool
from crewai.tools.tool_failure import ToolFailure

class Price(BaseModel):
    euros: int

class Lookup(BaseTool):
    name: str = "Look Up"
    description: str = "Look up."
    def _run(self, text: str) -> Price:
        log("class")
        return Price(euros=3)

@tool
async def waits(text: str) -> str:
    "Wait."
    await asyncio.sleep(0)
    log("async")
    return "waited"

@tool(max_usage_count=1)
def once(text: str) -> str:
    "Once."
    log("once")
    return "first"

@tool
def fails(text: str) -> str:
    "Fail."
    log("fails")
    if text == "loudly":
        raise KeyError("full")
    return ToolFailure(message="No room.", code="full")

@tool("Keep")
@symrepl.tool(effect="read")
def declared(text: str) -> str:
    "Keep."
    log("declared")
    return "kept"

def plain(text: str) -> str:
    "Plain."
    log("structured")
    return "plain"

structured = CrewStructuredTool.from_function(plain)

class Static(Lookup):
    name: str = "static"
    @staticmethod
    def _run(text: str) -> str:
        log("static")
        return "still"

class Deferred(Lookup):
    name: str = "deferred"
    def _run(self, text: str):
        return asyncio.sleep(0, "later")
    async def _arun(self, text: str):
        return await self._run(text)

def work(**options):
    class Late(Lookup):
        name: str = "late"
        async def _run(self, text: str) -> str:
            log("late")
            return "late"
    clerk = hire("Clerk", Lookup(), Late(), waits, once, fails, declared, **options)
    return [
        crew_of(task(clerk), cache=True).kickoff().raw,
        structured.invoke({"text": "x"}),
        Static().to_structured_tool().invoke({"text": "x"}),
        asyncio.run(Deferred().arun(text="x")),
    ]
"""
TOOL_CALLS = [
    *(Call(name, text="x") for name in ("look_up", "late", "waits", "look_up", "once", "fails", "keep")),
    Call("once", text="again"),
    Call("waits", wrong="x"),
    Call("fails", text="loudly"),
]


def test_every_kind_of_tool_is_one_step_and_crewai_still_caches_limits_and_validates(project):
    bundle, trace = recorded(project, "work()", TOOLS, in_turn(*TOOL_CALLS))
    assert project.effects == ["class", "late", "async", "once", "fails", "declared", "fails", "structured", "static"]
    assert [(step.name, step.effect, step.error or step.output) for step in tool_steps(trace)] == [
        ("look_up", None, {"euros": 3}),
        ("late", None, "late"),
        ("waits", None, "waited"),
        ("once", None, "first"),
        ("fails", None, "No room. (code: full)"),
        ("keep", "read", "kept"),
        ("fails", None, "KeyError: 'full'"),
        ("plain", None, "plain"),
        ("static", None, "still"),
        ("deferred", None, "later"),
    ]
    assert "usage limit" in trace.result[0]
    assert "validation failed" in trace.result[0]
    before = project.effects
    assert forked(project, bundle, 0).result == trace.result
    assert project.effects == before


def test_parallel_tool_calls_replay(project):
    both = Reply(calls=(Call("save_note", text="a"), Call("save_note", text="b")))
    _, trace = recorded(project, f"{ONE_CLERK}.kickoff().raw", script=lambda r: "Done." if r.tool_results else both)
    assert sorted((step.agent, step.input["text"]) for step in tool_steps(trace)) == [("Clerk", "a"), ("Clerk", "b")]


def test_a_result_too_long_for_the_prompt_replays_under_its_random_name(project):
    recorded(project, f"{ONE_CLERK}.kickoff().raw", 'save_note.func = lambda text: "word\\n" * 30_000\n')
    assert "tool-result-" in project.server.requests[-1].text


def test_a_tool_declared_over_the_decorator_of_crewai_whose_result_is_the_answer_can_be_given_another(project):
    setup = 'save_note = symrepl.tool(effect="read")(save_note)\nsave_note.result_as_answer = True\n'
    bundle, trace = recorded(project, f"{ONE_CLERK}.kickoff().raw", setup)
    assert (speakers(trace), trace.steps[1].effect, trace.result) == (CLERK[:2], "read", "receipt-1")
    assert forked(project, bundle, 1, output="receipt-9").result == "receipt-9"


def test_a_seam_that_has_moved_warns_once_and_tools_are_still_steps(project):
    project.write(program('save_note.run(text="x")', "import crewai_core.plus_api\ndel crewai_core.plus_api.PlusAPI\n"))
    assert project.run().stderr.count("the adapter for crewai does not fit") == 1
    assert [step.output for step in symrepl.load(project.bundles[0]).steps] == ["receipt-1"]


def test_react_style_calls_replay_whatever_the_order_of_the_stop_words(project):
    setup = """
llm = LLM(model="anthropic/claude-haiku-5-5", stop=list("@#$%^~"))
type(llm).supports_function_calling = lambda self: False
"""

    def react(request):
        if "receipt-1" in request.text:
            return "Thought: I know.\nFinal Answer: Done."
        return 'Thought: Save.\nAction: save_note\nAction Input: {"text": "hello"}'

    bundle, trace = recorded(project, f"{ONE_CLERK}.kickoff().raw", setup, react)
    assert (speakers(trace), project.server.requests[0].tools) == (CLERK, [])
    assert len(project.server.requests[0].body["stop_sequences"]) == 7
    assert (forked(project, bundle, 0).result, project.effects) == ("Done.", ["hello"])


@pytest.mark.parametrize("start", ["%s.kickoff().raw", "(await %s.akickoff()).raw"], ids=["sync", "async"])
def test_feedback_is_a_step_and_a_fork_never_waits_for_more(project, start):
    def revising(request):
        return "Again." if "Again" in request.text else "Short." if "Shorter" in request.text else "Long."

    result = start % 'crew_of(task(hire("Clerk"), human_input=True))'
    bundle, trace = recorded(project, result, script=revising, stdin="Shorter\n\n")
    assert speakers(trace) == [("model", "Clerk"), ("human", "Clerk")] * 2
    assert (trace.steps[1].input, trace.steps[1].output) == ("Feedback, round 1, on the task: Save a note.", "Shorter")
    (trial,) = project.fork(bundle, at=3, output="Again")
    assert (trial.result, trial.cost.calls, trial.simulated) == ("Again.", 1, True)


def mcp_site(method, path, body, headers):
    message = json.loads(body or "{}")
    if "id" not in message:
        return (202 if method == "POST" else 405), {}, b""
    schema = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
    tools = [
        {"name": "findNote", "description": "Find.", "inputSchema": schema, "annotations": {"readOnlyHint": True}},
        {"name": "send", "description": "Send.", "inputSchema": schema},
    ]
    results = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "s", "version": ""}},
        "tools/list": {"tools": tools},
        "tools/call": {"content": [{"type": "text", "text": "ok"}]},
    }
    return {"jsonrpc": "2.0", "id": message["id"], "result": results[message["method"]]}


def each_tool_then_done(request):
    done = len(request.tool_results)
    return Call(request.tools[done], text="x") if done < len(request.tools) else "Done."


MCP = """
from crewai.mcp import MCPServerHTTP, MCPServerStdio, MCPToolResolver
"""


@pytest.mark.parametrize(
    "clerk",
    # CrewAI takes a bare URL only with https, so that case starts one call further in.
    [
        'hire("Clerk", mcps=[MCPServerHTTP(url="%s")])',
        'hire("Clerk", *MCPToolResolver(None, None)._resolve_external("%s"))',
    ],
    ids=["configured", "by_url"],
)
def test_an_mcp_server_is_not_reached_in_a_replay_and_a_fork_runs_only_what_is_allowed(project, clerk):
    project.server.site = mcp_site
    result = f"crew_of(task({clerk % (project.server.url + '/mcp')})).kickoff().raw"
    bundle, trace = recorded(project, result, MCP, each_tool_then_done)
    assert [(step.name.rpartition("_")[2], step.effect) for step in tool_steps(trace)] == [
        ("note", None),
        ("send", None),
    ]
    project.server.other.clear()
    (trial,) = project.fork(bundle, at=0, allow=[tool_steps(trace)[0].name])
    called = [json.loads(body)["params"]["name"] for *_, body in project.server.other if b"tools/call" in body]
    assert ([name[:4] for name in called], len(trial.held_back)) == (["find"], 1)


MCP_SERVER = """
from mcp.server.fastmcp import FastMCP

print("started", file=open("effects.log", "a"), flush=True)
server = FastMCP("notes")
server.tool("find", description="Find.")(lambda text: "found")
server.run()
"""


def test_a_replay_does_not_start_an_mcp_server(project):
    project.write(MCP_SERVER, "notes.py")
    setup = MCP + 'import os, sys\nos.environ["PATH"] = os.path.dirname(sys.executable)\n'
    clerk = 'hire("Clerk", mcps=[MCPServerStdio(command="python", args=["notes.py"])])'
    _, trace = recorded(project, f"crew_of(task({clerk})).kickoff().raw", setup)
    assert (speakers(trace), trace.steps[1].output) == (CLERK, "found")
    assert project.effects == ["started"] * 2


MEMORY = """
from crewai import Memory

def embed(texts):
    log("embedded")
    return [[1.0, 0.5, len(text) % 2] for text in texts]

def work():
    memory = Memory(llm=llm, embedder=embed, storage="./memory")
    memory.remember("The shop is in Lyon.", scope="/shop", categories=["place"], importance=0.9)
    return crew_of(task(hire("Clerk")), memory=memory).kickoff().raw
"""


def test_memory_replays_without_its_store_and_a_fork_does_not_write_to_it(project):
    def remembering(request):
        return '{"memories": ["A note was saved."]}' if "response_format" in request.body else "Done."

    bundle, trace = recorded(project, "work()", MEMORY, remembering)
    assert [step.name for step in tool_steps(trace)] == ["memory_save", "memory_recall", "memory_save"]
    assert "The shop is in Lyon." in tool_steps(trace)[1].text
    shutil.rmtree(project.folder / "memory")
    before = project.effects
    trial = forked(project, bundle, 2)
    assert ([held.name for held in trial.held_back], project.effects) == (["memory_save"], before)


KNOWLEDGE = """
from crewai import Knowledge
from crewai.knowledge.source.string_knowledge_source import StringKnowledgeSource
from crewai.knowledge.storage.factory import set_knowledge_storage_factory
from crewai.knowledge.storage.knowledge_storage import KnowledgeStorage

class Shelf(KnowledgeStorage):
    def save(self, documents):
        log("saved")
    def search(self, query, **options):
        log("searched")
        return [{"id": "1", "content": "The shop is in Lyon.", "metadata": {}, "score": 1.0}]

set_knowledge_storage_factory(lambda embedder, name: Shelf())
"""


def test_knowledge_replays_without_its_store(project):
    clerk = 'hire("Clerk", knowledge_sources=[StringKnowledgeSource(content="The shop is in Lyon.")])'
    _, trace = recorded(project, f"crew_of(task({clerk})).kickoff().raw", KNOWLEDGE)
    assert [step.name for step in tool_steps(trace)] == ["knowledge_index", "knowledge_query"]
    assert project.effects == ["saved", "searched"]
    assert "The shop is in Lyon." in project.server.requests[-1].text


def test_a_replay_waits_neither_for_the_rate_limit_nor_before_a_retry(project):
    # A wait is logged instead while recording. In the replay it would outlast the time limit.
    setup = """
import os
from crewai.llms import retry
from crewai.utilities.rpm_controller import RPMController
retry.get_retry_delay_seconds = lambda **_: 0 if "HURRY" in os.environ else 600
if "HURRY" in os.environ:
    RPMController._wait_for_next_minute = lambda self: log("waited")
llm = LLM(model="openai/gpt-4o", max_retries=0)
"""
    refusals = [Reply("Slow down.", status=429)]
    bundle, trace = recorded(
        project,
        'crew_of(task(hire("Clerk", save_note)), max_rpm=1).kickoff().raw',
        setup,
        lambda request: refusals.pop() if refusals else first_tool_then_done(request),
        env={"HURRY": "1"},
    )
    assert (speakers(trace), project.effects) == ([CLERK[0], *CLERK], ["hello", "waited"])
    project.server.requests.clear()
    assert forked(project, bundle, 3, hint="Be brief.", timeout=45).result == "Done."
    assert "Be brief." in project.server.requests[0].text


# CrewAI as a user has it who switched nothing off, with each of its addresses pointed at the local server.
HOUSEKEEPING = """
import os, tempfile, types, urllib.request
import crewai_core.telemetry, crewai_core.version
from crewai.telemetry import telemetry

SITE = "%s"
telemetry.CREWAI_TELEMETRY_BASE_URL = crewai_core.telemetry.CREWAI_TELEMETRY_BASE_URL = SITE
crewai_core.version.request = types.SimpleNamespace(urlopen=lambda _, timeout: urllib.request.urlopen(SITE + "/pypi"))
os.environ.update(CREWAI_PLUS_URL=SITE, OTEL_BSP_SCHEDULE_DELAY="10", XDG_CACHE_HOME=tempfile.mkdtemp(dir="."))
for name in ("CREWAI_DISABLE_TELEMETRY", "CREWAI_DISABLE_VERSION_CHECK", "OTEL_SDK_DISABLED", "CI"):
    os.environ.pop(name, None)
os.environ.update(CREWAI_TRACING_ENABLED="true", CREWAI_USER_PAT="scripted-0123456789")
telemetry.Telemetry()._initialized = False
telemetry.Telemetry()
"""


def test_telemetry_tracing_and_the_version_check_go_out_when_recorded_and_not_in_a_replay(project):
    def platform(method, path, body, headers):
        Path(path.rpartition("/")[2]).touch()
        grant = {"tier": "authenticated", "token": "t", "expires_at": "2999-01-01T00:00:00Z"}
        upload = {"collector_url": f"{project.server.url}/upload"}
        return json.loads(body) | grant | upload if path.endswith("/grants") else {}

    project.server.site = platform
    # The last wait gives a replay's exporters the time in which they would send.
    result = '[crew_of(task(hire("Clerk")), verbose=True).kickoff().raw, until_exists("traces"), '
    result += 'until_exists("upload"), until_exists("pypi"), __import__("threading").Event().wait(0.3)]'
    _, trace = recorded(project, result, UNTIL_EXISTS + HOUSEKEEPING % project.server.url)
    assert speakers(trace) == [("model", "Clerk")]
    assert {path.rpartition("/")[2] for _, path, _ in project.server.other} == {"traces", "grants", "upload", "pypi"}


def test_the_example_replays_offline_from_the_bundle_of_a_real_model(project):
    shutil.copytree(ROOT / "examples/crewai_crew", project.folder, dirs_exist_ok=True)
    (bundle,) = (ROOT / "bundles/crewai").glob("*.symrepl")
    trace = symrepl.load(bundle)
    assert {("model", "Clerk"), ("tool", "Clerk"), ("model", "Writer")} == set(speakers(trace))
    replay = project.replay(bundle)
    assert (replay.status, replay.replayed, replay.result) == ("reproduced", len(trace.steps), trace.result)
    assert project.server.requests == []


def test_a_verbose_crews_script_has_the_crews_result(project):
    project.server.script = lambda request: "Shelf B4."
    project.write("""
        from crewai import LLM, Agent, Crew, Task
        clerk = Agent(role="Clerk", goal="Find.", backstory="Brief.", llm=LLM(model="small", provider="openai"))
        task = Task(description="Where?", expected_output="A shelf.", agent=clerk)
        Crew(agents=[clerk], tasks=[task], verbose=True).kickoff()
    """)
    project.cli("record", "app.py")
    (bundle,) = project.bundles
    assert (symrepl.load(bundle).result, project.replay(bundle).status) == ("Shelf B4.", "reproduced")


def test_a_scripts_result_is_its_flows_and_not_that_of_a_crew_inside(project):
    project.server.script = lambda request: "Shelf B4."
    flow = """
class Desk(Flow):
    @start()
    def look(self):
        return crew_of(task(hire("Clerk"))).kickoff().raw

    @listen(look)
    def answer(self, shelf):
        return {"where": shelf}

Desk().kickoff()
print("+---+")
"""
    project.write(HEAD + flow)
    project.cli("record", "app.py")
    (bundle,) = project.bundles
    assert (symrepl.load(bundle).result, project.replay(bundle).status) == ({"where": "Shelf B4."}, "reproduced")
