"""The first phase of each assignment rule that works on the neighbour graph."""

import functools
import math

import numpy as np

from dpc_dask.kernels.lanes import WIDTH
from dpc_dask.kernels.lists import proximities, reverse_values
from dpc_dask.kernels.spaces import distances
from dpc_dask.kernels.spreading import CLOSED, DEAD_END, OPEN
from dpc_dask.kernels.tree import pack
from dpc_dask.runtime.run import Folder, Run, Stage
from dpc_dask.stages.graph import Graph
from dpc_dask.stages.shared_neighbours import find_overlaps
from dpc_dask.stages.spreading import PerBlock, Seeds, flood, grow_forest, stored

_GRID = 2.0**32  # a mean over all sites is summed in whole numbers, so in any order
_SLAB_VALUES = 1 << 19  # coordinates of neighbours that are gathered at a time
_PROXIMITY_UNIT = 8  # in mean distances to a neighbour


def snn(run: Run, scratch: Folder, graph: Graph, seeds: Seeds) -> PerBlock:
    """Along the edges whose ends share half their lists."""
    return flood(run, scratch, graph, seeds, functools.partial(_strong, find_overlaps(run, graph)))


def _strong(overlaps: Stage, block: int) -> np.ndarray:
    return overlaps[block]["strong"].view(np.uint8)  # true is OPEN


def representatives(run: Run, scratch: Folder, graph: Graph, seeds: Seeds) -> PerBlock:
    """Only into sites that are in as many lists as a list is long: by strong edges, then by one of any."""
    mentions = stored(run, scratch.scratch("mentions"), graph, functools.partial(_mentions, graph))
    chosen = stored(run, scratch.scratch("chosen"), graph, functools.partial(_represent, graph, mentions))
    kinds = functools.partial(_into_representatives, graph, find_overlaps(run, graph), chosen)
    return flood(run, scratch, graph, seeds, kinds)


def _mentions(graph: Graph, block: int) -> np.ndarray:
    return np.bincount(graph.head(block).ravel(), minlength=graph.slots(block))


def _represent(graph: Graph, mentions: PerBlock, block: int) -> np.ndarray:
    total = mentions(block)[: graph.blocks.size(block)].copy()
    for reader in graph.readers(block):
        slots, places = graph.slots_in(reader, block)
        total[places] += mentions(reader)[slots]
    return total >= graph.k


def _into_representatives(graph: Graph, overlaps: Stage, chosen: PerBlock, block: int) -> np.ndarray:
    kinds = np.where(overlaps[block]["strong"], np.uint8(OPEN), np.uint8(DEAD_END))
    return np.where(graph.by_slot(chosen, block)[graph.head(block)], kinds, np.uint8(CLOSED))


def knn_vote(run: Run, scratch: Folder, graph: Graph, seeds: Seeds) -> PerBlock:
    """Into sites that are no outliers, along edges no longer than their mean distance to a neighbour."""
    reach = functools.partial(_reach, graph)
    longest = functools.partial(_longest_edge, graph, _mean(run, graph, reach))
    kinds = functools.partial(_short_edges, graph, stored(run, scratch.scratch("longest"), graph, longest))
    return flood(run, scratch, graph, seeds, kinds)


def _reach(graph: Graph, block: int) -> np.ndarray:
    return distances(graph.blocks.space, graph.lists.stage[block]["rdist"][:, -1])


def _longest_edge(graph: Graph, mean_reach: float, block: int) -> np.ndarray:
    return np.where(_reach(graph, block) > mean_reach, -1.0, graph.lists.stage[block]["mean_distance"])


def _short_edges(graph: Graph, longest: PerBlock, block: int) -> np.ndarray:
    return (graph.distance(block) <= graph.by_slot(longest, block)[graph.head(block)]).view(np.uint8)


def mutual(run: Run, scratch: Folder, graph: Graph, seeds: Seeds) -> PerBlock:
    """From the centres to their neighbours, then between mutual neighbours by falling mutual proximity."""
    spacing = math.exp(_mean(run, graph, functools.partial(_log_spacing, graph)))
    one_way = functools.partial(_proximities, graph, _PROXIMITY_UNIT * spacing)
    costs = functools.partial(
        _mutual_costs, graph, seeds, stored(run, scratch.scratch("near"), graph, one_way)
    )
    return grow_forest(run, scratch, graph, seeds, costs)


def _log_spacing(graph: Graph, block: int) -> np.ndarray:
    return np.log(np.maximum(graph.lists.stage[block]["mean_distance"], 1e-150))


def _proximities(graph: Graph, unit: float, block: int) -> np.ndarray:
    blocks, k = graph.blocks, graph.k
    site, numbers = graph.lists.stage[block]["site"], blocks.numbers(block)
    filled, out = (k // WIDTH + 1) * WIDTH, np.empty(site.shape)
    step = max(_SLAB_VALUES // (filled * blocks.columns), 1)
    for start in range(0, len(site), step):
        slab = slice(start, start + step)
        members = np.hstack([site[slab], np.repeat(numbers[slab, None], filled - k, axis=1)])
        distinct, index = np.unique(members.ravel(), return_inverse=True)
        points = pack(blocks.gather_points(distinct), index)
        out[slab] = proximities(blocks.space, points.reshape(len(members), -1, *points.shape[1:]), k, unit)
    return out


def _mutual_costs(graph: Graph, seeds: Seeds, one_way: PerBlock, block: int) -> np.ndarray:
    back = np.zeros(graph.head(block).shape)
    for far, other, places in graph.far_ends(block):
        reverse_values(graph.head(block), far, one_way(other)[places], back)
    cost = np.where(back > 0, -back * one_way(block), np.inf)
    cost[np.isin(graph.blocks.numbers(block), seeds.centers.column("site"))] = -np.inf
    return cost


def _mean(run: Run, graph: Graph, values: PerBlock) -> float:
    """Over all sites, rounded up, so that equal values are not above their mean."""
    largest = max(run.map(functools.partial(_largest, values), graph.blocks.count))
    step = 2.0 ** math.frexp(largest)[1] / _GRID
    return (
        sum(run.map(functools.partial(_steps, values, step), graph.blocks.count)) / graph.blocks.sites * step
    )


def _largest(values: PerBlock, block: int) -> float:
    return float(np.abs(values(block)).max(initial=0.0))


def _steps(values: PerBlock, step: float, block: int) -> int:
    return int(np.ceil(values(block) / step).astype(np.int64).sum())
