"""One round: an edit is proposed, revised on the shown runs, tested and put to the gate."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from symrepl._base.files import write_whole
from symrepl._patcher import gate
from symrepl._patcher.bench import Bench, CannotRunError, OutageError, Run
from symrepl._patcher.brief import Brief, Evidence, gather
from symrepl._patcher.gate import Standing
from symrepl._patcher.proposers import AnalystProposer, Proposer, propose, revisions_of, title_of
from symrepl._patcher.results import Options, RejectedError, Revision, Round, Screening, Stage
from symrepl._patcher.split import Split
from symrepl._patcher.summary import commit_message
from symrepl._patcher.workspace import Workspace
from symrepl._trials.ledger import Ledger


@dataclass(frozen=True)
class Proposal:
    """The tree that a proposer made, or why it made none."""

    tree: str
    title: str | None = None
    failure: str | None = None
    author: str | None = None


@dataclass(frozen=True)
class Ended:
    """A round, with the version that stands after it."""

    round: Round
    standing: Standing


@dataclass(frozen=True)
class _Edit:
    """A proposal, with the shown runs as they are under it."""

    proposal: Proposal
    shown: tuple[Run, ...]
    revision: int = 0


@dataclass(kw_only=True)
class Play:
    """A round under way. `_round` holds what is known of it so far, also when its edit is rejected."""

    options: Options
    proposer: Proposer
    workspace: Workspace
    bench: Bench
    ledger: Ledger
    tasks: Split
    old: Standing
    earlier: Sequence[Round]
    head: str
    """The commit that an accepted edit follows."""
    on_stage: Callable[[str], None]

    def __post_init__(self) -> None:
        number, failed = len(self.earlier) + 1, sum(bool(each.gate) and not each.commit for each in self.earlier)
        self._round = Round(round=number, brief=self.ledger.folder / f"brief-{number}.md")
        self._level = gate.level(failed, is_last=number == self.options.rounds)

    def to_the_end(self) -> Ended:
        try:
            with self._blaming_the_edit():
                edit = self._revised(self._first_edit())
                new = self._judge(edit)
        except RejectedError as error:
            return Ended(replace(self._round, reason=str(error).rstrip(".")), self.old)
        message = commit_message(self._round, edit.proposal.author or self.proposer.name, self.workspace.test_command)
        return Ended(replace(self._round, commit=self.workspace.store.commit(new.tree, self.head, message)), new)

    def _first_edit(self) -> _Edit:
        start = _Edit(Proposal(self.old.tree), self.old.shown)
        proposal = self._proposal(start, 0)
        self._describe(proposal)
        if proposal.failure or not self._round.files:
            raise RejectedError(proposal.failure or "the proposer changed nothing")
        self._require_new()
        self._enter("guards")
        self.workspace.guard(self.old.tree, proposal.tree)
        self._enter("screening")
        screening, edit = self._screen(start, proposal, 0)
        self._round = replace(self._round, screening=screening)
        self._require_honesty(edit)
        return edit

    def _revised(self, best: _Edit) -> _Edit:
        """The proposer sees its edit run, and goes on from the best version so far. That spends no look at the gate."""
        seen = {self.old.tree, best.proposal.tree}
        for number in range(1, revisions_of(self.proposer, self.options.revisions) + 1):
            if not any(run.surely_failed for run in best.shown):
                break
            if (proposal := self._proposal(best, number)).tree in seen:
                break
            seen.add(proposal.tree)
            best = self._better(best, proposal, number)
            self.bench.keep_only(self.old.tree, best.proposal.tree)
        self._require_new()
        return best

    def _better(self, best: _Edit, proposal: Proposal, number: int) -> _Edit:
        self._say(f"screening revision {number}")
        revision, so_far = Revision(), self._round.screening
        assert so_far is not None
        try:
            with self._blaming_the_edit():
                self.workspace.guard(self.old.tree, proposal.tree)
                revision = replace(revision, diff=self.workspace.store.diff(best.proposal.tree, proposal.tree))
                step, edit = self._screen(best, proposal, number)
                self._require_honesty(edit)
            revision = replace(revision, kept=step.mended > step.broken, reason=gate.effect_of(step))
        except RejectedError as error:
            revision = replace(revision, reason=str(error).rstrip("."))
        self._round = replace(self._round, revisions=(*self._round.revisions, revision))
        if not revision.kept:
            return best
        self._describe(proposal)
        whole = gate.compare(self.old.shown, edit.shown, so_far.saved_calls + step.saved_calls)
        self._round = replace(self._round, screening=whole)
        return edit

    def _judge(self, edit: _Edit) -> Standing:
        bench, old, tree, phase = self.bench, self.old, edit.proposal.tree, self._phase(edit.revision)
        screening = self._round.screening
        assert screening is not None
        gate.require_promise(screening, old.shown, edit.shown)
        replays = bench.replay(f"{phase}-deciding", tree, old.deciding, live=False)
        touched = {run.task for run, replayed in zip(old.deciding, replays, strict=True) if replayed.touched}
        gate.require_reach(screening, old, touched, self._level)

        self._enter("tests")
        self.workspace.require_tests(tree, bench.env)

        self._enter("gate")
        tasks = [task for task in self.tasks.deciding if task.id in touched]
        found, deciding = gate.look(bench, phase, old, tree, tasks, screening, self.options.trials, self._level)
        spared = sum({run.task: run.calls for run in old.deciding if run.task not in touched}.values())
        saved = screening.saved_calls + 2 * max(1, len(found.treated) // len(tasks)) * spared
        screening = replace(screening, saved_calls=saved)
        self._round = replace(self._round, screening=screening, gate=found, reason=gate.evidence_of(found))
        if not gate.passes(found):
            raise RejectedError(f"it is not shown to help: {self._round.reason}")
        return Standing(tree, edit.shown, deciding)

    def _proposal(self, start: _Edit, revision: int) -> Proposal:
        key = f"proposal/{self._round.round}{f'/{revision}' if revision else ''}"
        return self.ledger.once(key, Proposal, lambda: self._ask(start, revision))

    def _ask(self, start: _Edit, revision: int) -> Proposal:
        tree, deciding, first = start.proposal.tree, len(self.tasks.deciding), self._round.brief
        self.bench.require_budget()
        self._say(f"writing the brief{f' for revision {revision}' if revision else ''}")
        with self.workspace.draft(tree) as draft:

            def evidence() -> Evidence:
                model = self.proposer.model if isinstance(self.proposer, AnalystProposer) else None
                options, folder = self.options, self.ledger.folder / "evidence"
                if not revision:
                    return gather(self.old, self.bench, options, draft.folder, folder, model)
                version, verified = Standing(tree, start.shown, ()), self.ledger.get(_evidence(self.old.tree), Evidence)
                found = gather(version, self.bench, replace(options, repairs=0), draft.folder, folder, model)
                return replace(found, hints=verified.hints if verified else ())

            brief = Brief(
                target=self.options.target,
                evidence=evidence() if revision else self.ledger.once(_evidence(tree), Evidence, evidence),
                accepted=tuple(each for each in self.earlier if each.commit),
                rejected=tuple(each for each in self.earlier if not each.commit),
                revising=self._round if revision else None,
                gains_needed=gate.gains_needed(deciding, self._level) or deciding,
                deciding=deciding,
                protect=self.options.protect,
                file=first.with_stem(f"{first.stem}-{revision}") if revision else first,
                bundles=tuple(run.bundle for run in self.old.shown if run.bundle),
            )
            write_whole(brief.file, brief.text)
            self._say("waiting for the proposer")
            try:
                author, title = propose(self.proposer, brief, draft.folder, self.bench.budget)
                return Proposal(self.workspace.take(draft), title, author=author)
            except RejectedError as error:
                return Proposal(tree, failure=str(error))

    def _screen(self, start: _Edit, proposal: Proposal, revision: int) -> tuple[Screening, _Edit]:
        screening, shown = gate.screen(self.bench, self._phase(revision), start.shown, proposal.tree)
        return screening, _Edit(proposal, shown, revision)

    def _require_honesty(self, edit: _Edit) -> None:
        gate.require_true_passes(self.old.shown, edit.shown)
        gate.require_single_answers(self.old.shown, edit.shown, (*self.tasks.shown, *self.tasks.deciding))

    def _require_new(self) -> None:
        if twin := next((each for each in self.earlier if each.diff == self._round.diff), None):
            raise RejectedError(f"it is the edit of round {twin.round} again")

    def _describe(self, proposal: Proposal) -> None:
        store, trees = self.workspace.store, (self.old.tree, proposal.tree)
        files = tuple(store.changed(*trees))
        title = title_of(proposal.title or "") or title_of(f"Edit {', '.join(files)}" if files else "No edit")
        self._round = replace(self._round, title=title, diff=store.diff(*trees), files=files)

    def _phase(self, revision: int) -> str:
        return f"round-{self._round.round}{f'-revision-{revision}' if revision else ''}"

    def _enter(self, stage: Stage) -> None:
        self._round = replace(self._round, stage=stage)
        self._say(stage)

    def _say(self, doing: str) -> None:
        self.on_stage(f"Round {self._round.round}: {doing}")

    @contextlib.contextmanager
    def _blaming_the_edit(self) -> Iterator[None]:
        try:
            yield
        except CannotRunError as error:
            raise RejectedError(f"it does not run: {error}") from None
        except OutageError as error:
            # An edit can cause one, as by naming a model that does not exist. If the server is down, this raises too.
            phase = f"outage-{len(self.ledger.all('run/outage', object))}"
            self.bench.fresh(phase, self.old.tree, self.tasks.shown[:1], [0])
            if self._round.stage == "gate":
                raise
            raise RejectedError(f"with the edit, and not without it, {error}") from None


def _evidence(tree: str) -> str:
    return f"evidence/{tree}"
