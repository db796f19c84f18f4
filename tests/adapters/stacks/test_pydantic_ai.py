import functools
from pathlib import Path

import pytest

import symrepl
from support import stacks
from support.conformance import Conformance
from support.model_server import Call
from support.stacks import first_tool_then_done, reproduces, speakers, steps_of

HEAD = """
from pydantic_ai import Agent, FunctionToolset, ModelRetry, RunContext

MODEL = "openai-chat:small"
clerk = Agent(MODEL, instructions="You save notes.", tools=[save_note])
"""
program = functools.partial(stacks.program, HEAD)


class TestDelegation(Conformance):
    program = program(
        'async with lead.run_stream("Go") as result:\n    return await result.get_output()',
        """
        lead = Agent(MODEL, name="lead")

        @lead.tool
        async def ask(ctx: RunContext, text: str) -> str:
            return (await clerk.run(text, usage=ctx.usage)).output
        """,
    )
    steps = (("model", "lead"), *speakers("clerk"), ("model", "lead"))
    prompt = "You save notes."
    script = staticmethod(first_tool_then_done)
    repeats = 1


class TestConcurrentAgents(Conformance):
    program = program(
        """
        team = [Agent(MODEL, name=name, instructions="You work.", tools=[save_note]) for name in "ab"]
        return [(await reply).output for reply in asyncio.as_completed([each.run(each.name) for each in team])]
        """
    )
    steps = speakers("a", "b")
    prompt = "You work."
    script = staticmethod(first_tool_then_done)
    tool_runs = 2
    concurrent = True
    test_repair_verifies_a_hint_that_helps = None  # The class above has it.


def test_retries_dependencies_and_structured_output_replay_under_the_names_that_the_model_sees(project):
    turns = [Call("shop_add", text="bad"), Call("shop_add", text="tea"), Call("final_result", total="x")]
    project.server.script = lambda request: [*turns, Call("final_result", total=3)][len(request.tool_results)]
    setup = """
    import dataclasses, pydantic

    @dataclasses.dataclass
    class Cart:
        items: list

    class Bill(pydantic.BaseModel):
        total: int

    def add(ctx: RunContext[Cart], text: str) -> str:
        log(text)
        if text == "bad":
            raise ModelRetry("Again.")
        ctx.deps.items.append(text)
        return "Added."
    """
    body = """
    till = Agent(MODEL, deps_type=Cart, output_type=Bill, toolsets=[FunctionToolset([add]).prefixed("shop")])
    result = await till.run("Go", deps=(cart := Cart([])))
    return cart.items, result.output.total, result.all_messages()
    """
    bundle = project.record(program(body, setup))
    tools = [(step.agent, step.name, step.error) for step in symrepl.load(bundle).steps if step.kind == "tool"]
    assert tools == [("till", "shop_add", "ModelRetry: Again."), ("till", "shop_add", None)]
    assert (list(reproduces(project, bundle).result[:2]), project.effects) == ([["tea"], 3], ["bad", "tea"])


def test_a_toolset_of_the_users_own_is_frozen(project):
    project.server.script = first_tool_then_done
    setup = """
    from pydantic_ai import AbstractToolset

    class Remote(AbstractToolset):
        id = None

        async def get_tools(self, ctx):
            return await FunctionToolset([save_note]).get_tools(ctx)

        async def call_tool(self, name, tool_args, ctx, tool):
            log(name)
            return "Sent."
    """
    bundle = project.record(program('return (await Agent(MODEL, toolsets=[Remote()]).run("Go")).output', setup))
    reproduces(project, bundle)
    assert (steps_of(bundle), project.effects) == (list(speakers("agent")), ["save_note"])


def test_a_conversation_store_is_found_as_it_was_and_never_changed(project):
    setup = """
    import pathlib, pickle
    from pydantic_ai.conversation_store import InMemoryConversationStore

    FILE = pathlib.Path("talks")

    class OnDisk(InMemoryConversationStore):
        def __init__(self):
            self._records, self._entries = pickle.loads(FILE.read_bytes()) if FILE.exists() else ({}, {})

        async def write_record(self, record, **options):
            await super().write_record(record, **options)
            FILE.write_bytes(pickle.dumps((self._records, self._entries)))
    """
    body = """
    store = OnDisk()
    for _ in range(2):
        earlier = await store.load("ada")
        options = {"conversation": earlier} if earlier else {"conversation_id": "ada"}
        result = await Agent(MODEL).run("Ping", **options)
        await store.save(result.conversation)
    return result.output
    """
    stacks.check_store(project, program(body, setup), Path("talks").read_bytes)


def test_an_mcp_tool_is_one_step_and_a_replay_starts_no_server(project):
    body = 'return (await Agent(MODEL, name="clerk", toolsets=[MCPToolset(Path("shop.py"))]).run("Go")).output'
    stacks.check_mcp(project, program(body, "from pathlib import Path\nfrom pydantic_ai.mcp import MCPToolset"))


@pytest.mark.parametrize(
    "run",
    ['clerk.run_sync("Go")', 'with clerk.run_stream_sync("Go") as reply:\n    print(*reply.stream_text(delta=True))'],
    ids=["whole", "streamed"],
)
def test_a_scripts_result_is_the_agents_output(project, run):
    stacks.check_script(project, stacks.script(HEAD, run))


def test_a_dynamic_toolset_leaves_approvals_and_delegations_to_the_toolsets_inside_it(project):
    project.server.script = first_tool_then_done
    setup = """
    async def ask(text: str) -> str:
        return (await clerk.run(text)).output

    def needs_approval(*_):
        asked.append(True)
        return False

    asked = []
    lead = Agent(MODEL, name="lead", toolsets=[lambda _: FunctionToolset([ask]).approval_required(needs_approval)])
    """
    bundle = project.record(program('await lead.run("Go")\nreturn asked', setup))
    assert steps_of(bundle) == [("model", "lead"), *speakers("clerk"), ("model", "lead")]
    assert (reproduces(project, bundle).result, project.effects) == ([True], ["hello"])
