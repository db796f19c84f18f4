"""Finding a run, code that has moved on, and the debugger."""

import asyncio
import json
import subprocess
import sys
import tempfile

import pytest
from typer.testing import CliRunner

import symrepl
from support.programs import plain
from symrepl._cli.app import app

pytestmark = pytest.mark.filterwarnings("ignore:.*inside another function")


def shown(*options):
    ran = CliRunner().invoke(app, ["show", "--json", *options], catch_exceptions=False)
    return sorted(json.loads(line)["result"] for line in ran.stdout.splitlines())


def test_runs_are_found_by_tag_outcome_age_and_trace_id(project):
    trace = pytest.importorskip("opentelemetry.trace")

    @symrepl.record(check=lambda result, tenant: tenant == "acme", tags=["eu"])
    def answer(tenant):
        symrepl.current_run().describe(tags={"tenant": tenant})
        return tenant

    answer("acme")
    with trace.use_span(trace.NonRecordingSpan(trace.SpanContext(0xABCD << 112, 7, is_remote=True))):
        answer("bolt")
    assert shown("--tag", "tenant=acme", "--tag", "eu") == shown("--outcome", "passed") == ["acme"]
    assert shown("--tag", "tenant") == shown("--since", "5m") == shown("--since", "2020-01-01") == ["acme", "bolt"]
    assert shown("--since", "2999-01-01T09:30") == shown("--tag", "tenant=a*", "--outcome", "failed") == []
    assert shown("--trace-id", "ABCD") == shown("--trace-id", f"00-abcd{'0' * 28}-{'0' * 15}7-01") == ["bolt"]
    with pytest.raises(symrepl.SymreplError, match="--since takes"):
        shown("--since", "lately")


def test_the_hook_gets_each_whole_bundle_that_is_kept_and_none_of_a_replay(project):
    seen = []

    async def upload(run):
        await asyncio.sleep(0)
        seen.append((run.outcome, symrepl.load(run.path).result))

    @symrepl.record(check=lambda result, number: number > 0, keep="failures", on_finish=upload)
    async def answer(number):
        return number

    asyncio.run(answer(1)), asyncio.run(answer(-1))
    symrepl.replay(project.bundles[0], fn=answer)
    assert seen == [("failed", -1)]


def test_a_hook_that_raises_does_not_reach_the_run(project):
    with pytest.warns(symrepl.RecordingWarning, match="on_finish raised ZeroDivisionError"):
        assert symrepl.record(on_finish=lambda run: 1 / 0)(lambda: "fine")() == "fine"


def git(*arguments):
    command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def test_a_divergence_lists_what_changed_and_the_recorded_commit_still_replays(project, monkeypatch, tmp_path):
    project.write('PROMPT = "Be brief"', "prompts.py")
    source = plain("return ask(PROMPT)", "from prompts import PROMPT")
    project.write(source)
    git("init", "-q"), git("add", "."), git("commit", "-qm", "First")
    first = git("rev-parse", "HEAD")
    bundle = project.record(source, env={"SHOP_REGION": "north-east"})
    project.write('PROMPT = "Be long"', "prompts.py")
    git("commit", "-qam", "Second")
    changes = "\n".join(project.replay(bundle).divergence.changes)
    assert f"the commit was {first[:12]}, and is {git('rev-parse', 'HEAD')[:12]}" in changes
    assert "files that differ from the recorded commit: prompts.py" in changes
    assert "SHOP_REGION" in changes
    assert "north-east" not in changes

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    before = git("status", "--porcelain"), git("worktree", "list")
    (trial,) = symrepl.fork(bundle, 0, recorded_code=True).trials
    assert "Be brief" in trial.result
    assert symrepl.load(trial.bundle).commit == first
    assert (list(tmp_path.iterdir()), (git("status", "--porcelain"), git("worktree", "list"))) == ([], before)

    elsewhere = project.record(source, env={"SYMREPL_COMMIT": "f" * 40})
    with pytest.raises(symrepl.SymreplError, match=f"the commit {'f' * 40}, which is not in this repository"):
        symrepl.replay(elsewhere, recorded_code=True)


def test_entry_names_a_function_that_has_moved(project):
    bundle = project.record(plain("return ask(question)", parameters="question", arguments='"Hi"'))
    project.edit("def main(", "def answer(")
    with pytest.raises(symrepl.SymreplError, match="name it with --entry"):
        project.replay(bundle)
    assert symrepl.replay(bundle, fn="app:answer").status == "reproduced"


def test_pdb_stops_in_the_users_frame_steps_on_and_has_no_time_limit(project):
    body = 'first = ask("one")\nsecond = ask("two")\nreturn first + second'
    project.write(plain(body))
    # Only a fresh process takes a hash seed.
    project.python("app.py", env={"PYTHONHASHSEED": "7"})
    [bundle] = project.bundles
    commands = "p text, os.environ['PYTHONHASHSEED']\nup\np 'second' in dir()\nnext\np 'second' in dir()\ncontinue\n"
    ran = project.cli("replay", bundle, "--break-at", 1, "--timeout", 0.001, "--json", stdin=commands, fresh=True)
    assert (ran.returncode, ran.objects[0]["status"]) == (0, "reproduced")
    assert "('two', '7')" in ran.stderr
    assert ran.stderr.index("(Pdb) False") < ran.stderr.index("(Pdb) True")


@symrepl.tool(effect="read")
def price(item):
    return PRICES[item]


@symrepl.tool(effect="irreversible")
def charge(amount):
    CHARGED.append(amount)


PRICES, CHARGED = {"tea": 3}, []


@symrepl.record
async def order(item):
    amount = price(item)
    charge(amount)
    return 6 / (amount - 3)


@pytest.fixture
def failure(project):
    with pytest.raises(ZeroDivisionError):
        asyncio.run(order("tea"))
    CHARGED.clear()
    return project.bundles[0]


@pytest.fixture
def stops(monkeypatch):
    seen = []

    def hook():
        frame = sys._getframe(1)
        seen.append((frame.f_code.co_filename, frame.f_code.co_name, frame.f_locals.get("amount")))

    monkeypatch.setattr(sys, "breakpointhook", hook)
    return seen


def test_another_debugger_is_started_in_the_users_frame(failure, stops):
    async def changed(item):
        amount = price(item) + 1
        charge(amount)

    assert symrepl.replay(failure, fn=order, break_at=0, pdb=True).status == "reproduced"
    assert symrepl.replay(failure, fn=changed, pdb=True).status == "diverged"
    assert stops == [(__file__, "order", None), (__file__, "order", 3), (__file__, "changed", 4)]
    with pytest.raises(symrepl.SymreplError, match="has no step 9"):
        symrepl.replay(failure, fn=order, break_at=9)


def test_run_tool_shows_what_its_current_code_gives(failure, monkeypatch):
    assert symrepl.replay(failure, fn=order, run_tools=["price"]).status == "reproduced"
    monkeypatch.setitem(PRICES, "tea", 4)
    assert symrepl.replay(failure, fn=order).status == "reproduced"
    divergence = symrepl.replay(failure, fn=order, run_tools=["price"]).divergence
    assert (divergence.step, divergence.diff) == (0, "result\n  - 3\n  + 4")
    with pytest.raises(symrepl.SymreplError, match="declared irreversible"):
        symrepl.replay(failure, fn=order, run_tools=["charge"])
    with pytest.raises(symrepl.SymreplError, match="The tools that were called: charge, price"):
        symrepl.replay(failure, fn=order, run_tools=["prise"])
    assert CHARGED == []


def test_a_tool_that_is_run_reaches_its_server(project):
    import httpx

    @symrepl.tool
    def status():
        return httpx.get(project.server.env["OPENAI_BASE_URL"] + "/status", verify=False).status_code

    answer = symrepl.record(lambda: status())
    answer()
    assert symrepl.replay(project.bundles[0], fn=answer, run_tools="status").status == "reproduced"
    assert len(project.server.other) == 2
