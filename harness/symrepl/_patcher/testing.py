"""The repository's own test command."""

import os
from collections.abc import Mapping

from symrepl._base.errors import SymreplError
from symrepl._patcher.guards import is_test
from symrepl._patcher.ledger import Ledger
from symrepl._patcher.repository import environment
from symrepl._patcher.results import Options, RejectedError
from symrepl._patcher.workspace import Workspace
from symrepl._project.shell import Ended, run_shell
from symrepl._runner.remote.containers import run_command


class OwnTests:
    def __init__(self, workspace: Workspace, options: Options, env: Mapping[str, str], ledger: Ledger) -> None:
        self.command = workspace.test_command
        self._workspace = workspace
        self._options = options
        self._env = env
        self._ledger = ledger

    def try_original(self) -> str | None:
        """Tests that fail already can reject no edit. Returns a note where those that were found are dropped."""
        if not self.command or (ended := self._run(self._workspace.base)).status == 0:
            return None
        problem = f"`{self.command}` {_how(ended)} before any edit ({ended.last_words(1) or 'with no output'})"
        if self._options.test is not None:
            raise SymreplError(f"{problem}. Mend that, or give another --test.")
        self.command = ""
        return f"{problem}, so edits are not tested with it; name a command with --test"

    def require(self, tree: str) -> None:
        if self.command and (ended := self._run(tree)).status != 0:
            may_hold_answers = any(map(is_test, self._workspace.withheld.files))
            said = "" if may_hold_answers or not ended.last_words(3) else f": {ended.last_words(3)}"
            raise RejectedError(f"it breaks the repository's tests: the test command {_how(ended)}{said}")

    def _run(self, tree: str) -> Ended:
        if ended := self._ledger.get(f"tests/{tree}", Ended):
            return ended
        timeout = self._options.limits.timeout
        with self._workspace.copy(tree) as folder:
            if self._options.sandbox is not None:
                ended = Ended(**vars(run_command(self._options.sandbox, folder, self.command, timeout)))
            else:
                # First on the path, or an editable install would lead to the user's checkout.
                places = [str(folder), str(folder / "src"), *filter(None, [os.environ.get("PYTHONPATH")])]
                own = {"PYTHONPATH": os.pathsep.join(places), "SYMREPL_DIR": str(folder / ".symrepl" / "bundles")}
                ended = run_shell(self.command, folder, timeout, {**environment(), **self._env, **own})
        return self._ledger.put(f"tests/{tree}", ended) if ended.status == 0 else ended


def _how(ended: Ended) -> str:
    return "runs past --timeout" if ended.status is None else f"fails with exit status {ended.status}"
