"""The providers' wire formats: read a call, add a hint to it, write an answer for it."""

from collections.abc import Mapping

from symrepl._providers.anthropic_messages import AnthropicMessages
from symrepl._providers.openai_chat import OpenAIChat
from symrepl._providers.openai_responses import OpenAIResponses
from symrepl._providers.protocol import Answer, Reply, Wire

WIRES: Mapping[str, Wire] = {
    "openai-chat": OpenAIChat(),
    "openai-responses": OpenAIResponses(),
    "anthropic-messages": AnthropicMessages(),
}

__all__ = ["WIRES", "Answer", "Reply", "Wire"]
