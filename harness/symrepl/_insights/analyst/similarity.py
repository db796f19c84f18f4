"""Finding lines by their meaning, with a small embedding model that runs on this machine."""

import functools
import threading
from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from symrepl._base.errors import SymreplError
from symrepl._base.stats.stratified import Reals, Whole
from symrepl._engine.scope import entered
from symrepl._insights.corpus import Corpus
from symrepl._trace import Json

MODEL = "Xenova/all-MiniLM-L6-v2"
MOST_LINES = 3000
_LENGTH = 300
_lock = threading.Lock()


class Similarity:
    def __init__(self, corpus: Corpus, rows: Whole) -> None:
        self._corpus, self._rows = corpus, rows

    def nearest(self, text: str, limit: int = 10) -> Json:
        # The model's download is no step of the analysis.
        with _lock, entered(None):
            lines, vectors = self._index
            likeness = vectors @ _embedder()([text[:_LENGTH]])[0] if len(lines) else np.zeros(0)
        ranked = lines.with_columns(similarity=pl.Series(likeness).round(2)).sort(
            "similarity", descending=True, maintain_order=True
        )
        return ranked.head(max(min(limit, 50), 0)).to_dicts()

    @functools.cached_property
    def _index(self) -> tuple[pl.DataFrame, Reals]:
        lines = self._corpus.table("lines", pl.col("channel") != "told", self._rows[:MOST_LINES])
        named = lines.join(self._corpus.runs.lazy().select("row", "id", "outcome"), on="row").sort("row", "at")
        short = named.select("id", "outcome", "step", "channel", pl.col("text").str.head(_LENGTH))
        distinct = short.unique("text", keep="first", maintain_order=True).head(MOST_LINES).collect()
        return distinct, _embedder()(distinct["text"].to_list())


@functools.cache
def _embedder() -> Callable[[Sequence[str]], Reals]:
    try:
        from fastembed import TextEmbedding
        from fastembed.common.model_description import ModelSource, PoolingType
    except ImportError:
        raise SymreplError("Similarity search needs fastembed. Install it: pip install fastembed") from None
    if all(known["model"] != MODEL for known in TextEmbedding.list_supported_models()):
        TextEmbedding.add_custom_model(MODEL, PoolingType.MEAN, True, ModelSource(hf=MODEL), dim=384)
    model = TextEmbedding(MODEL)
    return lambda texts: np.array(list(model.embed(texts, batch_size=32)), float)
