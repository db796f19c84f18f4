import gzip
import json
import random

import pytest

from support.trace_samples import EVERY_FORMAT, atif_run, chat_log, genai_run, says
from symrepl._base.errors import SymreplError
from symrepl._formats import blocks
from symrepl._formats.files import read_traces
from symrepl._formats.records import read_text

LINES = [json.dumps(chat_log(run_id), ensure_ascii=False) for run_id in "abc"]


def ids_or_errors(found):
    return [str(item).partition("runs.dat")[2] if isinstance(item, SymreplError) else item.id for item in found]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("text", ["€5", "café — “charset=latin-1”"])
def test_file_reads_alike_however_it_was_saved(read_one, encoding, text):
    saved = json.dumps({"messages": [says("user", text)]}, ensure_ascii=False, indent=1)
    data = saved.replace("\n", "\r\n").encode(encoding)
    assert read_one(data).task == read_one(gzip.compress(data)).task == text


@pytest.mark.parametrize("bad", [LINES[1][:40], '{"messages": [', "oops", '{"messages": 3}', '{"other": 1}'])
def test_bad_line_is_named_and_the_rest_are_read(read, bad):
    first, error, last = ids_or_errors(read("\n".join([LINES[0], "", bad, LINES[2]])))
    assert (first, error[:9], last) == ("a", ", line 3:", "c")


def test_bad_element_of_a_list_is_named_and_the_rest_are_read(read):
    text = json.dumps([chat_log(run_id) for run_id in "abc"], indent=2).replace('"id": "b"', '"id": b')
    line = text.splitlines().index('    "id": b,') + 1
    first, error, last = ids_or_errors(read(text))
    assert (first, last) == ("a", "c")
    assert error.startswith(f", line {line}: not valid JSON (Expecting value, column 11)")


def test_code_fence_and_comments_between_records_are_skipped(read):
    assert ids_or_errors(read(f"```json\n// Monday {{\n{LINES[0]}\n{LINES[1]} // late\n```\n")) == ["a", "b"]


def test_atif_source_is_read_in_any_case_and_refused_when_unknown(read, read_one):
    written = json.dumps(atif_run())
    assert [step.text for step in read_one(written.replace('"source": "agent"', '"source": "Agent"')).steps] == [
        step.text for step in read_one(written).steps
    ]
    assert "system, user or agent" in str(read(written.replace('"source": "agent"', '"source": "clerk"'))[0])


def test_list_that_was_cut_short_is_noticed(read):
    assert "cut short" in ids_or_errors(read(f"[{LINES[0]},"))[1]


def test_file_cut_inside_a_character_keeps_its_earlier_text(read, read_one):
    trace, error = read(LINES[0].encode() + b'\n{"id": "\xc3')
    assert (trace.task, "line 2" in str(error)) == (read_one(LINES[0]).task, True)


@pytest.mark.parametrize("sample", [chat_log, genai_run])
def test_gzip_file_cut_short_keeps_the_runs_before_the_cut(read, read_one, write, sample):
    packed = gzip.compress(f"{json.dumps(sample())}\n{LINES[1]}".encode(), compresslevel=0)[:-30]
    *before, cut = ids_or_errors(read(packed))
    assert sorted(each[:9] for each in before) == [", line 2:", read_one(sample()).id[:9]]
    assert "cut short" in cut
    with pytest.raises(SymreplError, match="cut short"):
        read_text(write(packed))


@pytest.mark.parametrize(("encoding", "word"), [("utf-8", "café"), ("cp1252", "café"), ("utf-16", "電話")])
def test_text_keeps_its_last_letters(write, encoding, word):
    assert read_text(write(f"id,expected\n1,{word}".encode(encoding))) == f"id,expected\n1,{word}"


def test_times_and_counts_that_cannot_be_true_are_left_out(read_one):
    unset = {"timestamp": "0001-01-01T00:00:00Z", "usage": {"prompt_tokens": 1e30, "completion_tokens": 7}}
    trace = read_one({"messages": [says("assistant", "Hello") | unset]})
    assert (trace.started, trace.steps[0].usage.total) == (None, 7)


def test_half_an_emoji_and_nan_become_printable(read_one):
    trace = read_one(r'{"result": NaN, "messages": [{"role": "user", "content": "\ud83d \ud83d\ude00 \\ud83d"}]}')
    assert (trace.task, trace.result) == ("\ufffd 😀 \\ud83d", None)


@pytest.mark.parametrize("content", ["", "[]", "a,b\n1,2\n", '{"a": 1}\n{"a": 2}', '[{"role": "admin"}]'])
def test_other_files_give_one_error_that_lists_the_formats(read, content):
    (error,) = read(content)
    assert "runs.dat" in str(error)
    assert "OpenTelemetry" in str(error)


def test_unreadable_files_give_an_error(read, tmp_path):
    assert "gzip data is damaged" in str(read(gzip.compress(LINES[0].encode())[:-8] + bytes(8))[0])
    assert "is not text" in str(read(b"\x89PNG\x81\x8d\x00\x01")[0])
    assert "cannot be read" in str(next(read_traces(tmp_path / "absent.json")))


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_size_limit_counts_unpacked_bytes(read, monkeypatch, pack):
    monkeypatch.setattr(blocks, "MAX_BYTES", 2**20)
    (error,) = read(pack(b" " * 2**21))
    assert "limit of 1 MiB" in str(error)


@pytest.mark.parametrize("depth", [201, 100_000])
def test_nesting_is_limited(read, depth):
    deep = '{"messages": [], "result": ' + "[" * depth + "]" * depth + "}"
    error, trace = ids_or_errors(read(f"{deep}\n{LINES[0]}"))
    assert ("more than 200 levels" in error, trace) == (True, "a")


def places(value):
    """Every container in a JSON value, with each of its keys."""
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from places(value[key])


def check_ends_in_traces_or_clear_errors(found):
    assert found
    for item in found:
        if isinstance(item, SymreplError):
            assert "runs.dat" in str(item)
        else:
            assert [step.index for step in item.steps] == list(range(len(item.steps)))
            assert all(isinstance(text, str) for text in (item.id, item.task, *(step.text for step in item.steps)))
            json.dumps([item.result, [step.input for step in item.steps]], allow_nan=False)


@pytest.mark.parametrize("sample", EVERY_FORMAT)
def test_values_of_the_wrong_type_end_in_traces_or_clear_errors(read, sample):
    chance = random.Random(1)
    odd = [None, True, -1, 1e308, 10**400, "", "x", "[", "[1]", "null", [], [None], [[]], [{}], {}, {"a": {}}]
    for _ in range(150):
        run = sample()
        spots = list(places(run))
        for container, key in chance.sample(spots, 3):
            other, other_key = chance.choice(spots)
            container[key] = json.loads(json.dumps(chance.choice([*odd, other[other_key], other])))
        check_ends_in_traces_or_clear_errors(read(run))


@pytest.mark.parametrize("sample", EVERY_FORMAT)
def test_damaged_bytes_end_in_traces_or_clear_errors(read, sample):
    chance = random.Random(2)
    for _ in range(50):
        data = bytearray(chance.choice([bytes, gzip.compress])(json.dumps(sample(), indent=1).encode()))
        at = chance.randrange(len(data))
        data[at : at + chance.choice([0, 1, 30, 10_000])] = chance.randbytes(chance.randrange(3))
        check_ends_in_traces_or_clear_errors(read(bytes(data)))
