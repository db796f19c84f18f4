"""What turns a brief into an edit: a command, the analyst, or the verified hints alone."""

import contextlib
import itertools
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Protocol, TypeVar

from symrepl._analyst import Analyst, Listener, Model, NoAnswerError, Prompt, Shape
from symrepl._analyst.analyst import ATTEMPTS
from symrepl._analyst.journal import Journal
from symrepl._analyst.prompts import Templates, fenced
from symrepl._base.errors import SymreplError
from symrepl._base.text import shorten
from symrepl._fork.arms import Budget
from symrepl._patcher.brief import Brief
from symrepl._patcher.results import SPENT, RejectedError, StoppedError
from symrepl._patcher.workspace import files_under
from symrepl._project.git import git, git_environment
from symrepl._project.shell import run_shell
from symrepl._project.sources import Sources, add_sentence
from symrepl._store.runs import load

_MAX_TITLE = 72
_NOT_FOUND = (126, 127)
_LEAD_BACK = ("OLDPWD", "SYMREPL_DIR")
"""Variables that would show the way to the user's checkout, and so to the answers."""
_MAX_TURNS = 40
_MAX_MISSES = 3
"""Failed actions in a row, after which a model is taken to be unable to work the tools."""
_MAX_MATCHES = 40
_MAX_LISTED = 300
_templates = Templates("symrepl._patcher")
AnyShape = TypeVar("AnyShape", bound=Shape)


class NothingLeftError(Exception):
    """Why the proposer has no edit to offer, now or in a later round."""


class Proposer(Protocol):
    """Whoever writes the edits."""

    @property
    def name(self) -> str: ...

    def propose(self, brief: Brief, checkout: Path, budget: Budget) -> str | None:
        """Edit files in the checkout, and return a title for the edit if there is one.

        Raises `RejectedError` where this attempt failed, and `NothingLeftError` where none would do better.
        """


def title_of(text: str) -> str:
    """One line that is fit to be a commit's subject."""
    return shorten(" ".join("".join(letter if letter.isprintable() else " " for letter in text).split()), _MAX_TITLE)


@dataclass(frozen=True)
class CommandProposer:
    """Any shell command, such as a coding agent. Its `name` is the command."""

    name: str
    timeout: float

    def require_program(self, repo: Path) -> None:
        """Before any run is paid for. Only a plain first word is looked up: the rest is the shell's business."""
        if (word := re.match(r"\s*([\w./-]+)(\s|$)", self.name)) is None:
            return
        if run_shell(f"command -v {word[1]}", repo, self.timeout, os.environ).status:
            raise SymreplError(f"Cannot start the proposer: there is no program {word[1]}. Check its name and PATH.")

    def propose(self, brief: Brief, checkout: Path, budget: Budget) -> str | None:
        env = {name: value for name, value in git_environment().items() if name not in _LEAD_BACK}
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


class VerifiedProposer:
    """With no model: it writes a verified hint, or an edit of the context, into the file where that text stands."""

    name = "verified hints"

    def propose(self, brief: Brief, checkout: Path, budget: Budget) -> str | None:
        if title := _apply_first(_offers(brief, Sources(checkout)), brief, checkout):
            return title
        raise NothingLeftError(
            "no verified hint or context edit is left to write into a file; for other edits, give --model or --proposer"
        )


def _apply_first(offers: Iterable[tuple[str, str]], brief: Brief, checkout: Path) -> str | None:
    tried = {title for earlier in brief.rejected for title in (earlier.title, earlier.first_title)}
    for title, diff in offers:
        if title not in tried:
            with contextlib.suppress(SymreplError):
                git(checkout, "apply", stdin=diff.encode())
                return title
    return None


def _offers(brief: Brief, sources: Sources) -> Iterator[tuple[str, str]]:
    """Each edit's title and diff. The title is the one that its round will have, so that none is offered twice."""
    for hint in brief.evidence.hints:
        yield from _places(hint.guidance, hint.texts, sources)
    for change in brief.evidence.context:
        if change.diff:
            yield title_of(f"Mend {change.path} as run {change.runs[0][-8:]} calls for"), change.diff


def _places(guidance: str, prompts: Iterable[str], sources: Sources) -> Iterator[tuple[str, str]]:
    for text in prompts:
        if guidance not in text and (found := sources.locate(text)):
            location = found[0]
            with contextlib.suppress(SymreplError):  # It cannot be put there safely.
                edit = add_sentence(sources.files[location.path], location.start, location.end, guidance)
                yield title_of(f"In {location.path}:{location.first_line}, add: {guidance}"), edit.diff


class Action(Shape):
    """One step of the analyst in the checkout."""

    thought: str
    tool: Literal["read", "search", "edit", "done"]
    path: str
    line: int
    text: str
    new_text: str


class Instructions(Shape):
    """What a model that cannot edit files would add to the system prompt."""

    cause: str
    instructions: str


class _ToolError(Exception):
    """What the analyst is told of an action that failed."""


@dataclass(frozen=True)
class AnalystProposer:
    """The analyst, with tools to read, search and edit the checkout and nothing else."""

    model: Model

    @property
    def name(self) -> str:
        return str(self.model)

    def propose(self, brief: Brief, checkout: Path, budget: Budget) -> str | None:
        model = self.model.for_runs(map(load, brief.bundles))
        journal = Journal(brief.file.parent, brief.file.name)
        listener = Listener(on_call=budget.spend, on_answer=journal.add)
        with Analyst(model, budget.left, journal.read(), listener) as analyst:
            title = _edit_files(analyst, brief, checkout, model.room)
            if title is None and not git(checkout, "status", "--porcelain"):
                return _add_instructions(analyst, brief, checkout, model.room)
            return title


def _edit_files(analyst: Analyst, brief: Brief, checkout: Path, room: int) -> str | None:
    """Returns the edit's title, or None where the analyst never hands one in."""
    files, misses = _Files(checkout, room // 6), 0
    material = (brief.within(room // 3), fenced("given", files.listing()))
    prompt = Prompt(_templates.render("analyst", turns=_MAX_TURNS), material, ("Take your first action.",))
    for _ in range(_MAX_TURNS):
        if (action := _ask(analyst, prompt, Action)).tool == "done":
            return action.text
        try:
            result, misses = files.act(action), 0
        except _ToolError as error:
            result, misses = f"Error: {error}.", misses + 1
        if misses == _MAX_MISSES:
            break
        prompt = prompt.then(action.model_dump_json(), fenced("result", result))
        while prompt.size > room and len(prompt.turns) > 3:
            prompt = replace(prompt, turns=prompt.turns[:1] + prompt.turns[3:])
    return None


def _add_instructions(analyst: Analyst, brief: Brief, checkout: Path, room: int) -> str | None:
    """The analyst only writes the sentences, and symrepl finds their place."""
    messages = (message for file in brief.bundles for step in load(file).steps for message in step.new_messages)
    prompts = [text for text, _ in Counter(each.text for each in messages if each.role == "system").most_common(1)]
    if not prompts:
        raise RejectedError("the proposer could not edit a file, and the runs have no system prompt to add to")
    material = (brief.within(room // 2), fenced("given", prompts[0][: room // 4]))
    prompt = Prompt(_templates.render("instructions"), material, ("What should be added to this prompt?",))
    added = _ask(analyst, prompt, Instructions).instructions.strip()
    return _apply_first(_places(added, prompts, Sources(checkout)), brief, checkout)


def _ask(analyst: Analyst, prompt: Prompt, shape: type[AnyShape]) -> AnyShape:
    calls = analyst.spent.calls
    try:
        return analyst.ask(prompt, shape, lambda reply: reply)
    except NoAnswerError as error:
        if analyst.spent.calls - calls < ATTEMPTS:  # The budget allowed no further attempt.
            raise StoppedError(SPENT) from None
        raise RejectedError(f"the proposer failed: {error}") from None


def revisions_of(proposer: Proposer, wanted: int) -> int:
    """Hints alone learn nothing from how an edit ran."""
    return 0 if isinstance(proposer, VerifiedProposer) else wanted


def propose(proposer: Proposer, brief: Brief, checkout: Path, budget: Budget) -> tuple[str, str | None]:
    """Who made the edit, and its title.

    An analyst's verified hints go in first, as they are: a small model can write a hint, and seldom edit a file.
    """
    if not isinstance(proposer, AnalystProposer):
        return proposer.name, proposer.propose(brief, checkout, budget)
    if brief.revising is None and len(brief.rejected) % 2 == 0:  # After a rejection the other way has its turn.
        with contextlib.suppress(NothingLeftError):
            hints = replace(brief, evidence=replace(brief.evidence, context=()))
            return propose(VerifiedProposer(), hints, checkout, budget)
    return str(proposer.model.for_runs(map(load, brief.bundles))), proposer.propose(brief, checkout, budget)


@dataclass(frozen=True)
class _Files:
    """The checkout, as the analyst's tools reach it."""

    folder: Path
    room: int
    """Characters for one result."""

    def listing(self) -> str:
        paths = sorted(files_under(self.folder), key=lambda path: (len(path.parts), path))
        return "\n".join(path.as_posix() for path in paths[:_MAX_LISTED])[: self.room]

    def act(self, action: Action) -> str:
        try:
            return {"read": self._read, "search": self._search, "edit": self._edit}[action.tool](action)
        except OSError as error:
            raise _ToolError(error.strerror) from None
        except ValueError:
            raise _ToolError("that is no UTF-8 text file") from None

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
