import json
import shutil
from dataclasses import replace

from playwright.sync_api import expect

from support.orders import record_desk
from support.planted import planted
from support.viewing import DEMO, MARKUP, SHOP, shows
from symrepl import compare, load_all
from symrepl._context import analyse
from symrepl._engine.interventions import Intervention
from symrepl._engine.plan import Cost
from symrepl._insights import insights
from symrepl._patcher.results import HeldOut, Look, Patch, Revision, Round
from symrepl._repair.edits import Place
from symrepl._store.reports import jsonable, keep_report, reports_folder


def kept_alone(project, repair):
    """A page opens at its report only where it has no other."""
    shutil.rmtree(reports_folder(project.bundles[0].parent))
    return keep_report("repair", repair)


def test_a_repair_shows_both_arms_and_only_beside_the_run_that_it_concerns(page, export, project):
    project.server.script = lambda request: "Oslo" if request.text.strip() == "Which city?" else "Porto"
    bundle = project.record(SHOP)
    repair = project.repair(bundle)
    keep_report("repair", repair)
    page.goto(export(DEMO / "failure.symrepl") + "#/reports")
    shows(page, ".empty", "No report concerns these runs")
    page.goto(export(bundle) + "#/reports")
    page.click("a.item")
    shows(page, ".title", "verifiedHint at step 0")
    expect(page.locator(".rate:not(.scale) .figure")).to_have_text(
        ["100% 3 of 3 (44% to 100%)", "0% 0 of 3 (0% to 56%)"]
    )
    shows(page, ".report", "Held back: pay")
    page.click(".trial.good")
    shows(page, ".pair", repair.intervention.hint)

    held = replace(repair.held_back[0], simulated=False)
    page.goto(export(kept_alone(project, replace(repair, held_back=(replace(held, stood_in=True), held)))))
    shows(page, ".report", "Held back: pay got its stand-in's answer")

    diff = f"--- a/app.py\n+++ b/app.py\n@@ -1 +1 @@\n-old\n+{MARKUP}\n"
    placed = replace(repair, belongs=Place("app.py", 7, "system prompt", diff))
    page.goto(export(kept_alone(project, placed)))
    shows(page, ".report", "app.py:7, the system prompt")
    expect(page.locator(".unified .added")).to_have_text(f"+{MARKUP}")
    shows(page, ".report", "The edit itself is not tested")
    expect(page.locator(".report")).not_to_contain_text("Marked")
    page.goto(export(kept_alone(project, replace(placed, edit=repair))))
    shows(page, ".report", "The edit is verified: 3 of 3 passed, against 0 of 3")
    marked = replace(repair, marked=(MARKUP,), intervention=Intervention.of(0, require_tool="pay"))
    page.goto(export(kept_alone(project, marked)))
    shows(page, ".report", f"Marked: neither the run nor its tools show {MARKUP}.")
    shows(page, ".notice.accent", "require tool: pay")


def test_a_finding_leads_to_its_runs_and_their_steps(page, serve, project):
    runs = planted(["argument"], runs=64, strength=1).write(project.folder / "runs.jsonl")
    report = insights([runs])
    finding, saved = report.findings[0], project.folder / "saved.json"
    # As PowerShell saves a command's output.
    saved.write_text(json.dumps(jsonable(report) | {"notes": [MARKUP]}), "utf-16")
    page.goto(serve(saved))
    shows(page, ".report", MARKUP)
    shows(page, ".card h2", finding.title.replace("`", ""))
    page.click("text=Failed, without it")
    expect(page.locator(".toolbar .status")).to_have_text(f"{finding.others.runs} runs")
    page.go_back()
    page.click(".effects a")
    expect(page.locator(".toolbar .status")).to_have_text(f"{len(finding.traces)} runs")
    run_id = page.locator("a.run-row code").first.inner_text()
    page.click("a.run-row")
    shows(page, ".step h2", f"Step {finding.steps[run_id]}")


def test_the_patchers_rounds_show_their_diffs_and_runs(page, serve, project):
    """From the patcher's own result types: a whole `patch` costs as much as all other tests here."""
    runs = {"treated": (min((DEMO / "treated").iterdir()),), "control": (DEMO / "failure.symrepl",)}
    gate = Look(tasks=6, touched=5, gained=5, lost=0, p=0.03, level=0.05, before=0.17, after=1, simulated=False, **runs)
    here, diff = project.folder, f"--- a/app.py\n+++ b/app.py\n@@ -1 +1 @@\n-old\n+{MARKUP}\n"
    result = Patch(
        **dict.fromkeys(("repo", "summary"), here),
        **dict.fromkeys(("held_back", "notes", "regressions"), ()),
        target="app:main",
        proposer="a",
        base="0" * 40,
        branch="mended",
        stopped_because="done",
        finished=True,
        split={},
        deciding_before=0.17,
        saved_calls=0,
        simulated=False,
        plot=None,
        accepted=(Round(round=2, brief=here, diff=diff, files=("app.py",), stage="gate", gate=gate),),
        rejected=(Round(round=1, brief=here, reason="It pastes answers.", revisions=(Revision(reason=MARKUP),)),),
        held_out=HeldOut(tasks=3, before=0, after=1, before_interval=(0, 0.56), after_interval=(0.44, 1), gained=3),
        cost=Cost(),
    )
    page.goto(serve(keep_report("patch", result)))
    expect(page.locator(".card .badge")).to_have_text(["rejected", "accepted"])
    shows(page, ".report", f"Revision 1dropped: {MARKUP}")
    shows(page, ".rate:not(.muted)", "After100% of 3 (44% to 100%)")
    expect(page.locator(".added")).to_have_text(f"+{MARKUP}")
    page.click(".card a.chip")
    shows(page, ".run-head", "fork of")


def test_a_recommendation_shows_its_diff_and_leads_to_its_runs(page, serve):
    example = DEMO.parents[1] / "examples" / "support_kb"
    report = analyse(load_all(example / "runs"), example / "sources").report
    first = report.recommendations[0]
    page.goto(serve(keep_report("context", report), example / "runs"))
    shows(page, ".card h2", first.path)
    shows(page, ".unified .added", next(line for line in first.diff.splitlines()[2:] if line.startswith("+")))
    page.click(".card .meta a")
    expect(page.locator("a.run-row")).to_have_count(len(first.traces))


def test_a_report_that_was_tampered_with_gives_a_message(page, export, project):
    (project.folder / "report.json").write_text('{"accepted": 1, "rejected": null, "held_out": "x"}')
    page.goto(export("report.json"))
    shows(page, "[role=alert]", "This is not what `symrepl patch --json` writes")


def test_a_comparison_leads_from_a_broken_run_to_its_first_difference(page, serve, project):
    record_desk(project, 6)
    project.write("Be hasty.", "prompt.txt")
    compare(project.bundles[-2:])
    page.goto(serve(*project.bundles) + "#/reports")
    page.click("a.item")
    shows(page, ".lead", "From 100% to 50%")
    shows(page, ".card", "it said <b>@nobody</b>")
    page.click("text=With the change")
    shows(page, ".step h2", "Step 1")
