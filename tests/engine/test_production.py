"""Several processes in one folder, and the way to object storage."""

import re
import stat
from pathlib import Path

import pytest

import symrepl
from support.programs import plain

PAGE = Path(__file__).parents[2] / "docs/production.md"


def test_a_finished_run_leaves_nothing_for_the_garbage_collector(project):
    """A run holds a compressor, which would pile up between two full collections."""
    # In a process of its own: here, other threads make garbage too.
    project.write("""
        import gc
        import symrepl

        look_up = symrepl.tool(lambda order: f"order {order} has shipped")

        @symrepl.record(check=lambda *_: True)
        def run(order):
            with symrepl.agent("clerk"):
                return look_up(order)

        run(1)
        gc.collect()
        gc.disable()
        run(2)
        print(gc.collect())
    """)
    assert project.run().stdout == "0\n"
    assert len(project.bundles) == 2


def test_workers_forked_from_a_busy_server_share_one_folder(project):
    project.write("""
        import os, random, signal, threading, uuid
        import symrepl

        echo = symrepl.tool(lambda value: value)
        inside, forked = threading.Event(), threading.Event()

        @symrepl.record
        def request(name):
            thread = threading.Thread(target=echo, args=[name])
            thread.start()
            thread.join()
            return str(uuid.uuid4()), random.random()

        @symrepl.record
        def long_request(name):
            echo(name)
            inside.set()
            forked.wait()
            echo(name)

        def hold_the_locks():
            with symrepl._engine.hooks.installer._lock:
                held.set()
                forked.wait()

        random.seed(0)
        threading.Thread(target=long_request, args=["server"]).start()
        inside.wait()
        held, workers = threading.Event(), []
        threading.Thread(target=hold_the_locks).start()
        held.wait()
        for worker in range(4):
            if (pid := os.fork()) == 0:
                signal.alarm(60)
                for number in range(10):
                    request(f"{worker} {number}")
                os._exit(0)
            workers.append(pid)
        forked.set()
        assert not any(os.waitpid(pid, 0)[1] for pid in workers)
        for thread in set(threading.enumerate()) - {threading.current_thread()}:
            thread.join()
    """)
    assert project.run().returncode == 0
    traces = {trace.steps[0].output: trace for trace in symrepl.load_all(project.folder / ".symrepl")}
    assert [step.output for step in traces.pop("server").steps] == ["server", "server"]
    assert all([step.output for step in trace.steps] == [name] for name, trace in traces.items())
    assert len({value for trace in traces.values() for value in (trace.id, *trace.result)}) == 3 * 40


def test_a_worker_does_not_keep_the_bundle_of_a_killed_run_locked(project):
    project.write("""
        import os, sys, symrepl

        ready, says_ready = os.pipe()
        bundle, names_bundle = os.pipe()
        test_ended, ends_test = os.pipe()

        @symrepl.record
        def server():
            if os.fork() == 0:
                os.close(ends_test)
                os.write(says_ready, b".")
                os.read(test_ended, 1)
            else:
                os.read(ready, 1)
                os.write(names_bundle, bytes(symrepl.current_run().path))
            os._exit(0)

        if os.fork() == 0:
            server()
        os.wait()
        print(symrepl.label(os.read(bundle, 4096).decode(), passed=False).outcome)
    """)
    assert project.run().stdout == "failed\n"


def test_only_the_owner_can_read_bundles_and_the_folders_made_for_them(project):
    bundle = project.record(plain("return ask('hi')", "os.umask(0)"))
    project.fork(bundle, at=0)
    made = [project.folder / ".symrepl", *(project.folder / ".symrepl").rglob("*")]
    assert sorted(stat.S_IMODE(path.stat().st_mode) for path in made) == [0o600] * 3 + [0o700] * 3


@pytest.mark.parametrize("url", ["memory://runs", "file://{}/bucket"])
def test_the_manuals_recipe_takes_a_bundle_to_storage_and_back_where_it_replays(project, tmp_path, url):
    pytest.importorskip("fsspec")
    sending, fetching = re.findall(r"```python\n(.*?)```", PAGE.read_text().partition("## Object storage")[2], re.S)
    source = plain("raise LookupError(ask('hi'))", sending, record="on_finish=send").partition("if __name__")[0]
    ending = "try: main()\nexcept LookupError: uploads.shutdown()\n"
    fetching = fetching.replace('"20270105"', "Path(storage.ls(root, detail=False)[0]).name")
    fetching = 'storage, root = fsspec.url_to_fs(os.environ["BUNDLES_URL"])\n' + fetching
    project.write(source + f'if __name__ == "__main__":\n    exec({ending + fetching!r})\n')
    ran = project.run(env={"BUNDLES_URL": url.format(tmp_path)})
    assert (ran.returncode, ran.stderr, project.bundles) == (0, "", [])
    (fetched,) = (project.folder / "fetched").iterdir()
    assert (project.replay(fetched).status, symrepl.load(fetched).error) == ("reproduced", "LookupError: You said: hi")
