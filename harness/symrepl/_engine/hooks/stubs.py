"""Stubs: code that takes the place of a function's own, and passes each call to a handler.

A program may hold its function in a dict, a closure, a partial or a bound method, so rebinding a name catches too
little. The function object stays, with its signature, and only its `__code__` changes.
"""

import ctypes
import inspect
import sys
from collections.abc import Iterator, Mapping
from types import CodeType
from typing import Any, Protocol

CodeKey = tuple[str, int, str, bytes]
_PLACEHOLDER = "symrepl's handler"
_HANDLER = "_symrepl_handler"
_HAS_DOCSTRING = 0x4000000  # A flag of Python 3.14. Before it, a leading text constant is the docstring.


class Handler(Protocol):
    """What a stub calls. `function` has the original code, and is given every argument, defaults too."""

    def call(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any: ...
    async def acall(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any: ...


def original(code: CodeType) -> CodeType:
    """The code that a stub stands for; any other code as it is."""
    return next(_children(code)) if _HANDLER in code.co_varnames else code


def key_of(code: CodeType) -> CodeKey:
    """Names a function's code, with or without stubs."""
    code = original(code)
    return code.co_filename, code.co_firstlineno, code.co_qualname, code.co_code


def nested(code: CodeType) -> Iterator[CodeType]:
    """A function's original code, and that of all which it defines."""
    code = original(code)
    yield code
    for child in _children(code):
        yield from nested(child)


def can_stub(code: CodeType) -> bool:
    """Not a class's body, a comprehension or a generator."""
    yields = code.co_flags & (inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR | inspect.CO_ITERABLE_COROUTINE)
    names = (*code.co_freevars, *code.co_varnames[: code.co_argcount])
    return bool(code.co_flags & inspect.CO_NEWLOCALS) and not yields and all(map(str.isidentifier, names))


def is_async(code: CodeType) -> bool:
    return bool(code.co_flags & inspect.CO_COROUTINE)


def with_stubs(code: CodeType, handlers: Mapping[CodeKey, Handler]) -> CodeType:
    """Stub this code if it has a handler, and likewise the closures that it will make."""
    own = original(code)
    constants = tuple(with_stubs(each, handlers) if isinstance(each, CodeType) else each for each in own.co_consts)
    changed = any(new is not old for new, old in zip(constants, own.co_consts, strict=True))
    handler = handlers.get(key_of(own))
    if not changed and (handler is None or own is not code):
        return code
    own = own.replace(co_consts=constants)
    return own if handler is None else _stub(own, handler)


def stub_ahead(running: CodeType, handlers: Mapping[CodeKey, Handler]) -> None:
    """Stub the functions that a running frame has yet to define. It keeps its code, so the constant itself changes."""
    constants = running.co_consts
    for at, each in enumerate(constants):
        if isinstance(each, CodeType) and (stub := with_stubs(each, handlers)) is not each:
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(stub))
            slot = id(constants) + tuple.__basicsize__ + at * tuple.__itemsize__
            ctypes.c_void_p.from_address(slot).value = id(stub)


def _children(code: CodeType) -> Iterator[CodeType]:
    return (each for each in code.co_consts if isinstance(each, CodeType))


def _stub(code: CodeType, handler: Handler) -> CodeType:
    """The stub's lambda closes over the same variables as `code`, and is then given `code` in place of its own."""
    found, count = inspect.getargs(code), code.co_argcount
    positional, by_name = found.args[:count], found.args[count:]
    rest = [f"**{found.varkw}"] if found.varkw else []
    marker = ["/"] if code.co_posonlyargcount else []
    star = [f"*{found.varargs or ''}"] if found.varargs or by_name else []
    cut = code.co_posonlyargcount
    parameters = ", ".join([*positional[:cut], *marker, *positional[cut:], *star, *by_name, *rest])
    args = "".join(f"{each}, " for each in positional + (star if found.varargs else []))
    kwargs = ", ".join([*(f"{name!r}: {name}" for name in by_name), *rest])
    free = ", ".join(code.co_freevars)
    keyword, call = ("async def", f"await {_HANDLER}.acall") if is_async(code) else ("def", f"{_HANDLER}.call")
    body = f"{_docstring(code)}{_HANDLER} = {_PLACEHOLDER!r}; return {call}(lambda: [{free}], ({args}), {{{kwargs}}})"
    module = compile(f"def outer({free}):\n {keyword} stub({parameters}): {body}", code.co_filename, "exec")
    stub = next(_children(next(_children(module))))
    return stub.replace(
        co_consts=tuple(
            code if isinstance(each, CodeType) else handler if each == _PLACEHOLDER else each for each in stub.co_consts
        ),
        co_name=code.co_name,
        co_qualname=code.co_qualname,
        co_firstlineno=code.co_firstlineno,
    )


def _docstring(code: CodeType) -> str:
    first = next(iter(code.co_consts), None)
    has_one = isinstance(first, str) and (sys.version_info < (3, 14) or code.co_flags & _HAS_DOCSTRING)
    return f"{first!r}; " if has_one else ""
