"""Lists that libraries build from sets. Here the order is that of `order.txt`, so that no test depends on a seed."""

import json

import pytest

import symrepl
from support.programs import plain
from support.scaffolds import git

EXCUSE = "a request lists its tools or options in another order, as a set may under another hash seed"
SETUP = """
names = list(Path("order.txt").read_text())
said = [{"role": "user", "content": "Go"}]
schema = {"type": "object", "required": names, "properties": {"default": {"enum": names}}}

def tools(key):
    return [{"name": name, key: schema} for name in names]

def post(path, headers=None, **body):
    client.post(os.environ["OPENAI_BASE_URL"] + path, json=body, headers=headers)

def chat(names=names, messages=said, **options):
    offered = [{"type": "function", "function": {"name": name}} for name in names]
    post("/chat/completions", model="small", messages=messages, tools=offered, **options)
"""
EVERY_API = """
chat(stop=names, response_format={"type": "json_schema", "json_schema": {"name": "form", "schema": schema}})
post("/chat/completions", model="small", messages=said, functions=tools("parameters"))
post("/responses", model="small", input=said, tools=tools("parameters"), include=names)
*first, last = tools("input_schema")
cached = [*first, last | {"cache_control": {"type": "ephemeral"}}]
post("/messages", {"anthropic-beta": ",".join(names)}, model="small", max_tokens=9, messages=said, tools=cached)
parts = [{"role": "user", "parts": [{"text": "Go"}]}]
post("/models/small:generateContent", contents=parts, tools=[{"functionDeclarations": tools("parameters")}])
blocks = [{"role": "user", "content": [{"text": "Go"}]}]
post("/model/small/converse", messages=blocks, toolConfig={"tools": [{"toolSpec": it} for it in tools("inputSchema")]})
post("/api/chat", model="small", messages=said, tools=[{"function": it} for it in tools("parameters")])
"""


def reordered(project, body, now="cab", **options):
    project.write("abc", "order.txt")
    bundle = project.record(plain(body, SETUP), **options)
    project.write(now, "order.txt")
    return bundle


def test_another_order_is_excused_in_every_api(project):
    bundle = reordered(project, EVERY_API)
    assert [step.kind for step in symrepl.load(bundle).steps] == ["model"] * 7
    replay = project.replay(bundle)
    assert (replay.divergence, replay.excused) == (None, (EXCUSE,))
    assert [step for step, _ in replay.reordered] == list(range(7))
    project.write("abc", "order.txt")
    assert project.replay(bundle).excused == ()


def test_a_fork_repeats_its_prefix_in_another_order(project):
    bundle = reordered(project, 'chat()\nreturn ask("Next")')
    (trial,) = project.fork(bundle, at=1, output="Mended")
    assert (trial.replayed, trial.result, trial.excused) == (1, "Mended", (EXCUSE,))
    assert symrepl.diff(bundle, trial.bundle).first_difference == 1


@pytest.mark.parametrize(
    ("body", "now", "field"),
    [
        ("chat()", "cabd", "tools"),
        ("chat()", "caab", "tools"),
        ('chat(messages=[{"role": "user", "content": " ".join(names)}])', "cab", "messages"),
        ('chat(messages=[{"role": "user", "content": "Go", "tools": names}])', "cab", "messages"),
        ('chat(functions=[{"name": "f", "parameters": {"default": {"required": names}}}])', "cab", "functions"),
        ('chat(temperature=1 if names[0] == "a" else 1.0)', "cab", "temperature"),
    ],
)
def test_any_other_difference_diverges_and_is_the_one_that_is_shown(project, body, now, field):
    divergence = project.replay(reordered(project, body, now)).divergence
    assert divergence.reason.startswith(f"the request's {field} changed")
    assert all(line.startswith((field, " ")) for line in divergence.diff.splitlines())


def test_the_order_of_a_tools_arguments_counts(project):
    body = "symrepl.tool(lambda required: None)(required=names)"
    assert project.replay(reordered(project, body)).status == "diverged"


def test_under_the_recorded_hash_seed_another_order_is_a_change(project):
    project.write("abc", "order.txt")
    project.write(plain("chat()", SETUP))
    project.python("app.py", env={"PYTHONHASHSEED": "5"})
    project.write("cab", "order.txt")
    assert project.replay(project.bundles[0]).divergence.reason == "the request's tools changed"


def test_only_the_excuses_that_were_needed_are_named(project, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "first-secret-value-1234")
    body = 'chat(user=os.environ.get("SHOP_TOKEN") or os.environ["DESK_TOKEN"])'
    bundle = reordered(project, body)
    env = {"SHOP_TOKEN": "", "DESK_TOKEN": "other-secret-value-5678"}
    project.edit('os.environ.get("SHOP_TOKEN") or ', "")
    replay = json.loads(project.cli("replay", bundle, "--json", env=env).stdout)
    assert replay["excused"] == [EXCUSE, "a secret differs from the recorded one"]


def test_compare_tells_a_reordering_in_the_change_from_one_that_both_versions_have(project):
    project.write("cab", "order.txt")
    project.write(plain('chat()\nchat("xy")', SETUP, record="check=lambda result: True"))
    git(project.folder, "init", "-q")
    git(project.folder, "add", "-A")
    git(project.folder, "commit", "-qm", "Start")
    project.write("abc", "order.txt")
    project.run()

    def first_difference(order):
        project.write(order, "order.txt")
        (run,) = symrepl.compare(project.bundles, trials=1).runs
        return run.step

    project.edit("def post", "# A comment.\ndef post")
    assert (first_difference("cab"), first_difference("bca")) == (None, 0)
    project.edit('chat("xy")', 'chat("yx")')
    assert first_difference("cab") == 1
