"""Classic AG2 (`import autogen`)."""

from symrepl.adapter import Adapter
from symrepl_adapters.ag2_classic import agents, code, functions


def _install() -> None:
    # Tools first: if a later seam has moved, they are frozen all the same.
    for part in (functions, code, agents):
        part.install()


ADAPTER = Adapter(
    name="AG2 classic",
    distribution="autogen",
    tested=("0.14",),
    install=_install,
    preload=("httpcore", "openai.resources"),
)
