"""Showing on stderr that trials are running."""

import contextlib
from collections.abc import Callable, Iterator

from symrepl._cli.output import err, safe, say
from symrepl._cli.reruns import spent
from symrepl._engine.plan import Cost
from symrepl._fork.arms import Trial


@contextlib.contextmanager
def trial_progress() -> Iterator[Callable[[str, Trial], None]]:
    """Yields a function to call with each trial and what it was of. A terminal gets one line, a log a line each."""
    done: list[Trial] = []
    with err.status("Starting the program") as status:

        def report(what: str, trial: Trial) -> None:
            done.append(trial)
            cost = spent(sum((each.cost for each in done), Cost()))
            held = "".join(f", {held.name} got a made-up answer" for held in trial.held_back if held.simulated)
            line = f"Trial {len(done)}, {what}: {trial.problem or trial.outcome}{held} ({cost} so far)"
            if err.is_terminal:
                status.update(safe(line))
            else:
                say(line, to=err)

        yield report
