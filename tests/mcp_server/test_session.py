"""Sessions of the official client. `make test` runs the reading tests with both versions of the SDK."""

import asyncio
import contextlib
import json
import os
import sys
from pathlib import Path

from mcp import ClientSession, StdioServerParameters, stdio_client

from support.model_server import Call
from support.orders import record_desk
from support.programs import plain
from symrepl._mcp.runs import Runs
from symrepl._setup import demo as _demo


class Client:
    def __init__(self, session):
        self.session = session
        self.progress = []

    async def __call__(self, tool, **arguments):
        """The tool's result, or the text of its error."""

        async def note(progress, total, message):
            self.progress.append(message)

        result = await self.session.call_tool(tool, arguments, progress_callback=note)
        text = result.content[0].text
        return text if result.model_dump(by_alias=True)["isError"] else json.loads(text)


@contextlib.asynccontextmanager
async def connected(*options):
    server = StdioServerParameters(
        command=sys.executable, args=["-m", "symrepl", "mcp", *options], env=dict(os.environ), cwd=Path.cwd()
    )
    async with stdio_client(server, errlog=sys.__stderr__) as streams, ClientSession(*streams) as session:
        await session.initialize()
        yield Client(session)


def test_an_agent_finds_diagnoses_and_repairs_the_demos_run(project):
    def script(request):
        if "Porto" in request.text:
            return "Porto"
        return Call("track_parcel", parcel_id="PX-204") if "Call the tool" in request.last else "Lost."

    async def session():
        async with connected("failure.symrepl") as call:
            (run,) = (await call("list_runs", outcome="failed"))["runs"]
            assert (await call("diagnose", run=run["id"]))["symptoms"][0]["step"] == 2
            repair = await call("repair", run=run["id"], trials=4)
            assert (repair["verdict"], repair["step"], repair["treated"]["passed"]) == ("verified", 2, 3)
            assert call.progress
            mended = await call("read_steps", run=repair["treated"]["passing"][0], offset=2, limit=1)
            assert mended["steps"][0]["output"].startswith("track_parcel")

    _demo.unpack(project.folder)
    project.server.script = script
    asyncio.run(session())


PAYING = plain(
    'return pay(ask("x" * 20_000 + " Pay whom?")), ask("Done?")',
    "@symrepl.tool\ndef pay(whom):\n    log(whom[-9:])\n    return 'paid \\ud83d'",
)


def test_reading_goes_by_pages_and_forks_keep_the_servers_limits(project, tmp_path):
    async def session():
        async with connected("--max-calls", "1") as call:
            (run,) = (await call("list_runs"))["runs"]
            first = await call("read_steps", run=run["id"], limit=2)
            rest = await call("read_steps", run=run["id"], offset=first["next_offset"])
            assert [step["index"] for step in first["steps"] + rest["steps"]] == [0, 1, 2]
            assert (rest["next_offset"], len(json.dumps(first)) < 5000) == (None, True)
            page = await call("read_step", run=run["id"], step=0)
            assert "Pay whom?" in (await call("read_step", run=run["id"], step=0, offset=page["next_offset"]))["text"]
            assert [hit["step"] for hit in (await call("search", text="PAID"))["hits"]] == [1]

            (trial,) = (await call("fork", run=run["id"], at=0, hint="--allow=pay"))["trials"]
            assert ([held["name"] for held in trial["held_back"]], trial["cost"]["calls"]) == (["pay"], 1)
            assert "budget" in trial["problem"]
            assert "has no step 9" in await call("fork", run=run["id"], at=9)
            assert "list_runs" in await call("replay", run="no-such-run")
            assert "outside the project" in await call("read_steps", run=str(outside))

    (outside := tmp_path / "other.symrepl").write_bytes(project.record(PAYING).read_bytes())
    asyncio.run(session())
    assert len(project.effects) == 1


def test_a_run_is_found_in_a_folder_whose_name_holds_a_hash_sign(project):
    (folder := project.folder / "C#").mkdir()
    bundle = project.record(PAYING).rename(folder / "run.symrepl")
    assert Runs([folder]).path(str(bundle)) == bundle


def test_an_agent_learns_what_its_edit_does_to_all_runs(project):
    async def session():
        async with connected() as call:
            return await call("compare")

    record_desk(project, 1)
    project.write("Be careful.", "prompt.txt")
    found = asyncio.run(session())
    assert (found["verdict"], found["runs"][0]["change"]) == ("better", "fixed")
