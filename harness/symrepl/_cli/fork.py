"""`symrepl fork`."""

import contextlib
import functools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

from typer import Argument, Option

from symrepl._base.errors import SymreplError
from symrepl._bundle.reader import Bundle
from symrepl._cli.analyst import ModelName
from symrepl._cli.editing import edit_from
from symrepl._cli.limits import LimitOptions, ask_about_tools
from symrepl._cli.options import AsJson, EntryName, Jobs, OneBundle, RecordedCode, WholeConversation
from symrepl._cli.output import command, counted, emit, err, fact, one_line, say, short, verdict
from symrepl._cli.progress import trial_progress
from symrepl._cli.reruns import (
    ending,
    show_divergence,
    show_excused,
    show_held_back,
    show_opinion,
    spent,
    tidy_when_terminated,
)
from symrepl._fork.code import Code
from symrepl._fork.fork import Fork, Intervention
from symrepl._fork.what_if import WhatIf
from symrepl._formats.records import read_text

if TYPE_CHECKING:
    from symrepl._fork.conversations import ForkedTurn
    from symrepl._fork.single_call import Resampled


def fork(
    bundle: OneBundle,
    file: Annotated[Path | None, Argument(metavar="[FILE]", help="For --edit: JSON with the fields to change.")] = None,
    *,
    at: Annotated[int, Option(metavar="N", help="The anchor: steps before it come from the bundle.")],
    hint: Annotated[str | None, Option(metavar="TEXT", help="Add guidance to this model step.")] = None,
    output: Annotated[str | None, Option(metavar="TEXT", help="Replace this step's answer.")] = None,
    edit: Annotated[bool, Option("--edit", help="Change this model step's request, in $EDITOR or by FILE.")] = False,
    use_model: Annotated[str | None, Option(metavar="NAME", help="Ask this model from the anchor on.")] = None,
    trials: Annotated[int, Option(metavar="K", help="How many times to run on.")] = 1,
    conversation: WholeConversation = False,
    user: Annotated[
        str,
        Option(metavar="WHO", help="Who speaks in later turns: record, simulated, or a file with a message a line."),
    ] = "record",
    model: ModelName = None,
    entry: EntryName = None,
    recorded_code: RecordedCode = False,
    jobs: Jobs = 1,
    limits: LimitOptions,
    as_json: AsJson = False,
) -> int:
    """symrepl fork 4f3d1e --at 2 --hint 'Call track_parcel.' --trials 10"""
    if file is not None and not edit:
        raise SymreplError(f"fork takes one run. If {file} holds changes to the request, write --edit {file}.")
    if model is not None and user != "simulated":
        raise SymreplError("--model is for --user simulated. To try another model in the program, write --use-model.")
    intervention, code = Intervention(step=at, hint=hint, output=output), Code(entry=entry, recorded=recorded_code)
    changes = edit_from(file) if edit else None
    what_if = WhatIf.of(bundle, intervention, changes, use_model, conversation, _user_from(user), model)
    limits = ask_about_tools(what_if.bundles, limits)
    with tidy_when_terminated(), contextlib.ExitStack() as stack:
        # A spinner would draw over the editor, so with one it starts only after the first trial.
        progress = functools.cache(lambda: stack.enter_context(trial_progress()))
        if not callable(what_if.edit):
            progress()
        about = f"from step {what_if.intervention.step}"
        result = what_if.run(trials, limits, jobs, code, lambda trial: progress()(about, trial))
    for note in getattr(result, "notes", ()):
        say(note, style="yellow", to=err)
    if as_json:
        emit(result)
    elif what_if.bundles:
        _show(what_if.bundles[0], result, trials)
    else:
        _show_resampled(cast("Resampled", result), trials)
    return int(any(trial.divergence for trial in result.trials))


def _user_from(option: str) -> str | list[str]:
    """A script is a message on each line, or a JSON list of them."""
    if option in ("record", "simulated"):
        return option
    try:
        text = read_text(Path(option))
        messages: list[str] = json.loads(text) if option.lower().endswith(".json") else text.splitlines()
    except (SymreplError, OSError, ValueError) as error:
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


def _show_turns(turns: "Sequence[ForkedTurn]") -> None:
    for turn in turns:
        voice = {"record": "user", "script": "scripted user", "simulated": "simulated user"}[turn.user_from]
        say(f"  turn {turn.turn}, {voice}: {one_line(turn.user)}")
        say("    ", verdict(turn.outcome), f"  {ending(turn)}")


def _show(bundle: Bundle, result: Fork, wanted: int) -> None:
    for trial in result.trials:
        if trial.divergence is not None:
            show_divergence(bundle, trial.divergence)
            return
        say(verdict(trial.outcome), " (simulated)" if trial.simulated else "", f"  {ending(trial)}")
        where = short(trial.bundle) if trial.bundle else ""
        say(f"  {trial.replayed} replayed, {trial.live} from the anchor on  {where}", style="dim")
        _show_turns(getattr(trial, "turns", ()))
        show_opinion(trial)
    judged = [trial.outcome for trial in result.trials if trial.outcome in ("passed", "failed")]
    others = len(result.trials) - len(judged)
    tally = [f"{judged.count('passed')} of {len(judged)} passed"] if judged else []
    if others:
        tally.append(f"{counted(others, 'trial')} with no verdict")
    say(f"\n{'; '.join(tally)}. Spent: {spent(result.cost)}.")
    _show_shortfall(result, wanted)
    show_held_back(held for trial in result.trials for held in trial.held_back)
    show_excused(excuse for trial in result.trials for excuse in trial.excused)
    whole = [trial for trial in result.trials if trial.bundle and not trial.problem]
    if best := max(whole, key=lambda trial: trial.outcome == "passed", default=None):
        at_anchor = getattr(best, "turns", [best])[0]
        say("To see what changed: ", command("diff", bundle.path, at_anchor.bundle))
