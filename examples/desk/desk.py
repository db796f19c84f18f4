"""A support desk that refunds orders in one shared SQLite file: `python desk.py 1187`."""

import json
import os
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

from openai import OpenAI

import symrepl

PROMPT = "You work at a support desk. Look the order up, then refund it."
TOOLS = [
    {"type": "function", "function": {"name": name, "parameters": {"type": "object", "properties": properties}}}
    for name, properties in {
        "find_order": {"order": {"type": "integer"}},
        "refund": {"order": {"type": "integer"}, "amount": {"type": "integer"}},
    }.items()
]


def sql(statement, *values):
    with closing(sqlite3.connect("desk.db")) as database, database:
        return database.execute(statement, values).fetchall()


@symrepl.tool(effect="read")
def find_order(order):
    return {"total": sql("SELECT total FROM orders WHERE id = ?", order)[0][0]}


@symrepl.tool(effect="state")
def refund(order, amount):
    sql("INSERT INTO refunds (order_id, amount) VALUES (?, ?)", order, amount)
    return "refunded"


def refunded_in_full(reply, order):
    refunds = sql("SELECT amount FROM refunds WHERE order_id = ?", order)
    return refunds == sql("SELECT total FROM orders WHERE id = ?", order)


@symrepl.record(state="desk.db", check=refunded_in_full)
def support(order):
    client, model = OpenAI(), os.environ.get("MODEL", "gpt-4o-mini")
    messages = [{"role": "system", "content": PROMPT}, {"role": "user", "content": f"Please refund order {order}."}]
    while (
        reply := client.chat.completions.create(model=model, messages=messages, tools=TOOLS).choices[0].message
    ).tool_calls:
        messages.append(reply.model_dump(exclude_none=True))
        for call in reply.tool_calls:
            tool = {"find_order": find_order, "refund": refund}[call.function.name]
            answer = tool(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": json.dumps(answer)})
    return reply.content


if __name__ == "__main__":
    if not Path("desk.db").exists():
        sql("CREATE TABLE orders (id INTEGER PRIMARY KEY, total INTEGER)")
        sql("CREATE TABLE refunds (order_id INTEGER, amount INTEGER)")
        sql("INSERT INTO orders VALUES (1187, 40), (1188, 25)")
    print(support(int(sys.argv[1])))
