"""What a data set holds, and the settings that would probably read it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from dpc_dask.readers.arrays import Array
from dpc_dask.readers.fields import Field
from dpc_dask.readers.files import reading
from dpc_dask.readers.formats import ZARR, identify

_LATITUDE = r"(.*[_ /])?(decimal)?lat(itude)?([_ ].*)?"
_LONGITUDE = r"(.*[_ /])?(decimal)?(lon|lng|long|longitude)([_ ].*)?"
_WEIGHTS = ("population", "pop", "mass", "masses", "count", "counts")
_USUAL_ARRAYS = ("obsm/x_pca", "points", "coordinates", "x", "data")


@dataclass(frozen=True)
class Description:
    format: str  # zarr, npy, parquet, text or hdf5
    rows: int
    exact_rows: bool
    fields: tuple[Field, ...]  # its columns or arrays
    # Suggested settings; None where there is nothing to set.
    array: str | None = None
    columns: tuple[str, ...] | None = None
    id: str | None = None
    weight: str | None = None
    truth: str | None = None
    geographic: bool = False  # `columns` are named like latitude and longitude, in that order


def describe(path: str) -> Description:
    """Reads only metadata or a head, and asks nothing."""
    entry, files = identify(path)
    module = entry.load()
    if entry.is_table:
        fields, rows, exact = module.outline(files)
        return _suggest(Description(entry.name, rows, exact, tuple(fields)), fields, is_table=True)
    with reading(path):
        shards = [module.contents(item) for item in ([module.open_node(path)] if entry is ZARR else files)]
    groups = [{shard.name: shard} if isinstance(shard, Array) else shard for shard in shards]
    fields = [array.field for array in groups[0].values()]
    main = _main_array(fields) or next((field for field in fields if field.is_numeric), None)
    if main is None:
        return Description(entry.name, 0, True, tuple(fields))
    rows = sum(group[main.name].shape[0] for group in groups if main.name in group)
    description = Description(entry.name, rows, True, tuple(fields))
    if isinstance(shards[0], Array):
        return description
    height = groups[0][main.name].shape[:1]
    aligned = [
        array.field
        for name, array in groups[0].items()
        if array.shape[:1] == height and not name.startswith("var/")
    ]
    return _suggest(description, aligned, is_table=False)


def _main_array(fields: Sequence[Field]) -> Field | None:
    wide = [field for field in fields if field.is_numeric and field.width]
    usual = (
        field for name in _USUAL_ARRAYS for field in wide if f"/{field.name.lower()}".endswith(f"/{name}")
    )
    return next(usual, wide[0] if wide else None)


def _suggest(description: Description, fields: Sequence[Field], is_table: bool) -> Description:
    scalars = [field for field in fields if field.width is None and field.kind != "other"]
    numbers = [field for field in scalars if field.is_numeric]
    free = [field.name for field in numbers if not field.likely_role]
    id, truth = (next((f.name for f in scalars if f.likely_role == role), None) for role in ("id", "truth"))
    weight = next((field.name for field in numbers if field.likely_role == "weight"), None)
    position = [
        name for pattern in (_LATITUDE, _LONGITUDE) for name in free if re.fullmatch(pattern, name.lower())
    ]
    main, geographic = _main_array(fields), len(set(position)) == 2 == len(position)
    if main or geographic:  # only then is a column such as `mass` surely no coordinate
        weight = weight or next((name for name in free if name.lower().rpartition("/")[2] in _WEIGHTS), None)
    description = replace(description, id=id, weight=weight, truth=truth)
    if main:
        return (
            replace(description, columns=(main.name,)) if is_table else replace(description, array=main.name)
        )
    if geographic:
        return replace(description, columns=tuple(position), geographic=True)
    return replace(description, columns=tuple(free) or None)
