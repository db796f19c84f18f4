"""The lists of a model request whose order has no meaning, and which libraries therefore build from sets."""

import json

from symrepl._providers.loose import Document, mapping
from symrepl._trace import Json

_TOOLS = {"tools", "functions", "functionDeclarations", "function_declarations"}
_OPTIONS = {"stop", "stop_sequences", "stopSequences", "include", "anthropic_beta", "allowedFunctionNames"}
_SCHEMA_LISTS = {"required", "enum", "type"}
_UNORDERED = _TOOLS | _OPTIONS | _SCHEMA_LISTS
_SCHEMA_VALUES = {"default", "const", "example", "examples", "input_examples"}
_NAMED_SCHEMAS = {"properties", "patternProperties", "$defs", "definitions"}
_CACHE_MARK = "cache_control"
_BETAS = "anthropic-beta"


def sorted_body(body: Document, conversation_key: str) -> Document:
    """The same for two bodies, in any API, that differ only in the order of such lists. It is not for sending."""
    return {key: value if key == conversation_key else _sorted(key, value) for key, value in body.items()}


def sorted_headers(headers: dict[str, str]) -> dict[str, str]:
    if _BETAS not in headers:
        return headers
    return headers | {_BETAS: ",".join(sorted(name.strip() for name in headers[_BETAS].split(",")))}


def _sorted(key: str, value: Json) -> Json:
    if key in _SCHEMA_VALUES:
        return value
    if isinstance(value, dict):
        # A parameter's name is no keyword, even if it is `default`.
        return {name: _sorted("" if key in _NAMED_SCHEMAS else name, each) for name, each in value.items()}
    if not isinstance(value, list):
        return value
    items = [_sorted("", item) for item in value]
    if key not in _UNORDERED:
        return items
    # A cache mark belongs to a position: libraries put it on whichever tool comes last.
    marks = [mapping(item).pop(_CACHE_MARK, None) for item in items]
    return [sorted(items, key=lambda item: json.dumps(item, sort_keys=True)), marks]
