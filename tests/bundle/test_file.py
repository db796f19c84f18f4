import collections
import inspect
import itertools
import json
import random
import re
import shutil
import time
from pathlib import Path

import pytest

import symrepl
from symrepl._bundle import credentials, frames
from symrepl._bundle.frames import FrameReader, FrameWriter
from symrepl._bundle.reader import read_bundle
from symrepl._bundle.secrets import Secrets

SHIPPED = Path(__file__).parents[2] / "bundles"


@symrepl.tool
def echo(value):
    return value


@pytest.fixture
def bundle(project):
    symrepl.record(lambda: [echo(f"text {n}") for n in range(4)])()
    return project.bundles[0]


def rewrite(bundle, change):
    """Edit the records, with valid checksums."""
    with bundle.open("rb") as file:
        records = [json.loads(line) for content in FrameReader(file, bundle) for line in content.split(b"\n")]
    with bundle.open("wb") as file:
        FrameWriter(file).write("\n".join(map(json.dumps, change(records))).encode())


def test_a_bundle_cut_at_any_byte_keeps_its_finished_steps(bundle):
    whole, kept = bundle.read_bytes(), []
    for length in range(len(whole) - 1, 0, -1):
        bundle.write_bytes(whole[:length])
        try:
            trace = symrepl.load(bundle)
        except symrepl.SymreplError:
            break
        assert trace.outcome == "incomplete"
        kept.append([step.output for step in trace.steps if step.finished])
    assert {tuple(outputs) for outputs in kept} == {tuple(f"text {n}" for n in range(count)) for count in range(5)}


def test_any_flipped_byte_is_reported(bundle):
    whole = bundle.read_bytes()
    for position in range(len(whole)):
        bundle.write_bytes(whole[:position] + bytes([whole[position] ^ 0x41]) + whole[position + 1 :])
        with pytest.raises(symrepl.SymreplError, match=r"corrupt|not a symrepl bundle|newer"):
            read_bundle(bundle)


def test_an_unknown_record_is_skipped_only_where_it_says_that_it_may_be(bundle):
    rewrite(bundle, lambda records: [*records, {"type": "later", "skippable": True}])
    assert len(symrepl.load(bundle).steps) == 4
    rewrite(bundle, lambda records: [*records, {"type": "later"}])
    with pytest.raises(symrepl.SymreplError, match="newer symrepl"):
        symrepl.load(bundle)


def test_a_label_only_appends_and_the_last_one_stands(bundle):
    before = bundle.read_bytes()
    symrepl.label(bundle, passed=True)
    symrepl.label(bundle, passed=False, reason="wrong city")
    assert bundle.read_bytes().startswith(before)
    assert (symrepl.load(bundle).outcome, symrepl.load(bundle).reason) == ("failed", "wrong city")


def test_a_run_in_progress_can_be_read_but_not_labelled(project):
    @symrepl.record
    def run():
        echo(1)
        with pytest.raises(symrepl.SymreplError, match="still being recorded"):
            symrepl.label(symrepl.current_run().path, passed=True)
        return symrepl.load(symrepl.current_run().path).steps[0].output

    assert run() == 1


def test_size_follows_new_text_and_not_the_square_of_the_turns(project):
    def size(turns):
        chance, messages = random.Random(0), []

        @symrepl.record
        def talk():
            for _ in range(turns):
                messages.append({"role": "user", "content": chance.randbytes(100).hex()})
                symrepl.tool(lambda messages: None)(messages)
            return symrepl.current_run().path

        path = talk()
        assert symrepl.load(path).steps[-1].input == {"messages": messages}
        with path.open("rb") as file:
            return sum(map(len, FrameReader(file, path)))

    assert size(200) < 11 * size(20)


def test_data_that_looks_like_a_reference_comes_back_as_data(project):
    odd = {"$part": 0, "list": [{"$list": [0]}, {"$dict": {"$part": 1}}]}
    symrepl.record(lambda: (echo(odd), symrepl.tool(lambda **options: 0)(**odd)))()
    first, second = symrepl.load(project.bundles[0]).steps
    assert (first.input, first.output, second.input) == ({"value": odd}, odd, odd)


def test_a_frame_that_expands_past_the_limit_is_refused(bundle, monkeypatch):
    rewrite(bundle, lambda records: [*records, {"type": "part", "value": "0" * 2_000_000}])
    monkeypatch.setattr(frames, "MAX_FRAME_BYTES", 2**20)
    with pytest.raises(symrepl.SymreplError, match="too large"):
        symrepl.load(bundle)


@pytest.mark.parametrize(
    "bodies",
    [[{"texts": [{"$part": 0}] * 3000}], [{"texts": {"$list": [0, *[0] * 100]}}, *[{"texts": {"$list": [100]}}] * 100]],
    ids=["in one step", "over many steps"],
)
def test_a_small_bundle_that_names_one_text_over_and_over_is_refused(bundle, bodies):
    calls = [
        {"type": "begin", "call": call, "tick": 1, "time": 0, "request": {"kind": "tool", "name": "t", "body": body}}
        for call, body in enumerate(bodies)
    ]
    rewrite(bundle, lambda records: [records[0], {"type": "part", "value": "0" * 2**20}, *calls])
    with pytest.raises(symrepl.SymreplError, match="too large"):
        read_bundle(bundle)


def test_recording_stops_before_the_bundle_is_too_large_to_read(project, monkeypatch):
    monkeypatch.setattr(frames, "MAX_BUNDLE_BYTES", 2**21)
    with pytest.warns(symrepl.RecordingWarning) as warned:
        symrepl.record(lambda: [len(echo(str(number) * 400_000)) for number in range(9)])()
    assert any("the run holds more than" in str(warning.message) for warning in warned)
    assert [step.finished for step in symrepl.load(project.bundles[0]).steps] == [True, True]


def test_records_with_valid_checksums_and_any_content_end_in_a_trace_or_a_clear_error(tmp_path):
    chance, bundle = random.Random(1), tmp_path / "fuzzed.symrepl"
    junk = [None, -1, 10**6, "x", [], {}, [[]], {"$part": 99}, {"$list": [5]}, {"$type": "dict"}, {"$type": 3}, True]
    junk += [float("nan"), 1e300, json.loads("[" * 600 + "]" * 600)]

    def mutate(records):
        holder = chance.choice(records)
        while isinstance(holder[key := chance.choice([*holder])], dict) and holder[key] and chance.random() < 0.7:
            holder = holder[key]
        holder[key] = chance.choice(junk)
        return records

    opened = 0
    for _ in range(400):
        bundle.write_bytes((SHIPPED / "demo/failure.symrepl").read_bytes())
        rewrite(bundle, mutate)
        try:
            trace = symrepl.load(bundle)
            json.dumps([trace.result, [step.input for step in trace.steps], time.ctime(trace.started)])
            opened += 1
        except symrepl.SymreplError as error:
            assert str(bundle) in str(error)  # noqa: PT017
    assert 0 < opened < 400


def test_every_shipped_bundle_opens_whole():
    traces = list(symrepl.load_all(SHIPPED))
    assert len(traces) > 50
    assert all(trace.steps and trace.outcome != "incomplete" for trace in traces)


@pytest.mark.parametrize(
    "text",
    [
        "Use the task-management-and-planning board, or sk-learn-is-a-library-for-you.",
        "Write to kim@example.com about https://example.com/a?key=colour&page_token=abcdefgh12.",
        "The Bearer of the ring",
        '{"type": "thinking", "signature": "sk-ant-A1b2C3d4E5f6G7h8I9j0"}',
    ],
)
def test_ordinary_text_and_signatures_are_not_redacted(text):
    assert Secrets().redact(text) == text


def test_recording_stops_before_repeats_make_the_bundle_too_large_to_read(project, monkeypatch):
    monkeypatch.setattr(frames, "MAX_BUNDLE_BYTES", 2**21)
    with pytest.warns(symrepl.RecordingWarning) as warned:
        symrepl.record(lambda: [len(echo(["x" * 300_000] * 2)) for _ in range(20)])()
    assert any("written out, the run holds more than" in str(warning.message) for warning in warned)
    assert 3 < len(symrepl.load(project.bundles[0]).steps) < 20


@pytest.mark.filterwarnings("ignore::symrepl.RecordingWarning")
def test_the_deepest_values_leave_a_bundle_that_opens(project):
    nested, error = None, ValueError()
    for _ in range(300):
        nested, error = collections.OrderedDict({1: nested}), ValueError(error)

    @symrepl.record
    def run(value):
        echo(value)
        raise error

    with pytest.raises(ValueError):  # noqa: PT011
        run(nested)
    assert symrepl.load(project.bundles[0]).outcome == "failed"


def test_a_long_run_is_packed_again_and_loses_nothing(project, monkeypatch):
    monkeypatch.setattr(frames, "_JOINED_BYTES", 2**16)
    seen = {}

    @symrepl.record
    def run():
        outputs = [echo(f"line {number}\r\n" * 30) for number in range(400)]
        seen.update(size=project.bundles[0].stat().st_size, records=[*read_bundle(project.bundles[0]).records()])
        return len(outputs)

    run()
    (bundle,) = project.bundles
    assert bundle.stat().st_size < 0.6 * seen["size"]
    assert [*read_bundle(bundle).records()][:-1] == seen["records"]
    assert 3 < len(read_bundle(bundle, lambda writes: itertools.islice(writes, 20)).steps) < 20
    assert (bundle.stat().st_mode & 0o777, bundle.stat().st_ctime_ns) == (0o600, bundle.stat().st_mtime_ns)
    symrepl.label(bundle, passed=False)
    assert (symrepl.load(bundle).outcome, symrepl.load(bundle).result) == ("failed", 400)


@pytest.mark.parametrize("moment", ["fsync", "replace", "utime"])
def test_a_process_that_is_killed_while_it_packs_leaves_one_whole_bundle(project, moment):
    project.write(f"""
        import os, symrepl
        os.{moment} = lambda *_: os._exit(9)
        @symrepl.record
        def run():
            return len([symrepl.tool(abs)(number) for number in range(100)])
        run()
    """)
    assert project.run().returncode == 9
    (trace,) = symrepl.load_all(project.folder / ".symrepl/bundles")
    assert (trace.result, len(trace.steps)) == (100, 100)


def test_a_label_is_never_written_into_a_file_that_packing_has_replaced(bundle, monkeypatch):
    def lock_too_late(file):
        Path(shutil.copy(bundle, "packed")).replace(bundle)
        return True

    monkeypatch.setattr("symrepl._bundle.reader.lock", lock_too_late)
    with pytest.raises(symrepl.SymreplError, match="still being recorded"):
        symrepl.label(bundle, passed=True)


def test_a_password_that_is_one_of_the_formats_own_words_leaves_a_bundle_that_opens(project, monkeypatch):
    for word in ("passed", "irreversible", "failures"):
        monkeypatch.setenv(f"{word.upper()}_PASSWORD", word)
    pay = symrepl.tool(lambda: "irreversible", effect="irreversible")
    symrepl.record(lambda: pay(), check=lambda result: True)()
    trace = symrepl.load(project.bundles[0])
    assert (trace.outcome, trace.result) == ("passed", "__redacted_IRREVERSIBLE_PASSWORD__")


def test_half_a_surrogate_pair_in_any_text_leaves_a_bundle_that_opens(project):
    half = "a\ud83d"

    @symrepl.record(tags=[half], check=lambda *_, **__: (False, half))
    def run(**options):
        symrepl.current_run().describe(task_id=half)
        with symrepl.agent(half):
            return echo({half: half})

    run(**{half: half})
    trace = symrepl.load(project.bundles[0])
    assert (trace.result, trace.steps[0].agent, trace.reason) == ({half: half}, half, half)


def test_the_quick_look_for_secrets_changes_no_result():
    class Searching(Secrets):
        def _lets_by(self, value):
            return False

    words = """password Cookie cookies domain name value httpOnly auth X-Api-Key --token -p mysql base64 $type bytes
        role text sid=a1b2c3d4e5f6g7 k9Xq2Lm8Zt4Vb7Nw sk-A1b2C3d4E5f6G7h8I9j0 cGFzc3dvcmQ9aHVudGVyMjIy admin""".split()  # noqa: SIM905
    words += ["password: hunter222", "so hunter222 it is " * 9, 'data: {"a":"sk-A1b2C3d4"}\ndata: {"a":"E5f6G7h8I9j0"}']
    chance = random.Random(0)

    def value(depth):
        if not depth or chance.random() < 0.3:
            return chance.choice(words)
        items = [value(depth - 1) for _ in range(chance.randint(1, 3))]
        return items if chance.random() < 0.5 else {chance.choice(words): item for item in items}

    for _ in range(1500):
        values, quick, searching = [value(2) for _ in range(3)], Secrets(), Searching()
        assert [*map(quick.redact, values)] == [*map(searching.redact, values)]


def test_the_quick_look_at_a_name_misses_none_that_a_rule_knows():
    rules = inspect.getsource(credentials).partition("_PASSWORD = ")[2]
    words = {*re.findall("[a-z]{2,}", rules), "passwd", "password", "pwd", "credential", "\u017fignature"}
    names = [f"{start}{spell(word)}" for start in ("", "x-", "api") for word in words for spell in (str, str.title)]
    assert [*map(credentials._kind_of, names)] == [*map(credentials._kind_by_rule, names)]


def test_a_password_may_begin_with_a_dollar_sign_like_a_variable():
    for password in ("$ummer2024", "$ecretPass"):
        assert Secrets().redact({"password": password})["password"].startswith("__redacted_")
    assert Secrets().redact({"password": "$DB_PASSWORD"}) == {"password": "$DB_PASSWORD"}
