"""A user's fork, whether of a bundle, a conversation or an imported trace: checked first, then run."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from symrepl._base.defaults import MAX_CALLS, MAX_TOKENS, TIMEOUT
from symrepl._base.errors import SymreplError
from symrepl._bundle.frames import is_bundle
from symrepl._bundle.reader import Bundle, read_bundle
from symrepl._engine.interventions import Arguments, Body, Edit, Edits, Intervention, Model, RequireTool
from symrepl._fork.code import Code, Fn
from symrepl._fork.fork import Fork, ForkOptions, check_anchor, require_step, run_fork
from symrepl._fork.limits import Limits
from symrepl._providers import PROVIDERS
from symrepl._store.runs import RunName, load, one_conversation, path_of
from symrepl._trace import Json, Trace, as_text
from symrepl._trace.conversations import FORMAT


def fork(
    bundle: RunName,
    at: int,
    *,
    hint: str | None = None,
    output: Json = None,
    edit: Edits | None = None,
    arguments: dict[str, Json] | None = None,
    require_tool: str | None = None,
    use_model: str | None = None,
    trials: int = 1,
    conversation: bool = False,
    user: str | Sequence[str] = "record",
    fn: Fn = None,
    recorded_code: bool = False,
    allow: Iterable[str] = (),
    check: str | None = None,
    max_calls: int = MAX_CALLS,
    max_tokens: int = MAX_TOKENS,
    max_dollars: float | None = None,
    timeout: float = TIMEOUT,
    jobs: int = 1,
) -> Fork:
    """Replay the steps before `at`, then go live, `trials` times. Each trial writes a bundle of its own.

    `hint` adds guidance to that model step, `output` replaces that step's answer, and with neither it is resampled.
    `edit` changes its request: fields to set, or a function from request to request. `use_model` answers from there on.
    `arguments` edits the tool call that the step asked for, and `require_tool` makes it call that tool;
    with commas, each of the next replies calls one.
    With `conversation`, `at` counts through all turns, and `user` is "record", "simulated" or the later messages.
    Of an imported trace only that one model call is asked again, which is weaker evidence.
    `allow` names tools that may run although they would be held back, and `check` is `module:function`.
    The budget of `max_calls` and `max_tokens` is for all trials; `jobs` of them run at once.
    `fn` and `recorded_code` say which code runs, as for `replay`.
    """
    limits = Limits.of(allow, check, max_calls, max_tokens, timeout, max_dollars)
    if not (isinstance(at, int) and isinstance(hint, str | None) and isinstance(use_model, str | None)):
        raise SymreplError("`at` must be a step's number, and `hint` and `use_model` text.")
    if not isinstance(require_tool, str | None):
        raise SymreplError('`require_tool` must be text, with commas between several names: "sign_in,track_order".')
    said, fields = (None if each is None else as_text(each) for each in (output, arguments))
    intervention = Intervention.of(
        at, hint=hint, output=said, model=use_model, arguments=fields, require_tool=require_tool
    )
    what_if = WhatIf.of(bundle, intervention, conversation, user).edited(edit)
    bundles = what_if.bundles
    code = Code.of(bundles[0], fn, recorded_code) if bundles else Code(recorded=recorded_code or bool(fn))
    return what_if.run(what_if.intervention, ForkOptions(trials, limits, jobs, code))


@dataclass(frozen=True)
class WhatIf:
    """An intervention that fits its run, and the function that makes its trials."""

    intervention: Intervention
    """Its step is counted in the anchor's own bundle."""
    bundles: Sequence[Bundle]
    """Those that run again, the anchor's first."""
    request: Body
    """The anchor's."""
    run: Callable[[Intervention, ForkOptions], Fork]

    @classmethod
    def of(
        cls,
        run: RunName,
        intervention: Intervention,
        conversation: bool = False,
        user: str | Sequence[str] = "record",
        analyst: str | None = None,
    ) -> Self:
        if not intervention.texts.get(Model.name, "unchanged").strip():
            raise SymreplError("--use-model takes a model's name, as its provider writes it.")
        # The other two kinds of run load the analyst, which a plain fork need not wait for.
        if conversation or (isinstance(run, Trace) and run.format == FORMAT):
            from symrepl._fork.conversations import Talk

            talk = Talk(one_conversation([run]), intervention.step, user, analyst)
            return cls._checked(replace(intervention, step=talk.step), talk.bundles, talk.fork)
        if user != "record":
            raise SymreplError("Only a conversation has later turns for a user to speak. Add --conversation.")
        if _is_imported(run):
            from symrepl._fork.single_call import SingleCall

            if intervention.texts.keys() & {Arguments.name, RequireTool.name}:
                raise SymreplError("--arguments and --require-tool need a bundle, and this is an imported trace.")
            call = SingleCall(load(run), intervention)
            return cls(intervention, (), call.request, call.fork)
        bundle = read_bundle(path_of(run))
        return cls._checked(intervention, [bundle], functools.partial(run_fork, bundle))

    @classmethod
    def _checked(cls, intervention: Intervention, bundles: Sequence[Bundle], run: Callable[..., Fork]) -> Self:
        require_step(bundles[0], intervention.step)
        if (fields := intervention.texts.get(Arguments.name)) is not None:
            intervention = intervention.with_change(Arguments.of(bundles[0].steps[intervention.step], fields))
        check_anchor(bundles[0], intervention)
        if model := intervention.texts.get(Model.name):
            intervention = intervention.with_change(Model(_model_name(model, bundles[0])))
        return cls(intervention, bundles, bundles[0].steps[intervention.step].request.body, run)

    def edited(self, edits: Edits | None) -> Self:
        if edits is None:
            return self
        for bundle in self.bundles[:1]:  # First, as `edits` may open an editor.
            check_anchor(bundle, self.intervention.with_change(Edit("{}")))
        return replace(self, intervention=self.intervention.with_change(Edit.of(self.request, edits)))


def _is_imported(run: RunName) -> bool:
    if isinstance(run, Trace):
        return run.format != "bundle"
    path = path_of(run)
    return not is_bundle(path) if path.is_file() else Path(str(path).partition("#")[0]).is_file()


def _model_name(model: str, bundle: Bundle) -> str:
    """It may begin with a provider, as `--model` does."""
    prefix, _, name = model.partition(":")
    if not name or all(provider.prefix != prefix for provider in PROVIDERS.values()):
        return model
    if not any(call.request.kind == "model" and call.request.name.startswith(prefix) for call in bundle.calls):
        raise SymreplError(
            f"The program does not call {prefix}'s API, and --use-model changes only the model's name in its "
            "requests. Name a model of the program's own provider."
        )
    return name
