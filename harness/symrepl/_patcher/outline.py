"""Which of a program's top-level code serves only its check, read from the source without running it."""

import ast
import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

Symbol = tuple[Path, str]
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_DEFINITIONS = (*_FUNCTIONS, ast.ClassDef)


@dataclass(frozen=True)
class Outline:
    """The code of a program and of its check, told apart. Paths are relative to the program's folder."""

    check: tuple[Path, ast.expr] | None
    """What follows `check=`."""
    may_have_check: bool
    """False only where no call in the program's modules takes `check=`."""
    check_only: Mapping[Symbol, tuple[ast.stmt, ...]]
    """Definitions that the check uses and the program does not."""
    check_code: Mapping[Symbol, tuple[ast.stmt, ...]]
    """Those, and the check's own function even where the program calls it too."""
    check_strings: frozenset[str]
    program_strings: frozenset[str]
    """With `check_strings`, the literals on each side, some of which name data files."""
    program_files: frozenset[Path]
    effects: Mapping[str, str]
    """By function, the effect that its `@tool` declares; empty where it declares none."""
    syntax_errors: frozenset[str]


def outline(folder: Path, target: str, check: str | None) -> Outline:
    """`target` and `check` are `module:function`."""
    code = _Code(folder)
    entry = code.resolve(_dotted(target), Path())
    written = None
    for statement in code.module(entry[0]).definitions.get(entry[1], ()) if entry else ():
        for call in _calls_of("record", getattr(statement, "decorator_list", [statement])):
            for keyword in [keyword for keyword in call.keywords if keyword.arg == "check"]:
                call.keywords.remove(keyword)  # So that the program does not reach it.
                written = (entry[0], keyword.value) if entry else None
    named = code.resolve(_dotted(check), Path()) if check else None
    of_check, check_strings = code.reach([named] if named else [], [written] if written else [])
    imported = code.imported_by(entry[0]) if entry else set()
    on_import = [(file, statement) for file in imported for statement in code.module(file).on_import]
    of_program, program_strings = code.reach([entry] if entry else [], on_import)
    nodes = (node for file in imported for node in ast.walk(code.module(file).tree))
    takes_check = any(isinstance(node, ast.keyword) and node.arg == "check" for node in nodes)
    itself = named or (written and (chain := _chain(written[1])) and code.lookup(written[0], chain))
    statements = {(file, name): tuple(code.module(file).definitions[name]) for file, name in of_check}
    return Outline(
        check=written,
        may_have_check=bool(written or check or takes_check or not entry),
        check_only={symbol: found for symbol, found in statements.items() if symbol not in of_program},
        check_code={each: found for each, found in statements.items() if each not in of_program or each == itself},
        check_strings=check_strings,
        program_strings=program_strings,
        program_files=frozenset(file for file, _ in of_program),
        effects=dict(effect for file in sorted(imported) for effect in _effects(code.module(file).tree)),
        syntax_errors=frozenset(code.syntax_errors),
    )


def _dotted(name: str) -> str:
    module, _, function = name.rpartition(":")
    return f"{module.removesuffix('.py').replace('/', '.')}.{function}"


def _calls_of(name: str, nodes: Iterable[ast.AST]) -> list[ast.Call]:
    calls = (inner for node in nodes for inner in ast.walk(node) if isinstance(inner, ast.Call))
    return [call for call in calls if ast.unparse(call.func).endswith(name)]


def _effects(tree: ast.Module) -> Iterator[tuple[str, str]]:
    for function in ast.walk(tree):
        if isinstance(function, _FUNCTIONS):
            keywords = [keyword for call in _calls_of("tool", function.decorator_list) for keyword in call.keywords]
            yield function.name, "".join(ast.unparse(each.value) for each in keywords if each.arg == "effect")


class _Module:
    """The top-level names and imports of one source file."""

    def __init__(self, file: Path, tree: ast.Module) -> None:
        self.tree = tree
        self.definitions = defaultdict[str, list[ast.stmt]](list)
        self.on_import = list[ast.stmt]()
        """Statements that act, or that register something, whether or not anything names them."""
        self.aliases = dict[str, str]()
        self.stars = list[str]()
        self.imports = list[str]()
        for node in ast.walk(self.tree):
            if isinstance(node, ast.Import | ast.ImportFrom):
                self._add_import(file, node)
        for statement in self.tree.body:
            if isinstance(statement, ast.If) and "__main__" in ast.unparse(statement.test):
                continue
            names = defined_by(statement)
            for name in names:
                self.definitions[name].append(statement)
            decorators = map(ast.unparse, getattr(statement, "decorator_list", ()))
            if not names or any("tool" in decorator or "register" in decorator for decorator in decorators):
                self.on_import.append(statement)

    def _add_import(self, file: Path, node: ast.Import | ast.ImportFrom) -> None:
        package = list[str]()
        if isinstance(node, ast.ImportFrom):
            package = [*(file.parts[: -node.level] if node.level else ()), *filter(None, [node.module])]
        for alias in node.names:
            self.imports.append(dotted := ".".join([*package, alias.name]))
            if alias.name == "*":
                self.stars.append(".".join(package))
            elif alias.asname or isinstance(node, ast.ImportFrom):
                self.aliases[alias.asname or alias.name] = dotted
            else:
                self.aliases[dotted.partition(".")[0]] = dotted.partition(".")[0]


def defined_by(statement: ast.stmt) -> list[str]:
    """The names that a top-level statement binds or, as in `TABLE["key"] = 1`, fills."""
    if isinstance(statement, _DEFINITIONS):
        return [statement.name]
    nodes = list(ast.walk(statement))
    inner = {id(name) for node in nodes if isinstance(node, ast.comprehension) for name in ast.walk(node.target)}
    stored = [node for node in nodes if isinstance(getattr(node, "ctx", None), ast.Store) and id(node) not in inner]
    targets = [node.value if isinstance(node, ast.Subscript) else node for node in stored]
    return sorted({target.id for target in targets if isinstance(target, ast.Name)})


class _Code:
    """A folder's modules, read as they are needed."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.syntax_errors = set[str]()
        self.module = functools.cache(self._read)

    def _read(self, file: Path) -> _Module:
        try:
            return _Module(file, ast.parse((self._folder / file).read_bytes(), file.name))
        except (SyntaxError, ValueError, RecursionError) as error:
            self.syntax_errors.add(f"{type(error).__name__}: {error}")
            return _Module(file, ast.Module([], []))

    def imported_by(self, first: Path) -> set[Path]:
        found, waiting = set[Path](), [first]
        while waiting:
            if (file := waiting.pop()) not in found:
                found.add(file)
                waiting += [other for name in self.module(file).imports for other, _ in self._splits(name, file.parent)]
        return found

    def resolve(self, dotted: str, beside: Path, depth: int = 0) -> Symbol | None:
        for file, rest in self._splits(dotted, beside):
            if rest and (symbol := self.lookup(file, rest, depth + 1)):
                return symbol
        return None

    def reach(
        self, symbols: Iterable[Symbol], nodes: Iterable[tuple[Path, ast.AST]]
    ) -> tuple[set[Symbol], frozenset[str]]:
        """Every definition that these lead to, and the strings on the way."""
        found, strings, waiting = set[Symbol](), set[str](), list(nodes)

        def add(symbol: Symbol | None) -> None:
            if symbol is not None and symbol not in found:
                found.add(symbol)
                waiting.extend((symbol[0], each) for each in self.module(symbol[0]).definitions[symbol[1]])

        for symbol in symbols:
            add(symbol)
        while waiting:
            file, top = waiting.pop()
            own = _local_names(top)
            for node in ast.walk(top):
                if isinstance(node, ast.Constant) and isinstance(node.value, str):
                    strings.add(node.value)
                elif (chain := _chain(node)) and chain[0] not in own:
                    add(self.lookup(file, chain))
        return found, frozenset(strings)

    def lookup(self, file: Path, chain: list[str], depth: int = 0) -> Symbol | None:
        module, (name, *rest) = self.module(file), chain
        if name in module.definitions:
            return file, name
        if depth > 20:  # Two modules import a name from each other.
            return None
        origins = [module.aliases[name]] if name in module.aliases else [f"{star}.{name}" for star in module.stars]
        found = (self.resolve(".".join([origin, *rest]), file.parent, depth) for origin in origins)
        return next(filter(None, found), None)

    def _splits(self, dotted: str, beside: Path) -> Iterator[tuple[Path, list[str]]]:
        """Each module with which the name may begin, the longest first, and the rest of the name."""
        parts = dotted.split(".")
        for length in range(len(parts), 0, -1):
            for root in dict.fromkeys([Path(), Path("src"), beside]):
                stem = root.joinpath(*parts[:length])
                files = (Path(f"{stem}.py"), stem / "__init__.py")
                yield from ((file, parts[length:]) for file in files if (self._folder / file).is_file())


def _chain(node: ast.AST) -> list[str]:
    """`a.b.c` as its parts."""
    if isinstance(node, ast.Attribute):
        return [*start, node.attr] if (start := _chain(node.value)) else []
    return [node.id] if isinstance(node, ast.Name) else []


def _local_names(top: ast.AST) -> set[str]:
    if not isinstance(top, (*_FUNCTIONS, ast.Lambda)):
        return set()
    nodes = list(ast.walk(top))
    bound = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    shared = {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
    return (bound | {node.arg for node in nodes if isinstance(node, ast.arg)}) - shared
