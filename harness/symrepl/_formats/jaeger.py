"""Jaeger's own JSON, from its query API or its download button."""

from collections.abc import Iterator

from symrepl._formats.spans import Event, Piece, Span
from symrepl._formats.values import Fields, first, number, objects, word
from symrepl._providers.loose import mapping
from symrepl._trace import Json


def recognises(record: Fields) -> bool:
    return bool(_traces(record))


def read(record: Fields) -> Iterator[Piece]:
    for trace in _traces(record):
        for span in objects(trace.get("spans")):
            process = mapping(trace.get("processes")).get(word(span.get("processID"))) or span.get("process")
            tags = _tags(span.get("tags"))
            failed = word(tags.get("error")).lower() == "true" or tags.get("otel.status_code") == "ERROR"
            parents = sorted(objects(span.get("references")), key=lambda ref: ref.get("refType") != "CHILD_OF")
            started = number(span.get("startTime"))
            logs = (_tags(log.get("fields")) for log in objects(span.get("logs")))
            yield Span(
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


def _traces(record: Fields) -> list[Fields]:
    return [trace for trace in objects(record.get("data")) or [record] if {"traceID", "spans"} <= trace.keys()]


def _tags(pairs: Json) -> Fields:
    return {word(pair.get("key")): pair.get("value") for pair in objects(pairs)}
