"""Reads a source to its end, as the scan stage would."""

import pickle
from dataclasses import dataclass

import dask
import numpy as np

from dpc_dask.readers import Batch, open_source

POINTS = np.random.default_rng(0).normal(size=(100, 3))


@dataclass(frozen=True)
class Input:
    path: str | None = None
    array: str | None = None
    columns: list | None = None
    id: str | None = None
    weight: str | None = None
    truth: str | None = None
    missing_chunks: str = "error"


def batches_of(source):
    parts = dask.compute(*source.parts, scheduler="sync")
    return [batch for part in parts for batch in pickle.loads(pickle.dumps(part))()]


def gather(source):
    batches = batches_of(source)
    for batch in batches:
        assert batch.points.dtype == np.float64
        assert batch.points.flags.c_contiguous
        assert batch.points.shape[1] == len(source.columns)
    whole = {
        name: np.concatenate([getattr(batch, name) for batch in batches])
        for name in ("points", "weight", "id", "truth")
        if getattr(batches[0], name) is not None
    }
    assert not source.exact_rows or source.rows == len(whole["points"])
    return Batch(**whole)


def read(path, batch_bytes=480, **settings):
    return gather(open_source(Input(str(path), **settings), batch_bytes))
