"""The nearest site to points from outside the model."""

import functools
from dataclasses import dataclass

import numpy as np

from dpc_dask.kernels.denser import RDIST, SITE
from dpc_dask.kernels.grouping import group
from dpc_dask.kernels.rows import route
from dpc_dask.kernels.tree import Tree, pack
from dpc_dask.stages.density import Density
from dpc_dask.stages.partition import Cuts
from dpc_dask.stages.search import nearest_sites


@dataclass(frozen=True)
class Locator:
    """Points are (count, columns), valid, and in the sites' space."""

    density: Density

    @functools.cached_property
    def _cuts(self) -> Cuts:
        blocks = self.density.blocks
        return _cuts_between(blocks.stage.summary["box"], np.flatnonzero(np.diff(blocks.offsets)))

    def homes(self, points: np.ndarray) -> np.ndarray:
        """The block in which each point's search should start."""
        return _follow(self._cuts, points)

    def nearest(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each point's nearest site, of equally near ones the densest, and the rdist to it."""
        sites, rdist = np.empty(len(points), np.int64), np.empty(len(points))
        order, bounds = group(self.homes(points), self.density.blocks.count)
        for block in np.flatnonzero(np.diff(bounds)).tolist():
            places = order[bounds[block] : bounds[block + 1]]
            here = points if len(places) == len(points) else points.take(places, axis=0)
            cuts = _cuts_of_tree(self.density.blocks.tree(block))
            by_leaf = group(_follow(cuts, here), cuts.blocks)[0]
            packed, places = pack(here, by_leaf), places.take(by_leaf)
            found = nearest_sites(self.density.blocks, self.density.stage, packed, len(places), block)
            sites[places], rdist[places] = found[SITE], found[RDIST]
        return sites, rdist


def _follow(cuts: Cuts, points: np.ndarray) -> np.ndarray:
    ends = np.empty(len(points), np.int64)
    route(points, cuts.columns, cuts.values, cuts.children, ends)
    return ends


def _cuts_of_tree(tree: Tree) -> Cuts:
    """Cuts that lead to a tree's leaves. The unused node 0 sends everything to the root."""
    leaves, columns = len(tree.splits), tree.splits.astype(np.int64)
    children = np.arange(2 * leaves)
    values = tree.boxes[children[1::2], 0, columns]
    children[leaves:] = -1 - np.arange(leaves)
    columns[0], values[0] = 0, -np.inf
    return Cuts(columns, values, children.reshape(leaves, 2), leaves)


def _cuts_between(boxes: np.ndarray, blocks: np.ndarray) -> Cuts:
    """Cuts that part the boxes of `blocks`. They lie in the order of a k-d tree, so there is always a gap."""
    columns, values, children = [0], [np.inf], [[-1, -1]]
    pending = [(0, 0, blocks)]
    while pending:
        parent, side, members = pending.pop()
        if len(members) == 1:
            children[parent][side] = -1 - int(members[0])
            continue
        below = np.maximum.accumulate(boxes[members[:-1], 1])
        above = np.minimum.accumulate(boxes[members[:0:-1], 0])[::-1]
        places, parting = np.nonzero(below < above)
        best = np.argmin(np.abs(2 * places + 2 - len(members)))
        place, column = int(places[best]), int(parting[best])
        children[parent][side] = node = len(columns)
        columns.append(column)
        values.append((below[place, column] + above[place, column]) / 2)
        children.append([-1, -1])
        pending += [(node, 0, members[: place + 1]), (node, 1, members[place + 1 :])]
    return Cuts(np.array(columns), np.array(values), np.array(children), len(boxes))
