"""The metrics. Most are a map of the rows into a space whose kernels they then share."""

import numpy as np

from dpc_dask.errors import InputError
from dpc_dask.kernels import spaces
from dpc_dask.kernels.rows import project
from dpc_dask.stages.geometry import Mapping, Metric, Statistics
from dpc_dask.store.records import Record

_NULL_DIRECTION = 1e-12  # of the largest eigenvalue of the correlation matrix


def _fit_whitening(statistics: Statistics) -> Record:
    mean, covariance = statistics.mean_and_covariance()
    varies = (statistics.high > statistics.low) & (covariance.diagonal() > 0)
    if not varies.any():
        return {"mean": mean, "whitening": np.zeros((len(mean), 1))}
    # Correlations, so that a column in small units is not taken for a null direction.
    inverse_spread = np.where(varies, 1 / np.sqrt(np.where(varies, covariance.diagonal(), 1.0)), 0.0)
    variances, directions = np.linalg.eigh(covariance * np.outer(inverse_spread, inverse_spread))
    kept = variances > _NULL_DIRECTION * variances[-1]
    whitening = inverse_spread[:, None] * directions[:, kept] / np.sqrt(variances[kept])
    return {"mean": mean, "whitening": np.ascontiguousarray(whitening)}


def _whiten(points: np.ndarray, fitted: Record) -> np.ndarray:
    return project(points - fitted["mean"], fitted["whitening"])


def _colour(points: np.ndarray, fitted: Record) -> np.ndarray:
    return points @ np.linalg.pinv(fitted["whitening"]) + fitted["mean"]


def _to_unit_length(points: np.ndarray, fitted: Record) -> np.ndarray:
    points = points / np.abs(points).max(axis=1, keepdims=True)  # so that no square underflows
    return points / np.sqrt((points * points).sum(axis=1, keepdims=True))


def _check_degrees(low: np.ndarray, high: np.ndarray) -> None:
    if len(low) != 2:
        raise InputError(
            f"metric: haversine reads two columns, [latitude, longitude]; the input has {len(low)}. "
            "Name them in input.columns."
        )
    latitude, longitude = np.where(-low > high, low, high)
    if abs(latitude) > 90:
        raise InputError(
            f"metric: haversine found the latitude {latitude:g}, outside -90 to 90. Are the columns swapped? "
            "input.columns must be [latitude, longitude], in degrees."
        )
    if abs(longitude) > 360:
        raise InputError(f"metric: haversine found the longitude {longitude:g}, outside -360 to 360 degrees.")


def _to_globe(points: np.ndarray, fitted: Record) -> np.ndarray:
    latitude, longitude = points[:, 0], points[:, 1]
    # One place has one position, whichever way its longitude is written.
    longitude = np.radians(longitude - 360 * np.floor(longitude / 360 + 0.5))
    ring = np.where(np.abs(latitude) == 90, 0.0, np.cos(np.radians(latitude)))
    return np.column_stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(np.radians(latitude))])


def _from_globe(points: np.ndarray, fitted: Record) -> np.ndarray:
    x, y, z = points.T
    return np.degrees(np.column_stack([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)]))


METRICS = {
    "euclidean": Metric(spaces.Euclidean, takes=frozenset({"scale", "period"}), has_means=True),
    "mahalanobis": Metric(spaces.Euclidean, Mapping(_fit_whitening, _whiten, _colour), has_means=True),
    "cosine": Metric(
        spaces.Cosine,
        Mapping(forward=_to_unit_length),
        takes=frozenset({"scale"}),
        no_image="is all zeros, so it has no direction for the cosine metric",
        drawn_as="their directions",
    ),
    "haversine": Metric(
        spaces.Globe, Mapping(forward=_to_globe, backward=_from_globe), check=_check_degrees, extra_columns=1
    ),
    "manhattan": Metric(spaces.Manhattan, takes=frozenset({"scale", "period"})),
    "precomputed": Metric(spaces.Tile),
}
