"""Give each row of new data values that depend on the sites around it, in input order."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from dpc_dask.kernels.rows import survey
from dpc_dask.runtime.exchange import Mail, exchange
from dpc_dask.runtime.run import Run, take
from dpc_dask.stages.locate import Locator
from dpc_dask.stages.scan import Scan, invalid_rows
from dpc_dask.stages.scratch import fresh_scratch
from dpc_dask.store.records import Record

# From valid points in the sites' space to int32 labels, by the name of their array.
Labeller = Callable[[np.ndarray], Record]


@dataclass(frozen=True)
class Visitors:
    """The scanned rows, in the chunks in which their labels are written."""

    found: Scan
    locator: Locator
    chunk_rows: int

    @property
    def chunks(self) -> int:
        return -(-self.found.rows // self.chunk_rows)

    def span(self, chunk: int) -> tuple[int, int]:
        return chunk * self.chunk_rows, min((chunk + 1) * self.chunk_rows, self.found.rows)

    def table(self, chunk: int) -> Record:
        """The `row` and transformed `points` of the rows that have a position."""
        rows = self.found.read(*self.span(chunk))
        points, valid = self.locator.density.blocks.geometry.transform(rows["points"]), rows["valid"].copy()
        if points is not rows["points"]:
            survey(points, valid)
        table = {"row": np.arange(*self.span(chunk)), "points": points}
        return table if valid.all() else take(table, np.flatnonzero(valid))


def label_visitors(
    run: Run, visitors: Visitors, label: Labeller, targets: Mapping[str, Any], skip_invalid: bool
) -> None:
    """Fill `targets`. Invalid rows get -1, and a target named `id` gets the rows' ids."""
    blocks, chunks = visitors.locator.density.blocks, visitors.chunks
    if chunks == 1 or blocks.sites <= visitors.chunk_rows:  # a shuffle would not bring searches closer
        labels_of: Callable[[int], Record] = functools.partial(_label_chunk, visitors, label)
    else:
        there, back = fresh_scratch(run, "visit"), fresh_scratch(run, "answer")
        shares = _shares(visitors)
        send = functools.partial(_send_home, visitors, shares)
        mail = exchange(run, there, None, chunks, int(shares.sum()), send)
        answer = functools.partial(_answer, visitors, label, mail)
        labels_of = exchange(run, back, None, int(shares.sum()), chunks, answer).receive
        there.drop()
    absent = run.map(functools.partial(_write_chunk, visitors, labels_of, targets), chunks)
    count, rows = sum(count for count, _ in absent), visitors.found.rows
    if count and (not skip_invalid or count == rows):
        first = next(first for count, first in absent if count)
        raise invalid_rows(count, rows, first, blocks.geometry.metric.no_image)


def _shares(visitors: Visitors) -> np.ndarray:
    """The tasks that share each block's visitors, so that none gets much more than a chunk of them."""
    blocks = visitors.locator.density.blocks
    sample = blocks.geometry.transform(visitors.found.sample())
    homes = visitors.locator.homes(sample[np.isfinite(sample).all(axis=1)])
    load = np.bincount(homes, minlength=blocks.count) * (visitors.found.rows / max(len(homes), 1))
    return np.maximum(np.rint(load / visitors.chunk_rows), 1).astype(np.int64)


def _send_home(visitors: Visitors, shares: np.ndarray, chunk: int) -> tuple[Record, np.ndarray, Record]:
    table = visitors.table(chunk)
    destination = visitors.locator.homes(table["points"])
    if shares.max() > 1:
        draws = np.random.default_rng(chunk).random(len(destination))
        first = np.cumsum(shares) - shares
        destination = first.take(destination) + (draws * shares.take(destination)).astype(np.int64)
    return table, destination, {}


def _answer(visitors: Visitors, label: Labeller, mail: Mail, share: int) -> tuple[Record, np.ndarray, Record]:
    table = mail.receive(share)
    return {"row": table["row"], **label(table["points"])}, table["row"] // visitors.chunk_rows, {}


def _label_chunk(visitors: Visitors, label: Labeller, chunk: int) -> Record:
    table = visitors.table(chunk)
    return {"row": table["row"], **label(table["points"])}


def _write_chunk(
    visitors: Visitors, labels_of: Callable[[int], Record], targets: Mapping[str, Any], chunk: int
) -> tuple[int, int]:
    """Gives the number of invalid rows, and the first of them."""
    (start, stop), table = visitors.span(chunk), labels_of(chunk)
    places = table["row"] - start
    for name, target in targets.items():
        if name == "id":
            target[start:stop] = visitors.found.read(start, stop)["id"]
        else:
            values = np.full(stop - start, -1, np.int32)
            values[places] = table[name]
            target[start:stop] = values
    if len(places) == stop - start:
        return 0, -1
    return stop - start - len(places), start + int(np.argmin(np.bincount(places, minlength=stop - start)))
