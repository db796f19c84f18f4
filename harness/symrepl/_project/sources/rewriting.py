"""Changing a text where it stands, also inside a Python, YAML or JSON string.

The new text is spelt in each way that a string may need. A spelling is taken only if the file then parses as before,
but for one value, which holds that text. So no text can break out of its string.
"""

import ast
import json
import re
import warnings
from collections.abc import Iterator
from dataclasses import replace

import yaml

from symrepl._base.errors import SymreplError
from symrepl._project.sources.edits import Edit
from symrepl._project.sources.files import SourceFile

_FIELDS = (
    re.compile(r"\{[{%]?\s*[\w.]*\s*[%}]?\}|\{%"),
    re.compile(r"%(?:\(\w+\))?[sdr]\b"),
    re.compile(r"\$[a-z]\w*"),
)
_FIELD_MARKS = ("[{}]", "%", r"\$")
_SENTENCE_END = re.compile(r"""[.!?](?=[\s"'\\]|$)""")
_BULLET = re.compile(r"[ \t]*[-*+] +")


def add_sentence(file: SourceFile, start: int, end: int, sentence: str) -> Edit:
    """Add it after the last whole sentence from `start` to `end`; in a text file, on its own line if it can be."""
    sentence = " ".join(sentence.split())
    prose = file.prose
    rest = re.match(r"[^\s\\\"']*" if file.syntax != "text" else r"[^\r\n]*", prose[end:])
    reach = end + (rest.end() if rest else 0)
    line = prose[prose.rfind("\n", 0, reach) + 1 : reach]
    if file.syntax == "text" and (bullet := _BULLET.match(line)):
        return replace_span(file, reach, reach, f"\n{bullet[0]}{sentence}")
    ends = [found.end() for found in _SENTENCE_END.finditer(prose[: reach + 1], start)]
    at = max((each for each in ends if each <= reach), default=reach)
    own_line = file.syntax == "text" and at == reach
    return replace_span(file, at, at, ("\n" if own_line else " " if ends else ". ") + sentence)


def replace_span(file: SourceFile, start: int, end: int, new: str) -> Edit:
    """Put `new`, as a reader is to see it, in place of `file.text[start:end]`."""
    where = f"{file.path}:{file.line_at(start)}"
    _refuse_fields(file, start, end, new, where)
    for text in _rewritten(file, start, end, new):
        if file.syntax == "text" or _changes_one_value(file, text, new):
            try:
                return Edit(file.path, file.data, text.encode(file.encoding))
            except UnicodeEncodeError:
                continue
    if file.syntax != "text" and not _values(file):
        raise SymreplError(f"{file.path} does not parse as {file.syntax}, so no change to it can be checked.")
    raise SymreplError(f"{where}: the text cannot be changed there without changing what else the file means.")


def _refuse_fields(file: SourceFile, start: int, end: int, new: str, where: str) -> None:
    """Parsing cannot show that a template which is filled in later would take the new text for a field."""
    around, old = file.text, file.text[start:end]
    if file.syntax == "python":
        around = next((file.text[a:b] for a, b in file.strings() if a <= start <= b), "")
    for field, mark in zip(_FIELDS, _FIELD_MARKS, strict=True):
        known = set(field.findall(around)) - (set() if file.syntax == "python" else {"{}"})
        added = set(field.findall(new)) - known or re.search(mark, field.sub("", new))
        if known and added and not re.search(mark, field.sub("", old)):
            raise SymreplError(f"{where} is a template, which would take part of {new!r} for a field.")


def _rewritten(file: SourceFile, start: int, end: int, new: str) -> Iterator[str]:
    head, tail = file.text[:start], file.text[end:]
    indent = "" if file.syntax == "text" else re.split(r"\S", head.rpartition("\n")[2])[0]
    escaped = json.dumps(new, ensure_ascii=False)[1:-1]
    plain = new.replace("\n", file.newline + indent)
    for spelling in (plain, escaped, escaped.replace("'", "\\'"), plain.replace("'", "''"), json.dumps(new)[1:-1]):
        yield head + spelling + tail
    if file.syntax == "yaml":
        yield from _quoted_scalar(file, start, end, new)


def _quoted_scalar(file: SourceFile, start: int, end: int, new: str) -> Iterator[str]:
    """A plain YAML scalar cannot hold `: ` or ` #`, so it gets quotes."""
    for token in yaml.scan(file.text) if _values(file) else ():
        if isinstance(token, yaml.ScalarToken) and token.plain:
            first, last = token.start_mark.index, token.end_mark.index
            if first <= start and end <= last:
                value = " ".join((file.text[first:start] + new + file.text[end:last]).split())
                yield file.text[:first] + json.dumps(value, ensure_ascii=False) + file.text[last:]


def _changes_one_value(file: SourceFile, text: str, new: str) -> bool:
    before, after = _values(file), _values(replace(file, text=text))
    if not before or len(before) != len(after):
        return False
    changed = [now for was, now in zip(before, after, strict=True) if was != now]
    return len(changed) == 1 and " ".join(new.split()) in " ".join(changed[0].split())


def _values(file: SourceFile) -> list[str]:
    """The parsed file, flat; empty where it does not parse."""
    text = file.text.removeprefix("\ufeff")
    try:
        if file.syntax == "yaml":
            return [getattr(event, "value", type(event).__name__) for event in yaml.parse(text)]
        if file.syntax == "json":
            records = text.split("\n") if file.path.lower().endswith(".jsonl") else [text]
            return list(_leaves([json.loads(each, parse_float=str) for each in records if each.strip()]))
        with warnings.catch_warnings(action="ignore"):
            nodes = ast.walk(ast.parse(text))
        return [str(node.value) if isinstance(node, ast.Constant) else type(node).__name__ for node in nodes]
    except (ValueError, SyntaxError, RecursionError, yaml.YAMLError):
        return []


def _leaves(value: object) -> Iterator[str]:
    if isinstance(value, dict | list | tuple):
        yield type(value).__name__
        for item in value.items() if isinstance(value, dict) else value:
            yield from _leaves(item)
    else:
        yield str(value)
