"""A tool's result comes back equal and of the same type, and its exception with the same fields."""

import array
import collections
import datetime
import decimal
import io
import ipaddress
import json
import subprocess
import tempfile
import time
import types
import urllib.error
from http.client import parse_headers

import httpx
import httpx2
import numpy
import openai
import pandas
import polars
import polars.testing
import pydantic
import pytest
import requests

from support.programs import plain as program
from symrepl._bundle.values import NotRebuildableError, decode, encode, has_opaque, plain


class Row(dict):
    def __init__(self, source):
        super().__init__(a=1)
        self.source = source


class Tags(list): ...


class Pair(tuple): ...


class Name(str): ...


class Cents(int): ...


class Ratio(float): ...


class Money:
    __slots__ = ("amount",)

    def __init__(self, amount):
        self.amount = amount

    def __eq__(self, other):
        return self.amount == other.amount


class Order:
    def __init__(self, number):
        self.number = number


class RefusedError(Exception):
    __slots__ = ("code",)

    def __init__(self, order, *, code):
        super().__init__(f"order {order.number} was refused")
        self.order, self.code = order, code


def round_trip(value):
    stored = json.loads(json.dumps(encode(value), allow_nan=False))
    assert not has_opaque(stored)
    back = decode(stored)
    assert type(back) is type(value)
    return back


@pytest.mark.parametrize(
    "value",
    [
        collections.Counter("hello"),
        collections.OrderedDict(b=1, a=collections.Counter([(1, 2)])),
        collections.defaultdict(list, a=[1]),
        collections.deque([1, 2], maxlen=2),
        collections.ChainMap({"a": 1}, {"b": 2}),
        collections.UserDict(a=1),
        collections.UserList([1]),
        types.SimpleNamespace(a=[1]),
        types.MappingProxyType({"a": 1}),
        *(Row("db"), Tags([1]), Pair((1, 2)), Name("ann"), Cents(5), Ratio(0.5), bytearray(b"\xff")),
        range(1, 9, 2),
        array.array("d", [1.5]),
        time.gmtime(0),
        ipaddress.ip_network("10.0.0.0/8"),
        *(numpy.float64(0.1), numpy.float32(0.1), numpy.int8(3), numpy.True_, numpy.str_("a")),
        numpy.datetime64("2026-01-01"),
        *(pandas.Timestamp("2026-01-01 00:00:00.000000001", tz="Europe/Oslo"), pandas.Timedelta("1s")),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_container_or_scalar_comes_back_as_it_was(value):
    back = round_trip(value)
    assert (back, repr(back), getattr(back, "__dict__", None)) == (value, repr(value), getattr(value, "__dict__", None))


def test_the_programs_own_value_comes_back_and_an_object_that_stands_for_something_does_not():
    assert round_trip(Money(3)) == Money(3)
    assert has_opaque(encode(Order(1)))


def test_a_defaultdict_keeps_its_default_and_no_other_factory_is_called():
    nested = round_trip(collections.defaultdict(lambda: collections.defaultdict(int)))
    assert (nested["a"]["b"], nested["a"] is nested["c"]) == (0, False)
    calls = []
    back = round_trip(collections.defaultdict(lambda: calls.append(1), a=1))
    assert (back, calls) == ({"a": 1}, [])
    with pytest.raises(NotRebuildableError, match="factory"):
        back["b"]


@pytest.mark.parametrize(
    "value",
    [
        numpy.arange(6, dtype=">i2").reshape(2, 3).T,
        numpy.array([numpy.nan, 0.1], "float32"),
        numpy.array([["a", "bcd"]], "<U9"),
        numpy.array([[1], "a", None], object),
        numpy.array([(1, "a")], [("n", "i4"), ("name", "U3")]),
        numpy.array(["2026-01-01"], "datetime64[ns]"),
        numpy.empty((0, 2)),
        numpy.ma.array([1, 2], mask=[True, False]),
    ],
    ids=lambda value: str(value.dtype),
)
def test_an_array_comes_back_with_its_type_and_shape(value):
    back = round_trip(value)
    numpy.testing.assert_array_equal(back, value, strict=True)
    assert (repr(back), back.flags.writeable) == (repr(value), True)


def test_pandas_frames_and_series_come_back_with_their_types_and_indexes():
    days = pandas.date_range("2026-01-01", periods=2, tz="Europe/Oslo", name="day")
    columns = {"n": [1, 2], "x": [0.5, None], "name": ["a", None], "any": [[1], "b"], "when": days}
    columns |= {"kind": pandas.Categorical(["b", "a"], ordered=True), "count": pandas.array([1, None], "Int64")}
    columns |= {"month": pandas.period_range("2026-01", periods=2, freq="M"), "band": pandas.cut([1, 9], 2)}
    frame = pandas.DataFrame(columns)
    grouped = frame.groupby(["kind", "n"]).agg({"x": ["sum", "max"]})
    for each in (frame, frame.set_axis(days), grouped, frame[["n", "n"]], frame.iloc[:0], pandas.DataFrame()):
        pandas.testing.assert_frame_equal(round_trip(each), each)
    for each in (frame["name"].value_counts(), frame.iloc[0], frame["name"].astype(object)):
        pandas.testing.assert_series_equal(round_trip(each), each)
    assert plain(encode(frame[["n"]])) == {"n": [1, 2]}


def test_polars_frames_and_series_come_back_with_their_types():
    columns = {"n": [1, None], "list": [[1.5], []], "row": [{"a": "x"}, None], "sum": [decimal.Decimal("1.10"), None]}
    columns |= {"day": [datetime.date(2026, 1, 1), None], "at": [datetime.time(1), None], "raw": [b"\xff", None]}
    frame = polars.DataFrame(columns).with_columns(
        when=polars.col("n").cast(polars.Datetime("ns", "Europe/Oslo")),
        kind=polars.Series(["a", "b"], dtype=polars.Enum(["b", "a"])),
        group=polars.Series(["a", "b"], dtype=polars.Categorical),
        pair=polars.Series([[1, 2], [3, 4]], dtype=polars.Array(polars.UInt8, 2)),
    )
    polars.testing.assert_frame_equal(round_trip(frame), frame)
    polars.testing.assert_series_equal(round_trip(frame["when"]), frame["when"])


@pytest.mark.parametrize("library", [httpx, httpx2], ids=["httpx", "httpx2"])
def test_an_http_error_keeps_its_response_and_request(library):
    request = library.Request("POST", "https://shop.test/a", json={"n": 1})
    response = library.Response(429, headers={"Retry-After": "3"}, json={"error": "slow"}, request=request)
    with pytest.raises(library.HTTPStatusError) as raised:
        response.raise_for_status()
    for back in map(round_trip, (raised.value, openai.RateLimitError("slow", response=response, body=None))):
        got = (back.response.status_code, back.response.headers["retry-after"], back.response.json())
        assert got == (429, "3", {"error": "slow"})
        assert (back.request.url, back.response.request.content) == (request.url, request.content)


def test_an_error_of_requests_or_urllib_keeps_its_response():
    response = requests.Response()
    response.status_code, response._content, response.headers["Retry-After"] = 503, b'{"a": 1}', "3"
    response.request = requests.Request("GET", "https://shop.test/a").prepare()
    back = round_trip(requests.HTTPError("down", response=response))
    assert (back.response.status_code, back.response.json(), back.response.headers["retry-after"]) == (
        503,
        {"a": 1},
        "3",
    )
    assert back.request.url == "https://shop.test/a"
    back = round_trip(urllib.error.HTTPError("/a", 404, "Gone", parse_headers(io.BytesIO(b"Age: 1\r\n")), None))
    assert (back.code, back.reason, back.headers["age"]) == (404, "Gone", "1")


def test_other_exceptions_keep_their_fields_and_cause():
    error = RefusedError(Order(7), code=402)
    error.__cause__ = OSError(18, "Cross-device link", "a", None, "b")
    back = round_trip(error)
    assert (back.order.number, back.code, back.__cause__.errno, back.__cause__.filename2) == (7, 402, 18, "b")
    back = round_trip(subprocess.CalledProcessError(3, ["ls"], b"out", b"err"))
    assert (back.returncode, back.cmd, back.stdout, back.stderr) == (3, ["ls"], b"out", b"err")
    assert round_trip(ModuleNotFoundError("no yaml", name="yaml")).name == "yaml"
    with pytest.raises(pydantic.ValidationError) as raised:
        pydantic.TypeAdapter(list[pydantic.PositiveInt]).validate_python(["x", 0])
    assert round_trip(raised.value).errors() == raised.value.errors()


def test_a_stored_value_builds_no_librarys_object_and_imports_no_other_library(tmp_path):
    (file := tmp_path / "kept").touch()
    closer = f"tempfile:{tempfile._TemporaryFileCloser.__name__}"
    for stored in (
        {"$type": "object", "class": closer, "value": {"name": str(file), "delete": True}},
        {"$type": "library", "codec": "this:s", "parts": [], "value": None},
        {"$type": "library", "codec": "polars:DataType", "parts": ["read_csv", {"source": str(file)}], "value": None},
    ):
        with pytest.raises(NotRebuildableError):
            decode(stored)
    assert file.exists()


def test_a_program_that_uses_such_results_replays(project):
    setup = """
        @symrepl.tool
        def survey():
            import collections, numpy
            log("surveyed")
            return collections.Counter("abb"), numpy.arange(4.0)

        @symrepl.tool
        def fetch(weights):
            client.get(os.environ["ANTHROPIC_BASE_URL"] + "/page").raise_for_status()
    """
    body = """
        counts, weights = survey()
        try:
            fetch(weights)
        except httpx.HTTPStatusError as error:
            return ask(f"{counts.most_common(1)} {weights.mean()} {error.response.status_code} {error.response.text}")
    """
    project.server.site = lambda *request: (404, {}, "gone")
    replay = project.replay(project.record(program(body, setup)))
    assert (replay.status, replay.result) == ("reproduced", "You said: [('b', 2)] 1.5 404 gone")
    assert project.effects == ["surveyed"]
