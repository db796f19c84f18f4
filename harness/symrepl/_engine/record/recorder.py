"""Writing one run down. Nothing that goes wrong here reaches the user's code."""

import contextlib
import itertools
import os
import threading
import warnings
from collections import defaultdict, deque
from pathlib import Path
from time import monotonic as real_monotonic

from symrepl._base.errors import RecordingWarning, SymreplError
from symrepl._base.signals import raise_if_signalled
from symrepl._base.terms import Origin
from symrepl._bundle.records import About, Begin, Draws, End, Finish, Header, Record, Request, Result, State, Traffic
from symrepl._bundle.secrets import Secrets
from symrepl._bundle.writer import BundleWriter

MAX_DRAWS = 200_000
_MAX_REMEMBERED = 1000
_warned: dict[str | tuple[str, type[Warning], int], int] = {}


def warn(message: str) -> None:
    if len(_warned) > _MAX_REMEMBERED:
        _warned.clear()
    try:
        # No line of the user's is at fault, and one of symrepl's would tell them nothing.
        warnings.warn_explicit(message, RecordingWarning, "symrepl", 0, registry=_warned)
    except RecordingWarning as warning:  # Warnings are errors here, and the run must still go on.
        warnings.showwarning(warning, RecordingWarning, "symrepl", 0)


class Recorder:
    """What writes one run's records into its bundle. With no path it numbers the calls and writes nothing."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self._secrets: Secrets | None = None
        self._writer: BundleWriter | None = None
        # Reentrant: the garbage collector may close a stream in the middle of a write.
        self._lock = threading.RLock()
        self._queue: deque[Record] = deque()
        self._flushing = False
        self._pid = os.getpid()
        self._started = real_monotonic()
        self._ticks = itertools.count(1)
        self._calls = itertools.count()
        self._draws: deque[tuple[tuple[str, str, str], int | float | str]] = deque()
        self._drawn = itertools.count()
        self._notes: set[str] = set()
        self._created = False
        self._has_header = False
        self._gave_up = False

    @property
    def secrets(self) -> Secrets:
        """Made when first needed, so that a run that is not recorded does not pay for them."""
        if self._secrets is None:
            self._secrets = Secrets()
        return self._secrets

    @property
    def writing(self) -> bool:
        """False in a forked process, where the lock's holder may not live on."""
        return self._writer is not None and os.getpid() == self._pid

    @property
    def kept(self) -> bool:
        """Whether this process has made a bundle, and left it there."""
        return self._created and os.getpid() == self._pid

    @property
    def whole(self) -> bool:
        """Whether that bundle has all that the run did. A full disk cuts it short."""
        return self.kept and not self._gave_up

    def start(self, header: Header, about: About) -> None:
        if self.path is None:
            return
        try:
            self._writer = BundleWriter.create(self.path, self.secrets)
            self._created = True
        except (OSError, ValueError) as error:
            # With no word of this run's own file, so that a server warns once and not for each request.
            cause = f"{self.path.parent}: {getattr(error, 'strerror', None) or error}"
            warn(f"this run is not recorded: {cause}. Set SYMREPL_DIR to a folder that can be written.")
        self._write(header, about)
        self._has_header = self._writer is not None
        if not self._has_header:  # Not even the header fitted, and half of it is no bundle.
            self.discard()

    def tick(self) -> int:
        return next(self._ticks)

    def begin(self, request: Request, within: int | None, later: bool = False) -> int:
        """`later` leaves it for the next write, or for `flush`."""
        if not self.writing:
            return next(self._calls)
        with self._lock:  # Calls are stored in the order of their numbers.
            call = next(self._calls)
            self._queue.append(Begin(call=call, tick=self.tick(), time=self.elapsed(), request=request, within=within))
        if not later:
            self._write()
        return call

    def flush(self) -> None:
        if self._queue:
            self._write()

    def end(self, call: int, result: Result, origin: Origin, hint: str | None = None, tick: int = 0) -> None:
        tick = tick or self.tick()
        self._write(End(call=call, tick=tick, time=self.elapsed(), result=result, origin=origin, hint=hint))

    def state(self, state: State) -> None:
        self._write(state)

    def traffic(self, traffic: Traffic) -> None:
        self._write(traffic)

    def draw(self, source: str, site: str, lane: str, value: int | float | str) -> None:
        """Without the lock: a log's formatter reads the clock while it holds a lock of its own."""
        if self._writer is None:
            return
        if (drawn := next(self._drawn)) < MAX_DRAWS:
            self._draws.append(((source, site, lane), value))
        elif drawn == MAX_DRAWS:
            self.note(f"only the first {MAX_DRAWS:,} readings of the clock and of random numbers are stored")

    def describe(self, about: About) -> None:
        self._write(about)

    def note(self, text: str) -> None:
        """Warn once, and tell the bundle's readers too."""
        if self.path is not None and text not in self._notes:
            self._notes.add(text)
            warn(f"{text}.")
            self._write(About(notes=(text,)))

    def finish(self, finish: Finish, about: About, repack: bool = False) -> None:
        self._write(about, finish, last=True, repack=repack)

    def give_up(self, error: Exception) -> None:
        if self.writing:
            with self._lock:
                self._close()
        raise_if_signalled(error)
        if self.path is not None and not self._gave_up:
            self._gave_up = True
            kept = f"; {self.path} keeps the steps so far" if self._has_header else ""
            warn(f"recording stopped and the run goes on{kept}: {type(error).__name__}: {error}.")

    def discard(self) -> None:
        if self.path is not None and self.kept:
            self._created = False
            with contextlib.suppress(OSError):
                self.path.unlink()

    def elapsed(self) -> float:
        return round((real_monotonic() - self._started) * 1000) / 1000

    def _write(self, *records: Record, last: bool = False, repack: bool = False) -> None:
        if not self.writing:
            return
        try:
            with self._lock:
                self._queue += records
                if self._writer is not None and not self._flushing:
                    self._flush(self._writer)
                if last:
                    self._close(repack)
        except Exception as error:
            self.give_up(error)  # Outside the lock, as a warning may become a line in the user's log.

    def _flush(self, writer: BundleWriter) -> None:
        try:
            self._flushing = True
            while self._queue:
                records = [self._queue.popleft() for _ in range(len(self._queue))]
                self.secrets.read_environment()
                writer.write(*records, *(self._take_draws() if self._draws else ()))
        except BaseException:
            self._close()  # The compressor and the file now disagree, so nothing more can be appended.
            raise
        finally:
            self._flushing = False

    def _take_draws(self) -> list[Draws]:
        draws = defaultdict(list)
        for _ in range(len(self._draws)):
            key, value = self._draws.popleft()
            draws[key].append(value)
        return [Draws(values=tuple((*key, tuple(values)) for key, values in draws.items()))]

    def _close(self, repack: bool = False) -> None:
        writer, self._writer = self._writer, None
        if writer is None:
            return
        try:
            if repack and self.path is not None:
                writer.repack(self.path)
        except (OSError, SymreplError) as error:  # The bundle is whole as it stands.
            raise_if_signalled(error.__context__ or error)
        finally:
            with contextlib.suppress(OSError):
                writer.close()
