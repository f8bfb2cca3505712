"""A finished clustering, as Python sees it."""

import functools
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from dpc_dask.afterwards import afterwards_for, summarised
from dpc_dask.config import load_config
from dpc_dask.errors import InputError
from dpc_dask.pipeline.inputs import InMemory
from dpc_dask.pipeline.job import recluster
from dpc_dask.pipeline.model import Model, open_model
from dpc_dask.pipeline.predict import predict
from dpc_dask.pipeline.previous import check_previous
from dpc_dask.pipeline.workspace import open_workspace
from dpc_dask.readers.memory import library_of
from dpc_dask.runtime.engine import open_engine
from dpc_dask.runtime.progress import Progress
from dpc_dask.runtime.run import Run
from dpc_dask.settings import Compute, Config
from dpc_dask.store.pickling import freeze, thaw
from dpc_dask.store.results import MemoryResult, StoredResult

if TYPE_CHECKING:
    import pandas
    import xarray

    from dpc_dask.report.summary import Summary

PictureName = Literal["decision_graph", "map", "gamma", "prominence", "merge_tree"]
_Section = Mapping[str, Any] | None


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

    @functools.cached_property
    def exemplar_points(self) -> np.ndarray | None:
        """The exemplars' coordinates; see `Result.center_points`."""
        model = open_model(self._stored)
        assert model.affinity is not None
        return _coordinates(model, model.affinity.summary["exemplar_site"])

    @property
    def converged(self) -> bool:
        return self.attrs["converged"]


class Prediction(_Arrays):
    """Arrays in the order of the new rows: NumPy for NumPy input, else lazy Dask arrays."""

    @functools.cached_property
    def labels(self) -> Any:
        """Each row's cluster; -1 if the row is invalid, or nearest to noise."""
        return self._per_point("labels")

    @functools.cached_property
    def affinity_labels(self) -> Any:
        """The index of each row's nearest exemplar, or None if the result has no exemplars."""
        return self._per_point("affinity/labels") if "affinity/labels" in self._stored else None

    @functools.cached_property
    def id(self) -> Any:
        """Each row's id, or None if the rows have none."""
        return self._per_point("id") if "id" in self._stored else None

    def __repr__(self) -> str:
        return f"<dpc_dask.Prediction: {self.attrs['rows']:,} rows>"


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

    @functools.cached_property
    def lineage(self) -> dict[str, np.ndarray] | None:
        """With `output.previous`, how the clusters descend from that result's."""
        if "lineage/event" not in self._stored:
            return None
        names = "cluster", "previous", "event", "share_of_cluster", "share_of_previous"
        return {name: self._small(f"lineage/{name}") for name in names}

    @functools.cached_property
    def center_points(self) -> np.ndarray | None:
        """The centres' coordinates, up to rounding and to what the metric ignores. None for precomputed."""
        model = open_model(self._stored)
        return _coordinates(model, model.centers.column("site"))

    @property
    def n_clusters(self) -> int:
        return self.attrs["n_clusters"]

    @property
    def scores(self) -> dict[str, float]:
        """The silhouette of a sample and, given reference labels, the agreement with them."""
        return self.attrs["scores"]

    @functools.cached_property
    def affinity(self) -> Affinity | None:
        return Affinity(self._stored, self._lazy, "affinity") if "affinity/labels" in self._stored else None

    def predict(
        self,
        points: Any,
        output: str | os.PathLike[str] | None = None,
        *,
        id: Any = None,
        input: _Section = None,
        compute: _Section = None,
        progress: Progress | None = None,
    ) -> Prediction:
        """Give each new point the label of its nearest point in this result, under its scale and metric.

        `points` is a path, or anything that `cluster` takes. The result's `input` settings apply where they
        fit, and `input` overrides them. With `output`, the prediction is stored there as a Zarr group.
        """
        is_path = isinstance(points, str | os.PathLike)
        selection = {**(input or {}), "path": points if is_path else None}
        config = load_config({"input": selection, "output": {"path": output}, "compute": compute})
        if unused := config.input.given() & {"weight", "truth"}:
            raise InputError(f"input.{min(unused)} does not apply to a prediction. Leave it out.")
        if is_path and id is not None:
            raise InputError("`id` is for points in memory. Name the column of a stored table in input.id.")
        data = config.input if is_path else InMemory(points, {"id": id}, config.input)
        prediction = predict(self._stored, data, config.output.path, config.compute, progress)
        return Prediction(prediction, lazy=is_path or is_lazy(points))

    def recluster(
        self,
        centers: _Section = None,
        *,
        assign: _Section = None,
        affinity: _Section = None,
        output: _Section = None,
        compute: _Section = None,
    ) -> "Result":
        """A new result from the same rho and delta. Each section that is given replaces this result's.

        It needs no input, and is stored only if `output` has a path.
        """
        old = self.attrs["config"]
        given = {"centers": centers, "assign": assign, "affinity": affinity}
        config = load_config(
            old
            | {name: section for name, section in given.items() if section is not None}
            | {"input": old["input"] | {"path": None}, "output": output}
            | {"compute": self._compute() if compute is None else compute}
        )
        config = config.model_copy(update={"input": Config.model_validate(old).input})

        def job() -> StoredResult:
            check_previous(config, self.attrs["columns"])
            return recluster(self._stored, config, afterwards_for(config))

        return Result(summarised(config, job), self._lazy)

    @property
    def _is_precomputed(self) -> bool:
        """Then the distances may have to be read again, and sorted in a local scratch folder."""
        return self.attrs["config"]["metric"] == "precomputed"

    def _compute(self) -> Compute:
        """The run's own scheduler may be gone, but its memory budget still holds."""
        scheduler = "threads" if isinstance(self._stored, MemoryResult) or self._is_precomputed else None
        return Compute(scheduler=scheduler, memory=self.attrs["config"]["compute"]["memory"])

    def _point_names(self) -> list[str]:
        names = "id", "labels", "halo", "rho", "delta", "parent", "affinity/labels"
        return [name for name in names if name in self._stored]

    def to_dataframe(self) -> "pandas.DataFrame":
        """A line for each row, in memory. For a result that does not fit, see `to_xarray`."""
        import pandas

        columns = {name.replace("/", "_"): self._small(name) for name in self._point_names()}
        return pandas.DataFrame(columns).rename_axis("row")

    def cluster_table(self) -> "pandas.DataFrame":
        """A line for each cluster."""
        import pandas

        names = [name for name in ("centers", "size", "halo_size", "prominence") if name in self._stored]
        columns = {name: self._small(name) for name in names}
        return pandas.DataFrame(columns, index=pandas.Index(self.cluster, name="cluster"))

    def to_xarray(self) -> "xarray.Dataset":
        """The arrays along the dimensions `point` and `cluster`. Those that are lazy here stay lazy."""
        import xarray

        points = {name.replace("/", "_"): ("point", self._per_point(name)) for name in self._point_names()}
        facts = {name: self.attrs[name] for name in ("version", "dc", "k") if name in self.attrs}
        return xarray.Dataset(points, attrs=facts | self.scores).assign(self.cluster_table().to_xarray())

    @functools.cached_property
    def _summary(self) -> "Summary":
        from dpc_dask.report.summary import summarise

        with (
            open_engine(self._compute()) as engine,
            open_workspace(Config(), not self._is_precomputed) as workspace,
        ):
            return summarise(Run(workspace.store, engine), self._stored)

    def plot(self, picture: PictureName = "decision_graph", ax: Any = None) -> Any:
        """Draw one of the report's pictures on matplotlib axes, by default new ones, and give those."""
        from dpc_dask.report.figures import draw
        from dpc_dask.report.pictures import Pictures

        return draw(Pictures(self._summary).named(picture), ax)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write all the pictures and tables as one HTML file that needs no network."""
        from dpc_dask.report.page import write_page

        if not os.fspath(path).lower().endswith((".html", ".htm")):
            raise InputError(f"A report is an HTML file, so its name should end in .html; got {path}.")
        write_page(self._summary, os.path.expanduser(path))

    def __reduce__(self) -> tuple[Any, ...]:
        is_temporary = self.attrs["config"]["output"]["path"] is None
        return _unpickle, (freeze(self._stored, is_temporary), self._lazy)

    def __repr__(self) -> str:
        return f"<dpc_dask.Result: {self.attrs['rows']:,} rows in {self.n_clusters:,} clusters>"

    def _repr_html_(self) -> str:
        from dpc_dask.report.page import render_view

        return render_view(self._stored)


def is_lazy(points: Any) -> bool:
    """Whether the points may be larger than memory, so that arrays about them should be lazy too."""
    return library_of(points) in ("dask", "zarr")


def _coordinates(model: Model, sites: np.ndarray) -> np.ndarray | None:
    if model.config.metric == "precomputed":
        return None
    return model.blocks.geometry.restore(model.blocks.gather_points(sites))


def _unpickle(frozen: Any, lazy: bool) -> Result:
    return Result(thaw(frozen), lazy)
