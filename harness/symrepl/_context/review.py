"""An analyst's reading of the conversations, in place of code's. Corroboration stays with the code."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from symrepl._analyst import Listener, Model, NoAnswerError
from symrepl._analyst.journal import Journal
from symrepl._analyst.recording import on_record
from symrepl._base.settings import ANALYSES_FOLDER, load_settings
from symrepl._base.text import counted
from symrepl._bundle.secrets import Secrets
from symrepl._context.analyst import Opinion, Shelf, Transcript, consult
from symrepl._context.causes import MENDED, NOT_BROUGHT, Cause, Complaint, written_in
from symrepl._context.conversations import Conversation
from symrepl._context.descriptions import description_of
from symrepl._context.library import Library, closest
from symrepl._context.provenance import Provenance
from symrepl._context.report import ContextReport
from symrepl._context.values import words_value
from symrepl._context.words import terms_of
from symrepl._engine.plan import Cost
from symrepl._runner.program.entry import own_entry
from symrepl._trace import as_text

_VALUE_WORDS = 4
_HITS = 12


class Review:
    """A `Reviewer` that asks an analyst. One budget covers all conversations; those that code flagged come first."""

    def __init__(self, model: Model, budget: Cost, on_call: Callable[[Cost], None] = lambda cost: None) -> None:
        self.spent = Cost()
        self.bundles: list[Path] = []
        self.notes: list[str] = []
        self.model, self._budget, self._on_call = model, budget, on_call
        self._journals: list[Journal] = []

    def __call__(
        self, conversations: Sequence[Conversation], found: list[list[Cause]], provenance: Provenance
    ) -> list[list[Cause]]:
        self.model = self.model.for_runs(trace for each in conversations for trace in each.traces)
        reviewed, problems = list(found), []
        for at in sorted(range(len(found)), key=lambda at: not found[at]):
            conversation, causes = conversations[at], found[at]
            if causes or sum(turn.role == "user" for turn in conversation.turns) > 1:
                try:
                    opinions = self._consult(conversation, causes, provenance.library)
                    reviewed[at] = _merged(causes, [_cause(conversation, each, provenance) for each in opinions])
                except NoAnswerError as error:
                    problems.append(str(error))
        if problems:
            self.notes.append(f"The analyst did not read {counted(len(problems), 'conversation')}. {problems[0]}")
        for journal in () if problems else self._journals:
            journal.clear()
        return reviewed

    def added_to(self, report: ContextReport) -> ContextReport:
        analyses, notes = tuple(self.bundles), tuple(self.notes)
        return replace(report, model=str(self.model), cost=self.spent, analyses=analyses, notes=notes)

    def _consult(self, conversation: Conversation, causes: Sequence[Cause], library: Library) -> Sequence[Opinion]:
        transcript = _transcript(conversation, causes)
        journal = Journal(load_settings().dir / ANALYSES_FOLDER / "unfinished", (self.model, transcript))
        self._journals.append(journal)
        earlier = journal.read()
        if not earlier and not self._budget.covers(self.spent):
            raise NoAnswerError("The budget ran out. Run the command again to go on, or raise --max-calls.")
        listener = Listener(on_call=self._count, on_answer=journal.add)
        function = functools.partial(consult, shelf=_shelf(library), listener=listener)
        arguments = (transcript, self.model, self._budget - self.spent, earlier)
        opinions, bundle = on_record(function, own_entry("context"), arguments, (f"conversation={conversation.id}",))
        self.bundles += filter(None, [bundle])
        return opinions

    def _count(self, cost: Cost) -> None:
        self.spent += cost
        self._on_call(cost)


def _transcript(conversation: Conversation, causes: Sequence[Cause]) -> Transcript:
    return Transcript(
        tuple(turn.role for turn in conversation.turns),
        tuple(f"{t.tool}({as_text(t.arguments)}) gave:\n{t.text}" if t.tool else t.text for t in conversation.turns),
        "\n".join(
            f"{tool.name}: {tool.description} {as_text(tool.parameters)}" for tool in conversation.tools.values()
        ),
        tuple(cause.complaint.objected for cause in causes if not cause.fault and not cause.complaint.by_user),
    )


def _shelf(library: Library) -> Shelf:
    """Both answer from the index, never from the disk, so no path can lead out of the folder. Secrets stay behind."""
    files, secrets = library.sources.files, Secrets()

    @functools.cache
    def read(path: str) -> str | None:
        return str(secrets.redact(files[path].text)) if path in files else None

    def search(text: str) -> str:
        # A sentence alone may not show that its value is a secret, so its file is read first.
        hits = [hit for hit in library.search(terms_of(text))[:_HITS] if read(hit.path)]
        return "\n".join(f"{hit.path}:{hit.line}: {secrets.redact(hit.text)}" for hit in hits)

    return Shelf(read, search)


def _merged(by_code: Sequence[Cause], by_analyst: Sequence[Cause]) -> list[Cause]:
    """Of users' words only the analyst's reading counts. Where both blame one sentence, code has the exact values."""
    errors = {cause.complaint.objected: cause for cause in by_code if not cause.complaint.by_user}
    exact = {(cause.fault, cause.passage): replace(cause, tentative=False) for cause in by_code if cause.old}
    read = {cause.complaint.objected: exact.get((cause.fault, cause.passage), cause) for cause in by_analyst}
    return list({id(cause): cause for cause in (errors | read).values()}.values())


def _cause(conversation: Conversation, opinion: Opinion, provenance: Provenance) -> Cause:
    complaint, library = Complaint(conversation, opinion.answer, opinion.objection, opinion.signals), provenance.library
    if opinion.fault is None:
        return Cause(complaint=complaint, turn=complaint.answer, settled="The analyst finds no source to blame.")
    turn, old, new = conversation.turns[opinion.turn], words_value(opinion.got), words_value(opinion.expected)
    passage = closest(opinion.quote, library.passages(opinion.path), 0.1) if opinion.path else None
    value = new if 0 < len(opinion.expected.split()) <= _VALUE_WORDS else None
    cause = Cause(complaint=complaint, fault=opinion.fault, turn=turn, new=value, rewording=opinion.wording or None)
    shown = passage is not None and provenance.was_shown(complaint, passage)
    if opinion.fault == "SYSTEM_PROMPT_GAP" and not (shown and (value or opinion.wording)):
        gap = provenance.prompt_gap(complaint, passage.text.lstrip("-*+ ") if passage else None)
        return (
            replace(gap, support=written_in(passage)) if passage else replace(gap, new=value, rewording=cause.rewording)
        )
    if opinion.fault == "KB_CONTENT_GAP":
        return cause
    if opinion.fault == "RETRIEVAL_FAILURE" or passage is None:
        return replace(cause, passage=passage, settled=NOT_BROUGHT)
    cause = replace(cause, passage=passage, turn=turn.call if opinion.fault == "TOOL_PROMPT_ERROR" else turn)
    if not shown and passage not in description_of(complaint, turn.tool, library)[1]:
        return replace(
            cause, settled="The analyst blames a sentence that the agent was not shown. A person should check."
        )
    if value and old.stands_in(passage.text):
        return replace(cause, old=old, rewording=None)
    return replace(cause, new=None, settled=MENDED if value and new.stands_in(passage.text) else None)
