import pytest

from symrepl._engine.record.expected import equals, gives

EQUAL = [
    (" LIMA.\n", "Lima"),
    ("1,200.50", 1200.5),
    ("$1,200.50.", "$1200.5"),
    (".5", "0.50"),
    ("1e3", 1000),
    ("20.0kg", "20kg"),
    ("\N{MINUS SIGN}3", -3),
    ("Bogota\u0301", "Bogotá"),
    ("東京。", "東京"),
    (True, "true"),
    ("True", True),
    (0, "0"),
    ("A+", "a+"),
    ('```json\n{"city": "lima", "n": 2.0}\n```', {"city": "Lima", "n": 2}),
]
HELD = [
    ("It is in **LIMA**.", "Lima"),
    ("not Lima", "Lima"),
    ("Yes, no doubt", "no"),
    ({"approved": False, "verified": True}, "true"),
    ("That makes $1,200.50.", 1200.5),
    ("It is \N{MINUS SIGN}3 outside", -3),
    ("Order A-17 has left", "a-17"),
    ("20%", 20),
    ("20 kg", 20),
    (">20", 20),
    ("首都は東京です", "東京"),
    ({"reply": "Found it:\nLima"}, "Lima"),
    ('Here:\n```json\n{"city": "lima"}\n```', {"city": "Lima"}),
]
OTHER = [
    ("-$20", 20),
    ("$-20", 20),
    ("-$20", "$20"),
    ("-42", 42),
    ("42", -42),
    ("A-", "A+"),
    ("A-", "A"),
    ("O+", "O"),
    ("€50", "$50"),
    ("50", "$50"),
    ("50", "50%"),
    ("20 lb", "20 kg"),
    ("20k", 20),
    ("<5", ">5"),
    ("10²", 102),
    ("142", 42),
    ("42.5", 42),
    ("0,500", 500),
    ("1,20", 120),
    ("2134", "02134"),
    ("1/2", 2),
    ("10:30", 30),
    ("12345678901234567890", "12345678901234567891"),
    ("version 1.2.3", "1.2"),
    ("a mild climate", "Lima"),
    ("can't", "can"),
    ("Use C++", "C"),
    ({"lima": 1}, "Lima"),
    (["b", "a"], ["a", "b"]),
    ({"city": "not Lima"}, {"city": "Lima"}),
    ({"city": None}, {"city": ""}),
    ([1], [True]),
    ("anything", ""),
    (None, "none"),
]


@pytest.mark.parametrize(("result", "expected"), EQUAL)
def test_an_answer_is_equal_however_it_is_spelt(result, expected):
    assert equals(result, expected)
    assert gives(result, expected)


@pytest.mark.parametrize(("result", "expected"), HELD)
def test_an_answer_among_other_words_is_only_held(result, expected):
    assert not equals(result, expected)
    assert gives(result, expected)


@pytest.mark.parametrize(("result", "expected"), OTHER)
def test_signs_symbols_and_units_count(result, expected):
    assert not equals(result, expected)
    assert not gives(result, expected)
