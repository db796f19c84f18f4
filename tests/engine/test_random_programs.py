import json
import os
import random

import pytest

import symrepl
from support.model_server import Reply
from support.random_programs import INTERPRETER, random_tree, text_places

SEEDS = range(int(os.environ.get("SYMREPL_TEST_SEEDS", "20")))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_program_replays_to_the_same_result_and_any_one_changed_request_diverges(project, seed):
    chance = random.Random(seed)
    project.server.script = lambda request: Reply(
        f"{chance.getrandbits(32):08x}", status=500 if chance.random() < 0.08 else 200, delay=chance.random() / 50
    )
    tree = ["sequence", ["ask", "opening"], *(random_tree(chance) for _ in range(2))]
    project.write(json.dumps(tree), "tree.json")
    bundle = project.record(INTERPRETER)
    trace, requests = symrepl.load(bundle), len(project.server.requests)

    replay = project.replay(bundle)
    assert (replay.divergence, replay.result, replay.error) == (None, trace.result, trace.error)
    assert replay.replayed == len(trace.steps)

    # A branch that was not taken makes no request, and only a text that stands once tells which was.
    sent = json.dumps([step.input for step in trace.steps])
    places = text_places(tree)
    texts = [node[position] for node, position in places]
    made = [(node, at) for node, at in places if texts.count(node[at]) == 1 and f'{node[at]}"' in sent]
    node, position = random.Random(seed).choice(made)
    node[position] += " changed"
    project.write(json.dumps(tree), "tree.json")
    assert project.replay(bundle).status == "diverged"
    assert len(project.server.requests) == requests
