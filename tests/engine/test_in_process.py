import asyncio
import os
import socket
import sys
import threading
import time

import pytest

import symrepl
from symrepl._bundle.reader import read_bundle
from symrepl._engine.plan import Cost, Plan
from symrepl._runner.in_process import Replaying, arerun_here, record_here, rerun_here

ran = []


@symrepl.tool(effect="read")
def look_up(order):
    ran.append(order)
    return f"{order} is late"


@symrepl.tool(effect="irreversible")
def send_mail(text):
    ran.append(text)


@pytest.fixture(autouse=True)
def _fresh(project):
    ran.clear()


def recorded(project, function, **given):
    record_here(function, given, project.folder / "run.symrepl")
    ran.clear()
    return read_bundle(project.folder / "run.symrepl")


def test_a_replay_takes_live_arguments_and_leaves_the_process_as_it_was(project, monkeypatch):
    def case(order):
        time.sleep(0.01)
        return look_up(order), time.time()

    monkeypatch.setenv("SHOP_API_KEY", "0123456789abcdef")
    bundle = recorded(project, case, order="A-17")
    monkeypatch.delenv("SHOP_API_KEY")

    earlier = set(threading.enumerate())  # Those of other tests may end at any moment.

    def state():
        return dict(os.environ), time.sleep, asyncio.sleep, list(sys.path), set(threading.enumerate()) - earlier

    before = state()
    first, second = (rerun_here(Replaying(bundle=bundle, function=case, given={"order": "A-17"})) for _ in range(2))
    assert first.report.rerun.divergence is None
    assert first.value == second.value
    assert (first.value[0], ran, state()) == ("A-17 is late", [], before)
    assert look_up("B-2") == "B-2 is late"
    socket.create_connection(("127.0.0.1", int(project.server.env["OPENAI_BASE_URL"].split(":")[2][:-3]))).close()


def test_the_programs_own_exception_is_handed_back(project):
    def case():
        raise LookupError(look_up("A-17"))

    with pytest.raises(LookupError):
        recorded(project, case)
    ended = rerun_here(Replaying(bundle=read_bundle(project.folder / "run.symrepl"), function=case))
    assert (repr(ended.error), ended.report.rerun.divergence) == ("LookupError('A-17 is late')", None)


def test_a_divergence_goes_live_into_a_bundle_that_replays(project):
    def case(order):
        send_mail(look_up(order))

    bundle = recorded(project, case, order="A-17")
    plan = Plan(live_on_divergence=True, budget=Cost(calls=1, tokens=1))
    ended = rerun_here(Replaying(bundle=bundle, function=case, given={"order": "B-2"}, plan=plan))
    assert ran == ["B-2"]
    again = rerun_here(Replaying(bundle=read_bundle(ended.report.bundle), function=case, given={"order": "B-2"}))
    assert (again.report.rerun.divergence, again.report.rerun.replayed) == (None, 2)


def test_replays_overlap_on_a_running_loop_and_the_sync_call_works_there_too(project):
    async def case():
        await asyncio.sleep(0)
        return look_up("A-17")

    async def main():
        await record_here(case, {}, project.folder / "run.symrepl")
        task = Replaying(bundle=read_bundle(project.folder / "run.symrepl"), function=case)
        return [*await asyncio.gather(arerun_here(task), arerun_here(task)), rerun_here(task)]

    assert [(each.value, each.report.rerun.divergence) for each in asyncio.run(main())] == [("A-17 is late", None)] * 3
    assert ran == ["A-17"]


def test_a_thread_that_outlives_the_replay_still_cannot_call_a_tool(project):
    go, threads, errors = threading.Event(), [], []

    def later():
        go.wait()
        try:
            send_mail("late")
        except RuntimeError as error:
            errors.append(str(error))

    def case():
        threads.append(threading.Thread(target=later))
        threads[0].start()

    rerun_here(Replaying(bundle=recorded(project, lambda: None), function=case))
    go.set()
    threads[0].join()
    assert ran == []
    assert "send_mail" in errors[0]


def test_a_connection_that_goes_round_the_gate_is_refused(project):
    with socket.create_server(("127.0.0.1", 0)) as server:

        def case():
            socket.create_connection(server.getsockname()).close()

        ended = rerun_here(Replaying(bundle=recorded(project, case), function=case))
    assert "refused a connection" in ended.report.rerun.divergence.reason
