"""A pattern as data, so that anyone can count it again."""

import dataclasses
import json
from dataclasses import dataclass
from typing import TypeAlias, get_args

from pydantic import ConfigDict, TypeAdapter, ValidationError, with_config

from symrepl._base.errors import SymreplError
from symrepl._insights.facts import Channel

CHANNELS: tuple[str, ...] = get_args(Channel)
SYMPTOMS = ("symptom", "error", "raised", "unconfirmed", "repeated", "empty")
VERSIONS = ("tag", "model", "commit", "package", "prompt")
OF_FAILURES = ("reason", "contrast")
"""Only a failed run can have these, so they group failures and prove nothing."""
KINDS = (
    *OF_FAILURES,
    *("call", "next", "agent", "change", "given", "argument", "result", "total", "input", "extracted", "code"),
    *SYMPTOMS,
    *VERSIONS,
    *CHANNELS,
)


@with_config(ConfigDict(extra="forbid", allow_inf_nan=False))
@dataclass(frozen=True)
class Condition:
    """A fact that a run has or lacks, with bounds on its number or its place."""

    fact: str
    """`kind:subject` or `kind:subject=value`, such as `call:refund` or `argument:refund.mode=force`."""
    absent: bool = False
    """The run does not meet the rest of this condition."""
    at_least: float | None = None
    at_most: float | None = None
    before: str | None = None
    """A fact that the run has too, but later."""
    without_earlier: str | None = None
    """A fact that the run has later or never."""
    code: str | None = None
    """For the fact `code`: Python that defines `matches(trace)`, for the sandbox."""

    @property
    def kind(self) -> str:
        return self.fact.partition(":")[0]

    @property
    def subject(self) -> str:
        return self.fact.partition(":")[2].partition("=")[0]

    @property
    def others(self) -> tuple[str, ...]:
        """The facts by which it is placed in the run."""
        return tuple(filter(None, (self.before, self.without_earlier)))

    @property
    def value(self) -> str | None:
        _, equals, value = self.fact.partition("=")
        return value if equals else None


Predicate: TypeAlias = tuple[Condition, ...]
"""All must hold."""
_PREDICATE = TypeAdapter(Predicate)


def read_predicate(written: object) -> Predicate:
    """From a fact, a condition or a list of these, as data or as JSON."""
    try:
        if isinstance(written, str) and written.lstrip().startswith(("[", "{")):
            written = json.loads(written)
        parts = written if isinstance(written, list | tuple) else [written]
        predicate = _PREDICATE.validate_python([{"fact": part} if isinstance(part, str) else part for part in parts])
    except ValidationError as error:
        first = error.errors()[0]
        raise _unusable(f"`{first['loc'][-1]}`: {first['msg']}") from None
    except (ValueError, RecursionError) as error:
        raise _unusable(f"it is not JSON ({error})") from None
    if not predicate:
        raise _unusable("it has no condition")
    for condition in predicate:
        for fact in (condition.fact, *condition.others):
            if fact.partition(":")[0] not in KINDS or not (fact.partition(":")[2].strip() or condition.code):
                raise _unusable(f"{fact!r} is not KIND:SUBJECT, with one of the kinds {', '.join(KINDS)}")
        if condition.kind in CHANNELS and not any(map(str.isalnum, condition.fact.partition(":")[2])):
            raise _unusable(f"{condition.fact!r} has no word, and only words are matched")
        if (condition.kind == "code") != (condition.code is not None):
            raise _unusable('`code` goes with the fact "code", and with no other')
    return predicate


def is_circular(predicate: Predicate) -> bool:
    """Whether it depends on the outcome."""
    return any(Condition(fact).kind in OF_FAILURES for each in predicate for fact in (each.fact, *each.others))


def write_predicate(predicate: Predicate) -> str:
    """As short as `read_predicate` takes it."""
    if predicate == (Condition(predicate[0].fact),):
        return predicate[0].fact
    fields = (dataclasses.asdict(condition).items() for condition in predicate)
    written = [{name: value for name, value in each if value is not None and value is not False} for each in fields]
    return json.dumps(written if len(written) > 1 else written[0], ensure_ascii=False)


def _unusable(fault: str) -> SymreplError:
    example = '[{"fact": "call:refund"}, {"fact": "argument:refund.amount", "at_least": 100}]'
    return SymreplError(f"Cannot use the predicate: {fault}. Write a fact, such as call:refund, or JSON: {example}")
