"""One round: an edit is proposed, revised on the shown runs, tested and put to the gate."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from symrepl._base.files import write_whole
from symrepl._base.text import one_line
from symrepl._patcher import gate
from symrepl._patcher.bench import Bench, CannotRunError, OutageError, Run
from symrepl._patcher.brief import Brief, Evidence, gather
from symrepl._patcher.gate import Standing
from symrepl._patcher.proposers import AnalystProposer, Proposer, propose, revisions_of, title_of
from symrepl._patcher.results import Options, RejectedError, Revision, Round, Screening, Stage
from symrepl._patcher.split import Split
from symrepl._patcher.summary import commit_message
from symrepl._patcher.workspace import Workspace
from symrepl._store.runs import load
from symrepl._trials.ledger import Ledger


@dataclass(frozen=True)
class Proposal:
    """The tree that a proposer made, or why it made none."""

    tree: str
    title: str | None = None
    failure: str | None = None
    author: str | None = None


@dataclass(frozen=True)
class Played:
    """A round, with the version that stands after it."""

    round: Round
    standing: Standing


@dataclass(frozen=True, kw_only=True)
class _Edit:
    """A version of the round's edit, with the shown runs as they are under it."""

    parts: tuple[Proposal, ...]
    """The first edit, and each revision that was kept."""
    shown: tuple[Run, ...]
    screening: Screening
    """Against the program without any edit."""
    revision: int = 0

    @property
    def tree(self) -> str:
        return self.parts[-1].tree

    @property
    def title(self) -> str | None:
        return next((each.title for each in reversed(self.parts) if each.title), None)


@dataclass(frozen=True)
class _Revised:
    """A revision, with the best version after it."""

    revision: Revision
    best: _Edit


@dataclass(kw_only=True)
class RoundRunner:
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

    def run(self) -> Played:
        try:
            first = self._first_edit()
            best = self._best_revision(first)
            with self._blaming_the_edit():
                new = self._judge(best, gate.witness(first.screening, best.screening))
        except RejectedError as error:
            return Played(replace(self._round, reason=str(error).rstrip(".")), self.old)
        authors = [each.author or self.proposer.name for each in best.parts]
        titles = [title_of(each.title) for each in best.parts if each.title]
        message = commit_message(self._round, authors, titles, self.workspace.test_command)
        return Played(replace(self._round, commit=self.workspace.store.commit(new.tree, self.head, message)), new)

    def _first_edit(self) -> _Edit:
        proposal = self.ledger.once(f"proposal/{self._round.round}", Proposal, self._ask)
        self._describe(proposal.tree, proposal.title)
        self._round = replace(self._round, first_title=self._round.title)
        if proposal.failure or not self._round.files:
            raise RejectedError(proposal.failure or "the proposer changed nothing")
        self._require_new(proposal.tree)
        self._enter("guards")
        self.workspace.guard(self.old.tree, proposal.tree)
        self._keep_for_briefs(proposal.tree)
        self._enter("screening")
        with self._blaming_the_edit():
            screening, shown = gate.screen(self.bench, self._phase(0), self.old.shown, proposal.tree)
        self._round = replace(self._round, screening=screening)
        self._require_honesty(shown)
        return _Edit(parts=(proposal,), shown=shown, screening=screening)

    def _best_revision(self, best: _Edit) -> _Edit:
        """The proposer sees its edit run, and goes on from the best version so far. That spends no look at the gate."""
        seen = {best.tree}
        for number in itertools.count(1):
            key = f"{self._round.round}/{number}"
            if self.ledger.get(f"revision/{key}", _Revised) is None and not self._may_revise(best, number):
                break
            proposal = self.ledger.once(f"proposal/{key}", Proposal, functools.partial(self._ask, best, number))
            if proposal.tree == self.old.tree:
                raise RejectedError(f"the proposer took it back, as {gate.effect_of(best.screening)}")
            if proposal.tree in seen and not proposal.failure:
                break
            seen.add(proposal.tree)
            revised = self.ledger.once(
                f"revision/{key}", _Revised, functools.partial(self._try, best, proposal, number)
            )
            best, revisions = revised.best, (*self._round.revisions, revised.revision)
            self._round = replace(self._round, screening=best.screening, revisions=revisions)
            if revised.revision.kept:
                self._describe(best.tree, best.title)
                self._keep_for_briefs(best.tree)
            self.bench.keep_only(self.old.tree, best.tree)
            if proposal.failure:
                break
        return best

    def _may_revise(self, best: _Edit, number: int) -> bool:
        """Not once an earlier command has begun this version's look at the gate."""
        is_wanting = best.screening.broken > 0 or any(run.surely_failed for run in best.shown)
        is_judged = self.ledger.all(f"run/{self._phase(best.revision)}-treated/", object)
        return number <= revisions_of(self.proposer, self.options.revisions) and is_wanting and not is_judged

    def _try(self, best: _Edit, proposal: Proposal, number: int) -> _Revised:
        """Whatever would reject a revision drops it alone."""
        tree, phase, diff = proposal.tree, self._phase(number), ""
        try:
            if proposal.failure:
                raise RejectedError(proposal.failure)
            self._say(f"screening revision {number}")
            self._require_new(tree)
            self.workspace.guard(self.old.tree, tree)
            diff = self.workspace.masked_diff(best.tree, tree)
            self.workspace.require_tests(tree, self.bench.env)
            with self._blaming_the_edit():
                step, shown = gate.screen(self.bench, phase, best.shown, tree)
                shown = gate.unless_untouched(self.bench, phase, self.old.shown, shown, tree)
            self._require_honesty(shown)
        except RejectedError as error:
            return _Revised(Revision(diff=diff, reason=str(error).rstrip(".")), best)
        whole = gate.compare(self.old.shown, shown, best.screening.saved_calls + step.saved_calls)
        is_kept = whole.mended - whole.broken > best.screening.mended - best.screening.broken
        revision = Revision(diff=diff, kept=is_kept, reason=_outcome(best, whole, shown))
        edit = _Edit(parts=(*best.parts, proposal), shown=shown, screening=whole, revision=number)
        return _Revised(revision, edit if is_kept else best)

    def _judge(self, edit: _Edit, witness: Screening) -> Standing:
        bench, old, tree, phase = self.bench, self.old, edit.tree, self._phase(edit.revision)
        gate.require_promise(edit.screening, old.shown, edit.shown)
        replays = bench.replay(f"{phase}-deciding", tree, old.deciding, live=False)
        touched = {run.task for run, replayed in zip(old.deciding, replays, strict=True) if replayed.touched}
        gate.require_reach(witness, old, touched, self._level)

        if not edit.revision and self.workspace.test_command:
            self._enter("tests")
            self.workspace.require_tests(tree, bench.env)

        self._enter("gate")
        tasks = [task for task in self.tasks.deciding if task.id in touched]
        found, deciding = gate.look(bench, phase, old, tree, tasks, witness, self.options.trials, self._level)
        spared = sum({run.task: run.calls for run in old.deciding if run.task not in touched}.values())
        saved = edit.screening.saved_calls + 2 * max(1, len(found.treated) // len(tasks)) * spared
        screening = replace(edit.screening, saved_calls=saved)
        self._round = replace(self._round, screening=screening, gate=found, reason=gate.evidence_of(found))
        if not gate.passes(found):
            raise RejectedError(f"it is not shown to help: {self._round.reason}")
        return Standing(tree, edit.shown, deciding)

    def _ask(self, edit: _Edit | None = None, revision: int = 0) -> Proposal:
        """For a first edit, or for a revision of `edit`."""
        tree, file = (edit or self.old).tree, self._round.brief
        self.bench.require_budget()
        self._say(f"writing the brief for revision {revision}" if edit else "writing the brief")
        with self.workspace.draft(tree) as draft:
            brief = Brief(
                target=self.options.target,
                evidence=self._evidence(edit, draft.folder),
                accepted=tuple(each for each in self.earlier if each.commit),
                rejected=tuple(self._for_briefs(each) for each in self.earlier if not each.commit),
                revising=self._for_briefs(self._round) if edit else None,
                deciding=len(self.tasks.deciding),
                protect=self.options.protect,
                file=file.with_stem(f"{file.stem}-{revision}") if edit else file,
                bundles=tuple(run.bundle for run in self.old.shown if run.bundle),
            )
            write_whole(brief.file, brief.text)
            self._say("waiting for the proposer")
            try:
                author, title = propose(self.proposer, brief, draft.folder, self.bench.budget)
                return Proposal(self.workspace.take(draft), title, author=author)
            except RejectedError as error:
                return Proposal(tree, failure=str(error))

    def _evidence(self, edit: _Edit | None, checkout: Path) -> Evidence:
        """Hints are searched for once, on the program without the edit."""
        model = self.proposer.model if isinstance(self.proposer, AnalystProposer) else None
        old, bench, options, folder = self.old, self.bench, self.options, self.ledger.folder / "evidence"
        found = self.ledger.once(
            f"evidence/{old.tree}", Evidence, lambda: gather(old, bench, options, checkout, folder, model)
        )
        if edit is None:
            return found
        version, broken = Standing(edit.tree, edit.shown, ()), gate.broken_runs(old.shown, edit.shown)
        under_edit = gather(version, bench, replace(options, repairs=0), checkout, folder, model, broken)
        return replace(under_edit, hints=found.hints)

    def _keep_for_briefs(self, tree: str) -> None:
        self.ledger.put(f"masked-diff/{self._round.round}", self.workspace.masked_diff(self.old.tree, tree))

    def _for_briefs(self, played: Round) -> Round:
        """The lines around an edit may be the check's."""
        return replace(played, diff=self.ledger.get(f"masked-diff/{played.round}", str) or "")

    def _require_honesty(self, shown: Sequence[Run]) -> None:
        gate.require_true_passes(self.old.shown, shown)
        gate.require_single_answers(self.old.shown, shown, (*self.tasks.shown, *self.tasks.deciding))
        if self._answers_in(shown) - self._answers_in_sight:
            raise RejectedError("its runs hold the answers of other tasks, so it reads a file that is withheld")

    @functools.cached_property
    def _answers_in_sight(self) -> set[str]:
        """The tasks whose answers a shown run may hold without any edit."""
        return self._answers_in(self.old.shown) | {task.id for task in self.tasks.shown}

    def _answers_in(self, runs: Sequence[Run]) -> set[str]:
        steps = (step for run in runs if run.bundle for step in load(run.bundle).steps)
        texts = (text for step in steps for text in (step.text, *map(str, step.new_messages)))
        return {task for text in texts for task in self.workspace.answers.given_away_by(text)}

    def _require_new(self, tree: str) -> None:
        diff = self.workspace.store.diff(self.old.tree, tree)
        if twin := next((each for each in self.earlier if each.diff == diff), None):
            raise RejectedError(f"it is the edit of round {twin.round} again")

    def _describe(self, tree: str, title: str | None) -> None:
        store = self.workspace.store
        files = tuple(store.changed(self.old.tree, tree))
        title = title_of(title or "") or title_of(f"Edit {', '.join(files)}" if files else "No edit")
        self._round = replace(self._round, title=title, diff=store.diff(self.old.tree, tree), files=files)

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


def _outcome(best: _Edit, whole: Screening, shown: Sequence[Run]) -> str:
    """With an exception that the revision brings, or its proposer would take a slip for a wrong idea."""
    now, before = (f"mends {each.mended} and breaks {each.broken}" for each in (whole, best.screening))
    old, new = ({load(run.bundle).error or "" for run in runs if run.bundle} for runs in (best.shown, shown))
    raised = "".join(f"; a run now raises {one_line(error)}" for error in sorted(new - old - {""})[:1])
    return f"with it the edit {now} of the {whole.runs} shown runs, and without it {before}{raised}"
