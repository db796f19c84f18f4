"""A body that goes on from an earlier one parses as it would alone."""

import json
import random

import pytest

from symrepl._bundle.parts import Packer, Unpacker, whole
from symrepl._engine.record.bodies import Bodies


@pytest.mark.parametrize("key", ["messages", "input"])
def test_any_sequence_of_bodies_is_parsed_and_stored_as_it_was_sent(key):
    chance, bodies, messages = random.Random(0), Bodies(), []
    packer, unpacker, first, shared = Packer(lambda value: value), Unpacker(), None, 0

    def message():
        nested = [{"role": "a"}, {"role": "b"}]
        return {"role": "user", "content": chance.choice(["x" * 3000, "é" * 3000, '},{"role":', nested, 1, True])}

    for number in range(500):
        messages = [*messages[: chance.choice([99, 99, 99, -1]) if number % 25 else 0], message()]
        fields = [("model", "m"), (key, messages), ("stream", number % 2)]
        if chance.random() < 0.3:  # A second list of messages, before or after.
            fields.insert(chance.randrange(4), ("examples", [message(), messages[-1]]))
        content = json.dumps(dict(fields), separators=(",", ":"), ensure_ascii=False).encode()
        body = bodies.parse(content)
        packed = packer.request(body)
        for part in packer.take_new():
            unpacker.add(json.loads(part)["value"], part)
        assert json.dumps(whole(unpacker.request(packed))) == json.dumps(json.loads(content))
        first, shared = body[key][0], shared + (body[key][0] is first)
    assert shared > 100
