"""Methods, arguments that are left out, streams and notebooks."""

import asyncio
import functools
import gc
import sqlite3
import sys
import types
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Annotated

import pytest

import symrepl
from support.programs import plain
from symrepl._bundle.reader import read_bundle

pytestmark = pytest.mark.filterwarnings("ignore:.*inside another function")


@symrepl.tool(effect="read")
def look_up(order):
    return f"{order} is late"


def only_run(project):
    (bundle,) = project.bundles
    return symrepl.load(bundle)


def on_disk(bundle):
    frames = []
    read_bundle(bundle, lambda contents: (frames.append(content) or content for content in contents))
    return b"".join(frames).decode()


METHODS = """
import sqlite3
from dataclasses import dataclass

class Plain:
    def __init__(self):
        self.db = sqlite3.connect(":memory:")

    @symrepl.record
    def answer(self, question):
        return ask(question) + str(self.db.execute("select 1").fetchone())

    @symrepl.record
    @classmethod
    def by_class(cls, question):
        return ask(question + cls.__name__)

    @staticmethod
    @symrepl.record
    def static(question):
        return ask(question)

class Derived(Plain):
    pass

@dataclass
class Data:
    tone: str

    def __post_init__(self):
        self.db = sqlite3.connect(":memory:")

    @symrepl.record
    async def answer(self, question):
        return ask(self.tone + question) + str(self.db.execute("select 1").fetchone())

class Needy:
    def __init__(self, tenant):
        self.tenant = tenant

    @symrepl.record
    def answer(self, tenant, question):
        return ask(self.tenant + question)

def calls():
    Plain().answer("a"), Derived.by_class("b"), Plain.static("c"), asyncio.run(Data("kind").answer("d"))
    Needy("acme").answer("acme", "e")
"""


def test_methods_replay_with_no_option_and_one_that_cannot_says_so_until_it_has_a_factory(project):
    project.write(plain("pass", METHODS).replace("print(ascii(main()))", "calls()"))
    ran = project.run()
    assert ran.stderr.count("RecordingWarning") == 1
    assert 'will not replay until @record is given supply={"self": FACTORY}' in ran.stderr
    bundles = {symrepl.load(bundle).entry: bundle for bundle in project.bundles}
    needy = bundles.pop("app:Needy.answer")
    assert [project.replay(bundle).status for bundle in bundles.values()] == ["reproduced"] * 4
    with pytest.raises(symrepl.SymreplError, match=r'Give it a factory with @symrepl.record\(supply={"self"'):
        project.replay(needy)
    method = "\n    def answer(self, tenant"
    project.edit(f"record{method}", f'record(supply={{"self": lambda tenant: Needy(tenant)}}){method}')
    assert project.replay(needy).status == "reproduced"
    (trial,) = project.fork(needy, 0)
    assert project.replay(trial.bundle).status == "reproduced"


def test_nothing_of_a_left_out_argument_is_stored_and_its_factory_cleans_up(project):
    events = []

    async def connect():
        events.append("open")
        yield {"customer": "Ada Quill"}
        events.append("closed")

    @symrepl.record(supply={"db": connect})
    def answer(db, order):
        return look_up(order), len(db)

    answer({"customer": "Ada Quill"}, "A-17")
    assert "Quill" not in on_disk(project.bundles[0])
    assert (symrepl.replay(project.bundles[0], fn=answer).status, events) == ("reproduced", ["open", "closed"])
    given = symrepl.replay(project.bundles[0], fn=functools.partial(answer, db={}))
    assert given.divergence.reason == "the run's result changed"
    assert symrepl.replay(project.bundles[0], fn=lambda order: answer({1: 2}, order)).status == "reproduced"
    with pytest.raises(symrepl.SymreplError, match="db was left out of the bundle, and there is no factory"):
        symrepl.replay(project.bundles[0], fn=lambda db=None, order="": None)


@dataclass
class Clerk:
    tone: str
    db: object = field(default_factory=lambda: sqlite3.connect(":memory:"))

    @symrepl.record
    def answer(self, order):
        return self.tone + look_up(order)


def test_a_bound_method_supplies_its_self(project):
    Clerk("Sorry: ").answer("A-17")
    assert symrepl.replay(project.bundles[0], fn=Clerk.answer).status == "reproduced"
    assert symrepl.replay(project.bundles[0], fn=Clerk("Well: ").answer).status == "diverged"


def test_a_bundle_cannot_name_a_class_that_the_method_is_not_of(project):
    Clerk("Sorry: ").answer("A-17")
    with pytest.raises(symrepl.SymreplError, match="not a class of this method"):
        symrepl.replay(project.bundles[0], fn=lambda self, order: None)


def test_supply_must_name_a_parameter():
    with pytest.raises(symrepl.SymreplError, match=r"supply names 'bd'.*takes only: db"):
        symrepl.record(supply={"bd": dict})(lambda db: None)


@symrepl.record(check=lambda result, order: result.endswith("."))
def words(order):
    with symrepl.agent("clerk"):
        yield look_up(order)
        yield look_up("B")
    yield look_up("C") + "."
    return "done"


@symrepl.record(check=lambda result, order: result.endswith("."))
async def awords(order):
    with symrepl.agent("clerk"):
        yield look_up(order)
        await asyncio.sleep(0.01)
        yield look_up("B")
    yield look_up("C") + "."


def pull_from_threads(count):
    stream = words("A")
    for _ in range(count):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(next, stream, None).result()
        look_up("the consumer's own")


def pull_from_tasks(count):
    async def main():
        stream = awords("A")
        for _ in range(count):
            await asyncio.ensure_future(anext(stream, None))
            look_up("the consumer's own")

    asyncio.run(main())


@pytest.mark.parametrize(("pull", "function"), [(pull_from_threads, words), (pull_from_tasks, awords)])
@pytest.mark.parametrize(
    ("count", "outcome", "result"), [(4, "passed", "A is lateB is lateC is late."), (1, "unknown", "A is late")]
)
def test_a_stream_is_one_run_until_it_ends_or_is_abandoned(project, pull, function, count, outcome, result):
    pull(count)
    trace = only_run(project)
    assert (trace.outcome, trace.result) == (outcome, result)
    assert [step.agent for step in trace.steps] == ["clerk", "clerk", None][:count]
    replay = symrepl.replay(trace, fn=function)
    assert (replay.status, replay.result) == ("reproduced", result)
    (trial,) = symrepl.fork(trace, 0, output="A came", fn=function).trials
    assert (trial.outcome, trial.result) == ("passed", "A cameB is lateC is late.")


def test_a_generator_returns_and_takes_exceptions_as_it_would_unrecorded(project):
    def outer():
        yield (yield from words("A"))

    assert list(outer())[-1] == "done"
    stream = words("A")
    next(stream)
    with pytest.raises(KeyError):
        stream.throw(KeyError("x"))
    assert [symrepl.load(bundle).outcome for bundle in project.bundles] == ["passed", "failed"]


def test_a_cancelled_stream_is_incomplete_and_replays_as_far_as_it_got(project):
    async def main():
        stream = awords("A")
        await anext(stream)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(stream), 0.001)

    asyncio.run(main())
    replay = symrepl.replay(only_run(project), fn=awords)
    assert (replay.status, replay.outcome, replay.replayed) == ("reproduced", "incomplete", 1)


def test_a_returned_stream_that_nobody_reads_still_ends_its_run(project):
    @symrepl.record
    def answer():
        return (word for word in look_up("A").split())

    answer()
    gc.collect()
    assert only_run(project).outcome == "unknown"
    assert symrepl.replay(only_run(project), fn=answer).status == "reproduced"


def test_a_stream_knows_its_run_also_with_recording_off(project, monkeypatch):
    monkeypatch.setenv("SYMREPL_DISABLE", "1")

    @symrepl.record
    def stream():
        yield symrepl.current_run().path

    assert (list(stream()), project.bundles) == ([None], [])


def test_fastapi_sees_the_signature_and_a_streamed_response_is_the_runs_result(project):
    fastapi = pytest.importorskip("fastapi")
    from fastapi.responses import StreamingResponse
    from fastapi.testclient import TestClient

    app = fastapi.FastAPI()

    def get_db():
        yield {"greeting": "Hello. "}

    @app.get("/orders/{order}")
    @symrepl.record(supply={"db": get_db, "request": lambda: None})
    async def status(order: str, request: fastapi.Request, db: Annotated[dict, fastapi.Depends(get_db)]):
        def body():
            with symrepl.agent("clerk"):
                yield db["greeting"].encode()
                yield look_up(order)
            yield look_up("B")

        return StreamingResponse(body())

    said = TestClient(app).get("/orders/A").text
    trace = only_run(project)
    assert said == trace.result == "Hello. A is lateB is late"
    assert [step.agent for step in trace.steps] == ["clerk", None]
    assert symrepl.replay(trace, fn=status).status == "reproduced"


def test_a_notebooks_function_replays_and_forks_there_with_its_latest_code(project, monkeypatch):
    notebook = types.ModuleType("__main__")
    notebook.symrepl, notebook.look_up = symrepl, look_up
    monkeypatch.setitem(sys.modules, "__main__", notebook)

    def cell(source):
        exec(compile(source, "<cell>", "exec"), vars(notebook))

    cell("@symrepl.record\nasync def answer(order): return look_up(order)")

    async def kernel():
        with pytest.warns(symrepl.RecordingWarning, match="defined in a notebook"):
            await notebook.answer("A")
        assert symrepl.replay(project.bundles[0]).status == "reproduced"
        cell("@symrepl.record\nasync def answer(order): return look_up(order).upper()")
        assert symrepl.fork(project.bundles[0], 0).trials[0].result == "A IS LATE"

    asyncio.run(kernel())
    with pytest.raises(symrepl.SymreplError, match="defined in a notebook"):
        project.replay(project.bundles[0])


def test_a_returned_generator_that_has_begun_takes_what_is_sent_and_is_closed(project):
    closed = []

    def double():
        try:
            yield 2 * (yield)
        finally:
            closed.append("sync")

    async def adouble():
        try:
            yield 2 * (yield)
        finally:
            closed.append("async")

    @symrepl.record
    def start():
        next(generator := double())
        return generator

    @symrepl.record
    async def astart():
        await anext(generator := adouble())
        return generator

    async def main():
        await (unread := await astart()).aclose()
        assert (closed, unread.ag_frame) == (["sync", "async"], None)
        return await (await astart()).asend(4)

    (unread := start()).close()
    assert (closed, unread.gi_frame) == (["sync"], None)
    with pytest.warns(symrepl.RecordingWarning, match="sent or thrown"):
        assert (asyncio.run(main()), start().send(3)) == (8, 6)


def test_a_dropped_generator_is_closed_inside_its_run_unless_the_program_still_holds_it(project):
    def letters():
        try:
            yield from "abc"
        finally:
            look_up("at the end")

    assert next(symrepl.record(lambda: letters())()) == "a"
    assert len(only_run(project).steps) == 1
    held = letters()
    rest = symrepl.record(lambda: held)
    assert [next(rest()), next(rest()), *rest()] == ["a", "b", "c"]


def test_a_long_stream_is_neither_held_in_memory_nor_judged_by_its_start(project, monkeypatch):
    monkeypatch.setattr("symrepl._engine.record.streams.MAX_BYTES", 12)
    with pytest.warns(symrepl.RecordingWarning, match="only the first"):
        assert len(list(words("A"))) == 3
    assert (only_run(project).outcome, only_run(project).result) == ("unknown", "A is late")


def test_a_stream_goes_on_in_the_agent_that_it_stopped_in(project):
    @symrepl.record
    def stream():
        with symrepl.agent("lead"), symrepl.agent("clerk"):
            with symrepl.agent("lead"):
                yield look_up("A")
            yield look_up("B")
            yield look_up("C")

    list(stream())
    assert [step.agent for step in only_run(project).steps] == ["lead", "clerk", "clerk"]


def test_an_older_bundle_that_ends_where_a_stream_was_returned_still_replays(project, monkeypatch):
    @symrepl.record
    def answer():
        return (look_up(word) for word in look_up("A").split())

    with monkeypatch.context() as older:
        older.setattr("symrepl._engine.record.run.chunks_of", lambda result: None)
        with pytest.warns(symrepl.RecordingWarning, match="holds a generator"):
            list(answer())
    assert symrepl.replay(only_run(project), fn=answer).status == "reproduced"
    assert symrepl.fork(only_run(project), 0, output="B", fn=answer).trials[0].result == "B is late"
