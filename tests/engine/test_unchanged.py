"""Recording changes nothing of what a run returns or raises, and does not hang it."""

import dataclasses
import gzip
import signal

import httpx
import pytest

import symrepl
from support.stored import text_of
from symrepl._engine.effects import http
from symrepl_adapters.http import httpx as httpx_adapter


@dataclasses.dataclass(frozen=True)
class RefusedError(Exception):
    code: int


class TimeLimitError(Exception):
    pass


@dataclasses.dataclass
class Member:
    peers: list


@pytest.mark.parametrize("sample", [0, 1])
def test_a_frozen_exception_reaches_the_caller(project, sample):
    @symrepl.agent("clerk")
    @symrepl.tool
    def refuse():
        raise RefusedError(7)

    with pytest.raises(RefusedError):
        symrepl.record(refuse, sample=sample)()
    assert [symrepl.load(bundle).steps[0].agent for bundle in project.bundles] == ["clerk"] * sample


@pytest.mark.parametrize(
    "place",
    [
        "_engine.record.decorators.entry_of",
        "_engine.effects.declarations.resolve",
        "_bundle.values._scalar",
        "_bundle.frames.FrameWriter.write",
        "_engine.record.run.resolved",
    ],
)
def test_a_time_limit_that_strikes_inside_symrepl_reaches_the_program(project, monkeypatch, place):
    def limit(*_):
        raise TimeLimitError

    run = symrepl.record(lambda: symrepl.tool(lambda value: value)((1,)), check=lambda _: True)
    monkeypatch.setattr(f"symrepl.{place}", lambda *_: signal.raise_signal(signal.SIGUSR1))
    before = signal.signal(signal.SIGUSR1, limit)
    try:
        with pytest.raises(TimeLimitError):
            run()
    finally:
        signal.signal(signal.SIGUSR1, before)


def test_a_team_whose_members_all_know_each_other_is_stored_in_part(project):
    team = [Member([]) for _ in range(12)]
    for member in team:
        member.peers += team
    with pytest.warns(symrepl.RecordingWarning) as warned:
        assert symrepl.record(lambda lead: len(lead.peers))(team[0]) == 12
    assert any("cannot be stored" in str(warning.message) for warning in warned)


def test_an_async_tool_needs_no_loop_of_asyncios(project):
    @symrepl.tool
    async def look_up():
        return "shipped"

    @symrepl.record
    async def run():
        return await look_up()

    with pytest.raises(StopIteration, match="shipped"):
        run().send(None)
    assert symrepl.load(project.bundles[0]).steps[0].output == "shipped"


def test_the_limit_on_a_response_counts_its_decompressed_bytes(project, monkeypatch):
    for module in (http, httpx_adapter):
        monkeypatch.setattr(module, "MAX_BODY", 2**20)
    project.server.site = lambda *_: (200, {"Content-Encoding": "gzip"}, gzip.compress(b"0" * 30 * 2**20))
    download = symrepl.record(lambda: len(httpx.get(project.server.env["ANTHROPIC_BASE_URL"], verify=False).content))
    with pytest.warns(symrepl.RecordingWarning) as warned:
        assert download() == 30 * 2**20
    assert any("MiB of a response" in str(warning.message) for warning in warned)
    assert len(text_of(project.bundles[0])) < 6 * 2**20


def test_a_warning_that_waits_for_the_log_holds_up_no_other_thread(project):
    project.write("""
        import os, resource, signal, threading, time, warnings
        import symrepl

        work = symrepl.tool(lambda: os.urandom(2000).hex())

        def show(*_):
            other = threading.Thread(target=lambda: (time.time(), work()), daemon=True)
            other.start()
            other.join(20)
            print("stuck" if other.is_alive() else "free")

        @symrepl.record
        def main():
            for _ in range(20):
                work()

        warnings.showwarning = show
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
        main()
    """)
    assert project.run().stdout == "free\n"


def test_looking_at_other_threads_survives_a_collection_in_the_middle(project):
    project.write("""
        import faulthandler, gc, threading, time
        from symrepl._engine.hooks.stack import is_waiting

        class Session:
            def __init__(self):
                self.local, self.cycle = threading.local(), self

        def busy():
            while True:
                (lambda: time.sleep(0.0001))()

        faulthandler.dump_traceback_later(60, exit=True)
        for _ in range(8):
            threading.Thread(target=busy, daemon=True).start()
        gc.set_threshold(5)
        for _ in range(1000):
            time.sleep(0.0002)
            Session()
            is_waiting(0)
        print(gc.isenabled())
    """)
    assert project.run().stdout == "True\n"
