"""The user's git repository, read through plumbing. Its checkout, index, hooks and branches are never used or changed.

Trees and commits that are being tried go into a store of their own. Only `publish` writes to the repository.
"""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from symrepl._base.errors import SymreplError

_SETTINGS = (
    f"core.hooksPath={os.devnull}",
    "core.fsmonitor=false",
    "core.splitIndex=false",
    "core.sparseCheckout=false",
    "core.quotePath=false",
    "core.safecrlf=false",
)
_LOCATING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")
_IDENTITY = {"NAME": "symrepl", "EMAIL": "symrepl@localhost"}
OWN_IDENTITY = {f"GIT_{role}_{part}": value for role in ("AUTHOR", "COMMITTER") for part, value in _IDENTITY.items()}
BRANCH = "symrepl-patch"


class GitError(SymreplError):
    pass


def environment() -> dict[str, str]:
    """Without what would point git at another repository, as it does inside a hook."""
    return {name: value for name, value in os.environ.items() if name not in _LOCATING}


def git(folder: Path, *arguments: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
    if shutil.which("git") is None:
        raise SymreplError("patch needs git, which is not on the PATH. Install it.")
    command = ["git", "--no-optional-locks", *(word for setting in _SETTINGS for word in ("-c", setting)), *arguments]
    ran = subprocess.run(command, cwd=folder, input=stdin, capture_output=True, env=environment() | dict(env or {}))
    if ran.returncode:
        raise GitError(f"git {arguments[0]} failed in {folder}: {ran.stderr.decode(errors='replace').strip()}")
    return ran.stdout


def _line(output: bytes) -> str:
    return os.fsdecode(output).rstrip("\r\n")


def _paths(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


@dataclass(frozen=True)
class Repository:
    folder: Path
    """Where the program is: the repository's top, or a folder in it."""
    prefix: str
    """From the top to `folder`."""
    git_folder: Path
    head: str

    @classmethod
    def at(cls, folder: Path) -> "Repository":
        if not folder.is_dir():
            raise SymreplError(f"{folder} is not a folder. REPO is the folder from which the program runs.")
        start = "Run `git init`, `git add .` and `git commit` there first."
        try:
            git(folder, "rev-parse", "--show-toplevel")
        except GitError as error:
            if "dubious" in str(error):
                raise
            raise SymreplError(f"{folder} is not in a git repository, and patch leaves a branch. {start}") from None
        prefix = _line(git(folder, "rev-parse", "--show-prefix"))
        try:
            head = _line(git(folder, "rev-parse", "--verify", "HEAD"))
            git(folder, "rev-parse", "--verify", f"HEAD:{prefix}")
        except GitError:
            raise SymreplError(f"Nothing in {folder} is committed to git. {start}") from None
        return cls(folder.resolve(), prefix, Path(_line(git(folder, "rev-parse", "--absolute-git-dir"))), head)

    def changed(self) -> list[str]:
        """Tracked files in the folder that differ from the commit."""
        listed = git(self.folder, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=no", "--", ".")
        return [entry[3:].removeprefix(self.prefix) for entry in _paths(listed)]

    def untracked(self) -> list[str]:
        return _paths(git(self.folder, "ls-files", "-z", "--others", "--exclude-standard"))


class Store:
    """Versions of the repository, each named by the id of its tree or commit."""

    def __init__(self, repository: Repository, objects: Path) -> None:
        self.repository = repository
        theirs = repository.folder / _line(git(repository.folder, "rev-parse", "--git-path", "objects"))
        (objects / "info").mkdir(parents=True, exist_ok=True)
        (objects / "info" / "alternates").write_bytes(os.fsencode(theirs.resolve()) + b"\n")
        self._env = {"GIT_OBJECT_DIRECTORY": str(objects)}

    def tree_of(self, commit: str) -> str:
        return _line(self._git("rev-parse", f"{commit}^{{tree}}"))

    def export(self, tree: str, top: Path) -> Path:
        """Plain files, with no link to the repository. Returns the program's folder among them."""
        top.mkdir(parents=True)
        self._with_index(tree, top, ("checkout-index", "--all"))
        return top / self.repository.prefix

    def snapshot(self, tree: str, top: Path) -> str:
        """The tree of an export that has been edited since. What git ignores is left out."""
        return _line(self._with_index(tree, top, ("add", "--all"), ("write-tree",)))

    def diff(self, old: str, new: str) -> str:
        return self._git("diff-tree", "-r", "--patch", "--relative", old, new).decode(errors="replace")

    def changed(self, old: str, new: str) -> list[str]:
        """Relative to the program's folder."""
        return _paths(self._git("diff-tree", "-r", "-z", "--name-only", "--relative", old, new))

    def commit(self, tree: str, parent: str, message: str) -> str:
        try:
            for role in ("AUTHOR", "COMMITTER"):
                self._git("-c", "user.useConfigOnly=true", "var", f"GIT_{role}_IDENT")
            identity = {}
        except GitError:
            identity = OWN_IDENTITY
        text = message.replace("\0", "").encode(errors="replace")
        return _line(self._git("commit-tree", "--no-gpg-sign", "-p", parent, tree, stdin=text, env=identity))

    def publish(self, commit: str) -> str:
        """Copy the commits into the repository under a new branch, and return its name."""
        folder, wanted = self.repository.folder, f"{commit}\n^{self.repository.head}\n"
        pack = self._git("pack-objects", "--revs", "--stdout", stdin=wanted.encode())
        git(folder, "unpack-objects", "-q", stdin=pack)
        branch = f"{BRANCH}-{commit[:8]}"
        if not git(folder, "for-each-ref", f"--contains={commit}", f"refs/heads/{branch}"):
            # The empty old value makes git refuse a branch that exists.
            git(folder, "update-ref", f"refs/heads/{branch}", commit, "", env=OWN_IDENTITY)
        return branch

    def _git(self, *arguments: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
        return git(self.repository.folder, *arguments, stdin=stdin, env=self._env | dict(env or {}))

    def _with_index(self, tree: str, top: Path, *commands: tuple[str, ...]) -> bytes:
        with tempfile.TemporaryDirectory(dir=top.parent) as scratch:
            places = {"GIT_DIR": self.repository.git_folder, "GIT_WORK_TREE": top, "GIT_INDEX_FILE": Path(scratch, "i")}
            env = self._env | {name: str(place) for name, place in places.items()}
            return [git(top, *command, env=env) for command in (("read-tree", tree), *commands)][-1]
