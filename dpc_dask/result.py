"""A finished clustering, as Python sees it."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from dpc_dask.store.results import MemoryResult, StoredResult


class _Arrays:
    """The arrays of one group of a result."""

    def __init__(self, stored: StoredResult, lazy: bool, group: str = "") -> None:
        self._stored, self._lazy, self._group = stored, lazy, group

    @functools.cached_property
    def attrs(self) -> dict[str, Any]:
        return self._stored.attributes(self._group)

    def _path(self, name: str) -> str:
        return f"{self._group}/{name}" if self._group else name

    def _small(self, name: str) -> np.ndarray:
        return self._stored.array(self._path(name))[:]

    def _per_point(self, name: str) -> Any:
        array = self._stored.array(self._path(name))
        if not self._lazy:
            return array[:]
        import dask.array as da

        if isinstance(self._stored, MemoryResult):
            return da.from_array(array, chunks=self._stored.attributes()["chunk_rows"], name=False)
        return da.from_array(
            _Reader(array, self._stored), chunks=array.chunks, name=False, meta=np.empty(0, array.dtype)
        )


@dataclass(frozen=True)
class _Reader:
    """Keeps a temporary result on disk for as long as a Dask array reads from it."""

    array: Any
    owner: StoredResult

    shape = property(lambda self: self.array.shape)
    dtype = property(lambda self: self.array.dtype)
    ndim = 1

    def __getitem__(self, rows: Any) -> np.ndarray:
        return self.array[rows]


class Affinity(_Arrays):
    """The outcome of affinity propagation."""

    @functools.cached_property
    def labels(self) -> Any:
        """For each row, the index of its exemplar in `exemplars`."""
        return self._per_point("labels")

    @functools.cached_property
    def exemplars(self) -> np.ndarray:
        """The input row of each exemplar."""
        return self._small("exemplars")

    @property
    def converged(self) -> bool:
        return self.attrs["converged"]


class Result(_Arrays):
    """Arrays with a value for each row are in input order: NumPy for NumPy input, else lazy Dask arrays."""

    @functools.cached_property
    def labels(self) -> Any:
        """Each row's cluster; -1 is noise."""
        return self._per_point("labels")

    @functools.cached_property
    def rho(self) -> Any:
        """Each row's density."""
        return self._per_point("rho")

    @functools.cached_property
    def delta(self) -> Any:
        """Each row's distance to its parent."""
        return self._per_point("delta")

    @functools.cached_property
    def parent(self) -> Any:
        """The row of the nearest denser point; -1 for the densest."""
        return self._per_point("parent")

    @functools.cached_property
    def halo(self) -> Any:
        """Whether each row lies in its cluster's fringe."""
        return self._per_point("halo")

    @functools.cached_property
    def id(self) -> Any:
        """Each row's id, or None if `input.id` was not given."""
        return self._per_point("id") if "id" in self._stored else None

    @functools.cached_property
    def cluster(self) -> np.ndarray:
        """The label of each cluster."""
        return self._small("cluster")

    @functools.cached_property
    def centers(self) -> np.ndarray:
        """The row of each cluster's centre."""
        return self._small("centers")

    @functools.cached_property
    def size(self) -> np.ndarray:
        """The number of rows in each cluster."""
        return self._small("size")

    @functools.cached_property
    def halo_size(self) -> np.ndarray:
        """The number of rows in each cluster's halo."""
        return self._small("halo_size")

    @functools.cached_property
    def merge_tree(self) -> dict[str, np.ndarray] | None:
        """Under the saddle rule, the most prominent peaks, and the place of the peak that each `joins`."""
        if "merge_tree/row" not in self._stored:
            return None
        names = "row", "rho", "saddle_rho", "prominence", "joins", "mass"
        return {name: self._small(f"merge_tree/{name}") for name in names}

    @property
    def n_clusters(self) -> int:
        return self.attrs["n_clusters"]

    @functools.cached_property
    def affinity(self) -> Affinity | None:
        return Affinity(self._stored, self._lazy, "affinity") if "affinity/labels" in self._stored else None

    def __repr__(self) -> str:
        return f"<dpc_dask.Result: {self.attrs['rows']:,} rows in {self.n_clusters:,} clusters>"
