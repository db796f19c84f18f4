"""The placeholders that a replay sets for the recorded run's secret variables, where the user has none."""

import contextlib
import os
from collections.abc import Iterator


@contextlib.contextmanager
def without_placeholders(prefix: str) -> Iterator[None]:
    """A cloud's SDK would take one for the credential, and look no further for the user's profile or login."""
    hidden = {name: text for name, text in os.environ.items() if name.startswith(prefix) and "__redacted_" in text}
    for name in hidden:
        os.environ.pop(name, None)
    try:
        yield
    finally:
        os.environ.update(hidden)
