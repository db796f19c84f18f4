"""One run from its start to its outcome."""

from __future__ import annotations

import contextlib
import inspect
import os
import re
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from symrepl._base.errors import SymreplError
from symrepl._base.frozen import Frozen
from symrepl._base.signals import raise_if_signalled
from symrepl._base.terms import Effect, Json, Outcome
from symrepl._bundle.frames import SUFFIX
from symrepl._bundle.records import About, Entry, Finish, Header, Keep, Match
from symrepl._bundle.values import TAG, encode
from symrepl._engine.effects.plain_tools import ToolCalls
from symrepl._engine.gate import Gate, Lane, Scope, no_run
from symrepl._engine.hooks import adapters
from symrepl._engine.hooks.entropy import real_time
from symrepl._engine.playback import playback_of
from symrepl._engine.record import setting
from symrepl._engine.record.arguments import StoredArguments
from symrepl._engine.record.checks import Check, Grader, Judgement
from symrepl._engine.record.recorder import Recorder, warn
from symrepl._engine.record.script_result import with_own_result
from symrepl._engine.record.sources import ToolSources
from symrepl._engine.record.streams import Ending, chunks_of, follow
from symrepl._engine.scope import any_scope, current, entered
from symrepl._engine.waits import Waits, awaited, block, resolved, suspend

if TYPE_CHECKING:
    from symrepl._engine.playback.playback import Playback
    from symrepl._trace import Trace

Tags = Iterable[str] | Mapping[str, object]


def tags_of(tags: Tags | None) -> tuple[str, ...]:
    if isinstance(tags, Mapping):
        return tuple(f"{key}={value}" for key, value in tags.items())
    return (tags,) if isinstance(tags, str) else tuple(map(str, tags or ()))


@dataclass(frozen=True)
class Run:
    """A run, as `current_run()` gives it and `on_finish` is given it."""

    id: str
    path: Path | None
    """Its bundle; None where the run is not sampled, or recording is turned off."""
    _recorder: Recorder = field(repr=False, compare=False)
    outcome: Outcome | None = None
    """None until the run has ended."""

    def describe(self, *, task_id: object = None, conversation_id: object = None, tags: Tags | None = None) -> None:
        """Say which task or conversation the run belongs to. Tags add up; a mapping gives `key=value` tags."""
        self._recorder.describe(
            About(
                task_id=None if task_id is None else str(task_id),
                conversation_id=None if conversation_id is None else str(conversation_id),
                tags=tags_of(tags),
            )
        )


def current_run() -> Run | None:
    """The run that this code is part of; None outside a function that has `@record`."""
    scope = any_scope()
    if scope is None:
        return None
    gate = scope.gate
    if (playback := playback_of(gate)) and not playback.forks:
        return Run(playback.bundle.header.id, playback.bundle.path, gate.recorder)
    return Run(gate.run_id, gate.recorder.path, gate.recorder)


def describe_task(text: str) -> None:
    """Say what the user asked of the team, where a framework buries that in its own prompt."""
    if scope := current():
        scope.gate.recorder.describe(About(task=text))


class Program(Frozen):
    """What a run executes, and how it is judged and kept."""

    function: Callable[..., Any]
    entry: Entry
    check: Check | None = None
    expected: Json = None
    match: Match | None = None
    keep: Keep = "all"
    tags: tuple[str, ...] = ()
    supply: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    """The arguments that are left out, each with the factory that makes it again."""
    on_finish: Callable[[Run], object] | None = None
    notes: tuple[str, ...] = ()
    state: tuple[Any, ...] = ()
    """Paths and stores, beside those of the settings."""


def keep_state(gate: Gate, state: tuple[Any, ...]) -> None:
    """From here on: a recorded function that is called inside a run brings its own state along."""
    if state and gate.state is None and gate.playback is None and gate.recorder.writing:
        from symrepl._engine.state.keeper import Keeper  # Most runs have no use for it.

        gate.state = Keeper(gate)
    if state and gate.state is not None:
        gate.state.declare(state)


class Unrecorded:
    """A run that is followed to its end and not written down, as one that is not sampled. What it calls joins it."""

    def __init__(self, function: Callable[..., Any], scope: Scope) -> None:
        self._function = function
        self.scope = scope

    def call(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Where the function gives a coroutine or a stream, so does this, and the run goes on until that ends."""
        result = self.begin(args, kwargs)
        if inspect.iscoroutine(result):
            return self._await(result)
        if self._streams(result):
            return follow(result, self.scope, self)
        self.end(self._returned(result))
        return result

    def begin(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Call the function. Unless that raises, the run is the caller's to end."""
        try:
            with entered(self.scope):
                return self._function(*args, **kwargs)
        except BaseException as error:
            self.end(Ending(error=error))
            raise

    async def _await(self, running: Awaitable[Any]) -> Any:
        try:
            with entered(self.scope):
                result = await running
        except GeneratorExit as error:  # It was dropped, and can await nothing more.
            self.end(Ending(error=error))
            raise
        except BaseException as error:
            await self.aend(Ending(error=error))
            raise
        if self._streams(result):
            return follow(result, self.scope, self)
        await self.aend(self._returned(result))
        return result

    def end(self, ending: Ending) -> None:
        self.scope.gate.close()  # Or a thread that it left running would never be recorded again.

    async def aend(self, ending: Ending) -> None:
        self.end(ending)

    def _streams(self, result: object) -> bool:
        return chunks_of(result) is not None

    def _returned(self, result: object) -> Ending:
        return Ending()


class Execution(Unrecorded):
    """A run that passes the gate, and is judged. Its bundle goes into `folder`, under `name` if that is given."""

    def __init__(
        self,
        program: Program,
        folder: Path | None,
        effects: Mapping[str, Effect],
        playback: Playback | None = None,
        name: str | None = None,
    ) -> None:
        self.program = program
        self.playback = playback
        self._started = real_time()
        run_id = f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime(self._started))}-{os.urandom(4).hex()}"
        stem = re.sub(r"\W", "", (program.entry.function or program.entry.module).rpartition(".")[2])
        path = folder and folder.absolute() / (name or f"{stem}-{run_id}{SUFFIX}")
        self.gate = Gate(run_id, Recorder(path), effects, playback)
        self._tool_calls = self.gate.tool_calls = ToolCalls(self.gate, program.entry.module, str(program.entry))
        super().__init__(program.function, Scope(self.gate, Lane(), blocks=[]))
        self.finish: Finish | None = None
        self.judgement: Judgement | None = None
        self._args: Sequence[Any] = ()
        self._kwargs: Mapping[str, Any] = {}
        if playback is not None:
            playback.attach(self.gate)

    def begin(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        self._args, self._kwargs = args, kwargs
        with self.gate.shield():
            self._write_header()
            if self.playback is None:
                keep_state(self.gate, self.program.state)
            elif self.gate.state is not None:
                self.gate.state.start()
            self._tool_calls.begin()
        return super().begin(args, kwargs)

    def _streams(self, result: object) -> bool:
        """An older bundle ends where its function returned the stream, and so does its replay."""
        playback = self.playback
        ended = playback.bundle.finish if playback and not playback.is_live else None
        unread = ended is not None and isinstance(ended.result, dict) and ended.result.get(TAG) == "opaque"
        return not unread and chunks_of(result) is not None

    def end(self, ending: Ending) -> None:
        finish = block(self._close(ending))
        with self._judging(finish):
            self.judgement = resolved(self._judge(ending, finish))
        with self._announcing():
            resolved(self._announce())

    async def aend(self, ending: Ending) -> None:
        finish = await suspend(self._close(ending))
        with self._judging(finish):
            self.judgement = await awaited(self._judge(ending, finish))
        with self._announcing():
            await awaited(self._announce())

    def _write_header(self) -> None:
        recorder, playback, program = self.gate.recorder, self.playback, self.program
        stored = StoredArguments(program.function, program.supply, self._args, self._kwargs, recorder.secrets)
        header = Header(
            id=self.gate.run_id,
            started=round(self._started, 3),
            entry=program.entry,
            setting=setting.capture(playback.bundle.header.setting.clock if playback else self._started),
            args=stored.args,
            kwargs=stored.kwargs,
            keep=program.keep,
            expected=program.expected,
            match="contains" if program.expected is None else program.match or "exact",
            parent=playback.parent if playback else None,
            trace_id=setting.trace_id(),
        )
        about = adapters.in_use().replace(tags=program.tags)
        recorder.start(header, About.merged([playback.inherited, about]) if playback else about)
        for note in (*stored.problems, *program.notes):
            recorder.note(note)

    def _returned(self, result: object) -> Ending:
        return Ending(result=result, stored=self.gate.store(result, "the run's result"))

    def _close(self, ending: Ending) -> Waits[Finish]:
        finish = Finish(
            time=self.gate.recorder.elapsed(),
            outcome=_outcome_of(ending.error),
            result=ending.stored,
            raised=encode(ending.error),
            pulled=ending.pulled,
        )
        if self.program.entry.function is None:
            finish = with_own_result(finish, self.gate)
        if self.playback is not None:
            yield from self.playback.conclude(finish)
        self.gate.close()
        if self.gate.state is not None:
            self.gate.state.finish()
        return finish

    def _judge(self, ending: Ending, finish: Finish) -> Judgement | Awaitable[Judgement] | None:
        """A run that was repeated exactly keeps its recorded outcome: its check may need a model, or the world."""
        playback, program = self.playback, self.program
        has_result = ending.error is None and ending.pulled is None and ending.is_whole
        if (
            not has_result
            or (program.check is None and program.expected is None)
            or (playback is not None and not playback.judges)
        ):
            return None
        grader = Grader(check=program.check, function=program.function, expected=program.expected, match=program.match)
        return grader.judge(ending.result, self._args, self._kwargs, lambda: self._trace(finish))

    def _trace(self, finish: Finish) -> Trace:
        from symrepl._bundle.reader import read_bundle  # Only for a check that asks: reading takes pydantic.
        from symrepl._bundle.tracing import to_trace

        playback, recorder = self.playback, self.gate.recorder
        if playback is not None and not playback.is_live:
            bundle = playback.bundle
        elif recorder.path is not None and recorder.writing:
            bundle = read_bundle(recorder.path)
        else:
            raise SymreplError("it asks for the trace, and the run could not be recorded")
        return to_trace(
            replace(bundle, label=None, finish=replace(finish, result=recorder.secrets.redact(finish.result)))
        )

    @contextlib.contextmanager
    def _judging(self, finish: Finish) -> Iterator[None]:
        """Finish with the judgement that the block makes, if it makes one."""
        try:
            # A worker lets nothing happen outside a run, and a check may have to ask a model.
            with entered(no_run(self.gate.guard) if self.playback else None):
                yield
            if (said := self.judgement) is not None and said.outcome != "unknown":
                finish = replace(
                    finish, outcome=said.outcome, reason=said.reason, opinion=said.opinion, by_trace=said.by_trace
                )
            elif said is not None:
                self.gate.recorder.note(f"{said.reason}, so the outcome is unknown")
                if self.playback is not None:
                    self.playback.problem = said.reason
        finally:
            self._finish(finish)

    def _finish(self, finish: Finish) -> None:
        if self.playback is not None:
            finish = self.playback.settle(finish)
        self.finish = finish
        self._args, self._kwargs = (), {}
        keep = self.program.keep == "all" or finish.outcome != "passed"
        with self.gate.shield():
            sources = self.gate.part(ToolSources).at_end()
            self.gate.recorder.finish(finish, adapters.in_use().replace(sources=sources), repack=keep)
        if not keep:
            self.gate.recorder.discard()

    def _announce(self) -> object:
        hook, recorder = self.program.on_finish, self.gate.recorder
        if hook is None or self.finish is None or not recorder.kept:
            return None
        return hook(Run(self.gate.run_id, recorder.path, recorder, self.finish.outcome))

    @contextlib.contextmanager
    def _announcing(self) -> Iterator[None]:
        try:
            # Muted, or a hook that calls a recorded function would call itself.
            with entered(no_run() if self.program.on_finish else None):
                yield
        except (Exception, SystemExit) as error:
            raise_if_signalled(error)
            warn(f"on_finish raised {type(error).__name__}: {error}.")


def _outcome_of(error: BaseException | None) -> Outcome:
    if error is None or (isinstance(error, SystemExit) and not error.code):
        return "unknown"
    return "failed" if isinstance(error, Exception | SystemExit) else "incomplete"
