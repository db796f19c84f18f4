"""Asking again one model call of an imported trace, which has no program to run on."""

import functools
import importlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from symrepl._analyst import Model
from symrepl._analyst.provider import failure
from symrepl._base.errors import SymreplError
from symrepl._engine.hooks import installer
from symrepl._engine.interventions import Body, Intervention
from symrepl._engine.plan import Cost
from symrepl._engine.playback.ceiling import Ceiling
from symrepl._engine.prices import Purse, cost_of
from symrepl._engine.record.run import Execution, Program
from symrepl._fork.arms import Budget, Trial, run_trials
from symrepl._fork.code import Code
from symrepl._fork.fork import Fork, ForkOptions, forks_folder
from symrepl._providers import PROVIDERS, ModelRequest, Question
from symrepl._runner.program.entry import own_entry
from symrepl._store.runs import load
from symrepl._trace import Message, Step, Trace, Usage, as_text

CAVEAT = (
    "This is weaker evidence than a fork. The trace was imported, so only this one model call was asked again, with a "
    "request rebuilt from the log and the provider's default settings. Nothing ran after it, and no outcome is known."
)
_APIS = {"openai": PROVIDERS["openai-chat"], "anthropic": PROVIDERS["anthropic-messages"]}
_SDKS = {"openai": ("OpenAI", "/chat/completions"), "anthropic": ("Anthropic", "/v1/messages")}
_CHARACTERS_A_TOKEN = 4


@dataclass(frozen=True, kw_only=True)
class Resampled(Fork):
    """A fork of an imported trace. Each trial's result is the model's new answer."""

    model: str
    recorded: str
    """The answer in the trace."""
    evidence: str = "single-call"
    caveat: str = CAVEAT


class SingleCall:
    """A model's step in an imported trace, with its request rebuilt from the log."""

    def __init__(self, trace: Trace, intervention: Intervention) -> None:
        self._trace, self._step = trace, _model_step(trace, intervention.step)
        self._model = _model(self._step, intervention.texts.get("model"))
        self._model.client_class()
        prompt = _prompt(trace, self._step)
        self.request = _APIS[self._model.provider].write_request(Question(self._model.name, prompt, self._step.tools))

    def fork(self, intervention: Intervention, options: ForkOptions) -> Resampled:
        limits, has_output = options.limits, any(change.answer() is not None for change in intervention.changes)
        if options.code != Code() or limits.check or has_output:
            raise SymreplError(
                "An imported trace has no program, so --output, --check and a choice of code have nothing to act on."
            )
        trace, provider, request = self._trace, self._model.provider, ModelRequest("", self.request)
        for change in intervention.changes:
            request = request if change.name == "model" else change.rewrite(request, _APIS[provider])
        budget = Budget(limits.budget)
        trial = functools.partial(self._trial, request.body, limits.timeout)
        due = (trial for _ in range(options.trials) if not budget.is_spent)
        return Resampled(
            id=trace.id,
            source=Path(trace.source),
            at=self._step.index,
            trials=run_trials(due, budget, options.on_trial),
            cost=budget.spent,
            model=f"{provider}:{request.body.get('model')}",
            recorded=self._step.text,
        )

    def _trial(self, body: Body, timeout: float, budget: Cost) -> Trial:
        if budget.dollars is not None:
            ceiling = Ceiling(budget.dollars, [self._step.usage or Usage()])
            if (capped := ceiling.admit(self, ModelRequest("", body), _APIS[self._model.provider])) is None:
                return Trial(bundle=None, problem="the budget ran out", problem_kind="over-budget")
            body = capped.body
        installer.install()
        tags = f"trace={self._trace.id}", "evidence=single-call"
        execution = Execution(Program(function=ask, entry=own_entry("resample"), tags=tags), forks_folder(), {})
        execution.call((self._model.provider, body, timeout), {})
        path = execution.gate.recorder.path
        if path is None or not execution.gate.recorder.whole or not (steps := load(path).steps):
            raise SymreplError(f"The answer could not be recorded in {forks_folder()}. Check that folder and its disk.")
        answer = steps[-1]
        usage = answer.usage or Usage(*(len(text) // _CHARACTERS_A_TOKEN for text in (as_text(body), answer.text)))
        cost = cost_of(usage, answer.name, answer.provider, len(steps))
        Purse.of_command.spend(cost.dollars)
        return Trial(bundle=path, outcome="unknown", result=answer.output, error=answer.error, live=1, cost=cost)


def ask(provider: str, body: Body, timeout: float) -> None:
    """The recorded function of each trial. Its bundle holds the answer."""
    sdk, (client_name, path) = importlib.import_module(provider), _SDKS[provider]
    sdk_error = getattr(sdk, f"{client_name}Error")
    try:
        with getattr(sdk, client_name)(timeout=timeout) as client:
            client.post(path, body=body, cast_to=object)
    except (sdk_error, TypeError) as error:  # TypeError: Anthropic's SDK found no key.
        raise failure(error, provider.upper()) from None


def _model_step(trace: Trace, index: int) -> Step:
    asked = [
        step.index for step in trace.steps if step.kind == "model" or (step.reply and step.reply.role == "assistant")
    ]
    if index not in asked:
        raise SymreplError(
            f"{trace.source} was imported, so only a model's step can be asked again, and step {index} is none. "
            f"The model's steps: {', '.join(map(str, asked[:20])) or 'none'}."
        )
    return trace.steps[index]


def _prompt(trace: Trace, step: Step) -> Sequence[Message]:
    """A log of plain messages has no prompts: there it is all that was said before."""
    if step.prompt is not None or step.kind == "model":
        prompt = list(step.prompt or ())
    else:
        prompt = [earlier.reply for earlier in trace.steps[: step.index] if earlier.reply]
    if not any(message.text or message.images for message in prompt):
        raise SymreplError(f"{trace.source} does not hold the prompt of step {step.index}. Export it with its content.")
    return prompt


def _model(step: Step, chosen: str | None) -> Model:
    name = chosen or (step.name if step.kind == "model" else "")
    if not name:
        raise SymreplError("The trace does not name this step's model. Name one with --use-model PROVIDER:NAME.")
    provider, _, rest = name.partition(":")
    if provider in _APIS and rest:
        return Model(provider, rest)
    return Model("anthropic" if name.startswith("claude") else "openai", name)
