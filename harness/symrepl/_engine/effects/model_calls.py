"""Telling a model call from any other HTTP request. Recording needs no more of the wire formats than this."""

from symrepl._base.terms import Json

_VERTEX = (":rawPredict", ":streamRawPredict")
_BEDROCK = "/invoke"


def wire_name(method: str, path: str, body: Json) -> str | None:
    """The key in `WIRES` of the format that this request speaks, or None if it is no model call."""
    if method.upper() != "POST" or not isinstance(body, dict):
        return None
    path = path.partition("?")[0].rstrip("/")
    names_model = isinstance(body.get("model"), str) and bool(body["model"])
    if path.endswith("/responses"):
        return "openai-responses" if _asks_for_response(path, body, names_model) else None
    turns = body.get("messages")
    if not isinstance(turns, list) or not (any(_has(turn, "role") for turn in turns) if turns else names_model):
        return None
    if path.endswith("/chat/completions"):
        return "openai-chat"
    if path.endswith("/messages") and names_model:
        return "anthropic-messages"
    # The clouds name the model in the path, and Vertex counts tokens as if that were a model.
    if path.endswith((*_VERTEX, _BEDROCK)) and "/count-tokens:" not in path:
        if "anthropic_version" in body:
            return "anthropic-messages"
        if names_model and path.endswith(_VERTEX):
            return "openai-chat"
    return None


def _asks_for_response(path: str, body: dict[str, Json], names_model: bool) -> bool:
    if _has(body.get("prompt"), "id") and path.endswith("/v1/responses"):
        return True  # A stored prompt holds both the model and the input.
    has_model = names_model or "/openai/" in path
    return has_model and not body.keys().isdisjoint({"input", "previous_response_id", "conversation"})


def _has(value: Json, key: str) -> bool:
    return isinstance(value, dict) and key in value
