"""Who speaks for the user in a forked conversation: the record, a script, or a model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from symrepl._analyst import HOW_TO_CHOOSE, Analyst, Listener, Model, Prompt, Shape, UnusableError
from symrepl._analyst.prompts import Templates
from symrepl._base.errors import SymreplError
from symrepl._fork.arms import Budget
from symrepl._trace import Trace

Voice = Literal["record", "script", "simulated"]
_templates = Templates(__package__)


@dataclass(frozen=True)
class Exchange:
    """A message of the user's, and the program's answer."""

    user: str
    answer: str


class _Next(Shape):
    done: bool
    message: str


@dataclass(frozen=True, kw_only=True)
class User:
    """Who speaks in later turns: a script, a model, or with neither the record."""

    script: tuple[str, ...] = ()
    model: Model | None = None

    @classmethod
    def of(cls, user: str | Sequence[str], model: str | None, turns: Iterable[Trace]) -> "User":
        """`user` is "record", "simulated", or the messages."""
        if user == "record":
            return cls()
        if user == "simulated":
            if (chosen := Model.chosen(model)) is None:
                raise SymreplError(f"A simulated user needs a model. {HOW_TO_CHOOSE}")
            (chosen := chosen.for_runs(turns)).client_class()
            return cls(model=chosen)
        if isinstance(user, str) or not user or not all(isinstance(words, str) and words.strip() for words in user):
            raise SymreplError('The user must be "record", "simulated", or a list of one message or more.')
        return cls(script=tuple(user))

    @property
    def voice(self) -> Voice:
        return "simulated" if self.model else "script" if self.script else "record"

    def next_words(
        self, recorded: Sequence[Exchange], so_far: Sequence[Exchange], number: int, budget: Budget
    ) -> str | None:
        """The message of this `number` after the anchor's turn, or None to end the conversation."""
        if self.script:
            return next(iter(self.script[number:]), None)
        if self.model is None:
            return recorded[len(so_far)].user
        talk = _templates.render("talk", recorded=[exchange.user for exchange in recorded], so_far=so_far)
        prompt = Prompt(_templates.render("user"), (talk,), ("What does the person say next?",))
        with Analyst(self.model, budget.left, {}, Listener()) as analyst:
            try:
                return analyst.ask(prompt, _Next, _words)
            finally:
                budget.spend(analyst.spent)


def _words(reply: _Next) -> str | None:
    if not reply.done and not reply.message.strip():
        raise UnusableError("`message` was empty, and `done` was not set")
    return None if reply.done else reply.message.strip()
