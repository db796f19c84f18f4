"""Code executors of every kind."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from autogen_core.code_executor import CodeExecutor, CodeResult

from symrepl.adapter import Action, Answer, aperform
from symrepl_adapters.agentchat.subclasses import wrap_everywhere

NAME = "execute_code"


def _save(result: CodeResult) -> Answer:
    error = f"exit code {result.exit_code}" if result.exit_code else None
    return Answer(result.output, error, replace(result, output=""))


def _restore(answer: Answer) -> CodeResult:
    return replace(answer.detail or CodeResult(exit_code=0, output=""), output=answer.output)


async def _execute(original: Callable[..., Awaitable[CodeResult]], _: object, args: Any, kwargs: Any) -> CodeResult:
    blocks = [
        {"language": block.language, "code": block.code} for block in (args[0] if args else kwargs["code_blocks"])
    ]
    action = Action("code", NAME, blocks, save=_save, restore=_restore)
    return await aperform(action, lambda: original(*args, **kwargs))


def install() -> None:
    wrap_everywhere(CodeExecutor, "execute_code_blocks", _execute)
