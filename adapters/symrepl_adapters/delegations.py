"""Knowing a user's tool that only passes the work on: to another agent, a node or a person.

Such a function is no step and runs again in a replay, so its source must show that it can do nothing else.
"""

import ast
import builtins
import functools
import inspect
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from types import CodeType, FunctionType

_BUILTINS = (
    "bool dict enumerate float int isinstance len list max min next print range repr reversed sorted str tuple zip"
)
_TEXT_METHODS = {"endswith", "format", "join", "lower", "split", "startswith", "strip", "upper"}
_NEW_AGENT = object()
_HAS_EFFECT = (ast.Global, ast.Nonlocal, ast.Delete, ast.With, ast.AsyncWith, ast.Import, ast.ImportFrom, ast.AugAssign)


@dataclass(frozen=True)
class Delegations:
    """How work is passed on in one framework."""

    agents: tuple[type, ...] = ()
    """Their objects, and the classes themselves, may be called."""
    runs: tuple[str, ...] = ()
    """The methods that run an agent."""
    handovers: tuple[str, ...] = ()
    """The full names of the functions and classes that pass control on."""
    harmless: tuple[str, ...] = ()
    """The beginnings of the names of those that only make a value."""
    flags: tuple[str, ...] = ()
    """The attributes by which a tool passes control on."""

    def __contains__(self, function: object) -> bool:
        """A decorated function is a tool: the decorator may do anything, and `@symrepl.tool` says so."""
        if type(function) is not FunctionType or hasattr(function, "__wrapped__"):
            return False
        nodes = _nodes(function.__code__)
        if not nodes or any(isinstance(node, _HAS_EFFECT) for node in nodes):
            return False
        find = functools.partial(self._find, function, nodes)
        verdicts = [self._passes_on(node.func, find) for node in nodes if isinstance(node, ast.Call)]
        for node in nodes:
            if isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
                verdicts.append(getattr(node, "attr", None) in self.flags or None)
        return any(verdicts) and None not in verdicts

    def _passes_on(self, called: ast.expr, find: Callable[[ast.expr], object]) -> bool | None:
        """False for a harmless call, and None for one that may do anything."""
        if isinstance(called, ast.Attribute):
            if called.attr in self.runs and self._is_agent(find(called.value)):
                return True
            return False if called.attr in _TEXT_METHODS else None
        found = find(called)
        if self._is_agent(found):
            return not isinstance(found, type)
        if not (isinstance(found, type) or inspect.isroutine(found)):
            return None
        name = f"{found.__module__}.{found.__name__}"
        if name in self.handovers:
            return True
        is_builtin = found.__module__ == "builtins" and found.__name__ in _BUILTINS.split()
        return False if is_builtin or name.startswith(self.harmless) else None

    def _is_agent(self, value: object) -> bool:
        return value is _NEW_AGENT or issubclass(value if isinstance(value, type) else type(value), self.agents)

    def _find(self, function: FunctionType, nodes: tuple[ast.AST, ...], node: ast.expr) -> object:
        """The value of a name. A local is known only where it is bound once, to a new agent."""
        if not isinstance(node, ast.Name):
            return None
        code = function.__code__
        if node.id in code.co_freevars:
            return inspect.getclosurevars(function).nonlocals.get(node.id)
        if node.id not in (*code.co_varnames, *code.co_cellvars):
            return function.__globals__.get(node.id, vars(builtins).get(node.id))
        match [
            each.value for each in nodes if isinstance(each, ast.Assign) and ast.unparse(each.targets[0]) == node.id
        ]:
            case [ast.Call(func=ast.Name(id=name))] if isinstance(made := function.__globals__.get(name), type):
                return _NEW_AGENT if self._is_agent(made) else None
        return None


@functools.lru_cache(maxsize=1024)
def _nodes(code: CodeType) -> tuple[ast.AST, ...]:
    """Of the function's body. Empty where its source cannot be read."""
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(code))).body[0]
    except (OSError, SyntaxError, IndexError):
        return ()
    is_it = isinstance(tree, ast.FunctionDef | ast.AsyncFunctionDef) and tree.name == code.co_name
    return tuple(node for statement in getattr(tree, "body", ()) for node in ast.walk(statement)) if is_it else ()
