"""OpenTelemetry as JSON: OTLP with its logs, Tempo's and Jaeger's exports, and the Python SDK's console exporter."""

import base64
import re
from collections.abc import Iterator

from symrepl._formats.spans import Event, Log, Piece, Span
from symrepl._formats.values import Fields, first, moment, number, objects, word
from symrepl._providers.loose import mapping
from symrepl._trace import Json

_RESOURCES = ("resourceSpans", "resource_spans", "batches", "resourceLogs", "resource_logs")
_SCOPES = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans", "scopeLogs", "scope_logs")
_BASE64_ID = re.compile(r"[A-Za-z0-9+/]{11}=|[A-Za-z0-9+/]{22}==")


def recognises(record: Fields) -> bool:
    return any(key in _export(record) for key in _RESOURCES) or _is_lone_span(record) or bool(_jaeger_traces(record))


def read(record: Fields) -> Iterator[Piece]:
    if _is_lone_span(record):
        yield _span({**record, **mapping(record.get("context"))}, mapping(record.get("resource")))
    for trace in _jaeger_traces(record):
        yield from (_jaeger_span(span, trace) for span in objects(trace.get("spans")))
    for key in _RESOURCES:
        for resource in objects(_export(record).get(key)):
            for scope in objects(first(resource, *_SCOPES)):
                yield from (_span(span, mapping(resource.get("resource"))) for span in objects(scope.get("spans")))
                yield from map(_log, objects(first(scope, "logRecords", "log_records")))


def _export(record: Fields) -> Fields:
    """Tempo's second API wraps an export in `trace`, and Jaeger's third in `result`."""
    return mapping(first(record, "trace", "result")) or record


def _is_lone_span(record: Fields) -> bool:
    return "name" in record and bool(first({**record, **mapping(record.get("context"))}, "span_id", "spanId"))


def _span(span: Fields, resource: Fields) -> Span:
    status = mapping(span.get("status"))
    failed = word(first(status, "code", "status_code")).upper() in ("2", "ERROR", "STATUS_CODE_ERROR")
    return Span(
        trace_id=_id(span, "traceId", "trace_id"),
        id=_id(span, "spanId", "span_id"),
        parent=_id(span, "parentSpanId", "parent_span_id", "parent_id"),
        name=word(span.get("name")),
        service=word(_attributes(resource.get("attributes")).get("service.name")),
        started=moment(first(span, "startTimeUnixNano", "start_time_unix_nano", "start_time")),
        ended=moment(first(span, "endTimeUnixNano", "end_time_unix_nano", "end_time")),
        attributes=_attributes(span.get("attributes")),
        events=tuple(
            Event(word(event.get("name")), _attributes(event.get("attributes")))
            for event in objects(span.get("events"))
        ),
        error=word(first(status, "message", "description")) if failed else None,
    )


def _log(log: Fields) -> Log:
    attributes = _attributes(log.get("attributes"))
    name = word(first(log, "eventName", "event_name") or attributes.get("event.name"))
    event = Event(name, {**attributes, "body": _value(log.get("body"))})
    return Log(_id(log, "traceId", "trace_id"), _id(log, "spanId", "span_id"), event)


def _id(record: Fields, *keys: str) -> str:
    """OTLP asks for hex; an export made by protobuf's own JSON mapping has base64."""
    written = word(first(record, *keys))
    return base64.b64decode(written).hex() if _BASE64_ID.fullmatch(written) else written.removeprefix("0x")


def _attributes(pairs: Json) -> Fields:
    return mapping(pairs) or {word(pair.get("key")): _value(pair.get("value")) for pair in objects(pairs)}


def _value(typed: Json) -> Json:
    if not isinstance(typed, dict):
        return typed
    for kind, value in typed.items():
        if kind.startswith("array"):
            return [_value(item) for item in objects(mapping(value).get("values"))]
        if kind.startswith("kvlist"):
            return _attributes(mapping(value).get("values"))
        if kind.startswith("int") and re.fullmatch(r"-?[0-9]{1,19}", word(value)):
            return int(word(value))
        if value is not None:
            return value
    return None


def _jaeger_span(span: Fields, trace: Fields) -> Span:
    process = mapping(trace.get("processes")).get(word(span.get("processID"))) or span.get("process")
    tags, started = _attributes(span.get("tags")), number(span.get("startTime"))
    failed = word(tags.get("error")).lower() == "true" or tags.get("otel.status_code") == "ERROR"
    parents = sorted(objects(span.get("references")), key=lambda ref: ref.get("refType") != "CHILD_OF")
    logs = (_attributes(log.get("fields")) for log in objects(span.get("logs")))
    return Span(
        trace_id=word(span.get("traceID") or trace.get("traceID")),
        id=word(span.get("spanID")),
        parent=word(parents[0].get("spanID") if parents else span.get("parentSpanID")),
        name=word(span.get("operationName")),
        service=word(mapping(process).get("serviceName")),
        started=None if started is None else started / 1e6,
        ended=None if started is None else (started + (number(span.get("duration")) or 0)) / 1e6,
        attributes=tags,
        events=tuple(Event(word(first(log, "event", "event.name")), log) for log in logs),
        error=word(tags.get("otel.status_description")) if failed else None,
    )


def _jaeger_traces(record: Fields) -> list[Fields]:
    return [trace for trace in objects(record.get("data")) or [record] if {"traceID", "spans"} <= trace.keys()]
