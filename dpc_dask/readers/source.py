"""What every reader gives to the pipeline."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Protocol, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from dask.delayed import Delayed


class Selection(Protocol):
    """The settings that say what to read: the config's `input` section."""

    @property
    def path(self) -> str | None: ...
    @property
    def array(self) -> str | None: ...
    @property
    def columns(self) -> Sequence[str | int] | None: ...
    @property
    def id(self) -> str | None: ...
    @property
    def weight(self) -> str | None: ...
    @property
    def truth(self) -> str | None: ...
    @property
    def missing_chunks(self) -> Literal["error", "fill"]: ...


@dataclass(frozen=True)
class Batch:
    """Consecutive input rows. A missing coordinate or weight is NaN; the scan stage judges it."""

    points: np.ndarray  # (rows, columns) float64, C order
    weight: np.ndarray | None = None  # float64
    id: np.ndarray | None = None  # int64 or StringDType; one of the two for the whole source
    truth: np.ndarray | None = None  # likewise


# Picklable, and may be called more than once, on any worker.
Part: TypeAlias = Callable[[], Iterator[Batch]]


@dataclass(frozen=True)
class Source:
    """An opened input: its rows are those of `parts`, in order."""

    columns: tuple[str, ...]  # names of the coordinates
    parts: Sequence["Part | Delayed"]  # a Dask collection gives Delayed objects that compute to parts
    rows: int  # an estimate where `exact_rows` is false
    exact_rows: bool = True
    # Changes whenever the stored data does; computed anew at each call. None for data in memory.
    fingerprint: Callable[[], str] | None = None
    decode_bytes: int = 0  # what reading one part holds at once besides the batch, such as a stored chunk
