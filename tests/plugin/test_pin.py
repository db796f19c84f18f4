import ast
import runpy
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
    assert "still does what the failed run did" in run_pytest().stdout

    project.edit("Where is it?", "Where is it now?")
    assert "failed too" in run_pytest().stdout
    project.edit("Where is it now?", "Is it in Porto?")
    assert "lets nothing go live" in run_pytest("--symrepl-ci").stdout
    assert "1 passed" in run_pytest().stdout
    assert [request.last for request in project.server.requests] == ["Where is it now?", "Is it in Porto?"]

    assert "1 passed" in run_pytest("--symrepl-ci", env=project.offline, cwd="tests").stdout
    project.edit("Is it in Porto?", "Where is it?")
    assert "- Is it in Porto?" in run_pytest().stdout
    assert (len(project.server.requests), project.effects) == (2, ["paid"])


def test_a_result_that_is_no_text_is_searched_as_json(project):
    bundle = project.record(plain('return {"late": ask("Late?") == "yes"}'))
    symrepl.label(bundle, passed=False)
    pinned = pin(read_bundle(bundle), None, '"late": true', Limits())
    test = runpy.run_path(pinned.test)[pinned.test.stem]
    assert pinned.state == "red"
    with pytest.raises(AssertionError):
        test(lambda bundle: SimpleNamespace(result={"late": False}))
    test(lambda bundle: SimpleNamespace(result={"late": True}))


def test_a_run_that_no_check_fails_needs_a_label_or_an_expected_text(project):
    project.server.script = lambda request: '"""\nimport os  # \\'
    bundle = project.record(plain('return ask("Where is it?")'))
    with pytest.raises(symrepl.SymreplError, match="--expect TEXT"):
        pin(read_bundle(bundle), None, None, Limits())
    symrepl.label(bundle, passed=False)
    pinned = pin(read_bundle(bundle), None, None, Limits())
    (function,) = ast.parse(pinned.test.read_text()).body
    assert (pinned.state, pinned.judged_by) == ("red", "difference")
    assert function.body[-1].test.comparators[0].value == symrepl.load(bundle).result
    with pytest.raises(symrepl.SymreplError, match="exists already"):
        pin(read_bundle(bundle), None, "Porto", Limits())
