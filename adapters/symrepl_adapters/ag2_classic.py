"""Classic AG2 (`import autogen`): who is speaking, its functions, code runs, questions to a person, and its cache."""

import contextlib
import functools
import inspect
import re
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any
from weakref import WeakKeyDictionary

from autogen import Cache, ConversableAgent, GroupChat, OpenAIWrapper, code_utils
from autogen.agentchat.group import ContextVariables, ReplyResult
from autogen.agentchat.group.group_tool_executor import GroupToolExecutor
from autogen.coding import DockerCommandLineCodeExecutor, LocalCommandLineCodeExecutor
from autogen.coding.base import CommandLineCodeResult
from autogen.events.agent_events import InputRequestEvent
from autogen.fast_depends.utils import is_coroutine_callable
from autogen.io import run_response
from autogen.io.thread_io_stream import AsyncThreadIOStream, ThreadIOStream
from autogen.oai.client import LEGACY_CACHE_DIR

from symrepl.adapter import HUMAN, Action, Adapter, Answer, agent, aperform, in_run, muted, perform, purpose, wrap

Original = Callable[..., Any]
Block = contextlib.AbstractContextManager[object]

_CODE = "run_code"
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
# Where the `transfer_to_…` functions of handoffs are made. They only name the next speaker.
_HANDOFFS = "autogen.agentchat.group.group_utils"

_works_for: WeakKeyDictionary[Any, str | None] = WeakKeyDictionary()
"""For each agent that AG2 makes for its own ends, the name of the user's agent behind it. None: the caller."""
_executing: ContextVar[tuple[Any, bool] | None] = ContextVar("symrepl_ag2_classic", default=None)
"""The agent that is executing a function, and whether it awaits the result."""
_wrapping = threading.Lock()
_served_from_bundle = threading.Event()


def _within(owner: type, name: str, block: Callable[..., Block]) -> None:
    """Run a method, sync or async, inside `block(self, *args, **kwargs)`."""

    def call(original: Original, instance: Any, args: Any, kwargs: Any) -> Any:
        with block(instance, *args, **kwargs) if in_run() else contextlib.nullcontext():
            return original(*args, **kwargs)

    async def acall(original: Original, instance: Any, args: Any, kwargs: Any) -> Any:
        with block(instance, *args, **kwargs) if in_run() else contextlib.nullcontext():
            return await original(*args, **kwargs)

    wrap(owner, name, acall if inspect.iscoroutinefunction(getattr(owner, name)) else call)


def _freeze(target: Any, name: str, step: Callable[..., Action[Any]]) -> None:
    """Make a method the action `step(self, *args, **kwargs)`, wherever a class or an object has it from."""
    with _wrapping:
        places = (target, *type(target).__mro__)
        owner = next(place for place in places if name in getattr(place, "__dict__", ()))
        if getattr(vars(owner)[name], "_self_frozen", False):
            return
        gate: Original = aperform if inspect.iscoroutinefunction(getattr(owner, name)) else perform
        holder = None if isinstance(owner, type) else owner

        def call(original: Original, instance: Any, args: Any, kwargs: Any) -> Any:
            run = functools.partial(original, *args, **kwargs)
            return gate(step(holder or instance, *args, **kwargs), run) if in_run() else run()

        wrap(owner, name, call)
        vars(owner)[name]._self_frozen = True


# Who is speaking


def _speaking(speaker: Any, *_: Any, **__: Any) -> Block:
    # Overriding these is how AG2's users customise an agent, and an executor is any object with that method.
    _freeze(speaker, "get_human_input", _question)
    _freeze(speaker, "a_get_human_input", _question)
    _freeze(speaker, "run_code", _script)
    if (executor := getattr(speaker, "_code_executor", None)) is not None:
        _freeze(executor, "execute_code_blocks", _code_blocks)
    if isinstance(speaker, GroupToolExecutor) or _works_for.get(speaker, speaker) is None:
        return contextlib.nullcontext()
    return agent(speaker.name)


@contextlib.contextmanager
def _selecting(_: object, last_speaker: Any, selector: Any, *__: Any, **___: Any) -> Iterator[None]:
    with agent(selector.name), purpose("speaker selection"):
        yield


def _selection_agents(original: Original, _: object, args: Any, kwargs: Any) -> Any:
    agents = original(*args, **kwargs)
    _works_for.update(dict.fromkeys(agents))
    return agents


@contextlib.contextmanager
def _summarizing(sender: Any, prompt: str, messages: Any, llm_agent: Any = None, *_: Any, **__: Any) -> Iterator[None]:
    writer = llm_agent if llm_agent and llm_agent.client is not None else sender
    with agent(writer.name), purpose("summary"):
        yield


@contextlib.contextmanager
def _run_executor(original: Original, owner: Any, args: Any, kwargs: Any) -> Iterator[Any]:
    with original(*args, **kwargs) as executor:
        _works_for[executor] = owner.name
        yield executor


# Functions


@dataclass(frozen=True)
class _Outcome:
    """What a function gave, and what it did to the context variables, which must be done again if it is not run."""

    value: Any = None
    raised: Exception | None = None
    changed: dict[str, Any] = field(default_factory=dict)
    removed: list[str] = field(default_factory=list)

    def unwrap(self) -> Any:
        if self.raised is not None:
            raise self.raised
        return self.value


class _FunctionCall:
    def __init__(self, executor: Any, name: str, function: Original, arguments: dict[str, Any]) -> None:
        self._run = functools.partial(function, **arguments)
        self._executor = executor
        self._variables = executor.context_variables
        users_own = getattr(function, "__symrepl_function__", function)
        self._action = Action("tool", name, arguments, function=users_own, save=self._save, restore=self._restore)

    def result(self) -> Any:
        def run() -> _Outcome:
            before = _snapshot(self._variables)
            try:
                value = self._run()
                if inspect.isawaitable(value):
                    value = self._executor._run_async_in_thread(_awaited(value))
            except Exception as error:
                return replace(self._since(before), raised=error)
            return replace(self._since(before), value=value)

        return perform(self._action, run).unwrap()

    async def aresult(self) -> Any:
        async def run() -> _Outcome:
            before = _snapshot(self._variables)
            try:
                value = await _awaited(self._run())
            except Exception as error:
                return replace(self._since(before), raised=error)
            return replace(self._since(before), value=value)

        return (await aperform(self._action, run)).unwrap()

    def _since(self, before: dict[str, str]) -> _Outcome:
        removed = [key for key in before if key not in self._variables]
        return _Outcome(changed=_changed(self._variables, before), removed=removed)

    def _save(self, outcome: _Outcome) -> Answer:
        value, error = outcome.value, outcome.raised
        detail: dict[str, Any] = {"changed": outcome.changed, "removed": outcome.removed, "raised": error}
        if isinstance(value, ReplyResult):
            # It holds a copy of all the variables, which AG2 merges in: only those that differ are needed.
            news = ContextVariables(_changed(value.context_variables or {}, _snapshot(self._variables)))
            value, detail = value.message, detail | {"reply": value.model_copy(update={"context_variables": news})}
        detail = {key: item for key, item in detail.items() if item or isinstance(item, Exception)}
        return Answer(value, None if error is None else f"{type(error).__name__}: {error}", detail or None)

    def _restore(self, answer: Answer) -> _Outcome:
        detail = answer.detail or {}
        self._variables.update(detail.get("changed", {}))
        for key in detail.get("removed", ()):
            self._variables.remove(key)
        return _Outcome(detail.get("reply", answer.output), detail.get("raised"))


def _snapshot(variables: Any) -> dict[str, str]:
    """By repr, which shows a change inside a list or an object, and is the same for a copy."""
    return {key: _ADDRESS.sub("", repr((value, getattr(value, "__dict__", None)))) for key, value in variables.items()}


def _changed(variables: Any, before: dict[str, str]) -> dict[str, Any]:
    return {key: variables[key] for key, look in _snapshot(variables).items() if look != before.get(key)}


async def _awaited(value: Any) -> Any:
    while inspect.isawaitable(value):
        value = await value
    return value


def _gated(name: str, function: Original) -> Original:
    """Below `execute_function`, so that its events, and the safeguards around it, are the same in a replay."""

    @functools.wraps(function)
    def call(*args: Any, **arguments: Any) -> Any:
        executing = _executing.get()
        if executing is None or args:
            return function(*args, **arguments)
        _executing.set(None)
        executor, awaits = executing
        function_call = _FunctionCall(executor, name, function, arguments)
        return function_call.aresult() if awaits else function_call.result()

    @functools.wraps(function)
    async def acall(*args: Any, **arguments: Any) -> Any:
        return await call(*args, **arguments)

    gated = acall if is_coroutine_callable(function) else call
    vars(gated)["__symrepl_gated__"] = gated
    return gated


@contextlib.contextmanager
def _execution(awaits: bool, executor: Any, func_call: dict[str, Any], *_: Any, **__: Any) -> Iterator[None]:
    name = func_call.get("name", "")
    function = executor._function_map.get(name)
    is_tool = function is not None and getattr(function, "__module__", None) != _HANDOFFS
    if is_tool and getattr(function, "__symrepl_gated__", None) is not function:
        executor._function_map[name] = _gated(name, function)
    caller = executor.get_tool_call_originator() if isinstance(executor, GroupToolExecutor) else None
    token = _executing.set((executor, awaits) if is_tool else None)
    try:
        with agent(caller or _works_for.get(executor) or executor.name):
            yield
    finally:
        _executing.reset(token)


def _with_context_variables(original: Original, _: object, args: Any, kwargs: Any) -> Any:
    """AG2's wrapper hides the function, on which `@symrepl.tool` declared the effect."""
    wrapper, function = original(*args, **kwargs), args[0] if args else kwargs["f"]
    wrapper.__symrepl_function__ = getattr(function, "__symrepl_function__", function)
    return wrapper


# Code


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


def _docker_check(original: Original, _: object, args: Any, kwargs: Any) -> Any:
    """Made for each agent with the legacy configuration, even one that is not to use Docker."""
    return perform(Action("internal", "is_docker_running", None), lambda: original(*args, **kwargs))


# People


def _question(asker: Any, prompt: str = "", *_: Any, **__: Any) -> Action[Any]:
    noted = getattr(asker, "_human_input", [])  # It becomes `ChatResult.human_input`; an override may not add to it.
    count = len(noted)

    def restore(answer: Answer) -> Any:
        if answer.detail != "not noted":
            noted.append(answer.output)
        return answer.output

    def save(reply: str) -> Answer:
        return Answer(reply, detail=None if len(noted) > count else "not noted")

    return Action("human", HUMAN, prompt, save=save, restore=restore)


def _answering(event: object) -> Block:
    """The chat's own thread has made the question a step. Whoever reads the events only passes it on."""
    return muted() if isinstance(event, InputRequestEvent) else contextlib.nullcontext()


def _events(original: Original, _: object, args: Any, kwargs: Any) -> Iterator[Any]:
    with contextlib.closing(original(*args, **kwargs)) as events:
        for event in events:
            with _answering(event):
                yield event


async def _aevents(original: Original, _: object, args: Any, kwargs: Any) -> AsyncIterator[Any]:
    async with contextlib.aclosing(original(*args, **kwargs)) as events:
        async for event in events:
            with _answering(event):
                yield event


# The cache


class _FrozenCache:
    """A hit makes no request, so each look-up is recorded. A replay or fork leaves the real cache alone: its trials
    would repeat each other, and the answer to a hint would be kept under the prompt without it."""

    def __init__(self, opened: Callable[[], Any]) -> None:
        self._opened = functools.cache(opened)

    def __enter__(self) -> "_FrozenCache":
        return self

    def __exit__(self, *_: object) -> None:
        return None

    def get(self, key: object, default: object = None) -> Any:
        def look_up() -> Any:
            if _served_from_bundle.is_set():
                return default
            with self._opened() as cache:
                return cache.get(key, default)

        def save(response: Any) -> Answer:
            if getattr(response, "message_retrieval_function", None) is not None:
                response = response.model_copy(update={"message_retrieval_function": None})
            return Answer(response, detail=None if response is default else key)

        def restore(answer: Answer) -> Any:
            _served_from_bundle.set()
            return answer.output if answer.detail == key else default

        # The key is no argument, so that a changed prompt diverges at the model's step.
        return perform(Action("internal", "cache", None, save=save, restore=restore), look_up)

    def set(self, key: object, value: object) -> None:
        if not _served_from_bundle.is_set():
            with muted(), self._opened() as cache:
                cache.set(key, value)


def _create_config(original: Original, _: object, args: Any, kwargs: Any) -> Any:
    request, options = original(*args, **kwargs)
    cache, seed = options.get("cache"), options.get("cache_seed")
    if in_run() and (cache is not None or seed is not None):
        options["cache"] = _FrozenCache(lambda: Cache.disk(seed, LEGACY_CACHE_DIR) if cache is None else cache)
    return request, options


def _install() -> None:
    for prefix in ("", "a_"):
        for method in ("generate_reply", "generate_oai_reply", "generate_init_message"):
            _within(ConversableAgent, prefix + method, _speaking)
        _within(ConversableAgent, f"{prefix}execute_function", functools.partial(_execution, bool(prefix)))
        _freeze(ConversableAgent, f"{prefix}get_human_input", _question)
    for method in ("run_input_guardrails", "run_output_guardrails"):
        _within(ConversableAgent, method, _speaking)
    for method in ("_auto_select_speaker", "a_auto_select_speaker"):
        _within(GroupChat, method, _selecting)
    _within(ConversableAgent, "_reflection_with_llm", _summarizing)
    wrap(GroupChat, "_create_internal_agents", _selection_agents)
    wrap(ConversableAgent, "_create_or_get_executor", _run_executor)
    wrap(GroupToolExecutor, "_modify_context_variables_param", _with_context_variables)
    for executor in (LocalCommandLineCodeExecutor, DockerCommandLineCodeExecutor):
        _freeze(executor, "execute_code_blocks", _code_blocks)
    wrap(code_utils, "is_docker_running", _docker_check)
    for stream in (ThreadIOStream, AsyncThreadIOStream):
        _freeze(stream, "input", _question)
    wrap(run_response.RunResponse, "_queue_generator", _events)
    wrap(run_response.RunIterResponse, "_generator", _events)
    wrap(run_response.AsyncRunResponse, "_queue_generator", _aevents)
    wrap(run_response.AsyncRunIterResponse, "_generator", _aevents)
    wrap(OpenAIWrapper, "_separate_create_config", _create_config)


ADAPTER = Adapter(
    name="AG2 classic",
    distribution="autogen",
    tested=("0.14",),
    install=_install,
    preload=("httpcore", "openai.resources"),
)
