"""OpenAI's chat completions, which most other servers speak too. They cache a prompt's start unasked."""

import contextlib

import openai
from openai.types.chat import ChatCompletion, ChatCompletionMessageParam

from symrepl._analyst.provider import PLAIN_REPLY_TOKENS, TIMEOUT, Prompt, Reply, UnreachableError, failure
from symrepl._trace import Json, Usage

_FAULTS = {"length": "it was cut off", "content_filter": "it was a refusal"}


class Client:
    """A model behind OpenAI's SDK."""

    def __init__(self, model: str) -> None:
        self._model = model
        self._takes_schema = True
        try:
            self._sdk = openai.OpenAI(timeout=TIMEOUT)
        except openai.OpenAIError:
            raise UnreachableError(
                f"Asking {model} needs a key. Set OPENAI_API_KEY; for a server that wants none, to any text."
            ) from None

    def reply(self, prompt: Prompt, schema: Json, most_tokens: int) -> Reply:
        try:
            completion = self._complete(prompt, schema, most_tokens)
        except (openai.OpenAIError, ValueError) as error:  # ValueError: a body that is not JSON.
            raise failure(error, "OPENAI") from None
        if not isinstance(completion, ChatCompletion) or not completion.choices:
            said = getattr(completion, "error", None) or "its answer is no chat completion"
            raise failure(ValueError(said), "OPENAI")
        choice, usage = completion.choices[0], Usage()
        if used := completion.usage:
            cached = used.prompt_tokens_details.cached_tokens if used.prompt_tokens_details else 0
            usage = Usage(used.prompt_tokens or 0, used.completion_tokens or 0, cached or 0)
        fault = "it was a refusal" if choice.message.refusal else _FAULTS.get(choice.finish_reason)
        return Reply(choice.message.content or "", usage, fault)

    def close(self) -> None:
        self._sdk.close()

    def _complete(self, prompt: Prompt, schema: Json, most_tokens: int) -> ChatCompletion:
        """Servers that take no schema say so in words of their own, so any refusal is tried once without it."""
        create = self._sdk.chat.completions.create
        if self._takes_schema:
            with contextlib.suppress(openai.BadRequestError, openai.UnprocessableEntityError):
                return create(
                    model=self._model,
                    max_completion_tokens=most_tokens,
                    messages=_messages(prompt),
                    response_format={
                        "type": "json_schema",
                        "json_schema": {"name": schema["title"], "schema": schema, "strict": True},
                    },
                )
        messages = _messages(prompt.with_schema(schema))
        completion = create(model=self._model, max_tokens=min(most_tokens, PLAIN_REPLY_TOKENS), messages=messages)
        self._takes_schema = False
        return completion


def _messages(prompt: Prompt) -> list[ChatCompletionMessageParam]:
    messages: list[ChatCompletionMessageParam] = [{"role": "system", "content": prompt.instructions}]
    for at, text in enumerate(prompt.conversation):
        messages.append({"role": "assistant", "content": text} if at % 2 else {"role": "user", "content": text})
    return messages
