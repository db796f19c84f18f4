"""Code executors, the legacy code configuration, and the shell and patch tools of the Responses API."""

import functools
import inspect
from dataclasses import replace
from pathlib import Path
from typing import Any

from autogen import code_utils
from autogen.coding import DockerCommandLineCodeExecutor, LocalCommandLineCodeExecutor
from autogen.coding.base import CommandLineCodeResult

from symrepl.adapter import Action, Answer, Original, freeze, muted, perform, replaying, when_imported, wrap

_CODE = "run_code"


def _code_blocks(_: object, code_blocks: list[Any], *__: Any, **___: Any) -> Action[Any]:
    def save(result: Any) -> Answer:
        return Answer(result.output, _failure(result.exit_code), result.model_copy(update={"output": ""}))

    def restore(answer: Answer) -> Any:
        result = answer.detail or CommandLineCodeResult(exit_code=0, output="")
        return result.model_copy(update={"output": answer.output})

    blocks = [{"language": block.language, "code": block.code} for block in code_blocks]
    return Action("code", _CODE, blocks[0] if len(blocks) == 1 else blocks, save=save, restore=restore)


def _script(_: object, code: str, *__: Any, **options: Any) -> Action[Any]:
    def save(result: tuple[int, str, str | None]) -> Answer:
        return Answer(result[1], _failure(result[0]), result[0])

    block = {"language": options.get("lang"), "code": code}
    # No image is named: the one that Docker built for the recorded run may not exist here.
    return Action("code", _CODE, block, save=save, restore=lambda answer: (answer.detail or 0, answer.output, None))


def _failure(exit_code: int) -> str | None:
    return f"exit code {exit_code}" if exit_code else None


def _start_container(original: Original, executor: Any, args: Any, kwargs: Any) -> None:
    """A replay needs no Docker. A fork starts the container when code is first to run in it."""
    start = functools.partial(original, *args, **kwargs)

    def put_off(_: Answer | None = None) -> None:
        options = inspect.signature(original).bind(*args, **kwargs)
        options.apply_defaults()
        executor._timeout = options.arguments["timeout"]
        executor._work_dir = Path(options.arguments["work_dir"] or ".")
        executor._bind_dir = Path(options.arguments["bind_dir"] or executor._work_dir)
        executor._work_dir.mkdir(exist_ok=True)
        executor._symrepl_start = start

    perform(Action("internal", "start_container", None, restore=put_off), put_off if replaying() else start)


def _run_in_container(original: Original, executor: Any, args: Any, kwargs: Any) -> Any:
    if start := vars(executor).pop("_symrepl_start", None):
        start()
    return original(*args, **kwargs)


def _tend_container(original: Original, executor: Any, args: Any, kwargs: Any) -> None:
    if "_symrepl_start" not in vars(executor):
        with muted():
            original(*args, **kwargs)


def _install_shell() -> None:
    from autogen.tools.experimental.shell.shell_tool import CmdResult, ShellExecutor

    def save(result: Any) -> Answer:
        error = "timed out" if result.timed_out else _failure(result.exit_code)
        return Answer(result.stdout, error, replace(result, stdout=""))

    def restore(answer: Answer) -> Any:
        return replace(answer.detail or CmdResult("", "", 0, False), stdout=answer.output)

    freeze(ShellExecutor, "run", lambda _, cmd, *__, **___: Action("code", "shell", cmd, save=save, restore=restore))


def _install_patches() -> None:
    from autogen.tools.experimental.apply_patch.apply_patch_tool import WorkspaceEditor

    def restore(answer: Answer) -> Any:
        return answer.output if isinstance(answer.output, dict) else {"status": "completed", "output": answer.output}

    edits = [f"{prefix}{verb}_file" for prefix in ("", "a_") for verb in ("create", "update", "delete")]
    freeze(WorkspaceEditor, edits, lambda _, operation: Action("tool", "apply_patch", operation, restore=restore))


def freeze_agent(speaker: Any) -> None:
    freeze(speaker, "run_code", _script)
    if speaker.code_executor is not None:
        freeze(speaker.code_executor, "execute_code_blocks", _code_blocks)


def install() -> None:
    wrap(DockerCommandLineCodeExecutor, "__init__", _start_container)
    wrap(DockerCommandLineCodeExecutor, "execute_code_blocks", _run_in_container)
    for method in ("stop", "restart"):
        wrap(DockerCommandLineCodeExecutor, method, _tend_container)
    for executor in (LocalCommandLineCodeExecutor, DockerCommandLineCodeExecutor):
        freeze(executor, "execute_code_blocks", _code_blocks)
    # Asked for each agent with the legacy configuration, even one that is not to use Docker.
    freeze(code_utils, "is_docker_running", lambda _: Action("internal", "is_docker_running", None))
    when_imported("autogen.tools.experimental.shell.shell_tool", _install_shell)
    when_imported("autogen.tools.experimental.apply_patch.apply_patch_tool", _install_patches)
