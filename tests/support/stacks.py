"""What the tests of LangGraph, OpenAI Agents, Pydantic AI, Google ADK and Strands share."""

import shutil
import textwrap

import symrepl
from support import mcp_shop
from support.model_server import Call

HEAD = """
import asyncio, os, sys
import symrepl

def log(text):
    with open("effects.log", "a") as file:
        print(text, file=file)

def save_note(text: str) -> str:
    "Save a note."
    log(text)
    return "receipt-1"
"""
RECORD = '\n@symrepl.record(check=lambda result: "MENDED" in str(result))\nasync def main():\n'


def program(head, body, setup=""):
    body = textwrap.indent(textwrap.dedent(body).strip(), "    ")
    tail = '\n\nif __name__ == "__main__":\n    asyncio.run(main())\n'
    return HEAD + head + textwrap.dedent(setup) + RECORD + body + tail


def script(head, body):
    """With no decorator. Its last line is of no use as a result."""
    return HEAD + head + textwrap.dedent(body) + '\nprint("+------+")\n'


def first_tool_then_done(request):
    if request.tool_results or not request.tools:
        return "Done."
    return Call(request.tools[0], text="hello")


def speakers(*names):
    """The steps of agents that each call one tool."""
    return tuple((kind, name) for name in names for kind in ("model", "tool", "model"))


def steps_of(bundle):
    return [(step.kind, step.agent) for step in symrepl.load(bundle).steps]


def reproduces(project, bundle):
    replay = project.replay(bundle, allow=["files"])
    assert (replay.divergence, replay.status, symrepl.load(bundle).notes) == (None, "reproduced", ())
    return replay


def check_store(project, source, stored):
    """`source` talks twice in a kept conversation. `stored()` gives all that its store holds."""
    project.server.script = lambda request: f"Reply {request.text.count('Ping')}{' MENDED' * ('Hint' in request.text)}"
    project.record(source)
    bundle = project.record(source)
    project.record(source)
    before = stored()
    assert reproduces(project, bundle).result == "Reply 4"
    (trial,) = project.fork(bundle, at=0, hint="Hint", allow=["files"])
    assert (trial.divergence, trial.result) == (None, "Reply 4")
    assert "Reply 3 MENDED" in project.server.requests[-1].text
    assert project.replay(trial.bundle, allow=["files"]).divergence is None
    assert stored() == before


def check_mcp(project, source):
    """`source` gives an agent the tools of `shop.py`."""
    shutil.copy(mcp_shop.__file__, project.folder / "shop.py")
    project.server.script = lambda request: (request.tool_results or [Call("order", item="tea")])[0]
    bundle = project.record(source)
    assert (steps_of(bundle), project.effects.count("order")) == (list(speakers("clerk")), 1)
    effects = project.effects
    assert "order: 3" in symrepl.load(bundle).steps[1].text
    reproduces(project, bundle)
    (trial,) = project.fork(bundle, at=0, allow=["files"])
    assert ([each.name for each in trial.held_back], trial.divergence, project.effects) == (["order"], None, effects)


def check_script(project, source):
    project.server.script = first_tool_then_done
    project.write(source)
    ran = project.cli("record", "app.py")
    (bundle,) = project.bundles
    assert (ran.returncode, symrepl.load(bundle).result) == (0, "Done."), ran.stderr
    reproduces(project, bundle)
