"""Writing an export whole, or not at all."""

import contextlib
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

from symrepl._base.errors import SymreplError
from symrepl._store.reports import jsonable
from symrepl._trace import Json


@contextlib.contextmanager
def replacing(file: Path) -> Iterator[Path]:
    """A scratch file, readable by its owner alone, that becomes `file` unless the block raises."""
    if file.exists() and not file.is_file():
        raise SymreplError(f"{file} is not a file. --out takes a file's name.")
    file.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=file.parent, prefix=".symrepl-") as folder:
        scratch = Path(folder, file.name)
        scratch.touch(0o600)
        yield scratch
        scratch.replace(file)


def as_json(value: Json) -> str:
    return well_formed(json.dumps(jsonable(value), ensure_ascii=False))


def well_formed(text: str) -> str:
    """Half of an emoji has no form in UTF-8."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
