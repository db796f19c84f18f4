"""Which recorded calls a replay or fork serves."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass

from symrepl._bundle.reader import Bundle, Call
from symrepl._engine.playback.order import Event, events_of


@dataclass(frozen=True)
class Prefix:
    calls: frozenset[Call]
    anchor: Call | None
    around: tuple[Call, ...]
    """The tools that the anchor is inside of, innermost first. They have to run again."""
    _inner: Mapping[Call, Sequence[Call]]

    @classmethod
    def of(cls, bundle: Bundle, step: int | None) -> Prefix:
        inner = defaultdict[Call, list[Call]](list)
        for call in bundle.calls:
            for tool in bundle.enclosing(call):
                inner[tool].append(call)
        if step is None:
            return cls(frozenset(bundle.calls), None, (), inner)
        anchor = bundle.steps[step]
        around = tuple(bundle.enclosing(anchor))
        before = [call for call in bundle.calls[: anchor.begin.call] if call not in around and _over(call, anchor)]
        return cls(frozenset(before).union(*(inner.get(call, ()) for call in before)), anchor, around, inner)

    @property
    def threshold(self) -> Call | None:
        """The call at which a fork goes live."""
        return self.around[-1] if self.around else self.anchor

    def inside(self, tool: Call) -> Sequence[Call]:
        return self._inner.get(tool, ())

    def awaits(self, unclaimed: Container[Call]) -> bool:
        """Whether a fork that is live has yet to meet its anchor, or a call of its prefix."""
        return self.anchor in unclaimed or any(call in unclaimed for call in self.calls)

    def events(self) -> list[Event]:
        if self.threshold is None:
            return [event for call in self.calls for event in events_of(call)]
        # A tool that runs again is live, and what it does inside cannot be waited for.
        ordered = self.calls.difference(self.inside(self.threshold))
        return [(self.threshold, "begin"), *(event for call in ordered for event in events_of(call))]


def _over(call: Call, anchor: Call) -> bool:
    """Whether the record has the last word on a call: it was answered, or given up on before the anchor began."""
    return call.answered or (call.end is not None and call.end.tick < anchor.begin.tick)
