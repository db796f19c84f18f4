"""A script's result, where a framework gave one: what a script prints may be a banner or a log."""

from collections import deque
from dataclasses import replace

from symrepl._bundle.records import Finish
from symrepl._engine.gate import Gate
from symrepl._engine.playback import playback_of
from symrepl._engine.scope import current

_MAX_RESULTS = 64


def _results(gate: Gate) -> deque[object]:
    return deque(maxlen=_MAX_RESULTS)


def describe_result(result: object) -> None:
    """Say what an agent or a team gave in the end. The last to end counts; None leaves it to what the script prints."""
    if (scope := current()) and scope.within is None:
        scope.gate.part(_results).append(result)


def with_own_result(finish: Finish, gate: Gate) -> Finish:
    """For a script. A bundle that kept only the printed text is repeated as it was made."""
    results, playback = gate.part(_results), playback_of(gate)
    recorded = playback.bundle.finish if playback else None
    kept_text = recorded is not None and recorded.result is not None and recorded.printed is None
    if kept_text or not isinstance(finish.result, str):
        return finish
    if recorded is not None and playback is not None and not playback.is_live:
        # Of agents that end together, another may be the last this time.
        for result in list(results):
            if result is not None and playback.matcher.same(recorded.result, stored := gate.store(result, "a result")):
                return replace(finish, result=stored, printed=finish.result)
    if not results or results[-1] is None:
        return finish
    return replace(finish, result=gate.store(results[-1], "the run's result"), printed=finish.result)
