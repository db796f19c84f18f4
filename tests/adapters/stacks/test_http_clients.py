"""urllib3, aiohttp and httpx's custom transports: a recorded program sees what it would unrecorded, and so does its replay."""

import json
import shutil
from pathlib import Path

import pytest

import symrepl
from support.model_server import Reply
from support.waiting import wait_until

STORED = Path(__file__).parents[1] / "stored"
START = """
import asyncio, json, os, pathlib, sys
import symrepl
import aiohttp
import httpx
import requests
import urllib3

URL = os.environ["OPENAI_BASE_URL"]

def is_piece(line):
    if b'"content": "One' in line:
        pathlib.Path("first piece read").touch()
    return b'"content": "' in line

def asking(text, **options):
    return {"model": "m", "messages": [{"role": "user", "content": text}], **options}
"""
END = """
if __name__ == "__main__":
    print(json.dumps(asyncio.run(main())))
"""
REQUESTS = """
@symrepl.record
async def main():
    session, seen = requests.Session(), []
    moved = session.get(URL + "/moved")
    seen += [moved.json(), [each.status_code for each in moved.history], session.cookies.get_dict()]
    seen.append(session.post(URL + "/chat/completions", json=asking("gzip")).json()["choices"][0]["message"])
    with session.post(URL + "/chat/completions", json=asking("slow", stream=True), stream=True) as stream:
        seen.append(sum(map(is_piece, stream.iter_lines())))
    seen.append(session.post(URL + "/upload", data=iter([b"a", b"b"])).status_code)
    seen.append(session.head(URL + "/page").headers["content-length"])
    pool = urllib3.PoolManager(maxsize=1, block=True)
    seen += [pool.request("GET", URL + "/page", pool_timeout=5, preload_content=whole).read(3).decode() for whole in (True, False)]
    for text in ("before", "midway"):
        try:
            session.post(URL + "/chat/completions", json=asking(text))
        except requests.RequestException as error:
            seen.append(type(error).__name__)
    return seen
"""
AIOHTTP = """
@symrepl.record
async def main():
    async with aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True)) as session:
        async with session.get(URL + "/moved") as moved:
            seen = [await moved.json(), [each.status for each in moved.history], len(session.cookie_jar)]

        async def ask(text):
            async with session.post(URL + "/chat/completions", json=asking(text)) as response:
                return (await response.json())["choices"][0]["message"]

        seen += await asyncio.gather(ask("gzip"), ask("b"))
        async with session.post(URL + "/chat/completions", json=asking("slow", stream=True)) as stream:
            seen.append(sum([is_piece(line) async for line in stream.content]))
        async with session.post(URL + "/chat/completions", json=asking("c", stream=True)) as stream:
            seen.append(sum([ends async for _, ends in stream.content.iter_chunks()]) >= 4)
        async with session.post(URL + "/upload", data={"a": "b"}) as unread:
            seen.append(unread.status)
        for text in ("before", "midway"):
            try:
                await ask(text)
            except aiohttp.ClientError as error:
                seen.append(type(error).__name__)
        try:
            await session.post(URL + "/chat/completions", json=asking("late"), timeout=aiohttp.ClientTimeout(1))
        except TimeoutError:
            seen.append("timeout")
    return seen
"""
TRANSPORTS = """
import urllib.request

class OverUrllib(httpx.BaseTransport):
    def handle_request(self, request):
        with urllib.request.urlopen(urllib.request.Request(str(request.url), request.content, dict(request.headers))) as got:
            return httpx.Response(got.status, headers=got.getheaders(), content=got.read())

class OverRequests:
    def handle_request(self, request):
        got = requests.post(str(request.url), request.content, stream=True)
        return httpx.Response(got.status_code, content=got.iter_content(None))

class Wrapping(httpx.BaseTransport):
    def __init__(self):
        self.inner = httpx.HTTPTransport()

    def handle_request(self, request):
        return self.inner.handle_request(request)

def app(environ, start):
    start("200 OK", [])
    return [requests.post(URL + "/chat/completions", json=asking("inside")).content]

@symrepl.record
async def main():
    clients = [httpx.Client(transport=each) for each in (OverUrllib(), OverRequests(), Wrapping(), httpx.WSGITransport(app))]
    return [each.post(URL + "/chat/completions", json=asking("a")).json()["choices"][0]["message"] for each in clients]
"""
UNKNOWN = """
@symrepl.record
async def main():
    requests.post(URL + "/cars", json={"model": "Golf", "message": "For sale"})
    return requests.post(URL + "/ask", json={"model": "a", "query": "Hi", "max_tokens": 9}).json()
"""
BACKGROUND = """
class Later(httpx.BaseTransport):
    def handle_request(self, request):
        done = {"status": "completed", "usage": {"input_tokens": 50, "output_tokens": 20}} if request.method == "GET" else {}
        return httpx.Response(200, json={"id": "r1", "background": True, "status": "queued", "output": []} | done)

@symrepl.record
async def main():
    client = httpx.Client(transport=Later(), base_url=URL)
    client.post("/responses", json={"model": "m", "input": "Hi", "background": True})
    return [client.get("/responses/r1").json()["status"] for _ in range(2)]
"""


def after_the_first_is_read(sent):
    """A client that held the stream back would wait in vain."""
    if sent == 1:
        wait_until((read := Path("first piece read")).exists)
        read.unlink()


_REPLIES = {
    "gzip": Reply("Packed.", encoding="gzip"),
    "slow": Reply("One by one.", before_delta=after_the_first_is_read),
    "late": Reply("Late.", delay=60),
    "before": Reply("Lost.", drop="before"),
    "midway": Reply("Cut.", drop="midway"),
}


def site(method, path, body, headers):
    if path.endswith("/moved"):
        return 302, {"location": "/v1/page", "set-cookie": "lang=no; Path=/"}, b""
    return {"cookie": headers.get("cookie")}


@pytest.mark.parametrize(
    ("body", "calls"), [(REQUESTS, 4), (AIOHTTP, 7), (TRANSPORTS, 4)], ids=["requests", "aiohttp", "transports"]
)
def test_a_client_behaves_the_same_unrecorded_recorded_and_replayed(project, body, calls):
    server = project.server
    server.script, server.site = lambda request: _REPLIES.get(request.last, request.last), site
    project.write(START + body + END)
    bare = project.run(env={"SYMREPL_DISABLE": "1"})
    assert bare.returncode == 0, bare.stderr
    bundle = project.record(START + body + END)
    trace = symrepl.load(bundle)
    assert (trace.error, trace.notes, trace.result) == (None, (), json.loads(bare.stdout))
    assert [step.kind for step in trace.steps].count("model") == calls
    assert body is TRANSPORTS or "Packed." in [step.text for step in trace.steps]
    server.requests.clear(), server.other.clear()
    replayed = project.replay(bundle)
    assert replayed.status == "reproduced", replayed
    assert server.requests == server.other == []


def test_a_fork_pays_for_an_answer_that_it_fetches_later(project):
    assert project.fork(project.record(START + BACKGROUND + END), 0)[0].cost.tokens == 70


def test_a_call_that_an_earlier_release_stored_as_plain_http_still_replays(project):
    shutil.copy(STORED / "ollama_as_http.py", "app.py")
    assert project.replay(Path(shutil.copy(STORED / "ollama_as_http.symrepl", project.folder))).status == "reproduced"
    assert project.server.requests == []


def test_a_model_call_of_an_unknown_shape_is_resampled_and_refuses_the_rest_by_name(project):
    project.server.site = lambda method, path, body, headers: {"said": len(project.server.other)}
    bundle = project.record(START + UNKNOWN + END)
    (step,) = [step for step in symrepl.load(bundle).steps if step.kind == "model"]
    assert step.arguments["query"] == "Hi"
    assert project.replay(bundle).status == "reproduced"
    assert project.fork(bundle, step.index)[0].result == {"said": 3}
    for flag, refusal in (("--hint", "cannot add a hint"), ("--output", "cannot replace the answer")):
        ran = project.cli("fork", bundle, "--at", step.index, flag, "x")
        assert ran.returncode != 0
        assert refusal in " ".join((ran.stdout + ran.stderr).split())
    assert len(project.server.other) == 3
