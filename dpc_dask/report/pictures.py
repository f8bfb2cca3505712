"""The pictures of a summary."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dpc_dask.errors import InputError
from dpc_dask.methods.combinations import suggestion
from dpc_dask.report.colors import PALETTE, Colors
from dpc_dask.report.drawing import GREY, INK, Axis, Cells, Cloud, Dots, Layer, Line, Picture
from dpc_dask.report.merge_tree import arrange
from dpc_dask.report.plane import Plane
from dpc_dask.report.summary import MOST_MARKED, Summary
from dpc_dask.runtime.run import take
from dpc_dask.store.records import Record

NO_MATRIX = (
    "There is no map: it needs the precomputed distances, unchanged at input.path; a result has no copy."
)
_MOST_LABELLED = 40  # with more clusters, their numbers would hide the picture
_MOST_BRANCHES = 50
_FAINT = "#cbd2d9"
_RUNNERS_UP = 100  # shown after the centres, for comparison


class Pictures:
    def __init__(self, summary: Summary) -> None:
        self.summary, self.colors = summary, Colors(summary)
        clusters = summary.clusters
        self._cluster_at = {row: index for index, row in enumerate(clusters["row"].tolist())}

    def all(self) -> dict[str, Picture]:
        """Those that this result has."""
        pictures = {"decision_graph": self.decision_graph()}
        if (plane := self.summary.plane) is not None:
            pictures["map"] = self.map(plane)
        pictures["gamma"] = self.gamma()
        if (peaks := self.summary.peaks) is not None:
            pictures |= {"prominence": self.prominence(peaks), "merge_tree": self.merge_tree(peaks)}
        return pictures

    def named(self, name: str) -> Picture:
        pictures = self.all()
        if name in pictures:
            return pictures[name]
        if name in ("prominence", "merge_tree"):
            raise InputError(f"Only a result of `centers.rule: saddle` has the picture {name}.")
        raise InputError(
            NO_MATRIX if name == "map" else f"No picture is named {name!r}. {suggestion(name, pictures)}"
        )

    def _notes(self, rows: np.ndarray) -> list[list[str]]:
        clusters, ids, notes = self.summary.clusters, self.summary.ids, []
        for row in rows.tolist():
            notes.append([f"row {row}", *([f"id {ids[row]}"] if row in ids else [])])
            if (index := self._cluster_at.get(row)) is not None:
                notes[-1].append(f"cluster {clusters['cluster'][index]}: {clusters['size'][index]:,} rows")
        return notes

    def _centers(self, rows: np.ndarray, x: np.ndarray, y: np.ndarray, labelled: bool = False) -> Dots:
        places = np.array([self._cluster_at[row] for row in rows.tolist()], int)
        clusters = take(self.summary.clusters, places)
        labels = list(map(str, clusters["cluster"])) if labelled else None
        colors, size = self.colors.of(clusters["label"]), _marker_size(len(rows))
        return Dots("centres", x, y, colors, size, self._notes(rows), "diamond", True, labels)

    def _dots(
        self, others: str, rows: np.ndarray, x: np.ndarray, y: np.ndarray, labelled: bool = False
    ) -> list[Layer]:
        """The centres among `rows` in their colours, over the rest in grey."""
        center = np.isin(rows, self.summary.clusters["row"])
        rest = Dots(
            others, x[~center], y[~center], GREY, 4 if len(rows) > 100 else 6, self._notes(rows[~center])
        )
        centers = self._centers(rows[center], x[center], y[center], labelled)
        return [dots for dots in (rest, centers) if len(dots.x)]

    def _curve(self, others: str, rows: np.ndarray, values: np.ndarray) -> list[Layer]:
        """Values by rank. Where dots would cover each other, most are left to the line."""
        rank = np.arange(1, len(rows) + 1)
        dotted = np.isin(rank, np.geomspace(1, len(rows), 500).round()) | (
            abs(rank - len(self._cluster_at)) < 20
        )
        return [
            Line("", rank, values, _FAINT),
            *self._dots(others, rows[dotted], rank[dotted], values[dotted]),
        ]

    def _marked(self) -> str:
        is_cut = self.summary.attributes["n_clusters"] > MOST_MARKED
        return f" Only the centres of the {MOST_MARKED:,} largest clusters are marked." if is_cut else ""

    def decision_graph(self) -> Picture:
        graph = self.summary.graph
        rho, delta = graph.listed["rho"], np.maximum(graph.listed["delta"], graph.delta_bins.low)
        caption = "A centre is dense, and far from any denser point."
        if graph.unlisted is None:
            layers = self._dots("other points", graph.listed["row"], rho, delta)
        else:
            cells = Cells(graph.rho_bins.edges, graph.delta_bins.edges, graph.counts)
            layers = [cells, *self._dots("other candidates", graph.listed["row"], rho, delta)]
            caption += f" The shading counts all {self.summary.attributes['sites']:,} distinct points."
        return Picture(
            "Decision graph",
            caption + self._marked(),
            Axis("rho (density)", graph.rho_bins.log),
            Axis("delta (distance to a denser point)", graph.delta_bins.log),
            layers,
        )

    def map(self, plane: Plane) -> Picture:
        summary = self.summary
        at_centers, at_exemplars = np.split(plane.marks, [len(self._cluster_at)])
        is_few = len(at_centers) <= _MOST_LABELLED
        centers = self._centers(summary.clusters["row"], at_centers[:, 0], at_centers[:, 1], is_few)
        layers: list[Layer] = [
            Cloud(plane.sample, self.colors.places(summary.sample["label"], summary.sample["halo"]), PALETTE),
            # A few stand out best in white. Of many, the colour matters more, and they must not hide the map.
            replace(centers, colors="white") if is_few else replace(centers, size=0.75 * centers.size),
        ]
        if len(at_exemplars):
            size, notes = 0.8 * _marker_size(len(at_exemplars)), self._notes(summary.exemplar_rows)
            layers.append(Dots("exemplars", at_exemplars[:, 0], at_exemplars[:, 1], INK, size, notes, "x"))
        shown, sites = len(plane.sample), summary.attributes["sites"]
        caption = f"{'All' if shown == sites else f'A sample of {shown:,} of the'} {sites:,} distinct points"
        caption += f", placed by {plane.method}." if plane.method else "."
        caption += " Pale points are halo." * bool(summary.sample["halo"].any())
        caption += " Grey points are noise." * bool((summary.sample["label"] < 0).any())
        axes = Axis(plane.titles[0]), Axis(plane.titles[1])
        return Picture("Clusters", caption + self._marked(), *axes, layers, 0.1 < plane.aspect < 10)

    def gamma(self) -> Picture:
        graph = self.summary.graph
        top = take(graph.listed, slice(min(graph.ranked, 2 * len(self._cluster_at) + _RUNNERS_UP)))
        gamma = top["rho"] * top["delta"]
        return Picture(
            "Sorted gamma",
            f"The {len(gamma):,} largest values of rho times delta. A gap suggests a number of clusters.",
            Axis("rank", log=len(gamma) > 30),
            Axis("gamma", log=_is_skewed(gamma)),
            self._curve("other candidates", top["row"], gamma),
        )

    def prominence(self, peaks: Record) -> Picture:
        top = take(peaks, slice(min(2 * len(self._cluster_at), MOST_MARKED + 1000) + _RUNNERS_UP))
        rank, finite = np.arange(1, len(top["row"]) + 1), top["score"] < 1e300
        threshold = self.summary.attributes.get("prominence")
        ceiling = 1.2 * max(top["score"][finite].max(initial=0.0), threshold or 0.0) or 1.0
        score, ends = np.where(finite, top["score"], ceiling), np.array([1, max(rank[-1], 2)])
        lines: list[Layer] = [Line("no saddle", ends, np.full(2, ceiling), _FAINT)]
        if threshold is not None:
            lines.append(Line(f"threshold {threshold:.3g}", ends, np.full(2, threshold), INK, dashed=True))
        return Picture(
            "Prominence",
            "How far each peak rises above its saddle, in units of sampling noise. "
            "Peaks with no saddle to a denser one are drawn on the top line.",
            Axis("rank", log=len(rank) > 30),
            Axis("prominence", log=ceiling > 50 and _is_skewed(score) and threshold != 0),
            [*lines, *self._curve("merged peaks", top["row"], score)],
        )

    def merge_tree(self, peaks: Record) -> Picture:
        # The largest clusters first: the most prominent peaks may all be small islands.
        size = np.zeros(self.summary.attributes["n_clusters"])
        size[self.summary.clusters["label"]] = self.summary.clusters["size"]
        count = min(_MOST_BRANCHES, len(size) + 10)
        branches = arrange(peaks, np.argsort(-size[peaks["label"]] * peaks["kept"], kind="stable")[:count])
        shown = take(peaks, branches.peak)
        heights = np.concatenate([shown["rho"], shown["saddle_rho"][branches.joins >= 0]])
        log = _is_skewed(heights)
        foot = np.where(branches.joins >= 0, shown["saddle_rho"], heights.min() / 2 if log else 0.0)
        x = np.arange(len(foot), dtype=float)
        end, gap = np.where(branches.joins >= 0, branches.joins, x), np.full(len(x), np.nan)
        tree = Line("", _interleaved([x, x, end, gap]), _interleaved([shown["rho"], foot, foot, gap]))
        which = f"the {count} largest clusters" if len(size) >= count else "the clusters and their runners-up"
        return Picture(
            "Merge tree",
            f"The peaks of {which}. Each joins a denser one at the density of the saddle between them.",
            Axis("", ticks=False),
            Axis("rho (density)", log),
            [tree, *self._dots("merged peaks", shown["row"], x, shown["rho"], labelled=True)],
        )


def _marker_size(count: int) -> float:
    return float(np.clip(50 / max(count, 1) ** 0.4, 4, 10))


def _is_skewed(values: np.ndarray) -> bool:
    return bool(values.min() > 0 and values.max() > 30 * values.min())


def _interleaved(columns: Sequence[np.ndarray]) -> np.ndarray:
    return np.column_stack(columns).ravel()
