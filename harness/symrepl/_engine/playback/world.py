"""The recorded world, in which a fork's reads are answered."""

from collections import defaultdict
from pathlib import Path

from symrepl._bundle.reader import Bundle, Call
from symrepl._bundle.records import Request
from symrepl._bundle.values import has_opaque
from symrepl._engine.gate import Passage
from symrepl._engine.playback.matcher import Matcher
from symrepl._engine.record.sources import CODE, code_of, digest


class World:
    """What the recorded run wrote and read, and how far a fork has written the same.

    Today's world holds all that the recorded run wrote later, so a read that ran there would see the run's future.
    """

    def __init__(self, bundle: Bundle, matcher: Matcher) -> None:
        self.served_steps = 0
        """Steps after the anchor that got a recorded answer."""
        self.is_restored = False
        """The run has copies of its declared state, so a read that runs sees the recorded world."""
        self._matcher = matcher
        self._writes = [call for call in bundle.calls if call.begin.within is None and _writes(call.begin.request)]
        self._written: set[Call] = set()
        self._has_strayed = False
        self._read: set[Call] = set()
        acting = (call for call in bundle.calls if _must_happen(call.begin.request))
        self._must_run = {tool for call in acting for tool in bundle.enclosing(call)}
        self._sources = defaultdict[str, dict[str, str]](dict)
        for tool, name, then in bundle.about.sources:
            self._sources[tool][name] = then
        self._changed: dict[str, bool] = {}

    def repeated(self, call: Call) -> None:
        """A call of the prefix."""
        if call.begin.within is None:
            (self._written if _writes(call.begin.request) else self._read).add(call)

    def began(self, passage: Passage) -> None:
        """A call after the anchor. A write that is not the next recorded one leaves the recorded world for good."""
        request = passage.request
        if passage.scope.within is None and _writes(request) and not self._has_strayed:
            due = {call.begin.request.lane: call for call in reversed(self._writes) if call not in self._written}
            if twin := self._matcher.find(request, set(due.values()).__contains__):
                self._written.add(twin)
            self._has_strayed = twin is None

    def answer(self, passage: Passage) -> Call | None:
        """The recorded call that read the same after the same writes. Of several, each answers once, then the last."""
        request = passage.request
        if self._has_strayed or self.has_changed(passage):
            return None
        start = max((call.begin.call for call in self._written), default=-1)
        end = next((call.begin.call for call in self._writes if call not in self._written), None)
        if passage.function is not None and request.name not in self._sources and not self._writes:
            return None  # Nothing tells whether the tool has changed, and the run left nothing in today's world.

        def fits(call: Call) -> bool:
            is_now = start < call.begin.call and (end is None or call.begin.call < end)
            return is_now and call.begin.within is None and call not in self._must_run and _is_whole(call)

        unread = self._matcher.find(request, lambda call: call not in self._read and fits(call))
        # To ask again after a failure is a retry.
        found = unread or self._matcher.find(request, lambda call: fits(call) and not _failed(call), last=True)
        if found is not None:
            self._read.add(found)
            self.served_steps += found.step is not None
        return found

    def has_changed(self, passage: Passage) -> bool:
        """Whether the tool's code, or a file that it read, is known to differ from when it was recorded."""
        tool = passage.request.name
        if tool not in self._changed:
            code = code_of(passage.function) if tool in self._sources else None
            self._changed[tool] = any(
                then != ((code[0] if code else then) if name == CODE else digest(Path(name)) or "")
                for name, then in self._sources.get(tool, {}).items()
            )
        return self._changed[tool]


def _writes(request: Request) -> bool:
    return request.kind in ("tool", "code", "http", "browser") and request.effect != "read"


def _must_happen(request: Request) -> bool:
    """Inside a read: later calls need the page or the state that it leaves."""
    return request.kind == "browser" or request.effect == "state"


def _is_whole(call: Call) -> bool:
    if call.end is None or not call.answered or call.end.origin in ("dry-run", "held-back"):
        return False
    result = call.end.result
    return not has_opaque(result.output) and (result.response is None or result.response.complete)


def _failed(call: Call) -> bool:
    result = call.end and call.end.result
    return not result or bool(result.raised or result.error or (result.response and result.response.status >= 400))
