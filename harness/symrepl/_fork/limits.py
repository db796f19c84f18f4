"""What a command that goes live may do and spend."""

import functools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path

from symrepl._base.defaults import MAX_CALLS, MAX_TOKENS, TIMEOUT
from symrepl._base.errors import SymreplError
from symrepl._base.settings import FORKS_FOLDER, load_settings
from symrepl._bundle.records import Match
from symrepl._engine.effects.declarations import resolve
from symrepl._engine.plan import Cost, Plan
from symrepl._runner.jobs import Job
from symrepl._trace import Effect, Step


@dataclass(frozen=True, kw_only=True)
class Limits:
    """The options that every command which runs the program has."""

    allow: tuple[str, ...] = ()
    check: str | None = None
    budget: Cost = Cost(calls=MAX_CALLS, tokens=MAX_TOKENS)
    """For each bundle."""
    timeout: float = TIMEOUT
    """Seconds for each run of the program."""
    effects: Mapping[str, Effect] = field(default_factory=dict)
    """Declared for this command, beside those in the settings."""
    model: str | None = None
    """Asked from the anchor on, in place of the program's own."""
    match: Match | None = None
    """How a fresh run's result is compared with its task's `expected`. A fork takes its bundle's choice."""

    @classmethod
    def of(
        cls,
        allow: Iterable[str],
        check: str | None,
        max_calls: int,
        max_tokens: int,
        timeout: float,
        max_dollars: float | None = None,
    ) -> "Limits":
        if check is not None and not isinstance(check, str):
            raise SymreplError('check must name a function, as in "checks:is_right": it runs in another process.')
        for option, value in {
            "--max-calls": max_calls,
            "--max-tokens": max_tokens,
            "--max-dollars": max_dollars or 0,
        }.items():
            if not 0 <= value < math.inf:
                raise SymreplError(f"{option} must be 0 or more, not {value}.")
        if not 0 < timeout < 1e9:
            raise SymreplError(f"--timeout must be a number of seconds above 0, not {timeout:g}.")
        names = (allow,) if isinstance(allow, str) else tuple(allow)
        return cls(
            allow=names,
            check=check,
            budget=Cost(calls=max_calls, tokens=max_tokens, dollars=max_dollars),
            timeout=timeout,
        )

    def job(self, bundle: Path, plan: Plan, budget: Cost | None = None) -> Job:
        return Job(
            bundle=bundle,
            plan=self.applied_to(plan, budget),
            effects=self.all_effects(),
            folder=load_settings().dir / FORKS_FOLDER,
            timeout=self.timeout,
        )

    def applied_to(self, plan: Plan, budget: Cost | None = None) -> Plan:
        changes = ({"model": self.model} if self.model else {}) | plan.changes
        plan = replace(plan, allow=self.allow, check=self.check, changes=changes, prices=load_settings().prices)
        return replace(plan, budget=budget or self.budget)

    def allows(self, name: str) -> bool:
        return any(name == pattern or fnmatchcase(name, pattern) for pattern in self.allow)

    def may_change(self, step: Step) -> bool:
        """Whether a fork can go another way here. A held-back tool repeats its answer, and a `state` tool must."""
        effect = "read" if step.kind == "model" else resolve(step.name, step.effect, self._declared)
        return effect == "read" or (self.allows(step.name) and effect != "state")

    @functools.cached_property
    def _declared(self) -> dict[str, Effect]:
        return self.all_effects()

    def all_effects(self) -> dict[str, Effect]:
        return {**load_settings().effects, **self.effects}
