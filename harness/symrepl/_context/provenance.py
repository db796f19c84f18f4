"""Causes that rest on evidence alone: a disputed value and where it came from, or a lookup that brought nothing."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from symrepl._context.causes import MENDED, NOT_BROUGHT, Cause, Complaint
from symrepl._context.conversations import Conversation, Turn
from symrepl._context.descriptions import misled_call, refused_call
from symrepl._context.library import Library, Passage, is_skill
from symrepl._context.report import Fault
from symrepl._context.values import MEASURES, Value, units_in, values_in
from symrepl._context.words import sentences_of, terms_of
from symrepl._trace import as_text

_SAMPLE = 30
"""How many results of each tool, and how many system messages, show where their text comes from."""
_ANSWERS_BACK = 3
_TURNS_BACK = 40
_MOST_SENTENCES = 600
_SHORT_TEXT = 12
_QUERY_WORDS = 15


class Provenance:
    """Where the agent's text comes from: which tools look things up in the sources, and which files are prompts."""

    def __init__(self, conversations: Sequence[Conversation], library: Library) -> None:
        self.library = library
        self._lookups, self._prompts, pages = set[str](), set[str](), set[str]()
        sampled = Counter[str]()
        turns = (turn for conversation in conversations for turn in conversation.turns if not turn.failed)
        for role, tool, text in dict.fromkeys((turn.role, turn.tool, turn.text) for turn in turns):
            sampled[role + tool] += 1
            if role == "system" and sampled[role] <= _SAMPLE and (prompt := library.prompt_in(text)):
                self._prompts.add(prompt.path)
            elif role == "tool" and sampled[role + tool] <= _SAMPLE:
                found = {each.path for each in library.sources.locate(text) if not is_skill(f"{each.path} {tool}")}
                self._lookups.update([tool] if found else [])
                pages |= found
        texts = (path for path, file in library.sources.files.items() if file.syntax == "text")
        self.pages = sorted(pages) or [path for path in texts if path not in self._prompts and not is_skill(path)]
        """The files of knowledge that lookups bring; where none ever did, those that might be such."""
        self._shelves = {PurePosixPath(path).parent for path in self.pages}

    def causes_in(self, conversation: Conversation) -> list[Cause]:
        """One for each error of a tool, and for each answer that a user's reply disputes."""
        turns, causes, answers = conversation.turns, dict[int, Cause](), list[int]()
        latest: int | None = None
        for at, turn in enumerate(turns):
            if turn.failed:
                causes[at] = refused_call(Complaint(conversation, at, at, ("tool-error",)), self.library)
            elif turn.role == "assistant":
                latest = at
            elif turn.role == "user" and latest is not None:
                answers = list(dict.fromkeys([latest, *answers]))[:_ANSWERS_BACK]
                complaints = [Complaint(conversation, answer, at, ("correction",)) for answer in answers]
                found = next(filter(None, map(self._of_value, complaints)), None) or self._of_omission(complaints[0])
                earlier = causes.get(found.complaint.answered) if found else None
                if found and (earlier is None or (found.new and not earlier.new)):
                    causes[found.complaint.answered] = found
        return list(causes.values())

    def fault_of(self, turn: Turn, passage: Passage) -> Fault:
        """For a sentence that is out of date."""
        if turn.role == "system" and passage.path in self._prompts:
            return "SYSTEM_PROMPT_GAP"
        beside_the_prompt = turn.role == "system" and PurePosixPath(passage.path).parent not in self._shelves
        return (
            "SKILL_FILE_STALE" if beside_the_prompt or is_skill(f"{passage.path} {turn.tool}") else "KB_CONTENT_STALE"
        )

    def was_shown(self, complaint: Complaint, passage: Passage) -> bool:
        given = [turn.text for turn in complaint.earlier if turn.role in ("system", "tool")]
        given += [tool.description for tool in complaint.conversation.tools.values()]
        return any(passage in self.library.at(self.library.sources.locate(text)) for text in given)

    def prompt_gap(self, complaint: Complaint, addition: str | None) -> Cause:
        """The system prompt lacks this sentence."""
        library, cause = self.library, Cause(complaint=complaint, fault="SYSTEM_PROMPT_GAP", turn=complaint.answer)
        systems = [turn.text for turn in complaint.earlier if turn.role == "system"]
        if (prompt := next(filter(None, map(library.prompt_in, systems)), None)) is None:
            return replace(cause, settled="The system prompt is not in the log, or not under the sources.")
        cause = replace(cause, passage=library.at([prompt])[-1], addition=addition)
        if addition and terms_of(addition) <= terms_of(" ".join(systems)):
            return replace(cause, fault=None, settled="The prompt has this already, and the model did not follow it.")
        if addition and addition in library.sources.files[prompt.path].text:
            return replace(cause, settled=MENDED)
        return cause

    def _of_value(self, complaint: Complaint) -> Cause | None:
        """The user gives another value for one that the agent took from a source or sent to a tool."""
        if not complaint.claims:
            return None
        actions = (turn for turn in complaint.exchange if turn.tool and not turn.failed and not self._is_lookup(turn))
        if misled := next(filter(None, (misled_call(complaint, turn, self.library) for turn in actions)), None):
            return misled
        # Of equal fits the earliest wins: a later step that has the same text only repeats it.
        for _, turn, sentence, old, new in sorted(_disputes(complaint), key=lambda each: -each[0])[:5]:
            if passage := self.library.origin(sentence, turn.text):
                stale = Cause(
                    complaint=complaint,
                    fault=self.fault_of(turn, passage),
                    turn=turn,
                    passage=passage,
                    old=old,
                    new=new,
                    settled=None if old.stands_in(passage.text) else MENDED,
                    tentative=new.is_loose,
                )
                # The page may be right, and have been taken for the answer to another question.
                is_beside = self._is_lookup(turn) and _insisted(complaint) - self.library.terms(passage.path)
                return self._of_lookup(complaint, turn, stale) if is_beside and not stale.settled else stale
        return None

    def _of_omission(self, complaint: Complaint) -> Cause | None:
        results = [turn for turn in complaint.exchange if turn.tool]
        if any(turn.failed for turn in results):
            return None  # The error is a complaint of its own.
        lookup = next(filter(self._is_lookup, reversed(results)), None)
        return (lookup and self._of_lookup(complaint, lookup)) or self._of_prompt(complaint, bool(results))

    def _of_lookup(self, complaint: Complaint, lookup: Turn, stale: Cause | None = None) -> Cause | None:
        """The user comes back to a subject on which the lookup brought nothing."""
        library, brought = self.library, terms_of(lookup.text)
        claims = [stale.new] if stale and stale.new else [each for each in complaint.claims if not each.is_loose]
        claims = [each for each in claims if not each.stands_in(lookup.text)]
        lacking, subject = _insisted(complaint) - brought, complaint.asked | complaint.said
        is_empty = not library.sources.locate(lookup.text)

        def fit(passage: Passage) -> float:
            unmet = (subject & passage.subject) - brought
            if claims:
                return len(unmet) * any(each.stands_in(passage.text) for each in claims)
            answers_it = is_empty and library.covers(complaint.asked, passage.subject) >= 0.6
            return len(unmet) * (answers_it or len(unmet & complaint.said) > 1 or bool(lacking and unmet >= lacking))

        complaint = replace(complaint, signals=("correction",) if claims else ("repetition",))
        cause = Cause(complaint=complaint, fault="KB_CONTENT_GAP", turn=lookup, new=next(iter(claims), None))
        for missed in sorted(filter(fit, library.search(subject)), key=lambda each: -fit(each)):
            if missed.path not in self._prompts and not self.was_shown(complaint, missed):
                if stale and stale.passage and library.is_newer(missed, stale.passage):
                    return stale
                return replace(cause, fault="RETRIEVAL_FAILURE", passage=missed, settled=NOT_BROUGHT)
        if stale:
            return cause if len(lacking) > 1 and not library.covers(complaint.asked, brought) > 0.4 else stale
        if is_empty:
            return cause if claims or lacking else None
        return cause if library.covers(complaint.asked, brought) < 0.3 and (lacking or claims) else None

    def _of_prompt(self, complaint: Complaint, used_tools: bool) -> Cause | None:
        """The user names another unit or format, echoes a rule that the agent was not shown, or supplies a value."""
        reply, used = complaint.objection.text, units_in(complaint.answer.text)
        counted = {value.unit for value in values_in(reply)}
        units = [new for new in units_in(reply) if new not in {*used, *counted} and any(map(new.rivals, used))]
        additions = [f"Give {unit.dimension} in {unit.plural}." for unit in units if unit.dimension != "duration"]
        additions += [
            f"Write dates and times as {each.key.upper()}." for each in complaint.claims if each.kind == "format"
        ]
        additions += [
            each.text.lstrip("-*+ ")
            for each in self.library.search(complaint.said)[:5]
            if len(complaint.said & each.terms) > 1
            and each.path not in self._prompts
            and PurePosixPath(each.path).parent not in self._shelves
            and self.library.sources.files[each.path].syntax == "text"
            and not each.text.startswith("#")
            and not self.was_shown(complaint, each)
        ]
        contacts = [each for each in complaint.claims if each.kind == "phone" and not used_tools]
        if not additions and not contacts:
            return None
        cause = self.prompt_gap(replace(complaint, signals=("repair",)), next(iter(additions), None))
        return replace(cause, new=None if additions else contacts[0], tentative=True) if cause.passage else None

    def _is_lookup(self, result: Turn) -> bool:
        """Its tool has brought pages. Where none ever did: it was given a short phrase, and gave nothing on it."""
        if self._lookups:
            return result.tool in self._lookups
        given = result.arguments.values() if isinstance(result.arguments, dict) else [result.arguments]
        phrases = [each for each in given if isinstance(each, str) and terms_of(each)]
        is_phrase = len(phrases) == 1 and 1 < len(phrases[0].split()) <= _QUERY_WORDS
        return is_phrase and bool(result.text.strip()) and len(result.text) < 200 and not values_in(result.text)


def _insisted(complaint: Complaint) -> frozenset[str]:
    return complaint.asked & complaint.said


def _disputes(complaint: Complaint) -> Iterator[tuple[float, Turn, str, Value, Value]]:
    """Each sentence that the agent was given and took a value from, with a claim that rivals it, and their fit."""
    texts = (as_text(turn.arguments) if turn.tool else turn.text for turn in complaint.exchange[1:])
    outputs, own = [each for text in texts for each in sentences_of(text)], values_in(complaint.exchange[0].text)
    for at, turn in enumerate(complaint.earlier):
        is_given = turn.role == "tool" and not turn.failed and complaint.answered - at <= _TURNS_BACK
        sentences = sentences_of(turn.text)[:_MOST_SENTENCES] if is_given or turn.role == "system" else ()
        for sentence in sentences:
            terms = terms_of(sentence) - MEASURES
            # In a long text an equal number may be chance, unless the agent restates the sentence.
            is_short = len(sentences) < _SHORT_TEXT
            echoes = " ; ".join(each for each in outputs if is_short or _restates(terms_of(each) - MEASURES, terms))
            used = [
                old for old in values_in(sentence) if old.stands_in(echoes) and not (old.is_loose and old.among(own))
            ]
            # Of several names, nothing says which one is disputed.
            used = [old for old in used if not old.is_loose or (is_short and sum(each.is_loose for each in used) == 1)]
            about = len(terms & complaint.said) + len(terms & complaint.asked) + len(terms & terms_of(echoes)) / 2
            for old, new in itertools.product(used, complaint.claims):
                near = len(terms_of(old.near) & terms_of(new.near) - MEASURES)
                is_close = is_short or (new.unit == old.unit and (near or len(complaint.said) < 8))
                if new.could_replace(old) and is_close and not new.stands_in(sentence):
                    alike = (new.unit == old.unit) + 2 * (new.counts == old.counts) + old.nearness(new)
                    yield about + alike + near / 2 - 4 * old.is_loose, turn, sentence, old, new


def _restates(output: frozenset[str], sentence: frozenset[str]) -> bool:
    return 2 * len(output & sentence) >= min(len(output), len(sentence))
