"""Logs of coding agents, Inspect and tau2-bench."""

import io
import json
import zipfile
import zlib
from collections import Counter

import pytest
import zstandard

import symrepl
from support.shared_data import shared_data
from symrepl._trace import Usage


def outline(trace):
    return [(step.kind, step.agent, step.name) for step in trace.steps]


@pytest.mark.parametrize("name", ["claude_code", "codex", "inspect"])
def test_public_logs_have_the_turns_and_calls_that_were_counted(name):
    folder = shared_data(name)
    for file, counts in json.loads((folder / "COUNTS.txt").read_text())["files"].items():
        steps = [step for trace in symrepl.load_all(folder / file) for step in trace.steps]
        assert sum(step.kind == "model" for step in steps) == counts["model_turns"], file
        assert Counter(step.name for step in steps if step.kind == "tool") == counts["tools"], file
    traces = list(symrepl.load_all(folder))
    assert len({trace.id for trace in traces}) == len(traces)
    assert all(trace.task for trace in traces)


def test_public_tau2_runs_keep_their_ids_and_calls_and_no_label():
    for file in sorted(shared_data("tau2").glob("*.json"))[:2]:
        for run, trace in zip(json.loads(file.read_bytes())["simulations"], symrepl.load_all(file), strict=True):
            called = [call["name"] for message in run["messages"] for call in message.get("tool_calls") or ()]
            assert [step.name for step in trace.steps if step.kind == "tool"] == called
            assert (trace.id, trace.task_id) == (run["id"], run["task_id"])
            assert (trace.outcome == "passed") == (run["reward_info"]["reward"] == 1)
            assert trace.reason is None


def test_in_tau2_the_user_calls_tools_that_the_agent_does_not_see(read_one):
    messages = [
        {"role": "user", "content": "No signal."},
        {
            "role": "assistant",
            "content": "Turn off flight mode.",
            "usage": {"prompt_tokens": 9, "completion_tokens": 2},
        },
        {"role": "user", "tool_calls": [{"id": "u", "name": "toggle", "arguments": {}, "requestor": "user"}]},
        {"role": "tool", "id": "u", "content": "stuck", "requestor": "user", "error": True},
        {"role": "user", "content": "It will not."},
        {"role": "assistant", "content": "Sorry."},
    ]
    rewards = {"reward": 0.0, "action_checks": [{"action": "LABEL"}]}
    run = {"id": "s1", "task_id": "7", "termination_reason": "max_steps", "reward_info": rewards, "messages": messages}
    info = {"agent_info": {"llm": "m"}, "environment_info": {"domain_name": "phones", "policy": "Be brief."}}
    trace = read_one({"info": info, "tasks": [{"evaluation_criteria": "LABEL"}], "simulations": [run]})
    asks, answers = ("human", "user", "user"), ("model", "assistant", "m")
    assert outline(trace) == [asks, answers, ("tool", "user", "toggle"), asks, answers]
    assert (trace.steps[2].error, trace.steps[1].usage) == ("stuck", Usage(9, 2))
    shown = [message.text for message in trace.steps[-1].prompt]
    assert shown == ["Be brief.", "No signal.", "Turn off flight mode.", "It will not."]
    assert (trace.outcome, trace.entry, trace.error) == ("failed", "phones", "The run ended with max_steps.")
    assert "LABEL" not in repr((trace, trace.steps))
    assert read_one(run).outcome == "failed"


def claude_lines(*lines):
    return [{"sessionId": "s", "uuid": f"u{at}", "parentUuid": f"u{at - 1}", **line} for at, line in enumerate(lines)]


def typed(content, **more):
    return {"type": "user", "message": {"role": "user", "content": content}, **more}


def said(reply, block, tokens=1, model="m", **more):
    used = {"input_tokens": 3, "cache_read_input_tokens": 7, "output_tokens": tokens}
    message = {"id": reply, "role": "assistant", "model": model, "content": [block], "usage": used}
    return {"type": "assistant", "message": message, **more}


def text(words):
    return {"type": "text", "text": words}


SESSION = claude_lines(
    typed("Mend the café page."),
    said("a", {"type": "thinking", "thinking": "Look first."}),
    said("a", {"type": "tool_use", "id": "1", "name": "Read", "input": {"path": "a"}}),
    typed([{"type": "tool_result", "tool_use_id": "1", "content": "no file", "is_error": True}]),
    said("a", {"type": "tool_use", "id": "2", "name": "Task", "input": {"description": "scout", "prompt": "Find"}}, 40),
    typed("Find", isSidechain=True, parentUuid=None),
    said("b", text("In b."), isSidechain=True),
    typed([{"type": "tool_result", "tool_use_id": "2", "content": "In b."}]),
    {"type": "system", "subtype": "compact_boundary"},
    typed("So far: it is in b.", isCompactSummary=True),
    said("c", {"type": "tool_use", "id": "3", "name": "Edit", "input": {}}),
)


def test_a_claude_code_reply_is_one_step_and_sub_agents_and_compaction_have_their_own_prompts(read_one):
    trace = read_one({"type": "summary", "leafUuid": "x"}, {"type": "of-a-later-version"}, *SESSION, *SESSION[:3])
    assert outline(trace) == [
        ("human", "user", "user"),
        ("model", "claude", "m"),
        ("tool", "claude", "Read"),
        ("model", "scout", "m"),
        ("tool", "claude", "Task"),
        ("model", "claude", "m"),
        ("tool", "claude", "Edit"),
    ]
    assert (trace.steps[1].usage, trace.steps[1].reply.thinking) == (Usage(10, 40, 7), "Look first.")
    assert [[message.text for message in trace.steps[at].prompt] for at in (3, 5)] == [
        ["Find"],
        ["So far: it is in b."],
    ]
    assert (trace.steps[2].error, trace.steps[-1].finished) == ("no file", False)


def test_an_api_error_ends_a_claude_code_session_and_is_no_model_step(read_one):
    trace = read_one(
        *claude_lines(typed("Hi"), said("e", text("Overloaded"), 0, "<synthetic>", isApiErrorMessage=True))
    )
    assert (trace.error, len(trace.steps)) == ("Overloaded", 1)


def test_a_log_that_is_still_being_written_opens_as_far_as_it_goes(read_one):
    data = "".join(
        json.dumps(line, ensure_ascii=False) + "\n" for line in [*SESSION, SESSION[0] | {"uuid": "z"}]
    ).encode()
    for end in (data.rindex("é".encode()) + 1, len(data) - 5):
        trace = read_one(data[:end])
        assert (len(trace.steps), trace.task) == (7, "Mend the café page.")
        assert "still be growing" in trace.notes[0]


def item(**payload):
    return {"type": "response_item", "payload": payload}


def spoken(role, words):
    return item(type="message", role=role, content=[{"type": "input_text", "text": words}])


def tokens(total, last):
    info = {"total_token_usage": {"input_tokens": total}, "last_token_usage": {"input_tokens": last}}
    return {"type": "event_msg", "payload": {"type": "token_count", "info": info}}


ROLLOUT = [
    {"type": "session_meta", "payload": {"id": "r1"}},
    {"type": "turn_context", "payload": {"model": "m"}},
    spoken("user", "<environment_context>\n<cwd>/p</cwd>\n</environment_context>"),
    spoken("user", "Run the tests."),
    item(type="reasoning", summary=[]),
    item(type="function_call", name="shell", arguments='{"command": "make"}', call_id="1"),
    item(type="custom_tool_call", name="apply_patch", input="*** Begin", call_id="2"),
    item(type="function_call_output", call_id="1", output="Exit code: 2\nOutput:\nno rule"),
    item(type="custom_tool_call_output", call_id="2", output="Exit code: 0\nOutput:\nExit code: 9"),
    tokens(10, 10),
    {"type": "compacted", "payload": {"message": "make failed"}},
    item(type="web_search_call", status="completed", action={"type": "search", "query": "make"}),
    spoken("assistant", "No rule."),
    tokens(10, 10),
    tokens(35, 25),
]


def test_a_codex_turn_is_one_step_with_its_own_tokens(read_one):
    trace = read_one(*ROLLOUT)
    assert [step.name for step in trace.steps] == ["user", "m", "shell", "apply_patch", "m", "web_search"]
    assert [bool(step.error) for step in trace.steps] == [False, False, True, False, False, False]
    assert [step.usage.input_tokens for step in trace.steps if step.usage] == [10, 25]
    assert [message.text for message in trace.steps[4].prompt] == ["make failed"]
    assert (trace.id, trace.task, trace.result, trace.steps[-1].finished) == ("r1", "Run the tests.", "No rule.", True)


def test_an_early_codex_log_of_bare_items_is_read_alike(read_one):
    opening = {"id": "r0", "timestamp": "2025-06-01T10:00:00Z", "instructions": None}
    trace = read_one(opening, {"record_type": "state"}, *(line["payload"] for line in ROLLOUT[2:8]))
    assert (trace.id, [step.kind for step in trace.steps]) == ("r0", ["human", "model", "tool", "tool"])


def test_a_codex_request_in_tags_is_the_task_and_the_programs_context_is_not(read_one):
    request = "<task>Mend the page.</task>"
    event = {"type": "event_msg", "payload": {"type": "user_message", "message": request}}
    trace = read_one(spoken("user", "<environment_context>/</environment_context>"), spoken("user", request), event)
    assert (trace.task, len(trace.steps)) == (request, 1)


@pytest.mark.parametrize(
    ("command", "alone"), [("<command-name>/clear</command-name>", "/clear"), ("<bash-input>ls</bash-input>",) * 2]
)
def test_a_command_before_the_request_is_not_a_claude_code_sessions_task(read_one, command, alone):
    assert read_one(*claude_lines(typed(command), typed("Mend it."), typed("Thanks."))).task == "Mend it."
    assert read_one(*claude_lines(typed(command))).task == alone


def test_a_slash_command_that_asks_the_model_is_the_task_as_it_was_typed(read_one):
    logged = (
        "<command-message>fix</command-message>\n<command-name>/fix</command-name>\n<command-args>a <b></command-args>"
    )
    assert read_one(*claude_lines(typed(logged), typed("Thanks."))).task == "/fix a <b>"


@pytest.mark.parametrize(
    "lines_of",
    [
        lambda texts: claude_lines(*map(typed, texts)),
        lambda texts: [spoken("user", each) for each in texts],
        lambda texts: [{"role": "user", "content": each} for each in texts],
    ],
    ids=["claude-code", "codex", "a message a line"],
)
def test_a_secret_that_one_line_names_is_hidden_in_the_runs_other_lines(read_one, lines_of):
    trace = read_one(*lines_of(["Try tr0ub4dor-x91 there.", "DB_PASSWORD=tr0ub4dor-x91", "./login ann tr0ub4dor-x91"]))
    assert len(trace.steps) == 3
    assert "tr0ub4dor" not in repr((trace.task, [step.text for step in trace.steps]))


def model_event(span, message):
    used = {"input_tokens": 5, "input_tokens_cache_read": 2, "output_tokens": 1}
    output = {"model": "m", "choices": [{"message": message}], "usage": used}
    return {"event": "model", "span_id": span, "output": output}


ASKS = {"id": "a", "role": "assistant", "content": "", "tool_calls": [{"id": "1", "function": "ask", "arguments": {}}]}
SAMPLE = {
    "id": 3,
    "epoch": 1,
    "uuid": "own",
    "input": "attachment://q",
    "target": "LABEL",
    "attachments": {"q": "Which city?"},
    "messages": [
        {"role": "user", "content": "attachment://q"},
        ASKS,
        {"role": "tool", "tool_call_id": "1", "function": "ask", "content": "Lima"},
        {"role": "assistant", "content": [{"type": "reasoning", "reasoning": "So."}, {"type": "text", "text": "Lima"}]},
    ],
    "events": [
        model_event(None, ASKS),
        {"event": "span_begin", "id": "t", "type": "tool"},
        {"event": "tool", "id": "1"},
        {"event": "span_begin", "id": "g", "parent_id": "t", "type": "agent", "name": "expert"},
        model_event("g", {"id": "inner", "role": "assistant", "content": "Lima, I think"}),
        {"event": "span_begin", "id": "s", "type": "scorer"},
        model_event("s", {"role": "assistant", "content": "LABEL"}),
    ],
    "scores": {"match": {"value": "I", "explanation": "LABEL"}},
}
HEADER = {"version": 2, "status": "started", "eval": {"task": "cities", "model": "m"}}


def archive(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as file:
        for name, content in members.items():
            file.writestr(name, content if isinstance(content, bytes) else json.dumps(content))
    return buffer.getvalue()


def with_zstandard(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as file:
        for name, content in members.items():
            data = json.dumps(content).encode()
            file.writestr(name, zstandard.compress(data[:9]) + zstandard.compress(data[9:]))
            member = file.getinfo(name)
            member.compress_type, member.file_size, member.CRC = 93, len(data), zlib.crc32(data)
    return buffer.getvalue()


MEMBERS = {"_journal/start.json": HEADER, "samples/3_epoch_1.json": SAMPLE}


@pytest.mark.parametrize(
    "log", [{**HEADER, "samples": [SAMPLE]}, archive(MEMBERS), with_zstandard(MEMBERS)], ids=["json", "zip", "zstd"]
)
def test_an_inspect_sample_has_its_steps_and_sub_agents_and_no_label(read_one, log):
    trace = read_one(log)
    answers = ("model", "assistant", "m")
    assert outline(trace) == [answers, ("message", "expert", "m"), ("tool", "assistant", "ask"), answers]
    assert (trace.id, trace.task_id, trace.outcome, trace.task) == ("own", "3", "failed", "Which city?")
    assert (trace.steps[0].usage, trace.steps[-1].reply.thinking) == (Usage(7, 1, 2), "So.")
    assert "LABEL" not in repr((trace, trace.steps))


@pytest.mark.parametrize(
    ("values", "outcome"),
    [(["C"], "passed"), ([1.0, True], "passed"), (["C", "P"], "failed"), ([0.5], "failed"), (["C", 7], "unknown")],
)
def test_an_inspect_sample_passes_on_full_marks_only(read_one, values, outcome):
    scores = {str(at): {"value": value} for at, value in enumerate(values)}
    assert read_one({**HEADER, "samples": [SAMPLE | {"scores": scores}]}).outcome == outcome


def test_a_zip_bomb_another_zip_and_a_cut_one_are_refused_with_the_cause(read):
    bomb = archive({"header.json": HEADER, **{f"samples/{at}.json": b" " * 2**25 for at in range(5)}})
    assert "would unpack to 160 MiB" in str(read(bomb)[0])
    assert "Unpack it" in str(read(archive({"runs.json": []}))[0])
    assert "cut short" in str(read(archive(MEMBERS)[:-40])[0])


def test_an_inspect_log_without_samples_says_so(read):
    assert "no sample" in str(read(HEADER)[0])


def test_langfuse_adds_up_token_details_and_keeps_a_model_call_of_an_unknown_type(read_one):
    counts = {"input": 5, "input_cache_creation": 20, "input_cached_tokens": 7, "output": 2, "output_reasoning": 30}
    seen = {"traceId": "t", "startTime": "2026-01-01T00:00:00Z", "model": "m", "input": "Hi", "output": "Ho"}
    trace = read_one(seen | {"id": "o", "type": "OF_A_LATER_VERSION", "usageDetails": counts | {"total": 64}})
    assert [(step.kind, step.usage) for step in trace.steps] == [("model", Usage(32, 32, 7, 20))]


def test_a_password_that_one_span_names_is_hidden_in_the_others(read_one):
    def span(name, said):
        attributes = {"gen_ai.tool.name": name, "gen_ai.tool.call.result": said}
        return {"name": name, "trace_id": "t", "span_id": name, "attributes": attributes}

    trace = read_one(span("first", "Try Pl4nted-word9 there."), span("second", "password=Pl4nted-word9"))
    assert (len(trace.steps), "Pl4nted" in repr(trace.steps)) == (2, False)


def test_tokens_written_to_a_cache_keep_their_higher_price(read_one):
    line = said("a", text("Done."))
    line["message"]["usage"] |= {"cache_creation_input_tokens": 90, "cache_creation": {"ephemeral_1h_input_tokens": 60}}
    assert read_one(*claude_lines(line)).steps[0].usage == Usage(100, 1, 7, 90, 60)
    sample = json.dumps({**HEADER, "samples": [SAMPLE]}).replace("cache_read", "cache_write")
    assert read_one(sample).steps[0].usage == Usage(7, 1, 0, 2)
