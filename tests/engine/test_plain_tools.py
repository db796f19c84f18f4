"""A plain function that the model called is a tool. Each gives a fresh receipt, so a second run of it would show."""

import inspect
import shutil
import sqlite3
import textwrap
from pathlib import Path

import pytest

import symrepl
from support.model_server import Call, Reply
from support.programs import plain, program
from symrepl._engine.hooks import stubs

STORED = Path(__file__).with_name("stored")
SETUP = """
import functools, json

def receipt(order):
    log(order)
    return {"order": order, "receipt": os.urandom(4).hex()}

def post(messages):
    body = {"model": "small", "messages": messages}
    return client.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body).json()["choices"][0]["message"]
"""
LOOP = """
{before}
messages = [{{"role": "user", "content": "Refund A-17."}}]
while calls := (reply := post(messages)).get("tool_calls"):
    messages.append(reply)
    for call in calls:
        name, args = call["function"]["name"], json.loads(call["function"]["arguments"])
{dispatch}
        messages.append({{"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)}})
return reply["content"]
"""
REFUND = "def refund(order): return receipt(order)\n"
PAY = "def pay(number, /, *more, note='', **rest): return receipt(number)\n"
SHOP = "class Shop:\n    {}\n"
BY_NAME = "result = globals()[name](**args)"
FROM_TABLE = "result = TOOLS[name](**args)"
SHAPES = {
    "dict": (REFUND + "TOOLS = {'refund': refund}", FROM_TABLE),
    "globals": (REFUND, BY_NAME),
    "method": (SHOP.format("def refund(self, order): return receipt(order)"), "result = getattr(Shop(), name)(**args)"),
    "static": (
        SHOP.format("@staticmethod\n    def refund(order): return receipt(order)"),
        "result = Shop.refund(**args)",
    ),
    "prefixed": (
        SHOP.format("def tool_refund(self, order): return receipt(order)"),
        "result = getattr(Shop(), f'tool_{name}')(**args)",
    ),
    "elif": (PAY, "if name == 'track': result = 1\nelif name == 'refund': result = pay(args['order'])"),
    "or": (PAY, "if name == 'refund' or name == 'repay': result = pay(args['order'])"),
    "match": (PAY, "match name:\n    case 'refund': result = pay(args['order'])"),
    "lambda": ("TOOLS = {'refund': lambda order: receipt(order)}", FROM_TABLE),
    "partial": (
        "def send(kind, order): return receipt(order)\nTOOLS = {'refund': functools.partial(send, 'x')}",
        FROM_TABLE,
    ),
    "other name": (PAY + "TOOLS = {'refund': pay}", "result = TOOLS[name](*args.values())"),
    "dispatcher": (
        "def run_tool(name, args):\n    if name == 'refund': return globals()['receipt'](args['order'])",
        "result = run_tool(name, args)",
    ),
    "dispatcher to elsewhere": (
        "def announce(name, args): print(name)\ndef run_tool(name, text): return receipt(json.loads(text)['order'])",
        "announce(name, args)\nresult = run_tool(name, call['function']['arguments'])",
    ),
    "record": (PAY + "TOOLS = [{'name': 'refund', 'function': pay}]", "result = TOOLS[0]['function'](args['order'])"),
    "class": (
        SHOP.format("name = 'refund'\n    def run(self, order): return receipt(order)") + "TOOLS = [Shop()]",
        "result = TOOLS[0].run(**args)",
    ),
    "decorated": ("def timed(f):\n    return lambda **given: f(**given)\n@timed\n" + REFUND, BY_NAME),
    "cached": ("@functools.cache\n" + REFUND, BY_NAME),
    "closure": (
        "",
        "result = tools[name](**args)",
        "pay = receipt\ndef refund(order): return pay(order)\ntools = locals()",
    ),
    "closure made later": (
        "def tools(pay):\n    def refund(order): return pay(order)\n    return locals()",
        "result = tools(receipt)[name](**args)",
    ),
    "defined later": ("", "def refund(order): return receipt(order)\nresult = refund(**args)"),
    "dict written out": (PAY, "result = {'track': print, 'refund': pay}[name](args['order'])"),
    "model class": (
        "import dataclasses\n@dataclasses.dataclass\n"
        + SHOP.format("order: str\n    def run(self): return receipt(self.order)")
        + "TOOLS = {'refund': Shop}",
        "result = TOOLS[name](**args).run()",
    ),
    "async": ("async " + REFUND, "result = await globals()[name](**args)"),
    "async behind a lambda": (
        "async " + PAY + "TOOLS = {'refund': lambda order: pay(order)}",
        "result = await TOOLS[name](**args)",
    ),
    "pool": (REFUND, "result = ThreadPoolExecutor().submit(globals()[name], **args).result()"),
    "other module": ("import billing", "result = getattr(billing, name)(receipt, **args)"),
    "imported late": ("", "import billing\nresult = getattr(billing, name)(receipt, **args)"),
    "declared, behind a dispatcher": (
        "@symrepl.tool\n" + REFUND + "def run_tool(name, args):\n    if name == 'refund': return refund(**args)",
        "result = run_tool(name, args)",
    ),
}


def agent(setup, dispatch, before="", **options):
    body = LOOP.format(before=before, dispatch=textwrap.indent(dispatch, " " * 8))
    return plain(body, SETUP + setup + "\n", **options)


def asks_for(*calls):
    return lambda request: " ".join(request.tool_results) if request.tool_results else Reply(calls=calls)


def steps_of(bundle):
    return [(step.name, step.arguments, step.origin) for step in symrepl.load(bundle).steps if step.kind == "tool"]


@pytest.fixture
def refunding(project):
    project.server.script = asks_for(Call("refund", order="A-17"))
    return project


@pytest.mark.parametrize("shape", SHAPES)
def test_a_function_is_a_tool_however_the_program_finds_it(refunding, shape):
    refunding.write(
        "def refund(pay, order): return pay(order)" if "billing" in str(SHAPES[shape]) else "", "billing.py"
    )
    bundle = refunding.record(agent(*SHAPES[shape]))
    assert steps_of(bundle) == [("refund", {"order": "A-17"}, "live")]
    (trial,) = refunding.fork(bundle, 0, allow=["files"])
    assert steps_of(trial.bundle) == [("refund", {"order": "A-17"}, "held-back")]
    assert (trial.result, refunding.effects) == (symrepl.load(bundle).result, ["A-17"])


def test_parallel_calls_each_get_their_own_answer_and_the_programs_own_call_is_no_step(project):
    project.server.script = asks_for(*(Call("refund", order=order) for order in "ABA"))
    body = """
        refund("before")
        messages = [{"role": "user", "content": "Refund."}]
        messages.append(reply := post(messages))
        run = lambda call: refund(**json.loads(call["function"]["arguments"]))
        for call, result in zip(reply["tool_calls"], ThreadPoolExecutor().map(run, reply["tool_calls"])):
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": str(result)})
        return post(messages)["content"], refund("after")["order"]
    """
    bundle = project.record(plain(body, SETUP + REFUND))
    assert sorted(arguments["order"] for _, arguments, _ in steps_of(bundle)) == ["A", "A", "B"]
    assert project.replay(bundle).status == "reproduced"


def test_a_tool_is_caught_before_its_stream_has_ended(refunding):
    body = """
        tools = [{"type": "function", "name": "refund", "parameters": {}}]
        for event in openai.OpenAI().responses.create(model="small", input="Refund.", tools=tools, stream=True):
            if event.type == "response.output_item.done":
                result = refund(**json.loads(event.item.arguments))
        return result
    """
    bundle = refunding.record(program(body, SETUP + REFUND))
    assert (len(steps_of(bundle)), refunding.replay(bundle).status) == (1, "reproduced")


def test_a_fork_holds_back_a_tool_that_the_recording_never_called_unless_the_settings_say_read(refunding):
    script, refunding.server.script = refunding.server.script, lambda request: "No."
    bundle = refunding.record(agent(*SHAPES["other name"]))
    refunding.server.script = script
    assert steps_of(refunding.fork(bundle, 0)[0].bundle) == [("refund", {"order": "A-17"}, "dry-run")]
    refunding.write('[tool.symrepl.effects]\nrefund = "read"', "pyproject.toml")
    assert steps_of(refunding.fork(bundle, 0)[0].bundle) == [("refund", {"order": "A-17"}, "live")]


def test_a_script_with_no_decorator_at_all(refunding):
    refunding.write(agent(*SHAPES["dict"]).replace("@symrepl.record()", "").replace("import symrepl", ""))
    refunding.cli("record", "app.py")
    (bundle,) = refunding.bundles
    assert (len(steps_of(bundle)), refunding.replay(bundle).status) == (1, "reproduced")


def test_each_run_of_a_process_catches_its_own_closure(refunding):
    refunding.write(agent(*SHAPES["closure"]) + "    main(), main()")
    refunding.run()
    assert [len(steps_of(bundle)) for bundle in refunding.bundles] == [1, 1, 1]


def test_a_divergence_says_how_to_keep_what_a_function_leaves_in_memory(refunding):
    source = agent("PAID = []\ndef refund(order): PAID.append(order)", BY_NAME)
    bundle = refunding.record(source.replace('return reply["content"]', "return PAID"))
    assert '"refund" = "state"' in refunding.replay(bundle).divergence.reason
    refunding.write('[tool.symrepl.effects]\nrefund = "state"', "pyproject.toml")
    assert refunding.replay(bundle).status == "reproduced"


def test_an_irreversible_tool_with_no_function_is_refused_before_its_code_runs(refunding):
    bundle = refunding.record(agent("", "result = os.urandom(4).hex()"))
    refunding.write('[tool.symrepl.effects]\nrefund = "irreversible"', "pyproject.toml")
    with pytest.raises(symrepl.SymreplError, match="--allow refund"):
        refunding.replay(bundle)


def test_a_function_that_the_settings_call_irreversible_is_a_tool_also_where_the_model_asks_in_words(project):
    source = plain('return refund(ask("A-17"))', SETUP + REFUND)
    before = project.record(source)
    project.write('[tool.symrepl.effects]\nrefund = "irreversible"', "pyproject.toml")
    with pytest.raises(symrepl.SymreplError, match="--allow refund"):
        project.replay(before, allow=["files"])
    (trial,) = project.fork(project.record(source), 0, allow=["files"])
    assert (steps_of(trial.bundle), len(project.effects)) == ([("refund", {"order": "You said: A-17"}, "held-back")], 2)


def test_the_function_behind_anthropics_tool_runner_is_a_tool(refunding):
    body = """
        options = {"model": "small", "max_tokens": 99, "messages": [{"role": "user", "content": "Refund."}]}
        return anthropic.Anthropic().beta.messages.tool_runner(tools=[refund], **options).until_done().content[0].text
    """
    tool = "import anthropic\n@anthropic.beta_tool\ndef refund(order: str) -> str: return os.urandom(4).hex()\n"
    bundle = refunding.record(plain(body, tool))
    assert (len(steps_of(bundle)), refunding.replay(bundle).status) == (1, "reproduced")


def test_a_stub_keeps_what_frameworks_read_from_a_function():
    class Doubling:
        def call(self, function, args, kwargs):
            return 2 * function(*args, **kwargs)

    extra = 100

    def add(a, b=2, /, c=3, *more, d: int = 4, **rest) -> int:
        """Adds."""
        return a + b + c + sum(more) + d + sum(rest.values()) + extra

    def looks():
        return inspect.signature(add), inspect.getsource(add), add.__code__.co_consts[0], add.__code__.co_qualname

    before = looks()
    for _ in range(2):
        add.__code__ = stubs.with_stubs(add.__code__, {stubs.key_of(add.__code__): Doubling()})
    assert (looks(), add(1), add(1, 1, 1, 1, d=1, a=1)) == (before, 220, 212)


@pytest.fixture
def older(project):
    """`shop.py` as symrepl 0.2.0 recorded it: once to its end, and once with its tools' results never sent."""
    shutil.copytree(STORED, project.folder, dirs_exist_ok=True)
    return project


def test_a_bundle_with_no_step_for_a_function_answers_it_from_the_next_request(older):
    assert older.replay(Path("whole.symrepl")).status == "reproduced"
    older.server.script = asks_for(Call("refund", order="A-17"))
    (trial,) = older.fork(Path("whole.symrepl"), 0, allow=["files"])
    assert steps_of(trial.bundle) == [("refund", {"order": "A-17"}, "held-back")]
    (later,) = older.fork(Path("whole.symrepl"), 1)
    assert older.replay(later.bundle).status == "reproduced"
    assert older.effects == []


def test_where_such_a_bundle_holds_no_result_the_function_is_refused(older):
    with pytest.raises(symrepl.SymreplError, match=r"no result of the tool refund.*--allow refund"):
        older.replay(Path("cut.symrepl"), allow=["files"])
    assert older.effects == []


def test_one_refund_survives_every_command(project):
    def script(request):
        if not request.tool_results:
            return Call("refund", order="A-17")
        return "It is in Porto." if "Porto" in request.text else "Refunded."

    project.server.script = script
    refund = """
import sqlite3, subprocess
def refund(order):
    with sqlite3.connect("shop.db") as shop:
        shop.execute("create table if not exists refunds (id)")
        shop.execute("insert into refunds values (?)", [order])
    subprocess.run("echo mailed >> effects.log", shell=True)
    return os.urandom(4).hex()
"""
    bundle = project.record(agent(refund, BY_NAME, record='check=lambda reply: "Porto" in reply'))
    assert project.cli("replay", bundle, "--json").objects[0]["status"] == "reproduced"
    project.cli("fork", bundle, "--at", 0, "--trials", 20)
    assert len(list(project.folder.glob(".symrepl/bundles/forks/**/*.symrepl"))) == 20
    asked = len(project.server.requests)
    project.cli("repair", bundle, "--max-calls", 16)
    assert len(project.server.requests) > asked
    assert project.cli("export", bundle, "--scrub", "--out", "clean.symrepl").returncode == 0
    assert project.cli("pin", bundle, "--json").objects[0]["state"] == "red"
    assert "1 failed" in project.python("-m", "pytest", "-q").stdout
    assert project.replay(Path("clean.symrepl")).status == project.replay(bundle).status == "reproduced"
    assert sqlite3.connect("shop.db").execute("select * from refunds").fetchall() == [("A-17",)]
    assert project.effects == ["mailed"]
