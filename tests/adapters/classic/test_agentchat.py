"""AgentChat's teams, agents and tools."""

import json
from pathlib import Path

import pytest

import symrepl
from support.agentchat import assert_forks_at, assert_replays, first_tool_then_done, program, steps_of
from support.conformance import Conformance
from support.model_server import Call, Reply

ORCHESTRATOR = "MagenticOneOrchestrator"
MAGENTIC_ONE = program("""
    coder = MagenticOneCoderAgent("coder", client)
    terminal = CodeExecutorAgent("terminal", LocalCommandLineCodeExecutor(), sources=["coder"])
    team = MagenticOneGroupChat([coder, terminal, clerk()], client)
    return await team.run(task="Add up, then save a note.")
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
