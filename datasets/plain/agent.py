"""A plain scaffold for public tasks, with no planted fault: an assistant for BFCL, and a team of two for GSM8K."""

import ast
import json
import operator
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from converters.bfcl_check import World
from openai import OpenAI

import symrepl

MODEL = os.environ.get("PLAIN_MODEL", "SmolLM3-3B")
MOST_STEPS = 6
"""Model calls for one turn of the user."""
CALCULATOR = {
    "name": "calculate",
    "description": "Work out an expression with numbers, brackets and + - * /.",
    "parameters": {"type": "object", "properties": {"expression": {"type": "string"}}, "required": ["expression"]},
}
_OPERATORS: dict[type, Callable[..., float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}
Tools = Mapping[str, Callable[..., object]]


@symrepl.record
def assist(turns: list[str], world: dict[str, Any], tools: list[dict[str, Any]]) -> dict[str, Any]:
    services, calls = World(world), []

    def declared(name: str) -> Callable[..., object]:
        def call(**arguments: object) -> object:
            calls.append({"name": name, "arguments": arguments})
            return services.call(name, arguments)

        call.__name__ = call.__qualname__ = name
        return symrepl.tool(call, effect="state")

    messages, functions = [_system("assistant")], {tool["name"]: declared(tool["name"]) for tool in tools}
    for turn in turns:
        messages.append({"role": "user", "content": turn})
        reply = _reply(messages, tools, functions)
    return {"reply": reply, "calls": calls}


@symrepl.record
def solve(question: str) -> str:
    solution = _reply(
        [_system("solver"), {"role": "user", "content": question}], [CALCULATOR], {"calculate": calculate}
    )
    return _reply([_system("writer"), {"role": "user", "content": f"{question}\n\nSolution: {solution}"}], [], {})


@symrepl.tool(effect="read")
def calculate(expression: str) -> float:
    def value(node: ast.expr) -> float:
        match node:
            case ast.Constant(int() | float() as number):
                return number
            case ast.UnaryOp(ast.USub(), operand):
                return -value(operand)
            case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
                return _OPERATORS[type(sign)](value(left), value(right))
        raise ValueError("only numbers, brackets and + - * / are allowed")

    return round(value(ast.parse(expression.strip(), mode="eval").body), 6)


def _system(role: str) -> dict[str, Any]:
    return {"role": "system", "content": Path(__file__).with_name(f"{role}.txt").read_text("utf-8").strip()}


def _reply(messages: list[Any], schemas: Sequence[Mapping[str, Any]], tools: Tools) -> str:
    offered: dict[str, Any] = {"tools": [{"type": "function", "function": each} for each in schemas]} if schemas else {}
    client = OpenAI()  # It reads OPENAI_BASE_URL and OPENAI_API_KEY.
    for _ in range(MOST_STEPS):
        answer = client.chat.completions.create(
            model=MODEL, messages=messages, temperature=0.7, max_tokens=300, **offered
        )
        message = answer.choices[0].message
        messages.append(message.model_dump(include={"role", "content", "tool_calls"}, exclude_none=True))
        if not message.tool_calls:
            return message.content or ""
        for call in message.tool_calls:
            try:
                result = tools[call.function.name](**json.loads(call.function.arguments))
            except (KeyError, TypeError, ValueError, SyntaxError, ArithmeticError) as error:
                result = {"error": f"{type(error).__name__}: {error}"}
            messages.append({"role": "tool", "tool_call_id": call.id, "content": json.dumps(result, default=str)})
    return ""
