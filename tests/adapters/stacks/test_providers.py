"""Each provider through its real SDK: one program for each, which asks in every way that the SDK can."""

import json

import pytest

import symrepl
from support.cloud_apis import AWS, GOOGLE_TOKEN
from support.model_server import Call, Reply
from support.project import Project, Workers
from symrepl._analyst import Model, Prompt
from symrepl._bundle.reader import read_bundle
from symrepl._fork.fork import Intervention

PROGRAM = """
import asyncio, json, os, sys
import symrepl
{imports}

URL = os.environ["LLM_URL"]
SCHEMA = {{"type": "object", "properties": {{"city": {{"type": "string"}}}}}}

def weather(city: str) -> str:
    '''The weather in a city.'''
    open("effects.log", "a").write(city + "\\n")
    return "rain in " + city
{body}
if __name__ == "__main__":
    answer = main(sys.argv[1])
    print(asyncio.run(answer) if asyncio.iscoroutine(answer) else answer)
"""
GEMINI = """
@symrepl.record(check=lambda *_: False)
async def main(way):
    cloud = {"vertexai": True, "project": "shop", "location": "europe-west4"} if way == "vertex" else {}
    client = genai.Client(http_options={"base_url": URL}, **cloud)
    asked = {"model": "gemini-3-pro" if cloud else "gemini-2.5-pro", "contents": "Oslo?", "config": {"tools": [weather]}}
    if way == "stream":
        chunks = await client.aio.models.generate_content_stream(**asked)
        return "".join([chunk.text or "" async for chunk in chunks])
    return client.models.generate_content(**asked).text
"""
CONVERSE = """
def streamed(events):
    blocks = {}
    for event in events:
        ((name, fields),) = event.items()
        for kind, piece in (fields.get("start") or fields.get("delta") or {}).items():
            block = blocks.setdefault(fields["contentBlockIndex"], {kind: type(piece)()})
            if kind == "text":
                block[kind] += piece
            else:
                block[kind] |= {key: block[kind].get(key, "") + text for key, text in piece.items()}
    for block in blocks.values():
        if "toolUse" in block:
            block["toolUse"]["input"] = json.loads(block["toolUse"]["input"])
        if "reasoningContent" in block:
            block["reasoningContent"] = {"reasoningText": block["reasoningContent"]}
    return {"role": "assistant", "content": list(blocks.values())}

@symrepl.record(check=lambda *_: False)
def main(way):
    client, turns = boto3.Session().client("bedrock-runtime", endpoint_url=URL), [{"role": "user", "content": [{"text": "Oslo?"}]}]
    asked = {"modelId": "amazon.nova-pro-v1:0", "toolConfig": {"tools": [{"toolSpec": {"name": "weather", "inputSchema": {"json": SCHEMA}}}]}}
    while True:
        if way == "stream":
            said = streamed(client.converse_stream(messages=turns, **asked)["stream"])
        else:
            said = client.converse(messages=turns, **asked)["output"]["message"]
        if not (use := said["content"][-1].get("toolUse")):
            return said["content"][-1]["text"]
        result = {"toolUseId": use["toolUseId"], "content": [{"text": weather(**use["input"])}]}
        turns += [said, {"role": "user", "content": [{"toolResult": result}]}]
"""
CLAUDE = """
def ask(way, **asked):
    if way == "invoke":
        body = json.dumps(asked | {"anthropic_version": "bedrock-2023-05-31"})
        client = boto3.Session().client("bedrock-runtime", endpoint_url=URL)
        return json.loads(client.invoke_model(modelId="claude-a", body=body)["body"].read())["content"]
    if way == "vertex":
        client = anthropic.AnthropicVertex(region="us-east5", project_id="shop", base_url=URL + "/v1")
    else:
        client = anthropic.AnthropicBedrock(base_url=URL, aws_region="us-east-1")
    with client.messages.stream(model="claude-a", **asked) as stream:
        return [block.to_dict() for block in stream.get_final_message().content]

@symrepl.record(check=lambda *_: False)
def main(way):
    turns = [{"role": "user", "content": "Oslo?"}]
    while True:
        said = ask(way, max_tokens=99, messages=turns, tools=[{"name": "weather", "input_schema": SCHEMA}])
        if (use := said[-1])["type"] == "text":
            return use["text"]
        result = {"type": "tool_result", "tool_use_id": use["id"], "content": weather(**use["input"])}
        turns += [{"role": "assistant", "content": said}, {"role": "user", "content": [result]}]
"""
OLLAMA = """
@symrepl.record(check=lambda *_: False)
async def main(way):
    turns = [{"role": "user", "content": "Oslo?"}]
    while True:
        parts = [part.message async for part in await ollama.AsyncClient(URL).chat("qwen3", turns, tools=[weather], stream=True)]
        if not (calls := [call for part in parts for call in part.tool_calls or ()]):
            return "".join(part.content for part in parts)
        turns += [{"role": "assistant", "tool_calls": calls}, {"role": "tool", "content": weather(**calls[0].function.arguments)}]
"""
CHAT = """
async def ask(way, **asked):
    if way == "litellm":
        return await litellm.acompletion(model="openai/gpt-a", **asked)
    client = openai.AzureOpenAI(azure_endpoint=URL, api_version="2025-01-01", api_key=os.environ["OPENAI_API_KEY"])
    return client.chat.completions.create(model="gpt-a", **asked)

@symrepl.record(check=lambda *_: False)
async def main(way):
    turns, tools = [{"role": "user", "content": "Oslo?"}], [{"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}]
    while (said := (await ask(way, messages=turns, tools=tools)).choices[0].message).tool_calls:
        (call,) = said.tool_calls
        turns += [said, {"role": "tool", "tool_call_id": call.id, "content": weather(**json.loads(call.function.arguments))}]
    return said.content
"""
WAYS = {
    "gemini-stream": ("from google import genai", GEMINI),
    "gemini-vertex": ("from google import genai", GEMINI),
    "converse-whole": ("import boto3", CONVERSE),
    "converse-stream": ("import boto3", CONVERSE),
    "claude-invoke": ("import anthropic\nimport boto3", CLAUDE),
    "claude-bedrock": ("import anthropic\nimport boto3", CLAUDE),
    "claude-vertex": ("import anthropic\nimport boto3", CLAUDE),
    "ollama-stream": ("import ollama", OLLAMA),
    "chat-azure": ("import openai", CHAT),
    "chat-litellm": ("import litellm", CHAT),
}
KEY = "AIzaScripted0123456789abcdefghijklmnopq"
SECRETS = [*AWS.values(), GOOGLE_TOKEN, KEY, "Signature="]


def forecaster(request):
    if "Lima" in request.text and not request.tool_results:
        return Reply(calls=(Call("weather", city="Lima"),), thinking="A hint.")
    if not request.tool_results:
        return Reply(calls=(Call("weather", city="Oslo"),), thinking="Look it up.")
    return f"{request.model} says {'snow' if 'HINT' in request.text else 'rain'}."


def metadata_server(method, path, body, headers):
    """The credentials that a cloud's machine gets, from this test's own server."""
    if path.startswith("/aws"):
        names = ("AccessKeyId", "SecretAccessKey", "Token")
        return dict(zip(names, AWS.values(), strict=True)) | {"Expiration": "2099-01-01T00:00:00Z"}
    google = {"metadata-flavor": "Google"}
    if "/token" in path:
        return 200, google, {"access_token": GOOGLE_TOKEN, "expires_in": 3600}
    return 200, google, {"email": "a@shop.test", "scopes": []} if "service-accounts" in path else "shop"


@pytest.fixture(scope="module")
def workers():
    """Their own, since warm processes keep the environment that they started with."""
    yield (started := Workers())
    started.close()


@pytest.fixture
def cloud(project, workers, monkeypatch):
    """No variable or file holds a cloud's credentials, and each metadata address is the scripted server's."""
    project.server.script, project.server.site = forecaster, metadata_server
    url, host = project.server.url, project.server.url.removeprefix("http://")
    for name in (*AWS, "AWS_PROFILE", "GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    variables = dict.fromkeys(("GCE_METADATA_HOST", "GCE_METADATA_ROOT", "GCE_METADATA_IP"), host)
    variables |= dict.fromkeys(("AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE", "CLOUDSDK_CONFIG"), "absent")
    variables |= {"AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{url}/aws", "AWS_DEFAULT_REGION": "us-east-1"}
    for name, value in (variables | {"LLM_URL": url, "GEMINI_API_KEY": KEY, "NO_GCE_CHECK": "false"}).items():
        monkeypatch.setenv(name, value)
    return Project(project.folder, project.server, workers)


def record(project, way):
    imports, body = WAYS[way]
    return project.record(PROGRAM.format(imports=imports, body=body), way.partition("-")[2])


def stored_text(bundle):
    return json.dumps([(call.request, call.end) for call in read_bundle(bundle).calls], default=repr)


@pytest.mark.parametrize("way", WAYS)
def test_a_program_records_replays_and_takes_each_intervention(cloud, way):
    bundle, server = record(cloud, way), cloud.server
    trace, model = symrepl.load(bundle), server.requests[0].model
    assert (trace.result, trace.error, trace.notes) == (f"{model} says rain.", None, ())
    assert [(step.kind, step.name) for step in trace.steps] == [("model", model), ("tool", "weather"), ("model", model)]
    first, _, last = trace.steps
    assert first.usage.input_tokens > 0 < last.usage.output_tokens
    assert (first.reply.thinking, [tool.name for tool in first.tools]) == ("Look it up.", ["weather"])
    assert [(message.role, message.text) for message in last.prompt][-1] == ("tool", "rain in Oslo")
    assert len(read_bundle(bundle).calls) == 3
    assert not [secret for secret in SECRETS if secret in stored_text(bundle)]

    server.requests.clear(), server.other.clear()
    assert cloud.replay(bundle).status == "reproduced"
    assert server.requests == server.other == []

    other = "gemini-3-flash" if "gemini" in way else "other:1" if "converse" in way else "other"
    changes = [{"hint": "HINT"}, {"output": "Hail."}, {"model": other}]
    asked = [Intervention.of(2, **change) for change in changes] + [Intervention.of(0, hint="Lima")]
    trials = [trial for each in asked for trial in cloud.forks(bundle).run([each])]
    assert server.rejected == []
    assert [trial.result for trial in trials[:3]] == [f"{model} says snow.", "Hail.", f"{other} says rain."]
    assert symrepl.load(trials[3].bundle).steps[1].arguments == {"city": "Lima"}
    assert cloud.effects == ["Oslo"]
    assert not [secret for secret in SECRETS if secret in stored_text(trials[0].bundle)]


@pytest.mark.parametrize(
    "way", ["gemini-stream", "gemini-vertex", "converse-stream", "claude-bedrock", "ollama-stream"]
)
def test_the_analyst_asks_the_runs_own_model(cloud, way, monkeypatch):
    trace, url = symrepl.load(record(cloud, way)), cloud.server.url
    for name in ("GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "OLLAMA_HOST"):
        monkeypatch.setenv(name, url)
    cloud.server.script = lambda request: f"{request.model}: {request.last}"
    if "vertex" in way:  # google-auth reads its addresses when it is imported.
        ran = cloud.python("-c", ASK, trace.source)
        assert ran.stdout == "gemini-3-pro: Why?\n", ran.stderr
        return
    model = Model("same", "").for_runs([trace])
    reply = model.client_class()(model.name).reply(Prompt("Judge.", (), ("Why?",)), {}, 99)
    assert (reply.text, cloud.server.rejected) == (f"{trace.steps[0].name}: Why?", [])
    assert "gemini" not in way or cloud.server.requests[-1].headers["x-goog-api-key"] == KEY


ASK = """
import sys, symrepl
from symrepl._analyst import Model, Prompt
model = Model("same", "").for_runs([symrepl.load(sys.argv[1])])
print(model.client_class()(model.name).reply(Prompt("Judge.", (), ("Why?",)), {}, 99).text)
"""


@pytest.mark.parametrize("way", ["converse-stream", "claude-bedrock", "ollama-stream"])
def test_a_secret_that_a_model_streams_in_pieces_is_hidden_and_still_replays(cloud, way):
    cloud.server.script = lambda request: Reply(f"It is {KEY}.", pieces=9)
    bundle = record(cloud, way)
    assert symrepl.load(bundle).steps[0].text == "It is __redacted_GEMINI_API_KEY__."
    assert cloud.replay(bundle).status == "reproduced"


@pytest.mark.parametrize(("way", "advice"), [("converse-whole", "AWS_PROFILE"), ("gemini-vertex", "gcloud auth")])
def test_with_no_credentials_a_replay_works_and_a_fork_says_what_it_needs(cloud, way, advice):
    bundle = record(cloud, way)
    gone = {"AWS_CONTAINER_CREDENTIALS_FULL_URI": None, "AWS_DEFAULT_REGION": None, "NO_GCE_CHECK": "true"}
    assert cloud.cli("replay", bundle, env=gone | {"GEMINI_API_KEY": None}).returncode == 0
    ran = cloud.cli("fork", bundle, "--at", "2", env=gone | {"AWS_DEFAULT_REGION": "us-east-1"})
    assert advice in " ".join((ran.stdout + ran.stderr).split())
    assert len(cloud.server.requests) == 2
