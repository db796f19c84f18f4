"""Writing a regression test for a recorded run."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from symrepl._base.errors import SymreplError
from symrepl._base.files import write_whole
from symrepl._base.settings import STATE_FOLDER
from symrepl._bundle.frames import SUFFIX
from symrepl._bundle.reader import Bundle, write_copy
from symrepl._bundle.secrets import Secrets, as_stored
from symrepl._bundle.tracing import to_trace
from symrepl._engine.plan import Plan
from symrepl._export.secrets import without_secrets
from symrepl._fork.limits import Limits
from symrepl._fork.replay import Replay, replay_all
from symrepl._project.files import TEST_BUNDLES_FOLDER
from symrepl._runner.pool import Pool
from symrepl._store.state import carry_state
from symrepl._trace import as_text

JudgedBy = Literal["check", "expect", "error"]
PINNED = Plan(rereads="changed")
"""A fix may lie in a tool or in a file that it reads, and so may its undoing."""


@dataclass(frozen=True, kw_only=True)
class Pin:
    """A regression test that was written for a run."""

    id: str
    test: Path
    bundle: Path
    judged_by: JudgedBy
    state: Literal["red", "green", "moved-on"]
    """What the test is with today's code. Where that has moved on, only a live run can tell."""
    state_folder: Path | None = None
    """Beside the bundle: the run's databases and files, whole and unscrubbed."""


def continuation_of(bundle: Path) -> Path:
    return bundle.with_suffix(f".now{SUFFIX}")


def rests_on_made_up(run: Replay) -> bool:
    return run.simulated and not run.by_trace


def pin(bundle: Bundle, out: Path | None, expect: str | None, limits: Limits) -> Pin:
    # The test sees the result as its bundle holds it, and is to be committed.
    entry, expect = bundle.header.entry, expect and as_stored(expect)
    words = re.findall(
        r"[A-Za-z0-9]+", f"{(entry.function or entry.module).rpartition('.')[2]} {bundle.header.id[-8:]}"
    )
    name = "_".join(["test", *words]).lower()
    test = out or Path("tests", f"{name}.py")
    copy = test.parent / TEST_BUNDLES_FOLDER / f"{test.stem}{SUFFIX}"
    if test.suffix != ".py":
        raise SymreplError(f"--out takes the test's file, such as tests/test_refund.py, not {test}.")
    if taken := next(filter(Path.exists, (test, copy, continuation_of(copy))), None):
        raise SymreplError(f"{taken} exists already. Remove it, or give --out another name.")
    with Pool(warm=False) as pool:
        (now,) = replay_all([bundle], "stop", limits, pool, PINNED)
    if isinstance(now, SymreplError):
        raise now
    judged_by = _judged_by(bundle, now, expect, limits)
    try:
        copy.parent.mkdir(parents=True, exist_ok=True)  # A folder that the writer made itself would hide from git.
        carry_state(bundle, copy.parent)
        write_copy(without_secrets(bundle, Secrets()), copy)  # An earlier release may have left some in clear.
    except OSError as error:
        raise SymreplError(f"Cannot write {copy}: {error.strerror}. Give --out another place.") from None
    as_json = judged_by == "expect" and not isinstance(now.result or to_trace(bundle).result, str | None)
    source = _source(name, copy.relative_to(test.parent), limits, _assertion(judged_by, expect, as_json))
    write_whole(test, "import json\n\n\n" * as_json + source)
    return Pin(
        id=bundle.header.id,
        test=test,
        bundle=copy,
        judged_by=judged_by,
        state=_state(now, expect),
        state_folder=copy.parent / STATE_FOLDER if bundle.has_state else None,
    )


def _judged_by(bundle: Bundle, now: Replay, expect: str | None, limits: Limits) -> JudgedBy:
    """A check counts only if it saw the fault: a person may have labelled as failed what it passed."""
    finish, failed = bundle.finish, bundle.outcome == "failed"
    if expect is not None:
        if not expect.strip():
            raise SymreplError("--expect is empty. Give it a text that only a right result holds.")
        if failed and expect in as_text(now.result) and not now.divergence:
            raise SymreplError(
                f"The failed run's result holds {expect!r} too. Give --expect what only a right one has."
            )
        return "expect"
    if limits.check is not None:
        if failed and now.outcome == "passed" and not now.divergence:
            raise SymreplError(f"{limits.check} passes the failed run, so the test could not be red. Give another.")
        return "check"
    if finish is None or finish.raised is not None or not bundle.complete:
        return "error"
    if finish.outcome == bundle.outcome != "unknown":
        return "check"
    raise SymreplError(
        "No check gave this run its outcome, so a test could not tell a right result from a wrong one. "
        "Give --expect TEXT, which only a right result holds, or --check MODULE:FUNCTION."
    )


def _state(now: Replay, expect: str | None) -> Literal["red", "green", "moved-on"]:
    if now.divergence is not None:
        return "moved-on"
    fails = now.outcome in ("failed", "incomplete") or rests_on_made_up(now)
    return "red" if fails or (expect or "") not in as_text(now.result) else "green"


def _assertion(judged_by: JudgedBy, expect: str | None, as_json: bool) -> str:
    """`as_json`: the result is no text, so `expect` is looked for in what `show` prints of it."""
    text = "json.dumps(run.result, ensure_ascii=False)" if as_json else "str(run.result)"
    return {
        "check": 'assert run.outcome == "passed"',
        "expect": f"assert {expect!r} in {text}",
        "error": "assert run.error is None",
    }[judged_by]


def _source(name: str, bundle: Path, limits: Limits, assertion: str) -> str:
    """What came from a bundle or a user is written only as a literal."""
    options = {"check": limits.check, "allow": list(limits.allow)}
    arguments = ", ".join([repr(bundle.as_posix()), *(f"{key}={value!r}" for key, value in options.items() if value)])
    return (
        f"def {name}(symrepl_pinned):\n"
        '    """Today\'s code against a recorded run. It goes live where they differ, and keeps what passes."""\n'
        f"    run = symrepl_pinned({arguments})\n"
        f"    {assertion}\n"
    )
