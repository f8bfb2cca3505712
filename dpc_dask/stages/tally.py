"""Counts over the finished labels, reduced up a tree: cluster sizes, and agreement with reference labels."""

import functools
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from dpc_dask.runtime.run import Run
from dpc_dask.stages.blocks import Blocks

UNLABELLED = (-1, "-1", "")  # reference labels that are left out of scores


@dataclass(frozen=True)
class Tally:
    size: np.ndarray  # by label
    halo: np.ndarray
    contingency: Counter[tuple[Any, int]]  # rows by (reference label, label)


def tally(run: Run, blocks: Blocks, labels: Any, halo: Any, count: int) -> Tally:
    """`labels`, which are under `count`, and `halo` (or None) have a value for each input row."""
    return run.reduce(functools.partial(_tally_chunk, blocks, labels, halo, count), blocks.chunks, _merge)


def _tally_chunk(blocks: Blocks, labels: Any, halo: Any, count: int, chunk: int) -> Tally:
    rows = slice(chunk * blocks.chunk_rows, (chunk + 1) * blocks.chunk_rows)
    shifted, kept = labels[rows].astype(np.int64) + 1, blocks.chunk(chunk)
    contingency: Counter[tuple[Any, int]] = Counter()
    if "truth" in kept:
        classes, codes = np.unique(kept["truth"], return_inverse=True)
        cells = np.delete(codes * (count + 1) + shifted, kept.get("invalid", []))
        cells, sizes = np.unique(cells, return_counts=True)
        pairs = zip(classes[cells // (count + 1)].tolist(), (cells % (count + 1) - 1).tolist(), strict=True)
        found = zip(pairs, sizes.tolist(), strict=True)
        contingency.update({pair: size for pair, size in found if pair[0] not in UNLABELLED})
    fringe = shifted[:0] if halo is None else shifted[halo[rows]]
    return Tally(
        np.bincount(shifted, minlength=count + 1)[1:],
        np.bincount(fringe, minlength=count + 1)[1:],
        contingency,
    )


def _merge(parts: list[Tally]) -> Tally:
    contingency: Counter[tuple[Any, int]] = Counter()
    for part in parts:
        contingency.update(part.contingency)
    return Tally(
        np.sum([part.size for part in parts], axis=0),
        np.sum([part.halo for part in parts], axis=0),
        contingency,
    )
