import signal
import subprocess
import sys
import threading

from support.clerk import CLERK, clerk
from symrepl._store.reports import reports_folder


def test_a_killed_batch_pays_for_no_finished_trial_again_and_ends_with_its_table(project):
    project.server.script = clerk([0], [0])
    project.record(CLERK)
    project.run()
    script, reached, killed = clerk([1], [0]), threading.Event(), threading.Event()
    project.server.requests.clear()

    def stall_in_the_second_bundle(request):
        starts_a_trial = not request.tool_results
        if starts_a_trial and len(list(project.folder.glob(".symrepl/bundles/unfinished/*.trials"))) == 2:
            reached.set()
            killed.wait(60)
        return script(request)

    project.server.script = stall_in_the_second_bundle
    words = ["repair", ".symrepl/bundles", "--trials", "4"]
    with subprocess.Popen([sys.executable, "-m", "symrepl", *words], stdout=subprocess.DEVNULL) as command:
        assert reached.wait(150)
        command.send_signal(signal.SIGKILL)
    before = len(project.server.requests) - 1
    project.server.script = lambda request: script(request)
    project.server.requests.clear()
    ran = project.cli(*words)
    killed.set()

    spent = int(ran.stdout.rpartition("Spent: ")[2].split()[0])
    assert (ran.returncode, before + len(project.server.requests)) == (0, spent)
    rows = [line.split() for line in ran.stdout.splitlines()]
    assert ["symptom", "verified", "flaky", "inconclusive", "unrepaired"] in rows
    assert ["plan-action-mismatch", "2", "0", "0", "0"] in rows
    assert "the tool description: Call the tool `track_order`" in ran.stdout
    assert len(list(reports_folder().iterdir())) == 2
    assert not list(project.folder.glob(".symrepl/bundles/unfinished/*"))
