"""What users' programs rely on. A line of surface.txt may be added, and never removed or changed.

To add today's: python tests/release/test_surface.py
"""

import dataclasses
import importlib
import inspect
import pkgutil
import typing
from pathlib import Path

from typer.main import get_command

from symrepl._cli import show
from symrepl._cli.app import app
from symrepl._diagnose.counterfactual.lock_in import LockIn

PINNED = Path(__file__).with_name("surface.txt")
MODULES = ("symrepl", "symrepl.adapter", "symrepl.checks")
# What each command prints with --json. The few that print a plain mapping are pinned by their own tests.
RESULTS = {
    "replay": "symrepl:Replay",
    "fork": "symrepl:Fork",
    "diagnose": "symrepl:Diagnosis",
    "repair": "symrepl:Repair",
    "compare": "symrepl:Comparison",
    "run": "symrepl._batch.batch:Summary",
    "insights": "symrepl._insights:Insights",
    "context": "symrepl._context:ContextReport",
    "patch": "symrepl._patcher.results:Patch",
    "pin": "symrepl._pytest.pin:Pin",
    "prune": "symrepl._store.prune:Pruned",
    "export --scrub": "symrepl._export.scrub:Scrubbed",
    "eval attribution": "symrepl._evals.attribution:Evaluation",
    "eval context": "symrepl._evals.context:Scores",
    "eval repair": "symrepl._evals.repair:Score",
    "eval reproduction": "symrepl._evals.reproduction:Reproduction",
}


def python_names():
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            value, place = getattr(module, name), f"python {module.__name__}.{name}"
            yield place
            if inspect.isfunction(value):
                yield from (f"{place}({parameter})" for parameter in parameters(value))
            elif inspect.isclass(value) and not issubclass(value, BaseException):
                fields = [field.name for field in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
                yield from (f"{place}.{member}" for member in {*dir(value), *fields} if not member.startswith("_"))


def parameters(function):
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        where = "" if each.kind in (each.KEYWORD_ONLY, each.VAR_KEYWORD) else f"{position}: "
        yield f"{where}{each.name}{'' if each.default is each.empty else '='}"


def flags(command, words="symrepl"):
    yield f"command {words}"
    for option in command.params:
        for flag in (name for name in option.opts if name.startswith("-")):
            yield f"command {words} {flag}"
            yield from (f"command {words} {flag} {choice}" for choice in option.type_descriptor.choices or ())
    for name, child in getattr(command, "commands", {}).items():
        yield from flags(child, f"{words} {name}")


def fields_of(kind, place, within=()):
    if dataclasses.is_dataclass(kind) and kind not in within:
        hints = typing.get_type_hints(kind, localns={"LockIn": LockIn})
        for field in dataclasses.fields(kind):
            yield f"{place}.{field.name}"
            yield from fields_of(hints[field.name], f"{place}.{field.name}", (*within, kind))
    for argument in typing.get_args(kind):
        yield from [f"{place} = {argument}"] if isinstance(argument, str) else fields_of(argument, place, within)


def surface():
    lines = {*python_names(), *flags(get_command(app))}
    lines |= {f"json show .{name}" for name in show._TRACE_FIELDS}
    lines |= {f"json show .steps.{name}" for name in show._STEP_FIELDS}
    for command, result in RESULTS.items():
        lines.update(fields_of(pkgutil.resolve_name(result), f"json {command} "))
    return lines


def test_nothing_that_was_released_is_gone():
    assert sorted(set(PINNED.read_text().splitlines()) - surface()) == []


def test_whatever_is_new_has_been_pinned():
    assert sorted(surface() - set(PINNED.read_text().splitlines())) == []


if __name__ == "__main__":
    PINNED.write_text("\n".join(sorted(surface().union(PINNED.read_text().splitlines()))) + "\n")
