"""An analyst reads one conversation. Code checks each turn, quote and path that it cites."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

from symrepl._analyst import Analyst, Answer, Listener, Model, Prompt, Shape, UnusableError
from symrepl._analyst.prompts import Templates, fenced
from symrepl._base.text import abridge
from symrepl._context.report import Fault, Signal
from symrepl._context.values import values_in
from symrepl._context.words import quotes
from symrepl._engine.plan import Cost
from symrepl._engine.record.decorators import tool

LOOKS = 5
_MOST_COMPLAINTS = 3
_THRESHOLD = 0.7
_WEIGHTS = {"correction": 1.0, "repair": 0.8, "clarification": 0.8, "repetition": 0.8}
"""TRACE's (arXiv 2608.09153). Any other signal weighs 0.5, and so never makes a complaint by itself."""
_templates = Templates(__package__)


@dataclass(frozen=True)
class Transcript:
    """A conversation as the analyst is shown it."""

    roles: tuple[str, ...]
    texts: tuple[str, ...]
    tools: str
    objections: tuple[int, ...]
    """The tools' errors that code could not explain."""


@dataclass(frozen=True)
class Shelf:
    """The analyst's only way to the sources."""

    read: Callable[[str], str | None]
    search: Callable[[str], str]


@dataclass(frozen=True, kw_only=True)
class Opinion:
    """The analyst's reading of one complaint, with its quotes checked."""

    objection: int
    answer: int
    signals: tuple[Signal, ...]
    turn: int
    fault: Fault | None
    expected: str
    got: str
    path: str
    quote: str
    wording: str


class Sign(Shape):
    """A sign that a user is dissatisfied."""

    kind: Signal
    turn: int
    confidence: float
    quote: str


class Signs(Shape):
    """All such signs of a conversation."""

    signs: list[Sign]


class Hypothesis(Shape):
    """The gap between what was expected and what was given, and the turn that brought it in."""

    expected: str
    got: str
    turn: int
    quote: str
    fault: Fault | Literal["NONE"]


class Move(Shape):
    """A look at the sources, or the conclusion."""

    action: Literal["search", "read", "conclude"]
    path: str
    text: str
    fault: Fault | Literal["NONE"]
    wording: str


def consult(
    transcript: Transcript,
    model: Model,
    budget: Cost,
    earlier: Mapping[str, Answer],
    shelf: Shelf | None = None,
    listener: Listener | None = None,
) -> tuple[Opinion, ...]:
    """The entry of an analysis bundle. Each look at the sources is a step, so a replay needs no `shelf`."""

    @tool(effect="read")
    def read_source(path: str) -> str | None:
        return shelf.read(path) if shelf else None

    @tool(effect="read")
    def search_sources(text: str) -> str:
        return shelf.search(text) if shelf else ""

    with Analyst(model, budget, earlier, listener or Listener()) as analyst:
        opening = Prompt(_templates.render("instructions"), _shown(transcript, analyst.room // 2), ())
        prompt = Prompt(opening.instructions, opening.material, (_templates.render("detect"),))
        signs = analyst.ask(prompt, Signs, lambda reply: _checked_signs(reply, transcript))
        strong = {sign.turn for sign in signs if round(_WEIGHTS.get(sign.kind, 0.5) * sign.confidence, 6) >= _THRESHOLD}
        signals: dict[int, tuple[Signal, ...]] = {
            at: tuple(s.kind for s in signs if s.turn == at) for at in sorted(strong)
        }
        signals |= dict.fromkeys(transcript.objections[:1], ("tool-error",))
        on_record = Shelf(read_source, search_sources)
        return tuple(
            _opinion(analyst, opening, transcript, on_record, *each) for each in [*signals.items()][:_MOST_COMPLAINTS]
        )


def _opinion(
    analyst: Analyst, opening: Prompt, transcript: Transcript, shelf: Shelf, objection: int, signals: tuple[Signal, ...]
) -> Opinion:
    answers = [at for at in range(objection) if transcript.roles[at] == "assistant"]
    answer = answers[-1] if answers and transcript.roles[objection] == "user" else objection
    prompt = Prompt(
        opening.instructions, opening.material, (_templates.render("attribute", objection=objection, answer=answer),)
    )
    guess = analyst.ask(prompt, Hypothesis, lambda reply: _checked_hypothesis(reply, transcript, objection))
    said, found = guess.model_dump_json(), ""
    move = Move(action="conclude", path="", text="", fault=guess.fault, wording="")
    for left in range(LOOKS, -1, -1) if guess.fault != "NONE" else ():
        prompt = prompt.then(said, _templates.render("check", found=found, left=left))
        move = analyst.ask(prompt, Move, lambda reply, left=left: _checked_move(reply, left, shelf, transcript))  # type: ignore[misc]
        if move.action == "conclude":
            break
        seen = shelf.search(move.text) if move.action == "search" else shelf.read(move.path)
        shown = abridge(seen or "Nothing was found.", (analyst.room - prompt.size) // (left + 1) - 900)
        said, found = move.model_dump_json(), fenced("note", shown)
    return Opinion(
        objection=objection,
        answer=answer,
        signals=signals,
        turn=guess.turn,
        fault=None if move.fault == "NONE" else move.fault,
        expected=guess.expected.strip(),
        got=guess.got.strip(),
        path=move.path,
        quote=move.text,
        wording=" ".join(move.wording.split()),
    )


def _shown(transcript: Transcript, room: int) -> tuple[str, ...]:
    """Long turns are shortened alike."""
    each = room
    while (
        each > 40 and sum(min(len(text.encode()), each) + 40 for text in (*transcript.texts, transcript.tools)) > room
    ):
        each = each * 3 // 4
    turns = zip(transcript.roles, transcript.texts, strict=True)
    tools = [fenced("note", abridge(transcript.tools, each), about="tools")] if transcript.tools else []
    return (*tools, *(fenced("step", abridge(text, each), n=at, role=role) for at, (role, text) in enumerate(turns)))


def _checked_signs(reply: Signs, transcript: Transcript) -> list[Sign]:
    signs = [sign for sign in reply.signs if sign.kind != "tool-error"]  # Those are facts, which code has.
    for sign in signs:
        answered = "assistant" in transcript.roles[: max(sign.turn, 0)]
        if not (answered and sign.turn < len(transcript.roles) and transcript.roles[sign.turn] == "user"):
            raise UnusableError(f"turn {sign.turn} is not a user's reply")
        if not quotes(transcript.texts[sign.turn], sign.quote):
            raise UnusableError(f"turn {sign.turn} does not say {json.dumps(sign.quote[:80])}")
    return signs


def _checked_hypothesis(reply: Hypothesis, transcript: Transcript, objection: int) -> Hypothesis:
    if reply.fault == "NONE":
        return reply
    if not 0 <= reply.turn <= objection:
        raise UnusableError(f"`turn` must be from 0 to {objection}")
    if transcript.texts[reply.turn].strip() and not quotes(transcript.texts[reply.turn], reply.quote):
        raise UnusableError(f"turn {reply.turn} does not say {json.dumps(reply.quote[:80])}")
    if reply.expected.strip() and not any(quotes(text, reply.expected) for text in transcript.texts[objection:]):
        raise UnusableError("`expected` is not copied from the objection or a later turn")
    return reply


def _checked_move(move: Move, left: int, shelf: Shelf, transcript: Transcript) -> Move:
    if move.action != "conclude":
        if not left:
            raise UnusableError("no look is left, so `action` must be conclude")
        return move
    if move.path or move.fault not in ("NONE", "KB_CONTENT_GAP", "SYSTEM_PROMPT_GAP"):
        text = shelf.read(move.path)
        if text is None:
            raise UnusableError(f"the sources have no file {json.dumps(move.path[:80])}")
        if not quotes(text, move.text):
            raise UnusableError(f"that file does not say {json.dumps(move.text[:80])}")
    known = " ; ".join([*transcript.texts, move.text])
    for value in values_in(move.wording):
        if not value.is_loose and not value.stands_in(known):
            raise UnusableError(f"`wording` has {json.dumps(value.text)}, which neither the turns nor your quote have")
    return move
