"""Which of the settings that read a result's input also fit new data."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from dpc_dask import readers
from dpc_dask.readers.memory import is_frame
from dpc_dask.settings import Input


def names_of(columns: Sequence[str | int]) -> tuple[str, ...] | None:
    """The fields behind a source's columns, or None if the columns have only positions."""
    if all(str(column).isdecimal() for column in columns):
        return None
    return tuple(dict.fromkeys(re.sub(r"\[\d+\]$", "", str(column)) for column in columns))


def fit_selection(trained: Input, columns: Sequence[str], given: Input, points: Any = None) -> Input:
    """`given`, completed from `trained`, which read `columns`. `points` is the data if it is in memory."""
    widths, is_zarr = _fields(given, points)
    settings = {name: getattr(given, name) for name in given.model_fields_set}
    settings = {name: value for name, value in settings.items() if value is not None}
    settings.setdefault("invalid", trained.invalid)
    if is_zarr:
        settings.setdefault("missing_chunks", trained.missing_chunks)

    def holds(name: str | None) -> bool:
        places = {f"{group}{name}".casefold() for group in ("", "obs/", f"{settings.get('array')}/")}
        return name is not None and not places.isdisjoint(widths)

    array = (trained.array or "").strip("/").casefold()
    if array and any(f"{name}/".startswith(f"{array}/") for name in widths):
        settings.setdefault("array", trained.array)
    if holds(trained.id):
        settings.setdefault("id", trained.id)

    names = names_of(columns)
    array_width = widths.get(settings.get("array", "").strip("/").casefold())
    unnamed = array_width is not None or all(name.isdecimal() or not name for name in widths)
    if names and not any(map(holds, names)):
        unnamed |= sum(width is not None for width in widths.values()) == 1
    if names and not unnamed and (all(map(holds, names)) or not _by_position(trained)):
        settings.setdefault("columns", names)  # one that is absent is then named in the reader's error
    elif trained.columns and _by_position(trained):
        width = array_width or sum(width or 1 for width in widths.values())
        if max(map(int, trained.columns)) < width:
            settings.setdefault("columns", trained.columns)
    if not {"array", "columns"} & set(settings):  # so that these are not taken for coordinates
        settings |= {role: name for role in ("weight", "truth") if holds(name := getattr(trained, role))}
    return Input(**settings)


def _by_position(trained: Input) -> bool:
    return trained.columns is not None and names_of(trained.columns) is None


def _fields(given: Input, points: Any) -> tuple[dict[str, int | None], bool]:
    """The width of each field by its name, "" for a lone array, and whether the data is a Zarr store."""
    if points is None:
        description = readers.describe(str(given.path))
        widths = {field.name.casefold(): field.width for field in description.fields}
        lone = len(widths) == 1 and not description.columns and not description.array
        if lone:
            widths = {"": sum(width or 1 for width in widths.values())}
        return widths, description.format == "zarr"
    if is_frame(points):
        return dict.fromkeys(str(name).casefold() for name in points.columns), False
    shape = points.shape if hasattr(points, "shape") else np.shape(points[:1])
    return {"": shape[1] if len(shape) > 1 else 1}, type(points).__module__.startswith("zarr")
