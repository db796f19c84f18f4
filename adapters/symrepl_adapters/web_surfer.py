"""Magentic-One's WebSurfer: its actions as tool steps, and what it reads beside the page."""

import asyncio
import json
import traceback
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import wrapt
from autogen_ext.agents.web_surfer import MultimodalWebSurfer, _multimodal_web_surfer, playwright_controller

from symrepl.adapter import Action, Adapter, Answer, Original, agent, freeze, reading, within, wrap
from symrepl.adapter.browser import browsing

# Subscriptable for type checkers only, in some versions of wrapt.
_Proxy: Any = wrapt.ObjectProxy
# These leave the page alone and ask the model, and that call is the step.
_QUESTIONS = ("answer_question", "summarize_page")


def _action(_: object, /, message: Any, *__: Any, **___: Any) -> Action[Any] | None:
    """A `state` tool: it changes only the browser, whose requests are held back on their own."""
    call = message[0]
    action = Action("tool", call.name, _arguments(call.arguments), effect="state", save=_without_screenshot)
    return None if call.name in _QUESTIONS else action


def _arguments(text: str) -> object:
    try:
        return json.loads(text)
    except ValueError:
        return text


def _without_screenshot(content: Any) -> Answer:
    """The browser call that took it has stored it."""
    return Answer(content if isinstance(content, str) else content[0])


def _list_targets(original: Callable[..., list[str]], _: object, args: Any, kwargs: Any) -> list[str]:
    """WebSurfer lists them in a set's order, and shows only the first 30: the recorded order decides both."""
    targets = original(*args, **kwargs)
    recorded: list[str] = reading("WebSurfer's targets", lambda: targets)
    return recorded if sorted(recorded) == sorted(targets) else targets


class _Counted(_Proxy):  # type: ignore[misc]
    """A model client whose counts of tokens are recorded: tiktoken downloads its tables on first use."""

    def remaining_tokens(self, *args: Any, **kwargs: Any) -> int:
        return reading("remaining tokens", lambda: int(self.__wrapped__.remaining_tokens(*args, **kwargs)))

    def count_tokens(self, *args: Any, **kwargs: Any) -> int:
        return reading("counted tokens", lambda: int(self.__wrapped__.count_tokens(*args, **kwargs)))


async def _summarize(original: Original, surfer: Any, args: Any, kwargs: Any) -> Any:
    client, surfer._model_client = surfer._model_client, _Counted(surfer._model_client)
    try:
        return await original(*args, **kwargs)
    finally:
        surfer._model_client = client


async def _pause(seconds: float) -> None:
    run = browsing()
    await asyncio.sleep(seconds if run is None or run.live else 0)


def _install() -> None:
    within(MultimodalWebSurfer, "_generate_reply", lambda surfer, *_, **__: agent(surfer.name))
    freeze(MultimodalWebSurfer, "_execute_tool", _action)
    wrap(MultimodalWebSurfer, "_format_target_list", _list_targets)
    wrap(MultimodalWebSurfer, "_summarize_page", _summarize)
    vars(playwright_controller)["asyncio"] = SimpleNamespace(**vars(asyncio) | {"sleep": _pause})
    # The team is shown the traceback of a failed action, whose paths and lines a replay could not make again.
    shown = {"format_exc": lambda: reading("WebSurfer's traceback", traceback.format_exc)}
    vars(_multimodal_web_surfer)["traceback"] = SimpleNamespace(**vars(traceback) | shown)


ADAPTER = Adapter(name="WebSurfer", distribution="autogen-ext", tested=("0.7",), install=_install)
