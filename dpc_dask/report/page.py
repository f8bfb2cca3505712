"""The report as one HTML page, drawn by plotly.js."""

import base64
import functools
import html
import os
from typing import Any

import numpy as np

from dpc_dask.report import tables
from dpc_dask.report.drawing import INK, SHADES, Axis, Cells, Cloud, Dots, Line, Picture
from dpc_dask.report.pictures import NO_MATRIX, Pictures
from dpc_dask.report.summary import Summary, summarise
from dpc_dask.runtime.run import Run
from dpc_dask.store.files import files_at, is_url
from dpc_dask.store.results import StoredResult


@functools.cache
def _template(name: str) -> Any:
    import jinja2

    loader = jinja2.PackageLoader("dpc_dask.report")
    return jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined).get_template(
        name
    )


def render_page(summary: Summary) -> str:
    from plotly.offline import get_plotlyjs

    pictures, attributes = Pictures(summary), summary.attributes
    drawn = pictures.all()
    return _template("page.html").render(
        headline=tables.headline(attributes),
        outcomes=summary.outcomes,
        version=attributes["version"],
        pictures=drawn,
        no_map=NO_MATRIX,
        has_wide_map=summary.plane is not None and 1.8 < summary.plane.aspect < 10,
        clusters=_cluster_table(summary),
        colors=pictures.colors.of(summary.clusters["label"]),
        n_clusters=attributes["n_clusters"],
        facts={
            "Settings": tables.settings(attributes),
            "Seconds": tables.seconds(attributes),
        },
        plotly=get_plotlyjs(),
        data={
            "figures": {name: _figure(picture) for name, picture in drawn.items()},
            "picker": _picker(summary),
        },
    )


def render_view(stored: StoredResult) -> str:
    """A fragment for notebooks. It reads no block."""
    table, caption = tables.short_table(stored)
    return _template("view.html").render(
        headline=tables.headline(stored.attributes()),
        table=table,
        caption=caption,
        outcomes=tables.outcomes(stored),
        settings=tables.settings(stored.attributes()),
    )


def _cluster_table(summary: Summary) -> dict[str, list[str]]:
    clusters, rows = summary.clusters, summary.clusters["row"].tolist()
    table = {
        "cluster": list(map(str, clusters["cluster"])),
        "rows": [f"{size:,}" for size in clusters["size"]],
        "share": [f"{size / summary.attributes['rows']:.2%}" for size in clusters["size"]],
        "in halo": [f"{size:,}" for size in clusters["halo_size"]],
        "centre row": list(map(str, rows)),
    }
    if summary.ids:
        table["centre id"] = [summary.ids[row] for row in rows]
    table |= {name: [f"{value:.4g}" for value in clusters[name]] for name in ("rho", "delta")}
    plane = summary.plane
    if plane is not None and not plane.method:
        for title, values in zip(
            plane.titles[: len(summary.attributes["columns"])], plane.marks.T, strict=False
        ):
            table[f"at {title}"] = [f"{value:.7g}" for value in values[: len(rows)]]
    return table


def _picker(summary: Summary) -> dict[str, Any]:
    """What the rectangle needs to count centres as the threshold rule does, so with every digit."""
    graph = summary.graph
    return {
        "rho": graph.listed["rho"].tolist(),
        "delta": graph.listed["delta"].tolist(),
        "unlisted": graph.unlisted and dict(zip(("gamma", "delta"), graph.unlisted, strict=True)),
        "noiseRho": summary.attributes["config"]["assign"]["noise_rho"],
    }


def _figure(picture: Picture) -> dict[str, Any]:
    figure: dict[str, Any] = {"data": [], "layout": {"xaxis": _axis(picture.x), "yaxis": _axis(picture.y)}}
    if picture.same_units:
        figure["layout"]["yaxis"]["scaleanchor"] = "x"
    for layer in picture.layers:
        match layer:
            case Dots():
                figure["data"].append(_dots(layer))
            case Line():
                figure["data"].append(_line(layer))
            case Cells():
                figure["data"].append(_cells(layer))
            case Cloud():
                figure["cloud"] = _cloud(layer)
    return figure


def _plain(text: str) -> str:
    """Plotly reads tags and entities in its labels."""
    return html.escape(text, quote=False)


def _axis(axis: Axis) -> dict[str, Any]:
    scale = {"type": "log", "tickformat": "~g", "nticks": 6} if axis.log else {"type": "linear"}
    return {"title": {"text": _plain(axis.title)}, "visible": axis.ticks, **scale}


def _packed(values: np.ndarray, dtype: str) -> str:
    return base64.b64encode(values.astype(f"<{dtype}").tobytes()).decode()


def _coordinates(layer: Dots | Line) -> dict[str, Any]:
    return {name: {"dtype": "f8", "bdata": _packed(getattr(layer, name), "f8")} for name in "xy"}


def _dots(dots: Dots) -> dict[str, Any]:
    outline = {"color": INK, "width": dots.size / 9 if dots.outlined else 0}
    return {
        "name": dots.name,
        **_coordinates(dots),
        "mode": "markers+text" if dots.labels else "markers",
        "marker": {"color": dots.colors, "size": dots.size, "symbol": dots.symbol, "line": outline},
        "text": dots.labels or "",
        "hovertext": ["<br>".join(map(_plain, lines)) for lines in dots.notes],
    }


def _line(line: Line) -> dict[str, Any]:
    return {
        "name": line.name,
        **_coordinates(line),
        "mode": "lines",
        "line": {"color": line.color, "width": 1.2, "dash": "dash" if line.dashed else "solid"},
        "showlegend": bool(line.name),
        "hoverinfo": "skip",
    }


def _cells(cells: Cells) -> dict[str, Any]:
    shade = np.log10(np.where(cells.counts > 0, cells.counts, np.nan))
    return {
        "type": "heatmap",
        "x": cells.x_edges.tolist(),
        "y": cells.y_edges.tolist(),
        "z": {"dtype": "f4", "bdata": _packed(shade, "f4"), "shape": "{},{}".format(*shade.shape)},
        "zmin": 0,
        "zmax": max(float(np.nanmax(shade)), 1.0),
        "colorscale": list(enumerate(SHADES)),
        "showscale": False,
        "hoverinfo": "skip",
    }


def _cloud(cloud: Cloud) -> dict[str, Any]:
    low, span = cloud.points.min(axis=0), np.ptp(cloud.points, axis=0)
    return {
        "low": low.tolist(),
        "span": span.tolist(),
        "shares": _packed((cloud.points - low) / np.where(span > 0, span, 1.0), "f4"),  # of the span
        "color": _packed(cloud.color, "u1"),
        "palette": cloud.palette,
    }


def write_report(run: Run, stored: StoredResult, path: str) -> None:
    """One HTML file that needs no network."""
    write_page(run.timed("report", lambda: summarise(run, stored)), path)


def write_page(summary: Summary, path: str) -> None:
    if not is_url(path):
        os.makedirs(os.path.dirname(os.path.abspath(path)), exist_ok=True)
    files_at(path).write(path, [render_page(summary).encode()])
