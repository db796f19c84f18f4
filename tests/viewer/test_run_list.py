from playwright.sync_api import expect

import symrepl
from support.viewing import DEMO, SHOP, chat, shows, tool_use, write_chats


def test_runs_are_filtered_by_outcome_agent_symptom_and_tag_and_searched(page, serve, project):
    stuck = [message for _ in range(4) for message in tool_use("find", "Error: timed out", order="A-1")]
    write_chats(
        project.folder / "chats.jsonl",
        chat("fine", "Where is my parcel?", "In Porto.", success=True),
        chat("stuck", "Refund order A-1.", *stuck),
    )
    (project.folder / "broken.json").write_text("{")

    @symrepl.record(tags=["nightly"], dir=project.folder)
    def count(question):
        with symrepl.agent("counter"):
            return symrepl.tool(effect="read")(len)(question)

    count("Count the bolts.")
    page.goto(serve(project.folder))
    tasks = page.locator("a.run-row .task")
    expect(tasks).to_have_count(3)
    shows(page, "details.notice", "broken.json")
    for name, value, task in [
        ("outcome", "passed", "Where is my parcel?"),
        ("agent", "counter", "Count the bolts."),
        ("symptom", "stalled-progress", "Refund order A-1."),
        ("tag", "nightly", "Count the bolts."),
    ]:
        page.select_option(f"[name={name}]", value)
        expect(tasks).to_have_text([task])
        page.select_option(f"[name={name}]", "")
    page.click("button[name=steps]")
    expect(tasks.first).to_have_text("Refund order A-1.")
    page.keyboard.press("/")
    page.keyboard.type("porto PARCEL")
    page.reload()
    shows(page, ".toolbar .status", "1 of 3 runs")
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    shows(page, "h1", "Where is my parcel?")
    page.go_back()
    expect(tasks).to_have_text(["Where is my parcel?"])


def test_the_tree_of_forks_leads_to_both_runs_from_their_first_difference(page, export):
    page.goto(export(DEMO / "failure.symrepl"))
    page.click(".tabs >> text=Compare")
    shows(page, ".toolbar .status", f"{len(list(DEMO.glob('*/*.symrepl')))} runs")
    page.click(".tabs >> text=Forks")
    expect(page.locator(".tree .trial")).to_have_count(len(list(DEMO.glob("*/*.symrepl"))))
    page.locator(".tree .card", has_text="Call the tool `track_parcel`").locator(".trial.good").first.click()
    shows(page, ".first", "First difference at step 2.")
    expect(page.locator(".heads .badge")).to_have_text(["failed", "passed"])
    shows(page, ".pair", "Call the tool `track_parcel`")
    expect(page.locator(".pair ins", has_text="Porto").first).to_be_attached()
    page.locator(".heads .side").last.click()
    shows(page, ".run-head", "fork of")
    page.keyboard.press("u")
    shows(page, ".toolbar .status", "1 run")


def test_only_the_words_that_differ_are_marked(page, export, project):
    runs = [chat(city, "Where is it?", f"The parcel is in {city} today.") for city in ("Porto", "Oslo")]
    page.goto(export(write_chats(project.folder / "chats.jsonl", *runs)) + "#/diff/Porto/Oslo")
    expect(page.locator("del, ins")).to_have_text(["Porto", "Oslo"])


def test_a_fork_with_an_edited_request_is_not_called_a_resample(page, export, project):
    bundle = project.record(SHOP)
    symrepl.fork(bundle, at=0, edit={"temperature": 0})
    page.goto(export(bundle))
    page.click(".tabs >> text=Forks")
    shows(page, ".tree .card", "Request edited at step 0")
    shows(page, ".tree .card .prose", "temperature")


def test_a_run_lasts_until_its_last_step_where_the_log_has_no_end_for_it(page, export, project):
    session = {"sessionId": "s"}
    lines = [
        session | {"uuid": role, "type": role, "timestamp": at, "message": {"role": role, "content": "Hi."}}
        for role, at in (("user", "2025-01-01T00:00:00Z"), ("assistant", "2025-01-01T00:00:07Z"))
    ]
    page.goto(export(write_chats(project.folder / "log.jsonl", *lines), DEMO / "failure.symrepl"))
    expect(page.locator("a.run-row:has-text('Hi.') .c-time")).to_contain_text("7")
