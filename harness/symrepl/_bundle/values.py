"""Python values as JSON, and back. Nothing is evaluated on the way back, and no class of the program is called."""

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
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple
from collections.abc import Callable, Mapping
from enum import Enum
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any, cast

from symrepl._base.signals import raise_if_signalled
from symrepl._base.terms import Json
from symrepl._bundle import libraries
from symrepl._bundle.classes import class_name, find_class, is_users, module_name, set_state, state_of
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
_SCALARS = (str, bytes, bytearray, int, float)
_BASES: tuple[Any, ...] = (OrderedDict, defaultdict, dict, list, *_COLLECTIONS.values(), *_SCALARS)
_AS_THEY_ARE = {dict, list, bytes, int, float, *_COLLECTIONS.values()}
# Classes that are nothing but their attributes.
_HOLDERS = {"types:SimpleNamespace", "argparse:Namespace"}
_HOLDERS |= {f"collections:{name}" for name in ("UserDict", "UserList", "UserString", "ChainMap")}
_FACTORIES: dict[str, Any] = {cls.__name__: cls for cls in (*_BASES, Counter, bool)}


class NotRebuildableError(Exception):
    """The message says which value cannot be rebuilt, and why."""


def encode(value: object, unstorable: Callable[[str], None] = lambda name: None) -> Json:
    """`unstorable` is told the class of each value of which only a description is kept."""
    return _Encoder(unstorable).encode(value)


class _Encoder:
    """One pass over a value, which knows the objects that it is inside."""

    def __init__(self, unstorable: Callable[[str], None]) -> None:
        self._unstorable = unstorable
        self._open: set[int] = set()
        self._met: dict[int, object] = {}
        self._repeats = 0
        self._has_cycle = False
        self._in_library = False
        self._exceptions = 0
        """How many are being stored. Any of the program's objects in one is kept, as it is never compared."""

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
            attempts = (self._library, self._instance, self._subclass, _scalar, self._container, self._object)
            for attempt in (self._container,) if kind is dict or kind is list else attempts:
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
        cls = type(value)
        if not (issubclass(cls, _NESTED) or dataclasses.is_dataclass(cls) or _is_model(cls) or is_users(cls)):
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
                limit = {"maxlen": value.maxlen} if isinstance(value, deque) and value.maxlen is not None else {}
                return {TAG: tag, "value": sorted(items, key=json.dumps) if "set" in tag else items, **limit}
        return None

    def _library(self, value: object) -> Json:
        if (codec := libraries.codec_name(type(value))) is None:
            return None
        is_part, self._in_library = self._in_library, True
        try:
            parts = [self.encode(part) for part in libraries.take_apart(codec, value)]
        finally:
            self._in_library = is_part
        preview = None if is_part else libraries.preview(codec, value)
        shown = _description(value) if preview is None and not is_part else plain(encode(preview))
        return {TAG: "library", "class": class_name(type(value)), "codec": codec, "parts": parts, "value": shown}

    def _subclass(self, value: Any) -> Json:
        """Of a built-in: the built-in's own form, with the class and its attributes around it."""
        cls = type(value)
        if cls in _AS_THEY_ARE or not isinstance(value, _BASES):
            return None
        if isinstance(value, int | float):
            bare = self.encode(int.__int__(value) if isinstance(value, int) else float.__float__(value))
        else:
            bare = _scalar(value) if isinstance(value, str | bytes | bytearray) else self._container(value)
        state = {name: held for name, held in state_of(value).items() if name != "default_factory"}
        stored = {TAG: "subclass", "class": class_name(cls), "value": bare, "state": self._storable(state)}
        return stored | (self._factory(value.default_factory) if isinstance(value, defaultdict) else {})

    def _factory(self, factory: Any) -> dict[str, Json]:
        """A function is called for a sample only if it names nothing but built-in containers, and so does nothing."""
        if factory is None or _FACTORIES.get(getattr(factory, "__name__", "")) is factory:
            return {"factory": factory and factory.__name__}
        code = getattr(factory, "__code__", None)
        if code and not (code.co_argcount or code.co_freevars) and {*code.co_names} <= {*_FACTORIES, "collections"}:
            return {"default": self.encode(factory())}
        return {}

    def _object(self, value: object) -> Json:
        """One that compares by its attributes. Any other stands for something, such as a connection."""
        cls = type(value)
        if not _is_its_attributes(cls) or (cls.__eq__ is object.__eq__ and not self._exceptions):
            return None
        if len(fields := self._storable(state := state_of(value))) < len(state) and not self._exceptions:
            return None
        return {TAG: "object", "class": class_name(cls), "value": fields}

    def _instance(self, value: Any) -> Json:
        cls = type(value)
        if isinstance(value, Enum):
            return {TAG: "enum", "class": class_name(cls), "value": self.encode(value.value)}
        if isinstance(value, BaseException):
            parts = take_apart(value)
            self._exceptions += 1
            state = {key: self._storable(parts.pop(key)) for key in ("arguments", "attributes")}
            self._exceptions -= 1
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


def _is_its_attributes(cls: type) -> bool:
    """A finaliser is code that a bundle must not run, and a library's class may hold more than its attributes."""
    bases = (base for base in cls.__mro__ if base.__module__ not in ("abc", "collections.abc", "typing"))
    known = (base is object or is_users(base) or class_name(base) in _HOLDERS for base in bases)
    return cls is not object and not hasattr(cls, "__del__") and (class_name(cls) in _HOLDERS or all(known))


def decode(encoded: Json) -> Any:
    try:
        return _decode(encoded)
    except NotRebuildableError:
        raise
    except Exception as error:  # Each library has its own.
        raise_if_signalled(error)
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
        return deque(_decode(value), encoded.get("maxlen")) if tag == "deque" else _COLLECTIONS[tag](_decode(value))
    if tag == "library":
        return libraries.put_together(encoded["codec"], _decode(encoded["parts"]))
    if tag == "subclass":
        return _subclass(encoded, _decode(value))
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


def _subclass(encoded: Json, bare: Any) -> object:
    """Built by its built-in base alone. With a class that only the tool would have imported, it stays that base."""
    cls: Any = find_class(encoded["class"])
    if cls is None or hasattr(cls, "__del__"):
        return bare
    base = next(base for base in _BASES if issubclass(cls, base))
    if base is tuple and "n_fields" in vars(cls):  # One that is written in C, such as `time.struct_time`.
        return cls(bare, _decode_optional(encoded["state"]))
    value = base.__new__(cls, bare) if base.__hash__ else base.__new__(cls)
    if issubclass(base, dict):
        for key, item in bare.items():
            base.__setitem__(value, key, item)
    elif not base.__hash__:
        base.__init__(value, *((bare, bare.maxlen) if base is deque else (bare,)))
    set_state(value, _decode_optional(encoded["state"]))
    if base is defaultdict:
        set_state(value, {"default_factory": _factory(encoded)})
    return value


def _factory(encoded: Json) -> Callable[[], object] | None:
    def default() -> object:
        if "default" not in encoded:
            raise NotRebuildableError("this defaultdict's factory is a function, which could not be stored")
        return decode(encoded["default"])

    return _FACTORIES.get(encoded["factory"]) if "factory" in encoded else default


def _instance(tag: str, encoded: Json) -> object:
    name, value = encoded["class"], encoded["value"]
    if tag == "opaque":
        raise NotRebuildableError(f"a value of the class {name} could not be stored when the run was recorded")
    cls: Any = find_class(name)
    if cls is None and tag == "namedtuple":  # The tool itself made the class, as a database's row factory does.
        cls = cast(Any, namedtuple)(re.split("[:.]", name)[-1], value, rename=True)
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
    return _filled(tag, cls, value)


def _filled(tag: str, cls: Any, fields: Json) -> object:
    if tag == "object" and _is_its_attributes(cls):
        instance = cls() if cls is SimpleNamespace else object.__new__(cls)
        set_state(instance, _decode_optional(fields))
    elif tag == "dataclass" and dataclasses.is_dataclass(cls):
        instance = object.__new__(cls)  # type: ignore[arg-type]
        for field in dataclasses.fields(cls):
            object.__setattr__(instance, field.name, _decode(fields[field.name]))
    else:
        raise NotRebuildableError(f"{class_name(cls)} is not the kind of class that the bundle says ({tag})")
    return instance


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


def untyped(encoded: Json) -> Json:
    """As a bundle holds it that kept no subclass and no library's value, for comparing with one of those."""
    if isinstance(encoded, list):
        return [untyped(item) for item in encoded]
    if not isinstance(encoded, dict):
        return encoded
    match encoded:
        case {"$type": "subclass", "value": value}:
            return untyped(value)
        case {"$type": "library" | "object", "class": name}:
            with contextlib.suppress(NotRebuildableError):
                return _scalar(value := decode(encoded)) or {TAG: "opaque", "class": name, "value": _description(value)}
        case {"$type": "exception"}:
            return encoded | {"attributes": {}}
    return {key: untyped(item) for key, item in encoded.items() if key != "maxlen" or TAG not in encoded}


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
