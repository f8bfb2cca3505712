"""The edges from nodes to candidates. An edge's similarity is minus mass times squared distance."""

import functools
from dataclasses import dataclass

import numpy as np

from dpc_dask.affinity.nodes import Nodes
from dpc_dask.affinity.sizes import Sizes
from dpc_dask.affinity.targets import SLAB_VALUES, Targets, has_means, squares_between
from dpc_dask.kernels.lanes import WIDTH
from dpc_dask.kernels.messages import Edges
from dpc_dask.kernels.tree import leaf_order, pack
from dpc_dask.runtime.run import Run
from dpc_dask.stages.blocks import Blocks

_SLAB_NODES = 8192


@dataclass(frozen=True)
class Graph:
    edges: Edges
    own: np.ndarray  # each candidate's similarity to itself, without the preference; 0 but for groups

    @functools.cached_property
    def farthest(self) -> np.ndarray:
        """Each node's least similarity."""
        similarity = self.edges.similarity
        return similarity.min(axis=1, initial=0.0, where=similarity > -np.inf).ravel()


def link(run: Run, nodes: Nodes, sizes: Sizes) -> Graph:
    blocks, candidates = nodes.blocks, nodes.candidates["points"]
    levels = [(Targets(blocks, candidates[:top]), count) for top, count in sizes.levels]
    width = sum(count for _, count in levels) or len(candidates)
    step = max(min(SLAB_VALUES // width, _SLAB_NODES) // WIDTH, 1) * WIDTH
    slabs = [
        _Slab(first, nodes.points[first : first + step], nodes.mass[first : first + step])
        for first in range(0, len(nodes.mass), step)
    ]
    if levels:
        parts = run.map(functools.partial(_link_nearest, levels), slabs)
    else:
        parts = run.map(functools.partial(_link_all, blocks, candidates), slabs)
    own = np.zeros(len(candidates))
    if sizes.groups and has_means(blocks):
        own = -nodes.mass * ((nodes.points - candidates) ** 2).sum(axis=1)
    return Graph(Edges(*map(np.concatenate, zip(*parts, strict=True))), own)


@dataclass(frozen=True)
class _Slab:
    first: int
    points: np.ndarray
    mass: np.ndarray


def _link_all(blocks: Blocks, candidates: np.ndarray, slab: _Slab) -> Edges:
    similarity = squares_between(blocks, pack(slab.points), candidates)
    similarity *= -pack(slab.mass[:, None])
    candidate = np.empty(similarity.shape, np.int32)
    candidate[:] = np.arange(len(candidates))[:, None]
    node = np.arange(len(similarity) * WIDTH).reshape(-1, 1, WIDTH)
    similarity[(candidate == node + slab.first) | (node >= len(slab.mass))] = -np.inf
    return Edges(candidate, similarity, np.full(len(similarity), len(candidates)))


def _link_nearest(levels: list[tuple[Targets, int]], slab: _Slab) -> Edges:
    """Near links alone cannot form a large cluster, so each level adds links among fewer candidates."""
    order = leaf_order(slab.points)
    packed, node = pack(slab.points, order), order[:, None]
    found = [targets.several_nearest(packed, len(order), count) for targets, count in levels]
    # The candidates of a level are in all earlier ones, so each list starts with those already linked.
    new = [np.ones(found[0][0].shape, bool)]
    for at, (targets, count) in enumerate(levels[1:]):
        known = np.max([(index < len(targets.points)).sum(axis=1) for index, _ in found[: at + 1]], axis=0)
        new.append(np.arange(count) >= known[:, None])
    index, squares = map(np.hstack, zip(*found, strict=True))
    wanted = np.hstack(new) & (index != node + slab.first)

    shape = len(packed), index.shape[1], WIDTH
    candidate, similarity = np.zeros(shape, np.int32), np.full(shape, -np.inf)
    slot = np.cumsum(wanted, axis=1) - 1
    places = (node // WIDTH * shape[1] * WIDTH + node % WIDTH + slot * WIDTH)[wanted]
    candidate.ravel()[places], similarity.ravel()[places] = (
        index[wanted],
        (squares * -slab.mass[node])[wanted],
    )
    return Edges(candidate, similarity, (similarity > -np.inf).any(axis=2).sum(axis=1))
