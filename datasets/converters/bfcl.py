"""The first two turns of the Berkeley Function Calling Leaderboard's multi-turn tasks, where they change the state."""

import ast
import importlib.util
import inspect
from pathlib import Path
from typing import Any

from pydantic import Field

from converters.bfcl_check import MODULES, Call, World
from converters.files import Conversion, Record, read_benchmark
from symrepl._base.errors import SymreplError
from symrepl._formats.tasks import Task

TURNS, MOST_CALLS = 2, 4
_LOOKUPS = ("ls", "get_symbol_by_name", "get_nearest_airport_by_city", "get_user_id", "get_zipcode_based_on_city")
"""Offered wherever a task's services have them: an answer may use a value that only these can tell."""
_TYPES = {"dict": "object", "float": "number", "tuple": "array"}


class Conversation(Record):
    """A task: the user's turns, and the services with their first state."""

    question: list[list[dict[str, str]]]
    initial_config: dict[str, Any]
    involved_classes: list[str]


class Answer(Record):
    """The calls of each turn, as Python source."""

    ground_truth: list[list[str]]


class Tool(Record):
    """A tool's documentation."""

    id: str = Field(alias="name")
    description: str
    parameters: dict[str, Any]


def convert(path: Path) -> Conversion:
    """`path` is in the `data` folder of `bfcl_eval`, beside the answers and the tools' documentation."""
    conversations = read_benchmark(path, Conversation, "BFCL")
    if importlib.util.find_spec("bfcl_eval") is None:
        raise SymreplError("The tools are in bfcl-eval. Install it: pip install --no-deps bfcl-eval mpmath")
    answers = {each.id: each for each in read_benchmark(path.parent / "possible_answer" / path.name, Answer, "BFCL")}
    used = {name for each in conversations for name in each.involved_classes} & MODULES.keys()
    docs = {
        name: read_benchmark(path.parent / "multi_turn_func_doc" / f"{MODULES[name]}.json", Tool, "BFCL")
        for name in used
    }
    tasks, left_out = [], []
    for each in conversations:
        if each.id not in answers or not used.issuperset(each.involved_classes):
            left_out.append("it has no answer, or a service that is not known")
            continue
        world = {name: each.initial_config.get(name, {}) for name in each.involved_classes}
        calls = [_call(source, World(world)) for turn in answers[each.id].ground_truth[:TURNS] for source in turn]
        if not World(world, calls).differences(World(world)):
            left_out.append("its first two turns change no state")
        elif len(calls) > MOST_CALLS:
            left_out.append(f"its first two turns take over {MOST_CALLS} calls")
        else:
            offered = {*_LOOKUPS, *(call["name"] for call in calls)}
            tools = [_schema(tool) for name in world for tool in docs[name] if tool.id in offered]
            turns = [" ".join(message["content"] for message in turn) for turn in each.question[:TURNS]]
            tasks.append(Task(each.id, {"turns": turns, "world": world, "tools": tools}, calls))
    return Conversion(tuple(tasks), tuple(left_out))


def _call(source: str, world: World) -> Call:
    call = ast.parse(source, mode="eval").body
    assert isinstance(call, ast.Call)
    names = inspect.signature(world.method(name := ast.unparse(call.func))).parameters
    given = [*zip(names, call.args, strict=False), *((each.arg, each.value) for each in call.keywords)]
    return {"name": name, "arguments": {key: ast.literal_eval(value) for key, value in given}}


def _schema(tool: Tool) -> dict[str, Any]:
    # Every description begins with the same sentence about its service.
    description = tool.description.rpartition("Tool description: ")[2]
    return {"name": tool.id, "description": description, "parameters": _with_json_types(tool.parameters)}


def _with_json_types(schema: Any) -> Any:
    if not isinstance(schema, dict):
        return schema
    return {
        key: _TYPES.get(value, value) if key == "type" and isinstance(value, str) else _with_json_types(value)
        for key, value in schema.items()
    }
