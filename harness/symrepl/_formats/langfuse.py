"""Langfuse: a trace downloaded from its page, its API's answers, and batch exports of observations."""

import re
from collections.abc import Iterator

from symrepl._formats.spans import Piece, Span, Summary
from symrepl._formats.values import Fields, first, moment, number, objects, parsed, word, words
from symrepl._providers.loose import mapping
from symrepl._trace import Json, Outcome

_TELLING_TYPES = ("GENERATION", "TOOL", "RETRIEVER", "AGENT", "CHAIN", "EVALUATOR", "EMBEDDING", "GUARDRAIL")
"""An observation of any other type is known by what it holds: one that names a model is a model call."""


def recognises(record: Fields) -> bool:
    return any(_is_observation(entry) or _is_trace(entry) for entry in _entries(record))


def read(record: Fields) -> Iterator[Piece]:
    for entry in _entries(record):
        if _is_observation(entry):
            yield _span(entry, "")
            continue
        trace = mapping(entry.get("trace")) or entry
        trace_id = word(trace.get("id"))
        yield Summary(
            trace_id=trace_id,
            input=parsed(trace.get("input")),
            output=parsed(trace.get("output")),
            outcome=_outcome(first(entry, "scores") or trace.get("scores")),
            conversation_id=word(first(trace, "sessionId", "session_id")) or None,
            tags=words(trace.get("tags")),
        )
        # A download lists the observations twice, and those inside `trace` have no input or output.
        for observation in objects(entry.get("observations")) or objects(trace.get("observations")):
            yield _span(observation, trace_id)


def _entries(record: Fields) -> list[Fields]:
    return objects(record.get("data")) or [record]


def _is_observation(entry: Fields) -> bool:
    return "type" in entry and ({"traceId", "startTime"} <= entry.keys() or {"trace_id", "start_time"} <= entry.keys())


def _is_trace(entry: Fields) -> bool:
    trace = mapping(entry.get("trace")) or entry
    listed = entry.get("observations", trace.get("observations"))
    return (
        isinstance(listed, list)
        and "messages" not in entry
        and ("id" in trace or any(map(_is_observation, objects(listed))))
    )


def _outcome(scores: Json) -> Outcome:
    """Only a score that says so by its name: on others, 1 may as well mean a hallucination."""
    for score in objects(scores):
        if word(score.get("name")).lower() in ("success", "passed") and number(score.get("value")) in (0, 1):
            return "passed" if number(score["value"]) else "failed"
    return "unknown"


def _tokens(counts: Fields, kind: str) -> float:
    """Langfuse counts each token under one name, such as `input` or `input_cache_read`, and adds them up so."""
    return sum(number(count) or 0 for name, count in counts.items() if re.search(kind, name) and "Cost" not in name)


def _span(observation: Fields, trace_id: str) -> Span:
    metadata = mapping(parsed(observation.get("metadata")))
    counts = mapping(first(observation, "usageDetails", "usage_details", "usage"))
    kind = word(observation.get("type"))
    own = {
        "langfuse.observation.type": kind if kind in _TELLING_TYPES else None,
        "input.value": observation.get("input"),
        "output.value": observation.get("output"),
        "metadata": metadata,
        "gen_ai.response.model": first(observation, "model", "providedModelName", "provided_model_name"),
        "gen_ai.usage.input_tokens": _tokens(counts, "input") or first(observation, "promptTokens", "inputUsage"),
        "gen_ai.usage.output_tokens": _tokens(counts, "output")
        or first(observation, "completionTokens", "outputUsage"),
        "gen_ai.usage.cache_read.input_tokens": _tokens(counts, "cached|cache_read"),
        "gen_ai.usage.cache_creation.input_tokens": _tokens(counts, "cache_creation|cache_write"),
    }
    failed = observation.get("level") == "ERROR"
    return Span(
        trace_id=trace_id or word(first(observation, "traceId", "trace_id")),
        id=word(observation.get("id")),
        parent=word(first(observation, "parentObservationId", "parent_observation_id")),
        name=word(observation.get("name")),
        started=moment(first(observation, "startTime", "start_time")),
        ended=moment(first(observation, "endTime", "end_time")),
        attributes={**mapping(parsed(metadata.get("attributes"))), **{k: v for k, v in own.items() if v}},
        error=word(first(observation, "statusMessage", "status_message")) if failed else None,
    )
