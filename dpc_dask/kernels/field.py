"""Kernels that spread sites onto a regular grid of nodes, and read Gaussian sums back from it.

Everything has three axes. With fewer columns, the first axes have one node. Nodes are stored in tiles
with SIDE nodes along each real axis, and a cell is as large as a tile. The sites of a cell touch one
patch of whole tiles, centred on it.
"""

from typing import NamedTuple

import numpy as np

from dpc_dask.kernels import lanes
from dpc_dask.kernels.gaussian import exp_negative, split
from dpc_dask.kernels.jit import inlined, kernel
from dpc_dask.kernels.lanes import WIDTH

SIDE = 8


class Window(NamedTuple):
    """The weight exp(-(node - site)^2) that links a site and a node, in units in which it is that simple."""

    nodes: np.ndarray  # along an axis of a patch, from its cell's corner; a multiple of WIDTH
    least: float  # smaller weights may be left out
    weights: np.ndarray  # scratch: (3, nodes), all 1 on the axes that are not real
    patch: np.ndarray  # scratch: (2, nodes or 1, nodes or 1, nodes), the coarse and the fine sums


class Members(NamedTuple):
    """Sites, sorted by cell."""

    offsets: np.ndarray  # (sites, columns): from the cell's corner
    starts: np.ndarray  # of each cell's run of sites, and the number of sites
    tiles: np.ndarray  # (cells, tiles of a patch): places in the array of tiles, or -1 for an empty one


@inlined
def _weigh(window: Window, offsets: np.ndarray, site: int) -> None:
    width, columns = len(window.nodes), offsets.shape[1]
    for column in range(columns):
        for at in range(0, width, WIDTH):
            gap = lanes.load(window.nodes, at) - offsets[site, column]
            weight = exp_negative(lanes.minimum(gap * gap, 700.0))
            lanes.store(window.weights, (3 - columns + column) * width + at, weight)


@inlined
def _locate(patch: np.ndarray, x: int, y: int, z: int) -> int:
    """The tile of a patch that holds a node."""
    across = patch.shape[3] // SIDE
    return ((x // SIDE) * across + y // SIDE) * across + z // SIDE


@kernel
def spread(
    window: Window,
    members: Members,
    mass: np.ndarray,
    coarse_shift: float,
    fine_shift: float,
    tiles: np.ndarray,
) -> None:
    """Add mass * weight to (tiles, 2, SIDE or 1, SIDE or 1, SIDE) coarse and fine sums."""
    patch, weights, width = window.patch, window.weights, len(window.nodes)
    fine_from = patch.size // 2
    for cell in range(len(members.tiles)):
        for at in range(0, patch.size, WIDTH):
            lanes.store(patch, at, lanes.full(0.0))
        for site in range(members.starts[cell], members.starts[cell + 1]):
            _weigh(window, members.offsets, site)
            for x in range(patch.shape[1]):
                for y in range(patch.shape[2]):
                    weight = lanes.item(weights, x) * lanes.item(weights, width + y)
                    if weight < window.least:
                        continue
                    weight *= lanes.item(mass, site)
                    for z in range(0, width, WIDTH):
                        coarse, fine = split(
                            lanes.load(weights, 2 * width + z) * weight, coarse_shift, fine_shift
                        )
                        at = (x * patch.shape[2] + y) * width + z
                        coarse += lanes.load(patch, at)
                        fine += lanes.load(patch, fine_from + at)
                        lanes.store(patch, at, coarse)
                        lanes.store(patch, fine_from + at, fine)
        for x in range(patch.shape[1]):
            for y in range(patch.shape[2]):
                for z in range(width):
                    tile = members.tiles[cell, _locate(patch, x, y, z)]
                    tiles[tile, 0, x % SIDE, y % SIDE, z % SIDE] += patch[0, x, y, z]
                    tiles[tile, 1, x % SIDE, y % SIDE, z % SIDE] += patch[1, x, y, z]


@kernel
def collect(window: Window, members: Members, tiles: np.ndarray, out: np.ndarray) -> None:
    """Each site's sum of weight * value over (tiles, SIDE or 1, SIDE or 1, SIDE) nodes, in a fixed order."""
    patch, weights, width = window.patch, window.weights, len(window.nodes)
    for cell in range(len(members.tiles)):
        for x in range(patch.shape[1]):
            for y in range(patch.shape[2]):
                for z in range(width):
                    tile = members.tiles[cell, _locate(patch, x, y, z)]
                    patch[0, x, y, z] = tiles[tile, x % SIDE, y % SIDE, z % SIDE] if tile >= 0 else 0.0
        for site in range(members.starts[cell], members.starts[cell + 1]):
            _weigh(window, members.offsets, site)
            total = lanes.full(0.0)
            for z in range(0, width, WIDTH):
                column = lanes.full(0.0)
                for x in range(patch.shape[1]):
                    for y in range(patch.shape[2]):
                        weight = lanes.item(weights, x) * lanes.item(weights, width + y)
                        if weight >= window.least:
                            column += lanes.load(patch, (x * patch.shape[2] + y) * width + z) * weight
                total += column * lanes.load(weights, 2 * width + z)
            result = 0.0
            for lane in range(WIDTH):
                result += lanes.lane(total, lane)
            out[site] = result
