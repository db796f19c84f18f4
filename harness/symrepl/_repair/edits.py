"""From a repair's guidance to a lasting edit: where it belongs, the diff, and the test of that diff."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from symrepl._base.errors import SymreplError
from symrepl._bundle.reader import read_bundle
from symrepl._engine.interventions import Intervention
from symrepl._engine.plan import Cost, Plan
from symrepl._fork.fork import Forks
from symrepl._project.git import git
from symrepl._project.scratch import scratch_copy
from symrepl._project.sources import Sources, add_sentence
from symrepl._repair.candidates import Candidate
from symrepl._runner.pool import Pool
from symrepl._trace import Step
from symrepl._trials.trials import Trials
from symrepl._trials.verdict import Comparison, confirm_sequentially

What = Literal["system prompt", "prompt", "tool description", "tool"]


@dataclass(frozen=True)
class Place:
    """A line in the project."""

    path: str
    """Relative to the working folder."""
    line: int
    what: What
    diff: str | None = field(default=None, compare=False)
    """For `git apply`: it adds the guidance there. None for a retry, a marked hint, or a text that cannot take it."""


def lasting(guidance: str, step: Step) -> str:
    """Without the values that it quotes from this one run, as a prompt serves them all."""
    heard = "\n".join(str(message) for message in step.prompt or () if message.role != "system")

    def general(quoted: re.Match[str]) -> str:
        subject = quoted[1] and f"{quoted[1]}the value "
        return f"{subject or ''}from the conversation" if quoted[2] in heard else quoted[0]

    plain = re.sub(r'(\b(?:with|for|of|to|use|pass) )?"([^"]+)"', general, guidance)
    return plain.replace(" now.", ".")


def place_of(candidate: Candidate, step: Step, task: str, entry_file: str | None, sources: Sources) -> Place | None:
    """None where there is nothing to write down, or a `context` report has named its own file."""
    if candidate.kind == "retry":
        for file in sorted(sources.files.values(), key=lambda file: file.path != entry_file):
            if file.syntax == "python" and (match := re.search(rf"\bdef {re.escape(step.name)}\(", file.text)):
                return Place(file.path, file.line_at(match.start()), "tool")
    if not candidate.guidance or candidate.origin == "context":
        return None
    for text, what in _homes(candidate, step, task):
        # JSON Lines hold logs and tasks, which quote a prompt and are not its home.
        found = [each for each in sources.locate(text) if not each.path.lower().endswith(".jsonl")]
        if best := min(found, key=lambda each: (-each.words, each.path != entry_file), default=None):
            diff, sentence = None, lasting(candidate.guidance, step)
            with contextlib.suppress(SymreplError):
                diff = add_sentence(sources.files[best.path], best.start, best.end, sentence).diff
            return Place(best.path, best.first_line, what, None if candidate.marked else diff)
    return None


def confirm_edit(diff: str, trials: Trials, most: int) -> Comparison | None:
    """An edited copy against resampling, both from the first step that the edit changes. None if it changes none."""
    forks = trials.forks
    bundle = read_bundle(forks.bundle.path.resolve())
    with scratch_copy(Path.cwd()) as copy, Pool(forks.pool.workers, folder=copy, instead_of=Path.cwd()) as pool:
        git(copy, "apply", stdin=diff.encode())
        changed = Forks(bundle, pool, forks.limits, quiet=True).trial(None, Cost()).divergence
        if changed is None or changed.step >= len(bundle.steps):
            return None
        edited = Forks(bundle, pool, forks.limits, True, Plan(live_on_divergence=True), version=diff)
        first = Intervention(step=changed.step)
        return confirm_sequentially(trials, (edited.arm(first), forks.arm(first)), most)


def _homes(candidate: Candidate, step: Step, task: str) -> Iterator[tuple[str, What]]:
    """The better first. A framework's own prompt is not in the project, and then the next one serves."""
    named = [tool.description for tool in step.tools if tool.name in (candidate.guidance or "")]
    prompt = list(step.prompt or ())
    if candidate.symptom is not None and candidate.symptom.rule == "bad-arguments":
        yield from ((description, "tool description") for description in named)
    yield from ((message.text, "system prompt") for message in prompt if message.role == "system")
    yield from ((description, "tool description") for description in named)
    for message in [message for message in prompt if message.role == "user"][:1]:
        yield message.text.replace(task, " ") if task else message.text, "prompt"
