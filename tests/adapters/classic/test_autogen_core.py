"""autogen-core's tools, run by the program itself and with no agent."""

import pytest

import symrepl
from support.model_server import Call
from support.programs import plain

pytest.importorskip("autogen_core")

SETUP = """
import pydantic
from autogen_core import CancellationToken
from autogen_core.tools import BaseTool, FunctionTool

class Order(pydantic.BaseModel):
    order: str

def pay(order: str) -> str:
    return os.urandom(4).hex()

class Refund(BaseTool):
    def __init__(self):
        super().__init__(Order, str, "refund", "Pays back.")

    async def run(self, args, cancellation_token):
        return os.urandom(4).hex()
"""


@pytest.mark.parametrize("tool", ['FunctionTool(pay, "Pays back.", name="refund")', "Refund()"])
def test_run_json_is_one_step_that_a_fork_holds_back(project, tool):
    project.server.script = lambda request: Call("refund", order="A-17")
    body = f'tool = {tool}\nask("Refund.")\nreturn await tool.run_json({{"order": "A-17"}}, CancellationToken())'
    bundle = project.record(plain(body, SETUP))
    (trial,) = project.fork(bundle, 0)
    steps = [(step.name, step.origin) for step in symrepl.load(trial.bundle).steps]
    assert (steps, trial.result) == ([("small", "live"), ("refund", "held-back")], symrepl.load(bundle).result)
