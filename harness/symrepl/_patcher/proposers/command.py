"""Any command, such as a coding agent."""

from dataclasses import dataclass
from pathlib import Path

from symrepl._base.errors import SymreplError
from symrepl._patcher.brief import Brief
from symrepl._patcher.budget import Budget
from symrepl._patcher.repository import environment
from symrepl._patcher.results import RejectedError
from symrepl._project.shell import run_shell

_NOT_FOUND = (126, 127)
_LEAD_BACK = ("OLDPWD", "SYMREPL_DIR")
"""Variables that would show the way to the user's checkout, and so to the answers."""


@dataclass(frozen=True)
class CommandProposer:
    name: str
    """The command, for a shell."""
    timeout: float

    def propose(self, brief: Brief, checkout: Path, budget: Budget) -> str | None:
        env = {name: value for name, value in environment().items() if name not in _LEAD_BACK}
        ended = run_shell(self.name, checkout, self.timeout, env | {"PWD": str(checkout)}, brief.text)
        if ended.status is None:
            raise RejectedError(f"the proposer was stopped after {self.timeout:g} s, the limit of --proposer-timeout")
        said = f": {words}" if (words := ended.last_words(3)) else ""
        if ended.status in _NOT_FOUND:
            raise SymreplError(
                f"Cannot start the proposer{said}. It runs in a scratch checkout, so give a script that is not "
                "committed by its full path."
            )
        if ended.status:
            raise RejectedError(f"the proposer failed with exit status {ended.status}{said}")
        titles = [line.removeprefix("Title:") for line in ended.output.splitlines() if line.startswith("Title:")]
        return titles[-1] if titles else None
