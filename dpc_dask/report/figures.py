"""The pictures in matplotlib."""

from typing import Any

import numpy as np
from matplotlib import colors, patheffects

from dpc_dask.report.drawing import INK, SHADES, Cells, Cloud, Dots, Line, Picture

_MARKERS = {"circle": "o", "diamond": "D", "x": "X"}
_POINTS_PER_PIXEL = 0.7


def draw(picture: Picture, ax: Any = None) -> Any:
    """On the given axes, or else on those of a new pyplot figure. Gives the axes."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    ax.set(xscale="log" if picture.x.log else "linear", yscale="log" if picture.y.log else "linear")
    ax.use_sticky_edges = False  # or the shading would put the densest centre on the frame
    for layer in picture.layers:
        match layer:
            case Dots():
                _dots(ax, layer)
            case Line():
                style = "--" if layer.dashed else "-"
                ax.plot(layer.x, layer.y, style, color=layer.color, linewidth=0.9, label=layer.name, zorder=1)
            case Cells():
                _cells(ax, layer)
            case Cloud():
                area = np.clip(30_000 / len(layer.points), 0.4, 14)
                shades = colors.to_rgba_array(list(layer.palette))[layer.color]
                ax.scatter(*layer.points.T, s=area, c=shades, linewidths=0, rasterized=True)
    ax.set_title(picture.title, loc="left")
    ax.set_xlabel(picture.x.title, parse_math=False)
    ax.set_ylabel(picture.y.title, parse_math=False)
    ax.xaxis.set_visible(picture.x.ticks)
    ax.spines[["top", "right"]].set_visible(False)
    if picture.same_units:
        ax.set_aspect("equal", adjustable="datalim")
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.13), ncols=4, frameon=False, fontsize="small")
    return ax


def _dots(ax: Any, dots: Dots) -> None:
    ax.scatter(
        dots.x,
        dots.y,
        s=(dots.size * _POINTS_PER_PIXEL) ** 2,
        color=dots.colors,
        marker=_MARKERS[dots.symbol],
        edgecolors=INK,
        linewidths=dots.size / 12 if dots.outlined else 0,
        label=dots.name,
        zorder=2,
    )
    glow = [patheffects.withStroke(linewidth=2, foreground="white")]
    for label, x, y in zip(dots.labels or (), dots.x, dots.y, strict=False):
        ax.annotate(label, (x, y), (0, 6), textcoords="offset points", ha="center", size=8, path_effects=glow)


def _cells(ax: Any, cells: Cells) -> None:
    ax.pcolormesh(
        cells.x_edges,
        cells.y_edges,
        np.ma.masked_equal(cells.counts, 0),
        cmap=colors.LinearSegmentedColormap.from_list("sites", SHADES),
        norm=colors.LogNorm(1, max(cells.counts.max(), 10)),
        rasterized=True,
    )
