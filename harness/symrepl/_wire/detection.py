"""Telling a model call from any other HTTP request."""

from symrepl._trace import Json
from symrepl._wire.anthropic_messages import AnthropicMessages
from symrepl._wire.loose import mapping, sequence, string
from symrepl._wire.openai_chat import OpenAIChat
from symrepl._wire.openai_responses import OpenAIResponses

_VERTEX = (":rawPredict", ":streamRawPredict")
_BEDROCK = "/invoke"


def wire_name(method: str, path: str, body: Json) -> str | None:
    """The key in `WIRES` of the format that this request speaks, or None if it is no model call."""
    if method.upper() != "POST" or not isinstance(body, dict):
        return None
    path = path.partition("?")[0].rstrip("/")
    names_model = bool(string(body.get("model")))
    if path.endswith(OpenAIResponses.endpoint):
        return "openai-responses" if _asks_for_response(path, body) else None
    turns = sequence(body.get("messages"))
    if not (any("role" in mapping(turn) for turn in turns) or (names_model and body.get("messages") == [])):
        return None
    if path.endswith(OpenAIChat.endpoint):
        return "openai-chat"
    if path.endswith(AnthropicMessages.endpoint) and names_model:
        return "anthropic-messages"
    # The clouds name the model in the path, and Vertex counts tokens as if that were a model.
    if path.endswith((*_VERTEX, _BEDROCK)) and "/count-tokens:" not in path:
        if "anthropic_version" in body:
            return "anthropic-messages"
        if names_model and path.endswith(_VERTEX):
            return "openai-chat"
    return None


def _asks_for_response(path: str, body: dict[str, Json]) -> bool:
    if "id" in mapping(body.get("prompt")) and path.endswith("/v1/responses"):
        return True  # A stored prompt holds both the model and the input.
    has_model = bool(string(body.get("model"))) or "/openai/" in path
    return has_model and not body.keys().isdisjoint({"input", "previous_response_id", "conversation"})
