"""Which tasks a brief may show, which decide, and which are held out."""

import hashlib
import json
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from symrepl._base.errors import SymreplError
from symrepl._formats.tasks import Task

MIN_TASKS = 10
MIN_DECIDING = 5
"""With fewer, an edit that mends them all could still be luck."""


@dataclass(frozen=True)
class Split:
    """The tasks, by their part in a patch."""

    shown: tuple[Task, ...]
    deciding: tuple[Task, ...]
    held_out: tuple[Task, ...]

    @property
    def tasks(self) -> tuple[Task, ...]:
        return self.shown + self.deciding + self.held_out

    def showing(self, task: Task) -> "Split":
        """With this deciding task among the shown ones."""
        return Split((*self.shown, task), tuple(each for each in self.deciding if each is not task), self.held_out)


def split(tasks: Sequence[Task], exposed: Collection[str] = ()) -> Split:
    """A quarter, a half and a quarter, in the order of their inputs' hashes. Tasks with one input count once.

    `exposed` holds the ids of tasks whose answers stand in the program itself, which can therefore only be shown.
    """
    distinct = {_hash(task): task for task in sorted(tasks, key=lambda task: task.id, reverse=True)}
    ordered = [distinct[key] for key in sorted(distinct)]
    if len(ordered) < MIN_TASKS:
        raise SymreplError(
            f"Too few tasks to split: {len(ordered)} with different inputs, and patch needs {MIN_TASKS} or more, so "
            "that some can be shown, some decide and some are held out. Add tasks, or mend one run with "
            "`symrepl repair`."
        )
    ordered.sort(key=lambda task: task.id not in exposed)
    shown = max(math.ceil(len(ordered) / 4), sum(task.id in exposed for task in ordered))
    deciding = math.ceil((len(ordered) - shown) * 2 / 3)
    if deciding < MIN_DECIDING:
        raise SymreplError(
            f"Too few tasks to split: {shown} of {len(ordered)} stand in the program's own files with their answers, "
            "where a proposer would read them. Take them out of the program, or add tasks."
        )
    return Split(tuple(ordered[:shown]), tuple(ordered[shown : shown + deciding]), tuple(ordered[shown + deciding :]))


def _hash(task: Task) -> bytes:
    return hashlib.sha256(json.dumps(task.input, sort_keys=True).encode()).digest()
