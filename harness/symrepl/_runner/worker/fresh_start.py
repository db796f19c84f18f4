"""A new run as a fork with no prefix, so that it has a fork's budget, held-back tools and notice of outages."""

from collections.abc import Callable
from pathlib import Path

from symrepl._bundle.reader import Bundle
from symrepl._bundle.records import About, Header, Request
from symrepl._engine.effects import declarations
from symrepl._engine.gate import Passage, Scope, Value
from symrepl._engine.hooks.entropy import real_time
from symrepl._engine.plan import Cost
from symrepl._engine.playback.live import Live
from symrepl._engine.playback.matcher import server
from symrepl._engine.playback.playback import Playback
from symrepl._engine.record import setting
from symrepl._runner.jobs import TaskJob


class FreshStart(Playback):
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
