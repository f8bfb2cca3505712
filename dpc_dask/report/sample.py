"""A sample of the sites with their values, chosen by row so that blocks do not change it."""

import functools

import numpy as np

from dpc_dask.kernels.tree import unpack
from dpc_dask.pipeline.model import Model
from dpc_dask.runtime.run import Run, concatenate, take
from dpc_dask.store.records import Record

MOST_VALUES = 2_000_000  # coordinates that the driver holds at once
_MOST_SITES = 100_000
_MOST_PRECOMPUTED = 1000
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # its multiples spread evenly, so sorted input is sampled evenly


def draw_sample(run: Run, model: Model) -> Record:
    """The columns `site`, `row`, `points`, `rho`, `delta`, `label` and `halo`. It has the densest site."""
    blocks = model.blocks
    wanted = min(_MOST_SITES, MOST_VALUES // blocks.columns)
    if model.config.metric == "precomputed":
        wanted = _MOST_PRECOMPUTED
    highest_hash = np.uint64(min(wanted * 2**64 // blocks.sites, 2**64 - 1))
    table = run.reduce(functools.partial(_block_sample, model, highest_hash), blocks.count, concatenate)
    return take(table, np.argsort(_hashes(table["row"])))


def _hashes(rows: np.ndarray) -> np.ndarray:
    return rows.astype(np.uint64) * _GOLDEN


def _block_sample(model: Model, highest_hash: np.uint64, block: int) -> Record:
    record = model.blocks[block]
    chosen = _hashes(record["row"]) <= highest_hash
    places = np.flatnonzero(chosen | (model.parents.stage[block]["parent"] < 0))
    return {
        "site": places + model.blocks.offsets[block],
        "row": record["row"][places],
        "points": unpack(record["points"], places),
        "rho": model.density.rho(block)[places],
        "delta": model.parents.delta(block)[places],
        "label": model.site_labels(block)[places],
        "halo": model.site_halo(block)[places],
    }
