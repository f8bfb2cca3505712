"""Whether a job is quadratic, and how long it may then take. Judged from a small sample of the input."""

from dataclasses import dataclass

import numpy as np

from dpc_dask.kernels.rows import hashes
from dpc_dask.kernels.spaces import sums_squares
from dpc_dask.methods.kernels import KERNELS, default_k
from dpc_dask.pipeline.inputs import Input
from dpc_dask.readers import Source
from dpc_dask.settings import Config
from dpc_dask.stages.geometry import Geometry, Mapping, Statistics

_FEW_COLUMNS = 3  # up to here, trees and the Gaussian's cells make every job about linear
_SAMPLE_ROWS, _SAMPLE_VALUES, _SAMPLED_PARTS = 600, 200_000, 3
_LEAST_PAIRS_OF_A_ROW = 5_000
_ROW_SECONDS = 1e-5  # of one core, for all else that a row of many columns costs
_LEAST_SECONDS = 5.0  # of one core; shorter jobs need no warning
# A search measures the sites within about this multiple of its radius, since it takes whole leaves.
_OVERREACH = 2.25
# Nanoseconds of one core for each pair that is measured, in all stages together: (each, each column).
_SCREENED, _UNSCREENED, _LOOKED_UP = (0.7, 0.035), (1.0, 0.35), (40.0, 0.0)


@dataclass(frozen=True)
class Quadratic:
    cause: str
    seconds: float

    def __str__(self) -> str:
        return f"This job is quadratic: {self.cause}. Expect roughly {_duration(self.seconds)}."


def _duration(seconds: float) -> str:
    for unit, size in ("days", 86_400), ("hours", 3_600), ("minutes", 60):
        if seconds >= 2 * size:
            return f"{float(f'{seconds / size:.2g}'):,.0f} {unit}"
    return f"{max(seconds, 2):.0f} seconds" if seconds >= 1 else "a second"


def quadratic_work(config: Config, opened: Input, workers: int) -> Quadratic | None:
    rows, columns = opened.source.rows, len(opened.source.columns)
    kernel = KERNELS[str(config.density.kernel)]

    def seconds(share: float, cost: tuple[float, float]) -> float:
        return share * rows**2 * (cost[0] + cost[1] * columns) * 1e-9

    if config.metric == "precomputed":
        return Quadratic("every stage reads all the precomputed distances", seconds(1, _LOOKED_UP) / workers)
    cost = kernel.pair_cost or (_SCREENED if sums_squares(opened.geometry.space(columns)) else _UNSCREENED)
    if columns <= _FEW_COLUMNS or seconds(1, cost) < _LEAST_SECONDS:
        return None
    share = _share_of_pairs(config, opened.source, opened.geometry)
    if share * rows < _LEAST_PAIRS_OF_A_ROW or seconds(share, cost) < _LEAST_SECONDS:
        return None
    if kernel.takes == "k":
        cause = f"the points spread in too many of their {columns:,} columns for trees to help much"
    else:
        cause = f"the {config.density.kernel} kernel reaches far, in {columns:,} columns"
    return Quadratic(
        f"{cause}, so about {share:.1%} of all pairs are measured",
        (seconds(share, cost) + rows * _ROW_SECONDS) / workers,
    )


def _share_of_pairs(config: Config, source: Source, geometry: Geometry) -> float:
    points = _sample(source, geometry)
    if len(points) < 50:  # such as a Dask collection, which is not computed for this
        return min(2.0 ** len(source.columns) * 100 / source.rows, 1.0)
    squares = (points * points).sum(axis=1)
    distances = np.sqrt(np.maximum(squares[:, None] + squares - 2 * points @ points.T, 1e-300))
    np.fill_diagonal(distances, np.inf)
    distances = np.sort(distances, axis=1)[:, :-1]
    # How distance grows with rank tells how near the neighbours are among all the rows.
    dimension = np.log(4) / max(np.log(distances[:, 7] / distances[:, 1]).mean(), 1e-3)
    neighbours, radius = _reach(config, geometry, source.rows, distances)
    if radius is None:
        rank = neighbours * len(points) / source.rows
        nearest = int(np.clip(rank, 2, len(points) - 1))
        radius = distances[:, nearest - 1, None] * (rank / nearest) ** (1 / dimension)
    reach = radius * KERNELS[str(config.density.kernel)].reach
    # The way to the nearest neighbours is searched in any case, and more widely in more dimensions.
    spacing = distances[:, 1, None] * (16 * len(points) / source.rows) ** (1 / dimension)
    return float((distances <= reach + (_OVERREACH - 1) * spacing).mean())


def _reach(
    config: Config, geometry: Geometry, rows: int, distances: np.ndarray
) -> tuple[float, float | None]:
    """The kernel's neighbour count, or else its radius among the sample's `distances`."""
    dc, k = config.density.dc, config.density.k
    if KERNELS[str(config.density.kernel)].takes == "k":
        return k if isinstance(k, int) else default_k(rows), None
    if isinstance(dc, float):
        in_own_units = geometry.scale == geometry.metric.mapping == Mapping()
        return (0, dc) if in_own_units else (0.02 * rows, None)
    [(rule, number)] = dc.items() if isinstance(dc, dict) else [(dc, 0.0)]
    if rule in ("diameter", "mean"):
        return 0, number * float(distances.max() if rule == "diameter" else distances.mean())
    counts = {"percent": number / 100 * rows, "neighbors": number, None: min(0.02 * rows, 1000)}
    return counts.get(rule, 0.02 * rows), None


def _sample(source: Source, geometry: Geometry) -> np.ndarray:
    """Distinct rows from the heads of a few parts, near the origin, and as the metric sees them."""
    count, columns = len(source.parts), len(source.columns)
    parts = [
        source.parts[at] for at in sorted({count * at // _SAMPLED_PARTS for at in range(_SAMPLED_PARTS)})
    ]
    each = max(min(_SAMPLE_ROWS, _SAMPLE_VALUES // columns), 100) // len(parts)
    heads = [np.empty((0, columns))]
    for part in parts:
        if not hasattr(part, "__dask_graph__") and (batch := next(part(), None)) is not None:
            heads.append(batch.points[:: max(len(batch.points) // each, 1)][:each].copy())
    points = np.concatenate(heads)
    points = points[(np.abs(points) < 1e100).all(axis=1)]
    if len(points) < 2:
        return points
    mean = points.mean(axis=0)
    moments = (lambda: (mean, points.var(axis=0))), (lambda: (mean, np.cov(points.T)))
    statistics = Statistics(points.min(axis=0), points.max(axis=0), *moments)
    points = geometry.fitted_to(statistics).transform(points)
    points = points[np.isfinite(points).all(axis=1)]
    points = points[np.unique(hashes(points), return_index=True)[1]]
    return points - points[:1]
