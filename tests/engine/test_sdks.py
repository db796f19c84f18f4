"""The real SDKs at the gate. `make test` runs this file in both environments: on httpx2, and on httpx."""

import ast
import random

import pytest

import symrepl
from support.model_server import Call, Reply
from support.programs import program
from support.waiting import wait_until

ANTHROPIC = "import anthropic\n"
USER = '[{"role": "user", "content": "One two three four five six"}]'
EVERY_API = program(
    f"""
    chat, responses = openai.OpenAI().chat.completions.create, openai.OpenAI().responses.create
    claude, user = anthropic.Anthropic().messages, {USER}
    streamed = dict(stream=True, stream_options=dict(include_usage=True))
    return [
        chat(model="m", messages=user).choices[0].message.content,
        [chunk.choices[0].delta.content for chunk in chat(model="m", messages=user, **streamed) if chunk.choices],
        responses(model="m", input=user).output_text,
        [getattr(event, "delta", None) for event in responses(model="m", input=user, stream=True)],
        claude.create(model="m", max_tokens=9, messages=user).content[0].text,
        list(claude.stream(model="m", max_tokens=9, messages=user).__enter__().text_stream),
    ]
    """,
    ANTHROPIC,
)
CALLS = 6


def test_every_api_is_recorded_with_its_usage_and_replays_without_its_server(project):
    bundle = project.record(EVERY_API)
    trace = symrepl.load(bundle)
    assert [step.output for step in trace.steps] == ["You said: One two three four five six"] * CALLS
    assert all(step.usage.input_tokens and step.usage.output_tokens for step in trace.steps)
    project.server.requests.clear()
    replay = project.replay(bundle)
    assert (replay.status, replay.result, project.server.requests) == ("reproduced", trace.result, [])


def test_every_api_takes_a_hint_and_a_replaced_answer(project):
    bundle = project.record(EVERY_API)
    for step in range(CALLS):
        project.server.requests.clear()
        (hinted,) = project.fork(bundle, at=step, hint="Count backwards.")
        hints = ["Count backwards." in request.text for request in project.server.requests]
        assert hints == [True] + [False] * (CALLS - step - 1)
        assert symrepl.load(hinted.bundle).steps[step].hint == "Count backwards."
        (replaced,) = project.fork(bundle, at=step, output="Seven")
        assert "".join(filter(None, replaced.result[step])) == "Seven"
    assert project.server.rejected == []


STREAM = f'openai.OpenAI().chat.completions.create(model="m", messages={USER}, stream=True)'


def test_chunks_reach_the_program_as_they_are_sent_and_replay_as_the_same_chunks(project):
    def when_all_are_read(sent):
        wait_until(lambda: len(project.effects) == sent)

    project.server.script = lambda request: Reply("one two three", pieces=3, before_delta=when_all_are_read)
    body = f"""
        pieces = []
        for chunk in {STREAM}:
            if chunk.choices and chunk.choices[0].delta.content:
                log("read")
                pieces.append(chunk.choices[0].delta.content)
        return pieces
    """
    bundle = project.record(program(body))
    assert project.effects == ["read"] * 3
    replay = project.replay(bundle)
    assert (replay.status, len(replay.result), "".join(replay.result)) == ("reproduced", 3, "one two three")


@pytest.mark.parametrize("ending", ["stream.close()", "kept.append(stream)"])
def test_an_abandoned_stream_replays_as_far_as_it_was_read(project, ending):
    project.server.script = lambda request: Reply("one two three", chunk_delay=0.2)
    body = f"""
        stream = {STREAM}
        first = next(c.choices[0].delta.content for c in stream if c.choices[0].delta.content)
        {ending}
        return first, ask("next")
    """
    bundle = project.record(program(body, "kept = []"))
    assert [step.finished for step in symrepl.load(bundle).steps] == [True, True]
    assert project.replay(bundle).status == "reproduced"
    project.edit(ending, "list(stream)")
    assert "reads more of this stream" in project.replay(bundle).divergence.reason


@pytest.mark.parametrize("encoding", ["gzip", "br"])
def test_a_raw_response_replays_with_its_headers_and_its_compressed_body(project, encoding):
    project.server.script = lambda request: Reply("packed", encoding=encoding, headers={"x-request-id": "r-1"})
    body = f"""
        raw = openai.OpenAI().chat.completions.with_raw_response.create(model="m", messages={USER})
        return raw.status_code, dict(raw.headers), raw.parse()
    """
    bundle = project.record(program(body))
    assert symrepl.load(bundle).steps[0].output == "packed"
    replay = project.replay(bundle)
    status, headers, completion = replay.result
    assert (replay.status, status, completion["choices"][0]["message"]["content"]) == ("reproduced", 200, "packed")
    assert (headers["content-encoding"], headers["x-request-id"]) == (encoding, "r-1")


@pytest.mark.parametrize("call", ['ask("hi")', 'await aask("hi")'])
def test_a_429_and_its_retry_replay_without_the_wait(project, call):
    replies = iter([Reply("slow down", status=429, headers={"retry-after": "60"}), "at last"])
    project.server.script = lambda request: next(replies)
    setup = """
        # A second thread rules out the shortcut for a program that is alone.
        threading.Thread(target=threading.Event().wait, daemon=True).start()
        if "HURRY" in os.environ:  # While recording, the SDK's wait is logged instead.
            base = openai._base_client.BaseClient
            base._calculate_retry_timeout = lambda *args, real=base._calculate_retry_timeout: log(real(*args)) or 0
    """
    body = f"""
        before = time.clock_gettime(time.CLOCK_MONOTONIC)
        answer = {call}
        log(time.clock_gettime(time.CLOCK_MONOTONIC) - before)
        return answer
    """
    bundle = project.record(program(body, setup), env={"HURRY": "1"})
    assert [step.error for step in symrepl.load(bundle).steps] == ["HTTP 429: slow down", None]
    replay = project.replay(bundle, allow=["files"])
    due, _, replayed = map(float, project.effects)
    assert (replay.status, replay.result, replay.replayed) == ("reproduced", "at last", 2)
    assert replayed < due == 60


def test_a_hint_stays_on_the_sdks_retry_of_the_anchor(project):
    bundle = project.record(program('return ask("hi")'))
    replies = iter([Reply("busy", status=503, headers={"retry-after-ms": "1"})])
    project.server.script = lambda request: next(replies, request.last)
    (trial,) = project.fork(bundle, at=0, hint="Wave.")
    assert ("Wave." in trial.result, trial.problem) == (True, None)


@pytest.mark.parametrize(("drop", "stream"), [("before", False), ("midway", False), ("midway", True)])
def test_a_dropped_connection_replays_as_the_same_error(project, drop, stream):
    project.server.script = lambda request: Reply("one two three", drop=drop)
    body = f"""
        ask_once = openai.OpenAI(max_retries=0).chat.completions.create
        return str(list(ask_once(model="m", messages={USER}, stream={stream})))
    """
    bundle = project.record(program(body))
    trace = symrepl.load(bundle)
    assert (trace.outcome, "RemoteProtocolError" in trace.steps[0].error) == ("failed", True)
    replay = project.replay(bundle)
    assert (replay.status, replay.outcome, replay.error) == ("reproduced", "failed", trace.error)


@pytest.mark.parametrize(
    "body",
    [
        "with ThreadPoolExecutor(4) as pool:\n"
        "    return [done.result() for done in as_completed([pool.submit(ask, n) for n in NAMES])]",
        "return await asyncio.gather(*map(aask, NAMES))",
        "return [await done for done in asyncio.as_completed([asyncio.create_task(aask(n)) for n in NAMES])]",
        "return await asyncio.gather(*(asyncio.to_thread(ask, n) for n in NAMES))",
    ],
    ids=["pool", "gather", "as_completed", "to_thread"],
)
def test_concurrent_calls_are_neither_lost_nor_swapped(project, body):
    delays = {"a": 0.45, "b": 0.0, "c": 0.3, "d": 0.15}
    project.server.script = lambda request: Reply(request.last.upper(), delay=delays[request.last])
    project.write(program(body, 'NAMES = "abcd"'))
    result = ast.literal_eval(project.run().stdout)
    (bundle,) = project.bundles
    assert sorted((step.new_messages[0].text, step.output) for step in symrepl.load(bundle).steps) == [
        (name, name.upper()) for name in "abcd"
    ]
    for _ in range(2):
        replay = project.replay(bundle)
        assert (replay.status, replay.result) == ("reproduced", result)


@pytest.mark.parametrize(
    ("old", "new", "shown"),
    [
        ("Oslo", "Lima", "+ Weather in Lima?"),
        ('model="small"', 'model="large"', "+ large"),
        ("temperature=1", "temperature=1.5", "+ 1.5"),
        ("seed=1", "seed=True", "+ true"),
        ("temperature=1", 'temperature=1, stop="x"', "+ x"),
        ('"x-team": "a"', '"x-team": "b"', "+ b"),
    ],
)
def test_any_changed_field_of_a_request_is_a_divergence(project, old, new, shown):
    call = 'ask("Weather in Oslo?", model="small", temperature=1, seed=1, extra_headers={"x-team": "a"})'
    bundle = project.record(program(f'with symrepl.agent("forecaster"):\n    return ask("Hello"), {call}'))
    project.edit(old, new)
    replay = project.replay(bundle)
    assert (replay.status, replay.result, replay.divergence.step) == ("diverged", None, 1)
    assert (replay.divergence.agent, shown in replay.divergence.diff) == ("forecaster", True)
    assert len(project.server.requests) == 2


def test_a_newer_sdk_replays_where_only_its_own_headers_differ_and_shows_a_changed_body_as_a_diff(project):
    bundle = project.record(program('return ask("hi")', "# upgrade"))
    project.edit("# upgrade", 'openai.OpenAI.user_agent = "OpenAI/Python 99"\n# upgrade')
    assert project.replay(bundle).status == "reproduced"
    project.edit('{"model": "small",', '{"model": "small", "extra_body": {"store": False},')
    assert project.replay(bundle).divergence.diff == "store\n  + false"


THINKING = """
    client, messages = anthropic.Anthropic(), [{"role": "user", "content": "Look it up."}]
    options = dict(model="m", max_tokens=2000, tools=[{"name": "look", "input_schema": {"type": "object"}}])
    while (reply := client.messages.create(messages=messages, **options)).stop_reason == "tool_use":
        result = {"type": "tool_result", "tool_use_id": reply.content[-1].id, "content": "found"}
        messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": [result]}]
    return reply.content[-1].text
"""


@pytest.mark.parametrize("at", [0, 1, 2])
def test_a_fork_of_signed_thinking_sends_what_the_api_accepts(project, at):
    def think(request):
        calls = (Call("look"),) if len(request.tool_results) < 3 else ()
        return Reply("" if calls else "Done.", calls=calls, thinking=f"Step {len(request.tool_results)}.")

    project.server.script = think
    bundle = project.record(program(THINKING, ANTHROPIC))
    (trial,) = project.fork(bundle, at=at, hint="Look closer.")
    (again,) = project.fork(trial.bundle, at=3)
    assert (trial.result, again.result, project.server.rejected) == ("Done.", "Done.", [])


def test_counting_tokens_is_recorded_but_is_no_step(project):
    body = f'return anthropic.Anthropic().messages.count_tokens(model="m", messages={USER}).input_tokens, ask("hi")'
    bundle = project.record(program(body, ANTHROPIC))
    assert len(symrepl.load(bundle).steps) == 1
    assert (project.replay(bundle).status, len(project.server.other)) == ("reproduced", 1)


def test_an_image_is_kept_once_however_often_it_is_sent(project):
    body = """
        url = "data:image/png;base64," + base64.b64encode(Path("noise").read_bytes()).decode()
        image = {"type": "image_url", "image_url": {"url": url}}
        return [ask([{"type": "text", "text": str(n)}, image]) for n in range(3)]
    """
    (project.folder / "noise").write_bytes(random.Random(0).randbytes(3_000_000))
    bundle = project.record(program(body, "import base64"))
    assert bundle.stat().st_size < 3_300_000
    assert [len(step.new_messages[0].images) for step in symrepl.load(bundle).steps] == [1, 1, 1]
    assert project.replay(bundle).status == "reproduced"


def test_a_call_that_timed_out_times_out_again(project):
    project.server.script = lambda request: Reply("late", delay=60) if request.last == "slow" else "soon"
    body = """
        await aask("warm up")
        sending = asyncio.Event()

        async def on_request(request):
            sending.set()

        client = openai.AsyncOpenAI(http_client=openai.DefaultAsyncHttpxClient(event_hooks={"request": [on_request]}))
        call = client.chat.completions.create(model="small", messages=[{"role": "user", "content": "slow"}])
        call = asyncio.create_task(call)
        await sending.wait()
        try:
            return await asyncio.wait_for(call, 1.5)
        except TimeoutError:
            return await aask("fast")
    """
    bundle = project.record(program(body))
    assert [step.error for step in symrepl.load(bundle).steps] == [None, "cancelled", None]
    replay = project.replay(bundle)
    assert (replay.status, replay.result) == ("reproduced", "soon")
