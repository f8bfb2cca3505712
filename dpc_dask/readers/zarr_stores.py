"""Zarr v2 and v3 arrays and groups."""

import itertools
import math
from collections.abc import Iterable, Mapping
from operator import getitem
from typing import Any

import zarr
from zarr.core.sync import sync

from dpc_dask.errors import InputError
from dpc_dask.readers import groups
from dpc_dask.readers.arrays import Array, planned
from dpc_dask.readers.fields import kind_of


def open_node(path: str) -> Any:
    # Consolidated metadata may be older than the arrays that it describes.
    try:
        return zarr.open_array(path, mode="r")
    except (FileNotFoundError, ValueError):
        return zarr.open_group(path, mode="r", use_consolidated=False)


def contents(node: Any) -> Array | Mapping[str, Array]:
    if isinstance(node, zarr.Array):
        return as_array(node, "")
    return dict(groups.walk(node, groups.Tree(lambda group: group.members(), as_array)))


def as_array(stored: Any, name: str) -> Array:
    attributes = dict(stored.attrs)
    dimensions = attributes.get("_ARRAY_DIMENSIONS") or getattr(stored.metadata, "dimension_names", None)
    if "_ARRAY_DIMENSIONS" in attributes:  # xarray keeps the mark for missing values here in Zarr v2
        attributes.setdefault("_FillValue", stored.fill_value)
    array = Array(
        name or "points",
        stored.shape,
        kind_of(stored.dtype),
        planned(getitem, stored),
        chunk_rows=max(1, stored.chunks[0]) if stored.shape else 1,
        is_index=list(dimensions or ()) == [stored.basename],
        stored_in=(name,),
    )
    return groups.unpacked(array, attributes)


def check_chunks(node: Any, members: Iterable[str], place: str) -> None:
    """Zarr reads an absent chunk as the fill value, so a half-made copy would pass for data."""
    for member in members:
        stored = node[member] if member else node
        if member.endswith("/mask") and stored.dtype == bool:
            continue  # AnnData stores no chunk of a nullable column's mask where nothing is missing
        grid = [
            -(-size // step) for size, step in zip(stored.shape, stored.shards or stored.chunks, strict=True)
        ]
        present = sync(_stored_keys(stored))
        expected = map(stored.metadata.encode_chunk_key, itertools.product(*map(range, grid)))
        absent = list(itertools.islice((key for key in expected if key not in present), 6))
        if absent:
            raise InputError(
                f"{f'{place}/{member}'.rstrip('/')} lacks some of its {math.prod(grid):,} chunks: "
                f"{', '.join(absent[:5])}{' and more' if absent[5:] else ''}. If this is a partial copy, "
                "copy it again. If they were left out because they hold only the fill value "
                f"({stored.fill_value}), set input.missing_chunks: fill."
            )


async def _stored_keys(stored: Any) -> set[str]:
    prefix = f"{stored.path}/" if stored.path else ""
    return {key.removeprefix(prefix) async for key in stored.store.list_prefix(prefix)}
