"""A secret reaches no disk, and the bundle still replays."""

from types import SimpleNamespace

import pytest

import symrepl
from support.model_server import Reply
from support.programs import plain, program
from support.stored import everything_stored
from symrepl._bundle.reader import read_bundle
from symrepl._bundle.secrets import Secrets
from symrepl._bundle.values import encode

FROM_ENVIRONMENT = 'c0rrect/h"orse+battery'
SHAPED = "ghp_" + "a1B2" * 9
IN_HEADER = "hard-coded-credential"


def test_a_key_in_a_header_a_url_a_tool_result_or_an_exception_is_not_stored(project):
    project.server.site = lambda method, path, body, headers: {"you sent": [path, dict(headers)]}
    setup = f"""
        @symrepl.tool(effect="read")
        def config():
            password = os.environ["DB_PASSWORD"]
            return {{"password": password, "raw": b"\\xff" + password.encode()}}, "{SHAPED}"

        @symrepl.tool(effect="read")
        def connect():
            raise OSError("postgres://shop:pw1@db/orders refused " + os.environ["OPENAI_API_KEY"])
    """
    body = f"""
        import httpx
        query, headers = {{"key": os.environ["DB_PASSWORD"]}}, {{"X-Api-Key": "{IN_HEADER}"}}
        echoed = httpx.get(os.environ["ANTHROPIC_BASE_URL"], params=query, headers=headers).text
        ask(config()[0]["password"] + " " + config()[1])
        connect()
    """
    bundle = project.record(program(body, setup), env={"DB_PASSWORD": FROM_ENVIRONMENT})
    stored = everything_stored(project.folder / ".symrepl")
    assert "__redacted_DB_PASSWORD__" in stored
    for secret in ("c0rrect", "battery", SHAPED, IN_HEADER, ":pw1@", project.server.env["OPENAI_API_KEY"]):
        assert secret not in stored
    assert project.replay(bundle).divergence is None


def test_a_key_that_a_model_streams_in_pieces_is_not_stored(project):
    project.server.script = lambda request: Reply(f"It is {SHAPED}, I think.", pieces=12)
    body = """
        messages = [{"role": "user", "content": "?"}]
        stream = openai.OpenAI().chat.completions.create(model="m", messages=messages, stream=True)
        return "".join(chunk.choices[0].delta.content or "" for chunk in stream if chunk.choices)
    """
    bundle = project.record(program(body))
    assert "a1B2" not in everything_stored(project.folder / ".symrepl")
    assert symrepl.load(bundle).steps[0].output.startswith("It is __redacted_")
    assert project.replay(bundle).status == "reproduced"


def test_a_key_that_is_an_argument_of_the_run_is_not_stored(project):
    source = plain("return 1", parameters="api_key", arguments=f'"{IN_HEADER}"')
    assert project.replay(project.record(source)).status == "reproduced"
    assert IN_HEADER not in everything_stored(project.folder / ".symrepl")


def test_a_fork_fills_a_secret_in_from_the_environment_and_stops_where_it_cannot(project):
    setup = '@symrepl.tool(effect="read")\ndef token(): return os.environ["SHOP_TOKEN"]'
    bundle = project.record(plain("return ask(token())", setup), env={"SHOP_TOKEN": "first-value"})
    with pytest.raises(symrepl.SymreplError, match="Set the variable SHOP_TOKEN"):
        project.fork(bundle, at=1)
    assert len(project.server.requests) == 1
    project.write("SHOP_TOKEN=second-value", ".env")
    (trial,) = project.fork(bundle, at=1)
    assert (project.server.requests[-1].last, trial.result) == ("second-value", "You said: __redacted_SHOP_TOKEN__")
    assert "second-value" not in everything_stored(project.folder / ".symrepl")


def test_text_that_only_looks_like_a_placeholder_is_not_filled_in(project):
    setup = '@symrepl.tool\ndef page(): return "__redacted_OPENAI_API_KEY__"\n'
    setup += '@symrepl.tool(effect="read")\ndef post(text): log(text)'
    bundle = project.record(plain("post(page())", setup))
    with pytest.raises(symrepl.SymreplError, match="OPENAI_API_KEY"):
        project.fork(bundle, at=1)
    assert project.effects == ["__redacted_OPENAI_API_KEY__"]


def test_a_value_in_a_field_named_for_a_credential_is_not_stored(project):
    setup = '@symrepl.tool\ndef log_in(password): return {"accessToken": "SECRET-2", "db": os.environ["PGPASSWORD"]}'
    body = """
        site, token = os.environ["ANTHROPIC_BASE_URL"], log_in("SECRET-1")["accessToken"]
        client.post(site, json={"client_secret": "SECRET-3"})
        client.post(site, data={"grant_type": "x", "client_secret": "SECRET-4"})
        client.get(site, params={"apiKey": "SECRET-5", "t": token})
    """
    bundle = project.record(plain(body, setup), env={"PGPASSWORD": "SECRET-6"})
    assert "SECRET-" not in everything_stored(project.folder / ".symrepl")
    assert project.replay(bundle).divergence is None


def test_a_password_that_the_task_gives_does_not_block_a_fork(project):
    setup = '@symrepl.tool(effect="read")\ndef log_in(password): return password'
    bundle = project.record(plain('return ask(log_in(ask("Use open-sesame").split()[-1]))', setup))
    assert project.fork(bundle, at=2)[0].result == "You said: open-sesame"


@pytest.mark.parametrize(
    "value",
    [
        "8391027465 or mail-password",
        {"aws_secret_access_key": "SECRET-0123"},
        {"SecretAccessKey": "SECRET-0123"},
        {"newPassword": b"SECRET-0123"},
        {"Authorization": "Basic SECRET-0123"},
        '{"db_password": "SECRET-0123"}',
        '{"API_KEY" : "SECRET-0123"}',
        "https://shop.test/?next=/in?db_password=SECRET-0123",
        SimpleNamespace(api_key="SECRET-0123"),
        "-----BEGIN RSA PRIVATE KEY-----\nProc-Type: 4,ENCRYPTED\n\nSECRET0123\n-----END RSA PRIVATE KEY-----",
        "-----BEGIN PRIVATE KEY-----\nSECRET0123456789abcdef\nabc",
    ],
)
def test_a_credential_is_found_however_its_field_is_spelt(monkeypatch, value):
    monkeypatch.setenv("DB_PASSWORD", "8391027465")
    monkeypatch.setenv("SMTP_PWD", "mail-password")
    monkeypatch.setenv("TOKEN_LIFETIME", "31536000")
    stored = str(Secrets().redact([encode(value), "for 31536000 seconds"]))
    assert [text for text in ("SECRET-0123", "SECRET0123", "8391027465", "mail-password") if text in stored] == []
    assert "31536000" in stored


def test_ordinary_data_near_a_credentials_name_is_left_alone(monkeypatch):
    monkeypatch.setenv("CACHE_KEY", "20261225")
    data = [{"resetPassword": "required"}, '{"forgot_password": "https://shop.test/v2", "day": 20261225}']
    assert Secrets().redact(data) == data


def test_credentials_of_every_kind_reach_neither_the_bundle_nor_its_copy_and_both_replay(project):
    project.server.site = lambda method, path, *rest: (200, {"Set-Cookie": "sid=Pl4nted0cookie; Path=/"}, f"at {path}")
    setup = """
        @symrepl.tool(effect="read")
        def account(token):
            return {"dsn": "host=db password=Pl4nted-dsn", "pwd": "Pl4nted with spaces", "token": "A17"}

        @symrepl.tool
        def connect(command):
            raise OSError("login failed: pwd=Pl4nt3")
    """
    body = """
        found = account(token)
        signed = {"X-Amz-Signature": "Pl4nted0signature0123"}
        page = client.get(os.environ["ANTHROPIC_BASE_URL"], params=signed, headers={"X-Auth-Token": "Pl4nted0header"})
        sent = client.post(os.environ["SLACK_WEBHOOK_URL"], json={"text": found["pwd"]})
        try:
            connect(["psql", "--password", "Pl4nted-flag"])
        except OSError as error:
            return ask(f"{error} {found} {page.text} {page.cookies['sid']} {sent.text}")
    """
    source = plain(body, setup, parameters="token", arguments="sys.argv[1]")
    hook = {"SLACK_WEBHOOK_URL": f"{project.server.url}/services/T1/Pl4nted0hook"}
    bundle = project.record(source, "Pl4nted0token0123456", env=hook)
    assert project.cli("export", bundle, "--scrub", "--out", ".symrepl/copy.symrepl", env=hook).returncode == 0
    stored = everything_stored(project.folder / ".symrepl")
    assert ("Pl4nt" in stored, "A17" in stored) == (False, True)
    for each in (bundle, project.folder / ".symrepl/copy.symrepl"):
        replay = project.replay(each)
        assert (replay.status, replay.divergence) == ("reproduced", None)


def test_only_a_sessions_cookie_keeps_a_fork_from_going_live(project):
    def record(cookie):
        project.server.site = lambda *request: (200, {"Set-Cookie": f"{cookie}=Pl4nted0cookie0123"}, "")
        return project.record(plain('client.get(os.environ["ANTHROPIC_BASE_URL"])\nreturn ask("Hello")'))

    assert project.fork(record("__cf_bm"), at=0)[0].result == "You said: Hello"
    with pytest.raises(symrepl.SymreplError, match="Set the variable SYMREPL_COOKIE_SESSION_SECRET_"):
        project.fork(record("session"), at=0)
    assert "Pl4nted" not in everything_stored(project.folder / ".symrepl")


def test_a_replay_that_is_given_a_short_secret_still_matches_the_prose_that_quoted_it(project):
    arguments = "\"My token is 'abc123'.\", {'access_token': 'abc123'}"
    bundle = project.record(plain("return ask(said)", parameters="said, account", arguments=arguments))
    (name,) = read_bundle(bundle).about.redacted
    assert "abc123" not in everything_stored(project.folder / ".symrepl")
    assert project.cli("replay", bundle, env={name: "abc123"}).stdout.startswith("reproduced")
