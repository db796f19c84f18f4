"""A replay repeats more than a call's answer: what it did to its arguments, and how long it was waited for."""

from pathlib import Path

import pytest

import symrepl
from support.model_server import Call, Reply
from support.programs import plain
from support.waiting import UNTIL_EXISTS, wait_until

CHANGING = """
import collections, dataclasses
import pydantic

@dataclasses.dataclass
class Cart:
    items: list
    db: object
    total: int = 0

class Order(pydantic.BaseModel):
    lines: list[dict] = []
    note: str | None = None

class Basket:
    def __init__(self):
        self.size = 0

@symrepl.tool
def change(numbers, table, tags, cart, order, basket, queue):
    numbers.sort(key=str)
    numbers[-1].append(os.urandom(4).hex())
    table["inner"]["new"] = table.pop("old")
    tags ^= {"a", "c"}
    cart.items += ["pen"]
    cart.total = 2
    order.lines.append({"id": 1})
    order.note = "late"
    basket.size += 1
    queue.rotate()
    raise ValueError("after the changes")
"""


def test_what_a_tool_did_to_its_arguments_is_done_again(project):
    body = """
        inner = []
        given = [[inner, 3, 1], {"old": 1, "inner": {}}, {"a", "b"}, Cart([], threading.Lock()), Order()]
        given += [Basket(), collections.deque("xy")]
        try:
            change(*given)
        except ValueError:
            numbers, table, tags, cart, order, basket, queue = given
            seen = [numbers[:2], numbers[2] is inner, table, sorted(tags), cart.items, cart.total]
            return [*seen, order.model_dump(exclude_unset=True), basket.size, "".join(queue), inner]
    """
    bundle = project.record(plain(body, CHANGING))
    expected = [[1, 3], True, {"inner": {"new": 1}}, ["b", "c"], ["pen"], 2, {"note": "late"}, 1, "yx"]
    assert symrepl.load(bundle).result[:-1] == expected
    assert project.replay(bundle).divergence is None


def test_so_is_what_a_plain_function_did_to_an_argument_that_the_model_did_not_give(project):
    project.server.script = lambda request: Call("add", item="pen")
    body = 'cart = []\nask("Buy.")\nadd(cart, "pen")\nreturn cart'
    bundle = project.record(plain(body, "def add(cart, item): cart.append(os.urandom(4).hex())"))
    assert project.replay(bundle).status == "reproduced"


SLOW = f"""{UNTIL_EXISTS}
import concurrent.futures, queue

@symrepl.tool
def slow():
    Path("begun").touch()
    until_exists("given up")
    time.sleep(2)  # A replay holds an answer back for no longer than it took.
    return "done"

@symrepl.tool
async def aslow():
    await asyncio.sleep(0.5)
    return "done"

def begun(call):
    until_exists("begun")
    return call

def give_up():
    Path("given up").touch()
    return "timed out"

def timed_out(wait):
    try:
        return wait()
    except (TimeoutError, queue.Empty):
        return give_up()

async def atimed_out(wait):
    try:
        return await wait
    except TimeoutError:
        return give_up()

async def limited(wait):
    async with asyncio.timeout(0.1):
        return await wait
"""
WAITS = {
    "future": "with ThreadPoolExecutor() as pool:\n    return timed_out(lambda: begun(pool.submit(slow)).result(0.1))",
    "model": "with ThreadPoolExecutor() as pool:\n"
    "    return timed_out(lambda: begun(pool.submit(ask, 'Hi')).result(0.1))",
    "wait": "with ThreadPoolExecutor() as pool:\n"
    "    return concurrent.futures.wait([begun(pool.submit(slow))], 0.1).not_done and give_up()",
    "join": "thread = threading.Thread(target=slow)\nthread.start()\nbegun(thread).join(0.1)\n"
    "said = thread.is_alive() and give_up()\nthread.join()\nreturn said",
    "queue": "box = queue.Queue()\nwith ThreadPoolExecutor() as pool:\n"
    "    begun(pool.submit(lambda: box.put(slow())))\n    return timed_out(lambda: box.get(timeout=0.1))",
    "wait_for": "return await atimed_out(asyncio.wait_for(aslow(), 0.1))",
    "wait_for a thread": "started, ended = threading.Event(), threading.Event()\n"
    "call = asyncio.create_task(asyncio.to_thread(lambda: (started.set(), slow(), ended.set())))\n"
    "await asyncio.to_thread(started.wait)\nsaid = await atimed_out(asyncio.wait_for(begun(call), 0.1))\n"
    "await asyncio.to_thread(ended.wait)\nreturn said",
    "timeout": "task = asyncio.create_task(aslow())\nsaid = await atimed_out(limited(asyncio.shield(task)))\n"
    "await task\nreturn said",
    "asyncio.wait": "task = asyncio.create_task(aslow())\ndone, _ = await asyncio.wait([task], timeout=0.1)\n"
    "await task\nreturn done or 'timed out'",
}


@pytest.mark.parametrize("wait", WAITS)
def test_a_wait_that_timed_out_does_so_again(project, wait):
    def slow(request):
        Path("begun").touch()
        wait_until(Path("given up").exists)
        return Reply("Hello", delay=2)

    project.server.script = slow
    bundle = project.record(plain(WAITS[wait], SLOW))
    assert (symrepl.load(bundle).result, project.replay(bundle).status) == ("timed out", "reproduced")


CACHES = {
    "tool": "import functools\n@functools.cache\n@symrepl.tool\ndef policy(): return 'None.'",
    "functools": "import functools\n@functools.cache\ndef policy(): return ask('Policy?')",
    "method": "import functools\nclass Shop:\n    @functools.cached_property\n"
    "    def policy(self): return ask('Policy?')\nshop = Shop()\npolicy = lambda: shop.policy",
    "dict": "_cache = {}\ndef policy():\n    if not _cache: _cache[0] = ask('Policy?')\n    return _cache[0]",
}


@pytest.mark.parametrize("cache", CACHES)
def test_a_divergence_names_the_cache_that_was_warm(project, cache):
    project.write(plain("return ask(policy())", CACHES[cache] + "\n") + "    main()")
    project.run()
    first, second = map(project.replay, project.bundles)
    assert first.status == "reproduced"
    assert "policy, which may have been warm" in second.divergence.reason


def test_a_tool_above_its_cache_replays_warm_or_cold(project):
    project.write(plain("return ask(policy())", CACHES["functools"].replace("@", "@symrepl.tool\n@")) + "    main()")
    project.run()
    assert [project.replay(bundle).status for bundle in project.bundles] == ["reproduced"] * 2
