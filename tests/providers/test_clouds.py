"""What the SDKs' tests do not reach: other makers on Bedrock, images, errors in a stream, and whom a key goes to."""

import json

import pytest

from symrepl._base.http import HttpRequest
from symrepl._providers import PROVIDERS, ModelRequest, event_stream, provider_of
from symrepl._trace import Message, ToolCall, Usage

USER = [{"role": "user", "content": "Hi"}]
BLOCKS = [{"role": "user", "content": [{"text": "Hi"}]}]
CONVERSE, TEXT = PROVIDERS["bedrock-converse"], PROVIDERS["text-completion"]
REQUESTS = [
    ("/model/amazon.nova/invoke", {"messages": BLOCKS}, "bedrock-converse"),
    ("/model/amazon.nova/invoke-with-response-stream", {"messages": BLOCKS}, "bedrock-converse"),
    ("/model/m/converse-stream", {"messages": BLOCKS}, "bedrock-converse"),
    ("/model/openai.gpt-oss/invoke-with-response-stream", {"messages": USER}, "openai-chat"),
    ("/model/meta.llama3/invoke", {"prompt": "Hi"}, "text-completion"),
    ("/model/amazon.titan-text/invoke-with-response-stream", {"inputText": "Hi"}, "text-completion"),
    ("/api/generate", {"model": "m", "prompt": "Hi"}, "text-completion"),
    ("/v1/completions", {"model": "m", "prompt": "Hi", "stream": True}, "text-completion"),
    ("/api/chat", {"model": "m", "messages": USER}, "ollama-chat"),
    ("/v1/models/m:streamGenerateContent", {"contents": [{"parts": [{"text": "Hi"}]}]}, "gemini"),
]


@pytest.mark.parametrize(("path", "body", "name"), REQUESTS)
def test_each_takes_a_hint_another_model_and_an_answer(path, body, name):
    provider = provider_of(request := ModelRequest(f"https://h{path}", body))
    assert provider.name == name
    assert "HINT" in json.dumps(provider.add_hint(body, "HINT"))
    assert provider.model_of(provider.set_model(request, "arn:a/b")) == "arn:a/b" or name == "gemini"
    answer = provider.write_answer(request, Message("assistant", "Hello"))
    assert provider.read_reply(b"".join(answer.chunks)).message.text == "Hello"
    if provider is not TEXT:
        calls = (ToolCall("" if name == "ollama-chat" else "c", "f", {"a": 1}),)
        written = provider.write_answer(request, Message("assistant", tool_calls=calls))
        assert provider.tool_calls(b"".join(written.chunks)) == calls


@pytest.mark.parametrize(
    ("path", "body", "is_model"),
    [
        ("/v2/chat", {"model": "command-r", "messages": USER}, True),
        ("/generate", {"inputs": "Hi", "parameters": {"max_new_tokens": 9}}, True),
        ("/model/amazon.titan-embed-text-v2/invoke", {"inputText": "Hi"}, False),
        ("/cars", {"model": "Golf", "text": "For sale"}, False),
        ("/thermostat/predict", {"temperature": 20, "input": 1}, False),
        ("/v1/threads/t/runs", {"model": "m", "additional_messages": USER}, False),
        ("/api/logs", {"model": "m", "messages": USER}, False),
    ],
)
def test_an_unknown_shape_is_a_model_call_only_on_two_signs(path, body, is_model):
    assert (provider_of(ModelRequest(f"https://h{path}", body)) is not None) == is_model


@pytest.mark.parametrize(
    "reply",
    [
        {"generation": "Hi", "prompt_token_count": 3, "generation_token_count": 2},
        {"inputTextTokenCount": 3, "results": [{"outputText": "Hi", "tokenCount": 2}]},
        {"response": "Hi", "prompt_eval_count": 3, "eval_count": 2},
        {"choices": [{"text": "Hi"}], "usage": {"prompt_tokens": 3, "completion_tokens": 2}},
    ],
)
def test_each_makers_completion_is_read(reply):
    assert TEXT.read_reply(json.dumps(reply))[:2] == (Message("assistant", "Hi"), Usage(3, 2))


def test_a_hint_stays_in_the_users_turn_of_a_chat_template():
    assert TEXT.add_hint({"prompt": "[INST] Hi[/INST]"}, "HINT") == {"prompt": "[INST] Hi\n\nHINT[/INST]"}


@pytest.mark.parametrize(
    ("name", "item"),
    [
        ("gemini", {"parts": [{"inline_data": {"mime_type": "image/jpeg", "data": "_9j_"}}]}),
        ("bedrock-converse", {"content": [{"image": {"format": "jpeg", "source": {"bytes": "/9j/"}}}]}),
        ("ollama-chat", {"role": "user", "images": ["/9j/"]}),
    ],
)
def test_an_image_is_read(name, item):
    assert PROVIDERS[name].read_item(item)[0].images == ("data:image/jpeg;base64,/9j/",)


def test_an_exception_in_an_event_stream_is_kept_and_a_frame_cut_short_is_left_out():
    events = (
        b'event: chunk\ndata: {"a":\ndata: 1}\n\nevent: error\nid: throttlingException\ndata: {"message": "Slow"}\n\n'
    )
    frames = b"".join(event_stream.as_frames(events))
    assert b":exception-type" in frames
    assert b"".join(event_stream.as_events(frames + frames[:20])) == events
    assert CONVERSE.read_reply(events).error == "Slow"


def test_llama_gets_a_hint_inside_the_tools_result():
    body = {"messages": [{"role": "user", "content": [{"toolResult": {"content": [{"text": "rain"}]}}]}]}
    hinted = ModelRequest("https://h/model/meta.llama4/converse", CONVERSE.add_hint(body, "HINT"))
    sent = CONVERSE.rewrite(HttpRequest("POST", hinted.url), hinted)
    assert sent.body.decode() == json.dumps(body).replace("rain", "rain\\n\\nHINT")


def test_a_hint_after_a_call_by_code_in_a_thread_joins_the_instructions():
    claude, result = PROVIDERS["anthropic-messages"], {"type": "tool_result", "tool_use_id": "c"}
    call = {"type": "tool_use", "id": "c", "caller": {"type": "code_execution"}}
    hinted = claude.add_hint({"messages": [{"role": "user", "content": [result]}]}, "HINT")
    whole = claude.with_earlier(
        hinted, {"system": "Be brief.", "messages": USER}, claude.read_turn({"content": [call]})
    )
    assert whole["messages"][-1]["content"] == [result]
    assert [block["text"] for block in whole["system"]] == ["Be brief.", "HINT"]


@pytest.mark.parametrize(
    ("origin", "is_trusted"),
    [
        ("https://bedrock-runtime.eu-west-1.amazonaws.com", True),
        ("http://bedrock-runtime.eu-west-1.amazonaws.com", False),
        ("https://bedrock-runtime.s3.amazonaws.com", False),
        ("https://bedrock-runtime.eu-west-1.amazonaws.com.example", False),
    ],
)
def test_a_clouds_credentials_go_only_to_its_own_hosts(origin, is_trusted):
    request = CONVERSE.address({}, {"AWS_BEARER_TOKEN_BEDROCK": "k"}, f"{origin}/model/m/converse")
    assert request.header("authorization") == "Bearer k" * is_trusted


@pytest.mark.parametrize("unit", ["Tokens", "TokenCount"])
def test_bedrocks_cache_writes_are_counted_by_how_long_they_last(unit):
    usage = {"inputTokens": 10, "outputTokens": 5, f"cacheReadInput{unit}": 70, f"cacheWriteInput{unit}": 20}
    usage["cacheDetails"] = [{"ttl": "1h", "inputTokens": 12}, {"ttl": "5m", "inputTokens": 8}]
    for body in (json.dumps({"usage": usage}), f"data: {json.dumps({'usage': usage})}\n\n"):
        assert CONVERSE.read_reply(body).usage == Usage(100, 5, 70, 20, 12)
