from support.trace_builder import Recorded, message_log
from symrepl._trace import Message, Step, ToolCall, Trace
from symrepl._trace.graph import dependencies


def consumed(trace):
    graph = dependencies(trace)
    return [graph.consumed(step.index) for step in trace.steps]


def test_a_tool_consumes_its_request_and_the_model_its_result():
    run = Recorded("Where is A-17?").call("find", {"id": "A-17"}, "shipped").say("It has shipped.")
    assert consumed(run.trace()) == [(), (0,), (0, 1)]


def test_calls_that_share_an_id_each_have_their_own_result():
    run = Recorded("Compare them.").call("find", {"id": "a"}, "ok").call("find", {"id": "b"}, "ok").say("Same.")
    assert consumed(run.trace()) == [(), (0,), (0, 1), (2,), (2, 3)]


def test_parallel_calls_pair_by_arguments_even_when_renamed_and_reordered():
    run = Recorded("Weather?").say("", ("get_weather", {"city": "Oslo"}), ("get_weather", {"city": "Rome"}))
    run.ran("Get Weather", {"city": "Rome"}, "hot").ran("Get Weather", {"city": "Oslo"}, "cold").say("Both.")
    graph = dependencies(run.trace())
    assert [graph.request(step).call.arguments["city"] for step in (1, 2)] == ["Rome", "Oslo"]
    assert graph.consumed(3) == (0, 1, 2)


def test_an_output_quoted_in_another_agents_prompt_is_consumed_and_an_unquoted_one_is_not():
    run = Recorded("Write about owls.").say("Owls hunt at night.")
    run.brief("poet", "Write about the sea.").say("The sea is wide.")
    run.brief("editor", 'Shorten this: {"draft": "Notes:\\nOwls hunt at night."}').say("Owls hunt.")
    graph = dependencies(run.trace())
    assert graph.consumed(2) == (0,)
    assert graph.path(1, 2) == ()


def test_a_value_that_code_passes_on_has_a_path_to_the_answer():
    run = Recorded("Where is A-17?").step("tool", name="find", arguments={"id": "A-17"}, output={"ref": "TR-88"})
    run.step("tool", name="ping", arguments={}, output="pong")
    run.step("tool", name="track", arguments={"ref": "TR-88"}, output="It left Oslo today")
    run.brief("writer", "Tell the customer: It left Oslo today").say("On its way.")
    assert dependencies(run.trace()).path(0, 3) == (0, 2, 3)


def test_a_message_consumes_what_was_said_since_its_speaker_last_spoke():
    call = Message("assistant", tool_calls=(ToolCall("1", "find", {}),))
    result = Message("tool", "found", tool_call_id="1")
    log = message_log("Go.", ("a", "First."), ("b", call), ("b", result), ("a", "Last."))
    assert consumed(log) == [(), (0,), (0, 1), (2,), (1, 2, 3)]


def test_concurrent_steps_are_not_ordered():
    times = [(0, 1), (1, 5), (1, 2), (3, 4), (6, 7), (6, None), (8, 9)]
    steps = tuple(
        Step(index=index, kind="tool", started=started, ended=ended, finished=ended is not None)
        for index, (started, ended) in enumerate(times)
    )
    graph = dependencies(Trace(id="t", source="t", steps=steps))
    assert [graph.after(step.index) for step in steps] == [(), (0,), (0,), (2,), (1, 3), (1, 3), (4,)]


def test_steps_without_times_follow_one_another():
    graph = dependencies(message_log("Go.", ("a", "One."), ("b", "Two.")))
    assert [graph.after(step) for step in range(3)] == [(), (0,), (1,)]
