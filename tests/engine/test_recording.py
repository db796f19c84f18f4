"""What the decorators promise, in this process."""

import asyncio
import dataclasses
import datetime
import functools
import inspect
import pickle
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import symrepl
from symrepl._engine.record.arguments import POSITIONAL, positional_names, signature_of


@symrepl.tool(effect="read")
def echo(text):
    return text


@symrepl.tool(effect="read")
async def aecho(text):
    await asyncio.sleep(0.001)
    return text


def only_trace(project):
    (bundle,) = project.bundles
    return symrepl.load(bundle)


def outputs(bundle):
    return [step.output for step in symrepl.load(bundle).steps]


@pytest.mark.parametrize(
    ("check", "outcome"),
    [(None, "unknown"), (lambda result, a, b: result == a + b, "passed"), (lambda result, a, b: False, "failed")],
)
def test_the_check_gets_the_result_and_the_arguments(project, check, outcome):
    assert symrepl.record(check=check)(lambda a, b: a + b)(1, b=2) == 3
    assert (only_trace(project).outcome, only_trace(project).result) == (outcome, 3)


def test_an_exception_is_a_failure_and_reaches_the_caller_unchanged(project):
    error = KeyError("lost")

    @symrepl.record
    def fails():
        raise error

    with pytest.raises(KeyError) as raised:
        fails()
    assert raised.value is error
    assert (only_trace(project).outcome, only_trace(project).error) == ("failed", "KeyError: 'lost'")


def test_a_check_that_raises_leaves_the_outcome_unknown_and_the_result_alone(project):
    with pytest.warns(symrepl.RecordingWarning, match="ZeroDivisionError"):
        assert symrepl.record(check=lambda result: 1 / 0)(lambda: "kept")() == "kept"
    assert only_trace(project).outcome == "unknown"


def test_an_async_check_is_awaited_for_sync_and_async_functions(project):
    async def check(result):
        return result == 2

    async def two():
        return 2

    symrepl.record(check=check)(lambda: 1)()
    asyncio.run(symrepl.record(check=check)(two)())
    assert sorted(symrepl.load(bundle).outcome for bundle in project.bundles) == ["failed", "passed"]


def test_keep_failures_deletes_only_what_passed(project):
    run = symrepl.record(check=lambda result, n: n > 1, keep="failures")(lambda n: n)
    run(2), run(1)
    assert only_trace(project).result == 1


def test_the_folder_comes_from_the_decorator_the_variable_or_the_settings(project, monkeypatch):
    project.write('[tool.symrepl]\ndir = "settings"', "pyproject.toml")
    where = symrepl.record(lambda: symrepl.current_run().path.parent.name)
    assert where() == "settings"
    monkeypatch.setenv("SYMREPL_DIR", "variable")
    assert where() == "variable"
    assert symrepl.record(dir="decorator")(where.__wrapped__)() == "decorator"


def test_turned_off_it_writes_nothing_and_describe_still_works(project, monkeypatch):
    monkeypatch.setenv("SYMREPL_DISABLE", "1")

    @symrepl.record
    def run():
        symrepl.current_run().describe(task_id="t")
        return echo("a")

    assert (run(), list(project.folder.iterdir())) == ("a", [])


def test_a_run_describes_itself(project):
    @symrepl.record(tags=["nightly"])
    def run(question):
        symrepl.current_run().describe(task_id=7, conversation_id="c1", tags={"tenant": "acme"})
        return symrepl.current_run().id, str(symrepl.current_run().path)

    run_id, path = run("Where is it?")
    trace = only_trace(project)
    assert (trace.id, trace.source, trace.task) == (run_id, path, "Where is it?")
    assert (trace.task_id, trace.conversation_id, trace.tags) == ("7", "c1", ("nightly", "tenant=acme"))
    assert symrepl.current_run() is None


def test_an_argument_that_no_step_saw_is_not_taken_for_the_task(project):
    symrepl.record(lambda expected, question: echo(question))("in Oslo", "Where is it?")
    assert only_trace(project).task == "Where is it?"


def test_an_inner_recorded_call_joins_the_outer(project):
    inner = symrepl.record(lambda: echo("inner"))
    symrepl.record(lambda: [echo("outer"), inner()])()
    assert [outputs(bundle) for bundle in project.bundles] == [["outer", "inner"]]


def test_runs_in_tasks_keep_to_their_own_bundles_when_one_ends_first(project):
    @symrepl.record
    async def run(name, steps):
        return [await aecho(name) for _ in range(steps)]

    async def both():
        await asyncio.gather(run("short", 1), run("long", 5))

    asyncio.run(both())
    assert sorted(map(outputs, project.bundles)) == [["long"] * 5, ["short"]]


def test_runs_that_share_a_thread_pool_keep_to_their_own_bundles(project):
    both_started = threading.Barrier(2)

    @symrepl.record
    def run(name):
        both_started.wait()
        return list(shared.map(echo, [name] * 20))

    with ThreadPoolExecutor(3) as shared, ThreadPoolExecutor(2) as callers:
        list(callers.map(run, "ab"))
        assert shared.submit(symrepl.current_run).result() is None
    assert sorted(map(outputs, project.bundles)) == [["a"] * 20, ["b"] * 20]


def test_the_agent_follows_the_run_into_a_thread(project):
    @symrepl.record
    def run():
        with symrepl.agent("clerk"):
            thread = threading.Thread(target=echo, args=("a",))
            thread.start()
            thread.join()
        echo("b")

    run()
    assert [step.agent for step in only_trace(project).steps] == ["clerk", None]


def test_a_tool_inside_a_tool_is_no_step(project):
    symrepl.record(symrepl.tool(lambda: echo("inside").upper()))()
    assert [step.output for step in only_trace(project).steps] == ["INSIDE"]


def test_a_value_that_cannot_be_stored_is_named_and_the_bundle_is_whole(project):
    @symrepl.record
    def run():
        with (project.folder / "notes").open("w") as file:
            echo("before"), echo(file), echo("after")
        return "done"

    with pytest.warns(symrepl.RecordingWarning, match="echo holds a TextIOWrapper"):
        assert run() == "done"
    trace = only_trace(project)
    assert (trace.result, [step.anchor for step in trace.steps]) == ("done", [True, True, False])


@pytest.mark.filterwarnings("error")
def test_a_folder_that_cannot_be_made_does_not_break_the_run_even_where_warnings_are_errors(project, recwarn):
    (project.folder / "file").touch()
    assert symrepl.record(dir="file/bundles")(lambda: echo("fine"))() == "fine"
    assert "not recorded" in str(recwarn[0].message)


def test_a_mistake_in_the_settings_breaks_neither_the_run_nor_the_other_settings(project):
    project.write('[tool.symrepl]\neffect = 1\ndir = "kept"', "pyproject.toml")
    with pytest.warns(symrepl.RecordingWarning, match="no setting 'effect'"):
        assert symrepl.record(lambda: 1)() == 1
    assert symrepl.load("kept").result == 1


def test_a_seeded_generator_gives_the_same_numbers_as_without_recording(project):
    def numbers():
        random.seed(7)
        return random.random(), random.randint(1, 99), random.sample(range(99), 3), random.Random(3).random()

    assert symrepl.record(numbers)() == numbers()


def test_the_clocks_stand_ins_behave_like_the_originals(project):
    symrepl.record(lambda: None)()

    @dataclasses.dataclass
    class Formatter:
        converter = time.gmtime

    class Day(datetime.date):
        pass

    assert Formatter().converter(0).tm_year == 1970
    assert type(Day.today()) is Day
    assert datetime.datetime.now(datetime.UTC).timestamp() == pytest.approx(time.time(), abs=5)
    assert pickle.loads(pickle.dumps(time.time)) is time.time


def test_the_decorators_keep_the_signature_that_frameworks_read():
    assert (str(inspect.signature(aecho)), aecho.__name__) == ("(text)", "aecho")
    assert inspect.iscoroutinefunction(aecho)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: symrepl.tool(effect="write"), "'read', 'state', 'irreversible'"),
        (lambda: symrepl.tool("read"), "options by name"),
        (lambda: symrepl.record(keep="failed"), "'all', 'failures'"),
        (lambda: symrepl.record(check="A-17"), "must be a function"),
    ],
)
def test_a_mistaken_option_is_refused_at_once(mistake, message):
    with pytest.raises(symrepl.SymreplError, match=message):
        mistake()


def test_a_sync_wrapper_around_an_async_function_is_recorded_to_the_coroutines_end(project):
    async def work():
        return await aecho("inside")

    assert asyncio.run(symrepl.record(check=lambda result: result == "inside")(lambda: work())()) == "inside"
    assert (only_trace(project).outcome, outputs(project.bundles[0])) == ("passed", ["inside"])


def test_parameters_are_named_as_their_signature_names_them():
    def function(a, b=1, /, c=2, *d, e, **f):
        return lambda: (a, e)

    wrapper = functools.wraps(function)(lambda *args: None)
    for each in (function, wrapper, functools.partial(function, 0), lambda: None, Path("a").relative_to, abs):
        parameters = signature_of(each).parameters.values()
        assert [*positional_names(each)] == [one.name for one in parameters if one.kind in POSITIONAL]
