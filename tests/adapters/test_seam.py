"""The public seam: frameworks whose methods have changed, and an adapter from outside this project."""

import asyncio
import inspect
import re
from pathlib import Path

import pytest

import symrepl
from symrepl.adapter import Action, agent, freeze, within, wrap


def before(original, _, args, kwargs):
    return original(kwargs["event"])


def after(original, _, args, kwargs):
    return original(*args, **kwargs).content


async def abefore(original, _, args, kwargs):
    return await original(kwargs["event"])


async def aafter(original, _, args, kwargs):
    return (await original(*args, **kwargs)).content


def till(wrapper, paid):
    class Till:
        def pay(self, call):
            paid.append(call)
            return {"A-1": "receipt"}[call]

        async def apay(self, call):
            return self.pay(call)

    is_async = inspect.iscoroutinefunction(wrapper)
    wrap(Till, "apay" if is_async else "pay", wrapper)
    return lambda call: asyncio.run(Till().apay(call=call)) if is_async else Till().pay(call=call)


def is_noted(project):
    return any("does not fit" in note for note in symrepl.load(project.bundles[0]).notes)


@pytest.mark.parametrize("wrapper", [before, after, abefore, aafter])
def test_a_wrapper_that_no_longer_fits_costs_a_note_and_the_method_runs_once(project, wrapper):
    pay = till(wrapper, paid := [])
    with pytest.warns(symrepl.RecordingWarning, match=r"does not fit this version's Till.a?pay"):
        assert symrepl.record(lambda: pay("A-1"))() == "receipt"
    assert (paid, is_noted(project)) == (["A-1"], True)


@pytest.mark.parametrize("wrapper", [after, aafter])
def test_the_methods_own_error_reaches_the_program_and_it_is_not_tried_again(project, wrapper):
    pay = till(wrapper, paid := [])
    with pytest.raises(KeyError, match="B-2"):
        symrepl.record(lambda: pay("B-2"))()
    assert (paid, is_noted(project)) == (["B-2"], False)


@pytest.mark.filterwarnings("ignore::symrepl.RecordingWarning")
@pytest.mark.parametrize("wrapper", [before, abefore])
def test_a_replay_does_not_run_a_method_that_its_wrapper_could_not_freeze(project, wrapper):
    pay = till(wrapper, paid := [])
    main = symrepl.record(lambda: pay("A-1"))
    main()
    divergence = symrepl.replay(project.bundles[0], fn=main).divergence
    assert ("KeyError: 'event'" in divergence.reason + divergence.diff, paid) == (True, ["A-1"])


def test_an_error_of_the_users_code_is_no_misfit_however_the_wrapper_reached_it(project):
    def pay(call):
        paid.append(call)
        raise ValueError("declined")

    def wrapper(original, _, args, kwargs):
        return symrepl.adapter.perform(Action("tool", "pay", kwargs), lambda: pay(**kwargs))

    through = till(wrapper, paid := [])
    with pytest.raises(ValueError, match="declined"):
        symrepl.record(lambda: through("A-1"))()
    assert (paid, is_noted(project)) == (["A-1"], False)


def clerk_class(ran):
    class Clerk:
        def use(self, item):
            ran.append(item)
            return item.upper()

        async def ause(self, item):
            ran.append(item)
            return item.upper()

        async def stream(self, item):
            ran.append(item)
            for piece in ("looking", item.upper()):
                yield piece

        def talk(self):
            yield self.use("d")

    return Clerk


async def use_all(clerk):
    streamed = [piece async for piece in clerk.stream("c")]
    return [clerk.use("a"), await clerk.ause("b"), *streamed, *clerk.talk()]


def test_sync_async_and_streaming_methods_and_later_overrides_are_named_and_frozen_alike(project):
    base, methods = clerk_class(ran := []), ("use", "ause", "stream")
    freeze(base, methods, lambda _, item: Action("tool", "use", item), subclasses=True)
    within(base, ("ause", "stream", "talk"), lambda *_: agent("clerk"))

    class Own(base):
        def use(self, item):
            ran.append(item)
            return item

    main = symrepl.record(lambda: asyncio.run(use_all(Own())))
    assert main() == ["a", "B", "looking", "C", "d"]
    steps = [(step.agent, step.output) for step in symrepl.load(project.bundles[0]).steps]
    assert steps == [("clerk", "C"), (None, "a"), ("clerk", "B"), ("clerk", "d")]
    assert (symrepl.replay(project.bundles[0], fn=main).divergence, sorted(ran)) == (None, list("abcd"))


@pytest.mark.parametrize("change", [freeze, within])
def test_a_description_whose_parameters_no_longer_fit_costs_only_a_note(project, change):
    clerk = clerk_class(ran := [])
    change(clerk, ("use", "ause", "stream"), lambda _, item, context: None)
    with pytest.warns(symrepl.RecordingWarning, match="does not fit"):
        assert symrepl.record(lambda: asyncio.run(use_all(clerk())))() == ["A", "B", "looking", "C", "D"]
    assert sorted(ran) == list("abcd")


def test_a_call_through_two_http_adapters_is_one_step(project):
    import httpx

    from symrepl.adapter import HttpHead, HttpRequest, open_exchange

    url, body = f"{project.server.url}/chat/completions", b'{"model":"m","messages":[{"role":"user","content":"Hi"}]}'

    @symrepl.record
    def main():
        exchange = open_exchange(HttpRequest("POST", url, [("content-type", "application/json")], body))
        with exchange.sending():
            response = httpx.post(url, content=body, verify=False)
        exchange.received(HttpHead(response.status_code))
        return len(b"".join(exchange.relay(response.iter_bytes())))

    main()
    assert ([step.kind for step in symrepl.load(project.bundles[0]).steps], len(project.server.requests)) == (
        ["model"],
        1,
    )


MINIBOTS = """
import json, os, httpx

class Bot:
    def __init__(self, name):
        self.name = name

    def think(self, text):
        body = {"model": "m", "messages": [{"role": "user", "content": text}]}
        reply = httpx.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body, verify=False)
        return reply.json()["choices"][0]["message"]["content"]

    def use(self, tool, arguments):
        return tool(**arguments)
"""
PROGRAM = """
import minibots, symrepl

def pay(amount):
    print("paid", file=open("effects.log", "a"), flush=True)
    return amount

@symrepl.record(check=lambda result: False)
def main():
    bot = minibots.Bot("clerk")
    return bot.think(f"{bot.think('What is due?')} {bot.use(pay, {'amount': 3})}")

if __name__ == "__main__":
    main()
"""
MODEL = """
import pytest
from support.model_server import ModelServer

@pytest.fixture
def model(monkeypatch):
    with ModelServer(lambda request: "Done.") as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.env["OPENAI_BASE_URL"])
        yield server.requests
"""


def test_the_manuals_adapter_passes_the_public_kit_from_outside_the_project(project):
    root = Path(__file__).parents[2]
    adapter, entry_point, test = re.findall(r"```\w+\n(.*?)```", (root / "docs/adapters.md").read_text(), re.DOTALL)[:3]
    assert "symrepl._" not in adapter + test
    points = entry_point.replace('project.entry-points."symrepl.adapters"', "symrepl.adapters").replace('"', "")
    files = {
        "minibots.py": MINIBOTS,
        "minibots_adapter.py": adapter,
        "minibots-1.4.dist-info/METADATA": "Name: minibots\nVersion: 1.4\n",
        "minibots-1.4.dist-info/entry_points.txt": points,
        "clerk.py": PROGRAM,
        "conftest.py": MODEL,
        "test_minibots.py": f"{test}    repeats = 1\n",
    }
    for name, text in files.items():
        project.write(text, name)
    env = {"PYTHONPATH": f"{project.folder}:{root / 'tests'}", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    ran = project.python("-m", "pytest", "-q", "--tb=short", "test_minibots.py", env=env)
    assert "5 passed" in ran.stdout, ran.stdout
