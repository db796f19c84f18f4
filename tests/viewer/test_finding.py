"""Finding runs and text, and keeping one's place."""

import re
import threading

import pytest
from playwright.sync_api import expect

from support.shared_data import shared_data
from support.viewing import chat, shows, tool_use, write_chats
from symrepl._fork.limits import Limits
from symrepl._viewer.documents import open_documents
from symrepl._viewer.experiments import Experiments
from symrepl._viewer.server import Server


def refund(run_id, amount, task="t1", **fields):
    turns = ("Refund order A-1.", *tool_use("refund", '{"refunded": true}', order="A-1", amount=amount), "Done.")
    return chat(run_id, *turns, success=amount == 20, task_id=task, **fields)


@pytest.fixture
def desk(project):
    (project.folder / "pyproject.toml").write_text('[tool.symrepl.effects]\nrefund = "irreversible"')
    runs = [refund("good", 20), refund("bad", 200), chat("other", "Hello?", "Olá, 電話です。", task_id="t2")]
    return write_chats(project.folder / "desk.jsonl", *runs)


def test_the_airline_failures_that_called_a_tool_are_found_by_search_and_by_filter(page, serve):
    page.goto(serve(shared_data("tau_bench")) + "#/runs?outcome=failed")
    page.fill("[type=search]", "cancel_reservation")
    expect(page.locator(".toolbar .status")).to_have_text("34 of 200 runs")
    page.fill("[type=search]", "")
    page.select_option("[name=tool]", label="cancel_reservation (34)")
    expect(page.locator(".toolbar .status")).to_have_text("34 of 200 runs")


def test_runs_are_found_by_any_of_their_text_and_open_at_the_match(page, either, desk):
    page.goto(either(desk))
    for sought, count in [
        ("REFUNDED a-1", "2 of 3"),
        ("電話", "1 of 3"),
        ("none", "0 of 3"),
        ("200 refund", "1 of 3"),
    ]:
        page.fill("[type=search]", sought)
        expect(page.locator(".toolbar .status")).to_have_text(f"{count} runs")
    expect(page.locator("[name=outcome] option")).to_have_text(["Any outcome", "failed (1)"])
    page.click("a.run-row")
    expect(page.locator("mark.current")).to_have_text("200")


def test_a_tasks_failure_is_shown_beside_its_passing_run_with_the_arguments_that_differ(page, either, desk):
    page.goto(either(desk))
    page.click("text=By task")
    shows(page, ".toolbar .status", "3 runs, in 2 tasks")
    shows(page, "#row-0", "1 of 2t1: Refund order A-1.")
    page.click("#row-0 .trial.bad")
    expect(page.locator(".heads .badge")).to_have_text(["failed", "passed"])
    expect(page.locator(".contrast .prose")).to_have_text(["200", "20"])
    page.click(".contrast a")
    shows(page, ".notice.suspect", "refund")


def test_a_search_in_a_run_marks_every_match_in_all_that_is_shown(page, export, project):
    thought = {"role": "assistant", "content": "zebra " + "\n." * 200 + " Zebra", "reasoning_content": "A zebra?"}
    run = chat("r", "Look.", *tool_use("find_zebra", "none"), thought)
    page.goto(export(write_chats(project.folder / "run.jsonl", run)) + "#/run/r?step=0")
    page.fill(".find input", "zebra")
    for place in ["1 of 1 in step 1", "1 of 1 in step 2", "1 of 3 in step 3", "2 of 3 in step 3", "3 of 3 in step 3"]:
        page.press(".find input", "Enter")
        expect(page.locator(".find .status")).to_have_text(place)
        expect(page.locator("mark.current")).to_be_in_viewport()
    page.reload()
    expect(page.locator(".step mark")).to_have_count(3)


def test_the_filter_the_scroll_position_and_the_theme_outlive_a_reload_and_a_way_back(page, either, project):
    runs = (chat(f"r{number}", f"Task {number}", "Done.", success=number % 2 == 0) for number in range(200))
    page.goto(either(write_chats(project.folder / "runs.jsonl", *runs)))
    page.select_option("[name=outcome]", "failed")
    shows(page, ".toolbar .status", "100 of 200 runs")
    page.evaluate("document.querySelector('.long-list').scrollTop = 2600")
    expect(page).to_have_url(re.compile("scroll=0%2C2600"))
    page.click("text=Theme")
    row = page.locator("a.run-row", has_text="Task 105")
    for leave in (page.reload, page.go_back, lambda: page.click("nav >> text=Runs")):
        if leave != page.reload:
            row.click()
            shows(page, "h1", "Task 105")
        leave()
        expect(row).to_be_in_viewport()
        expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    page.click("text=Theme")


def test_a_list_follows_the_files_and_a_stopped_server_is_reported(page, desk):
    tab = page.context.new_page()
    with (
        open_documents([desk.parent], pytest.fail) as documents,
        Server(documents, Experiments(documents.catalog, Limits(), 1)) as server,
    ):
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        tab.goto(server.url)
        shows(tab, ".toolbar .status", "3 runs")
        write_chats(desk.with_name("later.jsonl"), chat("new", "A new question."))
        shows(tab, ".toolbar .status", "4 runs")
        tab.fill("[type=search]", "question")
        shows(tab, ".toolbar .status", "1 of 4 runs")
        server.shutdown()
    shows(tab, ".stopped", "The viewer has stopped")
    tab.close()


def test_the_suspects_box_is_in_sight_above_long_messages(page, export, project):
    runs = [refund("good", 20), refund("bad", 200, system="Be fair.\n" * 400)]
    for run in runs:
        run["messages"][1]["content"] = "Let me see.\n" * 50
    page.goto(export(write_chats(project.folder / "runs.jsonl", *runs)) + "#/run/bad")
    expect(page.locator(".notice.suspect")).to_be_in_viewport(ratio=1)


def test_on_a_phone_a_chosen_step_comes_into_view(page, export, desk):
    page.set_viewport_size({"width": 360, "height": 500})
    try:
        page.goto(export(desk) + "#/run/bad")
        page.click("#row-3")
        expect(page.locator(".output", has_text="Done.")).to_be_in_viewport()
    finally:
        page.set_viewport_size({"width": 1280, "height": 800})
