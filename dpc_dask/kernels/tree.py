"""A block's k-d tree.

Sites are stored in leaf order, in packets of sixteen with the columns apart. Every split falls
between packets, so the tree needs no pointers: node n has the children 2n and 2n + 1.
"""

import math
from typing import NamedTuple

import numpy as np

from dpc_dask.kernels import lanes
from dpc_dask.kernels.jit import kernel
from dpc_dask.kernels.lanes import WIDTH
from dpc_dask.kernels.splitting import arrange, leaf_count


class Tree(NamedTuple):
    points: np.ndarray  # (packets, columns, WIDTH); the last packet is filled up with its last site
    boxes: np.ndarray  # (nodes, 2, columns): lowest and highest coordinates; node 0 is unused
    splits: np.ndarray  # (nodes / 2,) int32: the column that each inner node divides
    sites: int
    leaf_sites: int


def leaf_sites_for(columns: int) -> int:
    """Boxes prune less and cost more in many columns, so leaves grow."""
    return WIDTH if columns <= 2 else 2 * WIDTH if columns <= 5 else 4 * WIDTH if columns <= 24 else 8 * WIDTH


def build(points: np.ndarray) -> tuple[Tree, np.ndarray]:
    """The tree over (sites, columns) points, and the point that stands at each position."""
    sites, columns = points.shape
    order, splits = arrange(points)
    leaf_sites = leaf_sites_for(columns)
    packed = pack(points, order)
    boxes = _boxes(packed, sites, leaf_sites)
    return Tree(packed, boxes, splits[: len(boxes) // 2], sites, leaf_sites), order


def leaf_order(points: np.ndarray) -> np.ndarray:
    """An order that puts near points in one packet, as searches like their queries."""
    return arrange(points)[0]


def aligned(shape: tuple[int, ...], dtype: type = np.float64) -> np.ndarray:
    """An empty array that starts on a cache line, so that no load of lanes straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + 64, np.uint8)
    return raw[-raw.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


def pack(points: np.ndarray, order: np.ndarray | None = None) -> np.ndarray:
    """The rows `order` of (sites, columns) points, as packets."""
    order = np.arange(len(points)) if order is None else order
    packed = aligned((-(-len(order) // WIDTH), points.shape[1], WIDTH))
    _pack(np.ascontiguousarray(points), order, packed)
    return packed


def unpack(packed: np.ndarray, sites: np.ndarray) -> np.ndarray:
    """The (sites, columns) coordinates of the sites at the given positions."""
    return packed[sites // WIDTH, :, sites % WIDTH]


def node_ranges(tree: Tree, values: np.ndarray) -> np.ndarray:
    """(nodes, 2): the least and the greatest of a per-site value under each node."""
    padded = np.empty(-(-len(values) // WIDTH) * WIDTH)
    padded[: len(values)], padded[len(values) :] = values, values[-1:]
    return _boxes(padded.reshape(-1, 1, WIDTH), tree.sites, tree.leaf_sites)[:, :, 0]


def node_sums(tree: Tree, values: np.ndarray) -> np.ndarray:
    sums = np.zeros(len(tree.boxes))
    level = len(sums) // 2
    leaves = np.add.reduceat(values, np.arange(0, tree.sites, tree.leaf_sites))
    sums[level : level + len(leaves)] = leaves
    while level > 1:
        sums[level // 2 : level] = sums[level : 2 * level : 2] + sums[level + 1 : 2 * level : 2]
        level //= 2
    return sums


def site_sums(tree: Tree, node_values: np.ndarray) -> np.ndarray:
    """For each site, the sum of the values of the nodes above it."""
    sums = node_values[1:2]
    while 2 * len(sums) < len(node_values):
        sums = sums.repeat(2) + node_values[2 * len(sums) : 4 * len(sums)]
    return sums.repeat(tree.leaf_sites)[: tree.sites]


def over_boxes(leaves: np.ndarray) -> Tree:
    """A tree whose leaves are the given (count, 2, columns) boxes, and which holds no points."""
    count, _, columns = leaves.shape
    first = leaf_count(count, 1)
    boxes = np.empty((2 * first, 2, columns))
    boxes[:, 0], boxes[:, 1] = np.inf, -np.inf
    boxes[first : first + count] = leaves
    _join_boxes(boxes)
    return Tree(np.empty((0, columns, WIDTH)), boxes, np.zeros(first, np.int32), count, 1)


def _boxes(packed: np.ndarray, sites: int, leaf_sites: int) -> np.ndarray:
    boxes = np.zeros((2 * leaf_count(sites, leaf_sites), 2, packed.shape[1]))
    _leaf_boxes(packed, leaf_sites // WIDTH, boxes)
    _join_boxes(boxes)
    return boxes


@kernel
def _pack(points: np.ndarray, order: np.ndarray, packed: np.ndarray) -> None:
    for packet in range(len(packed)):
        for lane in range(WIDTH):
            at = min(packet * WIDTH + lane, len(order) - 1)
            lanes.prefetch(points, lanes.ahead(order, at) * points.shape[1])
            for column in range(points.shape[1]):
                packed[packet, column, lane] = lanes.item(points, order[at] * points.shape[1] + column)


@kernel
def _leaf_boxes(packed: np.ndarray, leaf_packets: int, boxes: np.ndarray) -> None:
    leaves, columns = len(boxes) // 2, packed.shape[1]
    for leaf in range(leaves):
        for column in range(columns):
            low, high = lanes.full(np.inf), lanes.full(-np.inf)
            for packet in range(leaf * leaf_packets, min((leaf + 1) * leaf_packets, len(packed))):
                values = lanes.load(packed, (packet * columns + column) * WIDTH)
                low, high = lanes.minimum(low, values), lanes.maximum(high, values)
            boxes[leaves + leaf, 0, column] = lanes.least(low)
            boxes[leaves + leaf, 1, column] = lanes.greatest(high)


@kernel
def _join_boxes(boxes: np.ndarray) -> None:
    for node in range(len(boxes) // 2 - 1, 0, -1):
        for column in range(boxes.shape[2]):
            boxes[node, 0, column] = min(boxes[2 * node, 0, column], boxes[2 * node + 1, 0, column])
            boxes[node, 1, column] = max(boxes[2 * node, 1, column], boxes[2 * node + 1, 1, column])
