"""The wire formats against what the installed SDKs send and accept."""

import copy
import json
from dataclasses import replace

import anthropic
import openai
import pytest

from support.model_server import Call, ModelServer, Reply
from symrepl._providers import PROVIDERS, ModelRequest, provider_of
from symrepl._trace import Message, ToolCall

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "additionalProperties": False}
SPEC = {"name": "weather", "description": "Today's", "parameters": SCHEMA, "strict": True}
QUESTION = {"role": "user", "content": "Oslo or Rome?"}
TEXT = "Tromsø\u2028is\n\ndata: cold 🥶"
BUSY = Reply(TEXT, (Call("weather", city="Oslo"), Call("weather", city="Rome")), thinking="Ask both.")


class Sdk:
    """One API through its SDK, which checks every response against its own types."""

    def __init__(self, url):
        options = {"base_url": url, "api_key": "k", "max_retries": 0, "_strict_response_validation": True}
        self.resource = self.resource_of(options)

    def send(self, body, stream=False):
        if not stream:
            return self.resource.create(**body)
        with self.resource.stream(**body) as events:
            return getattr(events, self.final)()

    def raw(self, body, stream=False):
        with self.resource.with_streaming_response.create(**body, stream=stream) as response:
            return response.text()


class Chat(Sdk):
    name, final = "openai-chat", "get_final_completion"

    def resource_of(self, options):
        return openai.OpenAI(**options).chat.completions

    def first(self):
        messages = [{"role": "developer", "content": "Be brief."}, QUESTION]
        return {"model": "m", "messages": messages, "tools": [{"type": "function", "function": SPEC}]}

    def text(self, response):
        return response.choices[0].message.content

    def follow(self, response):
        said = response.choices[0].message
        results = [{"role": "tool", "tool_call_id": call.id, "content": "mild"} for call in said.tool_calls]
        return [said.model_dump(exclude_none=True), *results]


class Responses(Sdk):
    name, final = "openai-responses", "get_final_response"

    def resource_of(self, options):
        return openai.OpenAI(**options).responses

    def first(self):
        tools = [{"type": "function", **SPEC}]
        return {"model": "m", "instructions": "Be brief.", "input": [QUESTION], "tools": tools}

    def text(self, response):
        return response.output_text

    def follow(self, response):
        calls = [item for item in response.output if item.type == "function_call"]
        results = [{"type": "function_call_output", "call_id": c.call_id, "output": "mild"} for c in calls]
        return [*(item.to_dict(warnings=False) for item in response.output), *results]


class Anthropic(Sdk):
    name, final = "anthropic-messages", "get_final_message"

    def resource_of(self, options):
        return anthropic.Anthropic(**options).messages

    def first(self):
        tools = [{"name": "weather", "description": "Today's", "input_schema": SCHEMA}]
        return {"model": "m", "max_tokens": 99, "system": "Be brief.", "messages": [QUESTION], "tools": tools}

    def text(self, response):
        return "".join(block.text for block in response.content if block.type == "text")

    def follow(self, response):
        calls = [block for block in response.content if block.type == "tool_use"]
        results = [{"type": "tool_result", "tool_use_id": call.id, "content": "mild"} for call in calls]
        said = [block.to_dict() for block in response.content]
        return [{"role": "assistant", "content": said}, {"role": "user", "content": results}]


@pytest.fixture
def server():
    with ModelServer(lambda request: BUSY) as server:
        yield server


@pytest.fixture(params=[Chat, Responses, Anthropic])
def sdk(request, server):
    return request.param(server.url)


streamed_or_not = pytest.mark.parametrize("stream", [False, True])


def prompt(wire, body):
    return [*wire.read_system(body), *(m for i in body[wire.conversation_key] for m in wire.read_item(i))]


def canned(sdk, server, body, stream, data):
    """What the SDK makes of these bytes. A request that names no model goes to the server's site."""
    headers = {"content-type": "text/event-stream" if stream else "application/json"}
    server.site = lambda *request: (200, headers, data)
    omit = anthropic.omit if isinstance(sdk, Anthropic) else openai.omit
    return sdk.send(body | {"extra_body": {"model": omit}}, stream)


def second_request(sdk, response):
    body, key = sdk.first(), PROVIDERS[sdk.name].conversation_key
    return body | {key: body[key] + sdk.follow(response)}


@streamed_or_not
def test_a_reply_reads_as_it_does_when_the_program_sends_it_back(sdk, server, stream):
    wire, raw = PROVIDERS[sdk.name], sdk.raw(sdk.first(), stream)
    reply = wire.read_reply(raw)
    assert (reply.message.text, reply.message.thinking, reply.error) == (TEXT, "Ask both.", None)
    assert [call.arguments for call in reply.message.tool_calls] == [{"city": "Oslo"}, {"city": "Rome"}]
    assert wire.tool_calls(raw.encode()) == reply.message.tool_calls
    assert reply.usage.input_tokens > reply.usage.output_tokens > 20
    assert reply.stop_reason in {"tool_calls", "tool_use", "completed"}

    sdk.send(second_request(sdk, canned(sdk, server, sdk.first(), stream, raw.encode())))
    sent = server.requests[-1]
    assert provider_of(ModelRequest(wire.endpoint, sent.body)).name == sent.api == sdk.name
    assert [(tool.name, tool.parameters) for tool in wire.read_tools(sent.body)] == [("weather", SCHEMA)]
    assert (sent.tools, sent.tool_results, sent.last[:4]) == (["weather"], ["mild", "mild"], "mild")
    system, question, *turn, oslo, rome = prompt(wire, sent.body)
    assert (system, question) == (Message("system", "Be brief."), Message("user", "Oslo or Rome?"))
    assert [oslo, rome] == [Message("tool", "mild", tool_call_id=c.id) for c in reply.message.tool_calls]
    if sdk.name == "openai-responses":
        assert "\n".join(filter(None, map(str, turn))) == str(reply.message)
    else:
        assert turn == [reply.message]


@streamed_or_not
def test_the_sdk_accepts_a_written_answer(sdk, server, stream):
    answer = PROVIDERS[sdk.name].write_answer(
        ModelRequest("", sdk.first() | {"stream": stream}), Message("assistant", TEXT)
    )
    assert answer.content_type == ("text/event-stream" if stream else "application/json")
    assert sdk.text(canned(sdk, server, sdk.first(), stream, b"".join(answer.chunks))) == TEXT
    assert server.requests == []


@streamed_or_not
def test_the_sdk_accepts_written_tool_calls(sdk, server, stream):
    wire, reply = (
        PROVIDERS[sdk.name],
        Message("assistant", TEXT, tool_calls=(ToolCall("c1", "weather", {"city": "Å"}),)),
    )
    answer = wire.write_answer(ModelRequest("", sdk.first() | {"stream": stream}), reply)
    response = canned(sdk, server, sdk.first(), stream, b"".join(answer.chunks))
    assert wire.read_reply(response.to_json(warnings=False)).message.tool_calls == reply.tool_calls


def test_a_hint_comes_last_in_a_request_that_the_api_accepts(sdk, server):
    wire = PROVIDERS[sdk.name]
    for body in (sdk.first(), second_request(sdk, sdk.send(sdk.first()))):
        before = copy.deepcopy(body)
        sdk.send(wire.add_hint(body, "Use Celsius."))
        assert server.requests[-1].last.endswith("Use Celsius.")
        assert "Oslo or Rome?" in server.requests[-1].text
        assert body == before


def test_thinking_made_under_a_hint_is_refused_until_it_is_dropped(server):
    sdk, wire = Anthropic(server.url), PROVIDERS["anthropic-messages"]
    response = sdk.send(wire.add_hint(sdk.first(), "Use Celsius."))
    following = second_request(sdk, response)
    with pytest.raises(anthropic.BadRequestError, match="signature"):
        sdk.send(following)
    sdk.send(wire.drop_thinking(following, wire.read_reply(response.to_json()).signatures))
    assert server.requests[-1].tool_results == ["mild", "mild"]


def test_a_hint_goes_before_a_prefill_whose_thinking_it_makes_stale(server):
    sdk = Anthropic(server.url)
    server.script = lambda request: Reply("It is", thinking="Hm.")
    prefill = {"role": "assistant", "content": [block.to_dict() for block in sdk.send(sdk.first()).content]}
    sdk.send(PROVIDERS[sdk.name].add_hint(sdk.first() | {"messages": [QUESTION, prefill]}, "Use Celsius."))
    assert server.requests[-1].text == "Be brief.\nOslo or Rome?\nUse Celsius.\nIt is"


def test_a_tool_call_left_unanswered_is_refused(sdk):
    body, key = second_request(sdk, sdk.send(sdk.first())), PROVIDERS[sdk.name].conversation_key
    with pytest.raises((openai.BadRequestError, anthropic.BadRequestError)) as refusal:
        sdk.send(body | {key: [*body[key][:-1], QUESTION]})
    text = refusal.value.response.text
    reply = PROVIDERS[sdk.name].read_reply(text)
    assert (reply.message, reply.error) == (None, json.loads(text)["error"]["message"])


def test_a_stream_cut_anywhere_reads_as_a_start_of_the_whole(sdk):
    wire, raw = PROVIDERS[sdk.name], sdk.raw(sdk.first(), stream=True)
    replies = [wire.read_reply(raw[:cut]) for cut in [*range(9), *range(9, len(raw), 23)]]
    texts = {reply.message.text for reply in replies if reply.message}
    assert len(texts) == 4
    assert all(TEXT.startswith(text) for text in texts)
    assert not any(reply.error for reply in replies)
    assert replies[len(replies) // 2].stop_reason is None


@streamed_or_not
@pytest.mark.parametrize("encoding", ["gzip", "br"])
def test_the_server_compresses(sdk, server, stream, encoding):
    server.script = lambda request: replace(BUSY, encoding=encoding)
    assert sdk.text(sdk.send(sdk.first(), stream)) == TEXT


@streamed_or_not
@pytest.mark.parametrize("drop", ["before", "midway"])
def test_the_server_drops_connections(server, stream, drop):
    sdk = Chat(server.url)
    server.script = lambda request: replace(BUSY, drop=drop)
    with pytest.raises(Exception, match=r"Connection error|peer closed"):
        sdk.raw(sdk.first(), stream)


def test_a_stopped_server_answers_no_open_connection(server):
    sdk = Anthropic(server.url)
    assert sdk.resource.count_tokens(model="m", messages=[QUESTION]).input_tokens > 0
    server.stop()
    with pytest.raises(anthropic.APIConnectionError):
        sdk.send(sdk.first())
    assert (server.requests, len(server.other)) == ([], 1)
