"""The user's git repository, read through plumbing. Its checkout, index, hooks and branches are never used or changed.

Trees and commits that are being tried go into a store of their own. Only `publish` writes to the repository.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from symrepl._base.errors import SymreplError
from symrepl._project.git import GitError, GitMissingError, git, git_line, git_names
from symrepl._project.scratch import check_out, git_in_copy

_IDENTITY = {"NAME": "symrepl", "EMAIL": "symrepl@localhost"}
OWN_IDENTITY = {f"GIT_{role}_{part}": value for role in ("AUTHOR", "COMMITTER") for part, value in _IDENTITY.items()}


@dataclass(frozen=True)
class Repository:
    """The program's folder in a git repository, and the commit that it is at."""

    folder: Path
    prefix: str
    """From the repository's top to `folder`."""
    head: str

    @classmethod
    def at(cls, folder: Path) -> "Repository":
        if not folder.is_dir():
            raise SymreplError(f"{folder} is not a folder. REPO is the folder from which the program runs.")
        start = "Run `git init`, `git add .` and `git commit` there first."
        try:
            git(folder, "rev-parse", "--show-toplevel")
        except GitError as error:
            if isinstance(error, GitMissingError) or "safe.directory" in str(error):
                raise
            raise SymreplError(f"{folder} is not in a git repository, and patch leaves a branch. {start}") from None
        prefix, head = git_line(folder, "rev-parse", "--show-prefix"), git_line(folder, "rev-parse", "--verify", "HEAD")
        if not head or not git_line(folder, "rev-parse", "--verify", f"HEAD:{prefix}"):
            raise SymreplError(f"Nothing in {folder} is committed to git. {start}")
        return cls(folder.resolve(), prefix or "", head)

    def require_clean(self, proposer: str) -> None:
        """Code that is not committed would be missing from what is measured. The proposer's own script may be."""
        listed = git_names(
            self.folder, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=no", "--", "."
        )
        others = git_names(self.folder, "ls-files", "-z", "--others", "--exclude-standard")
        dirty = [entry[3:].removeprefix(self.prefix) for entry in listed]
        dirty += [f"{path} (untracked)" for path in others if path.endswith(".py") and Path(path).name not in proposer]
        if dirty:
            named = ", ".join(dirty[:5]) + (f" and {len(dirty) - 5} more" if len(dirty) > 5 else "")
            raise SymreplError(
                f"{self.folder} has uncommitted changes: {named}. patch starts from the last commit, so commit "
                "them, or put them aside with `git stash -u`."
            )


class Store:
    """Versions of the repository, each named by the id of its tree or commit."""

    def __init__(self, repository: Repository, objects: Path) -> None:
        self.repository = repository
        theirs = repository.folder / str(git_line(repository.folder, "rev-parse", "--git-path", "objects"))
        (objects / "info").mkdir(parents=True, exist_ok=True)
        (objects / "info" / "alternates").write_bytes(os.fsencode(theirs.resolve()) + b"\n")
        self._env = {"GIT_OBJECT_DIRECTORY": str(objects)}

    def tree_of(self, commit: str) -> str:
        return self._git("rev-parse", f"{commit}^{{tree}}").decode().strip()

    def export(self, tree: str, top: Path) -> Path:
        """Plain files, with no link to the repository. Returns the program's folder among them."""
        return check_out(self.repository.folder, tree, top, self._env) / self.repository.prefix

    def snapshot(self, tree: str, top: Path) -> str:
        """The tree of an export that has been edited since. What git ignores is left out."""
        written = git_in_copy(self.repository.folder, tree, top, ("add", "--all"), ("write-tree",), env=self._env)
        return written.decode().strip()

    def diff(self, old: str, new: str) -> str:
        return self._git("diff-tree", "-r", "--patch", "--relative", old, new).decode(errors="replace")

    def changed(self, old: str, new: str) -> list[str]:
        """Relative to the program's folder."""
        return os.fsdecode(self._git("diff-tree", "-r", "-z", "--name-only", "--relative", old, new)).split("\0")[:-1]

    def commit(self, tree: str, parent: str, message: str) -> str:
        asked = (("-c", "user.useConfigOnly=true", "var", f"GIT_{role}_IDENT") for role in ("AUTHOR", "COMMITTER"))
        identity = {} if all(git_line(self.repository.folder, *query) for query in asked) else OWN_IDENTITY
        text = message.replace("\0", "").encode(errors="replace")
        return self._git("commit-tree", "--no-gpg-sign", "-p", parent, tree, stdin=text, env=identity).decode().strip()

    def publish(self, commit: str) -> str:
        """Copy the commits into the repository under a new branch, and return its name."""
        folder, wanted = self.repository.folder, f"{commit}\n^{self.repository.head}\n"
        git(
            folder, "unpack-objects", "-q", stdin=self._git("pack-objects", "--revs", "--stdout", stdin=wanted.encode())
        )
        branch = f"symrepl-patch-{commit[:8]}"
        if not git(folder, "for-each-ref", f"--contains={commit}", f"refs/heads/{branch}"):
            # The empty old value makes git refuse a branch that exists.
            git(folder, "update-ref", f"refs/heads/{branch}", commit, "", env=OWN_IDENTITY)
        return branch

    def _git(self, *arguments: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
        return git(self.repository.folder, *arguments, stdin=stdin, env=self._env | dict(env or {}))
