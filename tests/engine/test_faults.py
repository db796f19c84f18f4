"""A run that is killed, interrupted, or out of disk."""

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


def test_a_full_disk_gives_a_warning_and_the_run_goes_on(project):
    setup = """
        import resource, signal
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))
    """
    project.write(plain("return len([ask(os.urandom(200).hex()) for _ in range(20)])", setup))
    ran = project.run()
    assert (ran.returncode, ran.stdout, ran.stderr.count("recording stopped")) == (0, "20\n", 1)
    trace = symrepl.load(project.bundles[0])
    assert trace.outcome == "incomplete"
    assert trace.steps[0].finished


def test_a_process_that_the_run_forks_does_not_write_into_its_bundle(project):
    body = """
        with multiprocessing.get_context("fork").Pool(2) as pool:
            return pool.map(double, [1, 2]), double(3)
    """
    bundle = project.record(plain(body, "import multiprocessing\n@symrepl.tool\ndef double(n): return 2 * n"))
    trace = symrepl.load(bundle)
    assert (trace.result, [step.output for step in trace.steps]) == ([[2, 4], 6], [6])
