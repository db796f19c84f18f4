"""Forms that providers and chat logs hold, and the scripted server does not write."""

import json

import pytest

from symrepl._base.http import HttpRequest
from symrepl._bundle.secrets import Secrets
from symrepl._engine.effects.requests import describe
from symrepl._engine.record.bodies import Bodies
from symrepl._providers import PROVIDERS, ModelRequest
from symrepl._trace import Message, ToolCall, Usage

CHAT, RESPONSES, ANTHROPIC = map(PROVIDERS.get, ["openai-chat", "openai-responses", "anthropic-messages"])
TURNS = [{"role": "user", "content": "Hi"}]
PNG = "data:image/png;base64,AAAA"
VERTEX = "/v1/projects/p/locations/l/publishers/anthropic/models/"


def stream(*events):
    return "".join(f"data: {json.dumps(event, ensure_ascii=False)}\n\n" for event in events)


def chat_stream(*deltas):
    return stream(*({"choices": [{"index": 0, "delta": delta}]} for delta in deltas))


@pytest.mark.parametrize(
    ("path", "body", "name"),
    [
        ("/openai/deployments/d/chat/completions?api-version=1", {"messages": TURNS}, "openai-chat"),
        ("/v1/responses", {"model": "m", "previous_response_id": "r"}, "openai-responses"),
        ("/v1/responses", {"prompt": {"id": "p"}}, "openai-responses"),
        ("/v1/messages?beta=true", {"model": "m", "messages": TURNS}, "anthropic-messages"),
        (VERTEX + "c:rawPredict", {"anthropic_version": "v", "messages": TURNS}, "anthropic-messages"),
        (VERTEX + "c:streamRawPredict", {"anthropic_version": "v", "messages": TURNS}, "anthropic-messages"),
        (VERTEX + "count-tokens:rawPredict", {"anthropic_version": "v", "messages": TURNS}, None),
        ("/v1/messages/count_tokens", {"model": "m", "messages": TURNS}, None),
        ("/v1/responses/input_tokens", {"model": "m", "input": "Hi"}, None),
        ("/api/messages", {"channel": "c", "messages": TURNS}, None),
        ("/v1/threads/t/messages", TURNS[0], None),
        ("/survey/responses", {"input": "yes"}, None),
        ("/v1/chat/completions", [TURNS], None),
    ],
)
def test_only_model_calls_have_a_wire(path, body, name):
    def described(method):
        return describe(
            HttpRequest(method, f"http://localhost{path}", (), json.dumps(body).encode()), Secrets(), Bodies()
        )

    assert (described("POST").name if described("POST").kind == "model" else None) == name
    assert described("GET").kind == "http"


@pytest.mark.parametrize(
    ("wire", "image"),
    [
        (CHAT, {"type": "image_url", "image_url": {"url": PNG}}),
        (RESPONSES, {"type": "input_image", "image_url": PNG}),
        (
            ANTHROPIC,
            {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}},
        ),
    ],
)
def test_images_stay_out_of_the_text(wire, image):
    item = {"role": "user", "content": [{"type": "text", "text": "What is it?"}, image]}
    assert wire.read_item(item) == (Message("user", "What is it?", images=(PNG,)),)


def test_interleaved_call_fragments_find_their_own_call():
    def piece(index, arguments, **start):
        return {"tool_calls": [{"index": index, "function": {"arguments": arguments, **start}}]}

    text = chat_stream(piece(0, '{"x"', name="a"), piece(1, '{"y', name="b"), piece(0, ": 1}"))
    assert CHAT.read_reply(text).message.tool_calls == (ToolCall("", "a", {"x": 1}), ToolCall("", "b", '{"y'))


def test_streamed_calls_with_no_index_are_told_apart_by_id():
    text = chat_stream(*({"tool_calls": [{"id": i, "function": {"name": "now"}}]} for i in "ab"))
    assert CHAT.read_reply(text).message.tool_calls == (ToolCall("a", "now", {}), ToolCall("b", "now", {}))


def test_a_legacy_function_call_reads_as_a_tool_call():
    text = chat_stream({"function_call": {"name": "f"}}, {"function_call": {"arguments": "[1]"}})
    resent = {"role": "assistant", "content": None, "function_call": {"name": "f", "arguments": "[1]"}}
    expected = Message("assistant", tool_calls=(ToolCall("", "f", [1]),))
    assert (CHAT.read_reply(text).message,) == CHAT.read_item(resent) == (expected,)
    assert CHAT.read_item({"role": "function", "name": "f", "content": "2"}) == (Message("tool", "2", "f"),)


@pytest.mark.parametrize("data", [{"rows": 2}, [{"type": "city"}], [{"text": "a", "score": 1}], [1, 2], 0])
def test_a_logged_tool_result_that_is_data_is_kept(data):
    assert json.loads(CHAT.read_item({"role": "tool", "content": data})[0].text) == data


def test_a_refusal_is_the_text_and_the_stop_reason():
    output = [{"type": "message", "role": "assistant", "content": [{"type": "refusal", "refusal": "No."}]}]
    for reply in (
        CHAT.read_reply(chat_stream({"refusal": "No"}, {"refusal": "."})),
        RESPONSES.read_reply(json.dumps({"status": "completed", "output": output})),
    ):
        assert (reply.message.text, reply.stop_reason) == ("No.", "refusal")


def test_built_in_and_custom_tools_read_as_calls():
    items = [
        {"type": "web_search_call", "id": "w", "action": {"query": "Oslo"}},
        {"type": "custom_tool_call", "call_id": "c", "name": "sql", "input": "1"},
        {"type": "mcp_call", "id": "m", "name": "read", "arguments": "{}", "error": "Gone"},
    ]
    said = RESPONSES.read_reply(json.dumps({"output": items})).message
    assert str(said) == 'web_search({"action": {"query": "Oslo"}})\nsql(1)\nread({})'
    assert RESPONSES.read_item(items[2])[1] == Message("tool", "Gone", tool_call_id="m", is_error=True)
    screen = {"type": "computer_screenshot", "image_url": PNG}
    result = RESPONSES.read_item({"type": "computer_call_output", "call_id": "s", "output": screen})
    assert result == (Message("tool", tool_call_id="s", images=(PNG,)),)


def test_tool_results_come_out_of_a_user_turn():
    failed = {"type": "tool_result", "tool_use_id": "t", "content": "Gone", "is_error": True}
    turn = ANTHROPIC.read_item({"role": "user", "content": [failed, {"type": "text", "text": "Again"}]})
    assert turn == (Message("tool", "Gone", tool_call_id="t", is_error=True), Message("user", "Again"))


def test_input_tokens_include_the_cached_ones():
    details = {"cached_tokens": 70, "cache_write_tokens": 20}
    usages = [
        {"prompt_tokens": 100, "completion_tokens": 5, "prompt_tokens_details": details},
        {"input_tokens": 100, "output_tokens": 5, "input_tokens_details": details},
        {
            "input_tokens": 10,
            "output_tokens": 5,
            "cache_read_input_tokens": 70,
            "cache_creation_input_tokens": 20,
        },
    ]
    for wire, usage in zip([CHAT, RESPONSES, ANTHROPIC], usages, strict=True):
        assert wire.read_reply(json.dumps({"usage": usage})).usage == Usage(100, 5, 70, 20)


@pytest.mark.parametrize("wire", [each for each in PROVIDERS.values() if each.prefix])
@pytest.mark.parametrize(
    "event",
    [{"type": "error", "error": {"message": "Overloaded"}}, {"type": "error", "message": "Overloaded"}],
)
def test_an_error_event_keeps_what_came_before_it(wire, event):
    chunks = wire.write_answer(ModelRequest("", {"stream": True}), Message("assistant", "Half")).chunks
    upto = next(index for index, chunk in enumerate(chunks) if b"Half" in chunk)
    reply = wire.read_reply(b"".join(chunks[: upto + 1]).decode() + stream(event))
    assert (reply.message.text, reply.error, reply.stop_reason) == ("Half", "Overloaded", None)


@pytest.mark.parametrize("text", ["Busy\n", '{"error": "Busy"}', '[{"error": {"message": "Busy"}}]'])
def test_a_proxys_error_is_read(text):
    assert {wire.read_reply(text).error for wire in PROVIDERS.values()} == {"Busy"}


def test_a_stream_may_have_a_bom_comments_crlf_and_line_separators_in_its_text():
    text = "\ufeff: waiting\n\n" + chat_stream({"content": "a\u2028"}, {"content": "b"}).rstrip()
    assert CHAT.read_reply(text.replace("\n", "\r\n")).message.text == "a\u2028b"


def test_a_hint_follows_a_string_input_or_a_stored_conversation():
    hint = {"role": "user", "content": "Stop."}
    assert RESPONSES.add_hint({"input": "Hi"}, "Stop.") == {"input": [*TURNS, hint]}
    stored = {"previous_response_id": "r"}
    assert RESPONSES.add_hint(stored, "Stop.") == stored | {"input": [hint]}


def test_dropping_thinking_leaves_other_blocks_and_no_empty_turn():
    stale = {"role": "assistant", "content": [{"type": "redacted_thinking", "data": "old"}]}
    sound = {"role": "assistant", "content": [{"type": "thinking", "thinking": "", "signature": "new"}]}
    signatures = ANTHROPIC.read_reply(json.dumps(stale)).signatures
    assert ANTHROPIC.drop_thinking({"messages": [stale, sound]}, signatures) == {"messages": [sound]}
