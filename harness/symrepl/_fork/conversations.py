"""Forking a conversation: one turn from its anchor, then each later turn live, on the history that the fork made.

A later turn runs against a copy of its bundle in which the new answers stand where the old ones did. So the history
reaches the program as it did when recorded: in an argument, or from the tool that read it.
"""

import contextlib
import json
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path

from symrepl._analyst import NoAnswerError
from symrepl._base.errors import SymreplError
from symrepl._bundle.reader import Bundle, read_bundle, write_copy
from symrepl._bundle.records import State
from symrepl._bundle.tracing import to_trace
from symrepl._engine.interventions import Intervention
from symrepl._engine.plan import Cost, Plan
from symrepl._fork.arms import Budget, Trial, run_trials, trial_of
from symrepl._fork.code import Workers
from symrepl._fork.fork import Fork, ForkOptions, forks_folder
from symrepl._fork.history import answer_of, answers_of, has_any, memories_in, new_answers, with_changes
from symrepl._fork.limits import Limits
from symrepl._fork.users import Exchange, User, Voice
from symrepl._providers import provider_named
from symrepl._store.runs import arguments_of
from symrepl._trace.conversations import WORST_FIRST, Conversation, exchanges, opening, texts_in

_NO_WORDS = Trial(
    bundle=None, problem="the simulated user gave no usable message within the budget", problem_kind="over-budget"
)


@dataclass(frozen=True, kw_only=True)
class ForkedTurn(Trial):
    """One turn of a trial, with what the user said."""

    turn: int
    user: str
    user_from: Voice


@dataclass(frozen=True, kw_only=True)
class ConversationTrial(Trial):
    """A trial of several turns. Its counts are of all; its result and bundle are the last one's."""

    turns: tuple[ForkedTurn, ...]


@dataclass(frozen=True, kw_only=True)
class ConversationFork(Fork):
    """A fork that runs on through the later turns."""

    trials: tuple[ConversationTrial, ...]
    user_from: Voice
    notes: tuple[str, ...]


def _check_later_turns(conversation: Conversation, start: int, user: User) -> None:
    later = conversation.turns[start + 1 :]
    if any(turn.lost_before for turn in later):
        lost = replace(conversation, turns=later).notes[0]
        raise SymreplError(f"{lost} No fork can run on through it: fork at a later step, or leave --conversation out.")
    if user.voice != "record" and not later:
        raise SymreplError(
            "The anchor is in the last turn, so the user has nothing left to say. Fork at an earlier one."
        )
    if len(user.script) > len(later):
        raise SymreplError(
            f"The script has {len(user.script)} turns, and the record only {len(later)} after the anchor. Each takes "
            "the place of a recorded one: shorten the script, or fork at an earlier step."
        )


class Talk:
    """A conversation with an anchor in one of its turns, and who speaks for the user after that."""

    def __init__(self, conversation: Conversation, at: int, user: str | Sequence[str], analyst: str | None) -> None:
        turns = conversation.turns
        if not 0 <= at < (steps := turns[-1].first_step + len(turns[-1].trace.steps)):
            raise SymreplError(
                f"The conversation {conversation.id} has no step {at}: it has {steps}, counted from 0. "
                "`symrepl show --conversation` lists them."
            )
        self._conversation, self._turns, self._start = conversation, turns, conversation.turn_at(at)
        self._user = User.of(user, analyst, (turn.trace for turn in turns))
        _check_later_turns(conversation, self._start, self._user)
        self._bundles = [read_bundle(Path(turn.trace.source)) for turn in turns]
        found = (memories_in(bundle, *self._earlier(at)) for at, bundle in enumerate(self._bundles))
        self._memories = tuple(dict.fromkeys(name for names in found for name in names))
        self._notes = dict.fromkeys(conversation.notes)
        self.bundles = self._bundles[self._start :]
        self.step = at - turns[self._start].first_step
        """The anchor's number in its own bundle."""

    def fork(self, intervention: Intervention, options: ForkOptions) -> ConversationFork:
        budget, before = Budget(options.limits.budget), self._turns[self._start].first_step
        forks_folder()
        with options.code.ready(self.bundles[0], warm=True) as (pool, base):

            def trial(left: Cost) -> ConversationTrial:
                own = Budget(left)
                turns = tuple(self._go_on(intervention, pool, base, options.limits, own))
                return _as_one(turns, before, own.spent)

            done = run_trials([trial] * options.trials, budget, options.on_trial)
        return ConversationFork(
            id=self._conversation.id,
            source=self.bundles[0].path,
            at=before + intervention.step,
            trials=done,
            cost=budget.spent,
            user_from=self._user.voice,
            notes=tuple(self._notes),
        )

    def _go_on(
        self, intervention: Intervention, pool: Workers, base: Plan, limits: Limits, budget: Budget
    ) -> Iterator[ForkedTurn]:
        recorded = [Exchange(turn.user, answer_of(turn.trace)) for turn in self._turns]
        so_far, changes = recorded[: self._start], dict[str, str]()
        plan = replace(base, anchor=intervention.step, changes=intervention.texts, memories=self._memories)
        state: State | None = None
        lasting = {change.name: change.text for change in intervention.changes if change.lasts}
        for at, turn in list(enumerate(self._turns))[self._start :]:
            bundle, said = self._bundles[at], turn.user
            voice: Voice = "record" if at == self._start else self._user.voice
            if at > self._start:
                try:
                    words = self._user.next_words(recorded, so_far, at - self._start - 1, budget)
                except NoAnswerError:  # The trials so far are paid for, and are still reported.
                    yield ForkedTurn(turn=at, user="", user_from=voice, **vars(_NO_WORDS))
                    return
                if words is None:
                    return
                self._change_words(at, said := words, changes)
                bundle = with_changes(bundle, changes, self._memories, voice)
                plan = replace(plan, anchor=0 if bundle.steps else None, changes=lasting, live_on_divergence=True)
            if state and bundle.has_state:  # This turn goes on from the fork's own state, which its reads must see.
                bundle = replace(bundle, states=(state, *(each for each in bundle.states if each.final)))
                plan = replace(plan, rereads="all")
            with self._on_disk(at, bundle) as path:
                job = limits.job(path, replace(plan, history=self._history(at, bundle)), budget.left)
                (report,) = pool.map([(bundle, job)])
            ran = trial_of(report) if at == self._start else replace(trial_of(report), divergence=None)
            budget.spend(ran.cost)
            yield ForkedTurn(turn=at, user=said, user_from=voice, **vars(ran))
            if ran.outcome == "incomplete" or ran.error is not None or ran.divergence is not None:
                return
            # A turn without a step that did what it had done writes no bundle.
            fork = read_bundle(ran.bundle) if ran.bundle else None
            now = to_trace(fork) if fork else turn.trace
            if fork and fork.has_state and (state or ran.state_changes):
                state = State(tick=0, snapshots=fork.states[-1].snapshots)
            so_far.append(Exchange(said, answer_of(now)))
            changes |= new_answers(turn.trace, now)

    def _earlier(self, at: int) -> tuple[list[str], list[str]]:
        """The questions and answers that the turn may remember, also those of turns that are lost."""
        remembered = list(exchanges(opening(self._turns[at].trace)))
        return (
            [*(turn.user for turn in self._turns[:at]), *(question for question, _ in remembered)],
            [
                *(text for turn in self._turns[:at] for text in answers_of(turn.trace)),
                *(text for _, text in remembered),
            ],
        )

    def _change_words(self, at: int, words: str, changes: dict[str, str]) -> None:
        turn = self._turns[at]
        if words == turn.user:
            return
        if turn.user not in texts_in(arguments_of(self._bundles[at])):
            raise SymreplError(
                f"The user's words are not among the arguments of {turn.trace.id}, so only the recorded user can "
                "speak. Pass the message to the recorded function as an argument."
            )
        if any(earlier.user == turn.user for earlier in self._turns[:at]):
            self._notes[f"The user said {turn.user!r} twice, and the history has the new words in both places."] = None
        changes[turn.user] = words

    def _history(self, at: int, bundle: Bundle) -> str | None:
        """For a program that read its history unseen: the messages that its request should now hold."""
        original, earlier = self._bundles[at], self._earlier(at)
        answers = [text for turn in self._turns[:at] for text in answers_of(turn.trace)]
        if has_any(arguments_of(original), answers) or any(memories_in(original, *earlier)):
            return None
        for call, changed in zip(original.steps, bundle.steps, strict=True):
            provider = provider_named(call.request.name) if call.request.kind == "model" else None
            if provider and provider.keeps_history(call.request.body):
                self._notes["The provider holds this history, so later turns saw the recorded answers."] = None
            elif provider and has_any(items := call.request.body.get(provider.conversation_key), answers):
                self._notes[
                    "The program reads its history outside any tool, so symrepl put the fork's history into its "
                    "requests, and their bundles do not show that. Read the history in a @symrepl.tool."
                ] = None
                return json.dumps(changed.request.body[provider.conversation_key]) if isinstance(items, list) else None
        return None

    @contextlib.contextmanager
    def _on_disk(self, at: int, bundle: Bundle) -> Iterator[Path]:
        if bundle is self._bundles[at]:
            yield bundle.path
            return
        with tempfile.TemporaryDirectory(prefix="symrepl-") as scratch:
            write_copy(bundle, path := Path(scratch, bundle.path.name))
            yield path


def _as_one(turns: tuple[ForkedTurn, ...], steps_before: int, cost: Cost) -> ConversationTrial:
    last = Trial(**{field.name: getattr(turns[-1], field.name) for field in fields(Trial)})
    troubled = next((turn for turn in reversed(turns) if turn.problem), last)
    whole = replace(
        last,
        outcome=min((turn.outcome for turn in turns), key=WORST_FIRST.index),
        replayed=steps_before + sum(turn.replayed for turn in turns),
        live=sum(turn.live for turn in turns),
        excused=tuple(dict.fromkeys(excuse for turn in turns for excuse in turn.excused)),
        held_back=tuple(dict.fromkeys(held for turn in turns for held in turn.held_back)),
        simulated=any(turn.simulated or turn.user_from == "simulated" for turn in turns),
        cost=cost,
        problem=troubled.problem,
        problem_kind=troubled.problem_kind,
    )
    return ConversationTrial(**vars(whole), turns=turns)
