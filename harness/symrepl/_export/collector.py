"""Sending runs to an OpenTelemetry collector, over HTTP."""

import base64
import contextlib
import http.client
import json
import os
import urllib.error
import urllib.parse
import urllib.request

from symrepl._base.errors import SymreplError
from symrepl._base.text import counted, one_line
from symrepl._store.reports import as_json
from symrepl._trace import Json

_SECONDS = 30
_MAX_ANSWER = 2**22


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would follow one without the runs, and a login page would pass for success."""

    def redirect_request(self, *arguments: object) -> None:
        return None


def send(request: Json, endpoint: str) -> None:
    """OpenTelemetry's own variables give the headers, and choose protobuf in place of JSON."""
    address = _address(endpoint)
    url = (address if address.path.strip("/") else address._replace(path="/v1/traces")).geturl()
    text, kind = as_json(request), "protobuf" if _setting("PROTOCOL") == "http/protobuf" else "json"
    posted = urllib.request.Request(url, _protobuf(text) if kind == "protobuf" else text.encode())
    posted.add_header("Content-Type", "application/x-protobuf" if kind == "protobuf" else "application/json")
    for name, value in urllib.parse.parse_qsl(_setting("HEADERS").replace("+", "%2B"), separator=","):
        posted.add_header(name.strip(), value.strip())
    try:
        with urllib.request.build_opener(_NoRedirects).open(posted, timeout=_SECONDS) as response:
            answer = response.read(_MAX_ANSWER)
    except urllib.error.HTTPError as error:
        raise SymreplError(
            f"{address.hostname} answered {error.code} {error.reason}. A key goes in OTEL_EXPORTER_OTLP_HEADERS; "
            "for a backend that takes no JSON, set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf."
        ) from None
    except (OSError, http.client.HTTPException) as error:
        cause = error if isinstance(error, OSError) else "it does not speak HTTP"
        raise SymreplError(
            f"Cannot send to {address.hostname}: {cause}. Check --endpoint: the usual port is 4318, not gRPC's 4317."
        ) from None
    except ValueError:  # Its text would quote the key.
        raise SymreplError("--endpoint or OTEL_EXPORTER_OTLP_HEADERS holds a character that HTTP forbids.") from None
    rejected, why = _rejected(answer, kind == "protobuf")
    if rejected:
        raise SymreplError(
            f"{address.hostname} rejected {counted(rejected, 'span')} of a run: {one_line(why) or 'no reason given'}. "
            "Later runs were not sent. Check the collector's limits; a span holds its step's whole prompt."
        )


def _rejected(answer: bytes, is_protobuf: bool) -> tuple[int, str]:
    """A collector answers 200 also where it has dropped spans, and then counts them in `partialSuccess`."""
    with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        fields = json.loads(answer)
        partial = fields.get("partialSuccess") or fields["partial_success"]
        count = partial.get("rejectedSpans") or partial["rejected_spans"]
        return int(count), str(partial.get("errorMessage") or partial.get("error_message", ""))
    if is_protobuf:
        from google.protobuf.message import DecodeError
        from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

        with contextlib.suppress(DecodeError):
            partial = ExportTraceServiceResponse.FromString(answer).partial_success
            return partial.rejected_spans, partial.error_message
    return 0, ""


def _address(endpoint: str) -> urllib.parse.SplitResult:
    with contextlib.suppress(ValueError):
        address = urllib.parse.urlsplit(endpoint)
        if address.scheme in ("http", "https") and address.hostname and address.port != 0 and not address.username:
            return address
    raise SymreplError(
        "--endpoint takes an address such as http://localhost:4318. A key goes in OTEL_EXPORTER_OTLP_HEADERS."
    )


def _setting(name: str) -> str:
    return os.environ.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}", "")


def _protobuf(text: str) -> bytes:
    try:
        from google.protobuf.json_format import ParseDict
        from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
    except ImportError:
        raise SymreplError("To send protobuf, run `pip install opentelemetry-proto`.") from None
    return ParseDict(json.loads(text, object_hook=_with_base64_ids), ExportTraceServiceRequest()).SerializeToString()


def _with_base64_ids(fields: dict[str, Json]) -> dict[str, Json]:
    """OTLP writes ids in hex, where protobuf's own mapping has base64."""
    ids = fields.keys() & {"traceId", "spanId", "parentSpanId"}
    return fields | {key: base64.b64encode(bytes.fromhex(fields[key])).decode() for key in ids}
