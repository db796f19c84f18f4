"""Conversations that the provider keeps, hints in awkward places, and what a plain reading would drop."""

import json

import anthropic
import httpx
import pytest

import symrepl
from support.model_server import Call
from symrepl._providers import PROVIDERS

CHAT, RESPONSES, ANTHROPIC = (PROVIDERS[name] for name in ("openai-chat", "openai-responses", "anthropic-messages"))
QUESTION = {"role": "user", "content": "Hi"}
RUNNER = """
import anthropic
import symrepl

@anthropic.beta_tool
def weather(city: str) -> str:
    "The weather."
    return "mild"

@symrepl.record
def main():
    question = [{"role": "user", "content": "Oslo?"}]
    options = {"model": "m", "max_tokens": 9, "system": "Be brief.", "stream": STREAM}
    return anthropic.Anthropic().beta.messages.tool_runner(messages=question, tools=[weather], **options).until_done().content[0].text

if __name__ == "__main__":
    main()
"""  # noqa: E501
CHAINED = """
import openai
import symrepl

@symrepl.record
def main():
    ask, reply = openai.OpenAI().responses.create, None
    for text in ("One", "Two", "Three"):
        reply = ask(model="m", input=text, **({"previous_response_id": reply.id} if reply else {}))
    return reply.output_text

if __name__ == "__main__":
    main()
"""


@pytest.mark.skipif(anthropic.__version__ < "1", reason="threads came later")
@pytest.mark.parametrize("stream", [False, True])
def test_a_fork_of_a_thread_starts_a_new_one_with_the_whole_history_and_the_hint(project, stream):
    project.server.script = lambda request: request.last if request.tool_results else Call("weather", city="Oslo")
    bundle = project.record(RUNNER.replace("STREAM", str(stream)))
    first, second = (request.body for request in project.server.requests)
    assert (second["thread"]["type"], len(second["messages"])) == ("continue", 1)

    (trial,) = project.fork(bundle, at=len(symrepl.load(bundle).steps) - 1, hint="Use Celsius.")
    sent = project.server.requests[-1].body
    assert (sent["thread"], sent["system"], sent["tools"]) == ({"type": "create"}, first["system"], first["tools"])
    assert [turn["role"] for turn in sent["messages"]] == ["user", "assistant", "user"]
    (call,) = sent["messages"][1]["content"]
    assert (call["input"], "text" in call, project.server.rejected) == ({"city": "Oslo"}, False, [])
    assert "Use Celsius." in trial.result


def test_the_provider_is_told_of_a_replaced_answer_that_the_program_goes_on_from(project):
    bundle = project.record(CHAINED)
    first_reply = project.server.requests[1].body["previous_response_id"]
    project.fork(bundle, at=1, output="Deux")
    sent = project.server.requests[-1]
    assert (sent.body["previous_response_id"], sent.text.split()) == (first_reply, ["Two", "Deux", "Three"])


def test_a_background_response_is_one_step_with_the_answer_that_was_fetched(project):
    queued = {"id": "resp_1", "object": "response", "background": True, "status": "queued", "output": []}
    said = [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Mild."}]}]
    done = queued | {"status": "completed", "output": said, "usage": {"input_tokens": 5, "output_tokens": 2}}
    replies = iter([queued, queued, done])
    project.server.site = lambda *_: next(replies)

    @symrepl.record
    def main():
        url = f"{project.server.url}/openai/responses"
        reply = httpx.post(url, json={"input": "Oslo?", "background": True}, verify=False).json()
        while reply["status"] != "completed":
            reply = httpx.get(f"{url}/{reply['id']}", verify=False).json()

    main()
    (step,) = symrepl.load(project.bundles[0]).steps
    assert (step.output, step.usage.total) == ("Mild.", 7)


def test_a_hint_joins_the_tool_result_for_mistral_and_goes_before_a_compaction_trigger():
    result = {"role": "tool", "tool_call_id": "c", "content": "mild"}
    for model, last in [
        ("mistral-large", result | {"content": "mild\n\nStop."}),
        ("gpt", QUESTION | {"content": "Stop."}),
    ]:
        assert CHAT.add_hint({"model": model, "messages": [result]}, "Stop.")["messages"][-1] == last
    trigger = {"type": "compaction_trigger"}
    assert RESPONSES.add_hint({"input": [trigger]}, "Hi")["input"] == [QUESTION, trigger]


def test_a_hint_leaves_alone_the_turn_that_answers_the_models_code():
    call = {"type": "tool_use", "id": "c", "caller": {"type": "code_execution_20260120", "tool_id": "s"}}
    result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "3"}]}
    body = {"system": "Be brief.", "messages": [QUESTION, {"role": "assistant", "content": [call]}, result]}
    system = [{"type": "text", "text": text} for text in ("Be brief.", "Stop.")]
    assert ANTHROPIC.add_hint(body, "Stop.") == body | {"system": system}


def test_hosted_mcp_is_seen_in_additional_tools():
    added = {"type": "additional_tools", "role": "developer", "tools": [{"type": "mcp"}]}
    assert list(RESPONSES.side_effects({"input": [added]})) == ["hosted-mcp"]


def test_a_compaction_has_its_text_and_tokens_and_a_compatible_server_its_reasoning():
    iterations = [{"type": kind, "input_tokens": 50, "output_tokens": 5} for kind in ("compaction", "message")]
    events = [
        {"type": "content_block_start", "index": 0, "content_block": {"type": "compaction", "content": None}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "compaction_delta", "content": "So far."}},
        {"type": "message_delta", "usage": {"input_tokens": 50, "output_tokens": 5, "iterations": iterations}},
    ]
    reply = ANTHROPIC.read_reply("".join(f"data: {json.dumps(event)}\n\n" for event in events))
    assert (reply.message.text, reply.usage.total) == ("So far.", 110)
    thought = {"choices": [{"message": {"content": "4", "reasoning_content": "2+2"}}]}
    assert CHAT.read_reply(json.dumps(thought)).message.thinking == "2+2"
