"""A user's fork, whether of a bundle, a conversation or an imported trace: checked first, then run."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from symrepl._base.defaults import MAX_CALLS, MAX_TOKENS, TIMEOUT
from symrepl._base.errors import SymreplError
from symrepl._bundle.frames import is_bundle
from symrepl._bundle.reader import Bundle, read_bundle
from symrepl._fork.code import Code, Fn
from symrepl._fork.fork import Fork, Intervention, Trial, check_anchor, require_trials, run_fork
from symrepl._fork.limits import Limits
from symrepl._fork.request_edits import Edit, changes_to, request_at
from symrepl._store.runs import RunName, load, one_conversation, path_of
from symrepl._trace import Json, Trace, as_text
from symrepl._trace.conversations import FORMAT, Conversation

if TYPE_CHECKING:
    from symrepl._fork.users import User


def fork(
    bundle: RunName,
    at: int,
    *,
    hint: str | None = None,
    output: Json = None,
    edit: Edit | None = None,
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
    timeout: float = TIMEOUT,
    jobs: int = 1,
) -> Fork:
    """Replay the steps before `at`, then go live, `trials` times. Each trial writes a bundle of its own.

    `hint` adds guidance to that model step, `output` replaces that step's answer, and with neither it is resampled.
    `edit` changes its request: fields to set, or a function from request to request. `use_model` answers from there on.
    With `conversation`, `at` counts through all turns, and `user` is "record", "simulated" or the later messages.
    Of an imported trace only that one model call is asked again, which is weaker evidence.
    `allow` names tools that may run although they would be held back, and `check` is `module:function`.
    The budget of `max_calls` and `max_tokens` is for all trials; `jobs` of them run at once.
    `fn` and `recorded_code` say which code runs, as for `replay`.
    """
    limits = Limits.of(allow, check, max_calls, max_tokens, timeout)
    if not isinstance(at, int) or not isinstance(hint, str | None):
        raise SymreplError("`at` must be a step's number, and `hint` text.")
    intervention = Intervention(step=at, hint=hint, output=None if output is None else as_text(output))
    what_if = WhatIf.of(bundle, intervention, edit, use_model, conversation, user)
    code = (
        Code.of(what_if.bundles[0], fn, recorded_code) if what_if.bundles else Code(recorded=recorded_code or bool(fn))
    )
    return what_if.run(trials, limits, jobs, code)


@dataclass(frozen=True, kw_only=True)
class WhatIf:
    subject: Bundle | Conversation | Trace
    intervention: Intervention
    edit: Edit | None = None
    model: str | None = None
    user: User | None = None
    bundles: tuple[Bundle, ...] = ()
    """Those that run again, the anchor's first."""
    step: int = 0
    """The anchor's number in its own bundle."""

    @classmethod
    def of(
        cls,
        run: RunName,
        intervention: Intervention,
        edit: Edit | None = None,
        model: str | None = None,
        conversation: bool = False,
        user: str | Sequence[str] = "record",
        analyst: str | None = None,
    ) -> WhatIf:
        if edit is not None and intervention.output is not None:
            raise SymreplError(
                "Give --edit or --output, not both: an edit asks the model again, an output answers for it."
            )
        if model is not None and not (isinstance(model, str) and model.strip()):
            raise SymreplError("--use-model takes a model's name, as its provider writes it.")
        if conversation or (isinstance(run, Trace) and run.format == FORMAT):
            # The analyst's templates take time to load.
            from symrepl._fork.conversations import locate
            from symrepl._fork.users import User

            talk = one_conversation([run])
            start, bundle, step = locate(talk, intervention.step)
            later = (read_bundle(Path(turn.trace.source)) for turn in talk.turns[start + 1 :])
            found = cls(
                subject=talk,
                intervention=intervention,
                user=User.of(user, analyst),
                bundles=(bundle, *later),
                step=step,
            )
        elif user != "record":
            raise SymreplError("Only a conversation has later turns for a user to speak. Add --conversation.")
        elif _is_imported(run):
            return cls(subject=load(run), intervention=intervention, edit=edit, model=model)
        else:
            bundle = read_bundle(path_of(run))
            found = cls(subject=bundle, intervention=intervention, bundles=(bundle,), step=intervention.step)
        check_anchor(found.bundles[0], replace(intervention, step=found.step))
        return replace(found, edit=edit, model=model and _model_name(model, found.bundles[0]))

    def changes(self) -> str | None:
        """Of the anchor's request in a bundle. It may open an editor."""
        return None if self.edit is None else changes_to(request_at(self.bundles[0], self.step), self.edit)

    def run(
        self,
        trials: int,
        limits: Limits,
        workers: int,
        code: Code,
        on_trial: Callable[[Trial], None] = lambda trial: None,
    ) -> Fork:
        require_trials(trials)
        subject, limits = self.subject, replace(limits, model=self.model)
        if isinstance(subject, Bundle):
            return run_fork(subject, self.intervention, trials, limits, workers, on_trial, code, self.changes())
        if isinstance(subject, Conversation):
            from symrepl._fork.conversations import fork_conversation

            assert self.user is not None
            return fork_conversation(
                subject, self.intervention, self.user, trials, limits, code, self.changes(), on_trial
            )
        from symrepl._fork.single_call import resample

        if code != Code():
            raise SymreplError("An imported trace has no program, so there is no code to choose.")
        return resample(subject, self.intervention, trials, limits, self.edit, on_trial)


def _is_imported(run: RunName) -> bool:
    if isinstance(run, Trace):
        return run.format != "bundle"
    path = path_of(run)
    return not is_bundle(path) if path.is_file() else Path(str(path).partition("#")[0]).is_file()


def _model_name(model: str, bundle: Bundle) -> str:
    """It may begin with a provider, as `--model` does."""
    provider, _, name = model.partition(":")
    if provider not in ("openai", "anthropic") or not name:
        return model
    if not any(
        call.begin.request.name.startswith(provider) for call in bundle.calls if call.begin.request.kind == "model"
    ):
        raise SymreplError(
            f"The program does not call {provider}'s API, and --use-model changes only the model's name in its "
            "requests. Name a model of the program's own provider."
        )
    return name
