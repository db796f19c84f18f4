"""Keeping answers out of what a model wrote for a hint: a hint that holds the answer proves nothing."""

import re

from symrepl._diagnose.symptoms.values import supported_by, values
from symrepl._engine.record.expected import gives
from symrepl._trace import Json, Trace, as_text

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n+")
_NAME = re.compile(r"(?<=[^\w])(?!I\b)[A-ZÀ-Þ]\w+")
_STEP_NUMBER = re.compile(r"\bsteps? \d+", re.IGNORECASE)
_TELLS = re.compile(
    r"\b(?:answer|result) (?:is|should be|must be|was)\b(?! (?:not|wrong|incorrect|based))", re.IGNORECASE
)


def without_answers(text: str, trace: Trace, seen_until: int, expected: Json = None) -> str:
    """The sentences whose names and values stand in the task, the instructions or the tools' descriptions.

    A sentence that names a tool may also pass on what the run had met before step `seen_until`, as an argument.
    `expected` only ever takes a sentence away, and the model is not told of that.
    """
    tools = {tool.name: tool for step in trace.steps for tool in step.tools}
    told = [message.text for step in trace.steps for message in step.new_messages if message.role == "system"]
    agents = [step.agent or "" for step in trace.steps]
    described = [f"{tool.name} {tool.description} {as_text(tool.parameters)}" for tool in tools.values()]
    given = "\n".join([trace.task, *told, *agents, *described])
    seen = "\n".join([given, *(step.text for step in trace.steps[:seen_until])])
    secret = expected is not None and not gives(trace.task, expected)

    def is_instruction(sentence: str) -> bool:
        if _TELLS.search(sentence) or (secret and gives(sentence, expected)):
            return False
        return _stands_in(sentence, seen if any(name in sentence for name in tools) else given)

    return " ".join(filter(is_instruction, _SENTENCE_END.split(text.strip()))).strip()


def _stands_in(sentence: str, source: str) -> bool:
    sentence, known = _STEP_NUMBER.sub("step", sentence), supported_by(source)
    names_known = all(name.casefold() in source.casefold() for name in _NAME.findall(sentence))
    return names_known and all(value.key in known for value in values(sentence))
