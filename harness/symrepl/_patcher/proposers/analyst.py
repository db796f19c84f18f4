"""The analyst, with tools to read, search and edit the checkout and nothing else."""

import itertools
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from symrepl._analyst import Analyst, Listener, Model, NoAnswerError, Prompt, Shape
from symrepl._analyst.journal import Journal
from symrepl._analyst.prompts import Templates, fenced
from symrepl._patcher.brief import Brief
from symrepl._patcher.budget import SPENT, Budget
from symrepl._patcher.results import RejectedError, StoppedError
from symrepl._patcher.withholding import files_under

_MAX_TURNS = 40
_MAX_MATCHES = 40
_MAX_LISTED = 300
_templates = Templates("symrepl._patcher")


class Action(Shape):
    thought: str
    tool: Literal["read", "search", "edit", "done"]
    path: str
    line: int
    text: str
    new_text: str


class _ToolError(Exception):
    pass


@dataclass(frozen=True)
class AnalystProposer:
    model: Model

    @property
    def name(self) -> str:
        return str(self.model)

    def propose(self, brief: Brief, checkout: Path, budget: Budget) -> str | None:
        journal, room = Journal(brief.file.parent, brief.file.name), self.model.room
        files = _Files(checkout, room // 6)
        material = (brief.within(room // 3), fenced("given", files.listing()))
        prompt = Prompt(_templates.render("analyst", turns=_MAX_TURNS), material, ("Take your first action.",))
        listener = Listener(on_call=budget.spend, on_answer=journal.add)
        with Analyst(self.model, budget.left, journal.read(), listener) as analyst:
            for _ in range(_MAX_TURNS):
                try:
                    action = analyst.ask(prompt, Action, lambda action: action)
                except NoAnswerError as error:
                    if str(error).startswith("The budget"):
                        raise StoppedError(SPENT) from None
                    raise RejectedError(f"the proposer failed: {str(error).partition(' Try a')[0]}") from None
                if action.tool == "done":
                    return action.text
                prompt = prompt.then(action.model_dump_json(), fenced("result", files.act(action)))
                while prompt.size > room and len(prompt.turns) > 3:
                    prompt = replace(prompt, turns=prompt.turns[:1] + prompt.turns[3:])
        return None


@dataclass(frozen=True)
class _Files:
    folder: Path
    room: int
    """Characters for one result."""

    def listing(self) -> str:
        paths = sorted(files_under(self.folder), key=lambda path: (len(path.parts), path))
        return "\n".join(path.as_posix() for path in paths[:_MAX_LISTED])[: self.room]

    def act(self, action: Action) -> str:
        try:
            return {"read": self._read, "search": self._search, "edit": self._edit}[action.tool](action)
        except _ToolError as error:
            return f"Error: {error}."
        except OSError as error:
            return f"Error: {error.strerror}."
        except ValueError:
            return "Error: that is no UTF-8 text file."

    def _file(self, path: str) -> Path:
        file = (self.folder / path).resolve()
        if not file.is_relative_to(self.folder) or ".git" in file.relative_to(self.folder).parts:
            raise _ToolError("that path is outside the checkout")
        return file

    def _read(self, action: Action) -> str:
        first = max(1, action.line)
        rest = "\n".join(self._file(action.path).read_text("utf-8").split("\n")[first - 1 :])
        if len(rest) <= self.room:
            return rest
        return f"{rest[: self.room]}\n(Cut. Read on from line {first + max(1, rest[: self.room].count(chr(10)))}.)"

    def _search(self, action: Action) -> str:
        files = (path for path in sorted(files_under(self.folder)) if not (self.folder / path).is_symlink())
        matches = (
            f"{path.as_posix()}:{number}: {line.strip()[:200]}"
            for path in files
            for number, line in enumerate((self.folder / path).read_text("utf-8", "replace").split("\n"), 1)
            if action.text.casefold() in line.casefold()
        )
        return "\n".join(itertools.islice(matches, _MAX_MATCHES))[: self.room] or "No line holds that text."

    def _edit(self, action: Action) -> str:
        file = self._file(action.path)
        content = file.read_bytes().decode() if file.exists() else ""
        ending = "\r\n" if "\r\n" in content else "\n"
        old, new = (text.replace("\r\n", "\n").replace("\n", ending) for text in (action.text, action.new_text))
        if content.count(old) != 1:
            raise _ToolError(f"`text` must stand in the file once, and stands there {content.count(old)} times")
        edited = content.replace(old, new).encode()
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(edited)
        return "Edited."
