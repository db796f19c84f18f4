import json
import ssl
import subprocess

import pytest

from support.model_server import ModelServer, Reply
from symrepl._runner.remote.relay import Relay


def relayed(url, path="/chat/completions", **body):
    relay, sent = Relay({"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "the-real-key"}), []
    request = {
        "port": relay.ports[0],
        "method": "POST",
        "path": path,
        "headers": [("Authorization", f"Bearer {relay.inner_env['OPENAI_API_KEY']}")],
        "body": json.dumps({"model": "m", "messages": [{"role": "user", "content": "hello"}], **body}).encode(),
    }
    relay.answer(request, lambda kind, **fields: sent.append(fields))
    return sent[0].get("status"), [part["body"] for part in sent[1:-1]], sent[-1]["whole"]


def test_a_stream_over_https_is_passed_on_piece_by_piece_with_the_key_added(tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    with ModelServer(lambda request: Reply("one two three", chunk_delay=0.02)) as server:
        server._listener.socket = context.wrap_socket(server._listener.socket, server_side=True)
        status, chunks, whole = relayed(server.url.replace("http", "https") + "/v1", stream=True)
    assert (status, whole, server.requests[0].headers["authorization"]) == (200, True, "Bearer the-real-key")
    assert len(chunks) > 2
    assert b"[DONE]" in chunks[-1]


@pytest.mark.parametrize(
    ("reply", "status", "whole"),
    [
        (Reply("slow down", status=429), 429, True),
        (Reply("moved", status=302, headers={"location": "/elsewhere"}), 302, True),
        (Reply("cut short", drop="midway"), 200, False),
        (Reply(drop="before"), None, False),
    ],
)
def test_a_failure_reaches_the_program_as_it_is(reply, status, whole):
    with ModelServer(lambda request: reply) as server:
        assert relayed(server.url + "/v1")[::2] == (status, whole)
    assert not server.other


@pytest.mark.parametrize("path", ["/files", "/../chat/completions", "/files?next=/responses"])
def test_only_model_calls_are_passed_on(path):
    with ModelServer() as server:
        assert relayed(server.url + "/v1", path)[0] == 403
    assert server.other == server.requests == []
