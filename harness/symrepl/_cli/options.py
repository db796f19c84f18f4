"""Options that several commands take, alone or as a group that builds one value."""

import functools
import inspect
from collections.abc import Callable, Collection
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

from typer import Argument, Exit, Option

AsJson = Annotated[bool, Option("--json", help="Print only JSON, one object a line.")]
_RUNS = "Bundles, other tools' traces, folders, or the ends of runs' ids."
Runs = Annotated[list[Path], Argument(metavar="PATH", help=_RUNS, show_default=False)]
AnyRuns = Annotated[list[Path] | None, Argument(metavar="PATH", help=f"{_RUNS} With none, the recorded runs.")]
OneBundle = Annotated[
    Path, Argument(metavar="BUNDLE", help="A bundle, or the end of its run's id.", show_default=False)
]
Bundles = Annotated[
    list[Path],
    Argument(metavar="BUNDLE", help="Bundles, folders of them, or the ends of runs' ids.", show_default=False),
]
Jobs = Annotated[int, Option("--jobs", help="How many runs are worked on at once.")]
Ray = Annotated[
    str | None,
    Option("--ray", metavar="ADDRESS", help="Spread the work over this Ray cluster; `local` starts one here."),
]
EntryName = Annotated[
    str | None, Option("--entry", metavar="MODULE:FUNCTION", help="Run this in place of the recorded function.")
]
WholeConversation = Annotated[
    bool, Option("--conversation", help="Take all turns as one run. Name one of its bundles, or the conversation's id.")
]
MatchRule = Annotated[
    Literal["exact", "contains"] | None,
    Option("--match", help="Whether a result that holds `expected` among other words fails, or passes."),
]
RecordedCode = Annotated[
    bool, Option("--recorded-code", help="Run the code of the bundle's commit, in a scratch checkout.")
]


class Group:
    """Options that build one argument: in `Annotated[T, Group(build)]`, they are the parameters of `build`."""

    def __init__(self, build: Callable[..., object], without: Collection[str] = ()) -> None:
        self.build = build
        self.options = [each for each in inspect.signature(build).parameters.values() if each.name not in without]


def with_groups(command: Callable[..., int | None]) -> Callable[..., None]:
    """The command as Typer takes it: each group spelt out, and the number that it returns as the exit status."""
    parameters = inspect.signature(command).parameters.values()
    groups = {each.name: note for each in parameters for note in get_args(each.annotation) if isinstance(note, Group)}
    spelt_out = [
        option for each in parameters for option in (groups[each.name].options if each.name in groups else [each])
    ]

    spelt_out = [_with_choices(each).replace(kind=each.KEYWORD_ONLY) for each in spelt_out]

    @functools.wraps(command)
    def run(**given: Any) -> None:
        given |= {
            name: [getattr(each, "value", each) for each in many] for name, many in given.items() if type(many) is list
        }
        built = {
            name: group.build(**{option.name: given.pop(option.name) for option in group.options})
            for name, group in groups.items()
        }
        raise Exit(command(**given, **built) or 0)

    run.__signature__ = inspect.Signature(spelt_out)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in spelt_out}
    return run


def _with_choices(option: inspect.Parameter) -> inspect.Parameter:
    """In `list[Literal[...]] | None`, Typer takes only an enumeration."""
    kind, *notes = get_args(option.annotation)
    items = [item for each in get_args(kind) if get_origin(each) is list for item in get_args(each)]
    if not items or get_origin(items[0]) is not Literal:
        return option
    choices: Any = StrEnum(option.name, {value: value for value in get_args(items[0])})  # type: ignore[misc]
    return option.replace(annotation=Annotated[list[choices] | None, *notes])
