"""Keeping answers out of hints: a hint that holds the answer proves nothing."""

import ast
import contextlib
import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

from symrepl._base.text import stem
from symrepl._bundle.records import Header
from symrepl._diagnose.symptoms.next_call import properties
from symrepl._diagnose.symptoms.text import words
from symrepl._diagnose.symptoms.values import supported_by, values
from symrepl._engine.record.expected import gives, leaves
from symrepl._trace import Json, Trace, as_text

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n+")
_WORD = re.compile(r"[^\W_]+")
_NAMED = re.compile(r"""(?<=[^\w])(?!I\b)[A-ZÀ-Þ]\w+|(?<=["“`'])[\w./-][^"”`'\n]*(?=["”`'](?!\w))""")
_STEP_NUMBER = re.compile(r"\bsteps? \d+", re.IGNORECASE)
_TELLS = re.compile(r"\b(?:answer|result) (?:is|should be|must be|was)\b(?! (?:not|wrong|incorrect|based))", re.I)
_UNITS = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
_NUMBERS = {word: number for number, word in enumerate([*_UNITS.split(), "seventeen", "eighteen", "nineteen"])}
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_NUMBERS |= {word: 10 * number for number, word in enumerate(_TENS, 2)}
_SCALES = {"hundred": 100, "thousand": 1000, "million": 10**6}
_PLAIN = """a after an and answer are argument as assert at be before but by call check did differ do does error expect
fail for format from got has if in instead is it its lack made miss must name need never not of on or order reply result
should so state than that the this to tool turn up use value was were with without wrong"""
"""What a check's reason may keep, beside the words of the tools. A word that is missing here is only hidden."""


class Guard:
    """What may be said of one failed run. `answers` are further values that may give the answer away."""

    def __init__(self, trace: Trace, expected: Json = None, answers: Iterable[Json] = ()) -> None:
        self._trace, self._tools = trace, {tool.name: tool for step in trace.steps for tool in step.tools}
        told = [message.text for step in trace.steps for message in step.new_messages if message.role == "system"]
        described = [f"{tool.name} {tool.description} {as_text(tool.parameters)}" for tool in self._tools.values()]
        self._given = "\n".join([trace.task, *told, *(step.agent or "" for step in trace.steps), *described])
        named = [f"{tool.name} {' '.join(properties(tool.parameters))}" for tool in self._tools.values()]
        self._plain = set(map(stem, _words(" ".join([_PLAIN, *named]))))
        self._plain |= _split_names(trace.reason or "", self._tools)
        self._plain |= set(words(" ".join(named)))
        self._answer = expected
        hidden = [word for word in _words(trace.reason or "") if stem(word) not in self._plain]
        hidden = [word for word in hidden if words(word) or word.isdigit() or len(word) == 2]
        self._secrets = {
            as_text(leaf) for leaf in leaves([expected, *answers, *hidden]) if isinstance(leaf, str | int | float)
        }

    @property
    def reason(self) -> str:
        """The check's reason, with a gap for each word that might be the answer."""

        def shown(word: re.Match[str]) -> str:
            is_plain = all(stem(each) in self._plain for each in _words(word[0]))
            return word[0] if is_plain and not _holds(word[0], self._answer) else "…"

        kept = _WORD.sub(shown, self._trace.reason or "")
        reason = "…" if any(_holds(kept, part) for part in leaves(self._answer)) else kept
        return re.sub(r"…[\W_]*…", "…", reason)

    def without_answers(self, text: str, step: int, template: bool = False) -> str:
        """The sentences that give nothing away. One that names a tool may pass on what the run had met by `step`.

        A `template` is filled from the run alone, so only the expected answer itself is looked for.
        """
        seen, secrets = self._seen(step), () if template else self._secrets

        def is_safe(sentence: str) -> bool:
            sentence = _STEP_NUMBER.sub("step", sentence)
            known = seen if any(name in sentence for name in self._tools) else self._given
            told = any(_holds(sentence, secret) and not _holds(known, secret) for secret in secrets)
            return not (told or _TELLS.search(sentence) or _holds(sentence, self._answer))

        return " ".join(filter(is_safe, _SENTENCE_END.split(text.strip()))).strip()

    def unshown(self, text: str, step: int) -> tuple[str, ...]:
        """The names, numbers and quoted values in `text` that neither the run up to `step` nor its tools show."""
        shown, text = f"{self._seen(step)}\n{self._trace.steps[step].text}", _STEP_NUMBER.sub("step", text)
        keys, known = supported_by(shown), set(_words(shown))
        names = [name for sentence in _SENTENCE_END.split(text) for name in _NAMED.findall(sentence)]
        found = [name for name in names if not known.issuperset(_words(name))]
        return tuple(dict.fromkeys([*found, *(value.text for value in values(text) if value.key not in keys)]))

    def _seen(self, step: int) -> str:
        heard = (str(message) for each in self._trace.steps[: step + 1] for message in each.new_messages)
        return "\n".join([self._given, *heard, *(each.text for each in self._trace.steps[:step])])


def check_literals(header: Header, check: str | None) -> Iterator[Json]:
    """The texts and numbers in the source of the check, as far as that stands in the project."""
    module, _, function = (check or header.entry.check or "").rpartition(":")
    file = module if module.endswith(".py") else f"{module.replace('.', '/')}.py" if module else header.entry.file
    with contextlib.suppress(OSError, SyntaxError, ValueError):
        tree = ast.parse(Path(file or "").read_bytes())
        given = [node.value for node in ast.walk(tree) if isinstance(node, ast.keyword) and node.arg == "check"]
        parts: list[ast.AST] = [ast.Name(function)] if function else [*given]
        defined: dict[str, ast.AST] = {each.name: each for each in tree.body if isinstance(each, ast.FunctionDef)}
        defined |= {ast.unparse(each.targets[0]): each.value for each in tree.body if isinstance(each, ast.Assign)}
        for node in (node for part in parts for node in ast.walk(part)):
            if isinstance(node, ast.Name) and node.id in defined:
                parts.append(defined.pop(node.id))
            elif isinstance(node, ast.Constant) and type(node.value) in (str, int, float):
                yield node.value


def _split_names(reason: str, names: Iterable[str]) -> set[str]:
    """The stems that begin a tool's word which the reason writes as two: "watch_list" for `add_to_watchlist`."""
    known, pairs = words(" ".join(names)), itertools.pairwise(_words(reason))
    return {stem(first) for first, second in pairs if len(first) > 3 and stem(first + second) in known}


def _holds(text: str, answer: Json) -> bool:
    """In any case, with or without accents, spaces and punctuation, and with a number in digits or in words."""
    if answer is None or isinstance(answer, dict | list):
        return answer is not None and gives(text, answer)
    wanted, said = "".join(_words(as_text(answer))), _words(text)
    joined, edges = "".join(said), {0, *itertools.accumulate(map(len, said))}
    spelled = any(joined.startswith(wanted, at) and at + len(wanted) in edges for at in edges)
    return (bool(wanted) and spelled) or gives(text, answer)


def _words(text: str) -> list[str]:
    plain = "".join(sign for sign in unicodedata.normalize("NFKD", text) if not unicodedata.combining(sign))
    found: list[str] = []
    total = None
    for word in _WORD.findall(plain.casefold()):
        if word in _NUMBERS or (word in _SCALES and total):
            if total is not None:
                found.pop()
            part = (total or 0) % _SCALES.get(word, 1)
            total = (total or 0) + (_NUMBERS[word] if word in _NUMBERS else part * (_SCALES[word] - 1))
            found.append(str(total))
        elif word != "and" or total is None:
            total = None
            found.append(word)
    return found
