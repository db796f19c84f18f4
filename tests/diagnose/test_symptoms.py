import pytest

from support.trace_builder import FIND_ORDER, GET_TRACKING, REFUND, Recorded, message_log, spec
from symrepl._diagnose.symptoms import find_symptoms
from symrepl._trace import Message, ToolCall

ORDER = {"order_id": "A-17"}
PARCEL = {"tracking_number": "TR-4410"}
FOUND = '{"status": "shipped", "tracking_number": "TR-4410", "total": 120.5}'
WAIT = "Do not answer until you have its result."


def desk(task="Where is my order A-17?", system=None):
    return Recorded(task, tools=[REFUND, GET_TRACKING, FIND_ORDER], system=system)


def found(**options):
    return desk(**options).call("find_order", ORDER, FOUND)


def tracked(**options):
    return found(**options).call("get_tracking", PARCEL, "In Oslo since 2026-03-04.")


def only(run, rule):
    trace = run.trace() if isinstance(run, Recorded) else run
    (symptom,) = [symptom for symptom in find_symptoms(trace) if symptom.rule == rule]
    assert symptom.quote in trace.steps[symptom.step].text
    return symptom


@pytest.mark.parametrize(
    "run",
    [
        tracked().say("Order A-17 has been in Oslo since March 4. It cost $120.50."),
        tracked().say("It is in Oslo. Two such orders would cost 241."),
        found().call("get_tracking", PARCEL, error="Timeout").call("get_tracking", PARCEL, "Oslo").say("Oslo."),
        found().call("get_tracking", PARCEL, "Bergen").call("get_tracking", PARCEL, "Oslo").say("Oslo."),
        found().call("get_tracking", PARCEL, '{"error": null, "city": "Oslo"}').say("Oslo."),
        desk("Refund A-17.")
        .say("", ("refund", ORDER))
        .returned("Voucher V-991 issued")
        .step("tool", name="refund", arguments=ORDER, output="Voucher V-991 issued", effect="irreversible")
        .say("You have your money back."),
        Recorded("What is the capital of Norway? Answer in one word.").say("Oslo."),
    ],
)
def test_a_clean_run_has_no_symptoms(run):
    assert find_symptoms(run.trace()) == ()


def test_an_answer_with_no_tool_result_is_told_which_tool_to_call_and_with_what():
    symptom = only(desk("Find my order A-17.").say("It is on its way."), "skipped-tool")
    assert (symptom.step, symptom.category) == (0, "plan-action-mismatch")
    assert symptom.instruction == f'Call the tool `find_order` with order_id "A-17" now. {WAIT}'


@pytest.mark.parametrize("result", [FOUND, "Order A-17 has tracking number TR-4410.", "TR-4410"])
def test_a_needed_second_tool_is_named_with_the_value_that_the_first_gave(result):
    symptom = only(desk().call("find_order", ORDER, result).say("It has shipped."), "skipped-next-tool")
    assert symptom.step == 2
    assert symptom.instruction == f'Call the tool `get_tracking` with tracking_number "TR-4410" now. {WAIT}'


@pytest.mark.parametrize("value", ["TR-9999", "March 19", "377.25"])
def test_a_value_that_no_input_supports_is_quoted(value):
    symptom = only(tracked().say(f"It is in Oslo. Note {value} down."), "unsupported-value")
    assert symptom.step == 4
    assert f'"{value}"' in symptom.evidence


@pytest.mark.parametrize(
    ("result", "said", "supported"),
    [
        ("113.56230000000001", "113.56", True),
        ("36.63485703790535", "36.63", True),
        ("36.63485703790535", "36.6349", True),
        ("36.63485703790535", "36.71", False),
    ],
)
def test_a_rounded_result_is_supported(result, said, supported):
    run = Recorded("How many litres?", tools=[spec("convert", "Convert to litres.")])
    run = run.call("convert", {}, f'{{"liter": {result}}}').say(f"It is approximately {said} litres.")
    assert [symptom.rule for symptom in find_symptoms(run.trace())] == ["unsupported-value"] * (not supported)


def test_a_made_up_argument_is_answered_with_the_real_one():
    run = found().call("get_tracking", {"tracking_number": "ZZ-123"}, "ZZ-123 is in Rome").say("In Rome.")
    symptom = only(run, "unsupported-value")
    assert symptom.step == 2
    assert 'tracking_number "TR-4410"' in symptom.instruction


def test_an_answer_that_repeats_another_agents_invention_only_inherits_it():
    run = tracked().say("Oslo, code QQ-771.").brief("writer", "Pass on: Oslo, code QQ-771.").say("Oslo, QQ-771")
    assert [(symptom.step, symptom.inherited) for symptom in find_symptoms(run.trace())] == [
        (4, False),
        (5, True),
    ]


@pytest.mark.parametrize(
    ("rule", "step", "told", "run"),
    [
        ("bad-arguments", 0, 'order_id "A-17"', desk().say("", ("find_order", {"id": "A-17"}))),
        ("bad-arguments", 0, "`order_id`", desk().say("", ("find_order", {"order_id": 17}))),
        ("bad-arguments", 0, "`order_id`", desk().say("", ("find_order", '{"order_id": '))),
        ("cut-off", 4, "short", tracked().say("It is in in in in", stop_reason="length")),
        ("repeated-call", 2, "`get_tracking`", found().call("find_order", ORDER, FOUND)),
        ("ignored-error", 4, "again", found().call("get_tracking", PARCEL, error="Timeout").say("In Oslo.")),
        ("failed-step", 3, "again", found().call("get_tracking", PARCEL, "Error: 503").say("In Oslo.")),
        ("ignored-error", 4, "again", found().call("get_tracking", PARCEL, error="Timeout").say("Sorry, no luck.")),
        ("ignored-empty-result", 2, "again", desk().call("find_order", ORDER, "[]").say("It is in Oslo.")),
        ("dropped-result", 4, "`get_tracking`", tracked().say("It is in Rome.")),
        (
            "dropped-result",
            5,
            "Copy",
            tracked().say("In Oslo.").brief("writer", "Note: In Oslo.").say("Hello!"),
        ),
        ("wrong-call", 2, '"TR-4410"', found().call("get_tracking", {"tracking_number": "A-17"}, error="No")),
        ("wrong-call", 2, "`get_tracking`", found().call("find_order", {"order_id": "TR-4410"}, error="No")),
    ],
)
def test_a_fault_is_found_on_its_step_with_an_instruction(rule, step, told, run):
    symptom = only(run, rule)
    assert symptom.step == step
    assert told in symptom.instruction


def test_a_failed_call_is_answered_with_the_tool_that_must_come_first():
    run = desk("Find order 1042.").call("get_tracking", {"tracking_number": "1042"}, "Error: no such parcel")
    assert '`find_order` with order_id "1042"' in only(run.say("It is in Rome."), "ignored-error").instruction


def test_one_url_in_two_spellings_is_a_repeat():
    run = Recorded("Read the page.", tools=[spec("open", "Open a page.", url="string")])
    run.call("open", {"url": "https://example.org/a/"}, "Hello").call(
        "open", {"url": "http://example.org/a#top"}, "Hello"
    )
    assert only(run, "repeated-call").step == 2


def test_an_error_that_the_trace_holds_only_in_a_prompt_is_found():
    run = desk().say("", ("find_order", ORDER)).returned("Error: the database is down").say("It has shipped.")
    assert only(run, "ignored-error").step == 1


def test_a_message_log_shows_the_same_faults():
    call = Message("assistant", tool_calls=(ToolCall("1", "refund", ORDER),))
    error = Message("tool", "card expired", tool_call_id="1", is_error=True)
    log = message_log("Refund A-17.", ("clerk", call), ("clerk", error), ("clerk", "I have refunded $85."))
    assert {only(log, rule).step for rule in ("ignored-error", "unsupported-value")} == {3}


def test_failed_code_in_a_group_chat_is_found():
    crash = "exit code 1\nTraceback (most recent call last):\nKeyError: 'age'"
    claim = "The mean age is about forty."
    log = message_log(
        "Mean age?", ("coder", "```python\nrun()\n```"), ("shell", crash), ("coder", claim), ("coder", claim)
    )
    assert "KeyError: 'age'" in only(log, "failed-step").evidence
    assert only(log, "repeated-answer").step == 4


def test_an_answer_from_a_page_that_only_links_to_the_subject_is_told_which_link_to_open():
    def browsed(*pages):
        run = Recorded("What does express shipping cost?", tools=[spec("fetch", "Read a page.", url="string")])
        for url, text in pages:
            run = run.call("fetch", {"url": url}, text)
        return run.say("It is free.")

    home = ("/", "Welcome. [Returns](/help/1), [Shipping](/help/shipping)")
    symptom = only(browsed(home), "unfollowed-link")
    assert (symptom.step, symptom.instruction) == (2, f'Call the tool `fetch` with url "/help/shipping" now. {WAIT}')
    arrived = browsed(home, ("/help/shipping", "It is free. [Shipping abroad](/help/shipping/abroad)"))
    assert find_symptoms(arrived.trace()) == ()
