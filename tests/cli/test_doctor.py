import symrepl

ADAPTER = """
from symrepl.adapter import Action, Adapter, perform, wrap
import minibots

def install():
    wrap(minibots.Bot, "use", lambda use, bot, args, kwargs: perform(Action("tool", args[0], {}), lambda: use(*args)))

ADAPTER = Adapter(name="minibots", distribution="minibots", tested=("1.4",), install=install)
"""
APP = """
import minibots, symrepl

@symrepl.record
def main():
    return minibots.run("lamp")

print(main(), main())
"""


def install_minibots(project, version, method):
    """A third party's framework with its own adapter, found through an entry point."""
    project.write(
        f"class Bot:\n    def {method}(self, name): return name\nrun = lambda name: Bot().{method}(name)",
        "site/minibots.py",
    )
    project.write(ADAPTER, "site/minibots_adapter.py")
    project.write(f"Metadata-Version: 2.1\nName: minibots\nVersion: {version}\n", "site/minibots.dist-info/METADATA")
    project.write(
        "[symrepl.adapters]\nminibots = minibots_adapter:ADAPTER\n", "site/minibots.dist-info/entry_points.txt"
    )
    project.write(APP)
    return {"PYTHONPATH": str(project.folder / "site"), "DOCKER_HOST": f"unix://{project.folder}/no-daemon"}


def test_a_third_partys_adapter_is_found_through_its_entry_point(project):
    project.python("app.py", env=install_minibots(project, "1.4.2", "use"))
    trace = symrepl.load(project.bundles[0])
    assert ([step.name for step in trace.steps], trace.packages["minibots"]) == (["lamp"], "1.4.2")


def test_an_adapter_whose_seam_has_moved_warns_once_by_name_and_doctor_gives_the_mend(project):
    env = install_minibots(project, "2.0", "employ")
    ran = project.python("app.py", env=env)
    assert (ran.stdout, ran.stderr.count("the adapter for minibots")) == ("lamp lamp\n", 1)

    ran = project.cli("doctor", "--json", env=env)
    checks = {check["name"]: check for check in ran.objects[0]["checks"]}
    assert (ran.returncode, checks["minibots"]["fix"]) == (1, 'pip install "minibots==1.4.*"')
    statuses = {"minibots": "broken", "ag2": "ok", "httpx2": "ok", "openai": "ok", "crewai": "absent", "Chromium": "ok"}
    assert {name: checks[name]["status"] for name in statuses} == statuses
    assert checks["Docker"]["status"] != "ok"
    assert checks["Docker"]["fix"]
