"""A replay or fork never changes the user's store, and a fork sees its own earlier writes."""

import sqlite3
import textwrap
from pathlib import Path

import pytest

import symrepl
from support import stacks
from support.stacks import first_tool_then_done, reproduces

OPENAI = """
from agents import Agent, Runner, SQLiteSession, function_tool
from agents.extensions.memory import AdvancedSQLiteSession

async def talk(session, *tools):
    agent = Agent(name="a", model="small", tools=[function_tool(each) for each in tools])
    return await Runner.run(agent, "Ping", session=session)
"""
LANGGRAPH = """
import sqlite3, aiosqlite
from langchain_openai import ChatOpenAI
from langchain.agents import create_agent

model = ChatOpenAI(model="small")
GO, THREAD = {"messages": [("user", "Ping")]}, {"configurable": {"thread_id": "1"}}
"""
ADK = """
from google.adk.runners import InMemoryRunner, Runner
from google.adk.agents import Agent
from google.adk.models import Gemini
from google.adk.sessions import InMemorySessionService
from google.genai.types import Content, Part

ADA = {"app_name": "shop", "user_id": "ada"}

async def talk(service, *tools, **services):
    model = Gemini(model="gemini-2.5-flash", base_url=os.environ["ANTHROPIC_BASE_URL"])
    agent = Agent(name="a", model=model, tools=list(tools))
    runner = Runner(app_name="shop", agent=agent, session_service=service, auto_create_session=True, **services)
    message = Content(role="user", parts=[Part(text="Ping")])
    events = [event async for event in runner.run_async(user_id="ada", session_id="1", new_message=message)]
    return events[-1].content.parts[0].text
"""


@pytest.fixture(autouse=True)
def _key(monkeypatch):
    monkeypatch.setenv("GOOGLE_API_KEY", "scripted-0123456789abcdefghijklmnop")


def dump():
    with sqlite3.connect("talks.db") as database:
        return list(database.iterdump())


def fork(project, bundle, **options):
    (trial,) = project.fork(bundle, allow=["files"], **options)
    assert trial.divergence is None
    assert project.replay(trial.bundle, allow=["files"]).divergence is None
    return trial.result


def test_a_sessions_branches_and_usage_get_recorded_answers_or_a_refusal(project):
    body = """
    session = AdvancedSQLiteSession(session_id="ada", db_path="talks.db", create_tables=True)
    for _ in range(2):
        await session.store_run_usage(await talk(session))
    await session.create_branch_from_turn(2, "other")
    sizes = [len(await session.get_items(branch_id=each)) for each in ("main", "other")]
    try:
        await session.switch_to_branch("none")
    except ValueError:
        sizes.append(len(await AdvancedSQLiteSession(session_id="ada", db_path="talks.db").get_items()))
    await session.store_run_usage(await talk(session))
    return sizes, (await session.get_session_usage())["requests"], str((await session.get_items())[-1])
    """
    project.server.script = lambda request: "Done."
    bundle, before = project.record(stacks.program(OPENAI, body)), dump()
    assert list(reproduces(project, bundle).result[:2]) == [[4, 2, 4], 3]
    project.server.script = lambda request: f"Mine {request.text.count('Ping')}"
    assert "Mine 2" in fork(project, bundle, at=2)[2]
    with pytest.raises(symrepl.SymreplError, match=r"AdvancedSQLiteSession\.create_branch_from_turn"):
        project.fork(bundle, at=1, allow=["files"])
    assert dump() == before


@pytest.mark.parametrize("decorated", [True, False])
def test_a_session_with_no_base_class_is_not_cleared_before_its_first_run(project, decorated):
    head = f"""{OPENAI}
class Own:
    session_id = "ada"
    async def get_items(self, limit=None): return []
    async def add_items(self, items): log("add")
    async def pop_item(self): log("pop")
    async def clear_session(self): log("clear")
    def vacuum(self): return log("vacuum") or 7
"""
    if decorated:
        bundle = project.record(stacks.program(head, "await Own().clear_session()\nreturn Own().vacuum()"))
    else:
        project.write(stacks.script(head, "asyncio.run(Own().clear_session())\nOwn().vacuum()"))
        project.cli("record", "app.py")
        (bundle,) = project.bundles
    reproduces(project, bundle)
    assert project.effects == ["clear", "vacuum"]


@pytest.mark.parametrize(
    ("head", "turn"),
    [
        (
            f"{OPENAI}from agents.extensions.memory import SQLAlchemySession",
            """
            session = SQLAlchemySession.from_url("ada", url="sqlite+aiosqlite:///talks.db", create_tables=True)
            reply = (await talk(session)).final_output
            await session.engine.dispose()
            """,
        ),
        (
            f"{LANGGRAPH}from langgraph.checkpoint.sqlite import SqliteSaver",
            """
            saver = SqliteSaver(sqlite3.connect("talks.db", check_same_thread=False))
            reply = create_agent(model, checkpointer=saver).invoke(GO, THREAD)["messages"][-1].text
            """,
        ),
        (
            f"{ADK}from google.adk.sessions import DatabaseSessionService",
            """
            async with DatabaseSessionService("sqlite+aiosqlite:///talks.db") as service:
                reply = await talk(service)
            """,
        ),
    ],
    ids=["SQLAlchemySession", "SqliteSaver", "DatabaseSessionService"],
)
def test_a_store_that_is_opened_again_has_the_forks_earlier_turn(project, head, turn):
    body = f"for _ in range(2):{textwrap.indent(textwrap.dedent(turn), '    ')}return reply"
    bundle, before = project.record(stacks.program(head, body)), dump()
    (trial,) = project.fork(bundle, at=0, output="Mine", allow=["files"])
    assert (trial.divergence, "Mine" in project.server.requests[-1].text, dump()) == (None, True, before)


def test_stores_that_show_different_parts_of_one_store_stay_apart(project):
    setup = """
    from langgraph.store.base import BaseStore
    from langgraph.store.memory import InMemoryStore

    class Tenant(BaseStore):
        def __init__(self, inner, customer):
            self.inner, self.customer = inner, customer
        def batch(self, ops):
            return self.inner.batch([op._replace(namespace=(self.customer, *op.namespace)) for op in ops])
        async def abatch(self, ops):
            return self.batch(ops)
    """
    body = """
    shared = InMemoryStore()
    reply = model.invoke("Ping").text
    Tenant(shared, "ada").put(("notes",), "last", {"text": reply})
    return [(found := Tenant(shared, name).get(("notes",), "last")) and found.value["text"] for name in ("ada", "bo")]
    """
    bundle = project.record(stacks.program(LANGGRAPH, body, setup))
    assert fork(project, bundle, at=0, output="Mine") == ["Mine", None]


def test_redis_sessions_are_the_same_by_server_database_and_id(project):
    body = """
    from agents.extensions.memory import RedisSession
    from symrepl_adapters.stores.openai_agents import Sessions

    # A client connects at its first command, and there is none.
    given = [("ada", 0), ("ada", 0), ("ada", 1), ("bo", 0)]
    sessions = [RedisSession.from_url(name, url=f"unix://{os.getcwd()}/none?db={db}") for name, db in given]
    return [Sessions.place(each) == Sessions.place(sessions[0]) for each in sessions]
    """
    assert symrepl.load(project.record(stacks.program(OPENAI, body))).result == [True, True, False, False]


def test_a_long_term_store_that_is_opened_again_has_the_forks_item_and_is_never_swept(project):
    body = """
    with SqliteStore.from_conn_string("talks.db") as store:
        store.setup()
        swept = store.sweep_ttl()
        store.put(("notes",), "last", {"text": model.invoke("Ping").text})
        store.put(("notes",), "gone", {}, ttl=-2880)
    async with AsyncSqliteStore.from_conn_string("talks.db") as store:
        return swept, (await store.aget(("notes",), "last")).value["text"]
    """
    source = stacks.program(LANGGRAPH, body, "from langgraph.store.sqlite import AsyncSqliteStore, SqliteStore")
    _, bundle, before = project.record(source), project.record(source), dump()
    assert reproduces(project, bundle).result[0] == 1
    assert (list(fork(project, bundle, at=0, output="Mine")), dump()) == ([1, "Mine"], before)


def test_a_continued_thread_with_a_transcript_replays_and_forks(project):
    setup = """
    from typing import Annotated, TypedDict
    from langgraph.channels.transcript import TranscriptChannel
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import START, StateGraph

    class State(TypedDict):
        messages: Annotated[list, TranscriptChannel]

    graph = StateGraph(State).add_node("a", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph = graph.add_edge(START, "a").compile(InMemorySaver())
    if __name__ == "__main__":
        graph.invoke(GO, THREAD)
    """
    body = 'graph.invoke(GO, THREAD)\nreturn [each.text for each in graph.invoke(GO, THREAD)["messages"]][1::2]'
    project.server.script = lambda request: f"Reply {request.text.count('Ping')}"
    bundle = project.record(stacks.program(LANGGRAPH, body, setup))
    assert reproduces(project, bundle).result == ["Reply 1", "Reply 2", "Reply 3"]
    assert fork(project, bundle, at=0, output="Mine") == ["Reply 1", "Mine", "Reply 3"]


def test_a_frozen_tools_write_to_a_session_is_repeated_where_the_tool_is(project):
    project.server.script = first_tool_then_done
    body = """
    notes = SQLiteSession("notes", "talks.db")
    await notes.get_items()

    async def keep(text: str) -> str:
        await SQLiteSession("notes", "talks.db").add_items([{"role": "user", "content": text}])
        return "Kept."

    await talk(None, keep)
    return [each["content"] for each in await notes.get_items()]
    """
    bundle, before = project.record(stacks.program(OPENAI, body)), dump()
    assert reproduces(project, bundle).result == fork(project, bundle, at=0) == fork(project, bundle, at=2) == ["hello"]
    project.server.script = lambda request: "No."
    assert (fork(project, bundle, at=0), dump()) == ([], before)


def test_a_scrubbed_copy_finds_the_session_of_a_scrubbed_user(project):
    source = stacks.script(
        OPENAI,
        """
        @symrepl.record
        async def main(user):
            return (await talk(SQLiteSession(user, "talks.db"))).final_output

        if __name__ == "__main__":
            asyncio.run(main(sys.argv[1]))
        """,
    )
    _, bundle = (project.record(source, "ada.king@gmail.com") for _ in range(2))
    Path("talks.db").unlink()
    project.cli("export", bundle, "--scrub", "--out", "copy.symrepl")
    assert "ada.king" not in str(symrepl.load("copy.symrepl"))
    assert project.replay(Path("copy.symrepl")).status == "reproduced"


def test_recording_keeps_true_what_adk_asks_about_overrides(project):
    setup = """
    from google.adk.agents import LlmAgent
    from google.adk.sessions import BaseSessionService, BufferedSessionService
    from google.adk.sessions.sqlite_session_service import SqliteSessionService

    class Audited(SqliteSessionService):
        async def append_event(self, session, event):
            log("event")
            return await super().append_event(session, event)
    """
    body = """
    async with BufferedSessionService(Audited("talks.db")) as service:
        await talk(service)
    plain = InMemorySessionService()
    return [
        BufferedSessionService(plain)._batch_writes,
        plain.append_events.__func__ is BaseSessionService.append_events,
        type("Own", (LlmAgent,), {}).run_async is LlmAgent.run_async,
    ]
    """
    bundle, before = project.record(stacks.program(ADK, body, setup)), dump()
    assert reproduces(project, bundle).result == [False, True, True]
    assert (project.effects, dump()) == (["event"] * 2, before)


def test_a_fork_finds_its_own_artifacts_and_memories_and_those_of_its_frozen_tools(project):
    setup = """
    from google.adk.artifacts import FileArtifactService
    from google.adk.memory import SqliteMemoryService

    async def keep(text: str, tool_context) -> int:
        return await tool_context.save_artifact("note", Part(text=text))
    """
    body = """
    sessions, memory, where = InMemorySessionService(), SqliteMemoryService("talks.db"), ADA | {"session_id": "1"}
    reply = await talk(sessions, keep, artifact_service=FileArtifactService("files"))
    files = FileArtifactService("files")
    version = await files.save_artifact(**where, filename="reply", artifact=Part(text=reply))
    await memory.add_session_to_memory(await sessions.get_session(**where))
    wanted = [("note", None), ("reply", None), ("reply", 0)]
    loaded = [await files.load_artifact(**where, filename=name, version=number) for name, number in wanted]
    found = (await memory.search_memory(**ADA, query="reply")).memories
    await memory.close()
    return [
        [each.text for each in loaded],
        [version, len(await files.list_artifact_versions(**where, filename="note"))],
        await files.list_artifact_keys(**where),
        await files.load_artifact(**where | {"user_id": "bo"}, filename="reply"),
        reply in [each.content.parts[0].text for each in found],
        "Second reply" in str(found),
    ]
    """
    for word in ("First", "Second"):
        project.server.script = lambda request, word=word: (
            f"{word} reply" if request.tool_results else first_tool_then_done(request)
        )
        bundle = project.record(stacks.program(ADK, body, setup))

    def stored():
        return dump(), sorted(Path("files").rglob("*"))

    before, rest = stored(), [[1, 2], ["note", "reply"], None, True]
    assert reproduces(project, bundle).result == [["hello", "Second reply", "First reply"], *rest, True]
    assert fork(project, bundle, at=2, output="My reply") == [["hello", "My reply", "First reply"], *rest, False]
    assert stored() == before


def test_a_fork_that_saves_and_deletes_nothing_finds_the_artifacts_from_before_the_run(project):
    setup = """
    from google.adk.artifacts import FileArtifactService

    files, where = FileArtifactService("files"), ADA | {"session_id": "1"}
    if __name__ == "__main__":
        for name in ("note", "user:draft"):
            asyncio.run(files.save_artifact(**where, filename=name, artifact=Part(text="Old")))
    """
    body = """
    if await talk(InMemorySessionService()) == "Tidy":
        for name in ("note", "new"):
            await files.save_artifact(**where, filename=name, artifact=Part(text="New"))
        await files.delete_artifact(**where, filename="user:draft")
    return [await files.list_artifact_keys(**where), (await files.load_artifact(**where, filename="note")).text]
    """
    project.server.script = lambda request: "Tidy"
    bundle = project.record(stacks.program(ADK, body, setup))
    assert reproduces(project, bundle).result == [["new", "note"], "New"]
    assert fork(project, bundle, at=0, output="Leave") == [["note", "user:draft"], "Old"]


def test_a_replay_in_the_users_process_leaves_adks_sessions_alone_whose_sync_methods_it_calls(project):
    body = """
    import pathlib
    service = InMemorySessionService()

    @symrepl.record
    def renew():
        service.delete_session_sync(**ADA, session_id="1")
        service.create_session_sync(**ADA, session_id="2", state={"new": True})
        return service.get_session_sync(**ADA, session_id="2").state, len(service.list_sessions_sync(**ADA).sessions)

    renew()
    service.delete_session_sync(**ADA, session_id="2")
    service.create_session_sync(**ADA, session_id="1")
    assert symrepl.replay(*pathlib.Path(".symrepl/bundles").glob("*.symrepl"), fn=renew).status == "reproduced"
    assert list(service.sessions["shop"]["ada"]) == ["1"]
    """
    project.write(stacks.script(ADK, body))
    ran = project.run()
    assert ran.returncode == 0, ran.stderr


def test_a_replay_in_the_users_process_keeps_what_a_strands_agent_is_made_to_forget(project):
    body = """
    import pathlib
    from strands import Agent
    from strands.agent.state import AgentState
    from strands.models.openai import OpenAIModel

    kept = Agent(OpenAIModel(model_id="small"), callback_handler=None)

    @symrepl.record
    def anew():
        kept.messages.clear()
        kept.state = AgentState()
        return str(kept("Ping"))

    anew()
    kept("Later")
    kept.state.set("user", "ada")
    assert symrepl.replay(*pathlib.Path(".symrepl/bundles").glob("*.symrepl"), fn=anew).status == "reproduced"
    assert (len(kept.messages), kept.state.get()) == (4, {"user": "ada"}), kept.messages
    """
    project.write(stacks.script("", body))
    ran = project.run()
    assert ran.returncode == 0, ran.stderr
