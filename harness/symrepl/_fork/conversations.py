"""Forking a conversation: one turn from its anchor, then each later turn live, on the history that the fork made.

A later turn runs against a copy of its bundle in which the new answers stand where the old ones did. So the history
reaches the program as it did when recorded: in an argument, or from the tool that read it.
"""

import contextlib
import json
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from symrepl._analyst import NoAnswerError
from symrepl._base.errors import SymreplError
from symrepl._bundle.copying import write_copy
from symrepl._bundle.reader import Bundle, read_bundle
from symrepl._bundle.tracing import to_trace
from symrepl._engine.plan import Cost, Plan
from symrepl._fork.code import Code, Workers
from symrepl._fork.fork import Fork, Intervention, Trial, check_anchor, trial_of
from symrepl._fork.history import answer_of, answers_of, has_any, memories_in, new_answers, with_changes
from symrepl._fork.limits import Limits
from symrepl._fork.users import Exchange, User, Voice
from symrepl._providers import WIRES
from symrepl._store.runs import arguments_of
from symrepl._trace.conversations import WORST_FIRST, Conversation, exchanges, opening, texts_in

_NO_WORDS = "the simulated user gave no usable message within the budget"


@dataclass(frozen=True, kw_only=True)
class ForkedTurn(Trial):
    turn: int
    user: str
    user_from: Voice


@dataclass(frozen=True, kw_only=True)
class ConversationTrial(Trial):
    """Its counts are of all turns; its result and bundle are the last one's."""

    turns: tuple[ForkedTurn, ...]


@dataclass(frozen=True, kw_only=True)
class ConversationFork(Fork):
    trials: tuple[ConversationTrial, ...]
    user_from: Voice
    notes: tuple[str, ...]


def locate(conversation: Conversation, step: int) -> tuple[int, Bundle, int]:
    """The turn that a step of the conversation is in, its bundle, and the step's number there."""
    last = conversation.turns[-1]
    if not 0 <= step < (steps := last.first_step + len(last.trace.steps)):
        raise SymreplError(
            f"The conversation {conversation.id} has no step {step}: it has {steps}, counted from 0. "
            "`symrepl show --conversation` lists them."
        )
    turn = conversation.turns[at := conversation.turn_at(step)]
    return at, read_bundle(Path(turn.trace.source)), step - turn.first_step


def fork_conversation(
    conversation: Conversation,
    intervention: Intervention,
    user: User,
    trials: int,
    limits: Limits,
    code: Code,
    edit: str | None = None,
    on_trial: Callable[[Trial], None] = lambda trial: None,
) -> ConversationFork:
    start, bundle, step = locate(conversation, intervention.step)
    check_anchor(bundle, replace(intervention, step=step))
    _check_later_turns(conversation, start, user)
    done: list[ConversationTrial] = []
    with code.ready(bundle, warm=True) as (pool, base), tempfile.TemporaryDirectory(prefix="symrepl-") as scratch:
        talk = _Talk(conversation, user, limits, pool, base, Path(scratch))
        plan = replace(base, anchor=step, hint=intervention.hint, output=intervention.output, edit=edit)
        while len(done) < trials and not talk.over_budget and not any(trial.divergence for trial in done):
            done.append(_as_one(tuple(talk.turns(start, plan)), conversation.turns[start].first_step))
            on_trial(done[-1])
    return ConversationFork(
        id=conversation.id,
        source=bundle.path,
        at=intervention.step,
        trials=tuple(done),
        cost=talk.spent,
        user_from=user.voice,
        notes=(*conversation.notes, *talk.notes),
    )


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


class _Talk:
    """The trials of one conversation, under one budget."""

    def __init__(
        self, conversation: Conversation, user: User, limits: Limits, pool: Workers, base: Plan, scratch: Path
    ) -> None:
        self._turns = conversation.turns
        self._bundles = [read_bundle(Path(turn.trace.source)) for turn in self._turns]
        self._user, self._limits, self._pool, self._base, self._scratch = user, limits, pool, base, scratch
        found = (memories_in(bundle, *self._earlier(at)) for at, bundle in enumerate(self._bundles))
        self._memories = tuple(dict.fromkeys(name for names in found for name in names))
        self.spent = Cost()
        self.over_budget = False
        self.notes: dict[str, None] = {}

    def turns(self, start: int, plan: Plan) -> Iterator[ForkedTurn]:
        recorded = [Exchange(turn.user, answer_of(turn.trace)) for turn in self._turns]
        so_far, changes = recorded[:start], dict[str, str]()
        for at in range(start, len(self._turns)):
            turn, bundle, said = self._turns[at], self._bundles[at], self._turns[at].user
            voice: Voice = "record" if at == start else self._user.voice
            if at > start:
                left = self._limits.budget - self.spent
                try:
                    words, cost = self._user.next_words(recorded, so_far, at - start - 1, left)
                except NoAnswerError:  # The trials so far are paid for, and are still reported.
                    self.over_budget = True
                    yield ForkedTurn(
                        turn=at, user="", user_from=voice, bundle=None, problem=_NO_WORDS, problem_kind="over-budget"
                    )
                    return
                self.spent += cost
                if words is None:
                    return
                said = words
                self._change_words(at, said, changes)
                bundle = with_changes(bundle, changes, self._memories, voice)
                plan = replace(self._base, anchor=0 if bundle.steps else None, live_on_divergence=True)
            ran = self._run(at, bundle, plan)
            yield ForkedTurn(turn=at, user=said, user_from=voice, **vars(ran))
            if ran.outcome == "incomplete" or ran.error is not None or ran.divergence is not None:
                return
            # A turn without a step that did what it had done writes no bundle.
            now = to_trace(read_bundle(ran.bundle)) if ran.bundle else turn.trace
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
            self.notes[f"The user said {turn.user!r} twice, and the history has the new words in both places."] = None
        changes[turn.user] = words

    def _run(self, at: int, bundle: Bundle, plan: Plan) -> Trial:
        plan = replace(plan, memories=self._memories, history=self._history(at, bundle))
        with self._on_disk(at, bundle) as path:
            (report,) = self._pool.map([(bundle, self._limits.job(path, plan, self._limits.budget - self.spent))])
        self.spent += report.rerun.cost
        self.over_budget |= report.over_budget
        trial = trial_of(report)
        return replace(trial, divergence=None) if plan.live_on_divergence else trial

    def _history(self, at: int, bundle: Bundle) -> str | None:
        """For a program that read its history unseen: the messages that its request should now hold."""
        original, earlier = self._bundles[at], self._earlier(at)
        answers = [text for turn in self._turns[:at] for text in answers_of(turn.trace)]
        if has_any(arguments_of(original), answers) or any(memories_in(original, *earlier)):
            return None
        for call, changed in zip(original.steps, bundle.steps, strict=True):
            wire = WIRES.get(call.begin.request.name) if call.begin.request.kind == "model" else None
            if wire and call.request.body.get("previous_response_id"):
                self.notes["The provider holds this history, so later turns saw the recorded answers."] = None
            elif wire and has_any(items := call.request.body.get(wire.conversation_key), answers):
                self.notes[
                    "The program reads its history outside any tool, so symrepl put the fork's history into its "
                    "requests, and their bundles do not show that. Read the history in a @symrepl.tool."
                ] = None
                return json.dumps(changed.request.body[wire.conversation_key]) if isinstance(items, list) else None
        return None

    @contextlib.contextmanager
    def _on_disk(self, at: int, bundle: Bundle) -> Iterator[Path]:
        if bundle is self._bundles[at]:
            yield bundle.path
            return
        write_copy(bundle, path := self._scratch / bundle.path.name)
        yield path
        path.unlink()


def _as_one(turns: tuple[ForkedTurn, ...], steps_before: int) -> ConversationTrial:
    last = turns[-1]
    troubled = next((turn for turn in reversed(turns) if turn.problem), last)
    return ConversationTrial(
        outcome=min((turn.outcome for turn in turns), key=WORST_FIRST.index),
        result=last.result,
        error=last.error,
        replayed=steps_before + sum(turn.replayed for turn in turns),
        live=sum(turn.live for turn in turns),
        divergence=last.divergence,
        excused=tuple(dict.fromkeys(excuse for turn in turns for excuse in turn.excused)),
        held_back=tuple(dict.fromkeys(held for turn in turns for held in turn.held_back)),
        simulated=any(turn.simulated or turn.user_from == "simulated" for turn in turns),
        cost=sum((turn.cost for turn in turns), Cost()),
        problem=troubled.problem,
        problem_kind=troubled.problem_kind,
        opinion=last.opinion,
        bundle=last.bundle,
        timed_out=last.timed_out,
        turns=turns,
    )
