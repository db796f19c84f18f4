"""Anthropic's Messages API."""

import contextlib

import anthropic
from anthropic.types import CacheControlEphemeralParam, Message, MessageParam, TextBlockParam

from symrepl._analyst.provider import PLAIN_REPLY_TOKENS, TIMEOUT, Prompt, Reply, UnreachableError, failure
from symrepl._trace import Json, Usage

_CACHE: CacheControlEphemeralParam = {"type": "ephemeral"}
_FAULTS = {
    "max_tokens": "it was cut off",
    "model_context_window_exceeded": "it was cut off",
    "pause_turn": "it was cut off",
    "refusal": "it was a refusal",
    "schema_enforcement_failed": "it did not keep to the schema",
}


class Client:
    """A model behind Anthropic's SDK."""

    def __init__(self, model: str) -> None:
        self._model = model
        self._takes_schema = True
        self._sdk = anthropic.Anthropic(timeout=TIMEOUT)

    def reply(self, prompt: Prompt, schema: Json, most_tokens: int) -> Reply:
        try:
            message = self._create(prompt, schema, most_tokens)
        except (anthropic.AnthropicError, ValueError) as error:  # ValueError: a body that is not JSON.
            raise failure(error, "ANTHROPIC") from None
        except TypeError as error:
            if "authentication" not in str(error):
                raise
            raise UnreachableError(f"Asking {self._model} needs a key. Set ANTHROPIC_API_KEY.") from None
        if not isinstance(message, Message) or message.content is None or message.usage is None:
            raise failure(ValueError("the server's answer is no message"), "ANTHROPIC")
        used, cached = message.usage, message.usage.cache_read_input_tokens or 0
        return Reply(
            "".join(block.text for block in message.content if block.type == "text"),
            Usage(
                used.input_tokens + cached + (used.cache_creation_input_tokens or 0),
                used.output_tokens,
                cached,
                used.cache_creation_input_tokens or 0,
            ),
            _FAULTS.get(message.stop_reason or ""),
        )

    def close(self) -> None:
        self._sdk.close()

    def _create(self, prompt: Prompt, schema: Json, most_tokens: int) -> Message:
        """Older models and other servers take no schema, so any refusal is tried once without it."""
        if self._takes_schema:
            with contextlib.suppress(anthropic.BadRequestError, anthropic.UnprocessableEntityError):
                return self._sdk.messages.create(
                    model=self._model,
                    max_tokens=most_tokens,
                    system=[{"type": "text", "text": prompt.instructions, "cache_control": _CACHE}],
                    messages=_messages(prompt),
                    output_config={"format": {"type": "json_schema", "schema": anthropic.transform_schema(schema)}},
                )
        message = self._sdk.messages.create(
            model=self._model,
            max_tokens=min(most_tokens, PLAIN_REPLY_TOKENS),
            system=prompt.with_schema(schema).instructions,
            messages=_messages(prompt),
        )
        self._takes_schema = False
        return message


def _messages(prompt: Prompt) -> list[MessageParam]:
    """The cache is marked where the material ends, and at the end of a conversation that has begun to grow."""
    material, turns = _blocks(prompt.material), _blocks(prompt.turns)
    for block in (*material[-1:], *turns[1:][-1:]):
        block["cache_control"] = _CACHE
    messages: list[MessageParam] = [{"role": "user", "content": [*material, turns[0]]}]
    for reply, question in zip(turns[1::2], turns[2::2], strict=True):
        messages += [{"role": "assistant", "content": [reply]}, {"role": "user", "content": [question]}]
    return messages


def _blocks(texts: tuple[str, ...]) -> list[TextBlockParam]:
    return [{"type": "text", "text": text} for text in texts]
