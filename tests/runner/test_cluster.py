"""One real Ray cluster, on the loopback address."""

from pathlib import Path

import pytest

from support.desk import assert_state_travels
from support.programs import plain
from support.project import run_tasks
from symrepl._bundle.reader import read_bundle
from symrepl._fork.fork import Forks, Intervention
from symrepl._fork.limits import Limits
from symrepl._formats.tasks import Task
from symrepl._runner.parallel_map import map_items
from symrepl._runner.pool import Pool
from symrepl._runner.remote.cluster import connect


@pytest.fixture(scope="module")
def address():
    ray = connect("local", 1)
    yield ray.get_runtime_context().gcs_address
    ray.shutdown()


def test_runs_and_forks_work_on_a_copy_of_the_project_and_their_bundles_come_back(address, project):
    assert address.startswith("127.0.0.1:")
    body = "log('ran'); return [ask(Path('prompt.md').read_text() + word), sorted(os.listdir())]"
    project.write(plain(body, parameters="word"))
    project.write("say ", "prompt.md")
    project.write("OTHER_TOKEN=stays-at-home", ".env")
    with Pool(2, ray=address) as pool:
        tasks = [Task("a", "lima", "lima"), Task("b", "oslo", "lima")]
        runs = dict(zip("ab", run_tasks("app:main", tasks, pool, Limits(match="contains"), Path("out")), strict=True))
        (trial,) = Forks(read_bundle(runs["b"].bundle), pool, Limits()).run([Intervention(step=0, hint="lima")])
    assert (runs["a"].outcome, runs["b"].outcome, trial.outcome) == ("passed", "failed", "passed")
    assert runs["a"].result == ["You said: say lima", ["app.py", "effects.log", "prompt.md"]]
    assert project.effects == []
    assert trial.bundle.parent == project.folder / ".symrepl/bundles/forks"
    assert read_bundle(trial.bundle).header.parent.hint == "lima"


def test_a_trial_on_this_machines_cluster_writes_to_no_real_file(address, project):
    bundle = project.record(plain("log(ask('hi')); return Path('effects.log').read_text().count('hi')"))
    with Pool(ray="local") as pool:
        (trial,) = Forks(read_bundle(bundle), pool, Limits()).run([Intervention(step=0)])
    assert (trial.result, project.effects) == (2, ["You said: hi"])


def test_state_goes_to_a_node_and_the_trials_own_comes_back(address, project):
    assert_state_travels(project, ray=address)


def test_mapped_work_comes_back_in_order_and_its_error_as_it_was_raised(address):
    results = map_items(int, ["3", "1", "2", "x"], ray="local")
    assert [next(results) for _ in range(3)] == [3, 1, 2]
    with pytest.raises(ValueError, match=r"^invalid literal"):
        next(results)
