"""Reads arrays that allow random access, whatever stores them, in parts that follow their chunks."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import numpy as np

from dpc_dask.errors import InputError
from dpc_dask.readers import fields
from dpc_dask.readers.batches import make_batch, rows_per_batch, spans
from dpc_dask.readers.fields import Choice, Field, Kind
from dpc_dask.readers.files import reading
from dpc_dask.readers.source import Batch, Selection, Source

Region: TypeAlias = tuple[slice, ...]
Read: TypeAlias = Callable[[], np.ndarray]


@dataclass(frozen=True)
class Array:
    """A stored array. `plan(region)` gives a picklable call that holds no more than that region needs."""

    name: str
    shape: tuple[int, ...]
    kind: Kind
    plan: Callable[[Region], Read]
    chunk_rows: int = 1
    is_index: bool = False
    stored_in: tuple[str, ...] = ()  # the members of its group that hold its values

    @property
    def field(self) -> Field:
        kind = self.kind if len(self.shape) in (1, 2) else "other"
        return Field(self.name, kind, self.shape[1] if len(self.shape) == 2 else None, self.is_index)

    def then(self, convert: Callable[[np.ndarray], np.ndarray], kind: Kind) -> "Array":
        return replace(self, kind=kind, plan=partial(_plan_converted, self.plan, convert))


def _plan_converted(plan: Callable[[Region], Read], convert: Callable, region: Region) -> Read:
    return partial(_read_converted, plan(region), convert)


def _read_converted(read: Read, convert: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    return convert(read())


def planned(read: Callable[..., np.ndarray], *arguments: object) -> Callable[[Region], Read]:
    """The plan of an array that `read(*arguments, region)` reads."""
    return partial(partial, read, *arguments)


@dataclass(frozen=True)
class Picked:
    """The arrays that a run reads, by the names in `choice`."""

    choice: Choice
    arrays: Mapping[str, Array]
    positions: tuple[int, ...] | None = None  # where only some columns of one 2-D array are wanted

    @property
    def columns(self) -> tuple[str, ...]:
        first, *others = self.choice.coordinates
        if others or first.width is None:
            return self.choice.columns
        return tuple(map(str, self.positions or range(first.width)))


def pick_array(array: Array, selection: Selection, place: str, roles: Mapping[str, Array]) -> Picked:
    """One array holds the coordinates, and `selection.columns` are positions in it."""
    if len(array.shape) not in (1, 2):
        raise InputError(f"{place} has shape {array.shape}. Reshape it to (rows, columns), one point a row.")
    if not array.field.is_numeric:
        raise InputError(f"{place} does not hold a dense array of real numbers, as coordinates must be.")
    width = array.shape[1] if len(array.shape) == 2 else 1
    positions = None if selection.columns is None else _positions(selection.columns, width, place)
    fields.check_width(width if positions is None else len(positions), place)
    choice = Choice((array.field,), {role: other.field for role, other in roles.items()})
    arrays = {other.name: other for other in (array, *roles.values())}
    return Picked(choice, arrays, positions if width > 1 else None)


def _positions(columns: Sequence[str | int], width: int, place: str) -> tuple[int, ...]:
    positions = tuple(int(key) if str(key).isdecimal() else width for key in columns)
    if max(positions, default=0) >= width or len(set(positions)) < len(positions):
        raise InputError(
            f"input.columns is [{fields.listing(columns)}], but the columns of {place} have no names. "
            f"Give different positions from 0 to {width - 1}."
        )
    return positions


def pick(contents: Array | Mapping[str, Array], selection: Selection, place: str) -> Picked:
    """Applies the selection to a lone array or to a group of them."""
    if isinstance(contents, Array):
        fields.refuse_settings(selection, ("array", *fields.ROLES), f"{place} is a single array")
        return pick_array(contents, selection, place, {})
    members = [array.field for array in contents.values()]
    if selection.array is None:
        by_position = any(isinstance(key, int) for key in selection.columns or ())
        if by_position and any(field.width for field in members):
            raise InputError(
                f"input.columns gives positions, so name their array with input.array. {place} holds: "
                f"{fields.listing(members)}."
            )
        choice = fields.choose(members, selection, place)
        return Picked(choice, {name: contents[name] for name in choice.names})
    name = selection.array.strip("/")
    inner = {
        key.removeprefix(f"{name}/"): array for key, array in contents.items() if key.startswith(f"{name}/")
    }
    if inner:
        members = [replace(array.field, name=key) for key, array in inner.items()]
        choice = fields.choose(members, selection, f"{place}/{name}")
        return Picked(choice, {key: inner[key] for key in choice.names})
    array = contents[fields.find(members, name, "array", place).name]
    roles = {
        role: contents[field.name] for role, field in fields.choose_roles(members, selection, place).items()
    }
    if array in roles.values():
        raise InputError(f"input.array: {name} is also the weight, id or truth. Name it only once.")
    return pick_array(array, selection, f"{place}/{name}", roles)


def array_source(picked: Picked, batch_bytes: int, place: str) -> Source:
    arrays = dict(picked.arrays)
    lengths = {name: array.shape[0] for name, array in arrays.items()}
    if len(set(lengths.values())) > 1:
        found = fields.listing(f"{name} has {length:,}" for name, length in lengths.items())
        raise InputError(
            f"The arrays of {place} differ in rows: {found}. Choose arrays with one value a point."
        )
    across = {name: tuple(slice(0, size) for size in array.shape[1:]) for name, array in arrays.items()}
    if picked.positions:
        name, first = picked.choice.coordinates[0].name, min(picked.positions)
        across[name] = (slice(first, max(picked.positions) + 1),)
        take = partial(np.take, indices=np.subtract(picked.positions, first), axis=1)
        arrays[name] = arrays[name].then(take, arrays[name].kind)
    widths = {name: region[0].stop - region[0].start if region else 1 for name, region in across.items()}
    batch_rows = rows_per_batch(batch_bytes, sum(widths[field.name] for field in picked.choice.coordinates))
    # Each array is read in whole chunks of its own, and parts follow the tallest chunks.
    chunked = {name: array.chunk_rows for name, array in arrays.items() if array.chunk_rows > 1}
    steps = {name: height * max(1, batch_rows // height) for name, height in chunked.items()}
    part_rows = steps[max(chunked, key=chunked.__getitem__)] if chunked else batch_rows
    steps = dict.fromkeys(arrays, min(part_rows, batch_rows)) | steps
    rows = max(lengths.values())
    parts = []
    for part in spans(0, rows, part_rows):
        reads = {
            name: [array.plan((span, *across[name])) for span in spans(part.start, part.stop, steps[name])]
            for name, array in arrays.items()
        }
        parts.append(partial(_read_part, picked.choice, reads, part, batch_rows, place))
    # A chunk is held twice for a moment: as stored and as decoded.
    decode_bytes = sum(2 * 8 * widths[name] * min(steps[name], rows) for name in chunked)
    return Source(picked.columns, parts, rows, decode_bytes=decode_bytes)


def _read_part(
    choice: Choice, reads: Mapping[str, Sequence[Read]], part: slice, batch_rows: int, place: str
) -> Iterator[Batch]:
    sizes = [span.stop - span.start for span in spans(0, part.stop - part.start, batch_rows)]
    streams = {name: _recut(calls, sizes) for name, calls in reads.items()}
    with reading(f"rows {part.start:,} to {part.stop - 1:,} of {place}"):
        for _ in sizes:
            yield make_batch(choice, {name: next(stream) for name, stream in streams.items()})


def _recut(reads: Sequence[Read], sizes: Sequence[int]) -> Iterator[np.ndarray]:
    """The rows that `reads` give, in pieces of `sizes` rows; a view where one read covers a piece."""
    remaining, held = iter(reads), np.empty(0)
    for size in sizes:
        pieces = []
        while size:
            held = held if len(held) else next(remaining)()
            pieces.append(held[:size])
            held, size = held[size:], size - len(pieces[-1])
        yield pieces[0] if len(pieces) == 1 else np.ma.concatenate(pieces)
