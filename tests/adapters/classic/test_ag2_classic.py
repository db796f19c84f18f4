import re
import shutil
from pathlib import Path

import pytest

import symrepl
from support.conformance import Conformance
from support.model_server import Call, Reply

ROOT = Path(__file__).parents[3]
HEAD = """
import asyncio
import os

import autogen
from autogen import ConversableAgent, GroupChat, GroupChatManager, LLMConfig, register_function
from autogen.agentchat.group import AgentNameTarget, AgentTarget, ContextVariables, ReplyResult

import symrepl


def save_note(text: str) -> str:
    "Save a note."
    with open("effects.log", "a") as log:
        print(text, file=log)
    return "receipt-1"


def config(**options):
    return LLMConfig({"model": "gpt-4o", "base_url": os.environ["OPENAI_BASE_URL"]}, **options)


def done(message):
    return "Done." in (message.get("content") or "")


def model(name, prompt="You work.", **options):
    return ConversableAgent(name, prompt, **{"llm_config": config(), "human_input_mode": "NEVER"} | options)


def proxy(name="user", **options):
    return ConversableAgent(name, **{"human_input_mode": "NEVER", "is_termination_msg": done} | options)


def pair(function=save_note, name="clerk"):
    clerk, desk = model(name, "You save notes."), proxy(f"{name}_desk")
    register_function(function, caller=clerk, executor=desk, name="save_note", description="Save a note.")
    return clerk, desk
"""


def program(body, setup=""):
    define, start = ("async def", "asyncio.run(main())") if re.search(r"\bawait\b", body) else ("def", "main()")
    record = '@symrepl.record(check=lambda result: "MENDED" in str(result))'
    return f'{HEAD}{setup}\n{record}\n{define} main():{body}\n\nif __name__ == "__main__":\n    {start}\n'


def tool_then_done(request):
    if "select the next role" in request.text:
        return "writer" if request.tool_results else "clerk"
    return Call(request.tools[0], text="hello") if request.tools and not request.tool_results else "Done."


def record(project, body, setup="", script=tool_then_done, **options):
    """Record a program, check that it replays with no call and no tool run, and return its bundle and trace."""
    project.server.script = script
    bundle = project.record(program(body, setup), **options)
    trace, requests, effects = symrepl.load(bundle), len(project.server.requests), project.effects
    assert (trace.error, trace.notes) == (None, ())
    replay = project.replay(bundle, allow=["files"])
    assert (replay.divergence, replay.result, replay.replayed) == (None, trace.result, len(trace.steps))
    assert (len(project.server.requests), project.effects) == (requests, effects)
    return bundle, trace


def steps(trace):
    return [f"{step.agent}:{step.kind}" for step in trace.steps]


def fork(project, bundle, at, **options):
    project.server.requests.clear()
    (trial,) = project.fork(bundle, at=at, **options)
    assert (trial.divergence, trial.problem, trial.replayed) == (None, None, at)
    return trial


class TestConcurrentChats(Conformance):
    program = program("""
    chats = [desk.a_initiate_chat(clerk, message=clerk.name) for clerk, desk in (pair(name="a"), pair(name="b"))]
    return [(await chat).summary for chat in asyncio.as_completed(chats)]""")
    steps = tuple(step for name in "ab" for step in (("model", name), ("tool", f"{name}_desk"), ("model", name)))
    prompt = "You save notes."
    script = staticmethod(tool_then_done)
    tool_runs = 2
    concurrent = True


GROUP = """
    clerk, desk = pair()
    chat = GroupChat([desk, clerk, model("writer", "You report.")], messages=[], max_round=6)
    chair = GroupChatManager(chat, name="chair", llm_config=config(), is_termination_msg=done)
    START(chair, message="Save a note.")
    return chat.messages[-1]["content"]"""


@pytest.mark.parametrize("start", ["desk.initiate_chat", "await desk.a_initiate_chat"])
def test_the_manager_of_a_group_chat_selects_the_speakers_under_its_own_name(project, start):
    bundle, trace = record(project, GROUP.replace("START", start))
    assert steps(trace) == ["chair:model", "clerk:model", "clerk_desk:tool", "chair:model", "writer:model"]
    assert [step.index for step in trace.steps if step.purpose == "speaker selection"] == [0, 3]
    assert fork(project, bundle, 3, output="clerk").result == "Done."
    assert "You save notes." in project.server.requests[0].text


def test_a_fork_inside_a_nested_chat_or_at_the_last_of_ten_steps_pays_for_no_step_before_it(project):
    body = """
    lead, inner = model("lead"), [pair(name=name) for name in "abc"]
    chats = [{"sender": desk, "recipient": clerk, "message": "Save a note."} for clerk, desk in inner]
    lead.register_nested_chats(chats, trigger="user")
    return proxy().initiate_chat(lead, message="Go", summary_method="reflection_with_llm").summary"""
    bundle, trace = record(project, body)
    nested = [step for name in "abc" for step in (f"{name}:model", f"{name}_desk:tool", f"{name}:model")]
    assert (steps(trace), trace.steps[9].purpose) == ([*nested, "lead:model"], "summary")
    for at, calls in ((9, 1), (5, 4)):
        assert fork(project, bundle, at).result == "Done."
        assert len(project.server.requests) == calls
    assert len(project.effects) == 3


HANDOFFS = """
from autogen import UpdateSystemMessage
from autogen.agentchat.group import OnCondition, StringLLMCondition
from autogen.agentchat.group.patterns import DefaultPattern

class Database:
    "No bundle can store one."

class Row:
    def __repr__(self):
        raise RuntimeError("The session is closed.")

shared = ContextVariables({"notes": [], "draft": 1, "database": Database(), "row": Row()})

@symrepl.tool(effect="read")
def keep(text: str, context_variables: ContextVariables) -> ReplyResult:
    context_variables["notes"].append(text)
    shared.remove("draft")
    context_variables.remove("draft")
    shared["saved"] = True
    return ReplyResult(message=save_note(text), target=AgentNameTarget("writer"), context_variables=context_variables)

def pattern():
    triage, clerk = model("triage"), model("clerk")
    clerk.register_for_llm(name="save_note", description="Save a note.")(keep)
    writer = model("writer", update_agent_state_before_reply=UpdateSystemMessage("Notes: {notes}"))
    triage.handoffs.add_llm_condition(OnCondition(target=AgentTarget(clerk), condition=StringLLMCondition("A note.")))
    return DefaultPattern(triage, [triage, clerk, writer], context_variables=shared)
"""


def hand_off_then_save(request):
    if not request.tools:
        return "Done."
    return Call(request.tools[0], **({} if request.tools[0].startswith("transfer") else {"text": "hello"}))


@pytest.mark.parametrize("start", ["autogen.agentchat.", "await autogen.agentchat.a_"])
def test_handoffs_are_no_steps_and_a_frozen_function_still_moves_the_chat_and_its_variables(project, start):
    body = f"""
    _, variables, last = {start}initiate_group_chat(pattern(), "Save a note.")
    return [last.name, variables["notes"], sorted(variables.keys())]"""
    bundle, trace = record(project, body, HANDOFFS, hand_off_then_save)
    assert steps(trace) == ["triage:model", "clerk:model", "clerk:tool", "writer:model"]
    assert trace.result == ["writer", ["hello"], ["database", "notes", "row", "saved"]]
    assert (trace.steps[2].name, trace.steps[2].output, trace.steps[2].effect) == ("save_note", "receipt-1", "read")
    assert fork(project, bundle, 3).result == trace.result
    assert "Notes: ['hello']" in project.server.requests[0].text


FUNCTIONS = """
async def later(text: str) -> str:
    await asyncio.sleep(0)
    return save_note(text)

def failing(text: str) -> str:
    raise KeyError(save_note(text))
"""


@pytest.mark.parametrize("start", ["desk.initiate_chat", "await desk.a_initiate_chat"])
def test_async_failing_and_unknown_functions_replay_and_so_does_the_chat_result(project, start):
    body = f"""
    clerk, desk = pair(later)
    desk.register_function({{"failing": failing, "deferred": lambda text: later(text)}})
    desk.execute_function({{"name": "save_note", "arguments": '{{"text": "direct"}}'}})
    return {start}(clerk, message="Go")"""
    calls = tuple(Call(name, text=name) for name in ("save_note", "failing", "deferred", "unknown"))
    _, trace = record(project, body, FUNCTIONS, lambda request: "Done." if request.tool_results else Reply(calls=calls))
    assert [(step.name, step.output, step.error) for step in trace.steps if step.kind == "tool"] == [
        ("save_note", "receipt-1", None),
        ("save_note", "receipt-1", None),
        ("failing", None, "KeyError: 'receipt-1'"),
        ("deferred", "receipt-1", None),
    ]
    assert project.server.requests[-1].tool_results[1:3] == ["Error: 'receipt-1'", "receipt-1"]
    assert (trace.result["summary"], len(project.effects)) == ("Done.", 4)


RUNS = {
    "run": "response = clerk.run(**how); response.process(); return response.summary",
    "a_run": "response = await clerk.a_run(**how); await response.process(); return await response.summary",
    "run_iter": """for event in (response := clerk.run_iter(**how)):
        if event.type == "input_request":
            event.content.respond(input())
    return response.summary""",
}


@pytest.mark.parametrize("run", RUNS)
def test_a_run_on_its_own_thread_or_task_has_one_step_for_each_answer_of_a_person(project, run):
    body = f"""
    clerk, how = model("clerk", functions=[save_note]), {{"message": "Go", "user_input": True}}
    {RUNS[run]}"""
    _, trace = record(project, body, stdin="\nexit\n")
    assert steps(trace) == ["clerk:model", "user:human", "clerk:tool", "clerk:model", "user:human"]
    assert (trace.result, trace.steps[4].output) == ("Done.", "exit")


def test_a_changed_prompt_stops_a_run_whose_reader_waits_for_events(project):
    bundle, _ = record(project, '\n    model("clerk", "Be slow.").run(message="Go", max_turns=1).process()')
    project.edit("Be slow.", "Be quick.")
    assert "Be quick." in project.replay(bundle, timeout=30).divergence.diff
    assert len(project.server.requests) == 1


def test_a_person_is_asked_once_also_through_an_override_and_a_fork_can_change_the_answer(project):
    setup = """
class Pager(ConversableAgent):
    def get_human_input(self, prompt, **options):
        return save_note("paged") and "exit"
"""
    body = """
    pager = Pager("boss", human_input_mode="ALWAYS")
    first = proxy(human_input_mode="ALWAYS").initiate_chat(model("clerk"), max_turns=1)
    second = pager.initiate_chat(model("clerk"), message=first.summary)
    patched = proxy("patched")
    patched.get_human_input = lambda prompt, **options: save_note("asked")
    patched.generate_init_message(None)
    return first.human_input + second.human_input"""
    bundle, trace = record(project, body, setup, stdin="Hello\n")
    assert steps(trace) == ["user:human", "clerk:model", "clerk:model", "boss:human", "patched:human"]
    assert (trace.result, project.effects) == (["Hello"], ["paged", "asked"])
    assert (fork(project, bundle, 0, output="Bye").result, project.effects) == (["Bye"], ["paged", "asked"])


OWN_EXECUTOR = """
from autogen.coding import CodeResult, LocalCommandLineCodeExecutor, MarkdownCodeExtractor

class Remote:
    code_extractor = MarkdownCodeExtractor()
    def restart(self): pass
    def execute_code_blocks(self, code_blocks):
        return CodeResult(exit_code=3, output=save_note("ran") and "42")
"""


@pytest.mark.parametrize(
    "execution",
    [
        '{"executor": LocalCommandLineCodeExecutor()}',
        '{"executor": Remote()}',
        '{"use_docker": False, "work_dir": "."}',
    ],
    ids=["local", "own", "legacy"],
)
def test_code_runs_once_and_a_fork_holds_it_back(project, monkeypatch, execution):
    # The legacy configuration asks whether Docker is running.
    monkeypatch.setenv("DOCKER_HOST", project.server.url.replace("http", "tcp"))
    code = "```sh\necho ran >> effects.log; echo 42; exit 3\n```"
    body = f'\n    return proxy(code_execution_config={execution}).initiate_chat(model("coder"), message="Go").summary'
    bundle, trace = record(
        project, body, OWN_EXECUTOR, lambda request: f"Done. {request.last}" if "exitcode" in request.last else code
    )
    assert steps(trace) == ["coder:model", "user:code", "coder:model"]
    assert (trace.steps[1].input["language"], trace.steps[1].error) == ("sh", "exit code 3")
    assert "exitcode: 3" in trace.result
    trial = fork(project, bundle, 0)
    assert ([held.name for held in trial.held_back], trial.result) == (["run_code"], trace.result)
    assert project.effects == ["ran"]


def docker_api(method, path, body, headers):
    if re.search(r"/exec/\w+/start", path):
        return 200, {"connection": "close"}, b""
    return {"ApiVersion": "1.43", "Id": "c1", "State": {"Status": "running"}, "ExitCode": 5}


def test_a_replay_needs_no_docker_and_a_fork_starts_the_container_only_to_run_code(project):
    def asked(end):
        return sum(end in str(request) for request in project.server.other)

    project.server.site = docker_api
    body = f"""
    os.environ["DOCKER_HOST"] = {project.server.url.replace("http", "tcp")!r}
    model("planner").generate_reply([{{"role": "user", "content": "Plan."}}])
    with autogen.coding.DockerCommandLineCodeExecutor(work_dir="work") as docker:
        user = proxy(code_execution_config={{"executor": docker}})
        return [user.initiate_chat(model("coder"), message="Go").summary, docker.work_dir.name]"""
    bundle, trace = record(project, body, script=lambda ask: "Done." if "exitcode" in ask.last else "```sh\nls\n```")
    assert (trace.steps[2].error, trace.result) == ("exit code 5", ["Done.", "work"])
    fork(project, bundle, 0)
    assert (asked("/containers/create"), asked("/stop")) == (1, 1)
    assert fork(project, bundle, 2, allow=["run_code"]).result == trace.result
    assert (asked("/containers/create"), asked("/stop")) == (2, 2)


def test_the_shell_and_patch_calls_of_the_responses_api_run_once(project):
    body = """
    llm = {"model": "gpt-4o", "api_type": "responses", "built_in_tools": ["shell", "apply_patch"], "workspace_dir": "."}
    shell = {"type": "shell_call", "call_id": "1", "action": {"commands": ["mkdir made"]}}
    patch = {"type": "apply_patch_call", "call_id": "2", "operation": {"type": "delete_file", "path": "old.txt"}}
    asked = [{"role": "user", "content": "Go"}, {"role": "assistant", "content": [shell, patch]}]
    model("coder", llm_config=LLMConfig(llm)).generate_reply(asked)"""
    old, made = project.write("", "old.txt"), project.folder / "made"
    bundle, trace = record(project, body)
    assert sorted((step.name, step.agent) for step in trace.steps[:2]) == [("apply_patch", "coder"), ("shell", "coder")]
    assert (made.exists(), old.exists()) == (True, False)
    old.touch()
    made.rmdir()
    assert (project.replay(bundle).status, made.exists(), old.exists()) == ("reproduced", False, True)


def test_a_tool_of_the_beta_api_is_frozen_if_it_gives_text_and_else_refused_by_name(project):
    setup = """
from autogen.beta import Agent
from autogen.beta.config import OpenAIConfig

def count(text: str) -> dict:
    return {"saved": save_note(text)}
"""
    body = """
    for tool in (save_note, count):
        await Agent("clerk", config=OpenAIConfig(model="small"), tools=[tool]).ask("Go")"""
    project.server.script = tool_then_done
    replay = project.replay(project.record(program(body, setup)))
    assert (replay.divergence.step, len(project.effects)) == (4, 2)
    assert "autogen.beta" in replay.divergence.reason


SHELF = """
import shelve

class Shelf:
    def __enter__(self):
        self.shelf = shelve.open("answers")
        return self
    def __exit__(self, *error): self.shelf.close()
    def get(self, key, default=None): return self.shelf.get(str(key), default)
    def set(self, key, value): self.shelf[str(key)] = value
"""
CACHED = """
    questions = ["One"]
    return [proxy().initiate_chat(model("a"), message=ask, max_turns=1, cache=Shelf()).summary for ask in questions]"""


def test_a_cached_answer_replays_without_the_cache_and_a_fork_leaves_the_cache_alone(project):
    def saved():
        return {file.name: file.read_bytes() for file in project.folder.glob("answers*")}

    project.record(program(CACHED, SHELF))
    body = CACHED.replace('"One"', '"One", "Two", "Three"')
    bundle, trace = record(project, body, SHELF, lambda request: f"Again: {request.last}")
    assert (trace.result, len(trace.steps)) == (["You said: One", "Again: Two", "Again: Three"], 2)

    before, project.server.script = saved(), lambda request: "Fresh"
    assert fork(project, bundle, 0, hint="Think.").result == ["You said: One", "Fresh", "Fresh"]
    assert saved() == before

    for name in before:
        (project.folder / name).unlink()
    assert (project.replay(bundle).status, saved()) == ("reproduced", {})
    project.edit('"One"', '"Four"')
    assert project.replay(bundle).status == "diverged"


def test_a_cache_seed_and_a_cache_in_memory_replay(project):
    body = """
    proxy().initiate_chat(model("a", llm_config=config(cache_seed=7)), message="Go")
    cache = autogen.cache.in_memory_cache.InMemoryCache()
    return [proxy().initiate_chat(model("b"), message="Go", cache=cache).summary for _ in range(2)]"""
    _, trace = record(project, body)
    assert (steps(trace), trace.result) == (["a:model", "b:model"], ["Done.", "Done."])


def test_a_connection_that_no_adapter_sees_is_refused_by_name(project):
    setup = """
import urllib.request

def ask(*args, **options):
    return True, urllib.request.urlopen(os.environ["ANTHROPIC_BASE_URL"]).read().decode() + "Done."
"""
    body = """
    oracle = proxy("oracle")
    oracle.register_reply("user", ask)
    return proxy().initiate_chat(oracle, message="Go").summary"""
    bundle = project.record(program(body, setup))
    assert re.search(r"refused a connection .*app\.py:\d+, through urllib", project.replay(bundle).divergence.reason)
    assert len(project.server.other) == 1


def test_the_real_models_bundle_replays_offline_from_the_example(project):
    (bundle,) = (ROOT / "bundles/ag2_classic").glob("*.symrepl")
    shutil.copytree(ROOT / "examples/ag2_classic_chat", project.folder, dirs_exist_ok=True)
    (replay,) = project.cli("replay", bundle, "--json", env=project.offline).objects
    assert (replay["status"], replay["replayed"], replay["live"]) == ("reproduced", len(symrepl.load(bundle).steps), 0)
