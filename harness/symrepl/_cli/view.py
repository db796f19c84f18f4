"""`symrepl view`."""

import contextlib
import os
import sys
import threading
import webbrowser
from pathlib import Path
from typing import Annotated

from typer import Option

from symrepl._base.errors import SymreplError
from symrepl._base.files import replacing
from symrepl._cli.limits import LimitOptions
from symrepl._cli.options import AnyRuns, AsJson, Jobs
from symrepl._cli.output import Errors, counted, emit, err, say, short
from symrepl._fork.limits import Limits
from symrepl._viewer.documents import open_documents
from symrepl._viewer.experiments import Experiments
from symrepl._viewer.server import Server
from symrepl._viewer.standalone import MAX_IMAGE_BYTES, write_page


def view(
    paths: AnyRuns = None,
    *,
    out: Annotated[
        Path | None, Option(metavar="FILE.html", help="Write one self-contained page, and start no server.")
    ] = None,
    port: Annotated[int, Option(min=0, max=65535, help="The server's port on 127.0.0.1; 0 takes a free one.")] = 0,
    browse: Annotated[bool, Option("--open/--no-open", help="On a terminal, open the link in a browser.")] = True,
    jobs: Jobs = 1,
    limits: LimitOptions,
    as_json: AsJson = False,
) -> int:
    """symrepl view .symrepl/bundles"""
    return write(paths or [], out, as_json) if out else _serve(paths or [], port, browse, limits, jobs, as_json)


def write(paths: list[Path], out: Path, as_json: bool) -> int:
    if out.suffix.lower() not in (".html", ".htm") or out.is_dir():
        raise SymreplError(f"--out names the page to write, such as run.html, and not {out}.")
    errors = Errors()
    with (
        open_documents(paths, errors.report, for_sharing=True) as documents,
        replacing(out, private=True) as scratch,
        scratch.open("w", encoding="utf-8", newline="\n") as file,
        err.status("Writing the page"),
    ):
        written = write_page(documents, file)
    size = out.stat().st_size
    if as_json:
        emit({"out": out, "bytes": size, **vars(written)})
        return errors.status()
    reports = f" and {counted(written.reports, 'report')}" if written.reports else ""
    say(f"Wrote {short(out)} ({size / 1e6:.1f} MB): {counted(written.runs, 'run')}{reports}, with all their text.")
    if written.pairs < written.runs * (written.runs - 1) // 2:
        say("The page compares a run with its forks and a few runs of its task. Without --out, any two are compared.")
    if written.images_left_out:
        say(
            f"Left out {counted(written.images_left_out, 'image')}, the farthest from a suspect: a file holds "
            f"{MAX_IMAGE_BYTES // 2**20} MiB of them. Without --out, all are shown.",
            style="yellow",
        )
    return errors.status()


def _serve(paths: list[Path], port: int, browse: bool, limits: Limits, workers: int, as_json: bool) -> int:
    if workers < 1:
        raise SymreplError(f"--jobs must be 1 or more, not {workers}.")
    errors = Errors()
    with (
        open_documents(paths, errors.report) as documents,
        Server(documents, Experiments(documents.catalog, limits, workers), port) as server,
        contextlib.suppress(KeyboardInterrupt),
    ):
        if as_json:
            emit({"url": server.url})
        else:
            say(server.url)
        say("Whoever has this link on this machine can read these runs and fork them. Ctrl-C stops.", to=err)
        if browse and sys.stdout.isatty() and _has_screen():
            threading.Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
        server.serve_forever()
    return errors.status()


def _has_screen() -> bool:
    """Without one, a text browser would take over the terminal."""
    return sys.platform in ("darwin", "win32") or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
