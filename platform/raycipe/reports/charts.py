"""Charts as inline SVG. Each is narrow enough for a phone; its title and legend are HTML, which wraps."""

import io
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, FuncFormatter, LogLocator, MaxNLocator, NullLocator

from raycipe.reports.tables import Score

BLUE, ORANGE, GREEN, GREY = "#1f6fb2", "#d9622b", "#2e8b62", "#9aa1a9"
PURPLE, GOLD, BROWN, RED, MUTED = "#a1509c", "#c29a12", "#7a5642", "#c0392b", "#555d66"
COLOURS = (BLUE, ORANGE, GREEN, PURPLE, GOLD, "#2aa7b8", BROWN, "#d1477a")
ONE_POINT = 1.0
"""An axis of scores reaches at least this far. BLEU is smoothed, so that a zero comes as 7e-06 or as 1e-12."""
_WIDTH = 3.5
_MOST_POINTS = 300
_LABEL_LENGTH = 24
_STYLE: dict[str, Any] = {
    # Text is written as text, and never read as mathematics or TeX.
    "svg.fonttype": "none",
    "text.parse_math": False,
    "svg.hashsalt": "raycipe",
    "font.size": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#c5cad0",
    "axes.labelcolor": MUTED,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "xtick.color": "#c5cad0",
    "ytick.color": "#c5cad0",
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
    "grid.color": "#eceef1",
}
styled = style.context(["default", _STYLE])
"""Decorates every function that draws, so that the user's own matplotlib settings play no part."""

Series = tuple[Sequence[float], Sequence[float]]


@dataclass(frozen=True)
class Key:
    label: str
    colour: str
    mark: str = "line"
    """Or `dashed`, `dot`, `ring`, `square` or `cross`."""


_CHOSEN = Key("Chosen checkpoint", ORANGE, "ring")


@dataclass(frozen=True)
class Chart:
    title: str
    svg: Markup
    legend: Sequence[Key] = ()
    note: str = ""
    wide_svg: Markup | None = None
    """Another drawing, for a screen that has room for it."""


def new_axes(height: float = 2.2, *, wide: bool = False) -> Axes:
    return Figure((_WIDTH * (3 if wide else 1), height), layout="constrained").add_subplot()


def finished(axes: Axes, title: str, legend: Sequence[Key] = (), note: str = "") -> Chart:
    drawn = io.StringIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser's fonts draw the text
        axes.figure.savefig(  # type: ignore[union-attr]
            drawn, format="svg", transparent=True, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
        )
    svg = drawn.getvalue()
    return Chart(title, Markup(svg[svg.index("<svg") :]), legend, note)


def label(text: str) -> str:
    """Short enough for an axis. Names tend to differ at their ends, so the middle goes."""
    text = "".join(character if character.isprintable() else "?" for character in text)
    half = _LABEL_LENGTH // 2
    return text if len(text) <= _LABEL_LENGTH else f"{text[: half - 1]}…{text[-half:]}"


def short_numbers() -> FuncFormatter:
    return FuncFormatter(lambda value, _: f"{value:.6g}")


@styled
def line_chart(
    title: str,
    series: Mapping[str, Series],
    *,
    levels: Mapping[Key, float] | None = None,
    best: tuple[float, float] | None = None,
    from_zero: bool = False,
    at_least_to: float = 0,
    always_legend: bool = False,
    note: str = "",
) -> Chart:
    axes, legend, along = new_axes(), [], "step"
    for (name, points), colour in zip(series.items(), cycle(COLOURS)):
        x, y = map(_thinned, points)
        axes.plot(x, y, color=colour, linewidth=1.4, marker="o" if len(x) <= 30 else "", markersize=3)
        legend.append(Key(name, colour))
    for index, (key, level) in enumerate((levels or {}).items()):
        # The dashes are staggered, so that equal levels all show.
        axes.axhline(level, color=key.colour, linewidth=1.3, linestyle=(2.5 * index, (4.5, 3)), zorder=1.8)
        legend.append(key)
    if best:
        axes.plot(*best, marker="o", markersize=8, markerfacecolor="none", color=_CHOSEN.colour, clip_on=False)
        legend.append(_CHOSEN)
    values = [value for _, y in series.values() for value in y]
    if from_zero:
        axes.set_ylim(zero_to(max([at_least_to, *values, *(levels or {}).values()]) or 1))
    elif max(values) > 100 * min(values) > 0:
        axes.set_yscale("log")
        axes.yaxis.set(major_locator=LogLocator(numticks=6), minor_locator=NullLocator())
        along += " (the vertical scale is logarithmic)"
    axes.yaxis.set_major_formatter(short_numbers())
    axes.xaxis.set(major_locator=MaxNLocator(5, integer=True), major_formatter=EngFormatter(sep=""))
    if max(max(x) for x, _ in series.values()) < 10_000:
        axes.xaxis.set_major_formatter(short_numbers())
    axes.set_xlabel(along)
    axes.grid(axis="y")
    return finished(axes, title, legend if len(legend) > 1 or always_legend else (), note)


def zero_to(top: float) -> tuple[float, float]:
    """Axis limits from 0 to `top`, with a margin for a line at either end."""
    return -0.04 * top, 1.08 * top


def _thinned(values: Sequence[float]) -> np.ndarray:
    """Means of neighbours, where there are more points than a chart can show."""
    return np.array([part.mean() for part in np.array_split(np.array(values, float), min(len(values), _MOST_POINTS))])


def _named_rows(names: Sequence[str]) -> Axes:
    axes = new_axes(0.5 + 0.24 * len(names))
    axes.set_yticks(range(len(names)), map(label, names))
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0, pad=6)
    axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.grid(axis="x")
    return axes


@styled
def interval_chart(title: str, systems: Sequence[tuple[str, Score]], floors: Sequence[tuple[str, Score]]) -> Chart:
    axes = _named_rows([name for name, _ in (*systems, *floors)])
    for row, (_, score) in enumerate((*systems, *floors)):
        colour = BLUE if row < len(systems) else GREY
        if score.interval:
            axes.plot(score.interval, [row, row], color=colour, linewidth=3, alpha=0.35)
        axes.plot(score.value, row, marker="o", markersize=5, color=colour, clip_on=False)
    axes.set_xlim(0, max(ONE_POINT, axes.get_xlim()[1]))
    return finished(axes, title)


@styled
def bar_chart(title: str, percentages: Mapping[str, float], note: str = "") -> Chart:
    axes = _named_rows(list(percentages))
    bars = axes.barh(range(len(percentages)), list(percentages.values()), 0.6, color=BLUE)
    axes.bar_label(bars, fmt="%.0f%%", padding=3, color=MUTED)
    axes.set_xlim(0, 1.25 * max(percentages.values()) or 1)
    axes.set_xticks([])
    axes.spines.bottom.set_visible(False)
    return finished(axes, title, note=note)


@styled
def scatter_chart(title: str, groups: Mapping[str, np.ndarray], others: np.ndarray, note: str = "") -> Chart:
    """Each group is `[points, 2]`, on axes without meaning."""
    axes, legend = new_axes(3.2), []
    size = float(np.clip(100 / np.sqrt(len(others) + sum(map(len, groups.values()))), 2.4, 5))
    dots: dict[str, Any] = {"linestyle": "", "marker": "o", "markersize": size, "markeredgewidth": 0}
    axes.plot(*others.T, color="#d5d9de", **dots)
    for (name, points), colour in zip(groups.items(), COLOURS, strict=False):
        axes.plot(*points.T, color=colour, alpha=0.75, **dots)
        legend.append(Key(name, colour, "dot"))
    axes.set_axis_off()
    return finished(axes, title, legend, note)
