import csv
import json
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import polars
import pytest
from google.protobuf.json_format import Parse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

import symrepl
from support.shared_data import shared_data
from symrepl._cli.export import export
from symrepl._export.transcript import chat_record
from symrepl._trace import Message, Step, ToolCall, Trace

BUNDLES = Path(__file__).parents[2] / "bundles"
DEMO = BUNDLES / "demo"
FAILURE = DEMO / "failure.symrepl"
FORMATS = {"otlp": "json", "atif": "json", "chat": "jsonl", "csv": "csv", "parquet": "parquet"}
HOSTILE = ['=HYPERLINK("http://x")', " +1", "@SUM(A1)", "'quoted", '<script>alert(1)</script>\r\n,"', "\x1b[2J"]


def comparable(trace):
    steps = [(replace(step, prompt=None, anchor=False), step.input) for step in trace.steps]
    return replace(trace, source="", format="", steps=()), steps


def exported(folder, form, *paths):
    out = folder / f"out.{FORMATS.get(form, 'jsonl')}"
    assert export(list(paths), form, out, None, as_object=False) == 0
    return out


def lines_of(file):
    return [json.loads(line) for line in file.read_text().split("\n") if line]


@pytest.fixture
def hostile_log(tmp_path):
    messages = [{"role": role, "content": text, "name": text} for text in HOSTILE for role in ("user", "assistant")]
    call = {"id": "c", "type": "function", "function": {"name": "find", "arguments": '{"@text": ["x"]}'}}
    odd = [{"role": "tool", "tool_call_id": "lost", "content": "42"}, {"role": "assistant", "tool_calls": [call]}]
    chats = [{"id": "=1+1", "messages": messages}, {"messages": []}, {"id": "odd", "messages": odd}]
    (log := tmp_path / "log.json").write_text(json.dumps(chats))
    return log


@pytest.mark.parametrize("form", FORMATS)
def test_runs_of_every_framework_read_back_into_the_same_steps(tmp_path, form, hostile_log):
    paths = [FAILURE, BUNDLES / "crewai", BUNDLES / "magentic_one", BUNDLES / "ag2_classic", hostile_log]
    back = symrepl.load_all(exported(tmp_path, form, *paths))
    assert list(map(comparable, back)) == list(map(comparable, symrepl.load_all(*paths)))


def test_other_tools_traces_read_back_into_the_same_steps(tmp_path):
    paths = [shared_data(name) for name in ("langfuse", "atif", "otel_agentevals", "swe_agent")]
    traces = {trace.id: comparable(trace) for trace in symrepl.load_all(*paths)}
    assert len(traces) > 20
    for form in FORMATS:
        assert {trace.id: comparable(trace) for trace in symrepl.load_all(exported(tmp_path, form, *paths))} == traces


@pytest.mark.parametrize("form", ["otlp", "atif", "chat"])
def test_a_reader_that_knows_only_the_format_finds_the_calls_and_answers(tmp_path, form):
    out = exported(tmp_path, form, FAILURE)
    out.write_text(out.read_text().replace('"symrepl"', '"ignored"'))
    said = [step.text for step in symrepl.load(out).steps if not step.reply or step.reply.role in ("assistant", "tool")]
    assert said == [step.text for step in symrepl.load(FAILURE).steps]


def test_a_chat_log_that_was_edited_reads_as_edited(tmp_path):
    out = exported(tmp_path, "chat", FAILURE)
    (record,) = lines_of(out)
    record["messages"][-1]["content"], record["success"] = "It is in Porto.", True
    out.write_text(json.dumps(record))
    assert (symrepl.load(out).steps[-1].text, symrepl.load(out).outcome) == ("It is in Porto.", "passed")
    del record["messages"][0]
    out.write_text(json.dumps(record))
    assert len(symrepl.load(out).steps) == len(record["messages"])


def test_an_export_whose_own_field_was_damaged_is_refused(tmp_path):
    out = exported(tmp_path, "chat", FAILURE)
    (record,) = lines_of(out)
    record["symrepl"]["steps"][0]["usage"] = {"input_tokens": 10**30}
    out.write_text(json.dumps(record))
    with pytest.raises(symrepl.SymreplError, match="does not fit its column"):
        exported(tmp_path, "csv", out)
    record["symrepl"]["steps"] = 4
    out.write_text(json.dumps(record))
    with pytest.raises(symrepl.SymreplError, match="was changed"):
        symrepl.load(out)
    (table := tmp_path / "steps.csv").write_text("run,step,symrepl\na,0,\n")
    with pytest.raises(symrepl.SymreplError, match="only as `symrepl export` wrote it"):
        symrepl.load(table)


def test_each_result_of_an_anthropic_entry_answers_its_own_call(tmp_path):
    calls = [{"type": "tool_use", "id": name, "name": "find", "input": {}} for name in "ab"]
    results = [{"type": "tool_result", "tool_use_id": name, "content": name.upper()} for name in "ab"]
    messages = [{"role": "assistant", "content": calls}, {"role": "user", "content": results}]
    (log := tmp_path / "log.json").write_text(json.dumps({"messages": messages}))
    (record,) = lines_of(exported(tmp_path, "chat", log))
    assert [(each["tool_call_id"], each["content"]) for each in record["messages"][1:]] == [("a", "A"), ("b", "B")]


def test_a_table_reads_the_same_when_sorted_and_is_refused_when_a_step_is_gone(tmp_path, hostile_log):
    out = exported(tmp_path, "csv", FAILURE, FAILURE, hostile_log)
    written, table = list(map(comparable, symrepl.load_all(out))), polars.read_csv(out, infer_schema=False)
    assert [len(steps) for _, steps in written[:2]] == [4, 4]
    assert json.loads(table["input"][2])[0]["tool_calls"][0]["name"] == table["name"][1]
    table.sort("kind", maintain_order=True).write_csv(out, separator=";")
    assert sorted(map(repr, map(comparable, symrepl.load_all(out)))) == sorted(map(repr, written))
    table.head(3).write_csv(out)
    with pytest.raises(symrepl.SymreplError, match="step 3 is missing"):
        symrepl.load(out)


def test_otlp_passes_the_official_schema(tmp_path):
    request = Parse(exported(tmp_path, "otlp", FAILURE).read_text(), ExportTraceServiceRequest())
    run, *steps = request.resource_spans[0].scope_spans[0].spans
    assert [span.name.split()[0] for span in steps] == ["chat", "execute_tool", "chat", "chat"]
    assert all(run.start_time_unix_nano <= span.start_time_unix_nano <= span.end_time_unix_nano for span in steps)
    assert {span.parent_span_id for span in steps} == {run.span_id}


def test_no_cell_of_a_csv_is_a_formula(tmp_path, hostile_log):
    with exported(tmp_path, "csv", hostile_log).open(encoding="utf-8-sig", newline="") as file:
        cells = [cell for row in csv.reader(file) for cell in row]
    assert "'=1+1" in cells
    assert not [cell for cell in cells if cell.lstrip().startswith(("=", "+", "-", "@"))]


@pytest.fixture
def collector():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.posts.append((self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
            if self.path == "/grpc":
                self.wfile.write(b"\0\0\6\4\0\n")
                return
            self.send_response(302 if self.path == "/moved" else 200 if self.headers["x-key"] == "a+b=" else 401)
            self.send_header("Location", "/login")
            self.end_headers()
            self.wfile.write(server.answer)

        def do_GET(self):
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answer = b""
        server.posts, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_a_collector_gets_json_or_protobuf_with_the_users_headers(collector, monkeypatch):
    with pytest.raises(symrepl.SymreplError, match=r"401.*OTEL_EXPORTER_OTLP_HEADERS"):
        export([FAILURE], None, None, collector.url, as_object=False)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-key=a+b=, other=1")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "http/protobuf")
    assert export([FAILURE], None, None, collector.url, as_object=False) == 0
    (path, _, as_json), (_, headers, as_protobuf) = collector.posts
    assert (path, headers["Content-Type"]) == ("/v1/traces", "application/x-protobuf")
    span = ExportTraceServiceRequest.FromString(as_protobuf).resource_spans[0].scope_spans[0].spans[0]
    assert span.trace_id.hex() == json.loads(as_json)["resourceSpans"][0]["scopeSpans"][0]["spans"][0]["traceId"]


def test_what_reached_no_collector_is_an_error_that_quotes_no_key(collector, monkeypatch):
    for ending, problem in [("/moved", "302"), ("/grpc", "not gRPC's"), ("x", "takes an address")]:
        with pytest.raises(symrepl.SymreplError, match=problem):
            export([FAILURE], None, None, collector.url + ending, as_object=False)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-key=planted%0Aline")
    with pytest.raises(symrepl.SymreplError, match="HEADERS") as raised:
        export([FAILURE], None, None, collector.url, as_object=False)
    assert "planted" not in str(raised.value)


def test_pairs_set_the_failed_turn_beside_each_that_passed_and_hold_no_hint(tmp_path):
    pairs = lines_of(exported(tmp_path, "pairs", DEMO))
    assert pairs
    for pair in pairs:
        assert pair["rejected"][0]["content"] == symrepl.load(FAILURE).steps[2].text
        assert pair["chosen"][0]["tool_calls"][0]["function"]["name"] == "track_parcel"
        assert pair["hint"] not in "".join(message["content"] for message in pair["prompt"])


def test_the_command_prints_json_lines_and_never_writes_over_its_input(project, hostile_log):
    ran = project.cli("export", hostile_log, "--format", "chat")
    assert (json.loads(ran.stdout.splitlines()[0])["id"], "\x1b" in ran.stdout) == ("=1+1", False)
    before = hostile_log.read_bytes()
    ran = project.cli("export", FAILURE, hostile_log, "--format", "chat", "--out", hostile_log)
    assert (ran.returncode, "would be lost" in ran.stderr, hostile_log.read_bytes()) == (2, True, before)
    with pytest.raises(symrepl.SymreplError, match="a bundle's name"):
        export([FAILURE], "chat", Path("other.symrepl"), None, as_object=False)
    assert project.cli("export", FAILURE, "--out", "s.csv", "--json").objects == [
        {"format": "csv", "runs": 1, "out": "s.csv"}
    ]


@pytest.mark.parametrize("protocol", ["http/json", "http/protobuf"])
def test_spans_that_the_collector_rejects_are_no_success(collector, monkeypatch, protocol):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-key=a+b=")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)

    def answer(rejected):
        text = json.dumps({"partialSuccess": {"rejectedSpans": str(rejected), "errorMessage": "too large"}})
        is_json = protocol == "http/json"
        collector.answer = text.encode() if is_json else Parse(text, ExportTraceServiceResponse()).SerializeToString()
        return export([FAILURE], None, None, collector.url, as_object=False)

    assert answer(0) == 0
    with pytest.raises(symrepl.SymreplError, match="rejected 2 spans of a run: too large"):
        answer(2)


def test_each_model_span_names_its_provider(tmp_path):
    (request,) = lines_of(exported(tmp_path, "otlp", FAILURE))
    spans = request["resourceSpans"][0]["scopeSpans"][0]["spans"]
    named = [each["value"] for span in spans for each in span["attributes"] if each["key"] == "gen_ai.provider.name"]
    assert named == [{"stringValue": "openai"}] * 3


@pytest.mark.parametrize("form", [*FORMATS, "pairs"])
def test_an_export_replaces_an_earlier_one_and_no_file_of_the_users(tmp_path, form):
    out = exported(tmp_path / "new", form, DEMO if form == "pairs" else FAILURE)
    assert (out.parent / ".gitignore").read_text().endswith("*\n")
    assert export([FAILURE], "chat", out, None, as_object=False) == 0
    for theirs in (b'{"messages": []}\n', b"\xef\xbb\xbfrun,note\n", b"PAR1 cut short", FAILURE.read_bytes()):
        out.write_bytes(theirs)
        with pytest.raises(symrepl.SymreplError, match="would be lost"):
            export([FAILURE], form, out, None, as_object=False)
        assert out.read_bytes() == theirs


@pytest.mark.parametrize("form", FORMATS)
def test_reasoning_stands_in_the_formats_own_fields(tmp_path, form):
    said = {"role": "assistant", "content": "Porto.", "reasoning_content": "The second depot is nearer."}
    (log := tmp_path / "log.json").write_text(json.dumps({"messages": [said]}))
    out = exported(tmp_path, form, log)
    if form in ("csv", "parquet"):
        assert getattr(polars, f"read_{form}")(out)["reasoning"].to_list() == [said["reasoning_content"]]
    else:
        out.write_text(out.read_text().replace('"symrepl"', '"ignored"'))
    assert symrepl.load(out).steps[0].reply.thinking == said["reasoning_content"]


def test_a_table_from_before_the_column_of_reasoning_is_read_and_replaced(tmp_path):
    out = exported(tmp_path, "parquet", FAILURE)
    polars.read_parquet(out).drop("reasoning").write_parquet(out)
    assert comparable(symrepl.load(out)) == comparable(symrepl.load(FAILURE))
    assert "reasoning" in polars.read_parquet_schema(exported(tmp_path, "parquet", FAILURE))


def test_a_result_goes_to_the_call_with_its_arguments_in_whatever_order_they_ran():
    calls = tuple(ToolCall(city, "weather", {"city": city}) for city in ("Oslo", "Bad", "Rome"))
    steps = [Step(index=0, kind="model", reply=Message("assistant", tool_calls=calls))]
    for city in ("Rome", "Oslo"):
        given = {"city": city, "unit": "C"}
        steps.append(Step(index=len(steps), kind="tool", name="weather", arguments=given, output=f"In {city}"))
    results = chat_record(Trace(id="t", source="", steps=tuple(steps)))["messages"][1:]
    assert [(each["tool_call_id"], each["content"]) for each in results] == [("Rome", "In Rome"), ("Oslo", "In Oslo")]
