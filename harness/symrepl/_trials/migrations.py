"""Reading what symrepl 0.2.0 left unfinished. The lines of its patcher need no change."""

import hashlib
import itertools
import os
from collections import namedtuple
from pathlib import Path

from symrepl._base.settings import load_settings
from symrepl._fork.arms import digest_of
from symrepl._fork.fork import Forks, Intervention
from symrepl._project.files import project_files
from symrepl._trace import Json

_Spelled = namedtuple("Intervention", "step hint output")  # type: ignore[name-match]
_PROBLEMS = {
    "a model call failed": "outage",
    "it ran for over": "timeout",
    "its process crashed": "crash",
    "the budget ran out": "over-budget",
    "the check": "no-verdict",
    "the program could not use": "made-up",
}
"""How 0.2.0 began each sentence. It stored no kind."""


def upgraded(line: dict[str, Json]) -> dict[str, Json]:
    """A line of a batch's ledger in today's form, and any other as it is."""
    if line.keys() != {"version", "design", "task", "run"}:
        return line
    run = line["run"]
    arm = digest_of(run["task_id"], line["task"], run["repeat"], "")
    tried = {"phase": "run", "arm": arm, "task": run["task_id"], "trial": upgraded_trial(run)}
    return {"fingerprint": line["design"], "sources": run["sources"], "trial": tried}


def upgraded_trial(trial: dict[str, Json]) -> dict[str, Json]:
    said = trial["problem"] or ""
    kind = next((kind for start, kind in _PROBLEMS.items() if said.startswith(start)), None)
    if kind == "timeout" and trial["cost"]["calls"] and not trial["cost"]["tokens"]:
        kind = "no-answer"
    if kind is None and trial["simulated"]:
        kind, said = "made-up", "it rests on a made-up answer"
    return trial | {"problem": said or None, "problem_kind": kind}


def _spelled(design: object) -> object:
    """With its interventions as 0.2.0 printed them."""
    if isinstance(design, Intervention):
        return _Spelled(design.step, design.hint, design.output)
    return type(design)(map(_spelled, design)) if isinstance(design, list | tuple) else design


def earlier_file(forks: Forks, design: object, suffix: str) -> Path | None:
    """The file of a search with this design, unless the project has been edited since it was last written."""
    limits, files = forks.limits, list(project_files(Path()))
    options = (limits.allow, limits.check, limits.model, float(limits.timeout), limits.all_effects())
    modules = ((str(file), file.lstat().st_mtime_ns) for file in files if file.name.endswith(".py"))
    servers = model_servers()
    facts = (forks.bundle.header.id, _spelled(design), options, servers, sorted(itertools.islice(modules, 5000)))
    file = load_settings().dir / "unfinished" / f"{hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]}{suffix}"
    if not file.exists():
        return None
    # An empty file is no prompt: it may be where the shell sends this command's output.
    edited = (each.lstat() for each in files if each.suffix != ".symrepl")
    return None if any(each.st_size and each.st_mtime > file.stat().st_mtime for each in edited) else file


def model_servers() -> list[str | None]:
    """Stored work is named by a hash of this list, so it never grows."""
    names = ("OPENAI_BASE_URL", "OPENAI_API_BASE", "ANTHROPIC_BASE_URL", "AZURE_OPENAI_ENDPOINT")
    return [os.environ.get(name) for name in names]
