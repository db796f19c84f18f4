"""The project's files as they were at a bundle's commit."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from symrepl._base.errors import SymreplError
from symrepl._bundle.reader import Bundle
from symrepl._engine.plan import Checkout
from symrepl._engine.record.setting import COMMIT_VARIABLE
from symrepl._project.git import git_line, git_names
from symrepl._project.scratch import check_out, scratch_folder
from symrepl._runner.program.import_redirect import shadow


def full_commit(name: str) -> str | None:
    """None where this repository does not have it. The name comes from a bundle, so it must not pass for an option."""
    if not re.fullmatch(r"\w[\w./+-]*", name):
        return None
    return git_line(Path(), "rev-parse", "--verify", "--quiet", f"{name}^{{commit}}")


def changed_files(commit: str) -> list[str]:
    return git_names(Path(), "diff", "--name-only", "-z", commit, "--")


@contextlib.contextmanager
def recorded_code(bundle: Bundle) -> Iterator[Checkout]:
    recorded, repository = bundle.header.setting.commit, git_line(Path(), "rev-parse", "--show-toplevel")
    if recorded is None:
        raise SymreplError(
            f"{bundle.path} names no commit, as it was recorded outside a git repository. Check out that code "
            f"yourself; for later runs, set {COMMIT_VARIABLE} where you record."
        )
    if repository is None:
        raise SymreplError(f"--recorded-code needs git and the project's repository, and {Path.cwd()} is in none.")
    if (commit := full_commit(recorded)) is None:
        raise SymreplError(
            f"{bundle.path} was recorded at the commit {recorded}, which is not in this repository. Fetch it "
            "(`git fetch`, with --unshallow in a shallow clone), or leave --recorded-code out to run today's code."
        )
    with code_at(commit) as checkout:
        yield checkout


@contextlib.contextmanager
def code_at(commit: str) -> Iterator[Checkout]:
    """Written through an index of its own, so the repository is not touched and none of its hooks runs."""
    with scratch_folder() as scratch:
        root = Path(git_line(Path(), "rev-parse", "--show-toplevel") or "").resolve()
        copy = check_out(root, commit, scratch / root.name)
        folder = Path.cwd().relative_to(root)
        if not (copy / folder).is_dir():
            raise SymreplError(f"The commit {commit[:12]} has no folder {folder}. Run this from the program's folder.")
        for place in (folder, *folder.parents):  # A fork takes its secrets from there.
            if (root / place / ".env").is_file() and not os.path.lexists(copy / place / ".env"):
                (copy / place / ".env").symlink_to(root / place / ".env")
        yield Checkout(repository=str(root), copy=str(copy), commit=commit)


def move_into(checkout: Checkout) -> None:
    """For good: this process imports nothing more from the repository itself."""
    folder = Path.cwd().relative_to(checkout.repository)
    os.chdir(checkout.copy)
    shadow(Path(checkout.repository), ())
    os.chdir(folder)
    os.environ[COMMIT_VARIABLE] = checkout.commit
