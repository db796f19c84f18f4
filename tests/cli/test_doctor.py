from pathlib import Path

import pytest

import symrepl
from symrepl._setup.doctor import checkups

MANUAL = Path(__file__).parents[2] / "docs/adapters.md"
FRAMEWORK = """
class Bot:
    name = "lamplighter"

    def think(self, tool):
        return self.use(tool, {"room": "hall"})

    def use(self, tool, arguments):
        return tool(**arguments)
"""
APP = """
import minibots, symrepl

def light(room):
    return room

@symrepl.record
def main():
    return minibots.Bot().think(light)

print(main(), main())
"""


def install_minibots(project, version, method):
    """A third party's framework, with the manual's adapter for it."""
    project.write(FRAMEWORK.replace("use", method), "site/minibots.py")
    project.write(MANUAL.read_text().split("```python")[1].split("```")[0], "site/minibots_adapter.py")
    project.write(f"Metadata-Version: 2.1\nName: minibots\nVersion: {version}\n", "site/minibots.dist-info/METADATA")
    project.write(
        "[symrepl.adapters]\nminibots = minibots_adapter:ADAPTER\n", "site/minibots.dist-info/entry_points.txt"
    )
    project.write(APP)
    return {"PYTHONPATH": str(project.folder / "site"), "DOCKER_HOST": f"unix://{project.folder}/no-daemon"}


def test_a_third_partys_adapter_is_found_through_its_entry_point(project):
    project.python("app.py", env=install_minibots(project, "1.4.2", "use"))
    trace = symrepl.load(project.bundles[0])
    assert [(step.agent, step.name, step.output) for step in trace.steps] == [("lamplighter", "light", "hall")]
    assert trace.packages["minibots"] == "1.4.2"


def test_an_adapter_whose_seam_has_moved_warns_once_by_name_and_doctor_gives_the_mend(project):
    env = install_minibots(project, "2.0", "employ")
    ran = project.python("app.py", env=env)
    assert (ran.stdout, ran.stderr.count("the adapter for minibots")) == ("hall hall\n", 1)

    project.write(APP.replace("minibots.Bot().think(light)", 'symrepl.tool(light)("hall")'))
    project.python("app.py", env=env)
    ran = project.cli("replay", project.bundles[-1], env=env)
    assert (ran.returncode, "--allow unfrozen" in ran.stderr) == (2, True)

    ran = project.cli("doctor", "--json", env=env)
    checks = {check["name"]: check for check in ran.objects[0]["checks"]}
    assert (ran.returncode, checks["minibots"]["fix"]) == (1, 'pip install "minibots==1.4.*"')
    statuses = {"minibots": "broken", "AG2": "ok", "httpx2": "ok", "openai": "ok", "CrewAI": "absent", "Chromium": "ok"}
    statuses |= dict.fromkeys(["LangGraph", "OpenAI Agents", "Google ADK"], "absent")
    assert [name for name in checks if "." in name or "_" in name] == []
    assert {name: checks[name]["status"] for name in statuses} == statuses
    assert checks["Docker"]["status"] != "ok"
    assert checks["Docker"]["fix"]


@pytest.mark.parametrize(
    ("settings", "status", "said"),
    [
        ("sample = 0.1\nredact.card = '\\d{16}'", "ok", ["10% of runs", "patterns: card"]),
        ("sample = 0", "unavailable", ["no run is recorded"]),
        ("sample = 10\nredact.card = '('", "broken", ["from 0 to 1", "redact.card", "Nothing is recorded"]),
    ],
)
def test_doctor_says_what_the_settings_record_and_redact(project, settings, status, said):
    project.write(f"[tool.symrepl]\n{settings}", "pyproject.toml")
    checkup = next(checkups())
    assert (checkup.status, [words for words in said if words in checkup.detail]) == (status, said)
