"""A change to one file: as a diff, and on disk."""

import base64
import difflib
import hashlib
import io
import json
import string
import zlib
from dataclasses import dataclass, field
from pathlib import Path

from symrepl._base.errors import SymreplError
from symrepl._base.files import write_whole

_LENGTHS = string.ascii_uppercase + string.ascii_lowercase


@dataclass(frozen=True, slots=True)
class Edit:
    """One file's bytes before and after a change."""

    path: str
    before: bytes | None = field(repr=False)
    """None where the file is new."""
    after: bytes | None = field(repr=False)
    """None where the file is deleted."""

    @property
    def diff(self) -> str:
        """For `git apply`, run in the folder. It keeps the file's line ends; one that is not UTF-8 goes as binary."""
        try:
            old, new = (io.StringIO((side or b"").decode(), "\n").readlines() for side in (self.before, self.after))
        except UnicodeDecodeError:
            return self._binary_diff()
        # With no `diff --git` line, git reads the paths from the current folder, also inside a repository.
        names = [
            "/dev/null" if side is None else _name(f"{letter}/{self.path}") + "\t" * (" " in self.path)
            for letter, side in (("a", self.before), ("b", self.after))
        ]
        lines = difflib.unified_diff(old, new, names[0], names[1])
        return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)

    def apply(self, folder: Path) -> None:
        """Write it, unless the file has changed since it was read."""
        file = folder / self.path
        if not file.resolve().is_relative_to(folder.resolve()):
            raise SymreplError(f"{file} leads out of {folder}, so it was not written.")
        if (file.read_bytes() if file.exists() else None) != self.before:
            raise SymreplError(f"{file} has changed since it was read, so it was not written. Run the command again.")
        if self.after is None:
            file.unlink()
        else:
            write_whole(file, self.after)

    def _binary_diff(self) -> str:
        packed = zlib.compress(self.after or b"")
        rows = [packed[at : at + len(_LENGTHS)] for at in range(0, len(packed), len(_LENGTHS))]
        lines = [
            f"diff --git {_name('a/' + self.path)} {_name('b/' + self.path)}",
            *(["deleted file mode 100644"] if self.after is None else []),
            f"index {_blob_id(self.before)}..{_blob_id(self.after)}",
            "GIT binary patch",
            f"literal {len(self.after or b'')}",
            *(_LENGTHS[len(row) - 1] + base64.b85encode(row, pad=True).decode() for row in rows),
        ]
        return "\n".join(lines) + "\n\n"


def _name(path: str) -> str:
    return json.dumps(path, ensure_ascii=False) if set(path) & set('"\\\t\n') else path


def _blob_id(data: bytes | None) -> str:
    if data is None:
        return "0" * 40
    return hashlib.sha1(b"blob %d\0%b" % (len(data), data), usedforsecurity=False).hexdigest()
