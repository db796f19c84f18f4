"""Any command as the analyst, such as a coding agent's: the prompt on stdin, the reply on stdout."""

import os
from pathlib import Path

from symrepl._analyst.provider import TIMEOUT, Prompt, Reply, UnreachableError
from symrepl._base.errors import SymreplError
from symrepl._engine.record.decorators import tool
from symrepl._project.shell import run_shell
from symrepl._trace import Json, Usage

_NOT_FOUND = (126, 127)


class Client:
    """A shell command that is started afresh for each question."""

    def __init__(self, command: str) -> None:
        self._command = command

    def reply(self, prompt: Prompt, schema: Json, most_tokens: int) -> Reply:
        return Reply(analyst_command(self._command, prompt.with_schema(schema).as_text()), Usage())

    def close(self) -> None:
        pass


# As a tool it is frozen in a replay and held back in a fork, so no bundle can start a command that it names.
@tool(effect="irreversible")
def analyst_command(command: str, prompt: str) -> str:
    ended = run_shell(command, Path.cwd(), TIMEOUT, os.environ, prompt)
    if ended.status == 0:
        return ended.output
    said = f": {words.rstrip('.')}" if (words := ended.last_words(3)) else ""
    if ended.status in _NOT_FOUND:
        raise UnreachableError(f"Cannot start the analyst's command{said}. Check what follows `command:`.")
    ending = f"was stopped after {TIMEOUT:g} s" if ended.status is None else f"exited with {ended.status}"
    raise SymreplError(f"The analyst's command {ending}{said}. It must read stdin, print its reply and exit with 0.")
