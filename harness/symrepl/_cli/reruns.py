"""What the commands that run a program or call a model print alike: divergences, progress and cost."""

import contextlib
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Self

from rich.live import Live
from rich.spinner import Spinner

from symrepl._base.text import in_dollars
from symrepl._bundle.reader import Bundle
from symrepl._bundle.tracing import to_trace
from symrepl._cli.output import command, counted, ending_of, err, one_line, safe, say, say_diff
from symrepl._engine.effects.actions import HUMAN
from symrepl._engine.plan import Cost, Divergence, HeldBack
from symrepl._engine.prices import estimate
from symrepl._runner.jobs import Rerun
from symrepl._trace import Trace, as_text


def show_divergence(bundle: Bundle, divergence: Divergence, offer_live: bool = True) -> None:
    step = bundle.steps[divergence.step].begin.request if divergence.step < len(bundle.steps) else None
    about = ", ".join(filter(None, [divergence.agent, f"{step.kind} step" if step else "after the last step"]))
    say(f"Replay diverged at step {divergence.step} ({about}): {divergence.reason}.")
    if divergence.diff != divergence.reason:
        say_diff(divergence.diff)
    if divergence.changes:
        say("Since the recording:")
    for change in divergence.changes:
        say(f"  {change}")
    if divergence.code_changed:
        say("To run the code as it was: ", command("replay", bundle.path, "--recorded-code"))
    if offer_live and step is not None:
        say("To run on live from here: ", command("replay", bundle.path, "--on-divergence", "live"))


def show_opinion(rerun: Rerun) -> None:
    if rerun.opinion:
        say(f"  That is a model's opinion. {one_line(rerun.opinion, 400)}", style="yellow")


@contextlib.contextmanager
def tidy_when_terminated() -> Iterator[None]:
    """Workers are ended and a scratch checkout is removed on `kill`, as on Ctrl-C."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    earlier = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier)


def show_excused(excused: Iterable[str]) -> None:
    for excuse in dict.fromkeys(excused):
        say(f"Excused: {excuse}.", style="dim")


def show_held_back(held_back: Iterable[HeldBack]) -> None:
    """One line for each tool, on its least real answer."""
    named = {held.name: held for held in sorted(held_back, key=lambda held: (held.simulated, held.stood_in))}.values()
    for held in named:
        source = "its stand-in's answer" if held.stood_in else "its recorded answer"
        answer = "a made-up answer, which makes a run simulated" if held.simulated else source
        effect = "a question to a person" if held.name == HUMAN else held.effect or "no effect declared"
        say(f"Held back: {held.name} ({effect}) got {answer}. To run it for real: {held.allow}", style="yellow")
    if any(held.effect is None and held.name != HUMAN for held in named):
        say('For a tool that changes nothing, put "NAME" = "read" under [tool.symrepl.effects] in pyproject.toml.')


def show_notes(traces: Iterable[Trace]) -> bool:
    """Returns whether there was any."""
    notes = dict.fromkeys(note for trace in traces for note in trace.notes)
    for note in notes:
        say(f"Note: {note}.", style="yellow", to=err)
    return bool(notes)


def spent(cost: Cost) -> str:
    return f"{counted(cost.calls, 'model call')}, {counted(cost.tokens, 'token')}" + priced(cost)


def priced(cost: Cost) -> str:
    return f", {in_dollars(cost.dollars)}" if cost.dollars else ""


def say_estimate(cost: Cost, what: str) -> None:
    """Before anything is spent."""
    unpriced = " (no price is known: see [tool.symrepl.prices])" * (cost.dollars is None)
    say(f"Estimate for {what}: {spent(cost)}{unpriced}.", to=err)


def cost_from(bundles: Iterable[Bundle], at: int = 0, model: str | None = None) -> Cost:
    """Of running each again from this step."""
    return sum((estimate(to_trace(bundle).steps[at:], model) for bundle in bundles), Cost())


def ending(rerun: Rerun, width: int = 200) -> str:
    problem = None if rerun.outcome in ("passed", "failed") else rerun.problem
    return one_line(problem or rerun.error or ending_of(as_text(rerun.result)), width)


@contextlib.contextmanager
def trial_progress() -> Iterator[Callable[[str, Rerun], None]]:
    """Yields a function to call with each trial and what it was of. A terminal gets one line, a log a line each."""
    done: list[Rerun] = []
    with err.status("Starting the program") as status:

        def report(what: str, trial: Rerun) -> None:
            done.append(trial)
            cost = spent(sum((each.cost for each in done), Cost()))
            unsaid = () if trial.problem_kind == "made-up" else trial.held_back
            held = "".join(f", {held.name} got a made-up answer" for held in unsaid if held.simulated)
            line = f"Trial {len(done)}, {what}: {trial.problem or trial.outcome}{held} ({cost} so far)"
            if err.is_terminal:
                status.update(safe(line))
            else:
                say(line, to=err)

        yield report


class Spending:
    """A status line with the total so far. A log gets a line for each cost, which any thread may add."""

    def __init__(self, doing: str) -> None:
        self._total, self._lock, self._spinner = Cost(), threading.Lock(), Spinner("dots", doing)
        # Not `err.status`, which would send the JSON that is printed meanwhile to stderr.
        self.live = Live(self._spinner, console=err, transient=True, redirect_stdout=False)

    def __enter__(self) -> Self:
        self.live.start(refresh=True)
        return self

    def __exit__(self, error: type[BaseException] | None, *details: object) -> None:
        self.live.stop()
        if error is KeyboardInterrupt and self._total.calls:
            way_on = "Run the command again to go on; no answer is paid for twice."
            say(f"Stopped after {spent(self._total)}. {way_on}", to=err)

    def show(self, doing: str) -> None:
        self._spinner.update(text=safe(doing))

    def add(self, cost: Cost, doing: str) -> None:
        with self._lock:
            self._total += cost
            line = f"{doing} ({spent(self._total)} so far)"
            self.show(line) if err.is_terminal else say(line, to=err)
