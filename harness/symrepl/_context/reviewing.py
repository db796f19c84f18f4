"""The analyst's part: it adds complaints and causes that the rules missed. Corroboration stays with the code."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from symrepl._analyst import Listener, Model, NoAnswerError
from symrepl._analyst.journal import Journal
from symrepl._analyst.recording import on_record
from symrepl._base.settings import ANALYSES_FOLDER, load_settings
from symrepl._context.attribution import HOSTILE
from symrepl._context.causes import Cause, Swap
from symrepl._context.complaints import Complaint, complaints_in
from symrepl._context.consulting import Consultation, Opinion, Shelf, Transcript, consult
from symrepl._context.conversations import Conversation, Turn
from symrepl._context.language import STEERING, is_directive, terms_of
from symrepl._context.library import Library, closest
from symrepl._context.missing import NOT_BROUGHT, prompt_cause, subject_of, was_shown
from symrepl._context.signals import signals_in
from symrepl._context.stale import MENDED
from symrepl._context.tools import description_of
from symrepl._context.values import words_value
from symrepl._engine.plan import Cost
from symrepl._runner.program.loader import CONTEXT
from symrepl._trace import as_text

_VALUE_WORDS = 4
_HITS = 12


class Review:
    """One budget covers all conversations; those that the rules flagged come first."""

    def __init__(self, model: Model, budget: Cost, on_call: Callable[[Cost], None] = lambda cost: None) -> None:
        self.spent = Cost()
        self.bundles: list[Path] = []
        self.notes: list[str] = []
        self._model, self._budget, self._on_call = model, budget, on_call
        self._journals: list[Journal] = []

    def __call__(
        self, conversations: Sequence[Conversation], found: list[list[Cause]], library: Library
    ) -> list[list[Cause]]:
        self._model.client_class()  # Raises where the SDK is missing.
        reviewed, unread, problem = list(found), 0, ""
        for at in sorted(range(len(found)), key=lambda at: not found[at]):
            conversation = conversations[at]
            if not found[at] and sum(turn.role == "user" for turn in conversation.turns) < 2:
                continue
            try:
                consultation = self._consult(conversation, found[at], library)
                reviewed[at] = _merged(conversation, found[at], consultation, library)
            except NoAnswerError as error:
                unread, problem = unread + 1, problem or str(error)
        if unread:
            self.notes.append(f"The rules alone read {unread:,} of the conversations. {problem}")
        else:
            for journal in self._journals:
                journal.clear()
        return reviewed

    def _consult(self, conversation: Conversation, causes: Sequence[Cause], library: Library) -> Consultation:
        transcript = _transcript(conversation, causes)
        journal = Journal(load_settings().dir / ANALYSES_FOLDER / "unfinished", (self._model, transcript))
        self._journals.append(journal)
        earlier = journal.read()
        if not earlier and not self._budget.covers(self.spent):
            raise NoAnswerError("The budget ran out. Run the command again to go on, or raise --max-calls.")
        listener = Listener(on_call=self._count, on_answer=journal.add)
        function = functools.partial(consult, shelf=_shelf(library), listener=listener)
        arguments = (transcript, self._model, self._budget - self.spent, earlier)
        consultation, bundle = on_record(function, CONTEXT, arguments, (f"conversation={conversation.id}",))
        if bundle:
            self.bundles.append(bundle)
        return consultation

    def _count(self, cost: Cost) -> None:
        self.spent += cost
        self._on_call(self.spent)


def _transcript(conversation: Conversation, causes: Sequence[Cause]) -> Transcript:
    return Transcript(
        tuple(turn.role for turn in conversation.turns),
        tuple(_with_call(turn) for turn in conversation.turns),
        "\n".join(
            f"{tool.name}: {tool.description} {as_text(tool.parameters)}" for tool in conversation.tools.values()
        ),
        tuple(cause.complaint.objections[0] for cause in causes),
    )


def _with_call(turn: Turn) -> str:
    return f"{turn.tool}({as_text(turn.arguments)}) gave:\n{turn.text}" if turn.tool else turn.text


def _shelf(library: Library) -> Shelf:
    """Both answer from the index, never from the disk, so no path can lead out of the folder."""
    files = library.sources.files
    return Shelf(
        read=lambda path: files[path].text if path in files else None,
        search=lambda text: "\n".join(
            f"{hit.path}:{hit.line}: {hit.text}" for hit in library.search(terms_of(text))[:_HITS]
        ),
    )


def _merged(
    conversation: Conversation, causes: list[Cause], consultation: Consultation, library: Library
) -> list[Cause]:
    opinion = consultation.opinion
    if opinion is None:
        return causes
    complaints = complaints_in(conversation, [*signals_in(conversation.turns), *consultation.signals])
    complaint = next((each for each in complaints if opinion.objection in each.objections), None)
    if complaint is None:
        return causes
    ruled = next((each for each in causes if each.complaint.objections[0] in complaint.objections), None)
    cause = _cause(complaint, opinion, library)
    if ruled and ruled.fault == cause.fault and ruled.passage == cause.passage:
        cause = replace(ruled, swaps=ruled.swaps or cause.swaps)
    return [cause, *(each for each in causes if each is not ruled)]


def _cause(complaint: Complaint, opinion: Opinion, library: Library) -> Cause:
    if complaint.hostile and complaint.by_user:
        return Cause(complaint=complaint, turn=complaint.objection, settled=HOSTILE)
    if opinion.fault is None:
        return Cause(complaint=complaint, turn=complaint.answer, settled="The analyst finds no source to blame.")
    turn = complaint.conversation.turns[opinion.turn]
    passage = closest(opinion.quote, library.passages(opinion.path), 0.1) if opinion.path else None
    cause = Cause(complaint=complaint, fault=opinion.fault, turn=turn, subject=subject_of(complaint, turn))
    if opinion.fault == "SYSTEM_PROMPT_GAP":
        return prompt_cause(
            complaint, None, passage if passage and not STEERING.search(passage.text) else None, library
        )
    if opinion.fault == "KB_CONTENT_GAP":
        return cause
    if opinion.fault == "RETRIEVAL_FAILURE" or passage is None:
        return replace(cause, passage=passage, settled=NOT_BROUGHT)
    cause = replace(cause, passage=passage)
    if opinion.fault == "TOOL_PROMPT_ERROR":
        cause = replace(cause, turn=turn.call, also=description_of(complaint, turn.tool, library).passages)
    if passage not in cause.also and not was_shown(complaint, passage, library):
        return replace(
            cause, settled="The analyst blames a sentence that the agent was not shown. A person should check."
        )
    old, new = words_value(opinion.got), words_value(opinion.expected)
    if opinion.expected and new.stands_in(passage.text):
        return replace(cause, settled=MENDED)
    is_a_value = 0 < len(opinion.expected.split()) <= _VALUE_WORDS and not is_directive(opinion.expected)
    return replace(cause, swaps=(Swap(old, new),)) if is_a_value and old.text and old.stands_in(passage.text) else cause
