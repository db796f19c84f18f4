import json
from dataclasses import dataclass

import pytest

from symrepl._base.errors import SymreplError
from symrepl._formats.tasks import Task, read_tasks
from symrepl._runner.program.parameters import Parameters

RECORDS = [
    {"id": "t1", "input": {"question": "Où, et quand?", "tries": 2}, "expected": "42", "level": "hard"},
    {"id": 2, "input": {"question": "Two\nlines"}},
]


def ask(question: str, tries: int = 1):
    return question, tries


def read(tmp_path, name, text, encoding="utf-8"):
    (tmp_path / name).write_bytes(text.encode(encoding))
    return read_tasks(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "text", "encoding"),
    [
        ("t.jsonl", "\r\n\r\n".join(map(json.dumps, RECORDS)), "utf-8-sig"),
        ("t.json", json.dumps(RECORDS, indent=2), "utf-16"),
        ("t.txt", f"```json\n{json.dumps(RECORDS)}\n```\n", "utf-8"),
        ("t.json", json.dumps({"name": "suite", "tasks": RECORDS}, indent=2), "utf-8"),
        ("t.csv", 'id,question,tries,expected,level\nt1,"Où, et quand?",2,42,hard\n2,"Two\nlines",,,', "utf-8"),
        ("t.csv", 'Tasks\r\nID;Question;Tries;Expected\r\nt1;Où, et quand?;2;42\r\n;;;\r\n2;"Two\r\nlines"', "cp1252"),
        (
            "t.tsv",
            'id\tinput\texpected\nt1\t{"question": "Où, et quand?", "tries": 2}\t42\n2\t"Two\nlines"\t',
            "utf-8",
        ),
    ],
)
def test_the_same_tasks_read_alike_in_every_form(tmp_path, name, text, encoding):
    tasks = read(tmp_path, name, text, encoding)
    calls = [(task.id, ask(**Parameters(ask).bind(task)[1]), task.expected) for task in tasks]
    assert calls == [("t1", ("Où, et quand?", 2), "42"), ("2", ("Two\nlines", 1), None)]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.jsonl", '{"id": 1, "input": 1}\n\n{"id": "1", "input": 2}', "line 3: the id '1' is already used on line 1"),
        ("t.json", '{"tasks": [\n{"id": "a"},\n{"id": "a"}]}', "line 3: the id 'a' is already used on line 2"),
        ("t.csv", 'id,input\na,"x\ny"\na,z', "line 4: the id 'a' is already used on line 2"),
        ("t.jsonl", '{"id": 1, "input": 1}\n{"id": 2, "input"\n', "line 2: not valid JSON"),
        ("t.json", '["a question"]', "line 1: a task is an object"),
        ("t.csv", "id,input\na,Hello, world", "line 2: more cells than columns"),
        ("t.csv", 'id,input\na,"open\nb,x', "line 2: not valid CSV"),
        ("t.csv", "id,input\n,x", "line 2: the id must be text or a number"),
        ("t.csv", "id,input\n", "holds no task"),
    ],
)
def test_a_mistake_is_refused_by_line(tmp_path, name, text, message):
    with pytest.raises(SymreplError, match=message):
        read(tmp_path, name, text)


@dataclass
class Order:
    number: int


def test_an_object_is_the_one_argument_where_the_annotation_says_so():
    def handle(order: Order, /, tags: list[str] = ()):
        pass

    assert Parameters(handle).bind(Task("a", {"number": "7"})) == ([Order(7)], {})
    assert Parameters(handle).bind(Task("a", {"order": {"number": 7}, "tags": '["x"]'})) == (
        [Order(7)],
        {"tags": ["x"]},
    )
    with pytest.raises(SymreplError, match=r"'order\.number' does not fit"):
        Parameters(handle).bind(Task("a", {"numbr": 7}))
