"""Turns what a format's library returns into batches of the pipeline's types."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.dtypes import StringDType

from dpc_dask.errors import InputError
from dpc_dask.readers.fields import Choice, Field, listing
from dpc_dask.readers.source import Batch, Source


def rows_per_batch(batch_bytes: int, columns: int) -> int:
    return max(1, batch_bytes // (8 * columns))


def spans(start: int, stop: int, step: int) -> Iterator[slice]:
    """Cuts start:stop at the multiples of `step`."""
    while start < stop:
        end = min(stop, (start // step + 1) * step)
        yield slice(start, end)
        start = end


def make_batch(choice: Choice, values: Mapping[str, np.ndarray]) -> Batch:
    """`values` has the rows of each chosen field; missing ones are masked, NaN or None."""
    pieces = [values[field.name] for field in choice.coordinates]
    if len(pieces) == 1:
        points = as_floats(pieces[0] if pieces[0].ndim == 2 else pieces[0][:, None])
    else:
        points = np.ascontiguousarray(np.column_stack([as_floats(piece) for piece in pieces]))
    roles = {
        role: as_floats(values[field.name])
        if role == "weight"
        else _as_labels(values[field.name], role, field)
        for role, field in choice.roles.items()
    }
    return Batch(points, **roles)


def as_floats(values: np.ndarray) -> np.ndarray:
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(np.float64), np.nan)
    return np.ascontiguousarray(values, dtype=np.float64)


def _as_labels(values: np.ndarray, role: str, field: Field) -> np.ndarray:
    missing, values = np.ma.getmaskarray(values), np.ma.getdata(values)
    if field.kind == "text":
        if values.dtype.kind == "O":
            missing = missing | np.equal(values, np.array(None)) | (values != values)
            values = np.array([item.decode() if isinstance(item, bytes) else item for item in values], object)
        text = values.astype(StringDType())
        text[missing] = ""
        return text
    missing = missing | (values != values)
    if role == "id" and missing.any():
        raise InputError(
            f"input.id: {field.name} has missing values. Fill them in, or store the ids as text."
        )
    with np.errstate(invalid="ignore"):
        integers = values.astype(np.int64)
    changed = (integers != values) & ~missing
    if changed.any():
        raise InputError(
            f"input.{role}: {field.name} holds {values[changed][0]}, which is no signed 64-bit integer. "
            "Store it as text, or choose another."
        )
    integers[missing] = -1
    return integers


def check_alike(first: Choice, other: Choice, first_place: object, other_place: object) -> None:
    """Files of one data set must agree on the coordinates, and on whether labels are text."""

    def outline(choice: Choice) -> list[str]:
        labels = [f"{role} as text" for role, field in choice.roles.items() if field.kind == "text"]
        return [*choice.columns, *labels]

    if outline(first) != outline(other):
        raise InputError(
            f"{other_place} has the columns {listing(outline(other))}, but {first_place} has "
            f"{listing(outline(first))}. Narrow input.path with a glob, or set input.columns."
        )


def concatenate(sources: Sequence[Source]) -> Source:
    return replace(
        sources[0],
        parts=[part for source in sources for part in source.parts],
        rows=sum(source.rows for source in sources),
        exact_rows=all(source.exact_rows for source in sources),
        decode_bytes=max(source.decode_bytes for source in sources),
    )
