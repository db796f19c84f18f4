"""What stands behind the gate in a replay or a fork."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:  # Recording imports this file, and nothing else of the folder.
    from symrepl._engine.gate import Gate
    from symrepl._engine.playback.playback import Playback


def playback_of(gate: Gate) -> Playback | None:
    """All of the playback that the gate itself knows only as a `Router`. None while recording."""
    return cast("Playback | None", gate.playback)
