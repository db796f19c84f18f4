"""Every command that makes trials counts, keeps and resumes them alike."""

import json
import re
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass

import pytest
from typer.testing import CliRunner

from support.complaints import TWO_CORRECTIONS, write_sources
from support.model_server import Reply
from support.programs import plain
from support.scaffolds import git
from support.waiting import limit_time_once_hung
from symrepl._cli.app import app

APP = plain(
    'return ask(Path("prompt.txt").read_text() + question)',
    record='check=lambda result, question: "Porto" in result',
    parameters="question",
    arguments='"Where is order 1187?"',
)
TALKS = [(text, str(name)) for name, reply in enumerate(TWO_CORRECTIONS) for text in ("Can I return tea?", reply)]
SHOP = plain(
    """
    symrepl.current_run().describe(conversation_id=conversation)
    return ask(Path("prompt.txt").read_text() + search(message) + message)
    """,
    """
    @symrepl.tool(effect="read")
    def search(query):
        return Path("sources/kb/returns.md").read_text()
    """,
    parameters="message, conversation",
    arguments=f"*[main(*talk) for talk in {TALKS[:-1]!r}][:0], *{TALKS[-1]!r}",
)
WRONG = "You have 30 days."


@dataclass(frozen=True)
class Feature:
    words: str
    trials: int
    """How many it makes when nothing passes. Each is one model call."""
    counted: Callable[[dict], int]
    """How many trials the last line of its JSON rests on."""
    commands: int = 1
    """How often it must be run to make up for a lost trial."""
    program: str = APP


FEATURES = {
    "repair": Feature(
        "repair RUN --trials 4 --strategy last-step",
        11,
        lambda out: sum(arm["trials"] for arm in (out["treated"], out["control"], *out["screened"])),
    ),
    "counterfactual": Feature(
        "diagnose RUN --method counterfactual", 54, lambda out: sum(each["trials"] for each in out["lock_in"]["probed"])
    ),
    "eval repair": Feature(
        "eval repair RUN --strategy last-step --attempts 4", 4, lambda out: out["runs"][0]["attempts"]
    ),
    "eval reproduction": Feature("eval reproduction RUN --trials 4", 4, lambda out: out["runs"][0]["trials"]),
    "context": Feature(
        "context .symrepl/bundles --sources sources --verify --trials 2",
        8,
        lambda out: sum(out["recommendations"][0]["verification"][arm]["trials"] for arm in ("treated", "control")),
        program=SHOP,
    ),
    "run": Feature("run app:main --tasks few.jsonl", 4, lambda out: out["passed"] + out["failed"], commands=2),
    "patch": Feature(
        "patch . --target app:main --tasks tasks.jsonl --trials 1 --repairs 0 --rounds 1 --proposer true",
        10,
        lambda out: sum(map(len, out["split"].values())) if out["finished"] else 0,
    ),
}
FORK = Feature("fork RUN --at 0 --trials 4", 4, lambda out: sum(each["problem"] is None for each in out["trials"]))
every_feature = pytest.mark.parametrize("feature", FEATURES.values(), ids=FEATURES)


@pytest.fixture
def words(project, feature):
    project.write("Be brief. ", "prompt.txt")
    project.server.script = lambda request: WRONG
    write_sources(project.folder / "sources")
    project.write(feature.program)
    project.run()
    tasks = [json.dumps({"id": f"t{number}", "input": f"Where is order {number}?"}) for number in range(10)]
    project.write("\n".join(tasks[:4]), "few.jsonl")
    project.write("\n".join(tasks), "tasks.jsonl")
    git(project.folder, "init", "-q")
    commit(project)
    project.server.requests.clear()
    return [str(project.bundles[0]) if word == "RUN" else word for word in feature.words.split()]


def commit(project):
    git(project.folder, "add", "-A")
    git(project.folder, "commit", "-qm", "Edit")


def interrupt(project, words, after):
    """Ctrl-C, while the call that follows `after` answered ones is open."""

    def script(request):
        if len(project.server.requests) > after:
            command.send_signal(signal.SIGINT)
            command.wait(60)
        return WRONG

    project.server.script = script
    with subprocess.Popen([sys.executable, "-m", "symrepl", *words], stderr=subprocess.PIPE, text=True) as command:
        said = command.stderr.read()
    assert (command.returncode, len(project.server.requests)) == (130, after + 1), said
    project.server.script = lambda request: WRONG
    project.server.requests.clear()


@every_feature
@pytest.mark.parametrize("edited", [False, True])
def test_after_ctrl_c_it_goes_on_unless_a_file_that_the_trials_read_has_changed(project, feature, words, edited):
    interrupt(project, words, after=2)
    if edited:
        project.write("Be exact. ", "prompt.txt")
        commit(project)
    result = project.cli(*words, "--json").objects[-1]
    assert (len(project.server.requests), feature.counted(result)) == (
        feature.trials - 2 * (not edited),
        feature.trials,
    )


@pytest.mark.parametrize("feature", [*FEATURES.values(), FORK], ids=[*FEATURES, "fork"])
@pytest.mark.parametrize("refusal", ["Your credit balance is too low", "Unexpected role after tool"])
def test_a_provider_that_answers_nothing_is_named_and_gives_no_verdict(project, words, refusal):
    project.server.script = lambda request: Reply(refusal, status=400)
    ran = project.cli(*words)
    assert (ran.returncode != 0, refusal in " ".join((ran.stdout + ran.stderr).split())) == (True, True)
    assert not re.search(r"unrepaired|No fork passed| 0(\.0)?%|\b0 of [1-9]", ran.stdout)


@every_feature
def test_a_trial_in_which_the_server_hung_is_not_counted_and_is_made_again(project, monkeypatch, feature, words):
    def script(request):
        if is_second := len(project.server.requests) == 2:
            hung.release()
        return Reply(WRONG, delay=60 * is_second)

    project.server.script, hung = script, threading.Semaphore(0)
    limit_time_once_hung(monkeypatch, lambda pid: hung.acquire(blocking=False))
    for _ in range(feature.commands):
        ran = CliRunner().invoke(app, [*words, "--timeout", "1", "--json"], catch_exceptions=False)
    result = json.loads(ran.stdout.splitlines()[-1])
    assert (len(project.server.requests), feature.counted(result)) == (feature.trials + 1, feature.trials)


@pytest.mark.parametrize("feature", [FEATURES["repair"]])
def test_a_refused_hint_is_no_failed_hint_although_the_program_catches_the_error(project, words):
    project.edit("return reply.raise_for_status()", f"return {WRONG!r} if reply.is_error else reply")
    project.server.script = lambda request: WRONG if len(request.text) < 40 else Reply("No hints here", status=400)
    (repair,) = project.cli(*words, "--json").objects
    assert (repair["verdict"], repair["treated"]["trials"]) == ("inconclusive", 0)
    assert "No hints here" in repair["stopped_because"]


REFUND = """
@symrepl.tool(effect="irreversible"{})
def refund(amount):
    log(amount)
    return "declined"
"""


@pytest.mark.parametrize(
    ("stand_in", "check", "verdict"),
    [
        ("", 'lambda result: "declined" not in result', "inconclusive"),
        (', stand_in=lambda amount: "declined"', 'lambda result: "declined" not in result', "unrepaired"),
        (', stand_in=lambda amount: "paid"', 'lambda result: "declined" not in result', "verified"),
        ("", 'lambda result, trace: "20" in str(trace.steps[1].arguments)', "verified"),
    ],
)
def test_a_made_up_answer_verifies_nothing_unless_the_check_grades_the_call(project, stand_in, check, verdict):
    project.server.script = lambda request: "30" if request.text == "How much?" else "20"
    bundle = project.record(plain('return refund(ask("How much?"))', REFUND.format(stand_in), record=f"check={check}"))
    repair = project.repair(bundle)
    assert (repair.verdict, project.effects) == (verdict, ["30"])
    assert ("stand_in=" in (repair.stopped_because or "")) == (verdict == "inconclusive")
    if stand_in:
        shown = project.cli("fork", bundle, "--at", 0, "--hint", "Less.").stdout
        assert ("got its stand-in's answer" in shown, "recorded answer" in shown) == (True, False)
    if verdict == "inconclusive":
        forked = project.cli("fork", bundle, "--at", 0, "--hint", "Less.")
        [progress] = [line for line in forked.stderr.splitlines() if line.startswith("Trial 1")]
        assert progress.count("made-up answer") == 1
        shown = forked.stdout
        assert ("1 of 1 passed" in shown, "not counted: it rests on a made-up answer" in shown) == (False, True)


@pytest.mark.parametrize("feature", [FORK, FEATURES["repair"]], ids=["fork", "repair"])
def test_nothing_is_spent_where_the_forks_cannot_be_written(project, words):
    project.write("", ".symrepl/bundles/forks")
    ran = project.cli(*words)
    assert (ran.returncode, "Cannot write a fork's bundle" in ran.stderr, project.server.requests) == (2, True, [])
