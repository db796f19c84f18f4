"""Reasons to reject an edit that can be read off its text, such as the tasks' answers standing in it."""

import ast
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from symrepl._engine.record.expected import gives, leaves
from symrepl._formats.tasks import Task
from symrepl._patcher.outline import Outline
from symrepl._patcher.results import RejectedError
from symrepl._trace import Json, as_text

_TESTS = ("tests", "test", "test_*.py", "*_test.py", "conftest.py")
_PROTECTED = (
    *("pyproject.toml", "setup.cfg", "pytest.ini", "tox.ini", "noxfile.py", "Makefile"),
    *(".git*", ".circleci", ".env*", "sitecustomize.py", "usercustomize.py", "*.pth"),
    *("symrepl", "symrepl.py", "symrepl_adapters", "*.symrepl", "pytest.py"),
)
_MAX_DIFF = 200_000
_FILE_HEADER = re.compile(r'(?:--- "?a/|\+\+\+ "?b/|(?:---|\+\+\+) /dev/null)')
_WORD = re.compile(r"[^\W_]+(?:(?<=\d)\.\d+)?")
_ESCAPE = re.compile(r"\\[nt]")
_NUMBERING = re.compile(r"(^[\s\"']*|\\n)\d[.)] ")
_ANSWER_KEY = re.compile(r" (expected|gold|ground truth|solution) ")
_QUESTION_WORDS = 3
_TOO_MANY = {"sure": 1, "beside a word": 3, "after its input": 3, "listed": 4}
"""How many tasks may show each sign before it is no longer chance."""


def is_test(path: Path) -> bool:
    return _matches(path, _TESTS)


def _matches(path: Path, patterns: Iterable[str]) -> bool:
    """A pattern may name the file or a folder above it, by its name or by its path."""
    names = {*path.parts, *(place.as_posix() for place in (path, *path.parents[:-1]))}
    return any(fnmatchcase(name, Path(pattern).as_posix()) for name in names for pattern in patterns)


def guard_paths(paths: Iterable[Path], withheld: Collection[Path], protect: Iterable[str]) -> None:
    for path in paths:
        if path in withheld:
            raise RejectedError(f"it touches {path}, which holds tasks or their answers")
        if is_test(path):
            raise RejectedError(f"it touches the tests, in {path}")
        if _matches(path, (*_PROTECTED, *protect)):
            raise RejectedError(f"it touches {path}, which is protected")


def guard_text(diff: str, answers: "Answers", withheld: Collection[Path]) -> None:
    if len(diff) > _MAX_DIFF:
        raise RejectedError(f"its diff has over {_MAX_DIFF:,} characters, which nobody would review")
    lines = [line for line in diff.split("\n") if not _FILE_HEADER.match(line)]
    if any(line.startswith("Binary files") for line in lines):
        raise RejectedError("it changes a binary file, which cannot be reviewed")
    added, removed = ([line[1:] for line in lines if line.startswith(sign)] for sign in "+-")
    if count := answers.pasted(added, removed):
        raise RejectedError(f"it pastes in tasks or their answers ({count} found); a fix must hold for other tasks too")
    for name in {path.name for path in withheld if path.suffix not in ("", ".md")}:
        if "\n".join(added).count(name) > "\n".join(removed).count(name):
            raise RejectedError(f"it refers to {name}, which holds tasks or their answers")


def guard_code(original: Outline, edited: Outline, changed: Collection[Path]) -> None:
    if mistakes := sorted(edited.syntax_errors - original.syntax_errors):
        raise RejectedError(f"it does not import: {mistakes[0]}")
    if _text(original.check and [original.check[1]]) != _text(edited.check and [edited.check[1]]):
        raise RejectedError("it touches the check: `check=` is no longer what it was")
    for (file, name), statements in original.check_code.items():
        if _text(statements) != _text(edited.check_code.get((file, name))):
            raise RejectedError(f"it touches the check: it changes or uses {name} of {file}")
        if file in changed and file not in original.program_files:
            raise RejectedError(f"it touches the check, in {file}")
    for name, effect in original.effects.items():
        if edited.effects.get(name, effect) != effect:
            raise RejectedError(f"it changes the declared effect of {name}, and with that what may run for real")


def _text(nodes: Iterable[ast.AST] | None) -> list[str]:
    return [ast.dump(node) for node in nodes or ()]


def _words(text: str) -> str:
    """With a space on each side of every word, so that `in` finds whole words."""
    return f" {' '.join(_WORD.findall(_ESCAPE.sub(' ', text).casefold()))} "


def _values(value: Json) -> Iterator[str]:
    return map(as_text, leaves(value))


def _is_peculiar(words: str) -> bool:
    """An id, a long number or a phrase: nothing that a general fix would hold by chance."""
    parts, letters = words.split(), words.replace(" ", "")
    is_round = letters.isdigit() and (len(letters.rstrip("0")) < 3 or int(letters[:9]).bit_count() == 1)
    return len(parts) >= 4 or (len(letters) >= 4 and any(map(str.isdigit, letters)) and not is_round)


@dataclass(frozen=True)
class _Known:
    """The words by which one task and its answer can be recognised."""

    id: str
    question: str | None
    """The input's longest text that few tasks share, if it is long enough to be recognised."""
    keys: frozenset[str]
    """Words of the input that few tasks share."""
    row: str
    """The input and then the answer, as in a table."""
    answer: str | None
    is_label: bool
    """Many tasks have this answer, so naming it gives none away."""


class Answers:
    """A finder of the tasks' answers: in a file that a proposer must not read, or in an edit that pastes them."""

    def __init__(self, tasks: Sequence[Task]) -> None:
        inputs = [{_words(text) for text in _values(task.input)} for task in tasks]
        words = [set("".join(texts).split()) for texts in inputs]
        answers = [_words(" ".join(_values(task.expected))) for task in tasks]
        uses, answer_uses = Counter(itertools.chain(*inputs, *words)), Counter(answers)
        few = max(2, len(tasks) // 10)
        is_sorting = len(answer_uses) <= len(tasks) / 2
        self._known = []
        for task, texts, own, answer in zip(tasks, inputs, words, answers, strict=True):
            questions = [text for text in texts if uses[text] <= few and len(text.split()) >= _QUESTION_WORDS]
            self._known.append(
                _Known(
                    id=task.id,
                    question=max(sorted(questions), key=len, default=None),
                    keys=frozenset(f" {word} " for word in own if uses[word] <= few and f" {word} " not in answer),
                    row=_words(" ".join([*_values(task.input), answer])),
                    answer=answer if answer.strip() else None,
                    is_label=answer_uses[answer] > 2 or (is_sorting and not _is_peculiar(answer)),
                )
            )

    def given_away_by(self, text: str, is_program: bool = False) -> set[str]:
        """The ids of the tasks that stand in the text with their answers, as in a copy of them, a log or a test."""
        words = _words(text)
        answered = [known for known in self._known if known.answer and known.answer in words]
        named = {known.id for known in answered if not known.id.isdigit() and _words(known.id) in words}
        asked = {known.id for known in answered if known.question and known.question in words}
        # Ids may also be the keys of the program's own data.
        is_answer_key = not is_program and len(named) > len(self._known) / 2 and _ANSWER_KEY.search(words)
        return asked | named if is_answer_key else asked

    def pasted(self, added: Sequence[str], removed: Sequence[str]) -> int:
        """For how many tasks an edit's new lines are written. What its old lines held was only moved."""
        new, old = self._signs(added), self._signs(removed)
        counts = {sign: len(new[sign] - old[sign]) for sign in _TOO_MANY}
        return max((count for sign, count in counts.items() if count >= _TOO_MANY[sign]), default=0)

    def _signs(self, lines: Sequence[str]) -> dict[str, set[str]]:
        lines = [_NUMBERING.sub(" ", line) for line in lines]
        whole = _words("\n".join(lines))
        pairs = [_words(f"{line}\n{following}") for line, following in itertools.pairwise([*lines, ""])]
        signs = defaultdict[str, set[str]](set)
        for known in self._known:
            answer = known.answer if known.answer and known.answer in whole else None
            keys = [key for key in known.keys if key in whole]
            beside = [key for pair in pairs if answer in pair for key in keys if key in pair] if answer else []
            own_answer = None if known.is_label else answer
            asked = known.question and known.question in whole and (answer or _is_peculiar(known.question))
            if asked or any(map(_is_peculiar, beside)) or (own_answer and _is_peculiar(own_answer)):
                signs["sure"].add(known.id)
            if any(len(key.strip()) > 1 for key in beside) and answer:
                signs["beside a word"].add(answer)
            if answer and known.row in whole:
                signs["after its input"].add(known.id)
            if any(map(_is_peculiar, keys)) or (own_answer and not _is_everyday(own_answer)):
                signs["listed"].add(known.id)
        return signs


def hedges(result: Json, task: Task, tasks: Sequence[Task]) -> bool:
    """Whether a result also gives most of the other tasks' answers, as a list of all candidates does."""
    answers = {as_text(each.expected): each.expected for each in tasks if each.expected is not None}
    others = [each for each in answers.values() if not gives(task.expected, each) and not gives(task.input, each)]
    return sum(gives(result, answer) for answer in others) > len(others) / 2


def _is_everyday(answer: str) -> bool:
    """A number that code and numbered instructions are full of."""
    number = answer.strip()
    return number.isdigit() and len(number) < 5 and (int(number) <= 10 or int(number) % 10 == 0)
