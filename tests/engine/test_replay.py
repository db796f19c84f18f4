"""What a replay repeats, and what it notices."""

import asyncio
import shutil
import sys
import threading
import time

import pytest

import symrepl
from support.model_server import Reply
from support.programs import plain, program
from symrepl._bundle.reader import read_bundle
from symrepl._engine.hooks.stack import is_waiting

WEATHER = """
    @symrepl.tool(effect="read")
    def weather(city):
        log(city)
        return Path("weather").read_text()
"""


def test_a_tool_whose_answer_has_changed_gives_the_recorded_one_and_does_not_run(project):
    project.write("rain", "weather")
    bundle = project.record(plain('return ask(weather("Oslo"))', WEATHER))
    project.write("sun", "weather")
    assert (project.replay(bundle).result, project.effects) == ("You said: rain", ["Oslo"])


def test_a_bundle_replays_in_another_process_folder_time_zone_and_day_with_no_key(project, tmp_path):
    setup = """
        if "DAYS_AGO" in os.environ:  # Whatever `time.time` is before the first decorator is the real clock.
            time.time = lambda real=time.time: real() - int(os.environ["DAYS_AGO"]) * 86400

        import random, tempfile, uuid
        from datetime import date, datetime
        from random import choice
        from time import time as seconds
        from uuid import uuid4

        @symrepl.tool(effect="irreversible")
        def send(text):
            log(text)

        TODAY = date.today()
    """
    body = """
        with tempfile.TemporaryDirectory() as scratch, tempfile.NamedTemporaryFile() as file:
            facts = [TODAY, date.today(), datetime.now(), datetime.now().astimezone()]
            facts += [time.strftime("%c %Z"), seconds()]
            facts += [uuid4(), uuid.uuid4(), random.random(), choice(range(10**9)), random.Random().random()]
            facts += [time.perf_counter(), scratch, file.name, Path(__file__).parent, symrepl.current_run().id]
            send("once")
            assert Path(ask(scratch).split()[-1]).is_dir()
            return ask(" | ".join(map(str, facts))).split(" | ")[:3]
    """
    project.write(program(body, setup))
    ran = project.python("app.py", env={"DAYS_AGO": "8", "TZ": "Pacific/Auckland"})
    elsewhere = shutil.copytree(project.folder, tmp_path / "elsewhere")
    (tmp_path / "temp").mkdir()
    env = project.offline | {"TZ": "America/Lima", "TMPDIR": str(tmp_path / "temp")}
    (replay,) = project.cli(
        "replay", project.bundles[0].relative_to(project.folder), "--json", cwd=elsewhere, env=env
    ).objects
    assert (replay["divergence"], replay["live"], ascii(replay["result"]) + "\n") == (None, 0, ran.stdout)
    assert replay["excused"] == ["a temporary path differs from the recorded one", "the project is in another folder"]
    assert (len(project.server.requests), (elsewhere / "effects.log").read_text()) == (2, "once\n")


def test_another_date_in_the_prompt_is_not_excused(project):
    bundle = project.record(plain('return ask("Book 2026-03-03.")'))
    project.edit("03-03", "03-04")
    assert project.replay(bundle).status == "diverged"


def test_ids_made_in_racing_threads_go_back_to_the_same_threads(project):
    setup = """
        import contextvars, uuid

        def work(delay):
            time.sleep(delay if "RECORDING" in os.environ else 0.1 - delay)
            return ask(f"{delay} {uuid.uuid4()}")
    """
    body = """
        with ThreadPoolExecutor() as pool:
            futures = [pool.submit(contextvars.copy_context().run, work, delay) for delay in (0, 0.1)]
        return [future.result() for future in futures]
    """
    assert project.replay(project.record(plain(body, setup), env={"RECORDING": "1"})).status == "reproduced"


@pytest.mark.parametrize(("tasks", "step"), [("axbc", 1), ("ac", 1), ("acb", 1), ("ab", 2), ("abcd", 3)], ids=str)
def test_an_inserted_removed_or_reordered_task_diverges_at_that_step(project, tasks, step):
    bundle = project.record(plain('return len({ask(task) for task in "abc"}) > 0'))
    project.edit('"abc"', f'"{tasks}"')
    replay = project.replay(bundle)
    assert (replay.status, replay.divergence.step, len(project.server.requests)) == ("diverged", step, 3)


def test_a_task_removed_from_a_pool_is_a_divergence_and_no_hang(project):
    project.server.script = lambda request: Reply(request.last, delay=0.2 * (request.last == "b"))
    bundle = project.record(plain('with ThreadPoolExecutor() as pool:\n    list(pool.map(ask, "ab"))'))
    project.edit('"ab"', '"b"')
    assert "- a" in project.replay(bundle).divergence.diff


def test_identical_requests_get_their_own_answers_in_order(project):
    answers = iter("123")
    project.server.script = lambda request: next(answers)
    assert project.replay(project.record(plain('return [ask("same") for _ in range(3)]'))).result == ["1", "2", "3"]


def test_a_changed_result_is_a_divergence(project):
    bundle = project.record(plain('return ask("a").upper()'))
    project.edit("upper", "lower")
    divergence = project.replay(bundle).divergence
    assert (divergence.step, divergence.diff) == (1, "result\n  - YOU SAID: A\n  + you said: a")


def test_a_divergence_survives_a_program_that_catches_everything_and_retries(project):
    body = """
        while True:
            try:
                return ask("old")
            except BaseException:
                time.sleep(0.01)
    """
    bundle = project.record(plain(body))
    project.edit("old", "new")
    assert (project.replay(bundle).divergence.step, len(project.server.requests)) == (0, 1)


def test_on_divergence_live_runs_on_into_a_bundle_that_replays(project):
    bundle = project.record(plain('return [ask("a"), ask("b"), ask("c")]'))
    assert project.replay(bundle, "live").fork is None
    project.edit('"b"', '"B"')
    replay = project.replay(bundle, "live")
    assert (replay.status, replay.replayed, replay.live, replay.result[1]) == ("diverged", 1, 2, "You said: B")
    assert project.replay(replay.fork).status == "reproduced"
    assert list(replay.fork.parent.iterdir()) == [replay.fork]


def test_replaying_changes_no_file(project):
    bundle = project.record(plain('return ask("a")'))
    before = {path: path.read_bytes() for path in project.folder.rglob("*") if path.is_file()}
    assert [project.replay(bundle).status for _ in range(2)] == ["reproduced"] * 2
    assert {path: path.read_bytes() for path in project.folder.rglob("*") if path.is_file()} == before


@pytest.mark.parametrize("body", ['return ask("a")', 'await asyncio.sleep(0)\nreturn ask("a")'])
def test_a_script_with_no_main_guard_runs_nothing_live_on_import(project, body):
    bundle = project.record(plain(body).replace('if __name__ == "__main__":', "if True:") + 'log("after")')
    assert project.replay(bundle).status == "reproduced"
    assert (len(project.server.requests), project.effects) == (1, ["after"])


def test_a_model_call_on_import_is_refused_by_name(project):
    bundle = project.record(plain("return 1", 'ask("warm up")'))
    with pytest.raises(symrepl.SymreplError, match=r"refused a connection to 127\.0\.0\.1"):
        project.replay(bundle)
    assert len(project.server.requests) == 1


def test_a_connection_that_no_adapter_saw_is_refused_and_named(project):
    body = """
        try:
            urllib.request.urlopen(os.environ["ANTHROPIC_BASE_URL"])
        except Exception:
            pass
    """
    bundle = project.record(plain(body, "import urllib.request"))
    reason = project.replay(bundle).divergence.reason
    assert project.server.url.removeprefix("http://") in reason
    assert ("through urllib" in reason, len(project.server.other)) == (True, 1)
    assert project.replay(bundle, allow=["network"]).status == "reproduced"


def test_other_http_replays_and_is_no_step(project):
    project.server.site = lambda method, path, body, headers: b"\xff\x00" + path.encode()
    body = """
        site = os.environ["ANTHROPIC_BASE_URL"]
        return client.get(site + "/a").content, client.post(site + "/b", files={"f": b"upload"}).content
    """
    bundle = project.record(plain(body))
    assert (symrepl.load(bundle).steps, project.replay(bundle).status) == ((), "reproduced")
    assert len(project.server.other) == 2


def test_a_state_tool_runs_again_and_is_checked(project):
    setup = """
        import uuid
        cart = []

        @symrepl.tool(effect="state")
        def add(item):
            cart.append((str(uuid.uuid4()), ask(item)))
            return len(cart)
    """
    bundle = project.record(plain('add("tea"), add("jam")\nreturn cart', setup))
    assert (project.replay(bundle).status, len(project.server.requests)) == ("reproduced", 2)
    project.edit("len(cart)", "len(cart) ** 2")
    divergence = project.replay(bundle).divergence
    assert (divergence.step, divergence.diff) == (1, "result\n  - 2\n  + 4")


def test_a_tools_exception_is_raised_again_as_its_own_class(project):
    setup = """
        class Refused(ValueError):
            def __init__(self, code):
                super().__init__(f"refused with {code}")
                self.code = code

        @symrepl.tool
        def pay():
            raise Refused(402)
    """
    bundle = project.record(
        plain("try:\n    pay()\nexcept Refused as error:\n    return str(error), error.code", setup)
    )
    assert project.replay(bundle).result == ["refused with 402", 402]


def test_arguments_are_rebuilt_with_the_scripts_own_classes(project):
    setup = """
        import datetime, pydantic

        class Ticket(pydantic.BaseModel):
            opened: datetime.date
    """
    source = plain(
        "return ask(repr(ticket)), ticket", setup, parameters="ticket", arguments='Ticket(opened="2026-01-02")'
    )
    assert project.replay(project.record(source)).status == "reproduced"


def test_input_is_a_human_step(project):
    bundle = project.record(plain('return input("Name? ")'), stdin="Kim\n")
    assert [(step.kind, step.input, step.output) for step in symrepl.load(bundle).steps] == [("human", "Name? ", "Kim")]
    assert project.replay(bundle).result == "Kim"


def test_a_fork_does_not_take_a_person_for_a_tool_with_no_effect_declared(project):
    bundle = project.record(plain('return ask("Hello") + input("Name? ")'), stdin="Kim\n")
    shown = project.cli("fork", bundle, "--at", 0).stdout
    assert "human (a question to a person) got its recorded answer" in shown
    assert "tool.symrepl.effects" not in shown


SET_ORDER = plain('return ask(" ".join({f"word{n}" for n in range(30)}))')


def test_a_hash_seed_that_the_user_set_is_restored(project):
    project.write(SET_ORDER)
    project.python("app.py", env={"PYTHONHASHSEED": "123"})
    assert project.replay(project.bundles[0]).status == "reproduced"


@pytest.mark.parametrize("seed", ["0", "42"])
def test_a_hash_seed_that_is_set_too_late_is_not_taken_for_the_runs(project, seed):
    project.write(plain("return 1", f'os.environ["PYTHONHASHSEED"] = "{seed}"'))
    for at_start in ("random", seed):
        project.python("app.py", env={"PYTHONHASHSEED": at_start})
    assert {read_bundle(bundle).header.setting.hash_seed for bundle in project.bundles} == {None, int(seed)}


def test_set_order_under_a_random_seed_suggests_fixing_it(project):
    assert "PYTHONHASHSEED" in project.replay(project.record(SET_ORDER)).divergence.reason


def test_a_function_in_a_package_and_one_decorated_elsewhere_are_found(project):
    project.write("", "shop/__init__.py")
    project.write("def answer(): return 42", "shop/logic.py")
    project.write("import symrepl\nfrom . import logic\nrun = symrepl.record(logic.answer)\nrun()", "shop/desk.py")
    project.python("-m", "shop.desk")
    assert project.replay(project.bundles[0]).result == 42


def test_the_python_api_works_where_an_event_loop_is_running(project):
    bundle = project.record(plain('return ask("a")'))

    async def use():
        return symrepl.replay(bundle), symrepl.fork(bundle, at=0, output="b")

    replay, fork = asyncio.run(use())
    assert (replay.status, fork.trials[0].result) == ("reproduced", "b")
    assert symrepl.diff(bundle, fork.trials[0].bundle).first_difference == 0


def test_arguments_that_only_look_like_secrets_and_objects_of_the_scripts_own_classes_replay(project):
    setup = "class Database: pass\n@symrepl.tool\ndef count(database): return 3"
    body = 'return ask(issue_key), count(Database()), bool(os.environ.get("SEARCH_API_KEY"))'
    source = plain(body, setup, parameters="issue_key", arguments='"PAYMENTS-1234"')
    replay = project.replay(project.record(source, env={"SEARCH_API_KEY": ""}))
    assert (replay.status, replay.result) == ("reproduced", ["You said: PAYMENTS-1234", 3, False])


@pytest.mark.parametrize("path", ["/find?key=customer_alice", "/spaces/alice/deployments/web"])
def test_a_changed_address_is_a_divergence(project, path):
    bundle = project.record(plain(f'client.post(os.environ["ANTHROPIC_BASE_URL"] + "{path}", json={{}})'))
    project.edit("alice", "robert")
    assert project.replay(bundle).status == "diverged"


def test_a_run_whose_result_alone_changed_is_judged_again_when_it_goes_live(project):
    bundle = project.record(plain('return ask("a").upper()', record="check=str.islower"))
    project.edit("upper", "lower")
    replay = project.replay(bundle, "live")
    assert (replay.status, replay.outcome, replay.cost.calls) == ("diverged", "passed", 0)


def test_a_streamed_upload_is_sent_as_it_is_made(project):
    body = """
        def pieces():
            log("sending")
            yield b"piece"
        client.post(os.environ["ANTHROPIC_BASE_URL"], content=pieces(), headers={"content-length": str(2**30)})
    """
    bundle = project.record(plain(body))
    assert (project.replay(bundle).status, project.effects) == ("reproduced", ["sending"])


HOPS = "[await asyncio.sleep(0) for _ in range({})]"


@pytest.mark.parametrize(
    "acting",
    [
        HOPS.format(5),
        HOPS.format(100),
        f"await asyncio.sleep(0); time.sleep(0.05); {HOPS.format(9)}",
        f"await asyncio.sleep(0); sum(range(40_000_000)); {HOPS.format(9)}",
    ],
)
def test_answers_that_arrive_together_are_acted_on_in_the_same_order_in_a_replay(project, acting):
    setup = f"""
        @symrepl.tool
        async def wait(name):
            await asyncio.sleep(0)

        async def work(name, finished):
            await wait(name)
            if name == "slow":
                {acting}
            finished.append(name)
    """
    body = 'finished = []\nawait asyncio.gather(work("slow", finished), work("quick", finished))\nreturn finished'
    replay = project.replay(project.record(plain(body, setup)))
    assert (replay.divergence, replay.result) == (None, ["slow", "quick"])


def test_a_thread_that_only_queues_for_the_watchers_lock_is_not_taken_to_be_waiting():
    changed, over = threading.Condition(), threading.Event()

    def pass_through():
        with changed:
            pass
        over.wait()

    def reaches(function):
        while sys._current_frames()[thread.ident].f_code.co_name != function:
            time.sleep(0.001)

    thread = threading.Thread(target=pass_through, daemon=True)
    with changed:
        thread.start()
        reaches("__enter__")
        assert not is_waiting(thread.ident)
    reaches("wait")
    assert is_waiting(thread.ident)
    over.set()


@pytest.mark.parametrize("pause", ["sum(range(100_000))", "time.sleep(2)"])
def test_threads_whose_answers_arrive_together_act_in_the_same_order_in_a_replay(project, pause):
    setup = f"""
        sys.setswitchinterval(0.0001)
        answered = threading.Event()

        @symrepl.tool
        def wait(name):
            time.sleep(0.2) if name == "slow" else answered.wait() and time.sleep(0.0005)
            answered.set()

        def work(name, finished):
            wait(name)
            name == "slow" and {pause}
            finished.append(name)
    """
    body = """
        finished = []
        with ThreadPoolExecutor() as pool:
            pool.map(work, ["slow", "quick"], [finished] * 2)
        return finished
    """
    assert project.replay(project.record(plain(body, setup))).divergence is None


@pytest.mark.parametrize("turn", [0, 6])
def test_a_change_to_one_earlier_message_of_a_long_conversation_is_noticed(project, turn):
    body = f"""
        messages = []
        for turn in range(8):
            messages.append({{"role": "user", "content": "long " * 500, "seen": 1}})
            if turn == 7:
                messages[{turn}]["seen"] = int(1)
            request = {{"model": "m", "messages": messages}}
            client.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=request)
    """
    bundle = project.record(plain(body))
    project.edit("int(1)", "True")
    assert project.replay(bundle).divergence.step == 7
