"""What a container may use."""

from dataclasses import dataclass
from pathlib import Path

IMAGE = "symrepl"


@dataclass(frozen=True, kw_only=True)
class Sandbox:
    """The image and the limits of each container."""

    image: str = IMAGE
    """It holds `python` with symrepl and the project's dependencies."""
    memory: int = 2 * 2**30
    """Bytes for each run, with no swap."""
    processes: int = 512
    """Processes and threads of each run."""
    mounts: tuple[Path, ...] = ()
    """Folders of the daemon's machine that a run may read, under the same paths."""
