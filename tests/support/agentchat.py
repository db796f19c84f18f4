"""Programs and checks that the tests of AgentChat share."""

import symrepl
from support.model_server import Call

_PROGRAM = """
import asyncio
from pathlib import Path

from autogen_agentchat.agents import *
from autogen_agentchat.teams import *
from autogen_core import CancellationToken
from autogen_ext.models.openai import OpenAIChatCompletionClient

import symrepl

client = OpenAIChatCompletionClient(model="gpt-4o-2024-08-06")


def save_note(text: str) -> str:
    "Save a note."
    with open("effects.log", "a") as log:
        print(text, file=log)
    return "receipt-1"


def clerk(name="clerk", **options):
    return AssistantAgent(name, client, **{{"system_message": "You save notes.", "tools": [save_note]}} | options)

{setup}

@symrepl.record(check=lambda result: "MENDED" in str(result))
async def main():{body}

if __name__ == "__main__":
    asyncio.run(main())
"""


def program(body, setup=""):
    return _PROGRAM.format(body=body, setup=setup)


def first_tool_then_done(request):
    if request.tool_results or not request.tools:
        return "Done."
    tool = request.tools[0]
    if tool.startswith("transfer_to"):
        return Call(tool)
    return Call(tool, task="Save a note.") if tool.startswith("ask_") else Call(tool, text="hello")


def steps_of(bundle):
    trace = symrepl.load(bundle)
    assert (trace.error, trace.notes) == (None, ())
    return [f"{step.agent}: {step.name if step.kind == 'tool' else step.kind}" for step in trace.steps]


def assert_replays(project, bundle):
    """With the same result, no model call and no tool run."""
    recorded, before = symrepl.load(bundle), (len(project.server.requests), project.effects)
    replay = project.replay(bundle, allow=["files"])
    assert replay.divergence is None, f"{replay.divergence.reason}\n{replay.divergence.diff}"
    assert (replay.result, replay.replayed) == (recorded.result, len(recorded.steps))
    assert (len(project.server.requests), project.effects) == before


def assert_forks_at(project, bundle, at, **options):
    """The steps before `at` cost no call, and the rest happen again. Returns the trial."""
    steps = symrepl.load(bundle).steps
    project.server.requests.clear()
    (trial,) = project.fork(bundle, at=at, **options)
    assert (trial.divergence, trial.problem, trial.error) == (None, None, None)
    assert (trial.replayed, trial.live) == (at, len(steps) - at)
    assert len(project.server.requests) == sum(step.kind == "model" for step in steps[at:])
    return trial
