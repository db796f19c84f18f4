"""What `state=` takes: paths, and objects that stand for any other store."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol, runtime_checkable

PREFIX = "store:"
"""Of a store's name in a bundle. Any other name is a path."""
ROWS = ".rows"


@runtime_checkable
class Store(Protocol):
    """State that lies in no file, such as a server's.

    It may also have `version()`, whose value differs whenever the content does. That spares a `save` at each step.
    """

    name: str
    """Stored in bundles, so it holds no password."""

    def save(self, folder: Path) -> None:
        """Write the content into this empty folder, and change nothing. A file `TABLE.rows` has a row on each line."""

    def private_copy(self) -> AbstractContextManager[object]:
        """Inside the block, the program, `save` and `restore` reach only a new store, which is thrown away after."""

    def restore(self, folder: Path) -> None:
        """Make the private copy hold just what `save` wrote. It is called only inside `private_copy`."""
