"""`symrepl show`."""

import itertools
import json
import time
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import Annotated

from rich.table import Column
from rich.text import Text
from typer import Option

from symrepl._base.errors import SymreplError
from symrepl._base.settings import FORKS_FOLDER, load_settings
from symrepl._bundle.frames import SUFFIX
from symrepl._cli.options import AnyRuns, AsJson, Group, WholeConversation
from symrepl._cli.output import (
    Errors,
    Piece,
    command,
    counted,
    emit,
    ending_of,
    err,
    one_line,
    safe,
    say,
    short,
    table,
    verdict,
)
from symrepl._cli.reruns import spent
from symrepl._cli.searching import Search, moment_of, trace_id_of
from symrepl._engine.prices import estimate
from symrepl._store.runs import conversations_in, path_of, traces_in
from symrepl._trace import Json, Outcome, Step, Trace, as_text
from symrepl._trace.conversations import Conversation, Turn, user_turns
from symrepl._trace.graph import dependencies

ANCHOR = "*"
_NOT_SHOWN = ("arguments", "prompt", "new_messages", "tools", "reply", "stop_reason")
_STEP_FIELDS = ("input", *(field.name for field in fields(Step) if field.name not in _NOT_SHOWN))
_TRACE_FIELDS = tuple(field.name for field in fields(Trace) if field.name != "steps")


def _search(
    tag: Annotated[
        list[str] | None,
        Option("--tag", metavar="TAG", help="Only runs with this tag, key or pattern. Repeatable: all must fit."),
    ] = None,
    outcome: Annotated[list[Outcome] | None, Option(help="Only runs that ended so. Repeatable.")] = None,
    since: Annotated[str | None, Option(metavar="WHEN", help="Only runs since 2h, 7d or 2026-12-24T09:30.")] = None,
    trace_id: Annotated[str | None, Option(metavar="ID", help="Only runs in this OpenTelemetry trace.")] = None,
) -> Search:
    return Search(
        tags=tuple(tag or ()),
        outcomes=tuple(outcome or ()),
        since=None if since is None else moment_of(since),
        trace_id=None if trace_id is None else trace_id_of(trace_id),
    )


def show(
    paths: AnyRuns = None,
    *,
    step: Annotated[int | None, Option(metavar="N", help="Print this step in full.")] = None,
    search: Annotated[Search, Group(_search)],
    conversation: WholeConversation = False,
    as_json: AsJson = False,
) -> int:
    """symrepl show --outcome failed --since 7d"""
    return (_show_conversations if conversation else _show_traces)(paths or [], step, as_json, search)


def _show_traces(paths: list[Path], step: int | None, as_json: bool, search: Search) -> int:
    if not paths and not load_settings().dir.is_dir():
        raise SymreplError(
            f"Nothing has been recorded in {load_settings().dir}. Put @symrepl.record on your program's main "
            "function and run it, or try `symrepl demo`."
        )
    errors, paths = Errors(), [path_of(path) for path in paths] or [load_settings().dir]
    traces = filter(search.finds, errors.skip(traces_in(paths)))
    if as_json and step is None:
        for trace in traces:
            emit(trace_json(trace))
        return errors.status()
    first = list(itertools.islice(traces, 2))
    if step is not None and first:
        _show_step(first, step, as_json)
    elif len(first) == 1 and not paths[0].is_dir():
        _show_run(first[0])
    elif first:
        _show_runs(itertools.chain(first, traces), _way_to_name(first[0]))
        if (forks := paths[0] / FORKS_FOLDER).is_dir():
            say("For their forks: ", command("show", forks), style="dim")
    elif search:
        say("No run fits.", to=err)
    return errors.status()


def _show_conversations(names: list[Path], step: int | None, as_json: bool, search: Search) -> int:
    """A conversation fits a search if any of its turns does."""
    found = [each for each in conversations_in(names) if any(search.finds(turn.trace) for turn in each.turns)]
    if not found:
        say("No conversation fits.", to=err)
    elif step is not None:
        _show_step([each.as_run() for each in found], step, as_json)
    elif as_json:
        for each in found:
            emit(conversation_json(each))
    elif len(found) == 1:
        _show_conversation(found[0])
    else:
        _show_runs((each.as_run() for each in found), "--conversation ID", "conversation")
        for note in (note for each in found for note in each.notes):
            say(note, style="yellow", to=err)
    return 0


def _show_conversation(conversation: Conversation) -> None:
    run = conversation.as_run()
    say(safe(run.id, "bold"), "  ", verdict(run.outcome), f"  {run.reason}" if run.reason else "")
    for note in run.notes:
        say(note, style="yellow")
    for number, turn in enumerate(conversation.turns):
        say(Text(f"\nturn {number}", "bold"), f"  {turn.trace.id}  ", verdict(turn.trace.outcome))
        say(Text("user     ", "dim"), one_line(turn.user))
        show_steps(run.steps[turn.first_step : turn.first_step + len(turn.trace.steps)])
        say(Text("raised   " if turn.trace.error else "result   ", "dim"), one_line(_ending(turn.trace)))
    fork = command("fork", Path(run.source), "--conversation", "--at", "N")
    say(f"\n{ANCHOR} marks an anchor, where a fork can start: ", fork, style="dim")


def _way_to_name(trace: Trace) -> str:
    """An id alone finds only a bundle in the project's own folder."""
    if trace.format != "bundle":
        return "FILE#ID"
    folder = Path(trace.source).parent
    return "ID" if folder.resolve().is_relative_to(load_settings().dir.resolve()) else f"{short(folder)}/*ID{SUFFIX}"


def _show_runs(traces: Iterable[Trace], name: str, what: str = "run") -> None:
    rows: list[list[Piece]] = [
        [
            trace.id,
            verdict(trace.outcome) + Text(" (opinion)" if trace.opinion else "", "dim"),
            str(len(trace.steps)),
            f"{tokens:,}" if (tokens := _tokens(trace)) else "",
            one_line(trace.task, 80),
            one_line(_ending(trace), 80),
        ]
        for trace in traces
    ]
    numbers = (Column(title, justify="right") for title in ("steps", "tokens"))
    table([Column(what, overflow="fold", min_width=24), "outcome", *numbers, "task", "result"], rows)
    outcomes = [str(row[1]).split()[0] for row in rows]
    counts = ", ".join(f"{outcomes.count(outcome)} {outcome}" for outcome in sorted(set(outcomes)))
    say(
        f"\n{counted(len(rows), what)}: {counts}. For a {what}'s steps: `symrepl show {name}`.",
        style="dim",
    )


def _show_run(trace: Trace) -> None:
    reason = f"  {trace.reason}" if trace.reason and not trace.opinion else ""
    say(safe(trace.id, "bold"), "  ", verdict(trace.outcome), reason)
    facts = {
        "file": short(Path(trace.source)),
        "program": " at commit ".join(filter(None, [trace.entry, (trace.commit or "")[:12]])),
        "started": trace.started and time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(trace.started)),
        "fork of": trace.parent
        and f"{trace.parent.id}, from {'a divergence' if trace.parent.at is None else f'step {trace.parent.at}'}",
        "edited": trace.parent and one_line(trace.parent.edit or ""),
        "changed": trace.parent and one_line(trace.parent.describe_changes()),
        "tags": ", ".join(trace.tags),
        "trace id": trace.trace_id,
        "cost": (cost := estimate(trace.steps)).tokens and spent(cost) + ", no known price" * (cost.dollars is None),
        "opinion": trace.opinion and f"a model decided the outcome. {one_line(trace.opinion, 400)}",
        "state": None if trace.changes is None else one_line("; ".join(trace.changes), 400) or "unchanged",
        "task": one_line(trace.task),
        "raised" if trace.error else "result": one_line(_ending(trace)),
    }
    ending = facts.popitem()
    turns = [("user", f"{one_line(said)} (step {step})") for step, said in user_turns(trace)]
    for name, fact in [*facts.items(), *turns, ending]:
        if fact:
            say(Text(f"{name:8} ", "dim"), fact)
    for note in trace.notes:
        say(f"{'note':8} {note}", style="yellow")
    say()
    show_steps(trace.steps)
    if any(step.anchor for step in trace.steps):
        say(
            f"\n{ANCHOR} marks an anchor, where a fork can start: ",
            command("fork", Path(trace.source), "--at", "N"),
            style="dim",
        )


def show_steps(steps: Iterable[Step]) -> None:
    rows: list[list[Piece]] = [
        [f"{ANCHOR if step.anchor else ' '} {step.index}", step.agent or "-", step.kind, _with_browser(step)]
        for step in steps
    ]
    table(
        [
            Column("step", justify="right", no_wrap=True),
            "agent",
            "kind",
            Column("what happened", overflow="fold"),
        ],
        rows,
    )


def _with_browser(step: Step) -> Text:
    """Around the step's own line, in the order in which things happened."""
    after = [line for line in step.browser if line.startswith("then ")]
    before = [line for line in step.browser if line not in after]
    return Text("\n").join(
        filter(None, [_briefly(before), _summary(step), safe("; ".join(step.changes), "green"), _briefly(after)])
    )


def _briefly(lines: list[str]) -> Text:
    """The first and the last few, and every request that did not happen."""
    kept = {0, *range(len(lines))[-3:]}
    shown = (
        one_line(line, 100) if index in kept or line.endswith(("(held-back)", "(dry-run)")) else "…"
        for index, line in enumerate(lines)
    )
    return safe("; ".join(line for line, _ in itertools.groupby(shown)), "dim")


def _summary(step: Step) -> Text:
    line = safe(f"{step.purpose}: ", "cyan") if step.purpose else Text()
    if step.hint:
        line += safe(f"(hint: {one_line(step.hint, 80)}) ", "magenta")
    if step.arguments is not None or step.kind == "tool":
        line += safe(f"{step.name}({one_line(as_text(step.arguments), 100)}) → ", "cyan")
    if not step.finished:
        return line + Text("never finished", "yellow")
    if step.error:
        line += safe(one_line(step.error), "red")
    else:
        line += safe(one_line(_ledger(step.text) if step.purpose else step.text))
    return line + Text(f" ({step.origin})", "magenta") if step.origin not in ("live", "replayed") else line


def _ledger(text: str) -> str:
    """A ledger, whose fields each have a reason and an answer, without the reasons. Any other text stays as it is."""
    try:
        return "; ".join(f"{name}: {field['answer']}" for name, field in json.loads(text).items()) or text
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return text


def _show_step(traces: list[Trace], index: int, as_json: bool) -> None:
    if len(traces) > 1:
        raise SymreplError("--step needs one run, and there are several here. Name one as FILE#ID.")
    trace = traces[0]
    if not 0 <= index < len(trace.steps):
        raise SymreplError(
            f"{trace.source} has no step {index}: it has {counted(len(trace.steps), 'step')}, counted from 0."
        )
    step = trace.steps[index]
    if as_json:
        emit(step_json(step))
        return
    say(f"Step {index}: {step.kind} {step.name}".rstrip(), f", by {step.agent}" if step.agent else "", style="bold")
    sections = [
        ("consumed steps", ", ".join(map(str, dependencies(trace).consumed(index)))),
        ("tools", ", ".join(tool.name for tool in step.tools)),
        *((message.role, str(message) + " [image]" * len(message.images)) for message in step.prompt or ()),
        ("arguments", as_text(step.arguments)),
        ("browser", "\n".join(step.browser)),
        ("hint", step.hint),
        ("thinking", step.reply and step.reply.thinking),
        ("output", as_text(step.output)),
        ("error", step.error),
        ("changes", "\n".join(step.changes)),
    ]
    for title, text in sections:
        if text:
            say(Text(f"\n{title}\n", "cyan"), text)


def _tokens(trace: Trace) -> int:
    return sum(step.usage.total for step in trace.steps if step.usage)


def _ending(trace: Trace) -> str:
    return trace.error or ending_of(as_text(trace.result))


def trace_json(trace: Trace) -> Json:
    graph = dependencies(trace)
    steps = [
        step_json(step) | {"consumed": graph.consumed(step.index), "after": graph.after(step.index)}
        for step in trace.steps
    ]
    turns = [{"step": step, "text": said} for step, said in user_turns(trace)]
    return {name: getattr(trace, name) for name in _TRACE_FIELDS} | {
        "user_turns": turns,
        "cost": estimate(trace.steps),
        "steps": steps,
    }


def step_json(step: Step) -> Json:
    return {name: getattr(step, name) for name in _STEP_FIELDS} | {
        "tool_calls": step.reply.tool_calls if step.reply else ()
    }


def conversation_json(conversation: Conversation) -> Json:
    return trace_json(conversation.as_run()) | {"turns": list(map(_turn_json, conversation.turns))}


def _turn_json(turn: Turn) -> Json:
    run = {name: getattr(turn.trace, name) for name in ("id", "source", "outcome", "result")}
    return run | {"first_step": turn.first_step, "user": turn.user, "lost_before": turn.lost_before}
