"""A program's check alone, on a finished run, inside a worker's process. The program itself is only imported."""

import contextlib
import functools
import hashlib
import inspect
import re
import sys
from collections.abc import Iterable, Iterator
from datetime import date, time, timedelta
from numbers import Number
from pathlib import Path
from types import CellType, CodeType, FunctionType, MethodType, ModuleType

from symrepl._base.errors import SymreplError
from symrepl._bundle.reader import Bundle
from symrepl._bundle.secrets import Secrets
from symrepl._bundle.tracing import to_trace
from symrepl._bundle.values import NotRebuildableError, decode
from symrepl._engine.gate import no_run
from symrepl._engine.playback.guard import Guard
from symrepl._engine.record.checks import Grader, Judgement
from symrepl._engine.record.run import Program
from symrepl._engine.scope import entered
from symrepl._project.files import OWN_PACKAGES, is_library
from symrepl._runner.jobs import Job, Report, Rerun
from symrepl._runner.program.arguments import Arguments
from symrepl._runner.program.driver import Work, drive
from symrepl._runner.program.loader import recorded_program
from symrepl._runner.state import FilesRead, copies_of, declared_by

_PLAIN = (str, bytes, Number, range, date, time, timedelta, Path, re.Pattern, type(None))


def judge(job: Job, bundle: Bundle, guard: Guard) -> Report:
    """The check's judgement of the bundle. The report's `result` is a fingerprint, which changes with the check.

    That covers its code, the project's functions and values that it names, and the files that it reads on this run.
    """
    copies = copies_of(bundle.states[-1].snapshots if bundle.has_state else {}, guard, job.state, keeps=False)
    program = recorded_program(bundle, job.plan)
    if copies is not None:
        copies.declare(declared_by(program))
    code, files_read = list(_contents(program.check, {})), FilesRead(guard)
    guard.network_allowed |= job.plan.only_check == "judge"  # A fingerprint pays no model.
    with entered(no_run(guard)):
        said = drive(_judged(program, bundle))
    data = sorted(each for each in files_read.digests().items() if not each[0].endswith(".py"))
    fingerprint = hashlib.sha256(ascii((code, data, said.outcome)).encode()).hexdigest()
    reason = Secrets().redact(said.reason)
    return Report(rerun=Rerun(outcome=said.outcome, reason=reason, by_trace=said.by_trace, result=fingerprint))


def _judged(program: Program, bundle: Bundle) -> Work[Judgement]:
    header = bundle.header
    if bundle.finish is None or (program.check is None and header.expected is None):
        return Judgement(outcome="unknown")
    grader = Grader(check=program.check, function=program.function, expected=header.expected, match=header.match)
    arguments = Arguments(program, header.args, header.kwargs)
    try:
        args, kwargs = yield from arguments.make()
        said = grader.judge(decode(bundle.finish.result), args, kwargs, lambda: to_trace(bundle))
        return (yield said) if inspect.isawaitable(said) else said
    except (NotRebuildableError, SymreplError) as error:
        return Judgement(outcome="unknown", reason=str(error))
    finally:
        yield from arguments.close()


def _contents(value: object, seen: dict[int, object]) -> Iterator[str]:
    """All that a value is made of, with no line number and no mention of the folder that the project is in."""
    if isinstance(value, _PLAIN):
        yield str(value).replace(str(Path.cwd()), "")
    elif id(value) not in seen:
        seen[id(value)] = value
        yield type(value).__name__
        for part in _parts(value):
            yield from _contents(part, seen)


def _parts(value: object) -> Iterable[object]:
    match value:
        case dict():
            return value.items()
        case list() | tuple() | set() | frozenset():
            return value
        case CodeType():
            return value.co_code, value.co_names, value.co_consts
        case CellType():
            with contextlib.suppress(ValueError):  # It is empty.
                return (value.cell_contents,)
        case functools.partial():
            return value.func, value.args, value.keywords
        case MethodType():
            return value.__func__, value.__self__
        case ModuleType():
            return (value.__name__,)
    return _definition(value)


def _definition(value: object) -> Iterable[object]:
    """A library's code is the same for both versions, so only what it was given counts."""
    is_own = _is_projects(sys.modules.get(str(getattr(value, "__module__", None))))
    if isinstance(value, FunctionType):
        given = value.__closure__, value.__defaults__, value.__kwdefaults__
        return (*given, value.__code__, _named_by(value)) if is_own else (*given, value.__qualname__)
    if isinstance(value, type):
        return (value.__bases__, _attributes(value)) if is_own else (value.__qualname__,)
    if _is_projects(sys.modules.get(type(value).__module__)):
        return type(value), _attributes(value)
    options = {name: each for name, each in _attributes(value).items() if isinstance(each, _PLAIN)}
    return getattr(value, "__wrapped__", None), options


def _named_by(function: FunctionType) -> list[object]:
    """The globals that its code names, and what it names in those that are modules of the project."""
    codes, scopes, found = [function.__code__], [function.__globals__], list[object]()
    for code in codes:
        codes += (each for each in code.co_consts if isinstance(each, CodeType))
    for scope in scopes:
        named = [scope[name] for code in codes for name in code.co_names if name in scope]
        modules = {id(each): vars(each) for each in named if isinstance(each, ModuleType) and _is_projects(each)}
        scopes += [each for each in modules.values() if not any(each is known for known in scopes)]
        found += named
    return found


def _attributes(value: object) -> dict[str, object]:
    attributes = getattr(value, "__dict__", {}).items()
    return {name: each for name, each in attributes if not name.startswith("__") or callable(each)}


def _is_projects(module: ModuleType | None) -> bool:
    file, package = getattr(module, "__file__", None), getattr(module, "__name__", "").partition(".")[0]
    return not is_library(file) and package not in OWN_PACKAGES
