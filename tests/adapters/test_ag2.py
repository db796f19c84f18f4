import pytest

import symrepl
from support.conformance import Conformance
from support.model_server import Call, Reply
from support.stacks import check_script

HEAD = """
import asyncio
from pathlib import Path

from ag2 import Agent, Context
from ag2.config import AnthropicConfig, OpenAIConfig, OpenAIResponsesConfig

import symrepl


def save_note(text: str) -> str:
    "Save a note."
    with open("effects.log", "a") as log:
        print(text, file=log)
    return "receipt-1"


config = OpenAIConfig(model="small")
clerk = Agent("clerk", prompt="You save notes.", config=config, tools=[save_note])
"""
TAIL = """

if __name__ == "__main__":
    asyncio.run(main())
"""
RECORD = '\n@symrepl.record(check=lambda result: "MENDED" in str(result))\nasync def main():\n'


def program(body, setup=""):
    return HEAD + setup + RECORD + body + TAIL


def first_tool_then_done(request):
    if request.tool_results or not request.tools:
        return "Done."
    tool = request.tools[0]
    return Call(tool, objective="Save a note.") if tool.startswith("task_") else Call(tool, text="hello")


class TestTwoAgents(Conformance):
    program = program(
        '    work = await clerk.ask("Save a note.")\n'
        '    return (await Agent("reviewer", prompt="You report.", config=config).ask(work.body)).body'
    )
    steps = (("model", "clerk"), ("tool", "clerk"), ("model", "clerk"), ("model", "reviewer"))
    prompt = "You report."
    script = staticmethod(first_tool_then_done)


class TestDelegation(Conformance):
    program = program(
        '    lead = Agent("lead", config=config, tools=[clerk.as_tool(description="Saves notes.")])\n'
        '    return (await lead.ask("Have a note saved.")).body'
    )
    steps = (("model", "lead"), ("model", "clerk"), ("tool", "clerk"), ("model", "clerk"), ("model", "lead"))
    prompt = "You save notes."
    script = staticmethod(first_tool_then_done)
    repeats = 2


class TestConcurrentAgents(Conformance):
    program = program(
        '    team = [Agent(name, prompt="You work.", config=config, tools=[save_note]) for name in "ab"]\n'
        "    replies = [await reply for reply in asyncio.as_completed([each.ask(each.name) for each in team])]\n"
        "    return [reply.body for reply in replies]"
    )
    steps = tuple((kind, agent) for agent in "ab" for kind in ("model", "tool", "model"))
    prompt = "You work."
    script = staticmethod(first_tool_then_done)
    tool_runs = 2
    concurrent = True


@pytest.mark.parametrize("config", ['OpenAIResponsesConfig(model="m"', 'AnthropicConfig(model="m"'])
@pytest.mark.parametrize("streaming", [False, True])
def test_other_providers_replay(project, config, streaming):
    project.server.script = first_tool_then_done
    source = program('    return (await clerk.ask("Save a note.")).body')
    bundle = project.record(source.replace('OpenAIConfig(model="small"', f"{config}, streaming={streaming}"))
    assert [step.text for step in symrepl.load(bundle).steps] == ['save_note({"text": "hello"})', "receipt-1", "Done."]
    assert project.replay(bundle).status == "reproduced"


def test_a_decorated_tool_is_one_step_and_keeps_its_effect_under_another_name(project):
    project.server.script = first_tool_then_done
    setup = 'from ag2 import tool\nrenamed = tool(symrepl.tool(effect="read")(save_note), name="keep")\n'
    bundle = project.record(
        program('    return (await Agent("a", config=config, tools=[renamed]).ask("Go")).body', setup)
    )
    assert [(step.name, step.effect) for step in symrepl.load(bundle).steps if step.kind == "tool"] == [
        ("keep", "read")
    ]
    (trial,) = project.fork(bundle, at=0)
    assert trial.held_back == ()


def test_a_tool_that_raises_replays_with_the_traceback_that_the_model_saw(project):
    project.server.script = first_tool_then_done
    source = program('    return (await clerk.ask("Go")).body').replace('return "receipt-1"', 'raise KeyError("full")')
    bundle = project.record(source)
    assert symrepl.load(bundle).steps[1].error == "KeyError: 'full'"
    project.write("\n\n" + source)
    assert project.replay(bundle).status == "reproduced"


def test_data_and_images_from_parallel_tools_replay(project):
    calls = (Call("data"), Call("picture"))
    project.server.script = lambda request: "Done." if request.tool_results else Reply(calls=calls)
    setup = """
from ag2.events import ImageInput, ToolResult
def data() -> dict: return {"price": 3}
def picture() -> ToolResult: return ToolResult("A chart", ImageInput(data=b"\\x89PNG\\xff", media_type="image/png"))
team = Agent("a", config=AnthropicConfig(model="m"), tools=[data, picture])
"""
    bundle = project.record(program('    return (await team.ask("Go")).body', setup))
    trace = symrepl.load(bundle)
    assert (trace.result, trace.notes) == ("Done.", ())
    assert {"price": 3} in [step.output for step in trace.steps]
    assert any(message.images for message in trace.steps[-1].new_messages)
    assert project.replay(bundle).status == "reproduced"


ASKING = """
async def confirm(text: str, context: Context) -> str:
    "Ask the customer."
    return "They said " + await context.input("Shall I?")

def person(event):
    Path("effects.log").write_text("asked")
    return "yes"

desk = Agent("desk", config=config, tools=[confirm], hitl_hook=person)
"""


@pytest.fixture
def asked(project):
    project.server.script = lambda request: (request.tool_results or [Call("confirm", text="x")])[0]
    bundle = project.record(program('    return (await desk.ask("Go")).body', ASKING))
    (project.folder / "effects.log").unlink()
    return bundle


def test_a_human_answer_is_a_step_and_is_not_asked_for_again(project, asked):
    steps = symrepl.load(asked).steps
    assert [(step.kind, step.agent) for step in steps] == [
        (kind, "desk") for kind in ("model", "tool", "human", "model")
    ]
    assert (steps[2].input, steps[2].output) == ("Shall I?", "yes")
    replay = project.replay(asked)
    assert (replay.status, replay.replayed, project.effects) == ("reproduced", 4, [])


def test_a_fork_can_change_what_the_person_said(project, asked):
    with pytest.raises(symrepl.SymreplError, match="--allow confirm"):
        project.fork(asked, at=2, output="no")
    (trial,) = project.fork(asked, at=2, output="no", allow=["confirm"])
    assert (trial.result, project.effects) == ("They said no", [])


def test_what_a_tool_did_to_the_context_variables_is_done_again_in_a_replay(project):
    project.server.script = first_tool_then_done
    setup = """
def note_down(text: str, context: Context) -> str:
    context.variables["notes"].append(text)
    del context.variables["draft"]
    return "noted"
"""
    body = """    reply = await Agent("clerk", config=config, tools=[note_down]).ask("Go", variables={"notes": [], "draft": 1})
    return {name: reply.context.variables.get(name) for name in ("notes", "draft")}"""  # noqa: E501
    replay = project.replay(project.record(program(body, setup)))
    assert (replay.divergence, replay.replayed, replay.result) == (None, 3, {"notes": ["hello"], "draft": None})


def test_a_scripts_result_is_the_last_reply(project):
    run = 'async with clerk.run("Go") as run:\n        await run.result()'
    check_script(project, f'{HEAD}\nasync def main():\n    {run}\n    print("+---+")\n{TAIL}')
