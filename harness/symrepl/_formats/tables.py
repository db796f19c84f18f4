"""The CSV and Parquet files that `export` writes: a row for each step."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from symrepl._base.errors import SymreplError
from symrepl._formats import outline
from symrepl._formats.values import Fields, parsed, word
from symrepl._providers.loose import mapping
from symrepl._trace import Json, Trace

TABLE_SUFFIXES = (".csv", ".parquet")
GUARD = "'"
"""Before a cell that a spreadsheet would take for a formula, and before one that begins with it."""
_HEADER = 64


def read_table(path: Path) -> Iterator[Trace | SymreplError]:
    import polars

    is_csv = path.suffix.lower() == ".csv"
    try:
        with path.open("rb") as file:
            # A spreadsheet saves with the separator of its country.
            separator = max(",;\t", key=file.read(_HEADER).decode("latin-1").count)
            file.seek(0)
            frame = (
                polars.read_csv(file, separator=separator, infer_schema=False) if is_csv else polars.read_parquet(file)
            )
    except (OSError, polars.exceptions.PolarsError) as error:
        cause = str(error).splitlines()[0]
        yield SymreplError(f"{path}: cannot be read as a table ({cause}). Give it as `symrepl export` wrote it.")
        return
    if is_csv:
        frame = frame.with_columns(polars.all().str.strip_prefix(GUARD))
    runs = defaultdict[str, list[Fields]](list)
    for row in frame.iter_rows(named=True) if {"run", "step", outline.KEY} <= set(frame.columns) else ():
        if word(row[outline.KEY]):
            runs[word(row["run"])].append(row)
    if not runs:
        yield SymreplError(f"{path}: a table can be read only as `symrepl export` wrote it. Save other runs as JSON.")
    for name, rows in runs.items():
        try:
            yield from _traces(rows, path)
        except SymreplError as error:
            yield SymreplError(f"{path}, run {name}: {error}")


def _traces(rows: list[Fields], path: Path) -> Iterator[Trace]:
    """The runs of one id: two logs may each have a run "1". Their rows may have been sorted."""
    outlines = [(row, mapping(parsed(row[outline.KEY]))) for row in rows]
    heads = [(row, held) for row, held in outlines if "run" in held]
    steps = defaultdict[str, list[tuple[Fields, Json]]](list)
    for row, held in outlines:
        steps[str(row["step"]).removesuffix(".0")].append((row, held.get("step")))
    for row, held in heads or [(rows[0], {})]:
        count, own = held.get("steps"), list[tuple[Fields, Json]]()
        while steps[str(len(own))] and len(own) != count:
            own.append(steps[str(len(own))].pop(0))
        if len(own) != count:
            raise SymreplError(f"step {len(own)} is missing or was changed. Export the run again.")
        yield outline.restore((row, held["run"]), own, path.suffix.lower()[1:], str(path))
