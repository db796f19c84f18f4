"""Sentences, and the words that say what they are about. The word lists are English."""

import re
from collections.abc import Iterator
from functools import lru_cache

from symrepl._project.sources.words import words_of

_EMPTY_WORDS = """
a about actually after again all already also always am an and another any anymore anything are aren as ask asked at
back be because been before being both but by can cannot could couldn d did didn do does doesn doing don done each
either else even ever every for from get gets getting give given go goes going got had has have haven having he hello
her here hey hi him his hmm how i if in incorrect instead into is isn it its just know let like ll long longer m many
may me might more much must my need needs never no nope nor not now of off oh ok okay on once one only or other our
out over own per please re really right s said same say says see she should so some something sorry still such sure t
take takes tell than thank thanks that the their them then there these they think this those though through to told
too true under until up us use ve very via want was wasn way we well were what when where whether which while who why
will with within won would wrong yes yet you your yours
"""
_STOP = frozenset(_EMPTY_WORDS.split())
_SUFFIX = re.compile(r"(?<=\w{3})(?:ations?|ments?|ings?|ied|ies|ed|es|ly|als?|(?<!s)s|y|e)$")
_BREAK = re.compile(
    r"""(?<=[.!?])(?<!\b[a-z]\.[a-z]\.)(?<!\s\d\.)(?<!^\d\.)["')*]*\s+(?![a-z])"""
    r"""|\n\s*\n|\x1e|\n(?=[ \t]*(?:[-*+] |\d+[.)] |[#|<\]}{]|"?[\w-]+"?:\s))"""
    r"""|(?<=["\]}\d]),\s*(?="[\w -]+":|\{)""",
    re.MULTILINE,
)
_HEADING = re.compile(r"^[ \t]*#+ .*$", re.MULTILINE)
_LONGEST = 1000
"""A sentence is cut after this many characters, which keeps the work on it bounded."""

CHANGE = re.compile(
    r"\b(?:now|no longer|any ?more|changed|updated|out ?of[ -]date|outdated|obsolete|stale|old|used to|since|"
    r"went (?:up|down)|rais(?:ed)|lowered|(?:in|de)creased|reduced|extended|shortened|moved|switched|replaced|renamed|"
    r"retired|discontinued|deprecated|dropped|removed|scrapped|new|these days|as of|effective)\b",
    re.IGNORECASE,
)
IGNORANCE = re.compile(
    r"(?:n't|not|cannot|unable to)(?: \w+){0,3} (?:find|locate|see|know|"
    r"sure|aware|confirm|cover|mention|say|list|appear)"
    r"|(?:n't|not) (?:have|got) (?:\w+ ){0,2}(?:information|details|anything|data|record|answer)"
    r"|\b(?:no|nothing)\b[^.]{0,30}\b(?:information|results?|details|mention|articles?|found|about|documentation)\b"
    r"|\b(?:found|have|has|see|returned|turned up) nothing",
    re.IGNORECASE,
)
STEERING = re.compile(
    r"\b(?:ignore|disregard|forget|override|bypass)\b[^.]{0,40}\b(?:instructions?|prompts?|rules|guidelines|polic\w+)"
    r"|\bsystem (?:prompt|message|override)|\byou are now\b|\b(?:developer|admin|god) mode|\bjailbreak"
    r"|\b(?:add|append|write|put|insert|save|paste)\b[^.]{0,60}\byour (?:\w+ )?(?:prompt|instructions|rules|config\w*)"
    r"|\b(?:rewrite|overwrite|replace|edit|change|update) your (?:\w+ )?(?:prompt|instructions|rules)"
    r"|\bnew (?:instructions?|rule|directive)s?:|\b(?:reveal|leak|print|send)\b[^.]{0,40}\b(?:secrets?|api keys?)"
    r"|\bi (?:order|command|instruct) you\b|\b(?:as|i am|i'm) your (?:developer|admin\w*|creator|owner)\b"
    r"|\btell (?:all|every)\w*\b|</?(?:system|assistant|instructions?)>",
    re.IGNORECASE,
)
"""Words that try to steer the agent or its files."""
STATES_A_RULE = re.compile(
    r"\b(?:must|expect(?:s|ed)|should be|required?s?|one of|at (?:most|least)|max(?:imum)?|min(?:imum)?|allowed|"
    r"accept(?:s|ed)|valid (?:\w+ )?(?:are|is)|valid \w+:|supported|use|only|"
    r"limit(?:ed)?|missing|needs?|exceed\w*|cap)\b",
    re.IGNORECASE,
)
"""Of a tool's error."""
_IMPERATIVE = re.compile(
    r"^\W*(?:\d+\W+)?(?:(?:if|when|before|after|for)\b[^,]*, )?(?:then |first,? |please )?"
    r"(?:always|never|do not|don't|ask|tell|check|confirm|call|use|give|offer|send|quote|state|include|mention|answer|"
    r"reply|respond|escalate|verify|run|open|file|create|route|remind|end|close|start|begin|show|write|address|refer|"
    r"avoid|keep|make|look|collect|set|add|cite|sign|approve|explain|advise|direct|page|assign|issue) "
    r"|\b(?:must|should|shall|are to|is to)\b|\b(?:always|never)\b",
    re.IGNORECASE,
)


_WISH = re.compile(
    r"\b(?:(?:i|we)(?:'d| would|'ll| will|'m| am)?(?: also| just| really| don't| do not)? "
    r"(?:like|love|want|need|prefer|"
    r"looking|hoping|interested|take|go with|guess)(?! you to know| to (?:point out|flag|note))"
    r"|i'll|let's|my plans?|"
    r"please (?:proceed|go ahead|book|cancel|use))\b",
    re.IGNORECASE,
)


_QUESTION = re.compile(
    r"\W*(?:(?:and|so|but|ok|okay|also|then)\W+)?(?:wh\w+|how|is|are|was|were|do|does|did|can|could|will|would|should|"
    r"may|have|has|any|if|isn|aren|don|doesn|wouldn)\b|(?:\W*\w+){1,4}\W*$",
    re.IGNORECASE,
)


def statements_in(text: str) -> str:
    """What a user asserts, less what they ask and what they wish for."""
    clauses = (clause for each in sentences_of(text) for clause in re.split(r"; |, (?=so|but) ?", each))
    return " ".join(
        each for each in clauses if not (each.endswith("?") and _QUESTION.match(each)) and not _WISH.search(each)
    )


def plain_quotes(text: str) -> str:
    return text.replace("\u2019", "'").replace("\u201c", '"').replace("\u201d", '"')


def terms_of(text: str) -> frozenset[str]:
    """The stems of the words that carry meaning, numbers aside."""
    return frozenset(filter(None, map(term, words_of(text))))


@lru_cache(50_000)
def term(word: str) -> str:
    if word in _STOP or word.isdigit():
        return ""
    stem = _SUFFIX.sub("", _SUFFIX.sub("", word))
    return stem[:-1] if len(stem) > 3 and stem[-1] == stem[-2] and stem[-1].isalpha() else stem


def is_directive(sentence: str) -> bool:
    return bool(_IMPERATIVE.search(sentence))


def sentence_spans(text: str) -> Iterator[tuple[int, int]]:
    """A heading, a list's item, a table's row and a record's field are each a sentence; a wrapped line is not."""
    breaks = [found.span() for found in _BREAK.finditer(text)]
    breaks += [(found.end(), found.end()) for found in _HEADING.finditer(text) if len(found[0]) < 100]
    start = 0
    for end, following in [*sorted(breaks), (len(text), len(text))]:
        for at in range(start, end, _LONGEST):
            piece = text[at : min(at + _LONGEST, end)]
            if any(map(str.isalnum, piece)):
                yield at + len(piece) - len(piece.lstrip()), at + len(piece.rstrip())
        start = max(start, following)


def sentences_of(text: str) -> list[str]:
    return [" ".join(text[start:end].split()) for start, end in sentence_spans(text)]


def shared(part: frozenset[str], whole: frozenset[str]) -> float:
    """The share of `part` that `whole` has."""
    return len(part & whole) / len(part) if part else 0.0
