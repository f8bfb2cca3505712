"""Where sites lie on the map: at their own coordinates, or in an embedding in two dimensions."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from dpc_dask.errors import InputError
from dpc_dask.kernels import tree as trees
from dpc_dask.pipeline.inputs import open_input
from dpc_dask.pipeline.model import Model
from dpc_dask.report.sample import MOST_VALUES
from dpc_dask.runtime.run import Run
from dpc_dask.stages.geometry import Geometry
from dpc_dask.store.records import Record

_MOST_LANDMARKS = 500


@dataclass(frozen=True)
class Plane:
    titles: tuple[str, str]
    same_units: bool  # whether both axes should have the same scale
    method: str  # for the caption; empty for the input's own coordinates
    sample: np.ndarray  # (sites, 2)
    marks: np.ndarray

    @property
    def aspect(self) -> float:
        """Width over height; NaN unless both axes have the same units and some extent."""
        width, height = np.ptp(self.sample, axis=0)
        return width / height if self.same_units and height else np.nan


def lay_out(
    run: Run, model: Model, attributes: dict[str, Any], sample: Record, marks: np.ndarray
) -> Plane | None:
    """Positions for the sample and for the sites `marks`. None if the precomputed distances are gone."""
    blocks, config, restore = model.blocks, model.config, model.blocks.geometry.restore
    names = [f"column {name}" if name.isdigit() else name for name in attributes["columns"]]

    def positions(place: Callable[[np.ndarray], np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        parts = np.array_split(marks, 1 + len(marks) * blocks.columns // MOST_VALUES)
        return place(sample["points"]), np.concatenate([place(blocks.gather_points(part)) for part in parts])

    if config.metric == "precomputed":
        geometry = _geometry_with_matrix(run, model, attributes["input_key"])
        if geometry is None:
            return None
        place = _scaling(geometry, sample["points"][:_MOST_LANDMARKS])
        return Plane(("MDS 1", "MDS 2"), True, "classical scaling of the distances", *positions(place))
    if config.metric == "haversine":
        return Plane((names[1], names[0]), True, "", *positions(lambda points: restore(points)[:, ::-1]))
    if len(names) == 2:
        same_units = not blocks.geometry.fitted
        return Plane((names[0], names[1]), same_units, blocks.geometry.metric.drawn_as, *positions(restore))
    if len(names) == 1:
        x, mark_x = positions(restore)
        mark_rho = blocks.gather(model.density.rho, marks)
        return Plane(
            (names[0], "rho"),
            False,
            "",
            np.column_stack([x, sample["rho"]]),
            np.column_stack([mark_x, mark_rho]),
        )
    place, shares = _principal_plane(sample["points"])
    titles = f"PC 1 ({shares[0]:.0%} of the variance)", f"PC 2 ({shares[1]:.0%})"
    return Plane(
        titles, True, f"the first two principal components of {len(names):,} columns", *positions(place)
    )


def _principal_plane(points: np.ndarray) -> tuple[Callable[[np.ndarray], np.ndarray], np.ndarray]:
    mean = points.mean(axis=0)
    _, spreads, axes = np.linalg.svd(points - mean, full_matrices=False)
    missing = (0, max(2 - len(spreads), 0))  # a single site spans no plane
    axes, variances = np.pad(axes[:2], (missing, (0, 0))), np.pad(spreads, missing) ** 2
    return lambda others: (others - mean) @ axes.T, variances[:2] / (variances.sum() or 1.0)


def _geometry_with_matrix(run: Run, model: Model, input_key: str) -> Geometry | None:
    """A result does not keep its matrix, so this opens the input again, if it is unchanged."""
    with contextlib.suppress(InputError):
        opened = open_input(model.config)
        if opened.key == input_key:
            # A matrix can be read as it is, but a list of pairs has to be sorted first.
            return (opened if opened.pairs is None else opened.prepare(run)).geometry
    return None


def _scaling(geometry: Geometry, landmarks: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Classical scaling of the landmarks. Other sites are placed by their distances to those."""
    tree, order = trees.build(landmarks)

    def squared_distances(points: np.ndarray) -> np.ndarray:
        return geometry.space_between(trees.pack(points), tree)[0][:, : len(points)].T ** 2

    squared = squared_distances(landmarks[order])
    mean = squared.mean(axis=0)
    variances, vectors = np.linalg.eigh((mean + mean[:, None] - squared - mean.mean()) / 2)
    axes = np.zeros((len(landmarks), 2))
    for axis, (variance, vector) in enumerate(zip(variances[:-3:-1], vectors.T[:-3:-1], strict=True)):
        if variance > 1e-12 * variances[-1]:
            axes[:, axis] = vector / np.sqrt(variance)
    return lambda points: (mean - squared_distances(points)) @ axes / 2
