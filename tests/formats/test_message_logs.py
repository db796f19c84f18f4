import pytest

from support.trace_samples import QUESTION, asks, chat_log, returns, says, tau_bench, who_and_when
from symrepl._base.errors import SymreplError
from symrepl._evals.attribution import labelled_in
from symrepl._formats.files import read_labels, read_traces
from symrepl._formats.who_and_when import Label


def test_chat_log_keeps_one_step_for_each_entry(read_one):
    tools = [{"type": "function", "function": {"name": "find_order"}}]
    trace = read_one(chat_log(task_id=7, success=False, tags=["shop"], session_id="talk", tools=tools))
    assert [(step.index, step.kind, step.agent, step.reply.role, step.text) for step in trace.steps] == [
        (0, "message", "system", "system", "Be brief."),
        (1, "message", "user", "user", QUESTION),
        (2, "message", "assistant", "assistant", 'find_order({"order": "A-17"})'),
        (3, "message", "assistant", "tool", "shipped"),
        (4, "message", "assistant", "assistant", "It has shipped."),
    ]
    assert (trace.id, trace.task_id, trace.conversation_id, trace.tags) == ("c1", "7", "talk", ("shop",))
    assert (trace.task, trace.outcome, trace.result) == (QUESTION, "failed", "It has shipped.")
    assert [[tool.name for tool in step.tools] for step in trace.steps[1:3]] == [[], ["find_order"]]


def test_each_call_has_its_own_result_when_an_id_is_used_again(read_one):
    twice = asks("x", order="C")
    twice["tool_calls"] += asks("x", "refund", order="D")["tool_calls"]
    messages = [asks("x", order="never answered"), asks("x", order="A"), returns("x", "a")]
    messages += [
        asks("x", order="B"),
        returns("x", "Error: no B"),
        twice,
        returns("x", "c"),
        returns("x", "d"),
    ]
    results = [step for step in read_one({"messages": messages}).steps if step.reply.role == "tool"]
    assert [(step.name, step.arguments["order"], step.output, step.error) for step in results] == [
        ("find_order", "A", "a", None),
        ("find_order", "B", "Error: no B", "Error: no B"),
        ("find_order", "C", "c", None),
        ("refund", "D", "d", None),
    ]


@pytest.mark.parametrize(
    ("text", "is_error"),
    [
        ("KeyError: 'id'", True),
        ('{"error": "gone"}', True),
        ('{"error": null}', False),
        ("Error rate: 3%", False),
    ],
)
def test_result_is_an_error_only_where_it_says_so(read_one, text, is_error):
    step = read_one({"messages": [asks("x"), returns("x", text)]}).steps[1]
    assert (step.error is not None, step.reply.is_error) == (is_error, is_error)


def test_anthropic_results_in_one_entry_stay_one_step(read_one):
    uses = [{"type": "tool_use", "id": key, "name": f"get_{key}", "input": {"n": key}} for key in "ab"]
    results = [
        {"type": "tool_result", "tool_use_id": "b", "content": "down", "is_error": True},
        {"type": "tool_result", "tool_use_id": "a", "content": [{"type": "text", "text": "fine"}]},
    ]
    messages = [says("user", "Go."), says("assistant", uses), says("user", results)]
    _, asked, answered = read_one({"system": "Be brief.", "messages": messages}).steps
    assert [message.text for message in asked.new_messages] == ["Be brief."]
    assert (answered.reply.role, answered.name, answered.error) == ("tool", "get_b, get_a", "down")
    assert answered.arguments == [{"n": "b"}, {"n": "a"}]
    assert [(part.name, part.text) for part in answered.new_messages] == [
        ("get_b", "down"),
        ("get_a", "fine"),
    ]


@pytest.mark.parametrize(
    "messages",
    [
        [
            {"type": "function_call", "call_id": "x", "name": "find", "arguments": '{"n": 1}'},
            {"type": "function_call_output", "call_id": "x", "output": "found"},
        ],
        [
            {"role": "assistant", "function_call": {"name": "find", "arguments": '{"n": 1}'}},
            {"role": "function", "name": "find", "content": "found"},
        ],
        [
            {
                "type": "ai",
                "data": {"content": "", "tool_calls": [{"id": "x", "name": "find", "args": {"n": 1}}]},
            },
            {"type": "tool", "data": {"content": "found", "tool_call_id": "x"}},
        ],
        [
            {"role": "model", "parts": [{"functionCall": {"name": "find", "args": {"n": 1}}}]},
            {"role": "user", "parts": [{"functionResponse": {"name": "find", "response": "found"}}]},
        ],
    ],
    ids=["responses", "functions", "langchain", "gemini"],
)
def test_other_spellings_of_a_tool_call_read_alike(read_one, messages):
    step = read_one({"messages": messages}).steps[1]
    assert (step.reply.role, step.name, step.arguments, step.output) == ("tool", "find", {"n": 1}, "found")


def test_logged_response_is_the_last_step(read_one):
    counts = {"input_tokens": 2, "cache_read_input_tokens": 8, "output_tokens": 1}
    response = says("assistant", [{"type": "text", "text": "Hello."}]) | {"usage": counts}
    trace = read_one({"request": {"messages": [says("user", "Hi.")]}, "response": response})
    assert [step.text for step in trace.steps] == ["Hi.", "Hello."]
    assert (trace.steps[1].usage.input_tokens, trace.steps[1].usage.cached_tokens) == (10, 8)


def test_bare_messages_are_one_run(read_one):
    messages = chat_log()["messages"]
    assert read_one(messages).steps == read_one(*messages).steps == read_one(chat_log()).steps


@pytest.mark.parametrize(
    ("written", "outcome"), [(True, "passed"), ("FALSE", "failed"), (0, "failed"), (None, "unknown")]
)
def test_success_may_be_spelt_as_people_spell_it(read_one, written, outcome):
    assert read_one(chat_log(success=written)).outcome == outcome


def test_unclear_success_is_not_guessed(read_one):
    with pytest.raises(SymreplError, match="line 1: `success` is 'partly'"):
        read_one(chat_log(success="partly"))


def test_who_and_when_speakers_lose_their_suffix(read_one):
    trace = read_one(who_and_when())
    assert [(step.agent, step.name, step.reply.role) for step in trace.steps] == [
        ("human", "", "user"),
        ("Lead", "thought", "assistant"),
        ("Lead", "-> Clerk", "assistant"),
        ("Clerk", "", "assistant"),
    ]
    assert (trace.task, trace.task_id, trace.outcome, trace.result) == (QUESTION, "q1", "failed", "lost")


def test_runs_of_one_task_in_different_files_have_different_ids(read_one):
    other = [says("user", "Another run.")]
    assert read_one(who_and_when()).id != read_one(who_and_when(history=other)).id
    assert read_one(tau_bench()).id != read_one(tau_bench(traj=other)).id
    assert read_one(tau_bench()).id.startswith("task0-trial2-")


def test_id_used_twice_in_a_file_is_numbered(read):
    assert [trace.id for trace in read(chat_log(), chat_log())] == ["c1", "c1#2"]


def test_labels_and_answers_make_no_difference_to_a_trace(read_one):
    labels = {
        "ground_truth": "other",
        "mistake_step": "1",
        "mistake_agent": "Lead",
        "mistake_reason": "other",
    }
    assert read_one(who_and_when()) == read_one(who_and_when(**labels))
    assert read_one(chat_log()) == read_one(chat_log(expected="42", **labels))
    assert read_one(tau_bench()) == read_one(tau_bench(info={}))


def test_labels_are_keyed_by_the_ids_of_the_traces(write):
    path = write(who_and_when(), chat_log(), chat_log("c2", mistake_step=2))
    team, _, chat = read_traces(path)
    assert read_labels(path) == {team.id: Label(3, "Clerk"), chat.id: Label(2, "assistant")}


def test_label_that_is_no_step_is_refused(write):
    path = write(chat_log(mistake_step=2), chat_log("c2", mistake_step="early"))
    good, bad = labelled_in([path])
    assert good.label == Label(2, "assistant")
    assert str(bad).startswith(f"{path}, line 2: `mistake_step` is 'early'.")


@pytest.mark.parametrize("fields", [{"question": QUESTION, "history": []}, {"name": "desk", "span_id": "7f"}])
def test_chat_log_is_not_taken_for_the_format_whose_fields_it_also_has(read_one, fields):
    trace = read_one(chat_log(**fields))
    assert (trace.format, len(trace.steps)) == ("chat", 5)
