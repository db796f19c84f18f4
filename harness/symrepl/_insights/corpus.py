"""The traces that were asked about: their runs in memory, and all else scanned when it is needed."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
import polars as pl
from pydantic import TypeAdapter, ValidationError

from symrepl._base.files import write_whole
from symrepl._base.stats.stratified import Flags, Whole
from symrepl._insights.shards import TABLES, digest
from symrepl._insights.store import Reading, store, trace_files
from symrepl._trace import Json

T = TypeVar("T")
_KEPT_RESULTS = 40
_COMMONEST = 12
_RUNS_AT_ONCE = 2000


class Corpus:
    """The runs of some files, as tables. A run is known by its `row` in `runs`."""

    def __init__(self, paths: Sequence[Path], reading: Reading, apart: Sequence[Path] = ()) -> None:
        """A run that is in several files counts once; but `apart` is another version, which may repeat a run."""
        stored = store(paths, reading)
        self.folder, self._shards = stored.folder, stored.shards
        others = trace_files(apart)
        self._fingerprint = digest(*stored.parts, *others)
        parts = pl.LazyFrame({"part": stored.parts}, {"part": pl.String})
        runs = parts.join(self._scan("runs"), on="part", maintain_order="left_right").collect()
        source = pl.col("source")
        self.runs = runs.filter(source == source.first().over("identity", source.is_in(others)))
        self.copies = len(runs) - len(self.runs)
        repeat = pl.col("id").cum_count().over("source", "id")
        named = pl.when(repeat > 1).then(pl.format("{}#{}", "id", repeat)).otherwise("id").alias("id")
        self.runs = self.runs.with_columns(named).with_row_index("row").cast({"row": pl.Int64})
        self.failed: Flags = (self.runs["outcome"] == "failed").to_numpy()
        self.passed: Flags = (self.runs["outcome"] == "passed").to_numpy()

    def __len__(self) -> int:
        return len(self.runs)

    def table(self, name: str, where: pl.Expr | bool = True, rows: Whole | None = None) -> pl.LazyFrame:
        """`facts` or `lines`, with the `row` of each."""
        runs = (self.runs if rows is None else self.runs[rows]).select("run", "row")
        scanned = self._scan(name).filter(where)
        if rows is not None:
            scanned = scanned.filter(pl.col("run").is_in(runs["run"].implode()))
        return scanned.join(runs.lazy(), on="run").drop("run")

    def traces(self, rows: Whole) -> Iterator[tuple[int, list[dict[str, Json]]]]:
        """Each of these rows with its lines."""
        for start in range(0, len(rows), _RUNS_AT_ONCE):
            some = rows[start : start + _RUNS_AT_ONCE]
            lines = self.table("lines", rows=some).sort("at").collect(engine="streaming")
            by_row = lines.partition_by("row", as_dict=True, include_key=False)
            yield from ((row, by_row[row,].to_dicts() if (row,) in by_row else []) for row in some.tolist())

    def flags(self, rows: Whole | pl.Series) -> Flags:
        flags = np.zeros(len(self), bool)
        flags[np.asarray(rows)] = True
        return flags

    @functools.cached_property
    def schema(self) -> dict[str, Json]:
        """For each kind of fact, the commonest with their shares of runs and the range of their numbers."""
        return self.cached("schema", TypeAdapter(dict[str, Json]), self._summarise)

    def kept(self, name: str, shape: TypeAdapter[T]) -> T | None:
        """What was computed when the corpus was last as it is now."""
        with contextlib.suppress(OSError, ValidationError):
            return shape.validate_json(self._result_file(name).read_bytes())
        return None

    def cached(self, name: str, shape: TypeAdapter[T], compute: Callable[[], T]) -> T:
        if (result := self.kept(name, shape)) is not None:
            return result
        result = compute()
        write_whole(self._result_file(name), shape.dump_json(result, ensure_ascii=True).decode())
        for old in sorted(self.folder.glob("result-*.json"), key=lambda each: -each.stat().st_mtime)[_KEPT_RESULTS:]:
            old.unlink(missing_ok=True)
        return result

    def _result_file(self, name: str) -> Path:
        return self.folder / f"result-{name}-{self._fingerprint}.json"

    def _summarise(self) -> dict[str, Json]:
        rows = np.arange(0, len(self), len(self) // (5 * _RUNS_AT_ONCE) + 1)
        share = (pl.col("row").n_unique() / max(len(rows), 1)).round(3)
        counts = self.table("facts", rows=rows).group_by("fact")
        facts = counts.agg(share=share, least=pl.min("value"), median=pl.median("value"), most=pl.max("value"))
        ranked = facts.sort("share", "fact", descending=[True, False]).collect(engine="streaming")
        kinds = ranked.group_by(pl.col("fact").str.split(":").list.first().alias("kind"), maintain_order=True)
        return {str(kind): list(map(_without_nulls, frame.head(_COMMONEST).to_dicts())) for (kind,), frame in kinds}

    def _scan(self, table: str) -> pl.LazyFrame:
        files = [shard / f"{table}.parquet" for shard in self._shards]
        return pl.scan_parquet(files, glob=False) if files else pl.LazyFrame(schema=TABLES[table])


def _without_nulls(row: dict[str, Json]) -> dict[str, Json]:
    return {key: value for key, value in row.items() if value is not None}
