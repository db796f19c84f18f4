import ast
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

import symrepl
from support.programs import plain
from symrepl._bundle.reader import read_bundle
from symrepl._fork.limits import Limits
from symrepl._pytest.pin import pin

TOOL = "@symrepl.tool\ndef pay():\n    log('paid')\n    return 'paid'"
BODY = 'return ask("Start."), pay(), ask("Where is it?")'


def test_a_pinned_run_is_red_until_it_is_mended_and_offline_after_that(project, run_pytest):
    bundle = project.record(plain(BODY, TOOL, record="check=lambda result: 'Porto' in result[2]"))
    project.server.requests.clear()
    (pinned,) = project.cli("pin", bundle, "--json").objects
    assert (pinned["state"], pinned["judged_by"]) == ("red", "check")
    assert not list(project.folder.glob("tests/**/.gitignore"))
    assert "still does what the failed run did" in run_pytest().stdout

    project.edit("Where is it?", "Where is it now?")
    assert "failed too" in run_pytest().stdout
    project.edit("Where is it now?", "Is it in Porto?")
    assert "lets nothing go live" in run_pytest("--symrepl-ci").stdout
    assert "1 passed" in run_pytest().stdout
    assert [request.last for request in project.server.requests] == ["Where is it now?", "Is it in Porto?"]

    assert "1 passed" in run_pytest("--symrepl-ci", env=project.offline, cwd="tests").stdout
    project.edit("Is it in Porto?", "Is it in Porto, Ltd.?")
    assert "- Is it in Porto?" in run_pytest("--symrepl-ci").stdout
    assert ("pytest --symrepl-follow" in run_pytest().stdout, len(project.server.requests)) == (True, 2)
    assert "1 passed" in run_pytest("--symrepl-follow").stdout
    project.edit("Is it in Porto, Ltd.?", "Where is it?")
    assert "still does what the failed run did" in run_pytest("--symrepl-follow").stdout
    assert (len(project.server.requests), project.effects) == (3, ["paid"])


def test_a_result_that_is_no_text_is_searched_as_json(project):
    bundle = project.record(plain('return {"late": ask("Late?") == "yes"}'))
    symrepl.label(bundle, passed=False)
    pinned = pin(read_bundle(bundle), None, '"late": true', Limits())
    test = runpy.run_path(pinned.test)[pinned.test.stem]
    assert pinned.state == "red"
    with pytest.raises(AssertionError):
        test(lambda bundle: SimpleNamespace(result={"late": False}))
    test(lambda bundle: SimpleNamespace(result={"late": True}))


@pytest.mark.parametrize("check", ["", "check=bool"])
def test_a_run_that_no_check_fails_needs_an_expected_text_even_with_a_label(project, check):
    bundle = project.record(plain('return ask("Where is it?")', record=check))
    symrepl.label(bundle, passed=False)
    with pytest.raises(symrepl.SymreplError, match="--expect TEXT"):
        pin(read_bundle(bundle), None, None, Limits())
    assert not (project.folder / "tests").exists()
    pinned = pin(read_bundle(bundle), None, expect := '"""\nimport os  # \\', Limits())
    (function,) = ast.parse(pinned.test.read_text()).body
    assert (pinned.state, pinned.judged_by) == ("red", "expect")
    assert function.body[-1].test.left.value == expect
    with pytest.raises(symrepl.SymreplError, match="exists already"):
        pin(read_bundle(bundle), None, "Porto", Limits())


REFUND = """
@symrepl.tool(effect="irreversible")
def refund(amount):
    log("refund")
    return "Error: declined"

def refunds_ten(result, trace):
    return trace.steps[-1].arguments == {"amount": "You said: ten"}
"""


def test_a_made_up_answer_turns_a_test_green_only_if_its_check_takes_the_trace(project, run_pytest):
    bundle = project.record(plain('return refund(ask("five"))', REFUND, record="check=lambda got: 'Error' not in got"))
    pin(read_bundle(bundle), Path("test_result.py"), None, Limits())
    pin(read_bundle(bundle), Path("test_text.py"), "accepted", Limits())
    pin(read_bundle(bundle), Path("test_trace.py"), None, Limits(check="app:refunds_ten"))
    project.edit('"five"', '"ten"')
    printed = run_pytest().stdout
    assert ("2 failed, 1 passed" in printed, "made-up answer from refund" in printed) == (True, True)
    assert [path.name for path in project.folder.glob("__symrepl__/*.now.*")] == ["test_trace.now.symrepl"]
    assert {path.stat().st_mode & 0o777 for path in project.folder.glob("__symrepl__/*.symrepl")} == {0o600}
    assert project.effects == ["refund"]

    (fork,) = [trial.bundle for trial in project.fork(bundle, 0)]
    assert pin(read_bundle(fork), Path("test_fork.py"), None, Limits()).state == "red"


PAGE = """
@symrepl.tool(effect="read")
def policy():
    return Path("returns.md").read_text()
"""


def test_a_pinned_test_follows_the_page_that_its_tool_reads_and_prints_no_escape_codes(project, run_pytest):
    project.write("\x1b[31m14 days\x1b[0m", "returns.md")
    bundle = project.record(
        plain("print(policy()); return ask(policy())", PAGE, record="check=lambda got: '30' in got")
    )
    pin(read_bundle(bundle), None, None, Limits())
    red = run_pytest().stdout
    assert ("1 failed" in red, "14 days" in red, "\x1b" in red) == (True, True, False)
    project.write("30 days", "returns.md")
    assert "1 passed" in run_pytest().stdout
    assert "1 passed" in run_pytest("--symrepl-ci", env=project.offline).stdout
    project.write("14 days", "returns.md")
    assert "1 failed" in run_pytest("--symrepl-ci", env=project.offline).stdout
