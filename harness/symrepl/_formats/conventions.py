"""What a span's attributes mean: the GenAI conventions old and new, OpenInference, OpenLLMetry and others."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Literal

from symrepl._formats.conversation import error_in, failure_of
from symrepl._formats.messages import (
    is_message,
    read_message,
    read_prompt,
    read_reply,
    read_system,
    read_tools,
    unwrapped_result,
)
from symrepl._formats.spans import Event, Span
from symrepl._formats.values import Fields, first, objects, parsed, usage, word, words
from symrepl._providers.content import merged
from symrepl._providers.loose import mapping, sequence
from symrepl._trace import Json, Message, Step

SpanKind = Literal["model", "tool", "agent", "evaluator", "other", "unmarked"]

_KIND_KEYS = (
    "gen_ai.operation.name", "openinference.span.kind", "traceloop.span.kind", "llm.request.type",
    "langsmith.span.kind", "mlflow.spanType", "ai.operationId", "langfuse.observation.type",
)  # fmt: skip
_KINDS: dict[str, SpanKind] = {
    **dict.fromkeys(("chat", "text_completion", "generate_content", "completion", "llm"), "model"),
    **dict.fromkeys(("chat_model", "generation", "dogenerate", "dostream"), "model"),
    **dict.fromkeys(("execute_tool", "tool", "toolcall", "retriever", "retrieval"), "tool"),
    **dict.fromkeys(("invoke_agent", "agent"), "agent"),
    **dict.fromkeys(("embeddings", "embedding", "doembed", "rerank", "reranker", "create_agent"), "other"),
    **dict.fromkeys(("guardrail", "invoke_workflow"), "other"),
    "evaluator": "evaluator",
}
_MODEL = ("gen_ai.response.model", "gen_ai.request.model", "llm.model_name", "ai.model.id")
_INPUT = ("input.value", "traceloop.entity.input", "langfuse.observation.input", "mlflow.spanInputs")
_OUTPUT = ("output.value", "traceloop.entity.output", "langfuse.observation.output", "mlflow.spanOutputs")
_PROMPT = (
    "gen_ai.input.messages", "llm.input_messages", "gen_ai.prompt", "ai.prompt.messages",
    "gcp.vertex.agent.llm_request",
)  # fmt: skip
_REPLY = ("gen_ai.output.messages", "llm.output_messages", "gen_ai.completion", "gcp.vertex.agent.llm_response")
_OFFERED = ("gen_ai.tool.definitions", "llm.tools", "llm.request.functions", "ai.prompt.tools")
_ARGUMENTS = (
    "gen_ai.tool.call.arguments", "gcp.vertex.agent.tool_call_args", "tool_arguments", "ai.toolCall.args",
    "ai.toolCall.input", *_INPUT,
)  # fmt: skip
_RESULT = (
    "gen_ai.tool.call.result", "gcp.vertex.agent.tool_response", "tool_response", "ai.toolCall.result",
    "ai.toolCall.output", *_OUTPUT,
)  # fmt: skip
_TOKENS_IN = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
_TOKENS_OUT = ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion")
_TOKENS_CACHED = (
    "gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens",
    "llm.token_count.prompt_details.cache_read",
)  # fmt: skip
_TOKENS_TO_CACHE = (
    "gen_ai.usage.cache_creation.input_tokens", "gen_ai.usage.cache_creation_input_tokens",
    "llm.token_count.prompt_details.cache_write",
)  # fmt: skip
_MESSAGE_EVENT = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message")


def kind_of(span: Span) -> SpanKind:
    marks = (word(parsed(span.attributes.get(key))).lower().rpartition(".")[2] for key in _KIND_KEYS)
    kind = next((_KINDS[mark] for mark in marks if mark in _KINDS), None)
    if kind == "tool" and tool_name(span).startswith("(merged"):
        return "other"  # Google's ADK sums up parallel calls in one more span.
    if kind:
        return kind
    if first(span.attributes, "gen_ai.tool.name"):
        return "tool"
    is_marked = first(span.attributes, *_KIND_KEYS)
    return "model" if not is_marked and first(span.attributes, *_MODEL) else "unmarked"


def agent_of(span: Span, kind: SpanKind) -> str:
    """The agent that the span itself names, if any."""
    metadata = mapping(parsed(span.attributes.get("metadata")))
    keys = ("gen_ai.agent.name", "agent.name", "agent_name", "lc_agent_name", "graph.node.id")
    if named := word(first({**metadata, **span.attributes}, *keys)):
        return named
    if kind == "agent":
        # CrewAI's span is named for a method, and shows its agent only as a repr.
        role = re.search(r"\brole='([^']+)'", word(mapping(parsed(first(span.attributes, *_INPUT))).get("agent")))
        name = word(span.attributes.get("traceloop.entity.name")) or span.name
        return role[1].strip() if role else name.removeprefix("invoke_agent").removesuffix(".agent").strip()
    return ""


def graph_node_of(span: Span) -> str:
    """In LangGraph an agent is a node; the nodes inside an agent's own graph are only its parts."""
    metadata = mapping(parsed(span.attributes.get("metadata")))
    outer = word(metadata.get("langgraph_checkpoint_ns")).split("|")[:-1]
    node = metadata.get("langgraph_node") or span.attributes.get("traceloop.association.properties.langgraph_node")
    return outer[-1].partition(":")[0] if outer else word(node)


def tool_name(span: Span) -> str:
    named = first(span.attributes, "gen_ai.tool.name", "tool.name", "ai.toolCall.name", "traceloop.entity.name")
    return word(named) or span.name.removeprefix("execute_tool ")


def call_id_of(span: Span) -> str:
    return word(first(span.attributes, "gen_ai.tool.call.id", "tool_call.id", "tool.id", "ai.toolCall.id"))


def error_of(span: Span) -> str | None:
    kind = word(span.attributes.get("error.type"))
    if span.error is None and not kind:
        return None
    raised = next((event.attributes for event in span.events if event.name.endswith("exception")), {})
    told = ": ".join(words([raised.get("exception.type"), raised.get("exception.message")]))
    return span.error or told or kind or "The span's status is an error."


def prompt_of(span: Span) -> tuple[Message, ...]:
    attributes, events = _content(span)
    said = [_event_message(event, role[1]) for event in events if (role := _MESSAGE_EVENT.fullmatch(event.name))]
    candidates = (*(_nested(attributes, key) for key in _PROMPT), said, first(attributes, *_INPUT))
    prompt = next(filter(None, map(read_prompt, candidates)), ())
    prompt = tuple(_with_tool_roles(prompt))
    if any(message.role == "system" for message in prompt):
        return prompt
    system = attributes.get("gen_ai.system_instructions") or _response(attributes).get("instructions")
    return read_system(system) + prompt


def reply_of(span: Span) -> Message | None:
    attributes, events = _content(span)
    chosen = [_event_message(event, "assistant") for event in events if event.name == "gen_ai.choice"]
    text, calls = first(attributes, "ai.response.text", "ai.response.object"), attributes.get("ai.response.toolCalls")
    vercel = {"role": "assistant", "content": text, "tool_calls": calls} if text or calls else None
    candidates = [*(_nested(attributes, key) for key in _REPLY), chosen[:1], vercel]
    # Flattened completions may leave out the role.
    listed = (
        [entry if is_message(entry) else {"role": "assistant", **entry} for entry in objects(value)] or value
        for value in candidates
    )
    return next(filter(None, map(read_reply, (*listed, first(attributes, *_OUTPUT)))), None)


def input_of(span: Span) -> Json:
    return parsed(first(_content(span)[0], *_INPUT, "gen_ai.input.messages"))


def output_of(span: Span) -> Json:
    return parsed(first(_content(span)[0], *_OUTPUT, "gen_ai.output.messages", "final_result"))


def model_step(span: Span) -> Step:
    """Without its index, agent, prompt and times, which depend on the rest of the trace."""
    attributes = _content(span)[0]
    request = mapping(parsed(first(attributes, "gcp.vertex.agent.llm_request", *_INPUT)))
    offered = (
        *(_nested(attributes, key) for key in _OFFERED),
        *(body.get("tools") for body in (request, mapping(request.get("config")), _response(attributes))),
    )
    reasons = ("gen_ai.response.finish_reasons", "gen_ai.completion.0.finish_reason", "llm.finish_reason")
    outputs = objects(parsed(attributes.get("gen_ai.output.messages")))
    reason = first(attributes, *reasons) or [output.get("finish_reason") for output in outputs]
    reply = reply_of(span)
    return Step(
        index=0,
        kind="model",
        name=word(first(attributes, *_MODEL)) or span.name,
        output=None if reply is None else str(reply),
        error=error_of(span),
        tools=next(filter(None, map(read_tools, offered)), ()),
        reply=reply,
        stop_reason=next(iter(words(parsed(reason))), None),
        usage=usage(*(first(attributes, *k) for k in (_TOKENS_IN, _TOKENS_OUT, _TOKENS_CACHED, _TOKENS_TO_CACHE))),
    )


def tool_step(span: Span) -> Step:
    attributes, events = _content(span)
    in_events = {event.name: _body(event) for event in events}
    arguments = _present(attributes, _ARGUMENTS, in_events.get("gen_ai.tool.message", {}).get("content"))
    output = _present(attributes, _RESULT, unwrapped_result(parsed(in_events.get("gen_ai.choice", {}).get("message"))))
    if output is None:
        output = _nested(attributes, "retrieval.documents")
    error = error_of(span) or error_in(output)
    if is_message(output) and (said := read_message(output)) and said[0].role == "tool":
        result = merged(said)
        output, error = result.text, error or failure_of(result)
    return Step(index=0, kind="tool", name=tool_name(span), arguments=arguments, output=output, error=error)


def _with_tool_roles(prompt: tuple[Message, ...]) -> Iterator[Message]:
    """Langfuse's LangChain callback writes a tool's name in place of its role."""
    asked: set[str] = set()
    for message in prompt:
        if message.role == "assistant" and message.name in asked and not message.tool_calls:
            message = replace(message, role="tool")
        elif message.role == "tool":
            asked.discard(message.name or "")
        else:
            asked = {call.name for call in message.tool_calls}
        yield message


def _present(attributes: Fields, keys: tuple[str, ...], default: Json) -> Json:
    """Unlike `first`, keeps an empty value: a search that found nothing matters."""
    return parsed(next((attributes[key] for key in keys if attributes.get(key) is not None), default))


def _content(span: Span) -> tuple[Fields, list[Event]]:
    """The attributes, with those that exporters move into an event for their size; and the events."""
    # Pydantic AI's first format keeps its events in an attribute.
    inlined = objects(parsed(span.attributes.get("events")))
    events = [*span.events, *(Event(word(event.get("event.name")), event) for event in inlined)]
    moved = {k: v for event in events for k, v in event.attributes.items() if k.startswith("gen_ai.")}
    return {**moved, **span.attributes}, events


def _response(attributes: Fields) -> Fields:
    """OpenAI's Responses API repeats the request's instructions and tools in its answer."""
    body = mapping(parsed(first(attributes, *_OUTPUT)))
    return body if body.get("object") == "response" else {}


def _body(event: Event) -> Fields:
    return mapping(parsed(first(event.attributes, "body", "gen_ai.event.content"))) or event.attributes


def _event_message(event: Event, role: str) -> Fields:
    body = _body(event)
    inner = parsed(body.get("message"))
    message = {"tool_calls": body.get("tool_calls"), **(mapping(inner) or {"content": inner, **body})}
    blocks = objects(parsed(message.get("content")))
    is_blocks = any(first(block, "text", "toolUse", "toolResult") for block in blocks)
    content = sequence(parsed(message["content"])) if is_blocks else message.get("content")
    call_id = message.get("id") if role == "tool" else None
    return {"role": role, "tool_call_id": call_id, **message, "content": content}


def _nested(attributes: Fields, name: str) -> Json:
    """An attribute's value, put together again where it was flattened to `name.0.role` and the like."""
    tree: dict[str, Json] = {}
    for key, value in attributes.items():
        if key.startswith(name + "."):
            *path, leaf = key[len(name) + 1 :].split(".", maxsplit=16)
            branch = tree
            for part in path:
                if not isinstance(branch.get(part), _Branch):
                    branch[part] = _Branch()
                branch = branch[part]
            branch[leaf] = value
    flattened = _with_lists(tree)
    return flattened if isinstance(flattened, list) else attributes.get(name)


class _Branch(dict[str, Json]):
    """Made by `_nested`, unlike an attribute's own value, which must not be changed."""


def _with_lists(tree: Mapping[str, Json]) -> Json:
    values = {key: _with_lists(value) if isinstance(value, _Branch) else value for key, value in tree.items()}
    positions = sorted((key for key in values if key.isdecimal()), key=lambda key: (len(key), key))
    return [values[key] for key in positions] if positions else values
