"""Well-known libraries' values, taken apart into plain ones and put together again by their public constructors.

Only the libraries named here are ever imported for a stored value: a tool that is replayed may have been the one
to import them.
"""

import contextlib
import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

_SHOWN_ROWS, _SHOWN_ITEMS = 50, 1000
_SEARCHED_NUMBERS = 100_000
"""Up to so many large integers are stored as numbers, since they may be cards' or phones'."""


class Codec(NamedTuple):
    """How values of one class are stored. Both functions are given the library's module first."""

    take_apart: Callable[[Any, Any], list[Any]]
    put_together: Callable[..., object]


def codec_name(cls: type) -> str | None:
    """A family's classes differ only by what their parts say. Any other subclass may hold more than its base."""
    library = cls.__module__.partition(".")[0]
    if library not in _LIBRARIES:
        return None
    names = (f"{library}:{base.__name__}" for base in cls.__mro__)
    return next((name for at, name in enumerate(names) if name in _CODECS and (not at or name in _FAMILIES)), None)


def take_apart(name: str, value: object) -> list[Any]:
    return _CODECS[name].take_apart(_library(name), value)


def put_together(name: str, parts: list[Any]) -> object:
    return _CODECS[name].put_together(_library(name), *parts)


def preview(name: str, value: Any) -> object:
    """What people see of an array or a table: its start, as plain data. None for anything else.

    Unlike a `repr`, it cuts no text short, which would leave half a secret that nothing recognises.
    """
    match name:
        case "numpy:generic":
            return None if type(item := value.item()) is type(value) else item
        case "pandas:DataFrame":
            return {str(column): cells.tolist() for column, cells in value.head(_SHOWN_ROWS).items()}
        case "polars:DataFrame":
            return value.head(_SHOWN_ROWS).to_dict(as_series=False)
        case "pandas:Series":
            return {str(label): cell for label, cell in value.head(_SHOWN_ROWS).items()}
        case "polars:Series":
            return value.head(_SHOWN_ROWS).to_list()
        case "pandas:Index" | "pandas:MultiIndex" | "pandas:ExtensionArray" | "pandas:Categorical":
            return value[:_SHOWN_ROWS].tolist()
    if name.startswith("numpy:"):
        return (value if value.size <= _SHOWN_ITEMS else value.flat[:_SHOWN_ITEMS]).tolist()
    return None


def _library(name: str) -> Any:
    return importlib.import_module(name.partition(":")[0])


def _array_parts(numpy: Any, array: Any) -> list[Any]:
    """Text is stored as text, so that secrets and personal data are found in it."""
    if array.dtype.names:
        items: Any = {name: numpy.asarray(array[name]) for name in array.dtype.names}
        return [array.dtype.descr, list(array.shape), items]
    items = array.tobytes() if array.dtype.kind in "biufcmM" else array.ravel().tolist()
    if array.dtype.kind in "iu" and array.dtype.itemsize == 8 and array.size <= _SEARCHED_NUMBERS:
        items = array.ravel().tolist()
    return ["T" if array.dtype.kind == "T" else array.dtype.str, list(array.shape), items]


def _array(numpy: Any, dtype: Any, shape: list[int], items: Any) -> Any:
    if isinstance(items, bytes):
        return numpy.frombuffer(items, dtype).reshape(shape).copy()
    if isinstance(items, dict):
        array = numpy.zeros(shape, dtype)
        for name, column in items.items():
            array[name] = column
        return array
    if dtype[1:2] in ("U", "S"):  # A placeholder may be longer than the secret was.
        array = numpy.array(items, dtype[1])
        return array.astype(numpy.promote_types(array.dtype, dtype)).reshape(shape)
    return numpy.fromiter(items, dtype, len(items)).reshape(shape)


def _values_of(column: Any) -> Any:
    """A pandas column's or index's array: NumPy's where it has a NumPy type."""
    return column.to_numpy() if type(column.dtype).__module__.startswith("numpy") else column.array


def _series(pandas: Any, values: Any, index: Any = None, name: Any = None) -> Any:
    return pandas.Series(values, index=index, name=name, dtype=values.dtype)


def _pandas_frame(pandas: Any, columns: Any, index: Any, values: list[Any], attrs: dict[str, Any]) -> Any:
    frame = pandas.DataFrame({at: _series(pandas, each) for at, each in enumerate(values)}, index=range(len(index)))
    frame.columns, frame.index, frame.attrs = columns, index, attrs
    return frame


def _pandas_index(pandas: Any, values: Any, name: Any, frequency: str | None) -> Any:
    index = pandas.Index(values, name=name, dtype=values.dtype, tupleize_cols=False)
    return type(index)(index, freq=frequency) if frequency else index


def _index_parts(pandas: Any, index: Any) -> list[Any]:
    is_regular = isinstance(index, pandas.DatetimeIndex | pandas.TimedeltaIndex)
    return [_values_of(index), index.name, index.freqstr if is_regular else None]


def _timestamp(pandas: Any, moment: Any, zone: str | None) -> Any:
    return pandas.Timestamp(moment, tz="UTC").tz_convert(zone) if zone else pandas.Timestamp(moment)


def _polars_type_parts(polars: Any, dtype: Any) -> list[Any]:
    simple = ("time_unit", "time_zone", "precision", "scale", "inner")
    given = {name: getattr(dtype, name) for name in simple if hasattr(dtype, name)}
    if isinstance(dtype, polars.Array):
        given["shape"] = dtype.size
    elif isinstance(dtype, polars.Struct):
        given["fields"] = {field.name: field.dtype for field in dtype.fields}
    elif isinstance(dtype, polars.Enum):
        given["categories"] = dtype.categories.to_list()
    return [type(dtype).__name__, given]


def _polars_type(polars: Any, name: str, given: dict[str, Any]) -> Any:
    if not issubclass(cls := getattr(polars, name), polars.DataType):
        raise TypeError(f"{name} is no type of Polars")
    return cls(**given)


def _polars_series_parts(polars: Any, series: Any) -> list[Any]:
    """Times as numbers, since Python's have no nanoseconds."""
    return [series.name, series.dtype, (series.to_physical() if series.dtype.is_temporal() else series).to_list()]


def _polars_series(polars: Any, name: str, dtype: Any, items: list[Any]) -> Any:
    if dtype.is_temporal():
        return polars.Series(name, items, polars.Int64).cast(dtype)
    return polars.Series(name, items, dtype)


def _optional(value: object, *names: str) -> dict[str, Any]:
    """Those attributes that it has: httpx raises for the body of a stream that was not read."""
    held = {}
    for name in names:
        with contextlib.suppress(AttributeError, RuntimeError):
            held[name] = getattr(value, name)
    return held


def _httpx_response_parts(httpx: Any, response: Any) -> list[Any]:
    status_line = {name: response.extensions.get(name) for name in ("http_version", "reason_phrase")}
    held = _optional(response, "content", "request", "elapsed", "history")
    return [response.status_code, response.headers, {name: each for name, each in status_line.items() if each}, held]


def _httpx_response(httpx: Any, status: int, headers: Any, extensions: dict[str, bytes], held: dict[str, Any]) -> Any:
    response = httpx.Response(status, content=held.get("content"), request=held.get("request"), extensions=extensions)
    response.headers = headers  # Only now, or the content would be decompressed a second time.
    return _with(response, held, "elapsed", "history")


def _requests_response_parts(requests: Any, response: Any) -> list[Any]:
    held = _optional(response, *_OF_A_RESPONSE)
    return [held | {"_content": held["_content"] or b"", "_content_consumed": True}]  # An unread one is False.


def _with(value: Any, held: dict[str, Any], *names: str) -> Any:
    for name in held.keys() & names:
        setattr(value, name, held[name])
    return value


def _http_message(http: Any, pairs: list[tuple[str, str]]) -> Any:
    message = importlib.import_module("http.client").HTTPMessage()
    for name, value in pairs:
        message[name] = value
    return message


def _called(name: str, *attributes: str) -> Codec:
    """For a class whose constructor takes its attributes, in this order."""
    return Codec(
        lambda library, value: [getattr(value, each) for each in attributes],
        lambda library, *parts: getattr(library, name)(*parts),
    )


def _from_text(name: str) -> Codec:
    return Codec(lambda library, value: [str(value)], lambda library, text: getattr(library, name)(text))


_OF_A_RESPONSE = ("status_code", "reason", "url", "encoding", "headers", "elapsed", "request", "history", "_content")
_OF_A_REQUEST = ("method", "url", "headers", "body")
_HTTPX = {
    "Response": Codec(_httpx_response_parts, _httpx_response),
    "Request": Codec(
        lambda _, request: [request.method, request.url, request.headers, _optional(request, "content").get("content")],
        lambda httpx, method, url, headers, content: httpx.Request(method, url, headers=headers, content=content),
    ),
    "Headers": Codec(
        lambda _, headers: [headers.multi_items()], lambda httpx, pairs: httpx.Headers(pairs, encoding="utf-8")
    ),
    "URL": _from_text("URL"),
}
_ADDRESSES = [f"IPv{version}{kind}" for version in "46" for kind in ("Address", "Network", "Interface")]
_CODECS: dict[str, Codec] = {
    "builtins:range": _called("range", "start", "stop", "step"),
    "builtins:slice": _called("slice", "start", "stop", "step"),
    "builtins:mappingproxy": Codec(lambda _, view: [dict(view)], lambda _, items: type(vars(int))(items)),
    "array:array": Codec(lambda _, items: [items.typecode, items.tolist()], lambda array, *parts: array.array(*parts)),
    "subprocess:CompletedProcess": _called("CompletedProcess", "args", "returncode", "stdout", "stderr"),
    "http:HTTPMessage": Codec(lambda _, message: [message.items()], _http_message),
    **{f"ipaddress:{name}": _from_text(name) for name in _ADDRESSES},
    **{f"{library}:{name}": codec for library in ("httpx", "httpx2") for name, codec in _HTTPX.items()},
    "requests:Response": Codec(
        _requests_response_parts,
        lambda requests, held: _with(requests.Response(), held, *_OF_A_RESPONSE, "_content_consumed"),
    ),
    "requests:PreparedRequest": Codec(
        lambda _, request: [_optional(request, *_OF_A_REQUEST)],
        lambda requests, held: _with(requests.PreparedRequest(), held, *_OF_A_REQUEST),
    ),
    "requests:CaseInsensitiveDict": Codec(
        lambda _, items: [dict(items)], lambda requests, items: requests.structures.CaseInsensitiveDict(items)
    ),
    "numpy:ndarray": Codec(_array_parts, _array),
    "numpy:generic": Codec(lambda numpy, item: [numpy.asarray(item)], lambda _, array: array[()]),
    "numpy:matrix": Codec(lambda numpy, array: [numpy.asarray(array)], lambda numpy, array: array.view(numpy.matrix)),
    "numpy:recarray": Codec(lambda numpy, rows: [numpy.asarray(rows)], lambda numpy, rows: rows.view(numpy.recarray)),
    "numpy:MaskedArray": Codec(
        lambda _, array: [array.data, array.mask, array.fill_value],
        lambda numpy, data, mask, fill: numpy.ma.MaskedArray(data, mask, fill_value=fill),
    ),
    "pandas:DataFrame": Codec(
        lambda _, frame: [frame.columns, frame.index, [_values_of(each) for _, each in frame.items()], frame.attrs],
        _pandas_frame,
    ),
    "pandas:Series": Codec(lambda _, series: [_values_of(series), series.index, series.name], _series),
    "pandas:Index": Codec(_index_parts, _pandas_index),
    "pandas:RangeIndex": Codec(
        lambda _, index: [index.start, index.stop, index.step, index.name],
        lambda pandas, start, stop, step, name: pandas.RangeIndex(start, stop, step, name=name),
    ),
    "pandas:MultiIndex": Codec(
        lambda _, index: [list(index.levels), list(index.codes), list(index.names)],
        lambda pandas, levels, codes, names: pandas.MultiIndex(levels, codes, names=names),
    ),
    "pandas:Categorical": Codec(
        lambda _, items: [items.codes, items.categories, items.ordered],
        lambda pandas, codes, categories, ordered: pandas.Categorical.from_codes(codes, categories, ordered),
    ),
    "pandas:ExtensionArray": Codec(
        lambda _, items: [items.astype(object).tolist(), str(items.dtype)],
        lambda pandas, items, dtype: pandas.array(items, dtype=dtype),
    ),
    "pandas:Timestamp": Codec(lambda _, moment: [moment.asm8, moment.tz and str(moment.tz)], _timestamp),
    "pandas:Timedelta": _called("Timedelta", "asm8"),
    "pandas:Interval": _called("Interval", "left", "right", "closed"),
    "pandas:Period": Codec(
        lambda _, period: [period.ordinal, period.freqstr],
        lambda pandas, ordinal, frequency: pandas.Period(ordinal=ordinal, freq=frequency),
    ),
    "pandas:NAType": Codec(lambda *_: [], lambda pandas: pandas.NA),
    "pandas:NaTType": Codec(lambda *_: [], lambda pandas: pandas.NaT),
    "polars:DataFrame": Codec(lambda _, frame: [frame.get_columns()], lambda polars, each: polars.DataFrame(each)),
    "polars:Series": Codec(_polars_series_parts, _polars_series),
    "polars:DataType": Codec(_polars_type_parts, _polars_type),
    "polars:DataTypeClass": Codec(lambda _, cls: [cls.__name__, {}], _polars_type),
}
_FAMILIES = ("numpy:generic", "pandas:Index", "pandas:ExtensionArray", "polars:DataType")
_LIBRARIES = {name.partition(":")[0] for name in _CODECS}
