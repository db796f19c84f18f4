"""A run that is killed, interrupted or out of disk, or that meets an error of symrepl's own."""

import json

import httpx
import pytest

import symrepl
from support.programs import plain


@pytest.mark.parametrize("signal", ["SIGKILL", "SIGINT"])
def test_finished_steps_survive_and_the_step_that_hung_is_shown(project, signal):
    setup = f"""
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)

        @symrepl.tool
        def hang():
            log("hung")
            os.kill(os.getpid(), signal.{signal})
            time.sleep(30)
    """
    bundle = project.record(plain('ask("first")\nhang()\nreturn ask("never")', setup))
    trace = symrepl.load(bundle)
    assert trace.outcome == "incomplete"
    assert [(step.name, step.finished) for step in trace.steps] == [("small", True), ("hang", False)]
    replay = project.replay(bundle)
    assert (replay.status, replay.outcome, project.effects) == ("reproduced", "incomplete", ["hung"])
    (trial,) = project.fork(bundle, at=1, output="back")
    assert trial.result == "You said: never"
    assert symrepl.label(bundle, passed=False).outcome == "failed"


def test_a_process_that_the_run_forks_does_not_write_into_its_bundle(project):
    body = """
        with multiprocessing.get_context("fork").Pool(2) as pool:
            return pool.map(double, [1, 2]), double(3)
    """
    bundle = project.record(plain(body, "import multiprocessing\n@symrepl.tool\ndef double(n): return 2 * n"))
    trace = symrepl.load(bundle)
    assert (trace.result, [step.output for step in trace.steps]) == ([[2, 4], 6], [6])


def test_a_process_killed_at_200_random_moments_keeps_each_finished_step(project):
    project.write("""
        import itertools, json, os, random, signal, sys
        import symrepl

        @symrepl.tool
        def work(number):
            return f"{number} " * 200

        @symrepl.record
        def main(steps, finished):
            for number in range(steps):
                work(number)
                os.write(finished, b".")

        def run_until(moment, finished):
            "A moment is the start or the end of any function, in Python or in C."
            moments = itertools.count()
            sys.setprofile(lambda *_: next(moments) == moment and os.kill(os.getpid(), signal.SIGKILL))
            main(3, finished)
            sys.setprofile(None)
            return next(moments)

        for os.environ["SYMREPL_DIR"] in ("cold", "mild", "warm"):
            length, counts = run_until(-1, 2), []
        for kill, moment in enumerate(random.Random(0).sample(range(length - 100), 200)):
            os.environ["SYMREPL_DIR"], (ours, theirs) = str(kill), os.pipe()
            if (child := os.fork()) == 0:
                os._exit(run_until(moment, theirs) and 0)
            os.close(theirs)
            assert os.waitpid(child, 0)[1] == signal.SIGKILL
            counts.append(len(os.read(ours, 99)))
            os.close(ours)
        print(json.dumps(counts))
    """)
    counts = json.loads(project.run().stdout)
    for kill, count in enumerate(counts):
        written = [bundle for bundle in (project.folder / str(kill)).glob("*.symrepl") if bundle.stat().st_size]
        outputs = [step.output for bundle in written for step in symrepl.load(bundle).steps if step.finished]
        assert count <= len(outputs) <= count + 1
        assert outputs == [f"{number} " * 200 for number in range(len(outputs))]
    assert (len(counts), set(counts)) == (200, {0, 1, 2, 3})


@pytest.mark.parametrize(
    "fault",
    [
        "os.chmod('.symrepl/bundles', 0o500); os.seteuid(os.geteuid() or 65534)",
        "signal.signal(signal.SIGXFSZ, signal.SIG_IGN); resource.setrlimit(resource.RLIMIT_FSIZE, (300, 300))",
    ],
    ids=["read-only", "full from the start"],
)
def test_a_disk_that_takes_nothing_gives_a_warning_and_leaves_no_broken_bundle(project, fault):
    project.write(
        plain("return ask('hi')", "import resource, signal") + f"    {fault}\n    main()\n    print(main())\n"
    )
    ran = project.run()
    (project.folder / ".symrepl/bundles").chmod(0o700)
    assert (ran.returncode, ran.stdout) == (0, "'You said: hi'\nYou said: hi\n")
    assert ran.stderr.count("RecordingWarning") == 1
    assert len(project.bundles) == 1


@pytest.mark.parametrize(
    "place",
    [
        "_engine.hooks.installer.install",
        "_engine.record.decorators.entry_of",
        "_engine.record.setting.capture",
        "_engine.hooks.adapters.in_use",
        "_engine.record.run.StoredArguments",
        "_engine.gate.encode",
        "_engine.effects.declarations.resolve",
        "_engine.effects.http.describe",
        "_engine.effects.http.encode_bytes",
        "_bundle.secrets.Secrets.read_environment",
        "_bundle.secrets.Secrets.redact",
        "_bundle.parts.Packer.request",
        "_bundle.frames.FrameWriter.write",
        "_bundle.writer.lock",
    ],
)
def test_after_an_error_inside_symrepl_the_run_returns_and_raises_what_it_would_have(project, monkeypatch, place):
    @symrepl.record
    def run(divisor):
        body = {"model": "small", "messages": [{"role": "user", "content": symrepl.tool(str.upper)("hi")}]}
        reply = httpx.post(project.server.env["OPENAI_BASE_URL"] + "/chat/completions", json=body, verify=False)
        return reply.json()["choices"][0]["message"]["content"], 1 / divisor

    def fault(*args, **kwargs):
        raise RuntimeError("planted")

    run(1)
    monkeypatch.setattr(f"symrepl.{place}", fault)
    with pytest.warns(symrepl.RecordingWarning, match="planted"):
        assert run(2) == ("You said: HI", 0.5)
    with pytest.warns(symrepl.RecordingWarning), pytest.raises(ZeroDivisionError):
        run(0)
