import dataclasses
import datetime
import decimal
import enum
import importlib
import json
import math
import subprocess
import uuid
import zoneinfo
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

import pydantic
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from symrepl._bundle.values import NotRebuildableError, decode, encode, plain

T = TypeVar("T")


class Colour(enum.StrEnum):
    red = "red"


class Order(pydantic.BaseModel, extra="allow"):
    placed: datetime.date
    colour: Colour = Colour.red
    total: int = pydantic.Field(0, alias="sum")


class Page(pydantic.BaseModel, Generic[T]):
    items: list[T]


@dataclasses.dataclass(frozen=True, slots=True)
class Parcel:
    order: Order


class Point(NamedTuple):
    x: int


def round_trip(value):
    return decode(json.loads(json.dumps(encode(value), allow_nan=False)))


@pytest.mark.parametrize(
    "value",
    [
        datetime.datetime(2026, 3, 1, 12, tzinfo=zoneinfo.ZoneInfo("Europe/Oslo")),
        datetime.time(1, 2),
        datetime.timedelta(days=-1, microseconds=3),
        decimal.Decimal("1.10"),
        uuid.UUID(int=5),
        Path("a/b"),
        b"\xff\x00",
        "\ud800",
        -math.inf,
        {(1, 2): {3}, "$type": frozenset({1, 2})},
        Colour.red,
        Point(1),
        Parcel(Order(placed="2026-01-01", sum=3, note="extra")),
    ],
    ids=ascii,
)
def test_a_value_comes_back_equal_and_of_its_own_class(value):
    assert (round_trip(value), type(round_trip(value))) == (value, type(value))


def test_nan_a_huge_number_and_a_generic_model_come_back():
    assert math.isnan(round_trip(math.nan))
    assert round_trip(10**5000) == 10**5000
    assert round_trip(Page[int](items=[1])) == Page[int](items=[1])


scalars = st.none() | st.integers() | st.floats(allow_nan=False) | st.text() | st.binary() | st.datetimes()
keys = st.sampled_from(["$type", "$part", "value", 1, None]) | st.text()


@settings(derandomize=True, deadline=None, max_examples=150, suppress_health_check=[HealthCheck.too_slow])
@given(
    st.recursive(
        scalars, lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(keys, inner), max_leaves=12
    )
)
def test_nested_data_comes_back_equal(value):
    assert round_trip(value) == value


@pytest.mark.parametrize(
    "error",
    [
        FileNotFoundError(2, "No such file", "a.txt"),
        subprocess.CalledProcessError(3, ["ls"]),
        json.JSONDecodeError("Expecting value", "x", 0),
        UnicodeDecodeError("utf-8", b"\xff", 0, 1, "invalid"),
        ExceptionGroup("several", [KeyError("a")]),
    ],
    ids=lambda error: type(error).__name__,
)
def test_an_exception_comes_back_with_its_class_message_and_attributes(error):
    rebuilt = round_trip(error)
    assert (type(rebuilt), str(rebuilt), vars(rebuilt)) == (type(error), str(error), vars(error))


def test_an_exception_whose_class_is_not_imported_becomes_a_namesake_of_its_base():
    stored = encode(KeyError("k"))
    stored |= {"name": "Gone", "classes": ["nowhere:Gone", *stored["classes"]]}
    rebuilt = decode(stored)
    assert (type(rebuilt).__name__, isinstance(rebuilt, KeyError), str(rebuilt)) == ("Gone", True, "'k'")


def test_what_cannot_be_stored_is_named_and_described():
    circle, lost = [], []
    circle.append(circle)
    assert plain(encode([object(), circle], lost.append)) == ["<object object>", ["<circular or too deep>"]]
    assert lost == ["object", "list"]


@pytest.mark.parametrize("tag", ["text", "enum", "model", "dataclass", "namedtuple"])
def test_a_stored_value_cannot_have_any_other_class_called(tag, tmp_path):
    with pytest.raises(NotRebuildableError):
        decode({"$type": tag, "class": "_io:FileIO", "value": str(tmp_path), "set": []})


def test_a_stored_class_is_never_imported(tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("raise SystemExit('imported')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(NotRebuildableError, match="has not been imported"):
        decode({"$type": "dataclass", "class": "planted:Thing", "value": {}})


def test_a_librarys_model_is_rebuilt_without_running_its_code(tmp_path, monkeypatch):
    (library := tmp_path / "site-packages").mkdir()
    source = "import pydantic\nopened = []\nclass Store(pydantic.BaseModel, extra='allow'):\n    path: str\n"
    (library / "stores.py").write_text(source + "    def model_post_init(self, _): opened.append(self.path)")
    monkeypatch.syspath_prepend(library)
    stores = importlib.import_module("stores")
    store = stores.Store(path="orders.db")
    rebuilt = decode(encode(store))
    rebuilt.seen = store.seen = True
    assert (rebuilt, stores.opened) == (store, ["orders.db"])


def test_a_fraction_that_would_take_hours_to_build_is_refused():
    with pytest.raises(NotRebuildableError):
        decode({"$type": "text", "class": "fractions:Fraction", "value": "1e999999999"})


def test_a_value_that_many_rows_share_is_stored_whole():
    shared = {"currency": "EUR", "rates": [1, 2]}
    rows = [shared] * 30_000
    assert encode(rows) == rows
