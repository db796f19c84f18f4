"""A comparison in words: for a terminal, as Markdown for a pull request, and as JUnit XML."""

import os
import re
import shlex
from collections import Counter
from collections.abc import Iterator
from xml.etree import ElementTree

from symrepl._base.stats import LEVEL
from symrepl._base.text import counted, in_dollars, one_line
from symrepl._compare.results import ComparedRun, Comparison

_HEADINGS = {"broken": "Broken", "fixed": "Fixed", "unsure": "Unsure"}
_MOST_LISTED = 20
_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def headline(found: Comparison) -> Iterator[str]:
    """The sentences that follow the verdict."""
    if found.stopped_because:
        yield f"There is no verdict: {found.stopped_because}."
    elif found.verdict == "untouched":
        yield f"The change touches no run of {len(found.runs):,}."
    elif found.difference is None:
        yield "No run has a check, so there is no pass rate. Name one with --check MODULE:FUNCTION."
    else:
        (low, high), gain = (100 * end for end in found.difference.interval), 100 * found.difference.value
        rates = f"The pass rate goes from {found.before:.0%} to {found.after:.0%}"
        yield f"{rates}: {gain:+.0f} points (95% interval {low:+.0f} to {high:+.0f}; p = {found.difference.p:.2g})."
        if found.verdict == "not-shown" and found.difference.p <= LEVEL:
            yield "Runs do change, but both ways, or some could not be judged."
        if found.verdict == "not-shown":
            yield f"A loss of up to {max(0, -low):.0f} points could still hide. More runs would narrow that."
        elif low < 0 < high:
            yield "That is beyond chance on these runs. The interval is for other tasks like them, and is wider."
    if found.check_changed:
        yield "The check has changed too, so the old code's check judged both versions."


def facts(found: Comparison) -> Iterator[tuple[str, str]]:
    changes = Counter(run.change for run in found.runs)
    yield "runs", ", ".join(f"{count:,} {change}" for change, count in changes.items())
    if found.against or found.model:
        old = ", ".join(commit[:10] for commit in found.against) or "the recorded model"
        yield "compared", f"{found.model or 'the working tree'} against {old}"
    if (old_run := found.per_run_before) and (new_run := found.per_run_after):
        yield "tokens", f"{old_run.tokens:,.0f} to {new_run.tokens:,.0f} a run"
        prices = ["no known price" if run.dollars is None else in_dollars(run.dollars) for run in (old_run, new_run)]
        yield "dollars", prices[0] if old_run.dollars is new_run.dollars is None else f"{' to '.join(prices)} a run"
        yield "time", f"{old_run.seconds:.1f} s to {new_run.seconds:.1f} s a run"
    dollars = f", {in_dollars(found.cost.dollars)}" if found.cost.dollars else ""
    yield "spent", f"{counted(found.cost.calls, 'model call')}, {counted(found.cost.tokens, 'token')}{dollars}"
    yield from (("problem", one_line(problem, 400)) for problem in found.problems)


def groups(found: Comparison) -> Iterator[tuple[str, list[ComparedRun]]]:
    """The runs that need a look, under their headings."""
    for change, heading in _HEADINGS.items():
        if runs := [run for run in found.runs if run.change == change]:
            rest = f", the first {_MOST_LISTED}; --json has all" * (len(runs) > _MOST_LISTED)
            yield f"{heading} ({len(runs):,}{rest})", runs[:_MOST_LISTED]


def name_of(run: ComparedRun) -> str:
    return one_line(run.task_id or f"{run.id[-8:]} {run.task}", 70)


def finding(run: ComparedRun) -> str:
    said = []
    if run.before and run.after:
        passes = (f"{side.passed} of {side.trials}" for side in (run.before, run.after))
        said.append("passed {} before and {} after, from step {}".format(*passes, run.step))
    if run.result_changed is not None:
        changed = [what for what, has in (("result", run.result_changed), ("writes", run.writes_changed)) if has]
        said.append(f"it has no check; its {' and its '.join(changed)} changed" if changed else "it has no check")
    return ": ".join([*said, *([one_line(run.reason, 300)] if run.reason else [])])


def command_for(run: ComparedRun) -> str:
    """What shows its first difference."""
    paths = [os.path.relpath(path) for path in (run.source, run.fork) if path]
    return shlex.join(["symrepl", "diff" if run.fork else "replay", *paths])


def as_markdown(found: Comparison) -> str:
    lines = [f"## symrepl compare: {found.verdict}", "", _plain(" ".join(headline(found))), ""]
    lines += [
        f"- {name}: {_code(text) if name in ('problem', 'compared') else _plain(text)}" for name, text in facts(found)
    ]
    for heading, runs in groups(found):
        lines += ["", f"### {heading}", ""]
        lines += [f"- {_code(name_of(run))}: {_code(finding(run))}<br>{_code(command_for(run))}" for run in runs]
    return "\n".join(lines) + "\n"


def as_junit(found: Comparison) -> str:
    """A case for the verdict, and one for each run. As with the exit status, only `worse` makes failures."""
    suite = ElementTree.Element("testsuite", name="symrepl compare")

    def case(name: str, kind: str | None, message: str, text: str = "") -> None:
        element = ElementTree.SubElement(suite, "testcase", classname="symrepl.compare", name=name)
        if kind is not None:
            ElementTree.SubElement(element, kind, message=message).text = text

    failure = "failure" if found.verdict == "worse" else None
    case("verdict", "error" if found.stopped_because else failure, f"{found.verdict}: {' '.join(headline(found))}")
    for run in found.runs:
        kind = {"broken": failure or "skipped", "unsure": "skipped"}.get(run.change)
        case(
            f"{run.task_id} {run.id}" if run.task_id else run.id,
            kind,
            f"{run.change}: {finding(run)}",
            command_for(run),
        )
    for count, path in {"tests": "*", "failures": "*/failure", "errors": "*/error", "skipped": "*/skipped"}.items():
        suite.set(count, str(len(suite.findall(path))))
    return _NOT_XML.sub("\ufffd", ElementTree.tostring(suite, encoding="unicode")) + "\n"


def _plain(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>$@#&~|])", r"\\\1", one_line(text, 1000))


def _code(text: str) -> str:
    """A model's words must not become a link, an image or a mention."""
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {' '.join(text.splitlines())} {fence}"
