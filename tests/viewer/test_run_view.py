import base64
import re

from playwright.sync_api import expect

import symrepl
from support.long_run import long_run, png, png_url
from support.viewing import DEMO, MARKUP, chat, shows, tool_use, write_chats
from support.waiting import wait_until


def test_a_single_run_opens_at_its_suspect_with_the_text_in_sight(page, either):
    suspect = symrepl.diagnose(DEMO / "failure.symrepl", "rules").suspects[0]
    page.goto(either(DEMO / "failure.symrepl"))
    shows(page, ".step h2", f"Step {suspect.step}")
    shows(page, ".notice.suspect", "track_parcel")
    expect(page.locator(".output")).to_be_in_viewport(ratio=1)
    shows(page, ".notice.suspect", re.compile(r"Path0→2→3"))
    expect(page.locator(".lane-label")).to_have_text(["clerk3.2 s · 592 tok", "writer860 ms · 61 tok"])
    expect(page.locator(".step h3")).to_have_text(["New messages", "Reply"])
    expect(page.locator(".message .role")).to_have_text(["assistant", "tool"])
    page.click("text=After 2 earlier messages")
    expect(page.locator(".message .role")).to_have_text(["system", "user", "assistant", "tool"])


def test_keys_lanes_and_search_choose_a_step_and_the_address_follows(page, export):
    page.goto(export(DEMO / "failure.symrepl"))
    shows(page, ".step h2", "Step 2")
    for key, step in [("j", 3), ("j", 3), ("Home", 0), ("ArrowDown", 1), ("s", 2), ("k", 1), ("n", 2)]:
        page.keyboard.press(key)
        expect(page).to_have_url(re.compile(rf"\?step={step}$"))
    page.click("text=By time")
    page.click(".lanes svg", position={"x": 10, "y": 36})
    shows(page, ".step h2", "Step 3writer")
    page.keyboard.press("/")
    page.keyboard.type("PARCEL_ID\n")
    expect(page.locator(".step mark")).to_have_text(["parcel_id"])
    page.reload()
    shows(page, ".step h2", "Step 1")
    page.keyboard.press("f")
    shows(page, ".fork", "failure.symrepl --at 1 --output")
    page.keyboard.press("t")
    expect(page.locator("body")).to_have_css("background-color", "rgb(19, 21, 25)")
    page.keyboard.press("t")  # The browser keeps the theme for later tests.
    page.keyboard.press("?")
    shows(page, "dialog", "Fork at this step")


def test_a_phone_shows_the_step_with_no_scrolling_sideways(page, export):
    page.set_viewport_size({"width": 360, "height": 800})
    try:
        page.goto(export(DEMO / "failure.symrepl"))
        expect(page.locator(".output")).to_be_in_viewport()
        assert page.evaluate("document.documentElement.scrollWidth") == 360
    finally:
        page.set_viewport_size({"width": 1280, "height": 800})


def test_a_long_run_shows_its_opening_then_its_suspect_and_only_the_rows_in_sight(page, serve, project):
    bundle = long_run(project.folder / "long.symrepl", 400, image_bytes=8000)
    held = []
    page.route("**/run/long", lambda route: held.append(route), times=1)
    page.goto(serve(bundle))
    shows(page, ".output", "I open page 0.")
    shows(page, "[role=status]", "Reading the rest")
    expect(page.locator(".shot img")).to_have_attribute("src", png_url(0, 8000))
    wait_until(lambda: page.title() and held)  # Routes are handled only during a call.
    held[0].continue_()
    suspect = symrepl.diagnose(bundle, "rules").suspects[0].step
    assert suspect > 390
    shows(page, ".step h2", f"Step {suspect}")
    expect(page.locator(".step-row.is-suspect")).to_be_in_viewport()
    assert page.locator(".step-row").count() < 40


def test_a_file_keeps_the_screenshots_nearest_to_the_suspect_and_says_so_of_the_rest(page, export, project):
    url = export(long_run(project.folder / "long.symrepl", 30, image_bytes=900), max_image_bytes=2000)
    page.goto(f"{url}#/run/long?step=20")
    page.click(".shot img")
    expect(page.locator("dialog img")).to_have_js_property("naturalWidth", 30)
    page.keyboard.press("Escape")
    page.goto(f"{url}#/run/long?step=0")
    shows(page, ".shot", "left out of the file")


def test_an_image_that_a_tool_returned_is_shown(page, serve, project):
    look = symrepl.tool(effect="read")(lambda: png(1, 400))
    symrepl.record(lambda: len(look()))()
    page.goto(serve())
    expect(page.locator(".output img")).to_have_attribute("src", png_url(1))
    assert base64.b64encode(png(1, 400)).decode()[:40] not in page.inner_text("#app")


def test_markup_in_any_field_stays_text_and_no_address_is_fetched(page, export, project):
    images = [{"type": "image_url", "image_url": {"url": url}} for url in ("https://example.invalid/a.png", png_url(2))]
    asked = {"role": "user", "name": MARKUP, "content": [{"type": "text", "text": MARKUP}, *images]}
    runs = [
        chat(MARKUP + end, asked, *tool_use(MARKUP, MARKUP, text=MARKUP), MARKUP + end) for end in ("\ud800", "?#/")
    ]
    page.goto(export(write_chats(project.folder / "<b id=injected>.jsonl", *runs)))

    def is_text_in(selector):
        shows(page, selector, MARKUP)
        assert page.locator("#injected, #app [onerror], #app script").count() == 0

    is_text_in("a.run-row")
    page.click("a.run-row")
    for step in (1, 2, 3, 0):
        page.click(f"#row-{step}.step-row")
        shows(page, ".step h2", f"Step {step}")
        is_text_in(".step .output")
    shows(page, ".step", "not shown: https://example.invalid/a.png")
    expect(page.locator(".shot img")).to_have_attribute("src", png_url(2))
    page.click("text=About")
    is_text_in(".facts")
    page.click("text=Compare")
    page.locator("a.run-row").last.click()
    is_text_in(".pair")


def test_a_link_to_nothing_says_so(page, serve):
    page.goto(serve(DEMO / "failure.symrepl") + "#/run/absent")
    shows(page, "[role=alert]", "There is no run absent here")


def test_a_trace_shows_itself_in_a_notebook_and_cannot_reach_its_page(page, tmp_path):
    (tmp_path / "notebook.html").write_text(
        "<meta charset=utf-8>" + symrepl.load(DEMO / "failure.symrepl")._repr_html_()
    )
    page.goto((tmp_path / "notebook.html").as_uri())
    frame = page.frame_locator("iframe")
    shows(frame, ".output", "The parcel of order 1187 is PX-204.")
    frame.get_by_text("About").click()
    shows(frame, ".facts", "team:")
    assert page.url.endswith("notebook.html")
    assert (
        page.frames[1].evaluate("() => { try { return parent.document.title } catch (e) { return e.name } }")
        == "SecurityError"
    )


def test_a_fork_that_passed_opens_at_its_change_and_names_no_suspect(page, serve):
    fork = next(run for run in symrepl.load_all(DEMO / "treated") if run.outcome == "passed")
    page.goto(serve(fork.source))
    shows(page, ".step h2", f"Step {fork.parent.at}")
    expect(page.locator(".suspect")).to_have_count(0)
    page.fill(".find input", fork.parent.hint[-30:])
    page.press(".find input", "Enter")
    expect(page.locator(".notice.accent mark")).to_have_count(1)
