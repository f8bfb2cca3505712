"""The config's sections, as frozen records. `config` reads them and checks how they fit together."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

SMALLEST_MEMORY = 400_000_000
LARGEST_K = 10_000
MOST_CLUSTERS = 1_000_000
MOST_BLOCK_ROWS = 100_000_000


def _plain_number(value: Any) -> Any:
    if isinstance(value, bool | np.bool_):
        raise ValueError("should be a number, not true or false")
    return value.item() if isinstance(value, np.generic) else value


def _listed(value: Any) -> Any:
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    return [value] if isinstance(value, str | int | float) else value


def _text(value: Any) -> Any:
    return value.__fspath__() if hasattr(value, "__fspath__") else value


def _name(value: Any) -> Any:
    return str(value) if type(value) is int else value


def _word(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _byte_count(value: Any) -> Any:
    from dask.utils import parse_bytes

    size = parse_bytes(value) if isinstance(value, str) else value
    if isinstance(size, int | float) and size < SMALLEST_MEMORY:
        raise ValueError("should be at least 400MB, with its unit, such as 2GB")
    return size


Number = Annotated[float, BeforeValidator(_plain_number), Field(allow_inf_nan=False)]
Whole = Annotated[int, BeforeValidator(_plain_number)]
Positive = Annotated[Number, Field(gt=0)]
Count = Annotated[Whole, Field(ge=1)]
ClusterCount = Annotated[Count, Field(le=MOST_CLUSTERS)]
Location = Annotated[str, BeforeValidator(_text), Field(min_length=1)]
Name = Annotated[str, BeforeValidator(_name)]
Word = Annotated[str, BeforeValidator(_word)]
_Lowered = BeforeValidator(_word)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    def given(self) -> set[str]:
        """The settings that differ from their defaults."""
        return {
            name for name, field in type(self).model_fields.items() if getattr(self, name) != field.default
        }


def _setting(description: str, default: Any = None) -> Any:
    return Field(default, description=description)


class Input(Section):
    """What to read."""

    path: Location | None = _setting("Zarr, .npy, Parquet, CSV or text, or HDF5; also a folder, glob or URL.")
    array: Name | None = _setting("The array inside a Zarr group or an HDF5 file.")
    columns: Annotated[tuple[Whole | str, ...], BeforeValidator(_listed)] | None = _setting(
        "The coordinates: table columns or 1-D arrays, by name or by position from 0."
    )
    id: Name | None = _setting("A column of integers or text that is carried to the output.")
    weight: Name | None = _setting("A column of weights. A weight of 3 counts as three copies of the row.")
    truth: Name | None = _setting("A column of reference labels, for scores. Rows labelled -1 are left out.")
    missing_chunks: Annotated[Literal["error", "fill"], _Lowered] = _setting(
        "Whether absent Zarr chunks are a broken copy or stand for the fill value.", "error"
    )
    invalid: Annotated[Literal["error", "skip"], _Lowered] = _setting(
        "Whether rows with NaN or inf stop the run, or keep their place with label -1.", "error"
    )


class Output(Section):
    """What to write."""

    path: Location | None = _setting("The result, a Zarr group.")
    table: Location | None = _setting("A .parquet or .csv table with one line for each input row.")
    clusters: Location | None = _setting(
        "A .parquet or .csv table with one line for each cluster. By default it goes beside `table`."
    )
    matlab: Location | None = _setting(
        "A folder for the DECISION_GRAPH and CLUSTER_ASSIGNATION files of the paper's script."
    )
    report: Location | None = _setting("An offline HTML report.")
    summary: Location | None = _setting("A JSON file that tells a scheduler how the run ended.")
    previous: Location | None = _setting("An earlier result whose cluster numbers to keep. May equal `path`.")


class Density(Section):
    """How density is measured."""

    kernel: Word | None = _setting("By default `knn`, or `cutoff` if `dc` is given.")
    k: Annotated[Count, Field(le=LARGEST_K)] | Annotated[Literal["adaptive"], _Lowered] | None = _setting(
        "The number of neighbours; `snn` also takes `adaptive`. By default it follows the row count."
    )
    dc: Annotated[Positive | Word | dict[Word, Positive], Field(union_mode="left_to_right")] | None = (
        _setting("The cutoff distance in the metric's units, or a rule such as `{percent: 2}` or `entropy`.")
    )


class Centers(Section):
    """How the cluster centres are chosen."""

    rule: Word | None = _setting("By default `saddle`, or the one rule that takes the settings given.")
    n_clusters: ClusterCount | None = _setting("Exactly this many clusters.")
    prominence: Annotated[Number, Field(ge=0)] | None = _setting(
        "Keep the peaks that rise this many noise units above their saddle."
    )
    min_rho: Number | None = _setting("Centres have a greater rho than this.")
    min_delta: Number | None = _setting("Centres have a greater delta than this.")
    rows: Annotated[tuple[Annotated[Whole, Field(ge=0)], ...], BeforeValidator(_listed)] | None = _setting(
        "The centres' input rows, from 0."
    )
    max_clusters: Annotated[ClusterCount, Field(ge=2)] | None = _setting(
        "The largest count that an automatic gamma rule considers. By default 20 to 200, by the row count."
    )
    min_size: Count = _setting("Clusters with fewer rows, or less weight, join a neighbour.", 1)


class Assign(Section):
    """How points get their labels."""

    rule: Word | None = _setting("By default `parent`, or the rule that belongs to the kernel.")
    halo: bool = _setting("Whether to mark the fringe of each cluster.", True)
    noise_rho: Number | None = _setting("Points with a lower rho get label -1.")


class Affinity(Section):
    """Affinity propagation among the density peaks. It runs when this section is present."""

    n_clusters: ClusterCount | None = _setting("Exactly this many exemplars.")
    preference: Number | None = _setting(
        "Minus the cost of an exemplar, in squared distance. By default it follows from the clusters."
    )
    candidates: Count | Annotated[Number, Field(gt=0, le=1)] | None = _setting(
        "The points that may be exemplars: a count, or a fraction with a decimal point (1.0 is all)."
    )
    links: Count | Annotated[Literal["all"], _Lowered] | None = _setting(
        "The nearest candidates that each point is linked to, or `all`."
    )
    groups: bool | None = _setting(
        "Whether messages pass between weighted groups instead of points. By default, for large inputs."
    )
    damping: Annotated[Number, Field(ge=0.5, lt=1)] = _setting(
        "The share of each old message that stays.", 0.9
    )
    max_iter: Count = _setting("The most iterations.", 5000)
    convergence_iter: Count = _setting("Stop after this many iterations with the same exemplars.", 50)

    @model_validator(mode="after")
    def _one_way_to_count(self) -> "Affinity":
        if self.n_clusters is not None and self.preference is not None:
            raise ValueError("takes n_clusters or preference, not both")
        return self


class Compute(Section):
    """Where the work runs. None of this changes a result."""

    scheduler: Location | None = _setting(
        "`threads`, `processes`, a scheduler's address or a scheduler file. "
        "By default an active Dask client, or else threads."
    )
    workers: Annotated[Count, Field(le=4096)] | None = _setting(
        "Threads or processes. By default one for each core, as far as memory allows. "
        "On a running cluster, the number of workers to wait for."
    )
    memory: Annotated[int, BeforeValidator(_byte_count)] | None = _setting(
        "All that the run may use on one machine, such as `2GB`. By default half of what there is."
    )
    block_rows: Annotated[Count, Field(le=MOST_BLOCK_ROWS)] | None = _setting(
        "Rows in a block. By default from the memory."
    )
    work_dir: Location | None = _setting("Where scratch data goes. By default beside the result.")
    timeout: Positive = _setting("Seconds to wait for a cluster that has no working worker.", 300.0)


class Config(Section):
    input: Input = Input()
    output: Output = Output()
    scale: Word = _setting("How each column is scaled first.", "none")
    metric: Word = _setting("How distance is measured.", "euclidean")
    period: Annotated[tuple[Positive | None, ...], BeforeValidator(_listed)] | None = _setting(
        "The size of a periodic box in each column, or one for all; null for a column that does not wrap."
    )
    density: Density = Density()
    centers: Centers = Centers()
    assign: Assign = Assign()
    affinity: Affinity | None = None
    compute: Compute = Compute()
