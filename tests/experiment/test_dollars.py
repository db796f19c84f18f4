"""Prices, and the limit in dollars."""

import json
import socket
import threading

import pytest

import symrepl
from support.model_server import Reply
from support.programs import plain
from support.waiting import limit_time_once_hung
from symrepl._bundle.reader import read_bundle
from symrepl._engine.plan import Cost
from symrepl._engine.playback.ceiling import Ceiling
from symrepl._engine.prices import price_of
from symrepl._fork.arms import Budget
from symrepl._fork.fork import Forks, Intervention
from symrepl._fork.limits import Limits
from symrepl._providers import ModelRequest, provider_named
from symrepl._trace import Usage

PRICES = '[tool.symrepl.prices]\n"sma*" = { input = 100, output = 1000, cached = 10, cache_write = 125 }\n'
APP = plain('return [ask(f"{question} {turn}") for turn in range(3)][-1]', record="check=lambda result, question: True",
            parameters="question", arguments='"Where is it?"')  # fmt: skip


def test_listed_prices_count_the_cache_and_need_no_network(project, monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *address: pytest.fail("it went online"))
    # Anthropic's: $3 in, $0.30 read from the cache, $3.75 written to it, $6 for an hour, $15 out.
    usage = Usage(100_000, 10_000, cached_tokens=50_000, cache_write_tokens=30_000, cache_write_1h_tokens=10_000)
    wanted = (20 * 3 + 50 * 0.3 + 20 * 3.75 + 10 * 6 + 10 * 15) / 1000
    for seller in ("anthropic", "https://api.anthropic.com/v1/messages", "http://localhost:4000/v1/messages"):
        assert price_of(usage, "claude-sonnet-4-5", seller) == pytest.approx(wanted)
    assert price_of(usage, "small") is None


def test_bedrock_has_its_prices_also_behind_a_gateway():
    usage, model = Usage(1000, 100), "amazon.nova-lite-v1:0"
    listed = price_of(usage, model, "aws")
    assert listed
    assert price_of(usage, model, f"https://gateway.example/model/{model}/converse") == listed


def test_own_prices_come_first_and_mistakes_in_them_are_named(project):
    project.write(PRICES + '"gpt-4o" = { input = 0, output = 0 }', "pyproject.toml")
    assert price_of(Usage(1000, 10, 500, 100), "small") == pytest.approx((400 * 100 + 5000 + 12_500 + 10_000) / 1e6)
    assert price_of(Usage(1000, 10, 500), "gpt-4o") == 0
    project.write("[tool.symrepl.prices]\ngpt-4.1 = { input = 1, output = 2 }", "pyproject.toml")
    with pytest.raises(symrepl.SymreplError, match='must be written "NAME"'):
        price_of(Usage(1, 1), "small")


def test_reasoning_is_paid_for_once_wherever_the_server_counts_it():
    for counts in ({"completion_tokens": 50}, {"completion_tokens": 10}):
        usage = counts | {"prompt_tokens": 5, "total_tokens": 55, "completion_tokens_details": {"reasoning_tokens": 40}}
        assert provider_named("openai-chat").read_reply(json.dumps({"usage": usage})).usage == Usage(5, 50)


def test_a_sum_with_an_unpriced_part_has_no_price():
    priced, unpriced = Cost(calls=1, tokens=5, dollars=0.5), Cost(calls=1, tokens=5)
    assert [(Cost() + priced + other).dollars for other in (priced, Cost(calls=1), unpriced)] == [1, 0.5, None]


def test_a_reply_is_capped_at_what_is_left_and_open_calls_hold_their_worst_case(project):
    project.write(PRICES, "pyproject.toml")
    ceiling, chat = Ceiling(0.1, []), provider_named("openai-chat")
    request = ModelRequest("", {"model": "small", "messages": []})
    cap = ceiling.admit("first", request, chat).body["max_completion_tokens"]
    assert 90 < cap < 100
    assert ceiling.admit("second", request, chat) is None
    assert not ceiling.settle("first", Usage(5, cap), 0.09)
    request = ModelRequest("", {"model": "small", "generationConfig": {"topK": 1, "maxOutputTokens": 500}})
    options = Ceiling(0.1, []).admit("third", request, provider_named("gemini")).body["generationConfig"]
    assert (options["topK"], 80 < options["maxOutputTokens"] < 100) == (1, True)


def test_a_request_for_several_replies_pays_for_each(project):
    project.write(PRICES, "pyproject.toml")
    request = ModelRequest("", {"model": "small", "messages": [], "n": 4, "max_tokens": 50})
    assert 20 < Ceiling(0.1, []).admit("first", request, provider_named("openai-chat")).body["max_tokens"] < 25
    request = ModelRequest("", {"model": "small", "generationConfig": {"candidateCount": 4}})
    options = Ceiling(0.1, []).admit("first", request, provider_named("gemini")).body["generationConfig"]
    assert 20 < options["maxOutputTokens"] < 25


def test_a_limit_is_refused_for_a_priced_model_whose_tokens_cannot_be_read(project):
    project.write(PRICES, "pyproject.toml")
    with pytest.raises(symrepl.SymreplError, match="cannot count the tokens of small"):
        Ceiling(1, []).admit("first", ModelRequest("", {"model": "small", "message": "Hi"}), provider_named("unknown"))


def test_the_limit_holds_for_a_whole_command_with_parallel_trials(project):
    project.server.script = lambda request: "It is in Porto, and should be with you soon. " * 3
    bundle = project.record(APP)
    refused = project.cli("fork", bundle, "--at", 0, "--max-dollars", 1)
    assert (refused.returncode, len(project.server.requests)) == (2, 3)
    assert "No price is known for small" in refused.stderr
    project.write(PRICES, "pyproject.toml")
    (shown,) = project.cli("show", bundle, "--json").objects
    each = shown["cost"]["dollars"]
    assert each == pytest.approx((100 * shown["cost"]["input_tokens"] + 1000 * shown["cost"]["output_tokens"]) / 1e6)
    project.write("\n".join(json.dumps({"id": n, "input": "Where is it?"}) for n in range(20)), "tasks.jsonl")
    for words in (("fork", bundle, "--at", 0, "--trials", 20), ("run", "app:main", "--tasks", "tasks.jsonl")):
        project.server.requests.clear()
        ran = project.cli(*words, "--jobs", 2, "--max-dollars", 4.5 * each, "--json")
        assert ran.objects[0]["cost"]["dollars"] == pytest.approx(len(project.server.requests) * each / 3, rel=0.05)
        assert 2 * each <= ran.objects[0]["cost"]["dollars"] <= 4.5 * each
        assert "Estimate for " in ran.stderr


def test_a_call_that_is_open_when_its_run_is_killed_counts_at_its_worst_case(project, monkeypatch):
    project.write(PRICES, "pyproject.toml")
    bundle = project.record(plain('return ask("Where is it?")'))
    hung = threading.Semaphore(0)
    limit_time_once_hung(monkeypatch, lambda pid: hung.acquire(blocking=False))
    project.server.requests.clear()
    project.server.script = lambda request: hung.release() or Reply("Late.", delay=60)
    forks = Forks(read_bundle(bundle), project._workers.pool, Limits.of((), None, 500, 10**6, 1, max_dollars=1))
    trials = forks.run([Intervention(step=0)] * 3)
    assert [trial.problem_kind for trial in trials] == ["no-answer", "over-budget"]
    assert len(project.server.requests) == 1
    assert 0.99 < forks.budget.spent.dollars <= 1


def test_a_share_that_was_drawn_while_too_much_was_promised_does_not_swell_the_next():
    budget = Budget(Cost(calls=100, tokens=1000, dollars=0.05))
    starved = budget.share(Cost(calls=50, tokens=500, dollars=0.15), 1)
    assert (starved.dollars, budget.share(starved, 1).dollars) == (0, 0.05)
