"""A model call is written down while the server works on it, and before anything that can hang."""

import contextlib
import socket
import threading
import time

import httpx
import pytest
import requests

import symrepl
from support.stored import text_of
from symrepl._bundle.writer import BundleWriter

ANSWER = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: 2\r\n\r\n{}"
CLIENTS = [httpx.Client, requests.Session]


def asking(text):
    return {"model": "m", "messages": [{"role": "user", "content": text}]}


@pytest.fixture
def stalled(project):
    """A server that answers one request, and then reads no more. It hangs up once the bundle has a second step."""
    listener, seen = socket.create_server(("127.0.0.1", 0)), []

    def serve():
        with listener, listener.accept()[0] as connection:
            while not connection.recv(4096).endswith(b"}]}"):
                pass
            connection.sendall(ANSWER)
            deadline = time.monotonic() + 10
            while len(seen) < 2 and time.monotonic() < deadline:
                time.sleep(0.01)
                seen[:] = [step.finished for step in symrepl.load(project.bundles[0]).steps]

    (server := threading.Thread(target=serve)).start()
    yield f"http://127.0.0.1:{listener.getsockname()[1]}/v1/chat/completions", seen, server
    server.join()


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize("size", [10, 8 * 2**20], ids=["for the answer", "to send"])
def test_a_call_that_waits_is_in_the_bundle(stalled, client, size):
    url, seen, _ = stalled

    @symrepl.record
    def run():
        with client() as session:
            session.post(url, json=asking("first"))
            with contextlib.suppress(httpx.TransportError, requests.ConnectionError):
                session.post(url, json=asking("x" * size), timeout=20)

    run()
    assert seen == [True, False]


def test_a_call_that_waits_for_a_free_connection_is_in_the_bundle(stalled):
    url, seen, server = stalled

    @symrepl.record
    def run():
        client = httpx.Client(limits=httpx.Limits(max_connections=1), timeout=20)
        with client, client.stream("POST", url, json=asking("first")) as unread:
            threading.Thread(target=lambda: (server.join(), unread.close())).start()
            with contextlib.suppress(httpx.TransportError):
                client.post(url, json=asking("second"))

    run()
    assert seen == [False, False]


@pytest.mark.parametrize("options", [{"limits": httpx.Limits(max_connections=1)}, {"http2": True}], ids=["full", "h2"])
def test_a_call_is_written_before_it_enters_a_pool_in_which_another_thread_may_overtake_it(project, options):
    url, transport, seen = f"{project.server.url}/v1/chat/completions", httpx.HTTPTransport(**options), []
    enter = transport._pool.handle_request

    def watched(request):
        seen.append(len(symrepl.load(project.bundles[0]).steps))
        return enter(request)

    transport._pool.handle_request = watched
    with httpx.Client(transport=transport) as client:
        symrepl.record(lambda: [client.post(url, json=asking(text)).status_code for text in "ab"])()
    assert seen == [1, 2]


@pytest.mark.parametrize("client", ["httpx.Client", "httpx2.Client", "requests.Session"])
def test_a_process_that_is_killed_in_a_call_keeps_every_step_and_no_secret(project, client):
    key = "sk-A1b2C3d4E5f6G7h8I9j0"
    project.write(f"""
        import os, signal, socket, httpx, httpx2, requests, symrepl

        def die(*_):
            os.kill(os.getpid(), signal.SIGKILL)

        @symrepl.record
        def run():
            session = {client}()
            for body in {[asking("first"), asking("second"), asking(f"use {key}")]}:
                if "use" in body["messages"][0]["content"]:
                    socket.socket.recv = socket.socket.recv_into = die
                session.post("{project.server.url}/v1/chat/completions", json=body)
        run()
    """)
    assert project.run().returncode == -9
    assert [step.finished for step in symrepl.load(project.bundles[0]).steps] == [True, True, False]
    assert "use __redacted_" in text_of(project.bundles[0])
    assert key not in text_of(project.bundles[0])


@pytest.mark.parametrize("client", CLIENTS)
def test_on_an_open_connection_the_server_does_not_wait_for_the_bundle(project, monkeypatch, client):
    url, arrived, write, waits = f"{project.server.url}/v1/chat/completions", threading.Event(), BundleWriter.write, []
    project.server.script = lambda request: arrived.set() or "hello"

    def late_write(*arguments):
        waits.append(arrived.wait(5))
        write(*arguments)

    @symrepl.record
    def run():
        with client() as session:
            session.post(url, json=asking("first"))
            arrived.clear()
            monkeypatch.setattr(BundleWriter, "write", late_write)
            session.post(url, json=asking("second"))

    run()
    assert waits[0]
    assert [step.output for step in symrepl.load(project.bundles[0]).steps] == ["hello", "hello"]


def test_a_programs_own_trace_is_kept_and_no_other_is_left_behind(project):
    url, events = f"{project.server.url}/v1/chat/completions", []
    extensions = [{}, {}, {"trace": lambda event, details: events.append(event)}]

    @symrepl.record
    def run():
        with httpx.Client() as client:
            responses = [client.post(url, json=asking("a"), extensions=each) for each in extensions]
        return ["trace" in response.request.extensions for response in responses]

    assert run() == [False, False, True]
    assert "http11.receive_response_body.complete" in events
