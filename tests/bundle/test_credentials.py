"""Credentials are found wherever programs keep them, and ordinary data is left alone."""

import base64
import gzip
import json
import shlex
import subprocess
from urllib.parse import quote_plus

import httpx
import pandas
import pytest

from symrepl._bundle.secrets import Secrets, unnamed
from symrepl._bundle.values import decode, encode, plain

X = "Zq7hunter2Pl4nted9"
SPACED = "correct horse battery staple"


def hidden(value):
    return Secrets().redact(encode(value))


def refusal():
    request = httpx.Request("GET", f"https://api.test/a?token={X}1", headers={"Authorization": f"Token {X}2"})
    response = httpx.Response(401, headers={"Set-Cookie": f"id={X}3; Path=/"}, request=request)
    return httpx.HTTPStatusError("refused", request=request, response=response)


@pytest.mark.parametrize(
    "value",
    [
        ["--user", "ann", "--password", X],
        ["deploy", f"--api-key={X}"],
        ["mysql", "-uroot", f"-p{X}"],
        f"tool --db-password {X} --verbose",
        f"gh --token '{X}'",
        f"curl -s -u ann:{X} https://shop.test",
        f"curl -H 'X-Auth-Token: {X}' https://shop.test",
        f"PGPASSWORD={X} psql",
        f"sshpass -p {X} ssh db",
        f"export GITLAB_TOKEN={X}\n",
        f"machine shop.test login ann password {X}",
        f"machine shop.test\n  login ann\n  password {X}\n",
        {"Name": "mail", "SecretString": X},
        json.dumps({"Name": "mail", "SecretString": json.dumps({"mailer": X, "port": 25})}),
        json.dumps({"Parameters": [{"Name": "/mail", "Type": "SecureString", "Value": X}]}),
        {"lease_duration": 60, "auth": {"client_token": X}},
        {"lease_duration": 0, "data": {"data": {"mailer": X}}},
        f"Use hvs.{X}{X}",
        {"sessionid": X},
        f"https://shop.test/cart?PHPSESSID={X}",
        f"https://shop.test/cart;jsessionid={X}",
        {"token": X},
        {"pwd": X},
        {"db_pw": X},
        f"Server=db; Password=my {X}; Uid=ann",
        {"SessionToken": X},
        {"auth": ("ann", X)},
        {"cookies": {"sid": X}},
        {"password": [X]},
        {"name": "DB_PASSWORD", "value": X},
        [{"name": "sid", "value": X, "domain": "shop.test"}],
        [("X-Auth-Token", X)],
        [("Set-Cookie", f"session={X}; HttpOnly")],
        {"Cookie": f"lang=en; sid={X}"},
        {"X-Amz-Security-Token": X},
        {"X-Hub-Signature-256": f"sha256={X}"},
        {"Ocp-Apim-Subscription-Key": X},
        {"Authorization": f"AWS4-HMAC-SHA256 Credential=a/b, SignedHeaders=host, Signature={X}"},
        f"HTTP/1.1 200 OK\r\nSet-Cookie: sid={X}; Path=/\r\n",
        f"https://b.s3.test/a?X-Amz-Expires=60&X-Amz-Signature={X}",
        f"https://a.blob.test/c?sv=1&amp;sig={X}%3D",
        f"https://hooks.slack.com/services/T01/B01/{X}",
        f"https://discord.com/api/webhooks/1234/{X}",
        f"host=db password={X} user=ann",
        f"Server=db;Uid=ann;Pwd={X};",
        f"AccountName=a;AccountKey={X}==;EndpointSuffix=x",
        f"redis://:{X}@cache:6379",
        f"postgres://ann:a@{X}@db/orders",
        f"<SecretAccessKey>{X}</SecretAccessKey>",
        f"db:\n  password: {X}\n",
        f"connect(user='ann', password='{X}')",
        f"My password is {X}.",
        json.dumps({"arguments": json.dumps({"token": X})}),
        f"The server said {json.dumps(json.dumps({'pwd': X}))} and hung up",
        gzip.compress(f"password={X}".encode(), mtime=0),  # Its id must be the same in each xdist worker.
        ValueError(f"login failed for {{'user': 'ann', 'password': '{X}'}}"),
        subprocess.CalledProcessError(1, ["psql", "--password", X]),
        refusal(),
        pandas.DataFrame({"note": ["n" * 30 + f" token={X}"]}),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_a_credential_is_hidden_wherever_it_stands(value):
    stored = hidden(value)
    text = str(gzip.decompress(decode(stored))) if isinstance(value, bytes) else json.dumps(stored)
    assert "hunter2" not in text
    assert "__redacted_" in text
    assert Secrets().redact(stored) == stored


@pytest.mark.parametrize("secret", [SPACED, "hunter2", "admin", "letmein", "1234", 'p"a\\ss wörd'])
def test_a_password_is_hidden_whatever_it_looks_like(secret):
    def places(password, quoted, in_url):
        in_json = json.dumps({"password": password})
        return [{"pwd": password}, ["--password", password], in_json, f"x --password {quoted}", f"/?password={in_url}"]

    given = places(secret, shlex.quote(secret), quote_plus(secret))
    expected = places("__redacted__", "'__redacted__'" if " " in secret else "__redacted__", "__redacted__")
    assert [json.loads(unnamed(json.dumps(hidden(each)))) for each in given] == expected


def test_a_password_that_is_an_ordinary_word_takes_no_other_word_with_it():
    assert unnamed(str(hidden([{"password": "user"}, {"role": "user"}]))) == str(
        [{"password": "__redacted__"}, {"role": "user"}]
    )


@pytest.mark.parametrize(
    "value",
    [
        {"token": "A17", "next": {"token": "tok_12345"}, "max_tokens": "4096"},
        {"token": "internationalization", "logprob": -0.1},
        {"next_page_token": X, "NextToken": X, "idempotency_key": X, "sort_key": X},
        {"pwd": "/home/ann/shop", "PWD": "/srv"},
        {"password": {"type": "string"}, "required": ["password", "username"]},
        {"password": "The user's password", "errors": {"password": ["is too short"]}},
        {"thoughtSignature": X, "signature": X},
        [("Set-Cookie", "lang=en-GB; Path=/")],
        "client = Client(api_key=os.environ['KEY'], password=password, token=self.token)",
        "def log_in(password: str, secret: bytes = None): ...",
        "Your password is wrong. Password: must have a digit. Use --password to give one. The secret is patience.",
        'export DB_PASSWORD=$SECRET; password = "${DB_PASSWORD}"',
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_ordinary_data_stays(value):
    assert hidden(value) == encode(value)


@pytest.mark.parametrize("before", ["", "a", "ann:"])
def test_a_known_secret_is_hidden_inside_base64_which_stays_base64(monkeypatch, before):
    monkeypatch.setenv("SHOP_TOKEN", X)
    secrets, given = Secrets(), base64.b64encode(f"{before}{X}!".encode()).decode()
    stored, in_hex = secrets.redact([given, X.encode().hex()])
    assert (base64.b64decode(stored).decode(), unnamed(in_hex)) == (f"{before}__redacted_SHOP_TOKEN__!", "__redacted__")
    assert secrets.fill(stored, secrets.redacted) == given


def test_a_password_inside_a_variables_connection_string_is_known_alone(monkeypatch):
    monkeypatch.setenv("DATABASE_URL", f"postgres://ann:{X}@db/orders")
    assert unnamed(hidden(f"no entry for {X}")) == "no entry for __redacted__"


@pytest.mark.parametrize("event", [lambda piece: json.dumps({"piece": piece}), str], ids=["json", "bare"])
@pytest.mark.parametrize("said", [f"password={X}", "pwd=admin", "ghp_" + X * 2])
def test_a_secret_that_is_split_over_any_streams_events_is_hidden(event, said):
    stream = "".join(f"data: {event(said[at : at + 3])}\n\n" for at in range(0, len(said), 3))
    pieces = [line[6:] for line in plain(hidden(stream.encode())).split("\n\n") if line]
    joined = "".join(piece if event is str else json.loads(piece)["piece"] for piece in pieces)
    assert unnamed(joined) == "".join(said.rpartition("=")[:2]) + "__redacted__"


@pytest.mark.parametrize(
    ("name", "value", "is_secret"),
    [
        ("DB_PASSWORD", "hunter2", True),
        ("GITHUB_PAT", X, True),
        ("AWS_SESSION_TOKEN", f"{X}/+=", True),
        ("DISCORD_WEBHOOK_ALERTS", f"https://chat.test/{X}", True),
        ("LOCAL_API_KEY", "ollama", False),
        ("PROXY_AUTH", "negotiate", False),
        ("WEBHOOK_RETRIES", "exponential", False),
    ],
)
def test_a_variables_value_is_hidden_where_it_is_a_secret(monkeypatch, name, value, is_secret):
    monkeypatch.setenv(name, value)
    assert (value not in hidden(f"It is {value}.")) == is_secret
