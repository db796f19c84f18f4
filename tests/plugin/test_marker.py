from support.model_server import Reply
from support.programs import plain

APP = plain('return ask("Where is order 1187?")', record="check=lambda result: 'Porto' in result")
TESTS = """
import asyncio, os, unittest

import pytest

import app


@pytest.fixture
def key():
    return os.environ["OPENAI_API_KEY"]


@pytest.mark.symrepl
@pytest.mark.parametrize("city", ["Porto", "porto", "a/b"])
def test_sync(city, key):
    assert app.ask(f"Say {city}.") == f"You said: Say {city}."


@pytest.mark.symrepl
@pytest.mark.asyncio
async def test_with_a_loop_of_the_plugin():
    assert len(set(await asyncio.gather(*(asyncio.to_thread(app.ask, word) for word in "ab")))) == 2


@pytest.mark.symrepl
async def test_with_no_plugin():
    assert "1187" in app.main()


@pytest.mark.symrepl
class TestCase(unittest.TestCase):
    def test_method(self):
        assert app.ask("hi") == "You said: hi"
"""


def test_marked_tests_are_recorded_once_and_then_replay_with_no_key(project, run_pytest):
    project.write(APP)
    project.write(TESTS, "test_app.py")
    missing = run_pytest("--symrepl-ci")
    assert ("6 failed" in missing.stdout, "is missing" in missing.stdout, project.server.requests) == (True, True, [])

    assert "6 passed" in run_pytest("-p", "xdist.plugin", "-n", "2").stdout
    assert len(list(project.folder.glob("__symrepl__/test_app/*.symrepl"))) == 6
    project.server.requests.clear()
    assert "6 passed" in run_pytest("--symrepl-ci", env=project.offline).stdout

    project.edit("order 1187", "parcel 1187")
    project.edit('== "You said: hi"', '== "Hello"', "test_app.py")
    changed = run_pytest().stdout
    for text in ("2 failed, 4 passed", "diverged at step 0", "parcel 1187", "== 'Hello'"):
        assert text in changed
    assert "pytest --symrepl-record test_app.py::test_with_no_plugin" in changed
    assert project.server.requests == []

    assert "1 passed" in run_pytest("--symrepl-record", "-k", "no_plugin").stdout
    assert len(project.server.requests) == 1


def test_a_recording_that_fails_is_not_frozen(project, run_pytest):
    project.write(APP)
    project.write(TESTS, "test_app.py")
    project.server.script = lambda request: Reply("down", status=500)
    assert "symrepl show .symrepl/bundles/" in run_pytest("-k", "no_plugin").stdout
    assert (list(project.folder.glob("__symrepl__/*/*")), len(project.bundles)) == ([], 1)


def test_bundles_in_a_chosen_folder_are_tests_that_fail_with_their_diff(project, run_pytest):
    project.record(APP)
    project.write("[tool.pytest.ini_options]\nsymrepl_bundles = ['.symrepl/bundles']\n", "pyproject.toml")
    project.fork(project.bundles[0], at=0)
    assert "1 passed" in run_pytest(env=project.offline).stdout
    project.edit("order 1187", "parcel 1187")
    failed = run_pytest(project.bundles[0], cwd=".symrepl").stdout
    assert ("1 failed" in failed, "+ Where is parcel 1187?" in failed) == (True, True)


AWKWARD = """
import unittest

import pytest

import app


@pytest.mark.symrepl
class TestAsync(unittest.IsolatedAsyncioTestCase):
    async def test_async(self):
        self.assertEqual(app.ask("async"), "You said: async")

    async def test_async_subtest(self):
        with self.subTest():
            self.assertEqual(app.ask("a"), "never")


@pytest.mark.symrepl
class TestSync(unittest.TestCase):
    def test_subtest(self):
        for word in "ab":
            with self.subTest(word):
                self.assertEqual(app.ask(word), "You said: b")


@pytest.mark.symrepl
def test_fixture_subtest(subtests):
    with subtests.test():
        assert app.ask("a") == "never"
"""


def test_an_async_test_case_is_frozen_and_a_test_with_a_failed_subtest_is_not(project, run_pytest):
    project.write(APP)
    project.write(AWKWARD, "test_app.py")
    assert ("4 failed" in run_pytest("--symrepl-ci").stdout, project.server.requests) == (True, [])
    assert run_pytest().returncode == 1
    assert [path.stem for path in project.folder.glob("__symrepl__/*/*")] == ["TestAsync.test_async"]
    project.server.requests.clear()
    offline = run_pytest("--symrepl-ci", "test_app.py::TestAsync::test_async", env=project.offline)
    assert (offline.returncode, project.server.requests) == (0, [])
