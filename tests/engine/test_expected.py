import pytest

from symrepl._engine.record.expected import gives


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        ("It is in **LIMA**.", "Lima"),
        ("That makes $1,200.50.", 1200.5),
        ("about .5 of it", "0.50"),
        ("It is \N{MINUS SIGN}3 outside", -3),
        ("Order A-17 has left", "a 17"),
        ("in Bogota\u0301", "Bogotá"),
        ("首都は東京です", "東京"),
        ({"reply": "Found it:\nLima"}, "Lima"),
        (True, "true"),
        ('Here:\n```json\n{"city": "lima", "n": 2.0}\n```', {"city": "Lima", "n": 2}),
    ],
)
def test_an_answer_is_found_however_it_is_spelt(result, expected):
    assert gives(result, expected)


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        ("142", 42),
        ("42.5", 42),
        ("-42", 42),
        ("version 1.2.3", "1.2"),
        ("a mild climate", "Lima"),
        ("Use C++", "C"),
        ({"lima": 1}, "Lima"),
        (["b", "a"], ["a", "b"]),
        ({"city": "not Lima"}, {"city": "Lima"}),
        ([1], [True]),
        ("anything", ""),
    ],
)
def test_a_near_miss_is_no_answer(result, expected):
    assert not gives(result, expected)
