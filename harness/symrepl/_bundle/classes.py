"""Naming classes in a bundle, and finding them again without importing anything."""

import sys
from pathlib import Path


def module_name(name: str) -> str:
    """The name under which a module can be imported again, also where it runs as `__main__`."""
    if name != "__main__":
        return name
    main = sys.modules["__main__"]
    if spec := getattr(main, "__spec__", None):
        return str(spec.name)
    return Path(getattr(main, "__file__", None) or name).stem


def class_name(cls: type) -> str:
    return f"{module_name(cls.__module__)}:{cls.__qualname__}"


def find_class(name: str) -> type | None:
    module, _, qualname = name.partition(":")
    found: object = sys.modules.get("__main__" if module == module_name("__main__") else module)
    for attribute in qualname.split("."):
        # Not getattr: a module's __getattr__ may import.
        found = getattr(found, "__dict__", {}).get(attribute)
    if isinstance(found, type):
        return found
    return _search(name, qualname)


def _search(name: str, qualname: str) -> type | None:
    """For a class that was defined inside a function: the newest of that name."""
    found, seen, waiting = None, set[int](), [object]
    for cls in waiting:
        if cls.__qualname__ == qualname and class_name(cls) == name:
            found = cls
        for subclass in type.__subclasses__(cls):
            if id(subclass) not in seen:
                seen.add(id(subclass))
                waiting.append(subclass)
    return found
