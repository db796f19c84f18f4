"""The page with all its documents inside, for a file or a notebook: it needs no server."""

import base64
import contextlib
import gzip
import html
import io
import itertools
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TextIO

from symrepl._base.errors import SymreplError
from symrepl._trace import Json, Trace
from symrepl._viewer.catalog import Catalog, Entry
from symrepl._viewer.documents import Documents, unlisted
from symrepl._viewer.page import page
from symrepl._viewer.reports import Reports
from symrepl._viewer.runs import STEPS_A_PAGE

MAX_IMAGE_BYTES = 32 * 2**20
_NOTEBOOK_IMAGE_BYTES = 4 * 2**20
_ALL_PAIRS = 6
"""Among this many runs, or runs of one task, any two can be compared."""


@dataclass(frozen=True)
class Written:
    """What a page holds."""

    runs: int
    reports: int
    images_left_out: int
    pairs: int
    """Of runs that the file can compare."""


def write_page(documents: Documents, out: TextIO, max_image_bytes: int = MAX_IMAGE_BYTES) -> Written:
    """What is shown first comes first, and no more than a run is in memory at a time."""
    catalog, images = documents.catalog, dict[str, int]()
    out.write(page(served=False))
    _embed(out, "start", documents.start())
    reports = documents.reports.about(catalog)
    cited = (catalog.find(key) for report in reports for key in report["runs"].values())
    tasks, contrasted = dict[Entry, str](), list[tuple[str, str]]()
    for entry in dict.fromkeys([*catalog.family(), *cited]):
        if (row := documents.row(entry)) is not None:
            tasks[entry] = row["task_key"]
            if contrast := _embed_run(documents, entry, out, images).get("contrast"):
                contrasted.append((entry.key, contrast["beside"]))
    if not tasks and not reports:
        raise SymreplError("There is no run to show.")
    given = set(catalog.given())
    rows = [row if entry in given else unlisted(row) for entry in tasks if (row := documents.row(entry))]
    _embed(out, "runs/0", {"rows": rows, "next": None, "problems": list(catalog.problems)})
    _embed(out, "reports", reports)
    pairs = _embed_relations(documents, tasks, contrasted, out)
    room, left_out = max_image_bytes, 0
    for name in sorted(images, key=images.__getitem__):
        url = catalog.screenshots.url(name)
        if len(url) <= room:
            room -= len(url)
            out.write(f'<data id="image/{name}" value="{url}"></data>\n')
        else:
            left_out += 1
    return Written(len(tasks), len(reports), left_out, pairs)


def _embed_run(documents: Documents, entry: Entry, out: TextIO, images: dict[str, int]) -> Json:
    """Returns its outline. Adds to `images` each one's distance from its run's suspect: the nearest are kept."""
    view = documents.view(entry.key)
    _embed(out, f"run/{entry.key}", outline := documents.outline(entry.key))
    suspect = outline["suspects"][0]["step"] if outline["suspects"] else 0
    pages = range(-(-len(view.trace.steps) // STEPS_A_PAGE))
    for number in sorted(pages, key=lambda number: abs(number - suspect // STEPS_A_PAGE)):
        _embed(out, f"steps/{entry.key}/{number}", steps := view.page(number))
        for step in steps:
            distance = abs(step["index"] - suspect)
            for message in [step["said"], *step.get("messages", ())]:
                images.update({name: min(distance, images.get(name, distance)) for name in message.get("images", ())})
    return outline


def _embed_relations(
    documents: Documents, tasks: Mapping[Entry, str], contrasted: list[tuple[str, str]], out: TextIO
) -> int:
    bundles = [entry for entry in tasks if entry.is_bundle]
    ids, parents = {entry.id for entry in bundles}, {entry.parent.id for entry in bundles if entry.parent}
    roots = {}
    for entry in bundles:
        if entry.id in parents and not (entry.parent and entry.parent.id in ids):
            _embed(out, f"forks/{entry.key}", tree := documents.tree(entry, bundles))
            roots.update({row["key"]: entry.key for row in tree})
    pairs = list(dict.fromkeys([*contrasted, *_pairs(tasks)]))
    _embed(out, "relations", {"roots": roots, "pairs": pairs})
    for a, b in pairs:
        _embed(out, f"diff/{a}/{b}", documents.diff(a, b))
    return len(set(map(frozenset, pairs)))


def _pairs(tasks: Mapping[Entry, str]) -> Iterator[tuple[str, str]]:
    keys = {entry.id: entry.key for entry in tasks}
    yield from ((keys[entry.parent.id], entry.key) for entry in tasks if entry.parent and entry.parent.id in keys)
    roots = [entry for entry in tasks if not (entry.parent and entry.parent.id in keys)]
    groups = defaultdict[str, list[str]](list)
    for entry in roots:
        groups[tasks[entry] if len(roots) > _ALL_PAIRS else ""].append(entry.key)
    for group in groups.values():
        if len(group) <= _ALL_PAIRS:
            yield from itertools.combinations(group, 2)


def _embed(out: TextIO, name: str, document: Json) -> None:
    """Names are made of keys, and base64 holds no markup, so nothing that a run says can end the attribute."""
    packed = gzip.compress(json.dumps(document, separators=(",", ":")).encode(), 6, mtime=0)
    out.write(f'<data id="{name}" value="{base64.b64encode(packed).decode()}"></data>\n')


def as_frame(trace: Trace) -> str:
    """For a notebook. The frame has an origin of its own, so it can reach neither the notebook nor its kernel."""
    catalog, out = Catalog((), loaded=[trace]), io.StringIO()
    with contextlib.closing(catalog.screenshots):
        write_page(Documents(catalog, Reports()), out, _NOTEBOOK_IMAGE_BYTES)
    return (
        '<iframe title="symrepl trace" sandbox="allow-scripts" '
        'style="width:100%;height:680px;border:1px solid #8884;border-radius:6px" '
        f'srcdoc="{html.escape(out.getvalue())}"></iframe>'
    )
