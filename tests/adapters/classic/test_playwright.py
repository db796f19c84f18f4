import re
import textwrap
from pathlib import Path

import pytest

import symrepl
from support.site import LAUNCH, PASSWORD, Site
from support.stored import text_of
from symrepl._bundle.reader import read_bundle

HEAD = """
import asyncio, gc, os, time, warnings
from pathlib import Path

import openai
from playwright.{api}_api import {api}_playwright

import symrepl

SITE, LAUNCH = {url!r}, {launch!r}


def ask(text):
    messages = [{{"role": "user", "content": text}}]
    return openai.OpenAI().chat.completions.create(model="m", messages=messages).choices[0].message.content


def log(line):
    with open("effects.log", "a") as file:
        print(line, file=file)

{setup}

@symrepl.record
async def main():
    async with {api}_playwright() as playwright:
{body}

if __name__ == "__main__":
    asyncio.run(main())
"""
OPEN = """
browser = await playwright.chromium.launch(**LAUNCH)
page = await browser.new_page()
"""
LOG_IN = """
await page.goto(SITE + "/login")
await page.get_by_label("User").fill("ada")
await page.fill("[type=password]", Path("password").read_text())
await page.get_by_role("button").first.click()
await page.wait_for_selector("#stock:has-text('left')")
"""


@pytest.fixture
def site(project):
    site = Site()
    (project.folder / "password").write_text(PASSWORD)
    yield site
    site.switch_off()


@pytest.fixture
def record(project, site):
    """Programs are written for the async API, and turned into sync ones."""

    def record(body, setup="", api="sync", **options):
        body = textwrap.indent(body, " " * 8)
        source = HEAD.format(api=api, url=site.url, launch=LAUNCH, setup=setup, body=body)
        if api == "sync":
            source = re.sub(r"\b(async|await) ", "", source).replace("asyncio.run(main())", "main()")
        bundle = project.record(source, **options)
        assert symrepl.load(bundle).error is None
        site.hits.clear()
        cookies = [name for name in read_bundle(bundle).about.redacted if "COOKIE" in name]
        project.write("".join(f"{name}={value}\n" for name, value in zip(cookies, site.sessions, strict=False)), ".env")
        return bundle

    return record


def assert_replays(project, bundle):
    replay = project.replay(bundle)
    assert (replay.divergence, replay.result) == (None, symrepl.load(bundle).result)
    assert not any("cannot be rebuilt" in excuse for excuse in replay.excused)
    return replay


def test_a_fork_starts_with_the_same_page_cookies_and_form(project, site, record):
    body = """
await page.get_by_label("Item").fill("widget")
ask(await page.inner_text("body") + str(await page.screenshot()))
cookies = [cookie["value"] for cookie in await page.context.cookies()]
found = [page.url, await page.inner_text("#visit"), await page.input_value("[name=item]"), cookies]
await page.reload()
return [*found, await page.inner_text("h1")]
"""
    bundle = record(OPEN + LOG_IN + body, api="async")
    recorded = symrepl.load(bundle).result
    assert (recorded[0], recorded[2], recorded[4]) == (f"{site.url}/order", "widget", "Order for ada")
    assert not any(secret in text_of(bundle) for secret in ("sesame", *site.sessions))
    site.switch_off()
    Path(".env").rename("hidden")
    assert_replays(project, bundle)
    site.switch_on()
    with pytest.raises(symrepl.SymreplError, match=r"needs the recorded login.*keep_cookies = true.*COOKIE_SESSION"):
        project.fork(bundle, at=0)
    Path("hidden").rename(".env")
    (trial,) = project.fork(bundle, at=0)
    assert (trial.result, trial.held_back) == (recorded, ())
    assert set(site.hits) - {"GET /stock"} == {"GET /order"}
    assert not any("expired" in excuse for excuse in trial.excused)


def test_with_keep_cookies_a_fork_stays_logged_in_and_a_copy_has_none(project, site, record):
    project.write("[tool.symrepl]\nkeep_cookies = true", "pyproject.toml")
    bundle = record(OPEN + LOG_IN + 'ask("Go on?")\nawait page.reload()\nreturn await page.inner_text("h1")')
    Path(".env").unlink()
    (session,) = site.sessions
    assert project.fork(bundle, at=0)[0].result == "Order for ada"
    assert project.cli("export", bundle, "--scrub", "--out", "copy.symrepl").returncode == 0
    assert (session in text_of(bundle), session in text_of(Path("copy.symrepl"))) == (True, False)


def test_after_the_anchor_a_post_is_held_back_until_it_is_allowed(project, site, record):
    body = """
await page.fill("[name=item]", ask("What shall I buy?"))
await page.click("button")
try:
    return await page.inner_text("h1", timeout=30_000 if page.url.endswith("receipt") else 1000)
finally:
    await browser.close()
"""
    project.server.script = lambda request: "widget"
    bundle = record(OPEN + LOG_IN + body)
    name = f"POST {site.host}/buy"
    (same,) = project.fork(bundle, at=0)
    assert (same.result, [(held.name, held.simulated) for held in same.held_back]) == ("Order placed", [(name, False)])
    (other,) = project.fork(bundle, at=0, output="gadget")
    assert (other.outcome, other.simulated) == ("incomplete", True)
    assert "could not use a made-up answer" in other.problem
    login = (f"goto {site.url}/login", "fill User", "fill [type=password]", "click button", f"POST {site.host}/session")
    order = ("then fill [name=item]", "then click button", f"then {name}")
    assert symrepl.load(bundle).steps[0].browser == (*login, *order)
    (changed,) = symrepl.diff(bundle, same.bundle).steps[0].changes
    assert changed.b == f"{changed.a} (held-back)"
    shown = " ".join(project.cli("show", other.bundle, env={"COLUMNS": "300"}).stdout.split())
    assert (f"{name} (dry-run)" in shown, f"note this fork is simulated: {name}" in shown) == (True, True)
    assert site.orders == [("ada", "widget")]
    (allowed,) = project.fork(bundle, at=0, output="gadget", allow=[name])
    assert (allowed.result, site.orders[1:]) == ("Order placed", [("ada", "gadget")])
    site.hits.clear()
    assert_replays(project, allowed.bundle)
    assert site.hits == []


TOOLS = """
@symrepl.tool{effect}
async def log_in():
    log("log_in")
{log_in}

@symrepl.tool{effect}
async def choose(item):
    log("choose")
    field = await page.query_selector("[name=item]")
    await field.focus()
    await page.keyboard.type(item)


@symrepl.tool(effect="read")
async def look():
    return [page.url, await page.inner_text("h1"), await page.input_value("[name=item]")]
"""
WITH_TOOLS = "global page" + OPEN + 'await log_in()\nawait choose("widget")\nreturn await look()'


def tools(effect=""):
    return TOOLS.format(effect=effect, log_in=textwrap.indent(LOG_IN, "    "))


def test_a_fork_after_tools_that_share_a_page_finds_that_page(project, site, record):
    bundle = record(WITH_TOOLS, tools('(effect="read")'), "async")
    (trial,) = project.fork(bundle, at=2)
    assert (trial.result, trial.live, site.hits) == ([f"{site.url}/order", "Order for ada", "widget"], 1, [])
    assert project.effects == ["log_in", "choose"]


def test_a_held_back_tool_still_moves_the_page_as_it_did(project, site, record):
    (trial,) = project.fork(record(WITH_TOOLS, tools()), at=0)
    assert [held.name for held in trial.held_back] == ["log_in", "choose"]
    assert (trial.result[1:], site.hits) == (["Order for ada", "widget"], [])
    logged_in, *others = (step.browser for step in symrepl.load(trial.bundle).steps)
    assert (logged_in[-1], others) == (f"POST {site.host}/session (held-back)", [("type",), ()])
    (second,) = project.fork(trial.bundle, at=2)
    assert (second.result, site.hits, project.effects) == (trial.result, [], ["log_in", "choose"])


def test_a_fork_stops_where_a_tool_kept_a_page_and_did_not_run_again(project, record):
    setup = """
@symrepl.tool(effect="read")
def open_help():
    global page
    with page.expect_popup() as popup:
        page.click("text=Help")
    page = popup.value

@symrepl.tool(effect="read")
def look():
    return page.inner_text("h1")
"""
    bundle = record("global page" + OPEN + "page.goto(SITE)\nopen_help()\nreturn look()", setup)
    with pytest.raises(symrepl.SymreplError, match=r'open_help opens or picks a page.*effect="state"'):
        project.fork(bundle, at=1)
    project.edit('"read")\ndef open_help', '"state")\ndef open_help')
    assert project.fork(bundle, at=1)[0].result == "Help"


def test_a_fork_stops_where_an_action_cannot_be_repeated(project, record):
    setup = """
@symrepl.tool
def attach():
    page.set_content("<input type=file>")
    page.set_input_files("input", "password")
"""
    bundle = record("global page" + OPEN + 'attach()\nask("Go on?")\nreturn page.input_value("input")', setup)
    assert project.replay(bundle).status == "reproduced"
    with pytest.raises(symrepl.SymreplError, match="set_input_files in the tool attach cannot be repeated"):
        project.fork(bundle, at=1)


def test_a_tool_with_its_own_browser_needs_no_rebuilding(project, site, record):
    setup = """
@symrepl.tool(effect="read")
def heading(path):
    browser = driver.chromium.launch(**LAUNCH)
    page = browser.new_page()
    page.goto(SITE + path)
    text = page.inner_text("h1")
    browser.close()
    return text
"""
    bundle = record('global driver\ndriver = playwright\nreturn [heading("/"), heading("/help")]', setup)
    (trial,) = project.fork(bundle, at=1)
    assert (trial.result, site.hits) == (["Shop", "Help"], ["GET /help"])


def test_nothing_in_a_prefix_reaches_the_site(project, site, record):
    body = """
await page.goto(SITE)
async with page.expect_popup() as popup:
    await page.click("text=Help")
found = [await (await popup.value).inner_text("h1")]
await page.request.post(SITE + "/session", form={"user": "ada", "password": Path("password").read_text()})
found.append(await (await page.request.get(SITE + "/stock")).text())
await page.goto(SITE + "/workers")
found.append(await page.inner_text("p"))
ask(str(found))
return [*found, await page.inner_text("p"), len(await page.context.cookies())]
"""
    bundle = record(OPEN + body, api="async")
    trace = symrepl.load(bundle)
    assert (trace.result[0], trace.result[-1]) == ("Help", 1)
    assert any("WebSocket" in note for note in trace.notes)
    (trial,) = project.fork(bundle, at=0)
    assert (trial.result, site.hits) == (trace.result, [])
    assert any(f"WEBSOCKET {site.host}/socket" in excuse for excuse in trial.excused)


@pytest.mark.parametrize("api", ["sync", "async"])
def test_the_users_own_routes_keep_working(project, site, record, api):
    setup = """
async def shout(route):
    response = await route.fetch()
    await route.fulfill(response=response, body=(await response.text()).replace("Help", "HELP"))
"""
    body = """
await page.context.route("**/help", shout)
await page.route("**/login", lambda route: route.continue_())
await page.goto(SITE + "/login")
await page.goto(SITE + "/help")
ask("Go on?")
return await page.inner_text("h1")
"""
    (trial,) = project.fork(record(OPEN + body, setup, api), at=0)
    assert (trial.result, site.hits) == ("HELP", [])


def test_a_fork_uses_a_copy_of_a_profile_and_says_that_its_session_has_expired(project, site, record):
    body = 'context = playwright.chromium.launch_persistent_context("profile", **LAUNCH)\npage = context.pages[0]'
    body += LOG_IN + 'ask("Go on?")\ntexts = [page.inner_text("h1")]\npage.reload()\n'
    bundle = record(body + 'texts.append(page.inner_text("h1"))\ncontext.close()\nreturn texts')
    site.sessions.clear()
    files = {path: path.stat().st_mtime_ns for path in (project.folder / "profile").rglob("*") if path.is_file()}
    (trial,) = project.fork(bundle, at=0)
    assert (trial.result, site.hits) == (["Order for ada", "Sign in"], ["GET /order", "GET /login"])
    (expired,) = (excuse for excuse in trial.excused if "session may have expired" in excuse)
    assert expired.startswith(f"GET {site.host}/order got a redirect")
    assert files == {path: path.stat().st_mtime_ns for path in files}


def test_a_browser_started_on_import_is_rebuilt_too(project, site, record):
    setup = "page = sync_playwright().start().chromium.launch(**LAUNCH).new_page()\n" + tools()
    setup += "\nimport contextlib\nsync_playwright = contextlib.nullcontext"
    (trial,) = project.fork(record('log_in()\nchoose("widget")\nreturn look()', setup), at=2)
    assert (trial.result[1:], site.hits) == (["Order for ada", "widget"], [])


def test_two_pages_driven_at_once_replay_and_fork(project, site, record):
    setup = """
async def stock(browser):
    page = await browser.new_page()
    await page.goto(SITE + "/stock")
    await asyncio.to_thread(ask, await page.inner_text("body"))
    return await page.title()
"""
    body = "browser = await playwright.chromium.launch(**LAUNCH)\n"
    bundle = record(body + "return await asyncio.gather(stock(browser), stock(browser))", setup, "async")
    assert_replays(project, bundle)
    (trial,) = project.fork(bundle, at=1)
    assert (trial.divergence, trial.error, trial.live, site.hits) == (None, None, 1, [])


def test_a_browser_that_cannot_be_frozen_is_refused_by_name(project, site, record):
    bundle = record("try:\n    playwright.chromium.connect_over_cdp(SITE)\nexcept Exception:\n    return 'none'")
    assert "connect_over_cdp" in symrepl.load(bundle).notes[0]
    assert "cannot freeze a browser reached through connect_over_cdp" in project.replay(bundle).divergence.reason
    assert site.hits == []


def test_another_action_diverges_and_never_gets_the_old_page(project, site, record):
    bundle = record(OPEN + 'page.goto(SITE + "/help")\nreturn page.inner_text("h1")')
    project.edit("/help", "/login")
    assert "/login" in project.replay(bundle).divergence.diff
    assert site.hits == []


def test_sleeps_and_timeouts_are_not_waited_out_and_the_page_still_gets_as_far(project, site, record):
    body = """
page.goto(SITE + "/slow")
time.sleep(3)
found = [page.inner_text("body")]
page.goto(SITE + "/slow")
page.wait_for_timeout(3000)
try:
    page.click("#absent", timeout=3000)
except Exception as error:
    found.append(type(error).__name__)
with warnings.catch_warnings(record=True) as warned:
    try:
        with page.expect_popup(timeout=500):
            page.title()
    except Exception as error:
        found.append(str(error).partition(" exceeded")[0])
    gc.collect()
ask("Go on?")
found += [str(each.message) for each in warned if each.category is RuntimeWarning]
return [*found, page.inner_text("body")]
"""
    bundle = record(OPEN + body)
    (trial,) = project.fork(bundle, at=0)
    assert trial.result == symrepl.load(bundle).result
    assert [text.split()[-1] for text in trial.result] == ["left", "TimeoutError", "500ms", "left"]
    waits = [call for call in read_bundle(trial.bundle).calls if call.request.name.endswith(("timeout", "click"))]
    assert [call.end.time - call.begin.time < 3 for call in waits] == [True, True]


def test_a_killed_run_keeps_its_traffic_and_screenshots_and_no_password(project, site, record):
    body = "page.screenshot()\npage.goto(SITE + '/help')\nos.kill(os.getpid(), 9)"
    bundle = read_bundle(record(OPEN + LOG_IN + body, env={"SHOP_PASSWORD": PASSWORD}))
    paths = [traffic.request.name.replace(site.host, "") for traffic in bundle.traffic]
    assert bundle.outcome == "incomplete"
    assert {"GET /login", "POST /session", "GET /account", "GET /order", "GET /help"} <= set(paths)
    assert any(call.request.name == "Page.screenshot" and call.end.result.output for call in bundle.calls)
    stored = repr([bundle.traffic, [(call.request, call.end) for call in bundle.calls]])
    assert ("sesame" in stored, stored.count("__redacted_SHOP_PASSWORD__")) == (False, 2)


def test_what_is_typed_into_a_password_field_is_not_stored_however_the_field_is_found(project, record):
    body = """
page.set_content("<input id=a type=password><input id=b>")
page.locator("#a").fill("first-s3cret")
page.query_selector("#a").fill(value="second-s3cret")
page.keyboard.type("third-s3cret")
page.fill("#b", "plain words")
"""
    bundle = record("page = playwright.chromium.launch(**LAUNCH).new_page()" + body)
    assert ("s3cret" in text_of(bundle), "plain words" in text_of(bundle)) == (False, True)
    assert_replays(project, bundle)
