"""Changing a step of a run."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from symrepl._base.defaults import MAX_CALLS, MAX_TOKENS, TIMEOUT
from symrepl._base.errors import SymreplError
from symrepl._cli.options import (
    Allow,
    AsJson,
    Check,
    EntryName,
    Jobs,
    MaxCalls,
    MaxTokens,
    ModelName,
    OneBundle,
    RecordedCode,
    Timeout,
    WholeConversation,
)

commands = Typer()


@commands.command()
def fork(
    bundle: OneBundle,
    at: Annotated[int, Option(metavar="N", help="The anchor: steps before it come from the bundle.")],
    file: Annotated[Path | None, Argument(metavar="[FILE]", help="For --edit: JSON with the fields to change.")] = None,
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
    as_json: AsJson = False,
    allow: Allow = None,
    check: Check = None,
    max_calls: MaxCalls = MAX_CALLS,
    max_tokens: MaxTokens = MAX_TOKENS,
    timeout: Timeout = TIMEOUT,
) -> None:
    """Change one step, or resample it, and run on live."""
    from symrepl._cli.editing import edit_from
    from symrepl._cli.fork import fork, user_from
    from symrepl._fork.code import Code
    from symrepl._fork.fork import Intervention
    from symrepl._fork.limits import Limits
    from symrepl._fork.what_if import WhatIf

    if file is not None and not edit:
        raise SymreplError(f"fork takes one run. If {file} holds changes to the request, write --edit {file}.")
    if model is not None and user != "simulated":
        raise SymreplError("--model is for --user simulated. To try another model in the program, write --use-model.")
    limits = Limits.of(allow or (), check, max_calls, max_tokens, timeout)
    intervention, code = Intervention(step=at, hint=hint, output=output), Code(entry=entry, recorded=recorded_code)
    changes = edit_from(file) if edit else None
    what_if = WhatIf.of(bundle, intervention, changes, use_model, conversation, user_from(user), model)
    raise Exit(fork(what_if, trials, limits, jobs, as_json, code))
