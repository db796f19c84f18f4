"""The Magentic-One example, as a real model ran it."""

from pathlib import Path

import symrepl

ROOT = Path(__file__).parents[3]


def test_the_real_model_s_run_replays_offline(project):
    (bundle,) = (ROOT / "bundles/magentic_one").glob("*.symrepl")
    recorded = symrepl.load(bundle)
    assert [step.purpose for step in recorded.steps[:3]] == [
        "task ledger: facts",
        "task ledger: plan",
        "progress ledger",
    ]

    ran = project.cli("replay", bundle, "--json", cwd=ROOT / "examples/magentic_one", env=project.offline)
    (replay,) = ran.objects
    assert (ran.returncode, replay["status"], replay["result"]) == (0, "reproduced", recorded.result)
    assert (replay["replayed"], replay["live"], project.server.requests) == (len(recorded.steps), 0, [])
