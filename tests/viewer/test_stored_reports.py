from pathlib import Path

from playwright.sync_api import expect

from support.viewing import shows

STORED = Path(__file__).parents[1] / "release" / "stored" / "0.1.0"
SAYS = {
    "repair": ("4 of 4", "Held back: pay", "Read the instructions and the results so far again"),
    "insights": ("Calls ship with mode = fast", "+100 points (+54 to +100)", "Forks saycause"),
    "context": ("kb/returns.md", "+Unopened tea can be returned within 14 days", "verified"),
    "patch": ("mends 0 and breaks 0", "-    return 2 * number + 1", "symrepl-patch-01f05d7f"),
}


def test_the_reports_of_the_first_release_are_shown_though_their_runs_are_gone(page, export):
    page.goto(export(*(STORED / f"{kind}.json" for kind in SAYS)))
    for kind, texts in SAYS.items():
        page.click(f"a.item:has(.kicker:has-text('{kind}'))")
        for text in texts:
            shows(page, ".report", text)
        expect(page.locator("[role=alert]")).to_have_count(0)
        page.go_back()
