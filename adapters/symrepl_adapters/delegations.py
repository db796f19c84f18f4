"""Knowing a user's tool that only passes the work on: to another agent, a node or a person.

Such a function is no step and runs again in a replay, so its source must show that it can do nothing else.
"""

import ast
import builtins
import functools
import inspect
import textwrap
import typing
from dataclasses import dataclass
from types import CodeType, FunctionType, NoneType, UnionType

_ONLY_LOOK = {"bool", "float", "int", "isinstance", "len", "print", "repr", "str"}
_MAY_ITERATE = {"dict", "enumerate", "list", "max", "min", "next", "range", "reversed", "sorted", "tuple", "zip"}
_TEXT_METHODS = {"endswith", "format", "join", "lower", "split", "startswith", "strip", "upper"}
_SCALARS = (str, int, float, bool, NoneType)
_NEW_AGENT = object()
_HAS_EFFECT = (
    *(ast.Global, ast.Nonlocal, ast.Delete, ast.AugAssign, ast.With, ast.AsyncWith, ast.Import, ast.ImportFrom),
    *(ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef),
)


class _Body:
    """A function's statements, and what the names in them stand for."""

    def __init__(self, function: FunctionType) -> None:
        self._function, self.nodes = function, _nodes(function.__code__)
        self._parameters = inspect.signature(function).parameters
        self._stored = [node.id for node in self.nodes if isinstance(node, ast.Name) and type(node.ctx) is ast.Store]
        self._stored += [node.arg for node in self.nodes if isinstance(node, ast.arg)]

    def assigned(self, name: str) -> list[ast.expr]:
        return [
            node.value
            for node in self.nodes
            if isinstance(node, ast.Assign | ast.AnnAssign | ast.NamedExpr) and node.value
            if name in map(ast.unparse, node.targets if isinstance(node, ast.Assign) else [node.target])
        ]

    def is_local(self, name: str) -> bool:
        return name in self._parameters or name in self._stored

    def is_bound_once(self, name: str) -> bool:
        return self._stored.count(name) == 1 and name not in self._parameters

    def outer(self, name: str) -> object:
        if name in self._function.__code__.co_freevars:
            return inspect.getclosurevars(self._function).nonlocals.get(name)
        return self._function.__globals__.get(name, vars(builtins).get(name))

    def is_data(self, node: ast.AST, seen: tuple[str, ...] = ()) -> bool:
        """Whether this is made of literals, the model's arguments, a graph's state and agents' replies alone.

        Anything else may be a connection, a thread or a function, and do anything when it is used.
        """
        match node:
            case ast.Call() | ast.JoinedStr() | ast.Compare():  # A call is judged by itself.
                return True
            case ast.Attribute(value=ast.Name(id=name)) if name in self._parameters:
                return node.attr == "state"
            case ast.Name(id=name) if self.is_local(name):
                values = [] if name in seen else self.assigned(name)
                return self._takes_data(name) and all(self.is_data(value, (*seen, name)) for value in values)
            case ast.Name(id=name):
                return _is_plain(self.outer(name))
        return all(self.is_data(child, seen) for child in ast.iter_child_nodes(node))

    def _takes_data(self, name: str) -> bool:
        if (parameter := self._parameters.get(name)) is None:
            return True
        try:
            kind = typing.get_type_hints(self._function).get(name, str)
        except Exception:  # An annotation is any expression, and may name what only a type checker imports.
            return False
        return _is_plain_type(kind) and (parameter.default is parameter.empty or _is_plain(parameter.default))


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
    """The attributes of a context's `actions` by which a tool passes control on."""

    def __contains__(self, function: object) -> bool:
        """A decorated function is a tool: the decorator may do anything, and `@symrepl.tool` says so."""
        if type(function) is not FunctionType or hasattr(function, "__wrapped__"):
            return False
        body, passes_on = _Body(function), False
        for node in body.nodes:
            if (verdict := self._judge(node, body)) is None:
                return False
            passes_on |= verdict
        return passes_on

    def _judge(self, node: ast.AST, body: _Body) -> bool | None:
        """True where this passes the work on, False where it is harmless, and None where it may do anything."""
        match node:
            case ast.Call():
                return self._judge_call(node, body)
            case ast.Attribute(ctx=ast.Store(), value=ast.Attribute(attr="actions")) if node.attr in self.flags:
                return True
            case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
                return None
        return None if isinstance(node, _HAS_EFFECT) or not all(map(body.is_data, _used_by(node))) else False

    def _judge_call(self, call: ast.Call, body: _Body) -> bool | None:
        given = [*call.args, *(keyword.value for keyword in call.keywords)]
        if isinstance(method := call.func, ast.Attribute):
            if method.attr in self.runs and self._is_agent(self._find(method.value, body)):
                return True
            used = [method.value, *(() if method.attr == "format" else given)]
            return False if method.attr in _TEXT_METHODS and all(map(body.is_data, used)) else None
        found = self._find(call.func, body)
        if self._is_agent(found):
            return not isinstance(found, type)
        if not (isinstance(found, type) or inspect.isroutine(found)):
            return None
        name = f"{getattr(found, '__module__', None)}.{found.__name__}"
        if name in self.handovers:
            return True
        if name.removeprefix("builtins.") in _ONLY_LOOK:
            return None if any(keyword.arg in ("file", None) for keyword in call.keywords) else False
        if name.startswith(self.harmless) and isinstance(found, type):
            return False
        is_known = name.startswith(self.harmless) or name.removeprefix("builtins.") in _MAY_ITERATE
        return False if is_known and all(map(body.is_data, given)) else None

    def _is_agent(self, value: object) -> bool:
        return value is _NEW_AGENT or issubclass(value if isinstance(value, type) else type(value), self.agents)

    def _find(self, node: ast.expr, body: _Body) -> object:
        """The value of a name. A local is known only where it is bound once, to a new agent."""
        if not isinstance(node, ast.Name):
            return None
        if not body.is_local(node.id):
            return body.outer(node.id)
        match body.assigned(node.id):
            case [ast.Call(func=ast.Name(id=name))] if body.is_bound_once(node.id) and not body.is_local(name):
                return _NEW_AGENT if isinstance(made := body.outer(name), type) and self._is_agent(made) else None
        return None


def _used_by(node: ast.AST) -> list[ast.expr]:
    """The values whose own code this runs, with no call in sight."""
    match node:
        case ast.For() | ast.AsyncFor() | ast.comprehension():
            return [node.iter]
        case ast.Await() | ast.YieldFrom() | ast.Starred():
            return [node.value]
        case ast.Assign() if not all(isinstance(target, ast.Name | ast.Attribute) for target in node.targets):
            return [node.value]
        case ast.Match():
            return [node.subject]
        case ast.Lambda():
            return [node.body, *node.args.defaults]
        case ast.BinOp() if not isinstance(node.op, ast.Add):
            return [node.left, node.right]
    return []


def _is_plain(value: object, depth: int = 3) -> bool:
    if type(value) in (list, tuple, set, dict):
        items: typing.Any = value.values() if isinstance(value, dict) else value
        return depth > 0 and all(_is_plain(item, depth - 1) for item in list(items))
    return type(value) in _SCALARS


def _is_plain_type(kind: object) -> bool:
    origin = typing.get_origin(kind) or kind
    if origin in (typing.Union, UnionType, list, dict):
        return all(each is typing.Any or _is_plain_type(each) for each in typing.get_args(kind))
    # A graph's state is a TypedDict, and `typing_extensions` makes those of its own kind.
    return origin is typing.Literal or origin in _SCALARS or hasattr(origin, "__required_keys__")


@functools.lru_cache(maxsize=1024)
def _nodes(code: CodeType) -> tuple[ast.AST, ...]:
    """Of the function's body. Empty where its source cannot be read."""
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(code))).body[0]
    except (OSError, SyntaxError, IndexError):
        return ()
    is_it = isinstance(tree, ast.FunctionDef | ast.AsyncFunctionDef) and tree.name == code.co_name
    return tuple(node for statement in getattr(tree, "body", ()) for node in ast.walk(statement)) if is_it else ()
