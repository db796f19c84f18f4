import base64
import gzip
import io
import json
import re
import signal
import subprocess
import sys
import tracemalloc
from pathlib import Path

import httpx
import pytest

import symrepl
from support.long_run import long_run
from support.viewing import DEMO, SHOP, chat, write_chats
from symrepl import SymreplError
from symrepl._cli.view import write
from symrepl._store.reports import keep_report
from symrepl._viewer.documents import open_documents
from symrepl._viewer.standalone import write_page

FAILURE = DEMO / "failure.symrepl"


@pytest.fixture(scope="module")
def client():
    with httpx.Client(verify=False, trust_env=False, timeout=60) as client:
        yield client


def test_nothing_is_read_or_run_without_the_link_or_from_another_site(serve, project, client):
    url = serve(project.record(SHOP))
    root = url.rsplit("/", 2)[0]
    order = {"run": client.get(url + "start").json()["document"]["home"][1], "at": 0}
    project.server.requests.clear()
    refused = [
        *(client.get(root + path) for path in ("/", "/start", "//start", "/wrong/start", "/%C3%A9/start")),
        client.get(url + "start", headers={"Host": "elsewhere.example"}),
        client.post(root + "/wrong/fork", json=order),
        client.post(url + "fork", json=order, headers={"Origin": "http://elsewhere.example"}),
    ]
    assert [answer.status_code for answer in refused] == [403] * 8
    assert client.post(url + "fork", content=json.dumps(order)).status_code == 400
    for change, problem in [({"allow": ["pay"]}, "Allow"), ({"trials": 0}, "Trials"), ({"at": 9}, "has no step 9")]:
        assert problem in client.post(url + "fork", json=order | change).json()["error"]
    assert project.server.requests == []
    refusal = client.post(url + "fork", json=order | {"at": 1, "hint": "Pay."}).json()["error"]
    assert ("Use Answer" in refusal, "--" in refusal) == (True, False)


def test_the_command_prints_a_link_on_loopback_and_stops_at_ctrl_c(client):
    command = [sys.executable, "-m", "symrepl", "view", FAILURE, "--json"]
    # A test run that was started in the background ignores the signal, and so would its children.
    heed = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **heed) as server:
        try:
            url = json.loads(server.stdout.readline())["url"]
            assert url.startswith("http://127.0.0.1:")
            assert "default-src 'none'" in client.get(url).text
        finally:
            server.send_signal(signal.SIGINT)
        assert (server.wait(), "Traceback" in server.stderr.read()) == (0, False)


def test_out_writes_what_can_be_read_and_replaces_no_other_kind_of_file(project):
    (project.folder / "bad.symrepl").write_text("not a bundle")
    ran = project.cli("view", FAILURE, "bad.symrepl", "--out", "pages/run.html", "--json")
    assert (ran.returncode, ran.objects[0]["runs"], "not a symrepl bundle" in ran.stderr) == (
        2,
        len(list(DEMO.rglob("*.symrepl"))),
        True,
    )
    written = Path("pages/run.html").read_bytes()
    for path, out, problem in [("absent.json", "pages/run.html", "no run"), (FAILURE, "bad.symrepl", "as run.html")]:
        with pytest.raises(SymreplError, match=problem):
            write([Path(path)], Path(out), as_json=False)
    assert {file.name: file.read_bytes() for file in Path("pages").iterdir()} == {"run.html": written}


def test_a_list_of_many_runs_starts_before_they_are_read(project):
    for number in range(300):
        write_chats(project.folder / f"{number:03}.json", chat("same-id", f"Task {number}", "Done."))
    (project.folder / "last.json").write_text("{")
    errors, keys, start = [], set(), 0
    with open_documents([project.folder], errors.append) as documents:
        assert (documents.get("start"), errors) == ({"home": ["runs"]}, [])
        while start is not None:
            batch = documents.get(f"runs/{start}")
            keys, start = keys | {row["key"] for row in batch["rows"]}, batch["next"]
    assert (len(keys), len(errors)) == (300, 1)


def test_a_fork_given_alone_brings_its_parent_but_no_other_run(project):
    fork = min((DEMO / "treated").iterdir())
    with open_documents([fork], pytest.fail) as documents:
        key = documents.get("start")["home"][1]
        parent, child = documents.get(f"forks/{key}")
        assert (child["key"], child["parent"]["id"]) == (key, parent["id"])
        assert documents.get(f"diff/{parent['key']}/{key}")["first_difference"] == 2
        assert write_page(documents, io.StringIO()).runs == 2


@pytest.mark.parametrize("paths", [[], [Path(".symrepl/bundles")], [Path()]])
def test_a_folder_that_holds_only_a_report_opens_at_it_with_its_runs(project, paths):
    keep_report("patch", {"accepted": [], "rejected": [], "held_out": None, "regressions": [FAILURE]})
    with open_documents(paths, pytest.fail) as documents:
        assert documents.get("start")["home"][0] == "report"
        assert len(documents.get("runs/0")["rows"]) == 1


def test_memory_does_not_grow_with_a_bundles_screenshots(project):
    bundle = long_run(project.folder / "long.symrepl", 200, image_bytes=200_000)
    with open_documents([bundle], print) as documents:
        tracemalloc.start()
        assert len(documents.get("run/long")["lane"]) == 200
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 0.75 * bundle.stat().st_size


def test_a_file_of_many_bundles_compares_those_of_one_task(project):
    @symrepl.record
    def attempt(task):
        symrepl.current_run().describe(task_id=task)

    for task in "aabcdef":
        attempt(task)
    with open_documents([], pytest.fail) as documents:
        write_page(documents, out := io.StringIO())
    assert out.getvalue().count('<data id="diff/') == 1


def test_a_file_loses_the_secrets_that_its_recording_kept(project):
    key = "sq0csp-" + "Pl4nted" * 6 + "x"
    symrepl.record(lambda: symrepl.tool(effect="read")(lambda: f"use {key} there")())()
    assert key in next(symrepl.load_all(".symrepl")).steps[0].text
    write([], Path("page.html"), as_json=False)
    packed = re.findall(r'<data id="[^"]+" value="([^"]+)"', Path("page.html").read_text())
    shown = b"".join(gzip.decompress(base64.b64decode(each)) for each in packed).lower()
    assert (b" there" in shown, b"pl4nted" in shown) == (True, False)
