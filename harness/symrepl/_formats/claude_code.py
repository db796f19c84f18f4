"""Claude Code's session logs: a line for each block of a reply, with sub-agents inline or in files of their own."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from symrepl._formats.conversation import Conversation, final_answer
from symrepl._formats.messages import read_message
from symrepl._formats.values import Fields, digest, first_moment, since, usage_in, word
from symrepl._providers.content import as_reply
from symrepl._providers.loose import mapping
from symrepl._trace import Message, Step, ToolCall, Trace

_MAIN = "claude"
_NO_MODEL = "<synthetic>"
"""The model's name on a line that the program wrote itself, such as an API error."""
_NOT_TYPED = ("<local-command-", "<task-notification", "<system-reminder", "<bash-stdout", "<bash-stderr")
_COMMANDS = ("<command-name>", "<bash-input>")
"""Typed for the program or the shell, as `/clear` is, and so the task only where nothing else was typed."""


def recognises(record: Fields) -> bool:
    return {"sessionId", "type", "uuid"} <= record.keys()


def read(records: Sequence[Fields], source: str) -> Trace:
    # A session that is resumed writes its earlier lines again.
    lines = list({word(line.get("uuid")): line for line in records if recognises(line)}.values())
    session = _Session(lines)
    own = next((line for line in reversed(lines) if not line.get("isSidechain")), None)
    name = word((own or lines[0]).get("sessionId")) or digest(lines)
    children = {word(mapping(line.get("toolUseResult")).get("agentId")) for line in lines} - {"", *session.named}
    notes = [f"A sub-agent's steps are in agent-{child}.jsonl, a trace of its own." for child in sorted(children)]
    steps = session.steps
    task = min(filter(None, session.tasks), key=lambda text: text.lstrip().startswith(_COMMANDS), default="")
    return Trace(
        id=name if own else f"{name}-{word(lines[0].get('agentId')) or digest(lines[0])}",
        source=source,
        steps=tuple(steps),
        format="claude-code",
        task=_as_typed(task),
        result=final_answer([step for step in steps if step.agent == _MAIN or not own]),
        error=session.error,
        started=session.began,
        notes=tuple(notes if own else [f"This is a sub-agent of the session {name}.", *notes]),
    )


class _Session:
    """The steps of a log's lines. Each sub-agent has a conversation of its own, found by the lines' parents."""

    def __init__(self, lines: Sequence[Fields]) -> None:
        self.steps: list[Step] = []
        self.began = first_moment(lines)
        self.tasks: list[str] = []
        self.error: str | None = None
        self.named: dict[str, Conversation] = {}
        self._main = Conversation(_MAIN, self.steps)
        self._by_line: dict[str, Conversation] = {}
        self._calls: list[ToolCall] = []
        self._replies = defaultdict[str, list[Fields]](list)
        for line in lines:
            self._replies[_reply_id(line)].append(mapping(line.get("message")))
        for line in lines:
            self._add(line, self._conversation_of(line))
        for conversation in dict.fromkeys(self._by_line.values()):
            conversation.end()

    def _conversation_of(self, line: Fields) -> Conversation:
        found, agent = self._main, word(line.get("agentId"))
        if line.get("isSidechain"):
            parent = self._by_line.get(word(line.get("parentUuid") or line.get("logicalParentUuid")))
            known = self.named.get(agent) or (None if parent is self._main else parent)
            found = known or Conversation(self._name_of_sub_agent(line), self.steps)
            if agent:
                self.named[agent] = found
        self._by_line[word(line.get("uuid"))] = found
        return found

    def _name_of_sub_agent(self, line: Fields) -> str:
        """What the call that started it says. Its first line repeats that call's prompt."""
        prompt = "".join(message.text for message in read_message(line))
        given = (mapping(call.arguments) for call in reversed(self._calls))
        started_by = next((arguments for arguments in given if arguments.get("prompt") == prompt), {})
        return word(started_by.get("description")) or f"agent-{word(line.get('agentId') or line.get('uuid'))[:8]}"

    def _add(self, line: Fields, conversation: Conversation) -> None:
        started, said = since(self.began, line.get("timestamp")), read_message(line)
        if line.get("subtype") == "compact_boundary":
            conversation.start_again()
        elif line["type"] == "user":
            for message in said:
                self._add_users_side(line, message, conversation, started)
        elif line["type"] == "assistant" and mapping(line.get("message")).get("model") == _NO_MODEL:
            self.error = "".join(message.text for message in said) if line.get("isApiErrorMessage") else self.error
        elif line["type"] == "assistant" and (parts := self._replies.pop(_reply_id(line), None)):
            blocks = [message for part in parts for message in read_message(part)]
            reply = as_reply(blocks)
            reply = replace(
                reply, text=reply.text.strip(), tool_calls=tuple({c.id: c for c in reply.tool_calls}.values())
            )
            last, self.error = parts[-1], None
            facts = {"name": word(last.get("model")), "stop_reason": word(last.get("stop_reason")) or None}
            conversation.add_reply(reply, usage=usage_in(last), started=started, **facts)
            self._calls += reply.tool_calls
            for result in (message for message in blocks if message.role == "tool"):
                conversation.add_result(result, started=started)

    def _add_users_side(self, line: Fields, said: Message, conversation: Conversation, at: float | None) -> None:
        if said.role == "tool":
            conversation.add_result(said, ended=at)
        elif line.get("isMeta") or line.get("isCompactSummary") or said.text.lstrip().startswith(_NOT_TYPED):
            conversation.tell(said)
        else:
            self.tasks.append(said.text)
            conversation.add_human(said, started=at) if conversation is self._main else conversation.tell(said)


def _as_typed(text: str) -> str:
    """A slash command is logged in tags."""
    if not text.lstrip().startswith("<command-"):
        return text
    parts = (text.partition(f"<command-{tag}>")[2].partition(f"</command-{tag}>")[0] for tag in ("name", "args"))
    return " ".join(parts).strip() or text


def _reply_id(line: Fields) -> str:
    return word(mapping(line.get("message")).get("id") or line.get("uuid"))
