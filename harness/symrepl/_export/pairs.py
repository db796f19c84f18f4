"""A failed run's turn beside the turn of a fork that passed, for training on preferences."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from symrepl._base.settings import FORKS_FOLDER, load_settings
from symrepl._export.secrets import cleaned
from symrepl._export.transcript import tool_definition
from symrepl._providers.apis.openai_chat import write_message
from symrepl._store.runs import traces_in
from symrepl._trace import Json, Trace


def pairs(traces: Iterable[Trace]) -> Iterator[Json]:
    """Forks are looked for among these runs, beside their files, and in the project's own folder of forks."""
    given = list(traces)
    failed = {trace.id: trace for trace in given if trace.outcome == "failed"}
    homes = {load_settings().dir, *(Path(trace.source).parent for trace in failed.values())}
    folders = sorted({folder.resolve() for home in homes if (folder := home / FORKS_FOLDER).is_dir()})
    seen = set[tuple[str, int, str]]()
    for fork in (*given, *(found for found in traces_in(folders) if isinstance(found, Trace))):
        if fork.parent and fork.parent.at is not None and fork.parent.id in failed and _really_passed(fork):
            run, at, fork = cleaned(failed[fork.parent.id]), fork.parent.at, cleaned(fork)
            if (pair := _pair(run, fork, at)) and (key := (run.id, at, fork.steps[at].text)) not in seen:
                seen.add(key)
                yield pair


def _really_passed(fork: Trace) -> bool:
    return fork.outcome == "passed" and all(step.origin != "dry-run" for step in fork.steps)


def _pair(run: Trace, fork: Trace, at: int) -> Json:
    if at >= min(len(run.steps), len(fork.steps)):
        return None
    rejected, chosen = run.steps[at], fork.steps[at]
    if not (rejected.prompt and rejected.reply and chosen.reply) or rejected.text == chosen.text:
        return None
    return {
        # The failed run's own prompt: a model should learn the better turn without the hint.
        "prompt": [write_message(message) for message in rejected.prompt],
        "chosen": [write_message(chosen.reply)],
        "rejected": [write_message(rejected.reply)],
        "tools": [tool_definition(tool) for tool in rejected.tools],
        "run": run.id,
        "fork": fork.id,
        "step": at,
        "agent": rejected.agent,
        "hint": chosen.hint,
    }
