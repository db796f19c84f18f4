"""Finding the sentence, among all that the agent was given, that a complaint contradicts."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

from symrepl._context.causes import Cause, Evidence, Fault, Swap
from symrepl._context.complaints import Complaint
from symrepl._context.conversations import Turn
from symrepl._context.language import CHANGE, IGNORANCE, STATES_A_RULE, sentence_spans, sentences_of, shared, terms_of
from symrepl._context.library import Library, Passage, closest
from symrepl._context.values import MEASURES, Value, mentions, values_in, words_value
from symrepl._project.sources.words import readable, unescaped, words_of
from symrepl._trace import as_text

MENDED = "The file has been mended since: it no longer says what the agent was given."
QUERIES = ("query", "q", "question", "topic", "keywords")
"""What a lookup's argument is commonly called."""
_MOST_SENTENCES = 600
_SHORT_ANSWER = 4
_REACH = 40
"""How many turns back the text at fault is looked for; system messages always count."""
_WORD = r"(?:(?:the|a|an|by|via|per|to|in|on|through|with) )?([a-z][\w-]+)"
_INTRODUCED = re.compile(r"(?:\b(?:to|uses?|using|is|now|via|with|by|in|on|called|through)|'s) (?:the )?$", re.I)
_PRONOUN = re.compile(r"\W*(?:no\W+)?(?:it|they)\b", re.I)
_THIS_NOT_THAT = re.compile(rf"\b([a-z][\w-]+)(?: now)?,? (?:and )?(?:not|instead of|rather than) {_WORD}", re.I)
_NOT_THAT_THIS = re.compile(rf"(?:\bnot|n't|\bfrom) {_WORD}(?: any ?more)?[,;.]? (?:but|it's|it is|to) {_WORD}", re.I)


@dataclass(frozen=True)
class Dispute:
    """A sentence as the agent saw it, and how well the complaint fits it."""

    turn: Turn
    sentence: str
    score: float
    swaps: tuple[Swap, ...]
    has_value: bool


class _Output(NamedTuple):
    text: str
    terms: frozenset[str]


@lru_cache(1024)
def seen_sentences(text: str) -> tuple[str, ...]:
    return tuple(readable(text[start:end]) for start, end in sentence_spans(unescaped(text)))


def stale_cause(complaint: Complaint, library: Library) -> tuple[Cause, Dispute] | None:
    """Of equal fits the earliest wins: a later step that has the same text only repeats it."""
    turns = complaint.conversation.turns[: complaint.answered]
    given = [
        turn
        for at, turn in enumerate(turns)
        if turn.role == "system" or (turn.role != "assistant" and not turn.failed and at >= len(turns) - _REACH)
        if turn.role != "user" or len(turn.text) > 300
    ]
    disputes = [each for turn in given for each in disputes_in(complaint, turn, seen_sentences(turn.text))]
    for dispute in sorted(disputes, key=lambda each: -each.score)[:5]:
        if passage := _origin(dispute, library):
            cause = Cause(complaint=complaint, turn=dispute.turn, passage=passage, swaps=dispute.swaps)
            fault = _fault(dispute.turn, passage, library)
            return replace(cause, fault=fault, settled=_settled(dispute, passage)), dispute
    return None


def disputes_in(complaint: Complaint, turn: Turn, sentences: Sequence[str]) -> Iterator[Dispute]:
    objection, asked = terms_of(complaint.text), terms_of(complaint.question)
    outputs, says_changed = _outputs(complaint), bool(CHANGE.search(complaint.text))
    states_a_limit = bool(STATES_A_RULE.search(complaint.text))
    knew = not (complaint.by_user and IGNORANCE.search(complaint.answer.text))
    by_pronoun = complaint.by_user and len(outputs) == 1 and bool(_PRONOUN.match(complaint.text))
    for sentence in sentences[:_MOST_SENTENCES]:
        terms = terms_of(sentence)
        named, used = len(terms & objection), max((shared(terms, each.terms) for each in outputs), default=0.0)
        # A value that the agent gave is this sentence's only where the two are about the same thing.
        echoes = [each.text for each in outputs if (len(terms & each.terms) > 1 or shared(each.terms, terms) >= 0.25)]
        if len(outputs) <= _SHORT_ANSWER and (terms & (asked | objection) - MEASURES or len(sentences) < 12):
            echoes = [each.text for each in outputs]
        if not complaint.by_user and states_a_limit and len(terms & (objection | terms_of(complaint.answer.tool))) > 1:
            echoes.append(" ".join(value.text for value in values_in(sentence) if value.number and not value.is_loose))
        fits = sorted(_value_fits(complaint, sentence, " ; ".join(echoes)), key=lambda fit: -fit[0])
        fits = [
            fit
            for fit in fits
            if fit[0] >= (3 if knew else 6) and (named or used >= 0.3 or fit[0] >= 4 or terms & asked)
        ]
        in_words = knew and complaint.corrects and used >= 0.4 and named >= 2 - says_changed and len(terms) > 2
        # "It has moved" names nothing, and means the one thing that a short answer said.
        in_words |= knew and complaint.corrects and says_changed and by_pronoun and used >= 0.6 and len(terms) > 2
        if fits or in_words:
            score = (fits[0][0] if fits else 0) + min(named, 4) * 0.75 + min(len(terms & asked), 4) * 0.5 + 2 * used
            swaps = tuple(dict.fromkeys(swap for _, swap in fits if swap))
            yield Dispute(turn, sentence, score - sentence.startswith("#"), swaps, bool(fits))


def _outputs(complaint: Complaint) -> list[_Output]:
    """The sentences of the agent's answer, and the arguments of its calls; for an error, those that it names."""
    outputs = []
    for turn in complaint.exchange if complaint.by_user else [complaint.answer]:
        arguments = turn.arguments if isinstance(turn.arguments, dict) else {}
        plain = {name: as_text(value) for name, value in arguments.items() if not isinstance(value, dict | list)}
        texts = [
            f"{turn.tool} {name}: `{value[:200]}`"
            for name, value in plain.items()
            if (name not in QUERIES if complaint.by_user else mentions(turn.text, value) or mentions(turn.text, name))
        ]
        outputs += sentences_of(turn.text) if turn.role == "assistant" else texts
    return [_Output(text, terms_of(text) - MEASURES) for text in outputs[:60]]


def _value_fits(complaint: Complaint, sentence: str, echoed: str) -> Iterator[tuple[float, Swap | None]]:
    """A value counts where the agent used it or the objection names it, and more where another is offered for it."""
    written, stated, own = values_in(sentence), values_in(complaint.text), values_in(complaint.question)
    offered = [new for new in complaint.offers if not new.among(written) and not new.among(own)]
    for old in written:
        named, used = old.stands_in(complaint.text), old.stands_in(echoed)
        denied = any(each.denied and each.same(old) for each in stated)
        doubted = denied or (named and not old.among(own) and (not complaint.by_user or CHANGE.search(complaint.text)))
        if not (used or (denied and complaint.by_user)) or (old.is_loose and not doubted and (named or old.among(own))):
            continue
        base = 2.0 * used + named + 2 * denied - old.is_loose * (1 if CHANGE.search(complaint.text) else 2)
        for new in (new for new in offered if new.could_replace(old)):
            near = min(len(terms_of(old.near) & terms_of(new.near)), 3)
            alike = 2.5 if new.kind == old.kind and new.unit == old.unit else 1.5 if new.kind == old.kind else 1.0
            if new.counts == old.counts or near or named or not (new.counts and old.counts):
                doubt = 1.5 * new.stands_in(echoed) + new.is_loose * (
                    0.25 if _INTRODUCED.search(new.near.partition(new.text)[0]) else 1
                )
                yield (
                    base + alike + 0.4 * near + bool(old.lead & new.lead) + 0.5 * old.nearness(new) - doubt,
                    Swap(old, new),
                )
        if doubted:
            yield base, None
    for swap in _swapped_words(complaint.text):
        if swap.old.stands_in(sentence) and not swap.new.stands_in(sentence) and not swap.old.among(written):
            yield 2.0 + 2 * swap.old.stands_in(echoed), swap


def _swapped_words(text: str) -> Iterator[Swap]:
    pairs = [(old, new) for new, old in _THIS_NOT_THAT.findall(text)] + _NOT_THAT_THIS.findall(text)
    for old, new in pairs:
        if terms_of(old) and terms_of(new) and not any(new in value.text for value in values_in(text)):
            yield Swap(words_value(old), words_value(new))


def _origin(dispute: Dispute, library: Library) -> Passage | None:
    """The sentence as it stands now, which may have been reworded."""
    whole = library.sources.locate(dispute.turn.text)
    near = library.at(whole, margin=300) + library.at(library.sources.locate(dispute.sentence))
    unchanged = [each for each in near if dispute.swaps and dispute.swaps[0].old.stands_in(each.text)]
    # Reflowing may have run a table's rows together, so the row with the value is tried first.
    rows = [each for each in unchanged if set(words_of(each.text)) <= set(words_of(dispute.sentence))]
    if found := closest(dispute.sentence, rows, 0) or closest(dispute.sentence, near):
        return found
    if dispute.turn.role == "user":
        return None
    terms = terms_of(dispute.sentence)
    # A short record has no phrase to be located by, and nor has a page that was written anew.
    others = library.search(terms) if len(terms) > 1 else ()
    mended = [each for each in (*near, *others) if any(new.stands_in(each.text) for _, new in dispute.swaps)]
    return closest(dispute.sentence, others, 0.7) or closest(dispute.sentence, mended, 0.25 if whole else 0.4)


def _fault(turn: Turn, passage: Passage, library: Library) -> Fault:
    if library.is_skill(passage.path, turn.tool) and turn.role != "system":
        return "SKILL_FILE_STALE"
    if turn.role != "system":
        return "KB_CONTENT_STALE"
    prompt = library.prompt_in(turn.text)
    is_prompt = prompt is not None and prompt.path == passage.path
    if library.is_skill(passage.path) or (library.is_orders(passage.path) and not is_prompt):
        return "SKILL_FILE_STALE"
    return "SYSTEM_PROMPT_GAP" if is_prompt and library.is_orders(passage.path) else "KB_CONTENT_STALE"


def _settled(dispute: Dispute, passage: Passage) -> str | None:
    if dispute.swaps:
        return None if dispute.swaps[0].old.stands_in(passage.text) else MENDED
    then, now = values_in(dispute.sentence), values_in(passage.text)
    gone = [old for old in then if not old.among(now) and any(new.could_replace(old) for new in now)]
    reworded = terms_of(dispute.sentence) - passage.subject and passage.terms - terms_of(dispute.sentence)
    return MENDED if (gone if dispute.has_value else reworded and "{" not in passage.text + dispute.sentence) else None


def tool_saying(complaint: Complaint, value: Value, subject: frozenset[str], library: Library) -> Evidence | None:
    """A tool's own answer in this conversation that has the value. An echo of its arguments is not its own."""
    for turn in complaint.conversation.turns[complaint.begin : complaint.objections[-1] + 6]:
        own = turn.role == "tool" and not value.stands_in(as_text(turn.arguments))
        if (
            own
            and value.stands_in(readable(turn.text[:4000]))
            and (turn.failed or not library.sources.locate(turn.text))
        ):
            said = [each for each in seen_sentences(turn.text) if value.stands_in(each)]
            about = f"{turn.tool} {turn.text}" if len(turn.text) < 300 else " ".join(said)
            if (turn.failed and turn is complaint.answer) or (subject - MEASURES) & terms_of(about):
                return Evidence.said(turn)
    return None
