"""Users' own redaction patterns."""

import json
import uuid

import pytest

import symrepl
from support.model_server import Reply
from support.programs import plain, program
from support.stored import everything_stored
from symrepl._bundle.secrets import PLACEHOLDER, Secrets, unnamed
from symrepl._cli.searching import Search

SETTINGS = r"""
[tool.symrepl.redact]
email = '[\w.]+@[\w.]+\w'
number = '\b\d{4,}\b'
"""


@pytest.fixture
def project(project):
    project.write(SETTINGS, "pyproject.toml")
    return project


def test_matches_are_not_stored_and_the_bundle_replays(project):
    project.server.script = lambda request: Reply(f"Write to\nzoë@clinic.test about {request.last}")
    setup = '@symrepl.tool\ndef look_up(who): return {who: "PIN 902104718365", "file": Path("/home/ann@shop.test")}'
    body = """
        symrepl.current_run().describe(tags={"user": who})
        answer = ask(f"{who} and boss@shop.test: {json.dumps(look_up(who), default=str)}")
        assert "boss@shop.test" in answer
        raise ValueError(ask(answer))
    """
    bundle = project.record(plain(body, "import json\n" + setup, parameters="who", arguments='"kim@shop.test"'))
    stored = everything_stored(project.folder / ".symrepl")
    assert [text for text in ("shop.test", "clinic", "u00eb", "902104718365") if text in stored] == []
    assert symrepl.load(bundle).steps[1].output.startswith("Write to\n__redacted_EMAIL_SECRET_")
    replay = project.replay(bundle)
    assert (replay.status, replay.error[:20]) == ("reproduced", "ValueError: Write to")


def test_a_match_that_a_model_streams_in_pieces_is_not_stored(project):
    project.server.script = lambda request: Reply("Ask\nzoë.marsh@clinic.test, please.", pieces=12)
    body = """
        messages = [{"role": "user", "content": "?"}]
        stream = openai.OpenAI().chat.completions.create(model="m", messages=messages, stream=True)
        return "".join(chunk.choices[0].delta.content or "" for chunk in stream if chunk.choices)
    """
    bundle = project.record(program(body))
    assert unnamed(symrepl.load(bundle).steps[0].output) == "Ask\n__redacted__, please."
    assert project.replay(bundle).status == "reproduced"


def test_a_fork_takes_a_stand_in_from_the_placeholders_variable(project):
    bundle = project.record(plain("return ask(card)", parameters="card", arguments='"Card 41111111"'))
    (name,) = PLACEHOLDER.findall(symrepl.load(bundle).task)
    with pytest.raises(symrepl.SymreplError, match=f"Set the variable {name}"):
        project.fork(bundle, at=0)
    assert project.cli("fork", bundle, "--at", 0, env={name: "4242"}).returncode == 0
    assert project.server.requests[-1].last == "Card 4242"


@pytest.mark.filterwarnings("ignore:.*inside another function")
def test_a_run_is_found_by_a_tag_or_a_conversation_id_that_was_redacted(project):
    @symrepl.record
    def chat(who):
        symrepl.current_run().describe(conversation_id=who, tags={"user": who})

    chat("kim@shop.test"), chat("ann@shop.test")
    kims = [run.id for run in symrepl.load_all(".symrepl") if Search(tags=("user=kim@shop.test",)).finds(run)]
    assert len(kims) == 1
    assert symrepl.load("kim@shop.test", conversation=True).tags == symrepl.load(kims[0]).tags


def test_a_pattern_that_is_added_later_does_not_break_older_bundles(project):
    project.write("", "pyproject.toml")
    bundle = project.record(plain('return ask(ask("kim@shop.test"))'))
    project.write(SETTINGS, "pyproject.toml")
    assert project.replay(bundle).status == "reproduced"


def test_json_stays_json_at_any_depth_and_typed_values_keep_their_type(project):
    def response(text):
        return json.dumps({"created": 1700000000, "arguments": json.dumps({"to": f"😀\n{text}", "n": 12345})})

    secrets = Secrets()
    hidden = secrets.redact(response("é@x.test"))
    assert unnamed(hidden) == response("__redacted__")
    assert secrets.redact(hidden) == hidden
    assert unnamed(secrets.redact(f"data: {response('a@x.test')}\n\n[1234 a@x.test]")) == (
        f"data: {response('__redacted__')}\n\n[__redacted__ __redacted__]"
    )
    order = uuid.UUID("12345678-1234-1234-1234-123456781234")
    symrepl.record(lambda: order)()
    assert symrepl.load(project.bundles[0]).result == str(order)


def test_different_matches_never_share_a_placeholder(project):
    assert len(set(Secrets().redact([f"{number}@x.test" for number in range(2000)]))) == 2000


@pytest.mark.parametrize(
    "mistake", ["redact.a = '('", 'redact.a = "\\d"', 'redact.a = "\\bx"', "redact = ['x']", "redacts.a = 'x'"]
)
def test_with_a_mistake_in_the_patterns_nothing_is_recorded(project, monkeypatch, mistake):
    project.write(f"[tool.symrepl]\n{mistake}", "pyproject.toml")
    monkeypatch.setenv("SYMREPL_DISABLE", "0")
    with pytest.warns(symrepl.RecordingWarning, match="Nothing is recorded"):
        assert symrepl.record(lambda: 7)() == 7
    assert project.bundles == []


@pytest.mark.parametrize("value", [1, "no base64: sk-abcdefghijklmnopqrstuvwx", None])
def test_data_that_only_looks_like_stored_bytes_is_redacted_as_it_stands(value):
    redacted = Secrets().redact({"$type": "base64", "value": value})
    assert redacted.keys() == {"$type", "value"}
    assert "sk-abc" not in str(redacted)


def test_a_match_in_an_address_a_form_or_an_edit_is_not_stored(project):
    body = """
        site = os.environ["ANTHROPIC_BASE_URL"]
        client.post(site, params={"user": who}, data={"copy": "zoë@shop.test"})
        return ask("Hello")
    """
    bundle = project.record(plain(body, parameters="who", arguments='"kim@shop.test"'))
    assert project.replay(bundle).divergence is None
    project.write('{"user": "ann@shop.test"}', "edit.json")
    assert project.cli("fork", bundle, "--at", 0, "--edit", "edit.json").returncode == 0
    assert "shop.test" not in everything_stored(project.folder / ".symrepl")


def test_a_fork_names_all_that_it_lacks_and_reads_them_from_a_file(project):
    bundle = project.record(plain("return ask(text)", parameters="text", arguments='"kim@shop.test 41111111"'))
    email, number = PLACEHOLDER.findall(symrepl.load(bundle).task)
    with pytest.raises(symrepl.SymreplError, match=f"Set the variables {email}, {number}"):
        project.fork(bundle, at=0)
    project.write(f"{email}=ann@shop.test\n{number}=42424242", ".env")
    project.fork(bundle, at=0)
    assert project.server.requests[-1].last == "ann@shop.test 42424242"


def test_a_fork_without_the_recorded_patterns_is_refused_though_nothing_had_matched(project):
    bundle = project.record(plain('return ask("Who?")'))
    project.server.script = lambda request: "ann@shop.test"
    project.write("", "pyproject.toml")
    assert project.replay(bundle).divergence is None
    with pytest.raises(symrepl.SymreplError, match=r"not set here \(.*email.*--allow unredacted"):
        project.fork(bundle, at=0, allow=["*"])
    assert "shop.test" not in everything_stored(project.folder / ".symrepl")
    assert project.fork(bundle, at=0, allow=["unredacted"])[0].result == "ann@shop.test"


def test_a_pinned_test_expects_what_the_bundle_would_hold(project):
    bundle = project.record(plain("return ask(who)", parameters="who", arguments='"kim@shop.test"'))
    (pinned,) = project.cli("pin", bundle, "--expect", "said: kim@shop.test", "--json").objects
    assert pinned["state"] == "green"
    assert "shop.test" not in (project.folder / pinned["test"]).read_text()


@pytest.mark.parametrize(
    "settings",
    [
        *(SETTINGS.replace("tool.symrepl", name) for name in ("symrepl", "tools.symrepl", "tool.Symrepl")),
        SETTINGS + 'dir = "b"',
    ],
    ids=["no tool", "tools", "capital", "dir below"],
)
def test_with_patterns_under_a_wrong_heading_nothing_is_recorded(project, settings):
    project.write(settings, "pyproject.toml")
    with pytest.warns(symrepl.RecordingWarning, match=r"\[tool.symrepl.redact\].*Nothing is recorded"):
        symrepl.record(str.upper)("kim@shop.test")
    assert project.bundles == []


def test_settings_that_cannot_be_read_for_a_moment_cost_that_run_and_not_the_patterns(project, monkeypatch):
    def no_descriptor_left(path):
        raise OSError(24, "Too many open files")

    with monkeypatch.context() as patched:
        patched.setattr("pathlib.Path.read_bytes", no_descriptor_left)
        with pytest.warns(symrepl.RecordingWarning, match="Too many open files. Nothing is recorded"):
            symrepl.record(str.lower)("kim@shop.test")
    symrepl.record(str.lower)("kim@shop.test")
    assert len(project.bundles) == 1
    assert "shop.test" not in everything_stored(project.folder / ".symrepl")


def test_a_fork_says_where_each_secret_that_it_lacks_stood(project):
    setup = '@symrepl.tool\ndef look_up(): return {"cards": ["Her PIN is 90210"]}'
    bundle = project.record(
        plain("return ask(f'{who} {look_up()}')", setup, parameters="who", arguments='"k@shop.test"')
    )
    with pytest.raises(symrepl.SymreplError) as refusal:
        project.fork(bundle, at=1)
    email, number, port = (line.strip().split(": ") for line in str(refusal.value).splitlines()[1:])
    assert (email[0].partition("_SECRET_")[0], email[1]) == ("EMAIL", "the run's args[0]")
    assert number[1] == 'step 0 (look_up), output.cards[0], after "Her PIN is"'
    assert port[1] == 'step 1 (openai-chat), url, after "http://127.0.0.1:"'
