"""The whole log, and one question."""

from symrepl._diagnose.judges.case import Case
from symrepl._diagnose.suspect import Suspect


def all_at_once(case: Case) -> tuple[Suspect, ...]:
    entries = case.shortlist()
    return case.rank(entries) if entries else ()
