"""Asking a model a question whose answer code can check, within a budget."""

import contextlib
import hashlib
import json
import re
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Self, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from symrepl._analyst.models import BYTES_PER_TOKEN, Model
from symrepl._analyst.prompts import Templates
from symrepl._analyst.provider import Prompt, Reply, UnreachableError, size_of
from symrepl._base.errors import SymreplError
from symrepl._engine.plan import Cost
from symrepl._engine.prices import Purse, cost_of, no_price, price_of
from symrepl._trace import Usage

ATTEMPTS = 3
_ECHO = 100
"""How many characters of an unusable reply are shown back to the model."""
_templates = Templates(__package__)


class Shape(BaseModel):
    """The form of a reply. Give no field a default: a strict schema requires them all."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)


S = TypeVar("S", bound=Shape)
T = TypeVar("T")


class UnusableError(Exception):
    """A reply does not hold up. The message says why, to the model first and in the end to the user."""


class NoAnswerError(SymreplError):
    """The budget ran out, or no reply held up."""


@dataclass(frozen=True)
class Answer:
    """A reply that held up, and what it cost with the attempts before it."""

    question: str
    """A digest of the model, prompt and shape."""
    text: str
    cost: Cost


@dataclass(frozen=True, kw_only=True)
class Listener:
    """What a caller is told as an analyst works."""

    before_call: Callable[[], None] = lambda: None
    """It may raise, to stop the work before more is spent."""
    on_call: Callable[[Cost], None] = lambda cost: None
    on_answer: Callable[[Answer], None] = lambda answer: None


class Analyst:
    """A model that is asked within a budget, from any thread. `earlier` holds answers that are paid for already."""

    def __init__(self, model: Model, budget: Cost, earlier: Mapping[str, Answer], listener: Listener) -> None:
        self.room = model.room
        self.spent = Cost()
        self.reused = Cost()
        """What the answers that came from `earlier` had cost."""
        self._promised = Cost()
        """What has been spent, and what the calls under way are expected to cost."""
        self._lock = threading.Lock()
        self._model = model
        self._budget = budget
        self._purses = [purse for purse in (Purse(budget.dollars), Purse.of_command) if purse.left is not None]
        self._earlier = earlier
        self._listener = listener
        self._client = model.client_class()(model.name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._client.close()

    def ask(self, prompt: Prompt, shape: type[S], accept: Callable[[S], T]) -> T:
        """Return what `accept` makes of the reply. Where it raises `UnusableError`, the model is told why."""
        question = hashlib.sha256(ascii((self._model, prompt, shape.__name__)).encode()).hexdigest()[:32]
        if answer := self._earlier.get(question):
            with self._lock:
                self.reused += answer.cost
            return accept(shape.model_validate_json(answer.text))
        paid, asked, fault, echo = Cost(), prompt, "", ""
        for _ in range(ATTEMPTS):
            reply, cost = self._call(asked, shape)
            paid += cost
            try:
                accepted = accept(_parsed(reply, shape))
            except UnusableError as error:
                fault = str(error)
                echo = reply.text.strip()[:_ECHO].encode(errors="replace").decode()
                asked = prompt.then(echo or "(nothing)", _templates.render("again", fault=fault))
                continue
            self._listener.on_answer(Answer(question, _json_in(reply.text), paid))
            return accepted
        raise NoAnswerError(
            f"{self._model} gave no usable reply in {ATTEMPTS} attempts; of the last, {fault}. It began {echo!r}. "
            "Try a stronger model."
        )

    def _call(self, prompt: Prompt, shape: type[Shape]) -> tuple[Reply, Cost]:
        expected = Cost(tokens=int(prompt.size / BYTES_PER_TOKEN))
        with self._lock:
            if covered := self._budget.covers(self._promised + expected):
                self._promised += expected + Cost(calls=1)
        if not covered:
            raise NoAnswerError(
                f"The budget allows no further call, of about {expected.tokens:,} tokens (calls so far: "
                f"{self.spent.calls:,}, tokens: {self.spent.tokens:,}). Raise --max-calls and --max-tokens; "
                "the answers so far are kept, and are not paid for again."
            )
        schema, model = shape.model_json_schema(), self._model
        held = self._hold(Usage(prompt.size + len(json.dumps(schema)), model.reply_tokens))
        self._listener.before_call()
        reply = self._client.reply(prompt, schema, model.reply_tokens)
        # A server that reports no usage must not escape the budget.
        guessed = Usage(expected.tokens, int(size_of(ascii(reply.text)) / BYTES_PER_TOKEN))
        cost = cost_of(reply.usage if reply.usage.total else guessed, model.name, model.url or model.provider)
        for purse in self._purses:
            purse.spend((cost.dollars or 0) - held)
        with self._lock:
            self.spent += cost
            self._promised += Cost(tokens=cost.tokens - expected.tokens)
        self._listener.on_call(cost)
        return reply, cost

    def _hold(self, worst: Usage) -> float:
        """Set aside the most that a call can cost."""
        if not self._purses:
            return 0
        if (dollars := price_of(worst, self._model.name, self._model.url or self._model.provider)) is None:
            raise UnreachableError(no_price(self._model.name))
        if not all(purse.take(dollars) for purse in self._purses):
            raise NoAnswerError(
                f"The next call may cost ${dollars:.2f}, which is more than is left. Raise --max-dollars; the answers "
                "so far are kept, and are not paid for again."
            )
        return dollars


def _json_in(text: str) -> str:
    """The last JSON object. A model that no schema holds may put prose or a Markdown block around it."""
    found, end = text, 0
    for opening in re.finditer(r'\{\s*"', text):
        if opening.start() >= end:
            with contextlib.suppress(ValueError, RecursionError):
                _, end = json.JSONDecoder().raw_decode(text, opening.start())
                found = text[opening.start() : end]
    return found


def _parsed(reply: Reply, shape: type[S]) -> S:
    if reply.fault:
        raise UnusableError(reply.fault)
    try:
        return shape.model_validate_json(_json_in(reply.text))
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))[:60]
        raise UnusableError(f"`{place}` was wrong ({first['msg']})" if place else "it was not a JSON object") from None
