"""Questions to a person: feedback on a task's result, and a Flow's `ask` and `@human_feedback`."""

import contextlib
import functools
import inspect
import itertools
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from datetime import datetime
from typing import Any

from crewai.core.providers.human_input import SyncHumanInputProvider
from crewai.flow.human_feedback import HumanFeedbackResult
from crewai.flow.input_provider import InputResponse
from crewai.flow.runtime import Flow

from symrepl.adapter import (
    HUMAN,
    Action,
    Answer,
    Original,
    aperform,
    freeze,
    in_run,
    perform,
    require_parameter,
    within,
    wrap,
)

_questions: ContextVar[Iterator[str] | None] = ContextVar("symrepl_questions", default=None)


def install() -> None:
    within(SyncHumanInputProvider, ("handle_feedback", "handle_feedback_async"), _reviewing)
    freeze(SyncHumanInputProvider, ("_prompt_input", "_prompt_input_async"), _feedback)
    wrap(Flow, "_resolve_input_provider", _provider)
    wrap(Flow, "_resolve_feedback_provider", _provider)
    freeze(Flow, "_request_human_feedback", lambda _, /, message, *__, **___: Action("human", HUMAN, message))
    require_parameter(HumanFeedbackResult, "timestamp")
    wrap(HumanFeedbackResult, "__init__", _stamp)


@contextlib.contextmanager
def _reviewing(_: object, formatted_answer: object, context: Any, *__: Any, **___: Any) -> Iterator[None]:
    """CrewAI's prompt is always the same, so a fork could not tell which recorded answer belongs to it."""
    subject = f"the task: {context.task.description}" if context.task else "the answer"
    token = _questions.set(f"Feedback, round {number}, on {subject}" for number in itertools.count(1))
    try:
        yield
    finally:
        _questions.reset(token)


def _feedback(*_: Any, **__: Any) -> Action[str]:
    questions = _questions.get()
    return Action("human", HUMAN, next(questions) if questions else "Feedback", restore=_accept_if_absent)


def _accept_if_absent(answer: Answer) -> str:
    """CrewAI revises and asks again until the answer is empty, so a dry-run answer would never let it stop."""
    return "" if answer.is_dry_run else str(answer.output)


class _FrozenProvider:
    """A Flow's way of asking a person, with each question made a step."""

    def __init__(self, provider: Any) -> None:
        self._provider = provider

    def request_input(self, message: str, *args: Any, **kwargs: Any) -> Any:
        action = Action("human", HUMAN, message, save=_save_reply, restore=_restore_reply)
        return perform(action, lambda: self._provider.request_input(message, *args, **kwargs))

    def request_feedback(self, context: Any, flow: object) -> Any:
        ask = self._provider.request_feedback
        passing: Callable[..., Any] = aperform if inspect.iscoroutinefunction(ask) else perform
        return passing(Action("human", HUMAN, context.message), functools.partial(ask, context, flow))


def _save_reply(reply: object) -> Answer:
    return Answer(reply.text, detail=reply.metadata) if isinstance(reply, InputResponse) else Answer(reply)


def _restore_reply(answer: Answer) -> object:
    return InputResponse(text=answer.output, metadata=answer.detail)


def _provider(original: Original, _: object, args: Any, kwargs: Any) -> Any:
    provider = original(*args, **kwargs)
    return _FrozenProvider(provider) if provider is not None and in_run() else provider


def _stamp(original: Callable[..., None], _: object, args: Any, kwargs: Any) -> None:
    """Its default is `datetime.now` as CrewAI found it on import, which may be before the clock was frozen."""
    if in_run() and "timestamp" not in inspect.signature(original).bind(*args, **kwargs).arguments:
        kwargs = kwargs | {"timestamp": perform(Action("internal", "time_of_feedback", None), datetime.now)}
    original(*args, **kwargs)
