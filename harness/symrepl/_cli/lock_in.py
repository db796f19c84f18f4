"""Printing what `diagnose --method counterfactual` found."""

from symrepl._cli.output import command, counted, fact, say, table
from symrepl._cli.reruns import show_held_back, spent
from symrepl._diagnose.counterfactual import LockIn


def show_lock_in(lock_in: LockIn) -> None:
    say(lock_in.summary, " (simulated)" if lock_in.simulated else "", style="bold")
    if lock_in.probed:
        table(
            ["fork at", "passed", "95% interval", ""],
            (
                [
                    f"step {probe.step}",
                    f"{probe.passed} of {probe.trials}",
                    f"{probe.interval[0]:.0%} to {probe.interval[1]:.0%}",
                    "the last that passes" if probe.step == lock_in.step else "",
                ]
                for probe in lock_in.probed
            ),
        )
    if lock_in.fresh:
        fact("rates", "the sentence counts only fresh trials, run once the step was chosen; the table counts all")
    elif lock_in.before:
        fact("rates", "from the trials that chose the step, which flatter it")
    if drop := lock_in.difference:
        low, high = drop.interval
        points = f"{100 * drop.value:.0f} points ({100 * low:.0f} to {100 * high:.0f})"
        fact("drop", f"{points}, exact one-sided p = {drop.p:.2g}")
    if lock_in.stopped_because:
        fact("stopped", lock_in.stopped_because)
    trials = counted(sum(probe.trials for probe in lock_in.probed), "trial")
    lost = f"; {lock_in.lost} more could not be counted" if lock_in.lost else ""
    fact("spent", f"{spent(lock_in.cost)}, in {trials} at {counted(len(lock_in.probed), 'anchor')}{lost}")
    for problem in lock_in.problems:
        say(f"Note: {problem}.", style="yellow")
    show_held_back(lock_in.held_back)
    if lock_in.before and lock_in.before.passing:
        say("To see a fork that passed: ", command("diff", lock_in.source, lock_in.before.passing[0]))
    elif not lock_in.stopped_because and not any(probe.passed for probe in lock_in.probed):
        say("To try hints, which can help where resampling does not: ", command("repair", lock_in.source))
