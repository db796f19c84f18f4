"""Readers never raise. Random JSON seldom gets past the first key, so real shapes are damaged instead."""

import copy
import json
import random
import re
from pathlib import Path

import pytest

from symrepl import _providers as _wire
from symrepl._providers import PROVIDERS, ModelRequest, provider_named, provider_of
from symrepl._trace import Message

SOURCE = "".join(path.read_text() for path in sorted(Path(_wire.__file__).parent.rglob("*.py")))
WORDS = sorted(set(re.findall(r'"([a-z_.]+)"', SOURCE)))
ATOMS = [None, True, False, 0, 1, -1, 10**30, 0.5, float("inf"), "", "\ud800", "{", [], {}, [[]], [None]]
CALL = {"id": "c", "index": 0, "type": "function", "function": {"name": "f", "arguments": "{}"}}
BLOCKS = [
    {"type": "thinking", "thinking": "t", "signature": "s"},
    {"type": "tool_use", "id": "c", "name": "f", "input": {}},
    {"type": "tool_result", "tool_use_id": "c", "content": [{"type": "image", "source": {"data": "A"}}]},
    {"type": "document", "source": {"type": "text", "data": "d"}},
]
BLOCKS += [
    {"toolUse": {"toolUseId": "c", "name": "f", "input": {}}, "image": {"source": {"bytes": "A"}}},
    {"toolResult": {"content": [{"json": 1}]}, "reasoningContent": {"reasoningText": {"text": "t", "signature": "s"}}},
]
PARTS = [{"text": "t"}, {"functionCall": {"name": "f"}, "functionResponse": {"response": {"result": 1}}}]
TURN = {"role": "user", "content": BLOCKS, "parts": PARTS, "images": ["A"], "tool_calls": [CALL]}
ITEMS = [
    TURN,
    {"type": "mcp_call", "arguments": "{}", "output": "o"},
    {"type": "reasoning", "summary": BLOCKS},
]
BODY = {
    "model": "m",
    "system": BLOCKS,
    "instructions": "i",
    "messages": [TURN],
    "input": ITEMS,
    "contents": [TURN],
    "candidates": [{"content": TURN}],
    "message": TURN,
    "tools": [CALL],
    "choices": [{"message": TURN, "delta": TURN}],
    "output": ITEMS,
    "content": BLOCKS,
    "usage": {"x": 1},
}


def anything(rng, depth=2):
    roll = rng.random()
    if depth and roll < 0.2:
        return [anything(rng, depth - 1) for _ in range(rng.randrange(3))]
    if depth and roll < 0.4:
        return {key: anything(rng, depth - 1) for key in ["type", *rng.sample(WORDS, 3)]}
    return rng.choice(WORDS if roll < 0.6 else ATOMS)


def damaged(rng, value):
    if rng.random() < 0.1:
        return anything(rng)
    if isinstance(value, list):
        return [damaged(rng, item) for item in value]
    if isinstance(value, dict):
        kept = {key: damaged(rng, item) for key, item in value.items() if rng.random() > 0.05}
        return {rng.choice(WORDS): anything(rng)} | kept
    return value


def assert_well_typed(message):
    texts = [message.text, message.thinking, *message.images, message.name or "", message.tool_call_id or ""]
    assert all(isinstance(text, str) for text in [*texts, *(c.id + c.name for c in message.tool_calls)])
    assert message.role in {"system", "user", "assistant", "tool"}


@pytest.mark.parametrize("wire", PROVIDERS.values(), ids=PROVIDERS)
def test_damaged_bodies_are_read_and_left_unchanged(wire):
    rng = random.Random(0)
    streamed = ModelRequest("/model/m/converse-stream", {"stream": True})
    events = [*(wire.read_events(b"".join(wire.write_answer(streamed, Message("assistant", "Hi")).chunks)) or ()), BODY]
    for _ in range(300):
        body = {key: damaged(rng, value) for key, value in BODY.items()}
        before = copy.deepcopy(body)
        stream = "".join(f"data: {json.dumps(damaged(rng, event))}\n\n" for event in events)
        texts = [
            stream,
            stream.replace("data: ", "").replace("\n\n", "\n"),
            stream[: rng.randrange(len(stream))],
            json.dumps(body),
            json.dumps(anything(rng)),
        ]
        replies = [wire.read_reply(text) for text in texts]
        read = [message for item in ITEMS for message in wire.read_item(damaged(rng, item))]
        for message in [*read, *wire.read_system(body), *(r.message for r in replies if r.message)]:
            assert_well_typed(message)
        assert all(isinstance(tool.name, str) for tool in wire.read_tools(body))
        assert provider_of(ModelRequest(wire.endpoint, body)) in {None, wire, provider_named("unknown")}
        assert "A hint" in json.dumps(wire.drop_thinking(wire.add_hint(body, "A hint"), {"s"}))
        assert body == before


@pytest.mark.parametrize("wire", PROVIDERS.values(), ids=PROVIDERS)
def test_a_body_nested_too_deep_to_parse_has_no_message(wire):
    assert wire.read_reply("[" * 100_000).message is None
