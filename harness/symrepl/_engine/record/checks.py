"""Judging a run. This is the one place that calls a check, reads its answer and consults `expected`."""

from __future__ import annotations

import inspect
import re
import reprlib
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

from symrepl._base.frozen import Frozen
from symrepl._base.signals import raise_if_signalled
from symrepl._base.terms import Json
from symrepl._base.text import shorten
from symrepl._bundle.records import Match
from symrepl._bundle.values import encode, plain
from symrepl._engine.record.arguments import POSITIONAL, signature_of

if TYPE_CHECKING:
    from symrepl._trace import Trace

Check = Callable[..., object]
_MAX_REASON = 2000
_AMBIGUOUS = "the result holds the expected answer, and more"


class Judgement(Frozen):
    """What a check and the expected answer say of one run."""

    outcome: Literal["passed", "failed", "unknown"]
    reason: str | None = None
    """The check's own words; for an unknown outcome, why it could not tell."""
    opinion: str | None = None
    """Where a model decided: which one, and why."""
    by_trace: bool = False
    """The check took `trace`, and so graded the calls themselves, whatever was answered to them."""
    ambiguous: bool = False
    """The result only holds the expected answer, and nobody has said whether that is enough."""

    def __bool__(self) -> bool:
        return self.outcome == "passed"


class Grader(Frozen):
    """A function's check with a task's expected answer. A check that takes `expected` decides alone."""

    check: Check | None
    function: Callable[..., Any] | None = None
    expected: Json = None
    match: Match | None = None

    def judge(
        self, result: object, args: Sequence[Any], kwargs: Mapping[str, Any], trace: Callable[[], Trace]
    ) -> Judgement | Awaitable[Judgement]:
        """Awaitable where the check is async. What the check raises becomes a judgement too."""
        try:
            compared = self.compare(result)
            if self.check is None or compared.outcome == "failed":
                return compared
            answer = self._ask(self.check, [result, *args], dict(kwargs), trace)
            if inspect.isawaitable(answer):
                return self._judge_later(answer, compared)
            return self._combine(answer, compared)
        except Exception as error:
            return _raised(error)

    async def _judge_later(self, answer: Awaitable[object], compared: Judgement) -> Judgement:
        try:
            return self._combine(await answer, compared)
        except Exception as error:
            return _raised(error)

    def _combine(self, answer: object, compared: Judgement) -> Judgement:
        read = answer if isinstance(answer, Judgement) else replace(_read(answer), by_trace=self._takes_trace())
        return compared if read and compared.ambiguous else read

    def compare(self, result: object) -> Judgement:
        """With the expected answer alone."""
        if self.expected is None or self._takes("expected"):
            return Judgement(outcome="passed")
        from symrepl._engine.record.expected import equals, gives  # Production has no tasks, so it never loads this.

        value = plain(encode(result))
        # A reason never quotes the answer: it is shown to those who write hints and patches.
        if not gives(value, self.expected):
            return Judgement(outcome="failed", reason="the result is not the expected answer")
        if self.match == "contains" or equals(value, self.expected):
            return Judgement(outcome="passed")
        return Judgement(outcome="failed" if self.match else "unknown", reason=_AMBIGUOUS, ambiguous=not self.match)

    def _takes(self, name: str) -> bool:
        return self.check is not None and name in signature_of(self.check).parameters

    def _takes_trace(self) -> bool:
        """A user's check that has a parameter `trace` may only be repeating one of the recorded function's."""
        is_ours = str(getattr(self.check, "__module__", None)).startswith("symrepl.")
        repeats = self.function is not None and "trace" in signature_of(self.function).parameters
        return self._takes("trace") and (is_ours or not repeats)

    def _ask(self, check: Check, values: list[Any], named: dict[str, Any], trace: Callable[[], Trace]) -> object:
        """A check that takes the trace is given only as many of the run's arguments as it has room for."""
        if self.expected is not None and self._takes("expected"):
            named = {"expected": self.expected} | named
        if self._takes_trace():
            parameters = signature_of(check).parameters
            kinds = {each.kind for each in parameters.values()}
            positional = [name for name, each in parameters.items() if each.kind in POSITIONAL]
            if inspect.Parameter.VAR_KEYWORD not in kinds:
                named = {name: value for name, value in named.items() if name in parameters}
            if "trace" in positional[: len(values) + 1]:
                values.insert(positional.index("trace"), trace())
            else:
                named["trace"] = trace()
            if inspect.Parameter.VAR_POSITIONAL not in kinds:
                del values[next((at for at, name in enumerate(positional) if name in named), len(positional)) :]
        return check(*values, **named)


def _read(answer: object) -> Judgement:
    """Only a plain yes passes: a score, a word or a grader's object is true whatever it says."""
    passed, reason = answer if isinstance(answer, tuple) and len(answer) == 2 else (answer, None)
    text = None if reason is None else shorten(str(reason).strip(), _MAX_REASON) or None
    if _is_yes(passed) and isinstance(reason, str | None):
        return Judgement(outcome="passed", reason=text)
    if _is_no(passed):
        return Judgement(outcome="failed", reason=text)
    way_out = "return True, False or (passed, reason)"
    return Judgement(outcome="unknown", reason=f"the check returned {reprlib.repr(answer)}, but must {way_out}")


def _is_yes(answer: Any) -> bool:
    kind = type(answer)
    if kind.__module__ == "numpy" and getattr(answer, "shape", None) == ():
        answer = answer.item()
    is_match = kind is re.Match or (kind.__module__, kind.__name__) == ("_regex", "Match")
    return is_match or (type(answer) in (bool, int) and answer == 1)


def _is_no(answer: object) -> bool:
    try:
        return not answer
    except (ValueError, TypeError):  # An array or a frame has no one truth.
        return False


def _raised(error: Exception) -> Judgement:
    raise_if_signalled(error)
    if isinstance(error, AssertionError):
        return Judgement(outcome="failed", reason=shorten(str(error).strip(), _MAX_REASON) or None)
    return Judgement(
        outcome="unknown", reason=shorten(f"the check raised {type(error).__name__}: {error}", _MAX_REASON)
    )
