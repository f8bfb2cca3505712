"""From input coordinates to the space in which sites are searched, and back."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dpc_dask.kernels import spaces
from dpc_dask.kernels.lanes import WIDTH
from dpc_dask.kernels.tree import Tree, unpack
from dpc_dask.stages.distances import Distances
from dpc_dask.store.records import Record


@dataclass(frozen=True)
class Statistics:
    """What is known of the valid rows. Moments take a pass over them, so they are asked for."""

    low: np.ndarray
    high: np.ndarray
    mean_and_variance: Callable[[], tuple[np.ndarray, np.ndarray]]
    mean_and_covariance: Callable[[], tuple[np.ndarray, np.ndarray]]


def nothing_to_fit(statistics: Statistics) -> Record:
    return {}


def unchanged(points: np.ndarray, fitted: Record) -> np.ndarray:
    return points


@dataclass(frozen=True)
class Mapping:
    """A map of each row by itself, with parameters fitted to all rows. NaN marks a row with no image."""

    fit: Callable[[Statistics], Record] = nothing_to_fit
    forward: Callable[[np.ndarray, Record], np.ndarray] = unchanged
    backward: Callable[[np.ndarray, Record], np.ndarray] = unchanged


@dataclass(frozen=True)
class Metric:
    space: Any  # a class of `kernels.spaces`
    mapping: Mapping = Mapping()  # into that space
    takes: frozenset[str] = frozenset()  # of the settings `scale` and `period`
    has_means: bool = False  # whether the mean of sites minimises their squared distances, if not periodic
    check: Callable[[np.ndarray, np.ndarray], None] | None = None  # raises on the columns' low and high
    no_image: str = "has no position under this metric"
    extra_columns: int = 0  # that the mapping adds
    drawn_as: str = ""  # what a map of the sites shows, if the mapping loses something


@dataclass(frozen=True)
class Geometry:
    scale: Mapping
    metric: Metric
    period: tuple[float | None, ...] | None
    fitted: Record  # the parameters of both mappings
    matrix: Distances | None = None  # precomputed distances; a site's one coordinate is then its row

    def periods(self, columns: int) -> np.ndarray | None:
        if self.period is None:
            return None
        return np.broadcast_to([size or np.inf for size in self.period], columns).astype(np.float64)

    def fitted_to(self, statistics: Statistics) -> "Geometry":
        return replace(self, fitted={**self.scale.fit(statistics), **self.metric.mapping.fit(statistics)})

    def transform(self, points: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):  # invalid rows are judged afterwards
            points = self.metric.mapping.forward(self.scale.forward(points, self.fitted), self.fitted)
            if (periods := self.periods(points.shape[1])) is not None:
                wrapped = np.mod(points, periods)
                points = np.where(np.isinf(periods), points, np.where(wrapped == periods, 0.0, wrapped))
        return np.require(points, np.float64, ["C", "W"])

    def restore(self, points: np.ndarray) -> np.ndarray:
        """Input coordinates for sites, up to rounding and to what the metric ignores, such as length."""
        return self.scale.backward(self.metric.mapping.backward(points, self.fitted), self.fitted)

    def space(self, columns: int) -> spaces.Space:
        """The space, for bounds on boxes and for units."""
        if self.metric.space is spaces.Tile:
            return spaces.Tile(np.empty((0, 0)))
        return self.metric.space(self.periods(columns))

    def space_between(self, queries: np.ndarray, tree: Tree) -> spaces.Space:
        """The space, for measuring from packed queries to a tree's sites."""
        if self.metric.space is not spaces.Tile:
            return self.space(queries.shape[1])
        if self.matrix is None:
            raise ValueError("This needs the precomputed distances, which a result does not keep.")
        sites = unpack(tree.points, np.arange(tree.sites))[:, 0].astype(np.int64)
        return spaces.Tile(self.matrix.look_up(sites, queries.reshape(len(queries) * WIDTH).astype(np.int64)))
