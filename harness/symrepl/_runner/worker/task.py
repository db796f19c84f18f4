"""A task's run: a fork with no prefix, so that it has a fork's budget, held-back tools and notice of outages."""

import inspect
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from symrepl._base.errors import SymreplError
from symrepl._bundle.reader import Bundle
from symrepl._bundle.records import About, Header, Request
from symrepl._engine.effects import declarations
from symrepl._engine.gate import Passage, Scope, Value
from symrepl._engine.hooks import adapters
from symrepl._engine.hooks.entropy import real_time
from symrepl._engine.plan import Cost
from symrepl._engine.playback.guard import Guard
from symrepl._engine.playback.live import Live
from symrepl._engine.playback.matcher import server
from symrepl._engine.playback.playback import Playback
from symrepl._engine.record import setting
from symrepl._engine.record.registry import Registry
from symrepl._engine.record.run import Execution, Program
from symrepl._formats.tasks import Mistake
from symrepl._providers import PROVIDERS
from symrepl._runner.jobs import Report, TaskJob
from symrepl._runner.program.entry import locate
from symrepl._runner.program.loader import import_entry, load_check
from symrepl._runner.program.parameters import Parameters, TaskArguments
from symrepl._runner.rerun import Rerunning
from symrepl._runner.state import copies_of, surveyed


def survey(job: TaskJob, guard: Guard) -> Report:
    """Import the program, and try the tasks against its signature."""
    program = _load(job)
    state = surveyed(program, guard, job.state or job.folder)
    return Report(mistakes=tuple(_mistakes(job, program)), imports=_imports(), state=state)


def new_run(job: TaskJob, guard: Guard, on_halt: Callable[[], None], on_spend: Callable[[Cost], object]) -> Rerunning:
    copies = copies_of(job.start, guard, job.state, keeps=True)
    program = replace(_load(job), expected=job.tasks[0].expected, match=job.match)
    arguments = TaskArguments(program, job.tasks[0])
    execution = Execution(program, job.folder, job.effects, _FreshStart(job, on_halt, on_spend))
    return Rerunning(execution, arguments, guard, copies)


def _load(job: TaskJob) -> Program:
    entry = job.target
    try:
        file = locate(entry)
    except SymreplError:
        raise SymreplError(
            f"There is no module {entry.module} in {Path.cwd()} or its src folder. Run this from the project's folder."
        ) from None
    stopped_by = import_entry(entry, file)
    recordable = Registry.functions.get((entry.module, entry.function or ""))
    if recordable is None:
        raise SymreplError(_why_not(job, file, stopped_by))
    entry = replace(entry, file=file.relative_to(Path.cwd()).as_posix(), check=job.plan.check)
    check = load_check(job.plan.check) if job.plan.check else recordable.program.check
    return replace(recordable.program, entry=entry, check=check, keep="all")


def _why_not(job: TaskJob, file: Path, stopped_by: str | None) -> str:
    name = job.target.function or ""
    if stopped_by:
        return f'On import, {file.name} {stopped_by}. Put that call under `if __name__ == "__main__":`.'
    if home := next((module for module, function in Registry.functions if function == name), None):
        return f"{name} is recorded in the module {home}. Name it as {home}:{name}."
    if hasattr(sys.modules.get(job.target.module), name):
        return f"{job.target} has no @symrepl.record. Add it: a replay starts no function without."
    others = ", ".join(f"{module}:{function}" for module, function in Registry.functions)
    return f"{file.name} has no function {name}." + (f" With @symrepl.record there is {others}." if others else "")


def _mistakes(job: TaskJob, program: Program) -> Iterator[Mistake]:
    parameters = Parameters(program.function, program.supply)
    wanted = inspect.signature(program.check).parameters.get("expected") if program.check else None
    needs_answer = program.check is None or (wanted is not None and wanted.default is wanted.empty)
    for task in job.tasks:
        try:
            parameters.bind(task)
        except SymreplError as error:
            yield task.line, str(error)
            continue
        if task.expected is None and needs_answer:
            way_out = "Add it" if program.check else "Add it, or a check: @symrepl.record(check=...) or --check"
            yield task.line, f"the task has no `expected`, so nothing can tell whether a run passed. {way_out}."


def _imports() -> tuple[str, ...]:
    about = adapters.in_use()
    usual = (each.name for each in PROVIDERS.values() if each.prefix and each.sdk in about.packages)
    return tuple(sorted({*about.packages, *about.adapters, *usual}))


class _FreshStart(Playback):
    """The playback of an empty bundle, live from its start."""

    def __init__(self, job: TaskJob, on_halt: Callable[[], None], on_spend: Callable[[Cost], object]) -> None:
        now = real_time()
        header = Header(id="a run that was never made", started=now, entry=job.target, setting=setting.capture(now))
        about = About(task_id=job.tasks[0].id, tags=job.tags)
        nothing = Bundle(Path(header.id), header, about, calls=(), draws=(), finish=None, label=None)
        super().__init__(nothing, job.plan, on_halt, on_spend)
        self.is_live = True
        self.live = (_Strict if job.strict else _Own)(nothing, job.plan, self.halt, on_spend, self.excuse)
        self.live.job = job

    @property
    def forks(self) -> bool:
        return True

    @property
    def parent(self) -> None:  # type: ignore[override]
        return None

    def draw(self, scope: Scope, source: str, site: str, real: Value) -> Value:
        return real


class _Strict(Live):
    """A run that holds back all that a fork would."""

    job: TaskJob

    def _check_provider(self, request: Request) -> None:
        """No server is the wrong one, where nothing was recorded."""
        self._servers.add(server(request))
        super()._check_provider(request)


class _Own(_Strict):
    """The user's own run: only what is declared irreversible needs allowing."""

    def allows(self, *names: str) -> bool:
        declared = (declarations.resolve(name, declarations.declared(name, None), self.job.effects) for name in names)
        return super().allows(*names) or "irreversible" not in declared

    def may_run(self, passage: Passage) -> bool:
        return passage.request.effect != "irreversible" or super().allows(passage.request.name)
