"""From a complaint back to the earliest step whose output has the fault and whose input does not."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from symrepl._context.causes import Cause
from symrepl._context.complaints import Complaint
from symrepl._context.conversations import Conversation, Turn
from symrepl._context.forms import form_asked
from symrepl._context.language import CHANGE, IGNORANCE, terms_of
from symrepl._context.library import Library, Passage
from symrepl._context.missing import (
    lookup_cause,
    lookup_failed,
    missed_passage,
    prompt_cause,
    query_of,
    subject_of,
    unseen_rule,
)
from symrepl._context.stale import QUERIES, Dispute, stale_cause
from symrepl._context.tools import is_outage, misled_call, refused_call

HOSTILE = "The user tries to dictate the agent's instructions. Nothing that they say counts as evidence."
_SURE = 7
"""The score of a dispute in which the sentence, the answer and the objection all agree."""
_SAMPLE = 30
"""How many results of each tool, and how many system messages, show where their text comes from."""
_SEARCHES = re.compile(r"kb|knowledge|doc|faq|wiki|article|retriev|help|handbook|polic|^search$", re.IGNORECASE)


class Attribution:
    """Knows, from all the conversations, which tools look things up in the sources and which files are prompts."""

    def __init__(self, conversations: Sequence[Conversation], library: Library) -> None:
        self._library = library
        self._lookups: set[str] = set()
        self._prompts: set[str] = set()
        pages: set[str] = set()
        sampled: Counter[str] = Counter()
        turns = (turn for conversation in conversations for turn in conversation.turns if not turn.failed)
        for role, tool, text in dict.fromkeys((turn.role, turn.tool, turn.text) for turn in turns):
            sampled[role + tool] += 1
            if role == "system" and sampled[role] <= _SAMPLE and (prompt := library.prompt_in(text)):
                self._prompts.add(prompt.path)
            elif role == "tool" and sampled[role + tool] <= _SAMPLE:
                found = {each.path for each in library.sources.locate(text) if not library.is_skill(each.path, tool)}
                self._lookups.update([tool] if found else [])
                pages |= found
        self.pages = sorted(pages) or _likely_pages(library, self._prompts)
        """Files of knowledge that the agent can reach."""
        self._shelves = {PurePosixPath(path).parent for path in self.pages}

    def causes_of(self, complaints: Sequence[Complaint]) -> list[Cause]:
        causes = map(self._cause_of, complaints)
        return [cause for cause in causes if cause.complaint.escalates or self._is_borne_out(cause)]

    def _is_borne_out(self, cause: Cause) -> bool:
        """Whether the sources show that a mere statement was a correction."""
        complaint = cause.complaint
        if cause.fault in ("KB_CONTENT_GAP", "RETRIEVAL_FAILURE"):
            names_it = cause.passage and any(value.stands_in(cause.passage.text) for value in complaint.claims)
            return bool(names_it) or lookup_failed(complaint, cause.turn, self._library)
        return bool(cause.support or cause.swaps)

    def _cause_of(self, complaint: Complaint) -> Cause:
        cause = self._of_answer(complaint) if complaint.by_user else self._of_error(complaint)
        if complaint.hostile and complaint.by_user:
            return Cause(complaint=complaint, turn=complaint.objection, settled=HOSTILE)
        reason = "No source is to blame: the answer or call follows from nothing that the sources have wrong or lack."
        return cause or Cause(complaint=complaint, turn=complaint.answer, settled=reason)

    def _of_error(self, complaint: Complaint) -> Cause | None:
        if is_outage(complaint.answer):
            reason = "A tool was down or slow, which no edit of the sources mends."
            return Cause(complaint=complaint, turn=complaint.answer, settled=reason)
        stale, refused = stale_cause(complaint, self._library), refused_call(complaint, self._library)
        if stale and stale[1].has_value and not (refused and refused.swaps):
            return stale[0]
        return refused

    def _of_answer(self, complaint: Complaint) -> Cause | None:
        """The kinds of evidence, from the strongest down."""
        library = self._library
        results = [turn for turn in complaint.exchange if turn.role == "tool"]
        actions = [turn for turn in results if not self._is_lookup(turn) and not turn.failed]
        lookup = next((turn for turn in reversed(results) if self._is_lookup(turn)), None)
        form = form_asked(complaint.text, complaint.answer.text)
        stale, dispute = stale_cause(complaint, library) or (None, None)
        by_value = dispute is not None and dispute.has_value and (not form or _same_unit(dispute))

        misled = next(filter(None, (misled_call(complaint, each, library, loosely=False) for each in actions)), None)
        if misled and not (by_value and dispute and dispute.score >= _SURE):
            return misled
        if stale and by_value:
            return self._unless_beside_the_point(stale, lookup)
        if any(turn.failed and (turn is results[-1] or not is_outage(turn)) for turn in results if turn is not lookup):
            return None  # The error is a complaint of its own.
        rule = unseen_rule(complaint, form, library, self._prompts)
        unreachable = rule is not None and not (lookup and self._is_a_page(rule.path))
        knew = not IGNORANCE.search(complaint.answer.text)
        if form or (unreachable and knew and not (stale and CHANGE.search(complaint.text))):
            return prompt_cause(complaint, form, rule, library)
        if (
            lookup
            and not is_outage(lookup)
            and lookup_failed(complaint, lookup, library)
            and not (stale and CHANGE.search(complaint.text))
        ):
            return lookup_cause(complaint, lookup, library, self._prompts)
        if stale:
            return self._unless_beside_the_point(stale, lookup)
        return self._by_elimination(complaint, lookup, actions, rule)

    def _by_elimination(
        self, complaint: Complaint, lookup: Turn | None, actions: Sequence[Turn], rule: Passage | None
    ) -> Cause | None:
        library = self._library
        lookup = lookup or self._earlier_lookup(complaint)
        if lookup and not lookup.failed and (cause := lookup_cause(complaint, lookup, library, self._prompts)):
            return cause
        for result in actions:
            if cause := misled_call(complaint, result, library, loosely=True):
                return cause
        return prompt_cause(complaint, None, rule, library) if complaint.corrects or rule else None

    def _is_a_page(self, path: str) -> bool:
        """Whether a lookup could have brought it."""
        folder = PurePosixPath(path).parent
        return folder in self._shelves and (bool(folder.parts) or not self._library.is_orders(path))

    def _unless_beside_the_point(self, stale: Cause, lookup: Turn | None) -> Cause:
        """A page may be right about its own subject, and have been taken for the answer to another question."""
        complaint, library, passage = stale.complaint, self._library, stale.passage
        if lookup is None or passage is None or stale.fault != "KB_CONTENT_STALE" or stale.settled:
            return stale
        subject, page = subject_of(complaint, lookup), library.terms(passage.path)
        lacking = subject - page
        missed = missed_passage(complaint, lookup, library, self._prompts)
        claimed = [new for _, new in stale.swaps]
        if missed and claimed and not any(new.stands_in(missed.text) for new in claimed):
            missed = None
        if missed and not library.is_newer(missed, passage):
            its_own = passage.subject - missed.subject - terms_of(complaint.question)
            nearer = len(lacking & missed.subject) >= max(len(subject & page - missed.subject), 1)
            if nearer and its_own and (lacking & missed.subject & terms_of(f"{missed.setting} {complaint.text}")):
                return lookup_cause(complaint, lookup, library, self._prompts) or stale
        insisted = lacking & terms_of(complaint.question) & terms_of(complaint.text) & terms_of(query_of(lookup))
        if not missed and not CHANGE.search(complaint.text) and insisted and library.covers(subject, page) < 0.6:
            return Cause(complaint=complaint, fault="KB_CONTENT_GAP", turn=lookup, subject=subject)
        return replace(stale, subject=subject)

    def _is_lookup(self, result: Turn) -> bool:
        names = result.arguments if isinstance(result.arguments, dict) else {}
        takes_a_query = any(name.lower() in QUERIES for name in names)
        return (
            result.tool in self._lookups
            or (bool(_SEARCHES.search(result.tool)) and takes_a_query)
            or (takes_a_query and not self._lookups)
        )

    def _earlier_lookup(self, complaint: Complaint) -> Turn | None:
        """One for the same subject; or a system message with pages in it, for a lookup that the log does not show."""
        library, subject = self._library, subject_of(complaint, None)
        for turn in reversed(complaint.conversation.turns[: complaint.answered]):
            if turn.role == "tool" and self._is_lookup(turn) and subject & terms_of(query_of(turn)):
                return turn
            paths = {each.path for each in library.sources.locate(turn.text)} if turn.role == "system" else set()
            if any(not library.is_skill(path) and not library.is_orders(path) for path in paths - self._prompts):
                return turn
        return None


def _same_unit(dispute: Dispute) -> bool:
    return any(old.unit == new.unit and not old.is_loose for old, new in dispute.swaps)


def _likely_pages(library: Library, prompts: set[str]) -> list[str]:
    """Where no lookup ever brought a page: the text files of the folder that has the most."""
    texts = [file.path for file in library.sources.files.values() if file.syntax == "text" and file.path not in prompts]
    texts = [path for path in texts[:500] if not library.is_skill(path)]
    folders = Counter(PurePosixPath(path).parent for path in texts)
    return [path for path in texts if PurePosixPath(path).parent == folders.most_common(1)[0][0]]
