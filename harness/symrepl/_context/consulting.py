"""Asking an analyst about one conversation. Code checks each turn, quote and path that it cites."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from symrepl._analyst import Analyst, Answer, Listener, Model, Prompt, Shape, UnusableError
from symrepl._analyst.prompts import Templates, fenced
from symrepl._context.causes import Fault
from symrepl._context.signals import Kind, Signal
from symrepl._engine.plan import Cost
from symrepl._engine.record.decorators import tool
from symrepl._project.sources.words import words_of

LOOKS = 5
_templates = Templates(__package__)


@dataclass(frozen=True)
class Transcript:
    roles: tuple[str, ...]
    texts: tuple[str, ...]
    tools: str
    objections: tuple[int, ...]
    """The turns that the rules have escalated."""


@dataclass(frozen=True)
class Shelf:
    """The analyst's only way to the sources."""

    read: Callable[[str], str | None]
    search: Callable[[str], str]


@dataclass(frozen=True, kw_only=True)
class Opinion:
    objection: int
    turn: int
    fault: Fault | None
    expected: str
    got: str
    path: str
    quote: str


@dataclass(frozen=True)
class Consultation:
    signals: tuple[Signal, ...]
    opinion: Opinion | None


class Sign(Shape):
    kind: Kind
    turn: int
    confidence: float
    quote: str


class Signs(Shape):
    signs: list[Sign]


class Hypothesis(Shape):
    expected: str
    got: str
    turn: int
    quote: str
    fault: Fault | Literal["NONE"]


class Move(Shape):
    action: Literal["search", "read", "conclude"]
    path: str
    text: str
    fault: Fault | Literal["NONE"]


def consult(
    transcript: Transcript,
    model: Model,
    budget: Cost,
    earlier: Mapping[str, Answer],
    shelf: Shelf | None = None,
    listener: Listener | None = None,
) -> Consultation:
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
        signals = analyst.ask(prompt, Signs, lambda signs: _checked_signs(signs, transcript))
        objections = [*transcript.objections, *(signal.turn for signal in signals if signal.escalates)]
        if not objections:
            return Consultation(signals, None)
        opinion = _opinion(analyst, opening, transcript, min(objections), Shelf(read_source, search_sources))
        return Consultation(signals, opinion)


def _opinion(analyst: Analyst, opening: Prompt, transcript: Transcript, objection: int, shelf: Shelf) -> Opinion:
    answers = [at for at in range(objection) if transcript.roles[at] == "assistant"]
    answer = answers[-1] if answers and transcript.roles[objection] == "user" else objection
    prompt = Prompt(
        opening.instructions, opening.material, (_templates.render("attribute", objection=objection, answer=answer),)
    )
    guess = analyst.ask(prompt, Hypothesis, lambda reply: _checked_hypothesis(reply, transcript, objection))
    said, found = guess.model_dump_json(), ""
    move = Move(action="conclude", path="", text="", fault=guess.fault)
    for left in range(LOOKS, -1, -1) if guess.fault != "NONE" else ():
        prompt = prompt.then(said, _templates.render("check", found=found, left=left))
        move = analyst.ask(prompt, Move, lambda reply, left=left: _checked_move(reply, left, shelf))  # type: ignore[misc]
        if move.action == "conclude":
            break
        seen = shelf.search(move.text) if move.action == "search" else shelf.read(move.path)
        shown = _cut(seen or "Nothing was found.", (analyst.room - prompt.size) // (left + 1) - 900)
        said, found = move.model_dump_json(), fenced("note", shown)
    return Opinion(
        objection=objection,
        turn=guess.turn,
        fault=None if move.fault == "NONE" else move.fault,
        expected=guess.expected.strip(),
        got=guess.got.strip(),
        path=move.path,
        quote=move.text,
    )


def _shown(transcript: Transcript, room: int) -> tuple[str, ...]:
    """Long turns are shortened alike."""
    each = room
    while (
        each > 40 and sum(min(len(text.encode()), each) + 40 for text in (*transcript.texts, transcript.tools)) > room
    ):
        each = each * 3 // 4
    turns = zip(transcript.roles, transcript.texts, strict=True)
    tools = [fenced("note", _cut(transcript.tools, each), about="tools")] if transcript.tools else []
    return (*tools, *(fenced("step", _cut(text, each), n=at, role=role) for at, (role, text) in enumerate(turns)))


def _cut(text: str, size: int) -> str:
    return text.encode(errors="replace")[: max(size, 40)].decode(errors="ignore")


def _quotes(quote: str, texts: Sequence[str]) -> bool:
    words = " ".join(words_of(quote))
    return bool(words) and any(f" {words} " in f" {' '.join(words_of(text))} " for text in texts)


def _checked_signs(reply: Signs, transcript: Transcript) -> tuple[Signal, ...]:
    signs = [sign for sign in reply.signs if sign.kind != "tool-error"]  # Those are facts, which the rules have.
    for sign in signs:
        answered = "assistant" in transcript.roles[: max(sign.turn, 0)]
        if not (answered and sign.turn < len(transcript.roles) and transcript.roles[sign.turn] == "user"):
            raise UnusableError(f"turn {sign.turn} is not a user's reply")
        if not _quotes(sign.quote, [transcript.texts[sign.turn]]):
            raise UnusableError(f"turn {sign.turn} does not say {json.dumps(sign.quote[:80])}")
    return tuple(Signal(sign.kind, sign.turn, min(max(sign.confidence, 0), 1), sign.quote) for sign in signs)


def _checked_hypothesis(reply: Hypothesis, transcript: Transcript, objection: int) -> Hypothesis:
    if reply.fault == "NONE":
        return reply
    if not 0 <= reply.turn <= objection:
        raise UnusableError(f"`turn` must be from 0 to {objection}")
    if words_of(transcript.texts[reply.turn]) and not _quotes(reply.quote, [transcript.texts[reply.turn]]):
        raise UnusableError(f"turn {reply.turn} does not say {json.dumps(reply.quote[:80])}")
    if reply.expected.strip() and not _quotes(reply.expected, transcript.texts[objection:]):
        raise UnusableError("`expected` is not copied from the objection or a later turn")
    return reply


def _checked_move(move: Move, left: int, shelf: Shelf) -> Move:
    if move.action != "conclude":
        if not left:
            raise UnusableError("no look is left, so `action` must be conclude")
        return move
    if move.path or move.fault not in ("NONE", "KB_CONTENT_GAP", "SYSTEM_PROMPT_GAP"):
        text = shelf.read(move.path)
        if text is None:
            raise UnusableError(f"the sources have no file {json.dumps(move.path[:80])}")
        if not _quotes(move.text, [text]):
            raise UnusableError(f"that file does not say {json.dumps(move.text[:80])}")
    return move
