import json
import shutil
from pathlib import Path

import pytest

import symrepl
from support.programs import plain

BODY = 'return ask("One."), ask("Two."), ask("Three.")'
LOG = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Where is it?"},
    {"role": "assistant", "tool_calls": [{"id": "t1", "function": {"name": "track", "arguments": "{}"}}]},
    {"role": "tool", "tool_call_id": "t1", "content": "Porto"},
    {"role": "assistant", "content": "In Faro."},
]


def test_an_edit_changes_one_request_and_another_model_all_from_the_anchor_on(project):
    bundle = project.record(plain(BODY))
    project.server.requests.clear()
    editor = {"EDITOR": "sed -i.bak s/Two/Deux/", "VISUAL": None, "TMPDIR": str(project.folder)}
    (fork,) = project.cli("fork", bundle, "--at", 1, "--edit", "--use-model", "large", "--json", env=editor).objects
    assert [(each.body["model"], each.last) for each in project.server.requests] == [
        ("large", "Deux."),
        ("large", "Three."),
    ]
    (trial,) = fork["trials"]
    assert "Deux" in symrepl.load(trial["bundle"]).parent.edit
    assert project.replay(project.folder / trial["bundle"]).result == trial["result"]

    project.write('{"temperature": 0}', "changes.json")
    assert project.cli("fork", bundle, "--at", 1, "--edit", "changes.json").returncode == 0
    assert [request.body.get("temperature") for request in project.server.requests[2:]] == [0, None]

    for options, message in [
        ({"edit": lambda request: request}, "changes nothing"),
        ({"edit": {"stream": True}}, "cannot change `stream`"),
        ({"edit": {"seed": 1}, "output": "x"}, "not both"),
        ({"use_model": "anthropic:claude"}, "own provider"),
        ({"user": ["Hello."]}, "Add --conversation"),
    ]:
        with pytest.raises(symrepl.SymreplError, match=message):
            symrepl.fork(bundle, 1, **options)


@pytest.mark.parametrize("model", ["openai:small", "anthropic:small"])
def test_an_imported_trace_has_one_call_asked_again_and_says_that_this_is_weaker(project, model):
    log = project.write(json.dumps({"messages": LOG}), "log.jsonl")
    project.server.script = lambda request: f"In {request.tool_results[0]}."
    last = len(symrepl.load(log).steps) - 1
    fork = symrepl.fork(log, last, use_model=model, hint="Read the result.", trials=2)
    assert [(trial.result, trial.outcome) for trial in fork.trials] == [("In Porto.", "unknown")] * 2
    assert (fork.recorded, fork.evidence, fork.cost.calls) == ("In Faro.", "single-call", 2)
    assert "weaker evidence" in fork.caveat
    sent = project.server.requests[0].text
    assert all(words in sent for words in ("Be brief.", "Where is it?", "Read the result."))
    assert "Faro" not in sent
    with pytest.raises(symrepl.SymreplError, match="only a model's step"):
        symrepl.fork(log, last - 1, use_model=model)
    with pytest.raises(symrepl.SymreplError, match="--use-model PROVIDER:NAME"):
        symrepl.fork(log, last)


TEMPERATURE = """
class Temperature(Change):
    name, noun = "temperature", "another temperature"

    def rewrite(self, request, provider):
        return request._replace(body=request.body | {"temperature": float(self.text)})
"""
FLAG = '    temperature: Annotated[str | None, Option(help="Ask this step at this temperature.")] = None\n'


def test_a_new_kind_of_intervention_is_one_class_and_its_flag(project, tmp_path_factory):
    bundle = project.record(plain(BODY))
    project.server.requests.clear()
    copy = shutil.copytree(Path(symrepl.__file__).parent, tmp_path_factory.mktemp("source") / "symrepl")
    kinds, flags = copy / "_engine/interventions.py", copy / "_cli/fork.py"
    kinds.write_text(kinds.read_text() + TEMPERATURE)
    flags.write_text(flags.read_text().replace("    hint: Annotated", FLAG + "    hint: Annotated"))
    words = ["fork", bundle, "--at", 1, "--temperature", "0.25", "--json"]
    (fork,) = project.cli(*words, env={"PYTHONPATH": str(copy.parent)}).objects
    assert [request.body.get("temperature") for request in project.server.requests] == [0.25, None]
    # A symrepl that does not know the kind still reads and replays the fork.
    trial = project.folder / fork["trials"][0]["bundle"]
    assert symrepl.load(trial).parent.changes == (("temperature", "0.25"),)
    assert project.replay(trial).status == "reproduced"
