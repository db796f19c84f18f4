import json
import resource
from pathlib import Path

import pytest

from support.complaints import RETURNS, TWO_CORRECTIONS, chat, write_logs, write_sources
from support.programs import plain
from symrepl import SymreplError, load, load_all
from symrepl._analyst import Model
from symrepl._cli.context import context
from symrepl._context import analyse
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
    assert "add --yes" in project.cli("context", "logs.jsonl", "--sources", "sources", "--apply").stdout
    assert "30 days" in page.read_text()
    assert "1 edit written" in project.cli("context", "logs.jsonl", "--sources", "sources", "--apply", "--yes").stdout
    assert "14 days" in page.read_text()
    missing = project.cli("context", "logs.jsonl", "--sources", "nowhere")
    assert (missing.returncode, "nowhere does not exist" in missing.stderr) == (2, True)


def test_an_edit_that_a_source_backs_is_written_whole_or_not_at_all(project):
    text = RETURNS + "".join(f"\nShelf {n} is dusted weekly.\n" for n in range(3000))
    changes = {"kb/returns.md": text, "changelog.md": "Tea must now be returned within 14 days."}
    page = write_sources(project.folder / "sources", changes) / "kb/returns.md"
    logs = write_logs(project.folder / "logs.jsonl", [chat(TWO_CORRECTIONS[0])])
    limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**16, limit[1]))
    try:
        status = context([logs], sources=page.parents[1], apply=True, model=None, limits=Limits())
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limit)
    assert (status, page.read_text(), len(list(page.parent.iterdir()))) == (2, text, 2)
    assert context([logs], sources=page.parents[1], apply=True, model=None, limits=Limits()) == 0
    assert page.read_text() == text.replace("30 days", "14 days")


CHATS = {
    "messages": """
messages = [{"role": "system", "content": search(message)}]
for text in (message, LATER[conversation]):
    messages.append({"role": "user", "content": text})
    reply = sdk.chat.completions.create(model="m", messages=messages).choices[0].message.content
    messages.append({"role": "assistant", "content": reply})
return reply
""",
    "one text": """
text = search(message) + "\\nCustomer: " + message
return ask(text + "\\nAgent: " + ask(text) + "\\nCustomer: " + LATER[conversation])
""",
}


@pytest.mark.parametrize("form", CHATS)
def test_later_turns_within_one_run_are_quoted_in_the_customer_s_own_words(project, form):
    write_sources(project.folder / "sources")
    project.server.script = lambda request: "You have 30 days."
    tools = f"import openai\nsdk = openai.OpenAI()\nLATER = {[f'Can I return tea? {each}' for each in TWO_CORRECTIONS]}"
    body = 'conversation = int(Path("turn").read_text())' + CHATS[form]
    project.write(plain(body, tools + SEARCH, parameters="message", arguments="'Can I return tea?'"))
    for turn in "01":
        project.write(turn, "turn")
        project.run()
    (found,) = analyse(load_all(project.folder / ".symrepl"), project.folder / "sources").report.recommendations
    quotes = sorted(each.quote for each in found.evidence if each.by == "user")
    assert [quote.partition("? ")[2] for quote in quotes] == sorted(TWO_CORRECTIONS)
    assert found.operation == "UPDATE"
    project.server.script = lambda request: '{"signs": []}'
    (report,) = project.cli("context", ".symrepl", "--sources", "sources", "--model", "same", "--json").objects
    assert (report["recommendations"], report["cost"]["calls"]) == ([], 2)


def test_verify_reads_the_edited_page_in_a_copy(project):
    page = write_sources(project.folder / "sources") / "kb/returns.md"
    project.server.script = lambda request: request.last.splitlines()[2]
    talks = [(name, text) for name, reply in enumerate(TWO_CORRECTIONS) for text in ("Can I return tea?", reply)]
    calls = f"*[main(text, str(name)) for name, text in {talks!r}][:0], 'Can I return tea?', 'calm'"
    project.write(plain(ANSWER, SEARCH, parameters="message, conversation", arguments=calls))
    project.run()
    ran = project.cli("context", ".symrepl", "--sources", "sources", "--verify", "--trials", "2", "--apply", "--json")
    tested = ran.objects[0]["recommendations"][0]["verification"]
    assert (ran.returncode, tested["verdict"], tested["now_right"], tested["complained_of"]) == (0, "verified", 2, 2)
    assert (tested["control"]["passed"], tested["satisfied"], tested["changed"]) == (0, 1, 0)
    assert ["unnoticed" in note for note in tested["notes"]] == [True]
    assert "14 days" in load(tested["runs"][0]["treated"][0]).result
    # That the agent repeats the edit does not make it true.
    assert "30 days" in page.read_text()
    project.write("def check(result, *given):\n    return '14 days' in result\n", "policy.py")
    options = ("--verify", "--trials", "2", "--check", "policy:check", "--apply", "--json")
    (found,) = project.cli("context", ".symrepl", "--sources", "sources", *options).objects[0]["recommendations"]
    assert (found["grounds"], found["applied"], "14 days" in page.read_text()) == ("check", True, True)


def test_a_check_that_failed_the_runs_backs_the_edit(project):
    page = write_sources(project.folder / "sources") / "kb/returns.md"
    project.server.script = lambda request: request.last.splitlines()[2]
    talks = [(name, text) for name, reply in enumerate(TWO_CORRECTIONS) for text in ("Can I return tea?", reply)]
    check = "check=lambda result, *given: '14 days' in result"
    calls = f"*[main(text, str(name)) for name, text in {talks[:-1]!r}][:0], {talks[-1][1]!r}, '1'"
    project.write(plain(ANSWER, SEARCH, record=check, parameters="message, conversation", arguments=calls))
    project.run()
    ran = project.cli("context", ".symrepl", "--sources", "sources", "--verify", "--trials", "2", "--apply")
    assert (ran.returncode, "1 edit written" in ran.stdout, "14 days" in page.read_text()) == (0, True, True)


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
    move["wording"] = ""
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


def test_a_command_as_analyst_can_rule_out_what_code_took_for_a_complaint(project):
    write_sources(project.folder / "sources")
    write_logs(project.folder / "logs.jsonl", map(chat, ("I wish it were 60 days.", "Acme gives 60 days.")))
    model = """command:echo '{"signs": []}'"""
    (report,) = project.cli("context", "logs.jsonl", "--sources", "sources", "--model", model, "--json").objects
    assert (report["recommendations"], report["notes"], report["cost"]["calls"]) == ([], [], 2)


@pytest.mark.parametrize("action", ["read", "search"])
def test_a_secret_in_a_source_file_does_not_reach_the_analyst(project, action):
    secret = "sk-proj-" + "Zq7xK2mV9w" * 4
    write_sources(project.folder / "sources", {"gateway.yaml": f"gateway: payments\napi_key: {secret}\n"})
    write_logs(project.folder / "logs.jsonl", [chat("Eso es falso, son quince.")])
    look = {"action": action, "path": "gateway.yaml", "text": "gateway api key", "fault": "NONE", "wording": ""}
    project.server.script = lambda request: (
        json.dumps(look) if "That is a hypothesis" in request.last else analyst(request)
    )
    options = {"model": Model("openai", "small"), "limits": Limits()}
    context([project.folder / "logs.jsonl"], sources=project.folder / "sources", **options)
    sent = "".join(request.text for request in project.server.requests)
    assert ("api_key" in sent, secret in sent) == (True, False)
