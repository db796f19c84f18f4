import re
from types import SimpleNamespace

import pytest

import symrepl
from support.conformance import Conformance
from support.model_server import Call
from support.site import LAUNCH, PASSWORD, Site

PROGRAM = """
import asyncio, socket

from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_ext.agents.web_surfer import MultimodalWebSurfer
from autogen_ext.models.openai import OpenAIChatCompletionClient
from playwright.async_api import async_playwright

import symrepl


class Client(OpenAIChatCompletionClient):
    def remaining_tokens(self, messages, **options):
        socket.create_connection(("127.0.0.1", {port})).close()  # As tiktoken does, for its tables.
        return 10_000


@symrepl.record(check=lambda result: "MENDED" in result)
async def main():
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(**{launch!r})
        client, context = Client(model="gpt-4o-2024-08-06"), await browser.new_context()
        surfer = MultimodalWebSurfer("surfer", client, playwright=playwright, context=context, start_page={page!r})
        result = await RoundRobinGroupChat([surfer], max_turns={turns}).run(task="Look around.")
        return result.messages[-1].to_text()


if __name__ == "__main__":
    asyncio.run(main())
"""


@pytest.fixture
def site():
    site = Site()
    yield site
    site.switch_off()


@pytest.fixture(scope="module")
def kept():
    """WebSurfer sleeps for seconds when it is recorded, so the conformance tests share one recording."""
    kept = SimpleNamespace(site=Site(), content=None, requests=[])
    yield kept
    kept.site.switch_off()


def program(site, path, turns):
    return PROGRAM.format(port=site.host.partition(":")[2], launch=LAUNCH, page=site.url + path, turns=turns)


def target(request, name):
    return int(re.findall(rf'"id": (\d+), "name": "{name}"', request.text)[-1])


class TestWebSurfer(Conformance):
    steps = (("model", "surfer"), ("tool", "surfer"))
    prompt = "Look around."
    tool_runs = 0
    repeats = 2

    def script(self, request):
        return Call("click", target_id=target(request, "Help"))

    def mend(self, answer):
        return "Done. MENDED"

    @pytest.fixture
    def bundle(self, project, kept):
        project.server.script, source = self.script, program(kept.site, "/", turns=1)
        if kept.content is None:
            kept.content, kept.requests = project.record(source).read_bytes(), list(project.server.requests)
        project.write(source)
        project.server.requests[:] = kept.requests
        (bundle := project.folder / "kept.symrepl").write_bytes(kept.content)
        return bundle


def test_a_fork_after_a_login_goes_on_in_the_same_session(project, site):
    def shopper(request):
        if "Order for ada" in request.text:
            item = "gadget" if "Buy a gadget." in request.text else "widget"
            return Call("input_text", input_field_id=target(request, "Item"), text_value=item)
        if "I typed 'ada'" in request.text:
            return Call("input_text", input_field_id=target(request, "Password"), text_value=PASSWORD)
        return Call("input_text", input_field_id=target(request, "User"), text_value="ada")

    project.server.script = shopper
    project.write("[tool.symrepl]\nkeep_cookies = true", "pyproject.toml")
    bundle = project.record(program(site, "/login", turns=3))
    assert [step.name for step in symrepl.load(bundle).steps if step.kind == "tool"] == ["input_text"] * 3
    site.hits.clear()
    (held,) = project.fork(bundle, at=4, hint="Buy a gadget.")
    assert ([each.name for each in held.held_back], site.hits) == ([f"POST {site.host}/buy"], [])
    (allowed,) = project.fork(bundle, at=4, hint="Buy a gadget.", allow=["POST *"])
    assert "Order placed" in allowed.result
    assert (site.hits, site.orders) == (["POST /buy", "GET /receipt"], [("ada", "widget"), ("ada", "gadget")])


def test_a_failed_action_and_a_summary_replay_with_no_connection(project, site):
    def script(request):
        if not request.tools:
            return "A shop."
        return Call("summarize_page") if len(project.server.requests) > 1 else Call("visit_url", url="http://")

    project.server.script = script
    bundle = project.record(program(site, "/", turns=2))
    trace = symrepl.load(bundle)
    assert "invalid URL" in trace.steps[1].error
    assert [step.kind for step in trace.steps] == ["model", "tool", "model", "model"]
    replay = project.replay(bundle)
    assert (replay.divergence, replay.result) == (None, "A shop.")
