"""Whether a run passed, from the fields in which logs say so."""

from symrepl._base.errors import SymreplError
from symrepl._formats.values import Fields, number, word
from symrepl._trace import Outcome, as_text

_WORDS: dict[str, Outcome] = {
    **dict.fromkeys(("true", "yes", "pass", "passed", "success", "succeeded"), "passed"),
    **dict.fromkeys(("false", "no", "fail", "failed", "failure"), "failed"),
    **dict.fromkeys(("unknown", "null", "none", ""), "unknown"),
    "incomplete": "incomplete",
}


def outcome_in(record: Fields, *keys: str) -> Outcome:
    """Read the first of these fields that is set: true or false, a word for either, or a reward out of 1."""
    for key in keys:
        value = record.get(key)
        if value is None:
            continue
        if (reward := number(value)) is not None:
            return "passed" if reward >= 1 - 1e-6 else "failed"
        if not isinstance(value, str) or word(value).lower() not in _WORDS:
            raise SymreplError(f"`{key}` is {as_text(value)[:40]!r}. Write true or false, or leave it out.")
        return _WORDS[word(value).lower()]
    return "unknown"
