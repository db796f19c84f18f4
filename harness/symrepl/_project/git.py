"""The one way to run git. It runs none of a repository's hooks, and takes no lock on its index."""

import os
import subprocess
from collections.abc import Mapping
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


class GitError(SymreplError):
    """A git command that failed, with what git said."""


class GitMissingError(GitError):
    """There is no git to run."""


def git(
    folder: Path,
    *arguments: str,
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    timeout: float | None = None,
) -> bytes:
    """What the command prints, when run in `folder`. `env` adds to the variables."""
    command = ["git", "--no-optional-locks", *(word for setting in _SETTINGS for word in ("-c", setting)), *arguments]
    variables = git_environment() | dict(env or {})
    try:
        ran = subprocess.run(command, cwd=folder, input=stdin, capture_output=True, env=variables, timeout=timeout)
    except (OSError, subprocess.TimeoutExpired) as error:
        if isinstance(error, FileNotFoundError) and error.filename == "git":
            raise GitMissingError("This needs git, which is not on the PATH. Install it.") from None
        raise GitError(f"git {arguments[0]} could not run in {folder}: {error}") from None
    if ran.returncode:
        raise GitError(f"git {arguments[0]} failed in {folder}: {ran.stderr.decode(errors='replace').strip()}")
    return ran.stdout


def git_line(folder: Path, *arguments: str, timeout: float | None = None) -> str | None:
    """The line that a query prints. None where it fails, as it does without git or a repository."""
    try:
        return os.fsdecode(git(folder, *arguments, timeout=timeout)).rstrip("\r\n")
    except GitError:
        return None


def git_names(folder: Path, *arguments: str) -> list[str]:
    """The names that a query with `-z` lists. Empty where it fails."""
    return (git_line(folder, *arguments) or "").split("\0")[:-1]


def git_files(folder: Path, *options: str) -> list[Path]:
    """What `git ls-files` lists there: by default, the tracked files."""
    return [folder / name for name in git_names(folder, "ls-files", "-z", *options)]


def git_environment() -> dict[str, str]:
    """This process's variables, without what would point git at another repository, as it does inside a hook."""
    return {name: value for name, value in os.environ.items() if name not in _LOCATING}
