import functools
import sqlite3

import symrepl
from support import stacks
from support.conformance import Conformance
from support.model_server import Call
from support.stacks import first_tool_then_done, reproduces, speakers, steps_of

HEAD = """
from agents import Agent, GuardrailFunctionOutput, RunContextWrapper, Runner, SQLiteSession
from agents import function_tool, input_guardrail

clerk = Agent(name="clerk", instructions="You save notes.", model="small", tools=[function_tool(save_note)])
"""
program = functools.partial(stacks.program, HEAD)


def team(request):
    if "save_note" in request.tools and "receipt-1" not in request.text:
        return Call("save_note", text="hello")
    if request.tools == ["transfer_to_clerk"]:
        return Call("transfer_to_clerk")
    return Call("ask", input="Save it.") if request.tools == ["ask"] and not request.tool_results else "Done."


class TestHandoffInsideAnAgentAsTool(Conformance):
    program = program(
        """
        triage = Agent(name="triage", model="small", handoffs=[clerk])
        result = Runner.run_streamed(Agent(name="lead", model="small", tools=[triage.as_tool("ask", "Asks.")]), "Go")
        async for _ in result.stream_events():
            pass
        return result.final_output
        """
    )
    steps = (("model", "lead"), ("model", "triage"), *speakers("clerk"), ("model", "lead"))
    prompt = "You save notes."
    script = staticmethod(team)
    repeats = 1


class TestGuardrailBesideItsAgent(Conformance):
    program = program(
        'return (await Runner.run(clerk.clone(input_guardrails=[polite]), "Go")).final_output',
        """
        @input_guardrail
        async def polite(context, agent, text):
            verdict = await Runner.run(clerk.clone(name="guard", instructions="You judge."), text)
            return GuardrailFunctionOutput(verdict.final_output, tripwire_triggered=False)
        """,
    )
    steps = speakers("guard", "clerk")
    prompt = "You judge."
    script = staticmethod(first_tool_then_done)
    tool_runs = 2
    concurrent = True
    test_repair_verifies_a_hint_that_helps = None  # The class above has it.


def test_a_tools_error_and_its_change_to_the_context_replay(project):
    project.server.script = first_tool_then_done
    setup = """
    @function_tool
    def add(context: RunContextWrapper, text: str) -> str:
        context.context["notes"].append(text)
        log(text)
        raise KeyError("full")
    """
    body = 'await Runner.run(clerk.clone(tools=[add]), "Go", context=(kept := {"notes": []}))\nreturn kept'
    bundle = project.record(program(body, setup))
    assert symrepl.load(bundle).steps[1].error
    assert (reproduces(project, bundle).result, project.effects) == ({"notes": ["hello"]}, ["hello"])


def test_a_function_that_only_runs_an_agent_is_no_tool_and_one_that_does_more_is(project):
    project.server.script = first_tool_then_done
    setup = """
    async def ask(text: str) -> str:
        return str((await Runner.run(clerk, text)).final_output)

    async def ask_and_pay(text: str) -> str:
        log("paid")
        return (await Runner.run(clerk, text)).final_output
    """
    body = """
    for each in (ask, ask_and_pay):
        await Runner.run(clerk.clone(name="lead", tools=[function_tool(each)]), "Go")
    """
    bundle = project.record(program(body, setup))
    assert steps_of(bundle) == [("model", "lead"), *speakers("clerk"), ("model", "lead"), *speakers("lead")]
    reproduces(project, bundle)
    assert project.effects == ["hello", "paid", "hello"]


def test_a_session_is_found_as_it_was_and_never_changed(project):
    body = """
    for _ in range(2):
        result = await Runner.run(clerk.clone(tools=[]), "Ping", session=SQLiteSession("ada", "talks.db"))
    return result.final_output
    """
    stacks.check_store(project, program(body), lambda: list(sqlite3.connect("talks.db").iterdump()))


def test_an_mcp_tool_is_one_step_and_a_replay_starts_no_server(project):
    body = """
    async with MCPServerStdio({"command": sys.executable, "args": ["shop.py"]}) as shop:
        return (await Runner.run(clerk.clone(tools=[], mcp_servers=[shop]), "Go")).final_output
    """
    stacks.check_mcp(project, program(body, "from agents.mcp import MCPServerStdio"))


def test_a_scripts_result_is_the_final_output(project):
    stacks.check_script(project, stacks.script(HEAD, 'Runner.run_sync(clerk, "Go")'))


def test_shell_patch_and_custom_tools_run_once(project):
    setup = """
    from agents import ApplyPatchTool, CustomTool, Model, ModelResponse, ShellTool, Usage
    from openai.types.responses import ResponseOutputItem
    from pydantic import TypeAdapter

    CALL = {"id": "1", "status": "completed"}
    PATCH = {"type": "delete_file", "path": "a"}
    TURNS = [
        CALL | {"type": "shell_call", "call_id": "a", "action": {"commands": ["ls"]}},
        CALL | {"type": "apply_patch_call", "call_id": "b", "operation": PATCH},
        CALL | {"type": "custom_tool_call", "call_id": "c", "name": "sql", "input": "drop"},
        CALL | {"type": "message", "role": "assistant", "content": []},
    ]

    class Scripted(Model):
        stream_response = None

        async def get_response(self, *args, **kwargs):
            return ModelResponse([TypeAdapter(ResponseOutputItem).validate_python(TURNS.pop(0))], Usage(), None)

    class Hands:
        async def __call__(self, request):
            return save_note("shell")

        def delete_file(self, operation):
            return save_note("patch")

        create_file = update_file = delete_file
    """
    body = """
    sql = CustomTool(name="sql", description="Runs.", on_invoke_tool=lambda context, text: save_note(text))
    tools = [ShellTool(executor=Hands()), ApplyPatchTool(editor=Hands()), sql]
    await Runner.run(Agent(name="coder", model=Scripted(), tools=tools), "Go")
    """
    bundle = project.record(program(body, setup))
    reproduces(project, bundle)
    assert steps_of(bundle) == [("code", "coder"), ("tool", "coder"), ("tool", "coder")]
    assert project.effects == ["shell", "patch", "drop"]


def test_a_pop_with_the_wrong_key_leaves_an_encrypted_session_whole(project):
    body = """
    from cryptography.fernet import InvalidToken
    from agents.extensions.memory import AsyncSQLiteSession, EncryptedSession

    left = []
    for below in (SQLiteSession("ada"), AsyncSQLiteSession("ada")):
        await EncryptedSession("ada", below, "right").add_items([{"role": "user", "content": "Ping"}] * 3)
        try:
            await EncryptedSession("ada", below, "wrong").pop_item()
        except InvalidToken:
            await below.pop_item()
        left.append(len(await below.get_items()))
    await below.close()
    return left
    """
    assert symrepl.load(project.record(program(body))).result == [2, 2]


def test_a_sessions_class_is_changed_once_however_many_runs_use_it(project):
    body = """
    hooks = []
    for _ in range(2):
        await Runner.run(clerk.clone(tools=[]), "Ping", session=SQLiteSession("ada"))
        hooks.append(vars(SQLiteSession)["__init_subclass__"])
    return hooks[0] is hooks[1]
    """
    assert symrepl.load(project.record(program(body))).result is True


def test_traces_are_uploaded_while_recording_and_never_by_a_replay_or_fork(project):
    project.server.script = first_tool_then_done
    setup = f"""
    import agents.tracing.processors
    agents.tracing.processors.default_exporter().endpoint = "{project.server.url}/traces"
    agents.set_tracing_disabled(False)
    """
    source = program('result = await Runner.run(clerk, "Go")\nagents.flush_traces()\nreturn result.final_output', setup)
    bundle = project.record(source)
    uploads = list(project.server.other)
    assert (steps_of(bundle), b"save_note" in b"".join(body for *_, body in uploads)) == (list(speakers("clerk")), True)
    reproduces(project, bundle)
    assert project.fork(bundle, at=0, allow=["files"])[0].result == "Done."
    project.edit("agents.flush_traces()", "pass")
    project.edit("asyncio.run(main())", f'print(symrepl.replay("{bundle}", fn=main).status); agents.flush_traces()')
    ran = project.run()
    assert (ran.stdout, project.server.other) == ("reproduced\n", uploads), ran.stderr
