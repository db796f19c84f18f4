"""A body that goes on from an earlier one parses as it would alone."""

import json
import random

from symrepl._engine.bodies import Bodies


def test_any_sequence_of_bodies_parses_as_with_json_loads():
    chance, bodies, messages = random.Random(0), Bodies(), []
    first, shared = None, 0

    def message():
        nested = [{"role": "a"}, {"role": "b"}]
        return {"role": "user", "content": chance.choice(["x" * 3000, "é" * 3000, '},{"role":', nested, 1, True])}

    for number in range(500):
        messages = [*messages[: chance.choice([99, 99, 99, -1]) if number % 25 else 0], message()]
        fields = [("model", "m"), ("messages", messages), ("stream", number % 2)]
        if chance.random() < 0.3:  # A second list of messages, before or after.
            fields.insert(chance.randrange(4), ("examples", [message(), messages[-1]]))
        content = json.dumps(dict(fields), separators=(",", ":"), ensure_ascii=False).encode()
        body = bodies.parse(content)
        assert json.dumps(body) == json.dumps(json.loads(content))
        first, shared = body["messages"][0], shared + (body["messages"][0] is first)
    assert shared > 100
