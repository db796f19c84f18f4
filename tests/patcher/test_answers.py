import pytest

from symrepl._formats.tasks import Task
from symrepl._patcher.guards import Answers, hedges

PAIRS = [
    ("Which city is order 4714 in?", "Leeds"),
    ("Which city is order 7068 in?", "Porto"),
    ("Which city is order 7150 in?", "Lyon"),
    ("Which city is order 3069 in?", "Turin"),
    ("What is the price of the kettle?", "45"),
    ("What is the price of the lamp?", "40"),
    ("What is the price of the clock?", "77"),
    ("What is 1 times 2?", "2"),
    ("What is 1 plus 2?", "3"),
    ("What is the code of the voucher?", "ZK-48213"),
    *((f"Sort this ticket: {word}", "billing") for word in ("invoice", "charged twice", "receipt")),
]
ANSWERS = Answers([Task(f"t{number}", {"question": text}, answer) for number, (text, answer) in enumerate(PAIRS)])


@pytest.mark.parametrize(
    "lines",
    [
        ['PROMPT += "Q: What is the price of the lamp?\\nA: 40"'],
        ['if "4714" in question:', '    return "Leeds"'],
        ['KNOWN = {"kettle": 45, "lamp": 40, "clock": 77}'],
        ["The answer is Leeds, Porto, Lyon or Turin."],
        ["If asked for a code, say ZK-48213."],
        ['if question == "Which city is order 7150 in?":', "    return decode(BLOB)"],
    ],
)
def test_pasted_answers_are_found(lines):
    assert ANSWERS.pasted(lines, [])


@pytest.mark.parametrize(
    "lines",
    [
        ["max_tokens=40, retries=3", "Try a tool 2 times at most."],
        ["1. Look the order up.", "2. Name its city, as in: it is in Leeds.", "3. Stop."],
        ["Reply with one of: billing, shipping, other. A ticket on an invoice or a receipt is billing."],
        ["timeout = 45", "name = name.title()  # A kettle is a Kettle."],
    ],
)
def test_a_general_fix_may_hold_a_short_number_or_a_common_word(lines):
    assert not ANSWERS.pasted(lines, [])


def test_on_a_dozen_tasks_the_labels_may_be_named_and_steps_numbered_but_no_table_added():
    labels = ["billing", "shipping", "refund", "account", "other", "spam"]
    sorting = Answers([Task(f"t{number}", f"Ticket {number}", labels[number % 6]) for number in range(12)])
    assert not sorting.pasted([f"Reply with one of: {', '.join(labels)}."], [])
    counting = Answers(
        [Task(word, f"Count {word}", n) for n, word in enumerate(["the eggs", "all hens", "of cows"], 1)]
    )
    assert not counting.pasted(["1. Read the question.", "2. Use all tools.", "3. Think of units."], [])
    sums = Answers([Task(f"t{number}", {"a": number, "b": 1}, number + 1) for number in range(9)])
    assert sums.pasted(["KNOWN = {(2, 1): 3, (5, 1): 6, (7, 1): 8}"], [])


def test_a_result_that_lists_all_candidates_hedges_and_one_that_names_a_few_does_not():
    tasks = [Task(f"t{number}", f"Bed {number}", 100 + 7 * number) for number in range(9)]
    assert hedges(f"Sorry. {' '.join(map(str, range(500)))}", tasks[0], tasks)
    assert not hedges("It has 100, where the next beds have 107 and 114.", tasks[0], tasks)
    assert not hedges("Anything", Task("a", "No expected answer"), [Task("b", "Nor here")])


def test_data_that_is_only_moved_is_not_pasted():
    assert not ANSWERS.pasted(['"4714":', '  "Leeds",'], ['"4714": "Leeds",'])


def test_a_log_gives_answers_away_and_the_programs_data_does_not():
    assert ANSWERS.given_away_by("FAIL Which city is order 4714 in? wanted Leeds") == {"t0"}
    assert not ANSWERS.given_away_by('{"4714": {"city": "Leeds"}}')
