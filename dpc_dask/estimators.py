"""scikit-learn estimators over `cluster`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from dpc_dask import settings
from dpc_dask.api import cluster
from dpc_dask.errors import InputError
from dpc_dask.readers.memory import is_frame
from dpc_dask.result import Affinity, Result, is_lazy


class _Estimator(ClusterMixin, BaseEstimator):
    """Arrays with a value for each row come from `result_`, so they are lazy for Dask and Zarr input."""

    metric: str
    scale: str
    period: Sequence[float | None] | float | None
    kernel: str | None
    k: int | str | None
    dc: float | str | Mapping[str, float] | None
    compute: Mapping[str, Any] | None
    result_: Result

    def _fit(self, X: Any, sample_weight: Any, **sections: Any) -> Any:
        """Gives the points as they were clustered."""
        points, selection = self._checked(X, reset=True)
        if sample_weight is not None and not is_lazy(sample_weight):
            sample_weight = check_array(sample_weight, ensure_2d=False, input_name="sample_weight")
            if not sample_weight.any():
                raise InputError("Every sample weight is zero, which leaves nothing to cluster.")
        self.result_ = cluster(
            points,
            weight=sample_weight,
            input=selection,
            metric=self.metric,
            scale=self.scale,
            period=self.period,
            density=self._section("kernel", "k", "dc"),
            compute=self.compute,
            **sections,
        )
        return points

    def _section(self, *names: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names}

    def _checked(self, X: Any, reset: bool) -> tuple[Any, dict[str, Any]]:
        """The points, and the `input` section that takes all their columns."""
        if not is_lazy(X):  # the first stage looks for NaN, and names the row
            return validate_data(self, X, reset=reset, ensure_all_finite=False), {}
        if not is_frame(X):
            return validate_data(self, X, reset=reset, skip_check_array=True), {}
        from dask.dataframe.utils import make_meta

        validate_data(self, make_meta(X), reset=reset, skip_check_array=True)
        return X, {"columns": list(range(len(X.columns)))}

    def _set_centers(self, points: Any, rows: np.ndarray, kept_points: Callable[[], Any]) -> None:
        self.cluster_centers_indices_, self.n_clusters_ = rows, len(rows)
        if self.metric == "precomputed":
            self.__dict__.pop("cluster_centers_", None)
        elif isinstance(points, np.ndarray):
            self.cluster_centers_ = points[rows]
        else:  # the model has them, which spares a pass over the input
            self.cluster_centers_ = kept_points()

    def _predict(self, X: Any) -> Any:
        check_is_fitted(self)
        points, selection = self._checked(X, reset=False)
        return self.result_.predict(points, input=selection, compute=self.compute)

    @property
    def rho_(self) -> Any:
        return self.result_.rho

    @property
    def delta_(self) -> Any:
        return self.result_.delta

    @property
    def halo_(self) -> Any:
        return self.result_.halo

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        return tags


class DensityPeaks(_Estimator):
    """Exact density-peaks clustering of a NumPy, Dask or Zarr array or a data frame.

    Parameters
    ----------
    n_clusters : int, optional
        Exactly this many clusters. By default the count is found from the data.
    metric, scale, period
        The settings of those names.
    kernel, k, dc
        The `density` section. By default the kernel is `knn`, or `cutoff` if `dc` is given.
    center_rule, prominence, min_rho, min_delta, max_clusters, min_size
        The `centers` section.
    assign_rule, halo, noise_rho
        The `assign` section.
    compute : dict, optional
        The `compute` section, such as ``{"memory": "2GB"}``. It never changes a result.

    Attributes
    ----------
    labels_, rho_, delta_, halo_ : array of shape (n_samples,)
        Each row's cluster (-1 is noise), density, distance to a denser point, and place in the fringe.
    cluster_centers_indices_ : ndarray of shape (n_clusters_,)
    cluster_centers_ : ndarray of shape (n_clusters_, n_features_in_)
        Absent for precomputed distances.
    result_ : Result
        For pictures, tables and other centres.
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        metric: str = "euclidean",
        scale: str = "none",
        period: Sequence[float | None] | float | None = None,
        kernel: str | None = None,
        k: int | str | None = None,
        dc: float | str | Mapping[str, float] | None = None,
        center_rule: str | None = None,
        prominence: float | None = None,
        min_rho: float | None = None,
        min_delta: float | None = None,
        max_clusters: int | None = None,
        min_size: int = 1,
        assign_rule: str | None = None,
        halo: bool = True,
        noise_rho: float | None = None,
        compute: Mapping[str, Any] | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric, self.scale, self.period = metric, scale, period
        self.kernel, self.k, self.dc = kernel, k, dc
        self.center_rule, self.prominence = center_rule, prominence
        self.min_rho, self.min_delta = min_rho, min_delta
        self.max_clusters, self.min_size = max_clusters, min_size
        self.assign_rule, self.halo, self.noise_rho = assign_rule, halo, noise_rho
        self.compute = compute

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of X. A weight of 3 counts as three copies of the row; y is ignored."""
        centers = self._section(
            "n_clusters", "prominence", "min_rho", "min_delta", "max_clusters", "min_size"
        )
        points = self._fit(
            X,
            sample_weight,
            centers={"rule": self.center_rule, **centers},
            assign={"rule": self.assign_rule, **self._section("halo", "noise_rho")},
        )
        self._set_centers(points, self.result_.centers, lambda: self.result_.center_points)
        return self

    def predict(self, X: Any) -> Any:
        """The label of each row's nearest training point."""
        return self._predict(X).labels

    @property
    def labels_(self) -> Any:
        return self.result_.labels


class SparseAffinityPropagation(_Estimator):
    """Affinity propagation in which only the density peaks may be exemplars.

    Parameters
    ----------
    n_clusters : int, optional
        Exactly this many exemplars.
    preference : float, optional
        Minus the cost of an exemplar, in squared distance. By default from the density-peaks clusters.
    candidates, links, groups, damping, max_iter, convergence_iter
        The rest of the `affinity` section.
    metric, scale, period, kernel, k, dc, compute
        As for `DensityPeaks`.

    Attributes
    ----------
    labels_ : array of shape (n_samples,)
        Each row's exemplar, as an index into `cluster_centers_`.
    cluster_centers_indices_, cluster_centers_ : ndarray
        The exemplars' rows and coordinates.
    n_iter_ : int
    converged_ : bool
    rho_, delta_, halo_, result_
        Those of the density-peaks run.
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        preference: float | None = None,
        candidates: float | None = None,
        links: int | str | None = None,
        groups: bool | None = None,
        damping: float = 0.9,
        max_iter: int = 5000,
        convergence_iter: int = 50,
        metric: str = "euclidean",
        scale: str = "none",
        period: Sequence[float | None] | float | None = None,
        kernel: str | None = None,
        k: int | str | None = None,
        dc: float | str | Mapping[str, float] | None = None,
        compute: Mapping[str, Any] | None = None,
    ) -> None:
        self.n_clusters, self.preference = n_clusters, preference
        self.candidates, self.links, self.groups = candidates, links, groups
        self.damping, self.max_iter, self.convergence_iter = damping, max_iter, convergence_iter
        self.metric, self.scale, self.period = metric, scale, period
        self.kernel, self.k, self.dc = kernel, k, dc
        self.compute = compute

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find exemplars for the rows of X. A weight of 3 counts as three copies of the row; y is ignored."""
        points = self._fit(X, sample_weight, affinity=self._section(*settings.Affinity.model_fields))
        facts = self._affinity.attrs
        self.n_iter_, self.converged_ = facts["iterations"], facts["converged"]
        self._set_centers(points, self._affinity.exemplars, lambda: self._affinity.exemplar_points)
        return self

    def predict(self, X: Any) -> Any:
        """The index of each row's nearest exemplar."""
        return self._predict(X).affinity_labels

    @property
    def _affinity(self) -> Affinity:
        assert self.result_.affinity is not None
        return self.result_.affinity

    @property
    def labels_(self) -> Any:
        return self._affinity.labels
