import contextlib
import json

import pytest

import symrepl

# The same chat, with its history carried in each of the ways that services do.
CHAT = """
import json, os, sys
from pathlib import Path

import httpx, symrepl

client, store = httpx.Client(verify=False), Path("store.json")

def read():
    return json.loads(store.read_text()) if store.exists() else []

load = symrepl.tool(effect="read")(lambda: read())

@symrepl.record(keep=os.environ.get("KEEP", "all"), check=lambda result, *_: "wrong" not in result)
def chat(way, text, history):
    symrepl.current_run().describe(conversation_id="c-1")
    history = load() if way == "tool" else read() if way == "handle" else history
    body = {"model": "small", "messages": [*history, {"role": "user", "content": text}]}
    reply = client.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body)
    return reply.json()["choices"][0]["message"]["content"]

if __name__ == "__main__":
    way, *texts = sys.argv[1:]
    for text in texts:
        answer = chat(way, text, read() if way == "argument" else None)
        turn = [{"role": "user", "content": text}, {"role": "assistant", "content": answer}]
        store.write_text(json.dumps(read() + turn))
"""
SAID = ["Where is it?", "That is wrong.", "Thank you now."]


@pytest.fixture(autouse=True)
def warm_workers(project, monkeypatch):
    """Each `symrepl.fork` would start a process of its own, and import httpx there."""
    monkeypatch.setattr("symrepl._fork.code.Pool", lambda *_, **__: contextlib.nullcontext(project._workers.pool))


def recorded(project, way, **env):
    project.server.script = lambda request: f"Answer {len(request.messages)} to: {request.last}"
    project.write(CHAT)
    ran = project.run(way, *SAID, env=env)
    assert ran.returncode == 0, ran.stderr
    project.server.requests.clear()


def last_prompt(project):
    return [message["content"] for message in project.server.requests[-1].messages]


@pytest.mark.parametrize("way", ["argument", "tool", "handle"])
def test_later_turns_see_the_forks_answers_and_not_the_recorded_future(project, way):
    recorded(project, way)
    fork = symrepl.fork(
        "c-1", int(way == "tool"), conversation=True, output='In "Porto".', user=["Since when?", "Bye."]
    )
    assert last_prompt(project) == [SAID[0], 'In "Porto".', "Since when?", "Answer 3 to: Since when?", "Bye."]
    (trial,) = fork.trials
    assert (trial.outcome, trial.result, trial.cost.calls) == ("passed", "Answer 5 to: Bye.", 2)
    assert [turn.user_from for turn in trial.turns] == ["record", "script", "script"]
    assert "user=script" in symrepl.load(trial.bundle).tags
    assert ("outside any tool" in "".join(fork.notes)) == (way == "handle")
    if way == "tool":
        assert project.replay(trial.bundle).status == "reproduced"


def test_the_turns_show_diagnose_and_fork_as_one_run(project):
    recorded(project, "tool")
    (shown,) = project.cli("show", "--conversation", "c-1", "--json").objects
    assert (shown["outcome"], [step["index"] for step in shown["steps"]]) == ("failed", list(range(6)))
    assert [(turn["first_step"], turn["user"]) for turn in shown["turns"]] == list(zip((0, 2, 4), SAID, strict=True))
    assert shown["notes"] == []
    assert "--conversation --model same" in project.cli("diagnose", project.bundles[0], "--conversation").stdout

    ran = project.cli("fork", "--conversation", "c-1", "--at", 3, "--output", "Sorry, it is in Faro.")
    assert f"turn 2, user: {SAID[2]}" in ran.stdout
    assert last_prompt(project) == [SAID[0], f"Answer 1 to: {SAID[0]}", SAID[1], "Sorry, it is in Faro.", SAID[2]]


def test_a_simulated_user_speaks_until_done_and_is_marked(project, monkeypatch):
    recorded(project, "argument")
    monkeypatch.setenv("SYMREPL_MODEL", "openai:actor")
    lines = iter([{"done": False, "message": "Which street?"}, {"done": True, "message": ""}])
    project.server.script = lambda request: json.dumps(next(lines)) if request.body["model"] == "actor" else "Rua Nova."
    fork = symrepl.fork(symrepl.load("c-1", conversation=True), 0, output="In Porto.", user="simulated")
    (trial,) = fork.trials
    assert [(turn.user, turn.user_from) for turn in trial.turns] == [
        (SAID[0], "record"),
        ("Which street?", "simulated"),
    ]
    assert (trial.simulated, fork.cost.calls) == (True, 3)
    assert "In Porto." in project.server.requests[0].text
    (trial,) = symrepl.fork("c-1", 0, conversation=True, output="In Porto.", user="simulated", max_calls=0).trials
    assert (trial.outcome, "within the budget" in trial.problem) == ("incomplete", True)


def test_a_deleted_turn_is_named_and_stops_a_fork_through_it(project):
    recorded(project, "argument")
    project.bundles[1].unlink()
    assert f"remembers the user saying {SAID[1]!r}" in project.cli("show", "--conversation", "c-1").stdout
    with pytest.raises(symrepl.SymreplError, match=r"is lost.*was deleted.*fork at a later step"):
        symrepl.fork("c-1", 0, conversation=True)
    with pytest.raises(symrepl.SymreplError, match="belongs to the conversation c-2"):
        symrepl.load("c-2", conversation=True)
    assert project.server.requests == []


def test_a_turn_that_passed_under_keep_failures_is_named(project):
    recorded(project, "tool", KEEP="failures")
    (note,) = symrepl.load("c-1", conversation=True).notes
    assert SAID[0] in note
    assert 'keep="failures"' in note
