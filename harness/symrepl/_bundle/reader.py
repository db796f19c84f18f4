"""Reading a bundle into memory. Opening one runs nothing."""

from __future__ import annotations

import contextlib
import functools
import io
import json
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

from pydantic import TypeAdapter, ValidationError

from symrepl._base.errors import SymreplError
from symrepl._bundle.frames import FrameReader, newer, too_large
from symrepl._bundle.parts import TooLargeError, Unpacker, whole
from symrepl._bundle.records import (
    RECORD_TYPES,
    About,
    Begin,
    Draws,
    End,
    Finish,
    Header,
    Label,
    Record,
    Request,
    State,
    Traffic,
    check_limits,
    is_step,
)
from symrepl._bundle.secrets import Secrets
from symrepl._bundle.writer import BundleWriter, lock
from symrepl._trace import Json, Outcome

validator: Callable[[Any], TypeAdapter[Any]] = functools.cache(TypeAdapter)
Sieve = Callable[[Iterable[bytes]], Iterable[bytes]]


@dataclass(frozen=True, eq=False)
class Call:
    """One effect of the run. A call that never came back has no end."""

    begin: Begin
    end: End | None
    step: int | None
    """Its number among the steps; None for other HTTP, and for what happened inside a tool."""

    @property
    def request(self) -> Request:
        return self.begin.request.replace(body=whole(self.begin.request.body))

    @property
    def answered(self) -> bool:
        return self.end is not None and not self.end.result.cancelled


@dataclass(frozen=True)
class Bundle:
    """A recorded run, read into memory."""

    path: Path
    header: Header
    about: About
    calls: tuple[Call, ...]
    draws: tuple[Draws, ...]
    finish: Finish | None
    label: Label | None
    traffic: tuple[Traffic, ...] = ()
    states: tuple[State, ...] = ()

    @property
    def has_state(self) -> bool:
        return bool(self.states) and all(state.snapshots for state in self.states)

    @property
    def first_state(self) -> dict[str, str]:
        """Each declared name's first snapshot."""
        return {name: each for state in self.states[::-1] if self.has_state for name, each in state.snapshots.items()}

    @property
    def snapshots(self) -> set[str]:
        return {each for state in self.states if self.has_state for each in state.snapshots.values()}

    @functools.cached_property
    def steps(self) -> tuple[Call, ...]:
        return tuple(call for call in self.calls if call.step is not None)

    @property
    def complete(self) -> bool:
        return self.finish is not None and self.finish.outcome != "incomplete"

    @property
    def outcome(self) -> Outcome:
        verdict = self.label or self.finish
        return verdict.outcome if verdict else "incomplete"

    @property
    def opinion(self) -> str | None:
        return self.finish.opinion if self.finish and not self.label else None

    @property
    def reason(self) -> str | None:
        """A person's words, else the check's, unless a label has overruled the check."""
        checked = self.finish.reason if self.finish and self.finish.outcome == self.outcome else None
        return (self.label and self.label.reason) or checked

    def records(self) -> Iterator[Record]:
        """In an order in which they can be written again."""
        yield from (self.header, self.about)
        for call in self.calls:
            yield from filter(None, (replace(call.begin, request=call.request), call.end))
        for each in self.traffic:
            yield replace(each, request=replace(each.request, body=whole(each.request.body)))
        yield from filter(None, (*self.draws, *self.states, self.finish, self.label))

    def enclosing(self, call: Call) -> Iterator[Call]:
        """The tools inside which a call was made, innermost first."""
        while call.begin.within is not None:
            call = self.calls[call.begin.within]
            yield call


def read_bundle(path: Path, sieve: Sieve = iter) -> Bundle:
    """`sieve` is given the frames' contents, and may shorten them or stop early."""
    with _opened(path, "rb") as file:
        return _assemble(path, FrameReader(file, path), sieve)


def append_label(path: Path, label: Label) -> Bundle:
    with _opened(path, "r+b") as file:
        # A run that has just ended may have replaced its file with a smaller one.
        if not lock(file) or not os.path.samestat(os.fstat(file.fileno()), path.stat()):
            raise SymreplError(f"{path} is still being recorded. Label it when the run has ended.")
        frames = FrameReader(file, path)
        bundle = _assemble(path, frames)
        file.seek(frames.end)
        file.truncate()  # Only ever the half frame of a killed process.
        BundleWriter(file, Secrets(), after=frames).write(label)
    return replace(bundle, label=label)


def redacted(bundle: Bundle, secrets: Secrets) -> Bundle:
    """The bundle as it would have been written with these secrets known."""
    writer = BundleWriter(file := io.BytesIO(), secrets)
    for record in bundle.records():
        writer.write(record)
    file.seek(0)
    return _assemble(bundle.path, FrameReader(file, bundle.path))


def write_copy(bundle: Bundle, path: Path) -> None:
    """No file may be at `path`. Earlier labels, and records that this version does not know, are not copied."""
    with contextlib.closing(BundleWriter.create(path, Secrets())) as writer:
        for record in bundle.records():
            writer.write(record)


@contextlib.contextmanager
def _opened(path: Path, mode: str) -> Iterator[BinaryIO]:
    if path.is_dir():
        raise SymreplError(f"{path} is a folder. Name one bundle; `symrepl show {path}` lists them.")
    if not path.exists():
        raise SymreplError(f"{path} does not exist. `symrepl show` lists the recorded runs.")
    try:
        with path.open(mode) as file:
            yield file  # type: ignore[misc]
    except MemoryError:
        raise SymreplError(f"{path} does not fit into this machine's memory. Open it on a larger one.") from None
    except OSError as error:
        raise SymreplError(f"Cannot use {path}: {error.strerror}. Check its permissions and its disk.") from None


def _assemble(path: Path, frames: FrameReader, sieve: Sieve = iter) -> Bundle:
    records = list(_records(path, frames, sieve))
    if not records or not isinstance(records[0], Header):
        raise frames.corrupt("it ends before the run begins")
    ends = {record.call: record for record in records if isinstance(record, End)}
    calls, steps = list[Call](), 0
    for begin in (record for record in records if isinstance(record, Begin)):
        if begin.call != len(calls) or not (begin.within is None or 0 <= begin.within < begin.call):
            raise frames.corrupt("its calls are out of order")
        counted = is_step(begin.request, begin.within)
        calls.append(Call(begin, ends.get(begin.call), steps if counted else None))
        steps += counted
    return Bundle(
        path=path,
        header=records[0],
        about=About.merged([record for record in records if isinstance(record, About)]),
        calls=tuple(calls),
        draws=tuple(record for record in records if isinstance(record, Draws)),
        finish=next((record for record in records if isinstance(record, Finish)), None),
        label=next((record for record in reversed(records) if isinstance(record, Label)), None),
        states=tuple(record for record in records if isinstance(record, State)),
        traffic=tuple(record for record in records if isinstance(record, Traffic)),
    )


def _records(path: Path, frames: FrameReader, sieve: Sieve) -> Iterator[Record]:
    parts = Unpacker()
    for content in sieve(frames):
        try:
            for line in io.BytesIO(content):  # One at a time: a list of a frame's lines can be many times its size.
                fields = json.loads(line.decode(errors="surrogatepass"))
                name = fields["type"]
                if name == "part":
                    parts.add(fields["value"], line)
                elif name in RECORD_TYPES:
                    record = validator(RECORD_TYPES[name]).validate_python(_unpacked(name, fields, parts))
                    check_limits(record)
                    parts.end_record(isinstance(record, Begin) and record.request.kind == "model")
                    yield record
                elif fields.get("skippable") is not True:
                    raise newer(path, f"it needs a record of the type {str(name)[:40]!r}")
        except TooLargeError:
            raise too_large(path) from None
        except ValidationError as error:
            place = ".".join(map(str, error.errors()[0]["loc"]))
            if error.errors()[0]["type"] == "literal_error":
                raise newer(path, f"its {place} has a value that this one does not know") from None
            raise frames.corrupt(f"a record's field {place} is not valid") from None
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise frames.corrupt(f"a record cannot be read ({error})") from None


def _unpacked(name: str, fields: dict[str, Json], parts: Unpacker) -> Json:
    if name in ("begin", "traffic"):
        fields["request"]["body"] = parts.request(fields["request"].get("body"))
    if name in ("end", "traffic"):
        result = fields["result"]
        result.update(output=parts.value(result.get("output")), detail=parts.value(result.get("detail")))
    elif name == "finish":
        fields["result"] = parts.value(fields.get("result"))
    return fields
