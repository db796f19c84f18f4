"""Reading and quoting what agents wrote."""

import re

from symrepl._base.text import one_line, stem

CODE_BLOCK = re.compile(r"```[ \t]*(\w*+)[^\n`]*\n(.*?)```", re.DOTALL)
WORD = re.compile(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*")

_COMMON = frozenset(
    re.findall(
        r"\w+",
        """about all and answer any are but call can could does for from get give given has have her his how
        into its must not one only our out please result return returns should tell than that the their them
        then there they this tool tools use used using was what when which who will with would you your""",
    )
)


def words(text: str) -> set[str]:
    """The stems of the words that carry meaning; `getOrder` and `get_orders` both give "order"."""
    found = {word.lower() for word in WORD.findall(text)} - _COMMON
    return {stem(word) for word in found if len(word) > 2}


def prose(text: str) -> str:
    """The text outside code blocks."""
    return CODE_BLOCK.sub("\n", text)


def quoted(text: str, limit: int = 120) -> str:
    """The text on one line between quotation marks, cut to a length that suits a sentence."""
    return f'"{one_line(text, limit)}"'


def with_one_stop(sentence: str) -> str:
    """Where a sentence ends on a quotation that has its own stop, it needs no second."""
    return re.sub(r'(?<=[.!?…]")\.\Z', "", sentence)


def sentence_at(text: str, position: int, limit: int = 160) -> str:
    """The sentence or line around a position, letter for letter."""
    before = re.split(r"(?<=[.!?])\s|\n", text[max(0, position - limit // 2) : position])[-1]
    after = re.split(r"(?<=[.!?])\s|\n", text[position : position + limit - len(before)])[0]
    return (before + after).strip()
