"""Keeping a replay's copies in step with the recording, up to the anchor."""

import contextlib
from collections.abc import Iterator

from symrepl._bundle.reader import Call
from symrepl._bundle.records import State
from symrepl._engine.gate import Gate, Passage
from symrepl._engine.playback.halts import CannotGoLive
from symrepl._engine.playback.playback import Playback
from symrepl._engine.record.sources import code_of
from symrepl._engine.state.copies import Copies
from symrepl._engine.state.declared import Declared, by_name
from symrepl._engine.state.keeper import Keeper
from symrepl._state.changes import changes


class Rewinder(Keeper):
    """A keeper whose state is a copy.

    The program and its `state` tools write to it again. What others wrote, be it a tool that does not run again or
    another process, comes from the snapshots. At the anchor it is exactly as recorded.
    """

    def __init__(self, gate: Gate, playback: Playback, copies: Copies) -> None:
        super().__init__(gate)
        self._playback, self._copies = playback, copies
        self._objects, self._sources = copies.objects, copies.sources
        self._recorded = playback.bundle.states if copies.start and playback.bundle.has_state else ()
        self._passed = 0
        self._is_behind = self._is_anchored = False
        self._has_other_writer = any(state.outside for state in self._recorded)
        self._edited: set[str] = set()
        """The names to which a tool has written whose code is new. A snapshot would undo that."""
        self.difference: tuple[str, ...] | None = None
        """From the original's final state to this run's."""

    def declare(self, state: tuple[Declared, ...]) -> None:
        self._copies.declare(by_name(state))

    def start(self) -> None:
        with self._working():
            for name, snapshot in self._recorded[0].snapshots.items() if self._recorded else ():
                self._set(name, snapshot)  # The import may have written to it, as it had when that was taken.
            self._look()

    def began(self, passage: Passage) -> None:
        playback, call = self._playback, passage.route.recorded
        with self._working():
            if not playback.is_live and call is not None:
                self._catch_up(call.begin.tick)
            elif not self._is_anchored and playback.divergence is None and (anchor := playback.threshold):
                self._catch_up(anchor.begin.tick, exactly=True)
            self._is_anchored = playback.is_live
        super().began(passage)

    def ended(self, passage: Passage) -> None:
        route = passage.route
        with self._working():
            if route.origin == "replayed" and (call := route.recorded) and call.end and not self._playback.is_live:
                self._note_edit(passage, call)
                self._catch_up(call.end.tick, ending=passage)
            elif route.origin == "held-back" and route.answered_by is not None:
                self._make_up_for(passage, route.answered_by)
        super().ended(passage)

    def finish(self) -> None:
        with self._working():
            if not self._playback.is_live and self._playback.halted is None and self._recorded:
                self._catch_up(self._recorded[-1].tick)
            self._look(is_final=True)
            if self._last and self._recorded and self._recorded[-1].final:
                self.difference = changes(self._objects, self._recorded[-1].snapshots, self._last)

    def _catch_up(self, tick: int, ending: Passage | None = None, exactly: bool = False) -> None:
        due = [state for state in self._recorded[self._passed + 1 :] if state.tick <= tick]
        self._passed += len(due)
        self._is_behind |= any(map(self._is_not_repeated, due))
        is_quiet = not any(each.route.runs and each is not ending for each in self._open)
        if self._passed and is_quiet and (self._is_behind or exactly):
            for name, snapshot in self._recorded[self._passed].snapshots.items():
                if name not in self._edited:
                    self._set(name, snapshot, must=self._is_behind)
                elif self._is_behind:
                    self._playback.excuse(f"an edited tool wrote to {name}, so it lacks what others wrote after that")
            self._is_behind = False

    def _is_not_repeated(self, state: State) -> bool:
        call = self._call(state)
        return self._has_other_writer or (call is not None and call.begin.request.effect != "state")

    def _call(self, state: State) -> Call | None:
        calls = self._playback.bundle.calls
        return calls[state.by] if state.by is not None and 0 <= state.by < len(calls) else None

    def _note_edit(self, passage: Passage, call: Call) -> None:
        for before, state in self._written_by(call):
            if passage.route.tried or (state.code and (now := code_of(passage.function)) and now[0] != state.code):
                self._edited |= {name for name, each in state.snapshots.items() if before.snapshots.get(name) != each}

    def _make_up_for(self, passage: Passage, call: Call) -> None:
        """A held-back call got its recorded answer. Without its recorded writes, a check would judge another run."""
        for before, state in self._written_by(call):
            now = {name: source.snapshot() for name, source in self._sources.items()}
            if changes(self._objects, before.snapshots, now):
                self._playback.live.hold(passage.request, simulated=True)
                return
            for name, snapshot in state.snapshots.items():
                self._set(name, snapshot)

    def _written_by(self, call: Call) -> Iterator[tuple[State, State]]:
        pairs = zip(self._recorded, self._recorded[1:], strict=False)
        return ((before, state) for before, state in pairs if state.by == call.begin.call)

    def _set(self, name: str, snapshot: str, must: bool = True) -> None:
        try:
            self._copies.set(name, snapshot)
        except Exception as error:
            text = f"the copy of {name} could not be made what it was at that step ({str(error).strip()})"
            if must:
                raise self._playback.halt(CannotGoLive(f"The run was stopped: {text}.")) from None
            self._playback.excuse(f"{text}, and is as the run's own steps made it again")

    @contextlib.contextmanager
    def _working(self) -> Iterator[None]:
        with super()._working(), self._copies.working():
            yield
