"""The runs that a command was given."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from symrepl._base.errors import SymreplError
from symrepl._cli.output import complain

T = TypeVar("T")


class Errors:
    """Reports each bad input and lets the command go on with the rest; its exit status is then 2."""

    def __init__(self) -> None:
        self._seen = False

    def report(self, error: SymreplError) -> None:
        complain(error)
        self._seen = True

    def skip(self, results: Iterable[T | SymreplError]) -> Iterator[T]:
        for result in results:
            if isinstance(result, SymreplError):
                self.report(result)
            else:
                yield result

    def status(self, worked: bool = True) -> int:
        return 2 if self._seen else 0 if worked else 1
