"""Asking again one model call of an imported trace, which has no program to run on."""

import importlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from symrepl._analyst import Model
from symrepl._analyst.provider import failure
from symrepl._base.errors import SymreplError
from symrepl._base.settings import FORKS_FOLDER, load_settings
from symrepl._bundle.reader import read_bundle
from symrepl._bundle.tracing import to_trace
from symrepl._engine.hooks import installer
from symrepl._engine.plan import Cost
from symrepl._engine.record.run import Execution, Program
from symrepl._fork.fork import Fork, Intervention, Trial
from symrepl._fork.limits import Limits
from symrepl._fork.request_edits import Body, Edit, changes_to
from symrepl._providers import WIRES
from symrepl._providers.requests import anthropic_request, openai_request
from symrepl._runner.program.loader import RESAMPLE
from symrepl._trace import Message, Step, Trace, as_text

CAVEAT = (
    "This is weaker evidence than a fork. The trace was imported, so only this one model call was asked again, with a "
    "request rebuilt from the log and the provider's default settings. Nothing ran after it, and no outcome is known."
)
_WIRES = {"openai": ("openai-chat", openai_request), "anthropic": ("anthropic-messages", anthropic_request)}
_SDKS = {"openai": ("openai", "OpenAI", "/chat/completions"), "anthropic": ("anthropic", "Anthropic", "/v1/messages")}
_CHARACTERS_A_TOKEN = 4


@dataclass(frozen=True, kw_only=True)
class Resampled(Fork):
    """Each trial's result is the model's new answer."""

    model: str
    recorded: str
    """The answer in the trace."""
    evidence: str = "single-call"
    caveat: str = CAVEAT


def resample(
    trace: Trace,
    intervention: Intervention,
    trials: int,
    limits: Limits,
    edit: Edit | None = None,
    on_trial: Callable[[Trial], None] = lambda trial: None,
) -> Resampled:
    if intervention.output is not None or limits.check is not None:
        raise SymreplError("An imported trace has no program, so --output and --check have nothing to act on.")
    step = _model_step(trace, intervention.step)
    model = _model(step, limits.model)
    model.client_class()
    wire, write = _WIRES[model.provider]
    body = write(model.name, _prompt(trace, step), step.tools)
    if edit is not None:
        body = {name: value for name, value in (body | json.loads(changes_to(body, edit))).items() if value is not None}
    if intervention.hint is not None:
        body = WIRES[wire].add_hint(body, intervention.hint)
    done, spent = list[Trial](), Cost()
    while len(done) < trials and limits.budget.covers(spent):
        done.append(_trial(trace, model.provider, body, limits.timeout))
        spent += done[-1].cost
        on_trial(done[-1])
    return Resampled(
        id=trace.id,
        source=Path(trace.source),
        at=step.index,
        trials=tuple(done),
        cost=spent,
        model=f"{model.provider}:{body.get('model')}",
        recorded=step.text,
    )


def ask(provider: str, body: Body, timeout: float) -> None:
    """The recorded function of each trial. Its bundle holds the answer."""
    module, client_name, path = _SDKS[provider]
    sdk = importlib.import_module(module)
    sdk_error = getattr(sdk, f"{client_name}Error")
    try:
        with getattr(sdk, client_name)(timeout=timeout) as client:
            client.post(path, body=body, cast_to=object)
    except (sdk_error, TypeError) as error:  # TypeError: Anthropic's SDK found no key.
        raise failure(error, provider.upper()) from None


def _trial(trace: Trace, provider: str, body: Body, timeout: float) -> Trial:
    installer.install()
    program = Program(function=ask, entry=RESAMPLE, tags=(f"trace={trace.id}", "evidence=single-call"))
    execution = Execution(program, load_settings().dir / FORKS_FOLDER, {})
    execution.call((provider, body, timeout), {})
    path = execution.gate.recorder.path
    if path is None or not path.exists() or not (steps := to_trace(read_bundle(path)).steps):
        raise SymreplError(
            f"The answer could not be recorded in {load_settings().dir}. Check that folder and its disk."
        )
    answer = steps[-1]
    tokens = answer.usage.total if answer.usage else (len(as_text(body)) + len(answer.text)) // _CHARACTERS_A_TOKEN
    cost = Cost(calls=len(steps), tokens=tokens)
    return Trial(bundle=path, outcome="unknown", result=answer.output, error=answer.error, live=1, cost=cost)


def _model_step(trace: Trace, index: int) -> Step:
    asked = [
        step.index for step in trace.steps if step.kind == "model" or (step.reply and step.reply.role == "assistant")
    ]
    if index not in asked:
        listed = ", ".join(map(str, asked[:20])) or "none"
        raise SymreplError(
            f"{trace.source} was imported, so only a model's step can be asked again, and step {index} is none. "
            f"The model's steps: {listed}."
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
    if provider in _WIRES and rest:
        return Model(provider, rest)
    return Model("anthropic" if name.startswith("claude") else "openai", name)
