"""Answers, kept on disk as they arrive so that an interrupted command pays for none of them twice."""

import contextlib
import hashlib
from pathlib import Path

from symrepl._analyst.analyst import Answer
from symrepl._base.files import make_private
from symrepl._runner.jobs import dump, load


class Journal:
    """A file of paid answers. `subject` is whatever must be unchanged for them to be taken up again."""

    def __init__(self, folder: Path, subject: object) -> None:
        self._file = folder / f"{hashlib.sha256(ascii(subject).encode()).hexdigest()[:16]}.answers"

    def read(self) -> dict[str, Answer]:
        answers = []
        for line in self._file.read_text().splitlines() if self._file.exists() else ():
            with contextlib.suppress(ValueError):  # The line that was being written when the process was killed.
                answers.append(load(Answer, line))
        return {answer.question: answer for answer in answers}

    def add(self, answer: Answer) -> None:
        # An answer that is paid for is still of use, and recording warns of a folder that cannot be written.
        with contextlib.suppress(OSError):
            make_private(self._file.parent)
            self._file.touch(0o600)
            with self._file.open("a") as file:
                file.write("\n" + dump(answer))

    def clear(self) -> None:
        with contextlib.suppress(OSError):
            self._file.unlink()
