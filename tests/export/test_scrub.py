import base64
import gzip
import json
import re

import pytest

import symrepl
from support.model_server import Call, Reply
from support.programs import plain
from symrepl._bundle.frames import FrameReader
from symrepl._bundle.reader import read_bundle
from symrepl._bundle.secrets import Secrets
from symrepl._bundle.values import decode
from symrepl._export.scrub import Rules, scrub
from symrepl._export.scrub.finder import Finder
from symrepl._export.scrub.stand_ins import digits_of, luhn
from symrepl._export.secrets import ThoroughSecrets
from symrepl._fork.code import Code

EMAIL, PHONE, CARD = "ana.silva@mailbox.com", "+1 415 555 0134", "4242 4242 4242 4242"
PICTURE = b"\x89PNG\r\n\x1a\n" + b"a face" * 20


def scrubbed(*texts, patterns=(), keep=()):
    finder = Finder(list(map(re.compile, patterns)), keep)
    for text in texts:
        finder.scrubbed(text)
    finder.stop_learning()
    return [finder.scrubbed(text) for text in texts]


def stored(path):
    with path.open("rb") as file:
        return b"\n".join(FrameReader(file, path)).decode()


@pytest.mark.parametrize(
    "value",
    [EMAIL, "José@correo.es", PHONE, "(415) 555-0134", "020 7946 0958", "+351912345678", CARD, "378282246310005"],
)
def test_a_stand_in_has_its_values_shape_and_differs_between_exports(value):
    (first,), (second,) = scrubbed(f"It is {value}."), scrubbed(f"It is {value}.")
    new = first.removeprefix("It is ").removesuffix(".")
    assert len({value, new, second[6:-1]}) == 3
    assert len(new) == len(value)
    assert scrubbed(first) != [first], "it is still found as one of its kind"
    if value in (CARD, "378282246310005"):
        assert luhn(digits_of(new)) == 0


def test_ids_dates_and_amounts_stay():
    text = (
        "2026-12-25 15:43:17+0100, 1766677397123, call_12345678, 0.4242424242424242, 192.168.100.2001, v@2.10, "
        "logo@2x.png, 1,234,567.89, 550e8400-e29b-41d4-a716-446655440000, call me on 2026-12-25, hotel 1234567"
    )
    assert scrubbed(text) == [text]


def test_a_value_has_one_stand_in_however_it_is_spelt():
    nested = json.dumps(json.dumps({"to": f"Hi\n{EMAIL}"}))
    plain_text, upper, in_json, in_url, phone, bare = scrubbed(
        EMAIL, EMAIL.upper(), nested, "/?q=" + EMAIL.replace("@", "%40"), PHONE, "n=4155550134"
    )
    assert upper == plain_text.upper()
    assert json.loads(json.loads(in_json)) == {"to": f"Hi\n{plain_text}"}
    assert in_url == "/?q=" + plain_text.replace("@", "%40")
    assert bare == "n=" + digits_of(phone)[1:] != "n=4155550134"


def test_a_patterns_match_is_replaced_everywhere_and_a_kept_value_nowhere():
    named, later = scrubbed(
        "Name: Silva, help@shop.com", "silva, Silvan", patterns=[r"(?<=Name: )\w+"], keep=["help@shop.com"]
    )
    assert named[6:11] != "Silva"
    assert (named[11:], later) == (", help@shop.com", f"{named[6:11].lower()}, Silvan")


STREAMING = """
import base64, json

def stream(text):
    body = {"model": "small", "stream": True, "messages": [{"role": "user", "content": text}]}
    with client.stream("POST", os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body) as reply:
        for line in reply.iter_lines():
            if line.startswith("data: {"):
                yield from (choice["delta"] for choice in json.loads(line[6:])["choices"])

@symrepl.tool
def charge(card, phone):
    raise ValueError(f"{card} of {phone} was declined in {os.getcwd()}")
"""
BODY = """
symrepl.current_run().describe(tags={"customer": email})
site = os.environ["SITE"]
client.get(f"{site}/page", params={"of": email}), client.get(f"{site}/file")
picture = base64.b64encode(client.get(f"{site}/picture").content).decode()
arguments = ""
for delta in stream(f"I am {email}, and look like data:image/png;base64,{picture}"):
    arguments += "".join(call["function"]["arguments"] for call in delta.get("tool_calls") or ())
    yield f"data: {json.dumps({'piece': delta.get('content') or ''})}\\n\\n"
try:
    charge(**json.loads(arguments))
except ValueError as error:
    yield ask(str(error))[:0]
"""


def test_the_copy_holds_no_personal_value_anywhere_and_replays(project, monkeypatch):
    monkeypatch.setenv("SITE", project.server.url)
    calls = (Call("charge", card=CARD, phone=int(digits_of(PHONE))),)
    said = Reply(f"Dear Zoë Quill, {EMAIL} and {PHONE}", calls=calls, pieces=12, encoding="gzip")
    project.server.script = lambda request: said if request.body.get("stream") else "Sorry."
    pages = {"/pag": (200, {"set-cookie": "sid=s3ss10nvalue; Path=/"}, EMAIL), "/fil": gzip.compress(EMAIL.encode())}
    project.server.site = lambda method, path, body, headers: pages.get(path[:4], PICTURE)
    source = plain(BODY, STREAMING, parameters="email", arguments="sys.argv[1]").replace("ascii(", "list(")
    bundle = project.record(source, EMAIL)
    symrepl.label(bundle, passed=False, reason=f"{EMAIL} complained")

    options = ("--pattern", "Zoë Quill", "--no-cookies", "--no-screenshots", "--json")
    ran = project.cli("export", bundle, "--scrub", "--out", "copy.symrepl", *options)
    (report,) = ran.objects
    assert (ran.returncode, report["replays"], report["removed"]) == (0, True, {"cookies": 1, "images": 1}), report
    assert {each["kind"] for each in report["replaced"]} == {"email", "phone", "card", "pattern", "folder"}

    copy = project.folder / "copy.symrepl"
    trace = symrepl.load(copy)
    unzipped = gzip.decompress(decode(read_bundle(copy).calls[1].end.result.output)).decode()
    pieces = "".join(json.loads(event[6:])["piece"] for event in trace.result.split("\n\n") if event)
    everything = "\n".join([stored(copy), unzipped, pieces, *(step.text for step in trace.steps)])
    picture = base64.b64encode(PICTURE).decode()
    for value in (
        "silva",
        "mailbox",
        "555 0134",
        "5550134",
        "4242 4242",
        "Quill",
        "s3ss10n",
        picture,
        str(project.folder),
    ):
        assert value not in everything
    assert (trace.outcome, trace.reason) == ("failed", f"{unzipped} complained")
    assert trace.tags == (f"customer={unzipped}", "scrubbed")


def test_a_value_from_the_programs_own_code_is_named_and_can_be_kept(project):
    source = plain('return ask(f"Write to help@shop.com, {email}")', parameters="email", arguments="sys.argv[1]")
    bundles = [read_bundle(project.record(source, EMAIL)) for _ in range(2)]
    ran = project.cli("export", bundles[0].path, "--scrub", "--out", "copy.symrepl")
    assert ran.returncode == 1
    assert "--keep 'help@shop.com'" in ran.stdout

    first, second = scrub(bundles, project.folder / "copies", Rules(keep=("help@shop.com",)), Code())
    assert (first.replays, second.replays) == (True, True)
    assert symrepl.load(first.out).result == symrepl.load(second.out).result != symrepl.load(bundles[0].path).result
    for out, rules, message in [
        (bundles[0].path.parent, Rules(), "would be lost"),
        (first.out, Rules(), "must be a folder"),
        (first.out.parent, Rules(patterns=("(",)), "no regular expression"),
    ]:
        with pytest.raises(symrepl.SymreplError, match=message):
            scrub(bundles, out, rules, Code())


def test_a_passwords_placeholder_in_an_address_is_no_mail_address():
    address = "postgres://shop:__redacted_DB_PASSWORD__@db.invalid/orders"
    assert scrubbed(address) == [address]


def test_a_copy_replaces_an_earlier_copy_of_its_run_and_nothing_else(project):
    first, second = (project.record(plain("return 1")) for _ in range(2))
    notes, copy = project.write("mine", "notes.txt"), project.folder / "copy.symrepl"
    for _ in range(2):
        assert scrub([read_bundle(first)], copy, Rules(), Code())[0].replays
    for out in (first, notes, copy):
        before = out.read_bytes()
        with pytest.raises(symrepl.SymreplError, match="would be lost"):
            scrub([read_bundle(second)], out, Rules(), Code())
        assert out.read_bytes() == before


def test_a_copy_loses_secrets_that_recording_does_not_know(project):
    square, encoded = "sq0csp-" + "Pl4nted" * 6 + "x", base64.b64encode(b"user=ann password=Pl4nted-inside").decode()
    setup = f"@symrepl.tool\ndef notes(): return ['use {square} there', '{encoded}']"
    bundle = project.record(plain("return ask(' '.join(notes()))", setup))
    assert square in stored(bundle)
    (copy,) = scrub([read_bundle(bundle)], project.folder / "copy.symrepl", Rules(), Code())
    assert (copy.replays, copy.removed, "Pl4nted" in stored(copy.out)) == (True, {"secrets": 2}, False)
    assert base64.b64decode(symrepl.load(copy.out).steps[0].output[1]).startswith(b"user=ann password=__redacted_")


def test_a_browsers_cookies_are_kept_only_on_request_and_never_in_a_copy(project):
    cookie = {"name": "auth_token", "value": "Pl4nted0session0", "domain": "shop.test", "httpOnly": True}
    detail = {"cookies": json.dumps([1, {"context": {"shop.test / auth_token": cookie}}])}
    assert "Pl4nted" not in str(Secrets().redact(detail))
    project.write("[tool.symrepl]\nkeep_cookies = true", "pyproject.toml")
    assert Secrets().redact(detail) == detail
    assert "Pl4nted" not in str(ThoroughSecrets().redact(detail))
