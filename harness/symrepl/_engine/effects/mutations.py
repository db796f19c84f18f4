"""What a tool did to its arguments, so that a replay can do the same to them without running it.

An object is named by its path from the arguments. One that the tool only moved stays the same object in the replay.
"""

import copy
import dataclasses
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

from symrepl._bundle.values import encode, has_opaque
from symrepl._engine.hooks.stack import is_own_class

Path = tuple[Any, ...]
_MAX_OBJECTS = 50_000
_SCALARS = frozenset({str, int, float, bool, bytes, type(None)})
_ARRAYS = ("numpy", "pandas")


class Snapshot:
    """A shallow copy of each list, dict, set and object among a call's arguments, taken before the call."""

    def __init__(self, arguments: Mapping[str, object]) -> None:
        self._paths: dict[int, Path] = {}
        self._objects: dict[Path, Any] = {}
        self._before: dict[Path, Any] = {}
        waiting: deque[tuple[Path, object]] = deque(((name,), value) for name, value in arguments.items())
        while waiting and len(self._objects) < _MAX_OBJECTS:
            path, value = waiting.popleft()
            if type(value) in _SCALARS or id(value) in self._paths:
                continue
            self._paths[id(value)], self._objects[path] = path, value
            if _is_whole(value):
                self._before[path] = copy.copy(value)
            elif (items := _items(value)) is not None:
                self._before[path] = items
                waiting += (((*path, key), item) for key, item in items.items() if type(item) not in _SCALARS)

    def changes(self, unstorable: Callable[[], None]) -> list[dict[str, Any]]:
        """One entry for each object that differs now."""
        found = (self._change(path, before, unstorable) for path, before in self._before.items())
        return list(filter(None, found))

    def _change(self, path: Path, before: Any, unstorable: Callable[[], None]) -> dict[str, Any] | None:
        value = self._objects[path]
        if _is_whole(value):
            return None if encode(value) == encode(before) else {"path": path, "whole": value}
        after = _items(value) or {}
        differing = {key: item for key, item in after.items() if key not in before or not _same(before[key], item)}
        only_grew = list(after)[: len(before)] == list(before)
        if only_grew and not differing:
            return None
        items = []
        for key, item in differing.items():
            if id(item) in self._paths:
                items.append({"key": key, "from": self._paths[id(item)]})
            elif has_opaque(encode(item)):
                unstorable()
            else:
                items.append({"key": key, "new": {key: item}})  # Under its name, by which a secret is known.
        return {"path": path, "items": items, "keys": None if only_grew else list(after)}

    def repeat(self, changes: list[dict[str, Any]]) -> None:
        """Make the changes that the recorded call made. An object that is not there now is left out."""
        for change in changes:
            if (path := change["path"]) not in self._before:
                continue
            if "whole" in change:
                _replace_whole(self._objects[path], change["whole"])
                continue
            items = dict(self._before[path])
            for item in change["items"]:
                items |= item.get("new") or {item["key"]: self._objects.get(item["from"])}
            keys = items if change["keys"] is None else change["keys"]
            _set_items(self._objects[path], {key: items[key] for key in keys if key in items}, self._before[path])


def _same(old: object, new: object) -> bool:
    return old is new or (type(old) in _SCALARS and type(old) is type(new) and old == new)


def _is_whole(value: object) -> bool:
    """Whether it is compared and replaced in one piece."""
    kind = type(value)
    is_array = str(kind.__module__).startswith(_ARRAYS) and kind.__name__ in ("ndarray", "DataFrame", "Series")
    return is_array or issubclass(kind, set | bytearray)


def _replace_whole(target: Any, new: Any) -> None:
    if isinstance(target, set):
        target.clear()
        target.update(new)
    elif hasattr(target, "_update_inplace"):  # pandas has no public way to take on other rows and columns.
        target._update_inplace(new)
    else:
        target[:] = new


def _items(value: Any) -> dict[Any, Any] | None:
    """What an object holds, by index, key or attribute. None for a library's object, such as a connection."""
    kind = type(value)
    if issubclass(kind, dict):
        return dict(value)
    if issubclass(kind, list | tuple | deque):
        return dict(enumerate(list(value)))
    if hasattr(kind, "model_fields_set"):
        return {**vars(value), **(getattr(value, "__pydantic_extra__", None) or {})}
    is_own = is_own_class(kind)
    if dataclasses.is_dataclass(kind):
        fields = {each.name: getattr(value, each.name, None) for each in dataclasses.fields(kind)}
        # A framework's context counts and logs on its own, and holds the program's state in one field.
        return fields if is_own else {name: item for name, item in fields.items() if name in ("context", "deps")}
    has_attributes = (is_own and not issubclass(kind, type)) or kind.__name__ == "SimpleNamespace"
    return dict(vars(value)) if has_attributes and hasattr(value, "__dict__") else None


def _set_items(target: Any, items: dict[Any, Any], before: dict[Any, Any]) -> None:
    if isinstance(target, dict):
        target.clear()
        for key, item in items.items():  # Not `update`, with which a Counter adds.
            target[key] = item
    elif isinstance(target, list | deque):
        target.clear()
        target.extend(items.values())
    else:
        for name in before.keys() - items.keys():
            object.__delattr__(target, name)
        for name in (name for name, item in items.items() if name not in before or before[name] is not item):
            is_extra = hasattr(type(target), "model_fields_set") and name not in vars(target)
            (setattr if is_extra else object.__setattr__)(target, name, items[name])
            getattr(target, "__pydantic_fields_set__", set()).add(name)
