"""Sparing a replay the public root certificates. Each HTTP client parses them anew, and a replay connects nowhere."""

import ssl
from pathlib import Path
from typing import Any

_MANY_ROOTS_BYTES = 64 * 1024


def skip_public_roots() -> None:
    """For good, so only in a worker. A connection made after this trusts fewer servers, and never more."""
    load = ssl.SSLContext.load_verify_locations

    def load_unless_many(self: ssl.SSLContext, cafile: Any = None, capath: Any = None, cadata: Any = None) -> None:
        # A file that is missing or mistyped must raise as it did when the run was recorded.
        file = Path(cafile) if isinstance(cafile, str | Path) else None
        if not (file and file.is_file() and file.stat().st_size > _MANY_ROOTS_BYTES):
            load(self, cafile, capath, cadata)

    ssl.SSLContext.load_verify_locations = load_unless_many  # type: ignore[method-assign]
