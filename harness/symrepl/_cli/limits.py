"""What a command may do and spend: its options, and on a terminal, questions about undeclared tools."""

import difflib
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, get_args

import tomlkit
from rich.prompt import Confirm, Prompt
from typer import Option

from symrepl._base.defaults import MAX_CALLS, MAX_TOKENS, TIMEOUT
from symrepl._base.errors import SymreplError
from symrepl._base.files import write_whole
from symrepl._base.settings import load_settings, settings_file
from symrepl._bundle.reader import Bundle
from symrepl._bundle.tracing import to_trace
from symrepl._cli.options import Group
from symrepl._cli.output import counted, err, safe, say, short
from symrepl._cli.reruns import cost_from, say_estimate, show_notes
from symrepl._engine.effects.declarations import resolve
from symrepl._engine.prices import Purse
from symrepl._fork.limits import Limits
from symrepl._trace import Effect, Trace

_ANSWERS: dict[str, Effect] = {effect: effect for effect in get_args(Effect)}
SPENDING = ("max_calls", "max_tokens", "max_dollars", "timeout")
OF_PROGRAMS = ("allow", "check", "timeout")


def limit_options(unit: str, scale: int = 1, without: Collection[str] = ()) -> Group:
    """`unit` says what one budget covers, and `scale` multiplies its default."""

    def limits(
        allow: Annotated[
            list[str] | None,
            Option(metavar="NAME", help="Let a held-back tool run, or files, subprocess or network. Repeatable."),
        ] = None,
        check: Annotated[
            str | None, Option(metavar="MODULE:FUNCTION", help="Judge runs with this, not the program's own check.")
        ] = None,
        max_calls: Annotated[int, Option(help=f"The most live model calls {unit}.")] = scale * MAX_CALLS,
        max_tokens: Annotated[int, Option(help=f"The most tokens {unit}.")] = scale * MAX_TOKENS,
        max_dollars: Annotated[float | None, Option(help="The most dollars of the whole command.")] = None,
        timeout: Annotated[float, Option(help="The most seconds for each run of the program.")] = TIMEOUT,
    ) -> Limits:
        Purse.of_command = Purse(max_dollars)
        return Limits.of(allow or (), check, max_calls, max_tokens, timeout, max_dollars)

    return Group(limits, without)


LimitOptions = Annotated[Limits, limit_options("for each bundle")]


def ask_about_tools(bundles: Sequence[Bundle], limits: Limits, trials: int = 1) -> Limits:
    """Returns the limits with the answers added, whether or not they were saved.

    It first gives the estimate for so many `trials` of each bundle from its start, unless that is 0.
    """
    traces = list(map(to_trace, bundles))
    _check_allowances(bundles, traces, limits.allow)
    if trials > 0 and bundles:
        what = counted(trials, "trial") + f" of each of {len(bundles):,} runs" * (len(bundles) > 1)
        say_estimate(cost_from(bundles, 0, limits.model) * trials, f"{what}, if live from the first step")
    if show_notes(traces) and sys.stdin.isatty() and not Confirm.ask("Go on?", default=True, console=err):
        raise SymreplError("Stopped before anything ran.")
    names = _undeclared(bundles, limits) if sys.stdin.isatty() else []
    if not names:
        return limits
    say(
        "A fork holds back a tool that has no declared effect. read: it changes nothing. state: it changes only what "
        "the run owns. irreversible: mail, payment.",
        to=err,
    )
    answers: dict[str, Effect] = {}
    for name in names:
        answer = Prompt.ask(safe(f"What does {name} do?"), choices=[*_ANSWERS, "skip"], default="skip", console=err)
        if answer in _ANSWERS:
            answers[name] = _ANSWERS[answer]
    if not answers:
        return limits
    file = settings_file() or Path("pyproject.toml")
    if Confirm.ask(safe(f"Save this in {short(file)}?"), default=True, console=err):
        _save(file, answers)
    return replace(limits, effects=answers)


def _check_allowances(bundles: Sequence[Bundle], traces: Sequence[Trace], allow: Iterable[str]) -> None:
    known = {call.begin.request.name for bundle in bundles for call in bundle.calls}
    known |= {tool.name for trace in traces for step in trace.steps for tool in step.tools}
    for name in allow:
        close = difflib.get_close_matches(name, known, n=1, cutoff=0.85)
        if close and name not in known and "*" not in name:
            say(f"No recorded tool is called {name}. Did you mean --allow {close[0]}?", style="yellow", to=err)


def _undeclared(bundles: Iterable[Bundle], limits: Limits) -> list[str]:
    settings = load_settings().effects
    requests = (call.begin.request for bundle in bundles for call in bundle.calls)
    names = (
        request.name
        for request in requests
        if request.kind in ("tool", "code", "http") and resolve(request.name, request.effect, settings) is None
    )
    return [name for name in dict.fromkeys(names) if not limits.allows(name)]


def _save(file: Path, answers: Mapping[str, Effect]) -> None:
    document = tomlkit.parse(file.read_bytes().decode("utf-8-sig") if file.exists() else "")
    tool = document.setdefault("tool", tomlkit.table(is_super_table=True))
    ours = tool.setdefault("symrepl", tomlkit.table(is_super_table=True))
    ours.setdefault("effects", tomlkit.table()).update(answers)
    write_whole(file, document.as_string())
