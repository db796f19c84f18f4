"""`symrepl fork`."""

import functools
import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

from typer import Argument, Option

from symrepl._base.errors import SymreplError
from symrepl._bundle.reader import Bundle
from symrepl._bundle.tracing import to_trace
from symrepl._cli.analyst import ModelName
from symrepl._cli.limits import LimitOptions, ask_about_tools
from symrepl._cli.options import AsJson, EntryName, Group, Jobs, OneBundle, RecordedCode, WholeConversation
from symrepl._cli.output import command, counted, emit, err, fact, one_line, say, short, verdict
from symrepl._cli.reruns import (
    cost_from,
    ending,
    say_estimate,
    show_divergence,
    show_excused,
    show_held_back,
    show_opinion,
    spent,
    tidy_when_terminated,
    trial_progress,
)
from symrepl._engine.interventions import Body, Intervention, unmade_call
from symrepl._engine.plan import Cost
from symrepl._engine.prices import estimate
from symrepl._fork.code import Code
from symrepl._fork.fork import Fork, ForkOptions
from symrepl._fork.what_if import WhatIf
from symrepl._formats.records import read_text
from symrepl._store.runs import load
from symrepl._trace import Json

if TYPE_CHECKING:
    from symrepl._fork.single_call import Resampled

_SPEAKERS = {"record": "user", "script": "scripted user", "simulated": "simulated user"}


@dataclass(frozen=True)
class Changes:
    """A flag for each kind of change, in a field with the kind's name."""

    hint: Annotated[str | None, Option(metavar="TEXT", help="Add guidance to this model step.")] = None
    output: Annotated[str | None, Option(metavar="TEXT", help="Replace this step's answer.")] = None
    arguments: Annotated[str | None, Option(metavar="JSON", help="Edit the tool call that this step asked for.")] = None
    require_tool: Annotated[
        list[str] | None, Option(metavar="A,B", help="Make the next replies call these tools. Repeatable.")
    ] = None
    model: Annotated[str | None, Option("--use-model", metavar="NAME", help="Ask this model from the anchor on.")] = (
        None
    )

    def at(self, step: int) -> Intervention:
        texts = {
            name: ",".join(given) or None if isinstance(given, list) else given for name, given in vars(self).items()
        }
        return Intervention.of(step, **texts)


def fork(
    bundle: OneBundle,
    file: Annotated[Path | None, Argument(metavar="[FILE]", help="For --edit: JSON with the fields to change.")] = None,
    *,
    at: Annotated[int, Option(metavar="N", help="The anchor: steps before it come from the bundle.")],
    changes: Annotated[Changes, Group(Changes)],
    edit: Annotated[bool, Option("--edit", help="Change this model step's request, in $EDITOR or by FILE.")] = False,
    trials: Annotated[int, Option(metavar="K", help="How many times to run on.")] = 1,
    conversation: WholeConversation = False,
    user: Annotated[
        str,
        Option(metavar="WHO", help="Who speaks in later turns: record, simulated, or a file with a message a line."),
    ] = "record",
    analyst: ModelName = None,
    entry: EntryName = None,
    recorded_code: RecordedCode = False,
    jobs: Jobs = 1,
    limits: LimitOptions,
    as_json: AsJson = False,
) -> int:
    """symrepl fork 4f3d1e --at 2 --hint 'Call track_parcel.' --trials 10"""
    if file is not None and not edit:
        raise SymreplError(f"fork takes one run. If {file} holds changes to the request, write --edit {file}.")
    if analyst is not None and user != "simulated":
        raise SymreplError("--model is for --user simulated. To try another model in the program, write --use-model.")
    what_if = WhatIf.of(bundle, changes.at(at), conversation, _user_from(user), analyst)
    limits = ask_about_tools(what_if.bundles, limits, trials=0)
    what_if = what_if.edited(_edits_in(file) if file else _in_editor if edit else None)
    code = Code(entry=entry, recorded=recorded_code)
    if what_if.bundles and trials > 0:
        each = _cost_of_trial(what_if.bundles[0], what_if.intervention, changes.model)
        say_estimate((each + cost_from(what_if.bundles[1:], 0, changes.model)) * trials, counted(trials, "trial"))
    with tidy_when_terminated(), trial_progress() as report:
        on_trial = functools.partial(report, f"from step {at}")
        result = what_if.run(what_if.intervention, ForkOptions(trials, limits, jobs, code, on_trial))
    for note in getattr(result, "notes", ()):
        say(note, style="yellow", to=err)
    kept = (load(trial.bundle) for trial in result.trials if trial.bundle and changes.require_tool)
    for note, count in Counter(filter(None, map(unmade_call, kept))).items():
        say(f"Note: in {counted(count, 'trial')}, {note}.", style="yellow", to=err)
    if as_json:
        emit(result)
    elif what_if.bundles:
        _show(what_if.bundles[0], result, trials)
    else:
        _show_resampled(cast("Resampled", result), trials)
    if all(trial.problem_kind in ("outage", "refused", "no-answer") for trial in result.trials) and result.trials:
        raise SymreplError(f"No trial could be counted: {result.trials[-1].problem}.")
    return int(any(trial.divergence for trial in result.trials))


def _cost_of_trial(bundle: Bundle, intervention: Intervention, model: str | None) -> Cost:
    """The recorded steps from the anchor on, and one more like the anchor for each required call that they lack."""
    steps, changes = to_trace(bundle).steps[intervention.step :], intervention.changes
    required = Counter(intervention.required_tools)
    made = Counter(call.name for step in steps if step.reply for call in step.reply.tool_calls)
    asked = steps[1:] if any(change.answer() is not None for change in changes) else steps
    return estimate([*asked, *steps[:1] * (required - made).total()], model)


def _in_editor(request: Body) -> Body:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or ("vi" if sys.stdin.isatty() else "")
    if not editor:
        raise SymreplError("--edit needs an editor. Set EDITOR, or name a JSON file with the changes: --edit FILE.")
    handle, name = tempfile.mkstemp(prefix="symrepl-request-", suffix=".json")
    with os.fdopen(handle, "w", encoding="utf-8", errors="backslashreplace") as file:
        print(json.dumps(request, indent=2, ensure_ascii=False), file=file)
    # Through the shell, as git runs it: the variable may hold options. Its output must stay out of the JSON.
    quoted = subprocess.list2cmdline([name]) if sys.platform == "win32" else shlex.quote(name)
    if status := subprocess.call(f"{editor} {quoted}", shell=True, stdout=None if sys.stdout.isatty() else 2):
        raise SymreplError(f"The editor, {editor}, ended with status {status}. To go on from its file: --edit {name}")
    edited: Body = _edits_in(Path(name))  # A file with a mistake is kept, so that no work is lost.
    Path(name).unlink()
    return edited


def _edits_in(file: Path) -> Json:
    try:
        fields = json.loads(read_text(file))
    except (OSError, ValueError, RecursionError) as error:
        raise SymreplError(f"{file} is not valid JSON: {error}. Mend it, and give it with --edit {file}.") from None
    if not isinstance(fields, dict):
        raise SymreplError(f'{file} must hold a JSON object with the request\'s fields, such as {{"temperature": 0}}.')
    return fields


def _user_from(option: str) -> str | list[str]:
    """A script is a message on each line, or a JSON list of them."""
    if option in ("record", "simulated"):
        return option
    try:
        text = read_text(Path(option))
        messages: list[str] = json.loads(text) if option.lower().endswith(".json") else text.splitlines()
    except (SymreplError, OSError, ValueError, RecursionError) as error:
        raise SymreplError(
            f"--user takes record, simulated or a script's file, and {option} is none: {error}."
        ) from None
    if not isinstance(messages, list):
        raise SymreplError(f"{option} must hold a JSON list of the user's messages.")
    return [message for message in messages if not isinstance(message, str) or message.strip()]


def _show_resampled(result: "Resampled", wanted: int) -> None:
    fact("recorded", one_line(result.recorded, 400))
    for number, trial in enumerate(result.trials, 1):
        fact(f"trial {number}", ending(trial, 400))
    say(f"\nAsked {result.model}. Spent: {spent(result.cost)}.")
    _show_shortfall(result, wanted)
    say(result.caveat, style="yellow")


def _show_shortfall(result: Fork, wanted: int) -> None:
    if len(result.trials) < wanted:
        say(f"The budget ended this after {len(result.trials)} of {wanted} trials; see --max-calls and --max-tokens.")


def _show_tally(result: Fork) -> None:
    """As an experiment counts: a trial that never ends has failed."""
    judged = [trial for trial in result.trials if trial.counts and trial.outcome != "unknown"]
    judged += [trial for trial in result.trials if judged and trial.problem_kind == "timeout"]
    tally = [f"{sum(trial.outcome == 'passed' for trial in judged)} of {len(judged)} passed"] if judged else []
    if others := len(result.trials) - len(judged):
        tally.append(f"{counted(others, 'trial')} with no verdict")
    say(f"\n{'; '.join(tally)}. Spent: {spent(result.cost)}.")
    troubled = Counter((trial in judged, trial.problem) for trial in result.trials if trial.problem)
    for (is_counted, problem), count in troubled.items():
        how = "counted as failed" if is_counted else "not counted"
        say(f"{counted(count, 'trial')} {how}: {problem}.", style="yellow")


def _show(bundle: Bundle, result: Fork, wanted: int) -> None:
    for trial in result.trials:
        if trial.divergence is not None:
            show_divergence(bundle, trial.divergence)
            return
        say(verdict(trial.outcome), " (simulated)" if trial.simulated else "", f"  {ending(trial)}")
        where = short(trial.bundle) if trial.bundle else ""
        say(f"  {trial.replayed} replayed, {trial.live} from the anchor on  {where}", style="dim")
        if trial.state_changes is not None:
            say(f"  final state, against the original's: {'; '.join(trial.state_changes) or 'the same'}")
        for turn in getattr(trial, "turns", ()):
            say(f"  turn {turn.turn}, {_SPEAKERS[turn.user_from]}: {one_line(turn.user)}")
            say("    ", verdict(turn.outcome), f"  {ending(turn)}")
        show_opinion(trial)
    _show_tally(result)
    _show_shortfall(result, wanted)
    show_held_back(held for trial in result.trials for held in trial.held_back)
    show_excused(excuse for trial in result.trials for excuse in trial.excused)
    whole = [trial for trial in result.trials if trial.bundle and trial.outcome != "incomplete"]
    if best := max(whole, key=lambda trial: trial.outcome == "passed", default=None):
        at_anchor = getattr(best, "turns", [best])[0]
        say("To see what changed: ", command("diff", bundle.path, at_anchor.bundle))
