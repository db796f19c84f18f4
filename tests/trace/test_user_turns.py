from support.programs import plain
from support.trace_builder import Recorded, message_log
from symrepl._trace import Message
from symrepl._trace.conversations import user_turns

CHAT = """
    messages = []
    for turn, said in enumerate(["Can I return it?", "No, I was told 30 days.", "Thanks"]):
        messages.append({"role": "user", "content": said})
        body = {"model": "small", "messages": [{"role": "system", "content": f"Turn {turn}"}, *messages]}
        reply = client.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body)
        messages.append(reply.json()["choices"][0]["message"])
    return "Bye"
"""


def test_show_lists_the_later_turns_of_one_call_and_the_checks_reason(project):
    project.server.script = lambda request: f"Within {len(request.messages)} days."
    bundle = project.record(plain(CHAT, record="check=lambda result: (False, 'wrong window')"))
    (shown,) = project.cli("show", bundle, "--json").objects
    assert shown["user_turns"] == [{"step": 1, "text": "No, I was told 30 days."}, {"step": 2, "text": "Thanks"}]
    assert shown["reason"] == "wrong window"
    printed = project.cli("show", bundle).stdout
    assert ("wrong window" in printed, "No, I was told 30 days." in printed) == (True, True)


def test_what_another_agent_said_is_no_turn_and_a_persons_answer_is_one():
    run = Recorded("Where is it?").say("Which order?").step("human", output="Order 1187, please")
    run.brief("clerk", "Order 1187, please").say("Ask the depot about order 1187.")
    run.brief("depot", "Ask the depot about order 1187.").say("It left for Porto today.")
    run.brief("clerk", "It left for Porto today.").say("Porto.")
    assert user_turns(run.trace()) == [(1, "Order 1187, please")]


def test_an_imported_log_has_its_users_messages():
    log = message_log("Where is it?", ("clerk", "In Lima."), (None, Message("user", "That is wrong.")))
    assert user_turns(log) == [(2, "That is wrong.")]
