"""An HTTP request, whichever client sends it."""

from collections.abc import Sequence
from typing import NamedTuple

Headers = Sequence[tuple[str, str]]


class HttpRequest(NamedTuple):
    """A request as it goes over the wire."""

    method: str
    url: str
    headers: Headers = ()
    body: bytes = b""

    def header(self, name: str) -> str:
        """The value of the header with this lower-case name, or "" if there is none."""
        return next((value for key, value in self.headers if key.lower() == name), "")
