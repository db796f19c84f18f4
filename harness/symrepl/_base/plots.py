"""Rates as a picture: SVG text, drawn with no display and no global figure."""

import io
import warnings
from collections.abc import Sequence

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from symrepl._base.stats import MeanRate, Rate

_BAR, _INK = "#7aa6d6", "#1f2933"


def rates_plot(title: str, rows: Sequence[tuple[str, Rate | MeanRate]]) -> str:
    """A bar for each row, from the top down, with its 95% Wilson interval and its counts."""
    # Text stays text, also between dollar signs, and the same rows give the same bytes.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "symrepl", "text.parse_math": False}):
        figure = Figure(figsize=(7, 1.1 + 0.4 * len(rows)), layout="constrained")
        axes, places = figure.subplots(), range(len(rows))
        intervals = [rate.interval for _, rate in rows]
        axes.barh(places, [rate.value for _, rate in rows], height=0.6, color=_BAR)
        axes.hlines(places, [low for low, _ in intervals], [high for _, high in intervals], color=_INK)
        axes.set_yticks(places, [_printable(label) for label, _ in rows])
        axes.secondary_yaxis("right").set_yticks(places, [f"{rate.passed:.10g} of {rate.trials}" for _, rate in rows])
        axes.set(xlim=(0, 1), ylim=(max(1, len(rows)) - 0.5, -0.5), xlabel="Lines are 95% intervals")
        axes.set_title(_printable(title), loc="left")
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        text = io.StringIO()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # The reader's own fonts draw the text.
            figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
    return text.getvalue()


def _printable(text: str) -> str:
    """XML cannot hold control characters."""
    return "".join(character if character.isprintable() else " " for character in text)
