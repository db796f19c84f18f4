"""Python values as JSON, and back. Nothing is imported or evaluated on the way back."""

import base64
import contextlib
import dataclasses
import datetime
import inspect
import json
import math
import re
import sys
import zlib
from collections import deque
from collections.abc import Callable, Mapping
from enum import Enum
from pathlib import PurePath
from typing import Any

from symrepl._base.signals import raise_if_signalled
from symrepl._base.terms import Json
from symrepl._bundle.classes import class_name, find_class, module_name
from symrepl._bundle.exceptions import rebuild_exception, take_apart
from symrepl._project.files import is_library

TAG = "$type"
MAX_DEPTH = 48
_MAX_REPEATS = 20_000
_MAX_DESCRIPTION = 2000
_COLLECTIONS: dict[str, type] = {"tuple": tuple, "set": set, "frozenset": frozenset, "deque": deque}
_NESTED = (list, dict, BaseException, *_COLLECTIONS.values())
# Classes whose constructor takes what `str` gives, and does nothing else.
_FROM_TEXT = {"builtins:float", "builtins:complex", "decimal:Decimal", "fractions:Fraction", "uuid:UUID"}
_MOMENTS: dict[str, type[datetime.date | datetime.time]] = {
    "datetime": datetime.datetime,
    "date": datetime.date,
    "time": datetime.time,
}


class NotRebuildableError(Exception):
    """The message says which value cannot be rebuilt, and why."""


def encode(value: object, unstorable: Callable[[str], None] = lambda name: None) -> Json:
    """`unstorable` is told the class of each value of which only a description is kept."""
    return _Encoder(unstorable).encode(value)


class _Encoder:
    def __init__(self, unstorable: Callable[[str], None]) -> None:
        self._unstorable = unstorable
        self._open: set[int] = set()
        self._met: dict[int, object] = {}
        self._repeats = 0
        self._has_cycle = False

    def encode(self, value: Any) -> Json:
        kind = type(value)
        if value is None or kind is str or kind is bool or (kind is float and math.isfinite(value)):
            return value
        if kind is int:
            return value if value.bit_length() < 4096 else {TAG: "int", "value": hex(value)}
        self._has_cycle |= id(value) in self._open
        if id(value) in self._open or len(self._open) >= MAX_DEPTH or self._is_met_too_often(value):
            return self._opaque(value, "<circular or too deep>")
        self._open.add(id(value))
        try:
            for attempt in (_scalar, self._instance, self._container):
                if (encoded := attempt(value)) is not None:
                    return encoded
            return self._opaque(value, _description(value))
        except Exception as error:  # A property or repr of the user's failed, or another thread changed the value.
            raise_if_signalled(error)
            return self._opaque(value, f"<{kind.__name__}>")
        finally:
            self._open.discard(id(value))

    def _is_met_too_often(self, value: object) -> bool:
        """Objects that refer to each other are written once for each way to them, and the ways multiply."""
        if not self._has_cycle:
            return False
        if not (isinstance(value, _NESTED) or dataclasses.is_dataclass(type(value)) or _is_model(type(value))):
            return False
        if id(value) not in self._met:
            self._met[id(value)] = value
            return False
        self._repeats += 1
        return self._repeats > _MAX_REPEATS + 10 * len(self._met)

    def _opaque(self, value: object, description: str) -> Json:
        self._unstorable(type(value).__name__)
        return {TAG: "opaque", "class": class_name(type(value)), "value": description}

    def _fields(self, fields: Mapping[str, object]) -> Json:
        return {name: self.encode(value) for name, value in fields.items()}

    def _container(self, value: object) -> Json:
        if isinstance(value, list):
            return [self.encode(item) for item in value]
        if isinstance(value, dict):
            if TAG not in value and all(type(key) is str for key in value):
                return self._fields(value)
            return {
                TAG: "dict",
                "value": [[self.encode(key), self.encode(item)] for key, item in value.items()],
            }
        for tag, kind in _COLLECTIONS.items():
            if isinstance(value, kind):
                items = [self.encode(item) for item in value]  # type: ignore[attr-defined]
                return {TAG: tag, "value": sorted(items, key=json.dumps) if "set" in tag else items}
        return None

    def _instance(self, value: Any) -> Json:
        cls = type(value)
        if isinstance(value, Enum):
            return {TAG: "enum", "class": class_name(cls), "value": self.encode(value.value)}
        if isinstance(value, BaseException):
            parts = take_apart(value)
            state = {key: self._storable(parts.pop(key)) for key in ("arguments", "attributes")}
            return {TAG: "exception", **parts, **state}
        if _is_model(cls):
            return {
                TAG: "model",
                "class": class_name(value.__pydantic_generic_metadata__["origin"] or cls),
                "value": self._fields(value.__dict__ | (value.__pydantic_extra__ or {})),
                "set": sorted(value.model_fields_set),
                "private": self._storable(value.__pydantic_private__ or {}),
            }
        if dataclasses.is_dataclass(cls):
            fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(cls)}
            return {TAG: "dataclass", "class": class_name(cls), "value": self._fields(fields)}
        if _is_named_tuple(cls):
            return {TAG: "namedtuple", "class": class_name(cls), "value": self._fields(value._asdict())}
        return None

    def _storable(self, fields: Mapping[str, object]) -> Json:
        """Those fields that can be stored; the value is of use without the others."""
        kept, report = {}, self._unstorable
        for name, value in fields.items():
            lost: list[str] = []
            self._unstorable = lost.append
            encoded = self.encode(value)
            if not lost:
                kept[name] = encoded
        self._unstorable = report
        return kept


def _description(value: object) -> str:
    """Its `repr`, as it would read in any process. A long one ends in a hash, so that all of it is compared."""
    text = re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value)).replace("__main__.", f"{module_name('__main__')}.")
    if len(text) <= _MAX_DESCRIPTION:
        return text
    return f"{text[:_MAX_DESCRIPTION]}… {zlib.crc32(text.encode(errors='replace')):08x}"


def _scalar(value: object) -> Json:
    if isinstance(value, bytes | bytearray):
        return encode_bytes(bytes(value))
    if isinstance(value, datetime.timedelta):
        return {TAG: "timedelta", "value": [value.days, value.seconds, value.microseconds]}
    for tag, kind in _MOMENTS.items():
        if isinstance(value, kind):
            zone = getattr(getattr(value, "tzinfo", None), "key", None)
            return {TAG: tag, "value": value.isoformat()} | ({"zone": zone} if zone else {})
    if isinstance(value, PurePath) or class_name(type(value)) in _FROM_TEXT:
        return {TAG: "text", "class": class_name(type(value)), "value": str(value)}
    if isinstance(value, str) and not isinstance(value, Enum):
        return str.__str__(value)
    return None


def encode_bytes(value: bytes) -> Json:
    try:
        return {TAG: "bytes", "value": value.decode()}
    except UnicodeDecodeError:
        return {TAG: "base64", "value": base64.b64encode(value).decode()}


def decode_bytes(encoded: Json) -> bytes:
    """A stored body; empty where the bundle holds anything else."""
    with contextlib.suppress(NotRebuildableError):
        if isinstance(body := decode(encoded), bytes):
            return body
    return b""


def _is_model(cls: type) -> bool:
    pydantic = sys.modules.get("pydantic.main")
    return pydantic is not None and issubclass(cls, pydantic.BaseModel)


def _is_named_tuple(cls: type) -> bool:
    return issubclass(cls, tuple) and hasattr(cls, "_fields")


def decode(encoded: Json) -> Any:
    try:
        return _decode(encoded)
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise NotRebuildableError(f"a stored value no longer fits its class ({error})") from error


def _decode(encoded: Json) -> Any:
    if isinstance(encoded, list):
        return [_decode(item) for item in encoded]
    if not isinstance(encoded, dict):
        return encoded
    if TAG not in encoded:
        return _decode_fields(encoded)
    tag, value = encoded[TAG], encoded["value"]
    if tag in _COLLECTIONS:
        return _COLLECTIONS[tag](_decode(value))
    if tag in _MOMENTS:
        return _moment(encoded)
    if tag in _PLAIN:
        return _PLAIN[tag](value)
    if tag == "exception":
        return rebuild_exception(
            encoded, _decode_optional(encoded["arguments"]), _decode_optional(encoded["attributes"])
        )
    return _instance(tag, encoded)


_PLAIN: dict[str, Callable[[Any], object]] = {
    "bytes": str.encode,
    "base64": base64.b64decode,
    "int": lambda value: int(value, 16),
    "timedelta": lambda value: datetime.timedelta(*value),
    "dict": lambda value: dict(_decode(value)),
}


def _decode_fields(fields: Json) -> dict[str, Any]:
    return {name: _decode(value) for name, value in fields.items()}


def _decode_optional(fields: Json) -> dict[str, Any]:
    decoded = {}
    for name, value in fields.items():
        try:
            decoded[name] = decode(value)
        except NotRebuildableError:
            continue
    return decoded


def _moment(encoded: Json) -> object:
    moment = _MOMENTS[encoded[TAG]].fromisoformat(encoded["value"])
    if "zone" in encoded and isinstance(moment, datetime.datetime):
        from zoneinfo import ZoneInfo

        return moment.astimezone(ZoneInfo(encoded["zone"]))
    return moment


def _instance(tag: str, encoded: Json) -> object:
    name, value = encoded["class"], encoded["value"]
    if tag == "opaque":
        raise NotRebuildableError(f"a value of the class {name} could not be stored when the run was recorded")
    cls: Any = find_class(name)
    if cls is None:
        raise NotRebuildableError(f"the class {name} has not been imported; import it at the top of the program")
    if tag == "text" and (name in _FROM_TEXT or issubclass(cls, PurePath)):
        if name == "fractions:Fraction" and "e" in value.lower():  # None is stored so, and it could take hours.
            raise ValueError("a fraction has an exponent")
        return cls(value)
    if tag == "enum" and issubclass(cls, Enum):
        return cls(_decode(value))
    if tag == "namedtuple" and _is_named_tuple(cls):
        return cls._make(_decode_fields(value)[field] for field in cls._fields)
    if tag == "model" and _is_model(cls):
        return _model(cls, _decode_fields(value), set(encoded["set"]), _decode_optional(encoded["private"]))
    if tag == "dataclass" and dataclasses.is_dataclass(cls):
        instance = object.__new__(cls)  # type: ignore[arg-type]
        for field in dataclasses.fields(cls):
            object.__setattr__(instance, field.name, _decode(value[field.name]))
        return instance
    raise NotRebuildableError(f"{name} is not the kind of class that the bundle says ({tag})")


def _model(cls: Any, fields: dict[str, Any], given: set[str], private: dict[str, Any]) -> object:
    """A library's `model_post_init` may open what a field names, so a bundle must not run it."""
    home = str(inspect.unwrap(cls.model_post_init).__module__)
    if home.startswith("pydantic.") or not is_library(getattr(sys.modules.get(home), "__file__", "")):
        model = cls.model_construct(given, **fields)
        if model.__pydantic_private__ is not None:
            model.__pydantic_private__.update(private)
        return model
    extra = {name: fields.pop(name) for name in fields.keys() - cls.model_fields.keys()}
    state = {
        "__dict__": fields,
        "__pydantic_fields_set__": given,
        "__pydantic_private__": private if cls.__private_attributes__ else None,
        "__pydantic_extra__": extra if cls.model_config.get("extra") == "allow" else None,
    }
    model = object.__new__(cls)
    for name, part in state.items():
        object.__setattr__(model, name, part)
    return model


def has_opaque(encoded: Json) -> bool:
    if isinstance(encoded, dict):
        return encoded.get(TAG) == "opaque" or any(map(has_opaque, encoded.values()))
    return isinstance(encoded, list) and any(map(has_opaque, encoded))


def plain(encoded: Json) -> Json:
    """An encoded value as people and JSON output see it. It needs none of the program's classes."""
    if isinstance(encoded, list):
        return [plain(item) for item in encoded]
    if not isinstance(encoded, dict):
        return encoded
    value = encoded.get("value")
    match encoded.get(TAG):
        case None:
            return {key: plain(item) for key, item in encoded.items()}
        case "exception":
            return f"{encoded.get('name')}: {value}" if value else str(encoded.get("name"))
        case "dict" if isinstance(value, list):
            pairs = [pair for pair in plain(value) if isinstance(pair, list) and len(pair) == 2]
            return {str(key): item for key, item in pairs}
        case _:
            return plain(value)
