"""Naming classes in a bundle, and finding and filling them again without importing or calling anything."""

import contextlib
import sys
from collections.abc import Mapping
from pathlib import Path
from types import MemberDescriptorType
from typing import Any

from symrepl._project.files import is_library


def module_name(name: str) -> str:
    """The name under which a module can be imported again, also where it runs as `__main__`."""
    if name != "__main__":
        return name
    main = sys.modules["__main__"]
    if spec := getattr(main, "__spec__", None):
        return str(spec.name)
    return Path(getattr(main, "__file__", None) or name).stem


def class_name(cls: type) -> str:
    return f"{_public(module_name(cls.__module__))}:{cls.__qualname__}"


def _public(module: str) -> str:
    """symrepl's private modules are no part of the format, so its own classes go by their folder."""
    return f"symrepl.{module.split('.')[1].lstrip('_')}" if module.startswith("symrepl.") else module


def find_class(name: str) -> type | None:
    module, _, qualname = name.partition(":")
    found: object = sys.modules.get("__main__" if module == module_name("__main__") else module)
    for attribute in qualname.split("."):
        # Not getattr: a module's __getattr__ may import.
        found = getattr(found, "__dict__", {}).get(attribute)
    if isinstance(found, type):
        return found
    return _search(f"{_public(module)}:{qualname}", qualname)


def _search(name: str, qualname: str) -> type | None:
    """The newest of that name, for a class that was defined inside a function. One of symrepl's may have moved."""
    found, moved, seen, waiting = None, None, set[int](), [object]
    for cls in waiting:
        if cls.__qualname__ == qualname and class_name(cls) == name:
            found = cls
        elif cls.__qualname__ == qualname and name.startswith("symrepl.") and class_name(cls).startswith("symrepl."):
            moved = cls
        for subclass in type.__subclasses__(cls):
            if id(subclass) not in seen:
                seen.add(id(subclass))
                waiting.append(subclass)
    return found or moved


def state_of(value: object) -> dict[str, object]:
    """An object's attributes, also those in slots and in a built-in's own fields."""
    state = dict(getattr(value, "__dict__", {}))
    for name, slot in _slots(type(value)).items():
        with contextlib.suppress(AttributeError):
            if (held := slot.__get__(value)) is not None or slot.__objclass__.__module__ != "builtins":
                state[name] = held
    return state


def set_state(value: object, state: Mapping[str, object]) -> None:
    """Past any `__setattr__` or property, which are code that a bundle must not run."""
    slots = _slots(type(value))
    for name, held in state.items():
        with contextlib.suppress(AttributeError, TypeError):  # It is read-only, or the class has lost it.
            slots[name].__set__(value, held) if name in slots else vars(value).update({name: held})


def _slots(cls: type) -> dict[str, Any]:
    members = (member for base in cls.__mro__ for member in vars(base).items() if not member[0].startswith("__"))
    return {name: member for name, member in members if isinstance(member, MemberDescriptorType)}


def is_users(cls: type) -> bool:
    """Whether the class is the program's own, and no library's."""
    module = sys.modules.get(cls.__module__)
    return cls.__module__ == "__main__" or not is_library(getattr(module, "__file__", None))
