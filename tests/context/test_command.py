import json
from pathlib import Path

import pytest

from support.complaints import TWO_CORRECTIONS, chat, write_logs, write_sources
from support.programs import plain
from symrepl import SymreplError, load
from symrepl._analyst import Model
from symrepl._cli.context import context
from symrepl._fork.limits import Limits

SEARCH = """
@symrepl.tool(effect="read")
def search(query):
    return Path("sources/kb/returns.md").read_text()
"""
ANSWER = """
symrepl.current_run().describe(conversation_id=conversation)
return ask(search(message) + "\\nCustomer: " + message)
"""


def test_nothing_is_written_without_apply(project):
    page = write_sources(project.folder / "sources") / "kb/returns.md"
    write_logs(project.folder / "logs.jsonl", map(chat, TWO_CORRECTIONS))
    ran = project.cli("context", "logs.jsonl", "--sources", "sources", "--json")
    assert (ran.returncode, ran.objects[0]["recommendations"][0]["traces"]) == (0, ["c0", "c1"])
    assert "30 days" in page.read_text()
    assert len(list(project.folder.glob(".symrepl/bundles/analyses/reports/context-*.json"))) == 1
    assert "1 edit written" in project.cli("context", "logs.jsonl", "--sources", "sources", "--apply").stdout
    assert "14 days" in page.read_text()
    missing = project.cli("context", "logs.jsonl", "--sources", "nowhere")
    assert (missing.returncode, "nowhere does not exist" in missing.stderr) == (2, True)


def test_verify_reads_the_edited_page_in_a_copy(project):
    page = write_sources(project.folder / "sources") / "kb/returns.md"
    project.server.script = lambda request: request.last.splitlines()[2]
    talks = [(name, text) for name, reply in enumerate(TWO_CORRECTIONS) for text in ("Can I return tea?", reply)]
    calls = f"*[main(text, str(name)) for name, text in {talks!r}][:0], 'Can I return tea?', 'calm'"
    project.write(plain(ANSWER, SEARCH, parameters="message, conversation", arguments=calls))
    project.run()
    ran = project.cli("context", ".symrepl", "--sources", "sources", "--verify", "--trials", "2", "--json")
    tested = ran.objects[0]["recommendations"][0]["verification"]
    assert (ran.returncode, tested["verdict"], tested["now_right"], tested["complained_of"]) == (0, "verified", 2, 2)
    assert (tested["control"]["passed"], tested["satisfied"], tested["changed"]) == (0, 1, 0)
    assert ["unnoticed" in note for note in tested["notes"]] == [True]
    assert "14 days" in load(tested["runs"][0]["treated"][0]).result
    assert "30 days" in page.read_text()


def test_sources_that_verify_cannot_copy_are_refused_before_the_analyst_is_paid(project):
    example = Path(__file__).parents[2] / "examples/support_kb"
    with pytest.raises(SymreplError, match="is outside it"):
        context(
            [example / "runs"],
            sources=example / "sources",
            verify=True,
            model=Model("openai", "small"),
            limits=Limits(),
        )
    assert project.server.requests == []


def analyst(request):
    """It first tries to read outside the sources, and then makes up a quote."""
    move = {"action": "conclude", "path": "kb/returns.md", "text": "within 30 days", "fault": "KB_CONTENT_STALE"}
    if "List the signs" in request.last:
        return json.dumps({"signs": [{"kind": "correction", "turn": 4, "confidence": 0.9, "quote": "quince"}]})
    if "State the gap" in request.last:
        return json.dumps({"expected": "quince", "got": "30", "turn": 2, "quote": "30 days", "fault": move["fault"]})
    if "That is a hypothesis" in request.last:
        return json.dumps(move | {"action": "read", "path": "../secret.md"})
    return json.dumps(move | ({"text": "within a year"} if "Nothing was found" in request.last else {}))


def test_the_analyst_finds_what_the_rules_cannot_and_its_bundle_replays(project):
    write_sources(project.folder / "sources")
    project.write("swordfish", "secret.md")
    write_logs(project.folder / "logs.jsonl", map(chat, ("Eso es falso, son quince.", "Ahora el plazo es de quince.")))
    project.server.script = analyst
    ran = project.cli("context", "logs.jsonl", "--sources", "sources", "--model", "openai:small", "--json")
    (report,) = ran.objects
    assert "within quince days" in report["recommendations"][0]["diff"]
    assert report["cost"]["calls"] == 10
    assert not any("swordfish" in request.text for request in project.server.requests)
    assert any("that file does not say" in request.last for request in project.server.requests)
    assert project.replay(project.folder / report["analyses"][0]).status == "reproduced"
