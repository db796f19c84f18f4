"""A support desk with declared state, and a model that refunds too little unless it is told "in full"."""

import re
import sqlite3
import textwrap
from contextlib import closing
from pathlib import Path

from support.model_server import Call, Reply
from support.project import run_tasks
from symrepl._bundle.reader import read_bundle
from symrepl._fork.fork import Forks, Intervention
from symrepl._fork.limits import Limits
from symrepl._formats.tasks import Task
from symrepl._runner.pool import Pool

SCHEMA = """
CREATE TABLE orders (id INTEGER PRIMARY KEY, total INTEGER);
CREATE TABLE refunds (order_id INTEGER, amount INTEGER);
CREATE TABLE visits (n INTEGER);
INSERT INTO orders VALUES (1187, 40), (1188, 25);
"""
SQLITE = """
    STATE = "desk.db"
    def sql(text):
        with contextlib.closing(sqlite3.connect("desk.db")) as database, database:
            return database.execute(text).fetchall()
"""
_PROGRAM = """
PROMPT = "Refund it."

@symrepl.tool(effect="read")
def find_order(order):
    return {"total": sql(f"SELECT total FROM orders WHERE id = {order}")[0][0]}

@symrepl.tool(effect="state")
def refund(order, amount):
    sql(f"INSERT INTO refunds VALUES ({order}, {amount})")
    return "refunded"

def check(reply, order):
    seen = [sql(f"SELECT count(*) FROM {table}")[0][0] for table in ("refunds", "visits")]
    paid = sql(f"SELECT amount FROM refunds WHERE order_id = {order}")
    return paid == sql(f"SELECT total FROM orders WHERE id = {order}"), "%d refunds, %d visits" % tuple(seen)

@symrepl.record(state=STATE, check=check)
def support(order):
    messages = [{"role": "system", "content": PROMPT}, {"role": "user", "content": f"Order {order}"}]
    while True:
        body = {"model": "small", "messages": messages}
        reply = client.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body).json()
        messages.append(message := reply["choices"][0]["message"])
        if not message.get("tool_calls"):
            return message["content"]
        for call in message["tool_calls"]:
            answer = globals()[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": json.dumps(answer)})

if __name__ == "__main__":
    support(int(sys.argv[1]))
"""
_IMPORTS = """
import contextlib, json, os, sqlite3, subprocess, sys
import httpx
import symrepl
client = httpx.Client(verify=False, headers={"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]})
"""


def desk(storage=SQLITE):
    """`storage` defines STATE and sql(). The steps are: model, find_order, model, refund, model."""
    return _IMPORTS + textwrap.dedent(storage) + _PROGRAM


def clerk(request, in_full=False):
    order = int(re.search(r"11\d\d", request.text)[0])
    if not request.tool_results:
        return Reply(calls=(Call("find_order", order=order),))
    if len(request.tool_results) > 1:
        return Reply("Done.")
    total = int(re.search(r'"total": (\d+)', str(request.tool_results[0]))[1])
    return Reply(calls=(Call("refund", order=order, amount=total if in_full or "in full" in request.text else 1),))


def execute(script, file="desk.db"):
    with closing(sqlite3.connect(file)) as database:
        database.executescript(script)


def assert_state_travels(project, **where):
    """For workers that do not see this disk."""
    project.server.script = clerk
    execute(SCHEMA)
    first, _ = (project.record(desk(), order) for order in ("1187", "1188"))
    real = Path("desk.db").read_bytes()
    with Pool(**where) as pool:
        (trial,) = Forks(read_bundle(first), pool, Limits()).run([Intervention(step=2, hint="in full")])
        (task,) = run_tasks("app:support", [Task("a", 1187, None)], pool, Limits(), Path("out"))
    assert (trial.outcome, trial.reason, task.reason) == ("passed", "1 refunds, 0 visits", "3 refunds, 0 visits"), (
        task.problem
    )
    assert project.fork(trial.bundle, 4)[0].outcome == "passed"
    assert Path("desk.db").read_bytes() == real
