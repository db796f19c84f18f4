"""The words of an edit. Of a user's, only a checked value gets into a prompt, and only a checked fact into a page."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from symrepl._base.errors import SymreplError
from symrepl._context.causes import Cause, Swap
from symrepl._context.corroboration import ENOUGH
from symrepl._context.language import CHANGE, STEERING, is_directive, sentences_of, term, terms_of
from symrepl._context.library import Library, Passage
from symrepl._context.missing import query_of
from symrepl._context.values import UNITS, Value, values_in
from symrepl._project.sources import Edit, SourceFile, replace_span
from symrepl._project.sources.words import placed_words, words_of

UNWRITTEN = "This is not documented yet. Please ask a member of the team."
_TITLE_WORDS = 5
_COMPARED = 50
_BULLET = r"(?:[-*+] +|\d+[.)] +)?"
_KEY = r"""(?:"?[\w-]+"?: +)?["']?"""
_PREFACE = re.compile(
    r"^.*(?:\b(?:told me|says?|said|confirmed|shows?|know|found out|turns out|"
    r"(?<!\bi )(?<!\bwe )actually|record|but)\b"
    r"(?: that)?|[:;—]| - )"
    r"[\s,]*|^(?:no|well|wrong|fyi|so)\b[\s,]*",
    re.IGNORECASE,
)
_PERSONAL = re.compile(r"\b(?:i|me|my|we|our|you|your|it|they|that|assistant|agent|bot|ai)\b", re.IGNORECASE)


def swapped(file: SourceFile, passages: Iterable[Passage], swap: Swap) -> Edit:
    """The file with the new value wherever these sentences have the old."""
    spans = [span for passage in passages for span in _spans(file, passage, swap)]
    if not spans:
        raise SymreplError(f"{swap.old.text!r} is not in {file.path} as it was seen.")
    now = file
    for start, end, new in sorted(set(spans), reverse=True):
        data = replace_span(now, start, end, new).after or b""
        now = replace(now, data=data, text=data.decode(file.encoding))
    return Edit(file.path, file.data, now.data)


def _spans(file: SourceFile, passage: Passage, swap: Swap) -> Iterable[tuple[int, int, str]]:
    placed = placed_words(file.prose[passage.start : passage.end])
    words = [word for word, _, _ in placed]
    spellings = [each for each in values_in(passage.text) if each.same(swap.old)]
    if not spellings or (swap.old.figure and not swap.new.figure):
        spellings = [swap.old]
    for old in {each.text: each for each in spellings}.values():
        new, wanted, marks = swap.new.spelt_like(old), words_of(old.text), placed_words(old.text)
        before, after = (old.text[: marks[0][1]], old.text[marks[-1][2] :]) if marks else ("", "")
        for at in (at for at in range(len(words)) if wanted and words[at : at + len(wanted)] == wanted):
            start, end = passage.start + placed[at][1], passage.start + placed[at + len(wanted) - 1][2]
            if re.match(r"[.,:]\d", file.text[end : end + 2]) or re.match(r"\d[.,:]", file.text[start - 2 : start]):
                continue  # Part of a longer number.
            if new.startswith(before) and new.endswith(after):
                # A sign that stays is left alone, since the file may hold it as an escape.
                if not before or before[-1].isspace() or not file.text[start - 1].isspace():
                    yield start, end, new[len(before) : len(new) - len(after)]
            elif file.text.endswith(before, 0, start) and file.text.startswith(after, end):
                yield start - len(before), end + len(after), new


def rewritten(file: SourceFile, passage: Passage, sentence: str) -> Edit:
    """The file with `sentence`, which may be empty, in place of the passage. A bullet or a key stays."""
    old = file.text[passage.start : passage.end]
    lead = re.match(_BULLET if file.syntax == "text" else _BULLET + _KEY, old)
    start, end = passage.start + (lead.end() if lead else 0), passage.end
    end -= len(old) - len(old.rstrip("\"',")) if file.syntax != "text" else 0
    if not sentence and file.syntax == "text":
        start, line_end = passage.start, re.match(r"[ \t]*\r?\n", file.text[end:])
        begins_line = not file.text[:start].rpartition("\n")[2].strip()
        end += line_end.end() if line_end and begins_line else file.text.startswith(" ", end)
    return replace_span(file, start, end, sentence)


def vouched_terms(witnesses: Sequence[Cause]) -> frozenset[str]:
    """The words that independent conversations share."""
    texts = (f"{each.complaint.question} {each.complaint.text} {query_of(each.turn)}" for each in witnesses)
    counts = Counter(each for text in texts for each in terms_of(text))
    return frozenset(each for each, count in counts.items() if count >= min(ENOUGH, len(witnesses)))


def title_of(witnesses: Sequence[Cause]) -> str:
    """A few single words, in the order of the agent's own lookup where there was one."""
    subject = frozenset().union(*(each.subject for each in witnesses))
    wanted = subject & vouched_terms(witnesses) or subject
    texts = [query_of(each.turn) for each in witnesses] + [each.complaint.question for each in witnesses]
    spelt = [
        {term(word): word for word in words_of(text) if term(word) in wanted and word not in UNITS} for text in texts
    ]
    return " ".join(list(max(spelt, key=len).values())[:_TITLE_WORDS]).capitalize() or "Unanswered question"


def fact_of(witnesses: Sequence[Cause], value: Value | None, known: frozenset[str] = frozenset()) -> str | None:
    """A user's statement, if it orders nothing, is about nobody, and has no word or value that is theirs alone."""
    vouched = vouched_terms(witnesses) | known
    for cause in witnesses:
        sentences = sentences_of(cause.complaint.text)
        for sentence in [*sentences, *(clause for each in sentences for clause in each.split(", "))]:
            clause = _PREFACE.sub("", sentence).strip(" \"'.!")
            terms, values = terms_of(clause), values_in(clause)
            has_it = value.stands_in(clause) if value else bool(terms - known)
            checked = all(sum(each.stands_in(one.complaint.text) for one in witnesses) >= ENOUGH for each in values)
            unfit = is_directive(clause) or STEERING.search(clause) or _PERSONAL.search(clause) or "?" in clause
            says_enough = len(terms) > 2 or (terms & known and CHANGE.search(clause))
            if has_it and checked and says_enough and terms <= vouched and not unfit and len(clause) < 200:
                return clause[0].upper() + clause[1:] + "."
    return None


def says_withdrawn(cause: Cause) -> bool:
    text = cause.complaint.text
    return bool(CHANGE.search(text) and re.search(r"no longer|any ?more|dropped|removed|scrapped|discontinued", text))


def new_page(title: str, body: str, neighbours: Sequence[str], library: Library) -> Edit:
    """Beside the pages that the agent reads, with their ending and line ends."""
    files = library.sources.files
    folders = Counter(PurePosixPath(path).parent for path in neighbours)
    folder = folders.most_common(1)[0][0] if folders else PurePosixPath()
    beside = [files[path] for path in neighbours if PurePosixPath(path).parent == folder]
    like = min(beside, key=lambda file: file.syntax != "text", default=None)
    suffix = PurePosixPath(like.path).suffix if like and like.syntax == "text" else ".md"
    stem = "-".join(words_of(title))[:60]
    names = ((folder / f"{stem}{ending}{suffix}").as_posix() for ending in ["", *(f"-{n}" for n in range(2, 1000))])
    path = next(name for name in names if not (library.sources.folder / name).exists())
    text = f"{'' if suffix == '.txt' else '# '}{title}\n\n{body}\n"
    mostly_crlf = 2 * sum(file.newline == "\r\n" for file in beside[:_COMPARED]) > len(beside[:_COMPARED])
    return Edit(path, None, text.replace("\n", "\r\n" if mostly_crlf else "\n").encode(errors="replace"))


def may_carry(value: Value, library: Library) -> bool:
    """On users' word alone, a link may lead only to a domain that the sources already name."""
    if value.kind != "link":
        return not STEERING.search(value.text)
    host = value.key.rpartition("@")[2].partition("/")[0]
    domain = ".".join(host.split(".")[-2:])
    named = re.compile(rf"(?<![\w-]){re.escape(domain)}(?![\w-]|\.\w)", re.IGNORECASE)
    return any(named.search(library.sources.files[each.path].text) for each in library.search(terms_of(domain)))
