"""A real model's failure and the trials that repaired it, as they ship in the wheel."""

import importlib.util
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from symrepl._base.errors import SymreplError
from symrepl._bundle.frames import SUFFIX
from symrepl._bundle.reader import Bundle, read_bundle
from symrepl._fork.limits import Limits
from symrepl._fork.replay import Replay, replay_all
from symrepl._runner.pool import Pool
from symrepl._trials.verdict import Comparison, Tally, compare

FAILURE = f"failure{SUFFIX}"
# Named, so that a replay judges its result again and does not take the recorded outcome on trust.
_CHECK = "team:names_the_right_city"


@dataclass(frozen=True)
class Recordings:
    failure: Bundle
    treated: Sequence[Bundle]
    control: Sequence[Bundle]

    @classmethod
    def read(cls, folder: Path) -> "Recordings":
        treated, control = (list(map(read_bundle, sorted((folder / arm).iterdir()))) for arm in ("treated", "control"))
        return cls(read_bundle(folder / FAILURE), treated, control)


def unpack(folder: Path) -> None:
    if folder.exists() and not (folder / FAILURE).exists() and any(folder.iterdir()):
        raise SymreplError(f"{folder} already holds other files. Give --out a new folder.")
    if not (folder / FAILURE).exists():
        spec = importlib.util.find_spec("symrepl_demo")
        if spec is None or not spec.submodule_search_locations:
            raise SymreplError("The demo's files are missing. Install symrepl again.")
        shipped = next(iter(spec.submodule_search_locations))
        shutil.copytree(shipped, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))


def replay(bundles: Sequence[Bundle], pool: Pool) -> list[Replay]:
    replays = []
    for result in replay_all(bundles, "stop", Limits(check=_CHECK), pool):
        if isinstance(result, SymreplError):
            raise result
        if result.divergence is not None:
            raise SymreplError(
                f"The demo's program diverged from its recording at step {result.divergence.step}: "
                f"{result.divergence.reason}.\n{result.divergence.diff}\nGive --out a new folder."
            )
        replays.append(result)
    return replays


def count(recordings: Recordings, pool: Pool) -> Comparison:
    """From the outcome of each trial's replay."""

    def arm(bundles: Sequence[Bundle]) -> Tally:
        return Tally.of([(each.source, each.outcome == "passed") for each in replay(bundles, pool)])

    return compare(arm(recordings.treated), arm(recordings.control))


def reach(model: str | None) -> str | None:
    """Point the program at the user's model, and return the name to ask for."""
    if model is None:
        if "OPENAI_BASE_URL" not in os.environ:
            raise SymreplError(
                "--live needs a model. Give --model openai:NAME or anthropic:NAME with its key in the environment, or "
                "start the local one (`make model`) and set OPENAI_BASE_URL=http://127.0.0.1:8080/v1."
            )
        os.environ.setdefault("OPENAI_API_KEY", "none")
        return None
    provider, _, name = model.partition(":")
    if provider not in ("openai", "anthropic") or not name:
        raise SymreplError(f"--model takes openai:NAME or anthropic:NAME, not {model!r}.")
    if provider == "anthropic":
        if "ANTHROPIC_API_KEY" not in os.environ:
            raise SymreplError(f"Set ANTHROPIC_API_KEY to use {model}.")
        # Anthropic serves OpenAI's chat API too.
        os.environ["OPENAI_BASE_URL"] = os.environ.get("ANTHROPIC_BASE_URL", "https://api.anthropic.com") + "/v1"
        os.environ["OPENAI_API_KEY"] = os.environ["ANTHROPIC_API_KEY"]
    return name
