"""What a `Provider` does beyond reading: models in addresses, faults, keys, and requests that no program made."""

import json
import urllib.request

import pytest

from support.model_server import ModelServer
from support.model_server import Reply as Scripted
from symrepl._providers import PROVIDERS, ModelRequest, Question, UnsupportedError, provider_named, provider_of
from symrepl._trace import Message, ToolCall, ToolSpec

CHAT, ANTHROPIC = PROVIDERS["openai-chat"], PROVIDERS["anthropic-messages"]
TURNS = [{"role": "user", "content": "Hi"}]
CLOUD = {"anthropic_version": "v", "messages": TURNS}
each_provider = pytest.mark.parametrize("provider", PROVIDERS.values(), ids=PROVIDERS)


@pytest.mark.parametrize(
    ("url", "body"),
    [
        ("https://h/v1/chat/completions", {"model": "old", "messages": TURNS}),
        ("https://h/openai/deployments/old/chat/completions?api-version=1", {"model": "old", "messages": TURNS}),
        ("https://h/v1/projects/p/publishers/anthropic/models/old:streamRawPredict", CLOUD),
        ("https://h/v1/projects/p/publishers/mistralai/models/old:rawPredict", {"model": "old", "messages": TURNS}),
        ("https://h/model/old/invoke", CLOUD),
    ],
)
def test_the_model_is_read_and_set_wherever_the_request_names_it(url, body):
    request = ModelRequest(url, body)
    provider = provider_of(request)
    changed = provider.set_model(request, "new@1")
    assert (provider.model_of(request), provider.model_of(changed)) == ("old", "new@1")
    assert json.dumps(changed) == json.dumps(request).replace("old", "new@1")


@each_provider
@pytest.mark.parametrize(
    ("status", "words", "fault"),
    [
        (200, None, None),
        (200, "Overloaded", "outage"),
        (429, "Slow down", "outage"),
        (529, "Overloaded", "outage"),
        (400, "Your credit balance is too low to access the API", "outage"),
        (400, "API key not valid", "outage"),
        (400, "prompt is too long", "refusal"),
        (422, "roles must alternate", "refusal"),
    ],
)
def test_an_outage_is_told_from_a_refusal(provider, status, words, fault):
    assert provider.fault(status, provider.read_reply(json.dumps({"error": words}))) == fault


@pytest.mark.parametrize(
    ("url", "key"),
    [
        (None, "Bearer ours"),
        ("https://gateway.example/v1/chat/completions", "Bearer ours"),
        ("https://gateway.example/theirs/chat/completions", ""),
        ("https://gateway.example/v1/../theirs/chat/completions", ""),
        ("https://api.deepseek.com/chat/completions", "Bearer theirs"),
        ("https://api.openai.com/v1/chat/completions", ""),
        ("http://api.deepseek.com/chat/completions", ""),
        ("https://api.deepseek.com.example/chat/completions", ""),
        ("/chat/completions", ""),
    ],
)
def test_a_key_goes_only_to_the_server_that_it_belongs_to(url, key):
    environ = {"OPENAI_BASE_URL": "https://gateway.example/v1", "OPENAI_API_KEY": "ours", "DEEPSEEK_API_KEY": "theirs"}
    assert CHAT.address({}, environ, url).header("authorization") == key


@pytest.mark.parametrize("provider", [each for each in PROVIDERS.values() if each.prefix])
def test_a_written_request_is_accepted_and_reads_back(provider):
    call = ToolCall("c1", "weather", {"city": "Oslo"})
    prompt = [
        Message("system", "Be brief."),
        Message("user", "Oslo?"),
        Message("assistant", tool_calls=(call,)),
        Message("tool", "mild", tool_call_id="c1"),
    ]
    body = provider.write_request(Question("m", prompt, [ToolSpec("weather")], max_tokens=9))
    items = body[provider.conversation_key]
    assert [*provider.read_system(body), *(m for item in items for m in provider.read_item(item))] == prompt
    with ModelServer(lambda request: Scripted("Mild.")) as server:
        own = provider.servers[0]
        request = provider.address(body, {own.url_variable: server.url, own.key_variable: "k"})
        with urllib.request.urlopen(urllib.request.Request(request.url, request.body, dict(request.headers))) as got:
            assert provider.read_reply(got.read()).message.text == "Mild."


def test_an_unknown_format_reads_as_nothing_and_refuses_each_change_by_name():
    unknown, request = provider_named("newer"), ModelRequest("https://h/generate", {"prompt": "Hi"})
    assert unknown.read_reply(b"\x00\xff").message is None
    for change, name in [
        (lambda: unknown.add_hint(request.body, "x"), "hint"),
        (lambda: unknown.set_model(request, "x"), "choose the model"),
        (lambda: unknown.write_answer(request, Message("assistant", "x")), "replace the answer"),
    ]:
        with pytest.raises(UnsupportedError, match=name):
            change()
