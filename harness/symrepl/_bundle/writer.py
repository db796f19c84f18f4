"""Appending records to a bundle, redacted and deduplicated."""

import contextlib
import dataclasses
import functools
import os
import sys
import weakref
from pathlib import Path
from typing import Any, BinaryIO, Literal, get_args, get_origin

from symrepl._base.files import make_private, replacing
from symrepl._base.terms import Json
from symrepl._bundle.frames import FrameReader, FrameWriter, write_tightly
from symrepl._bundle.parts import Packer, line_of
from symrepl._bundle.records import (
    About,
    Begin,
    Draws,
    Finish,
    Header,
    Record,
    Request,
    Result,
    Setting,
    State,
    check_limits,
)
from symrepl._bundle.secrets import Secrets

_Treatment = Literal["own", "plain", "text", "packed", "body", "name"]
"""What a field goes through. `own` is made by symrepl, and stored as it is. `plain` is searched for credentials, and
`text` for the user's patterns too. `packed` and a request's `body` are text that is also stored once. A request's
`name` is text where it is an address."""
_TREATMENTS: dict[tuple[type, str], _Treatment] = {
    (Draws, "values"): "own",
    (About, "redacted"): "own",
    (About, "packages"): "own",
    (About, "adapters"): "own",
    (Header, "id"): "own",
    (State, "snapshots"): "own",
    (State, "code"): "own",
    (Setting, "python"): "own",
    (Setting, "secret_variables"): "own",
    (Setting, "variables"): "own",
    (Request, "lane"): "own",
    (Request, "name"): "name",
    (Request, "body"): "body",
    (Result, "output"): "packed",
    (Result, "detail"): "packed",
    (Finish, "result"): "packed",
}
_FREE_TEXT = frozenset(
    """args kwargs expected url headers raised error hint output reason opinion task task_id conversation_id tags notes
    agent edit changes printed""".split()  # noqa: SIM905
)
# A shorter run would save less than a block of the disk. A larger one would keep its caller for over 0.1 s.
_REPACKED_FROM_FRAMES, _REPACKED_UP_TO_BYTES = 200, 4 * 2**20
_NUMBERS = frozenset({int, float, bool})
_open_files: weakref.WeakSet[BinaryIO] = weakref.WeakSet()


class BundleWriter:
    """The writing end of a bundle. It raises ValueError for what a reader would refuse. Its owner takes a lock."""

    def __init__(self, file: BinaryIO, secrets: Secrets, after: FrameReader | None = None) -> None:
        self._file = file
        self._frames = FrameWriter(file, after)
        self._secrets = secrets
        self._packer = Packer(secrets.redact)
        self._announced = 0

    @classmethod
    def create(cls, path: Path, secrets: Secrets) -> "BundleWriter":
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
        make_private(path.parent)
        descriptor = os.open(path, flags, 0o600)
        file = os.fdopen(descriptor, "wb", buffering=0)  # A forked process would write a buffer a second time.
        _open_files.add(file)
        lock(file)
        return cls(file, secrets)

    def write(self, *records: Record) -> None:
        """Write one frame: a reader sees all of these records or none."""
        lines = [line for record in records for line in self._lines(record)]
        if len(self._secrets.redacted) > self._announced:
            names = tuple(self._secrets.redacted)[self._announced :]
            lines += self._lines(About(redacted=names))
            self._announced += len(names)
        self._frames.write(b"\n".join(lines))

    def repack(self, path: Path) -> None:
        """Compress a finished run in one piece. The file is replaced in one step, once the new one is on the disk."""
        frames = self._frames
        if frames.count < _REPACKED_FROM_FRAMES or frames.total > _REPACKED_UP_TO_BYTES or sys.platform == "win32":
            return
        with path.open("rb") as file:
            contents = list(FrameReader(file, path))
        with replacing(path) as draft, draft.open("wb", buffering=0) as packed:  # Unbuffered, as in `create`.
            write_tightly(packed, contents)
        os.utime(path)  # A bundle is known as this machine's own by its two times being equal.

    def close(self) -> None:
        with self._file:
            _unlock(self._file)

    def _lines(self, record: Record) -> list[bytes]:
        """The record, after the parts that it is the first to use."""
        check_limits(record)
        if isinstance(record, Header):  # An argument may quote what only a later one shows to be a secret.
            self._secrets.notice([record.args, record.kwargs])
        elif isinstance(record, Finish) and isinstance(record.result, list):
            record = record.replace(result=self._secrets.hide_in_chunks(record.result))
        optional = {"skippable": True} if isinstance(record, State) else {}
        line = line_of({"type": type(record).__name__.lower(), **optional, **self._fields(record)})
        self._packer.end_record(isinstance(record, Begin) and record.request.kind == "model")
        return [*self._packer.take_new(), line]

    def _fields(self, record: Any) -> dict[str, Json]:
        cls: type = type(record)
        fields = {}
        for name, default, treatment, is_text, choices in _layout(cls, *getattr(record, "__dict__", ())):
            value = getattr(record, name)
            if (kind := type(value)) is type(default) and value == default:
                continue
            if is_text and not isinstance(value, str):  # A caller may give a number as an id.
                value, kind = str(value), str
            if choices and value not in choices:
                raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
            if kind in _NUMBERS or choices or treatment == "own":
                pass
            elif treatment == "packed":
                value = self._packer.value(value)
            elif treatment == "body":
                value = self._packer.request(value)
            elif hasattr(kind, "__dataclass_fields__"):
                value = self._fields(value)
            elif treatment == "text" or (treatment == "name" and record.kind == "http"):
                value = self._secrets.redact(value)
            else:
                value = self._secrets.hide_credentials(value)
            fields[name] = value
        return fields


@functools.cache
def _layout(cls: Any, *given: str) -> list[tuple[str, object, _Treatment, bool, tuple[str, ...]]]:
    """Each field's name, default and treatment, whether it must be text, and the only words that it may hold.

    Where a record tells which fields it was `given`, the others have their defaults.
    """
    return [
        (
            field.name,
            field.default if field.default_factory is dataclasses.MISSING else field.default_factory(),
            _TREATMENTS.get((cls, field.name), "text" if field.name in _FREE_TEXT else "plain"),
            field.type in (str, str | None),
            _choices(field.type),
        )
        for field in dataclasses.fields(cls)
        if field.name in given or not given
    ]


def _choices(kind: object) -> tuple[str, ...]:
    """These are never redacted: a password that happens to be `failed` would leave a bundle that does not open."""
    return next((get_args(each) for each in (kind, *get_args(kind)) if get_origin(each) is Literal), ())


def _close_inherited() -> None:
    """Or a server's workers would hold the lock of a bundle whose run was killed."""
    for file in list(_open_files):
        with contextlib.suppress(OSError):
            file.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_inherited)


def lock(file: BinaryIO) -> bool:
    """Claim the file until it is closed. False where another writer has it."""
    if sys.platform == "win32":
        return True
    import fcntl

    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, BlockingIOError)  # Some network file systems have no locks.
    return True


def _unlock(file: BinaryIO) -> None:
    """Closing is not enough: a process that is being started shares the lock."""
    if sys.platform != "win32":
        import fcntl

        with contextlib.suppress(OSError):
            fcntl.flock(file, fcntl.LOCK_UN)
