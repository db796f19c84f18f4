import threading

from playwright.sync_api import expect

from support.viewing import SHOP, shows
from symrepl._engine.plan import Cost


def test_trials_arrive_one_by_one_within_the_budget_and_repeat_no_payment(page, serve, project):
    project.server.script = lambda request: "Oslo"
    bundle, gate = project.record(SHOP), threading.Semaphore(1)
    project.server.script = lambda request: (
        gate.acquire(timeout=60) and ("Porto" if "south" in request.text else "Oslo")
    )
    page.goto(serve(bundle, budget=Cost(calls=2, tokens=10**6)) + "#/runs")
    page.click("a.run-row")
    page.click("#row-0.step-row")
    shows(page, ".step h2", "Step 0")
    page.keyboard.press("f")
    shows(page, ".fork", "About 5 model calls")
    shows(page, ".fork", "within 2 model calls")
    page.click("text=Run trials")
    shows(page, ".fork [role=alert]", "The hint is empty")

    page.fill("textarea", "Think of the south.")
    page.keyboard.press("Control+Enter")
    shows(page, ".tally", "1 of 1 passed. Running trial 2 of 5")
    page.click("#row-1")
    page.click("#row-0")
    page.reload()
    shows(page, ".tally", "1 of 1 passed. Running trial 2 of 5")
    expect(page.locator("textarea")).to_have_value("Think of the south.")
    gate.release()
    shows(page, ".tally", "The budget ended this")
    expect(page.locator(".trial-row .badge.good")).to_have_count(2)
    shows(page, ".fork", "--allow pay")
    assert project.effects == ["paid Oslo"]
    page.click("text=All forks")
    shows(page, ".tree .card", "Think of the south.")
    page.click(".trial.good")
    shows(page, ".pair", "Porto")


def test_an_answer_is_judged_by_the_check_and_allowance_of_the_command(page, serve, project):
    bundle = project.record(SHOP)
    project.write('def northern(result): return "Oslo" in result', "checks.py")
    page.goto(serve(bundle, allow=("pay",), check="checks:northern"))
    page.click("#row-0")
    shows(page, ".step h2", "Step 0")
    page.click("text=Fork here")
    page.click(".fork button:text-is('Answer')")
    page.click("text=Run trials")
    shows(page, ".fork [role=alert]", "The answer is empty")
    page.fill("textarea", "Oslo")
    page.fill("[type=number]", "1")
    page.click("text=Run trials")
    shows(page, ".tally", "1 of 1 passed. Spent: 0 model calls")
    assert project.effects[1:] == ["paid Oslo"]


def test_a_double_click_starts_one_fork_and_stop_starts_no_further_trial(page, serve, project):
    bundle, asked, gate = project.record(SHOP), threading.Event(), threading.Event()
    project.server.requests.clear()
    project.server.script = lambda request: (asked.set(), gate.wait(60), "Porto")[-1]
    page.goto(serve(bundle, allow=("pay",)) + "#/runs")
    page.click("a.run-row")
    page.click("#row-0.step-row")
    shows(page, ".step h2", "Step 0")
    page.click("text=Fork here")
    page.click(".fork button:text-is('Resample')")
    page.dblclick("text=Run trials")
    shows(page, ".tally", "Running trial 1 of 5")
    assert asked.wait(60)
    page.click(".stop")
    shows(page, ".tally", "Stopping")
    gate.set()
    shows(page, ".tally", "1 of 1 passed. Spent: 1 model call")
    assert len(project.server.requests) == 1


def test_a_repair_starts_from_the_page_and_ends_at_its_report(page, serve, project):
    project.server.script = lambda request: "Oslo" if len(request.text) < 20 else "Porto"
    page.goto(serve(project.record(SHOP), allow=("pay",)))
    page.click(".tabs >> text=Repair")
    shows(page, ".fork", "A trial takes up to about 1 model call")
    page.click("text=Start repair")
    page.click("text=The report")
    shows(page, ".report .badge", "verified")
