"""Gaussian sums over crowded sites in linear time, through a field on one global grid.

In units of dc, exp(-|x - y|^2) is a constant times the integral over z of exp(-2 |x - z|^2) times
exp(-2 |z - y|^2). On nodes z that are h apart, the trapezoid rule gives it with a relative error of
2 exp(-(pi / 2h)^2) for each column, however far apart x and y are. All terms are positive, so that
holds for any sum of them too. So the sites y are spread onto the nodes, and each x reads the nodes near it.

Only the sites of crowded districts, which are two cells wide, are spread. The others would need more
nodes than they have neighbours. A block's record holds the loose `mass`, which is 0 for a crowded site, and
the `pieces` of its share of the field, as the boxes of their tiles. Each piece is a record of its own.
"""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dpc_dask.kernels import field as kernels
from dpc_dask.kernels.field import SIDE, Members, Window
from dpc_dask.kernels.grouping import group
from dpc_dask.kernels.lanes import WIDTH
from dpc_dask.kernels.numbering import Numbering
from dpc_dask.kernels.spaces import Euclidean
from dpc_dask.kernels.tree import aligned, node_sums
from dpc_dask.runtime.run import Folder, Run
from dpc_dask.stages.blocks import Blocks
from dpc_dask.store.records import Record

CROWDED = {1: 32, 2: 192, 3: 4096}  # by columns: the sites of a district from which the grid costs less
PIECE_VALUES = 1 << 19  # the most nodes, or references to tiles, that a task handles at once
_GRID_ERROR = 3e-8  # relative
_WINDOW_ERROR = 3e-8  # the most that the nodes left out may add up to
_FARTHEST_CELL = 2**44  # up to here, a cell's corner is exact


@dataclass(frozen=True)
class Grid:
    origin: np.ndarray
    cell_size: float
    step: float  # between nodes, in units of dc
    reach: float  # from a site to its nodes, in units of dc
    shifts: tuple[float, float]  # for `kernels.gaussian.split`

    @classmethod
    def over(cls, blocks: Blocks, dc: float, shifts: tuple[float, float]) -> "Grid":
        columns, boxes = blocks.columns, blocks.stage.summary["box"]
        step = math.pi / 2 / math.sqrt(math.log(2 * columns / _GRID_ERROR))
        fraction, exponent = math.frexp(SIDE * step * dc)
        cell_size = math.ldexp(math.floor(fraction * 256), exponent - 8)  # few bits, so multiples are exact
        # The nodes beyond the reach of either site give a pair at most 2 * 2^(columns / 2) exp(-2 reach^2).
        reach = math.sqrt(math.log(2 ** (1 + columns / 2) * max(blocks.mass, 1.0) / _WINDOW_ERROR) / 2)
        low, high = boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)
        origin = np.where(high - low < np.minimum(np.abs(low), np.abs(high)), low, 0.0)  # subtracts exactly
        return cls(origin, cell_size, cell_size / SIDE / dc, reach, shifts)

    @property
    def columns(self) -> int:
        return len(self.origin)

    @property
    def width(self) -> int:
        """The nodes along a patch. The first one outside lies (width - SIDE + 1) / 2 steps from the cell."""
        return WIDTH * math.ceil((2 * self.reach / self.step + SIDE - 1) / WIDTH)

    @functools.cached_property
    def patch_tiles(self) -> np.ndarray:
        """(tiles, columns): the keys of the tiles of a patch, less the key of its cell."""
        return np.array(list(np.ndindex(*[self.width // SIDE] * self.columns)))

    @property
    def most_tiles(self) -> int:
        return max(PIECE_VALUES // SIDE**self.columns, len(self.patch_tiles))

    def cube(self, side: int) -> tuple[int, ...]:
        return (1,) * (3 - self.columns) + (side,) * self.columns

    def cells(self, points: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            cells = points - self.origin
            cells /= self.cell_size
        return np.floor(cells.clip(-_FARTHEST_CELL, _FARTHEST_CELL, out=cells), out=cells).astype(np.int64)

    def window(self) -> Window:
        nodes = (np.arange(self.width) - (self.width - SIDE - 1) / 2) * (self.step * math.sqrt(2))
        weights, patch = aligned((3, self.width)), aligned((2, *self.cube(self.width)))
        weights[:] = 1.0
        return Window(nodes, math.exp(-2 * self.reach**2), weights, patch)

    def members(
        self, points: np.ndarray, cells: np.ndarray, counts: np.ndarray, tiles: np.ndarray
    ) -> Members:
        """Of points that are sorted by cell."""
        offsets = points - self.origin
        offsets -= np.repeat(cells * self.cell_size, counts, axis=0)
        offsets *= SIDE * self.step * math.sqrt(2) / self.cell_size
        return Members(offsets, np.concatenate([[0], np.cumsum(counts)]), tiles)


@dataclass(frozen=True)
class Field:
    blocks: Blocks
    grid: Grid
    cells: Folder  # for each block: its cells' `key` and `count`, and the `order` of its sites by cell
    shares: Folder
    has_loose: np.ndarray  # by block
    box: np.ndarray  # (blocks, 2, columns): of the tiles of each block's share


def build_field(
    run: Run, folder: Folder, blocks: Blocks, dc: float, shifts: tuple[float, float]
) -> Field | None:
    """None if the grid does not serve this space, or no site is crowded."""
    if not isinstance(blocks.space, Euclidean) or blocks.space.period is not None:
        return None
    if blocks.sites < CROWDED.get(blocks.columns, math.inf):
        return None
    grid = Grid.over(blocks, dc, shifts)
    cells, shares = folder.scratch("cells"), folder.scratch("field")
    districts = run.fill(cells, blocks.count, functools.partial(_sort_by_cell, blocks, grid))["districts"]
    task = functools.partial(_share, blocks, grid, cells, districts, shares)
    summary = run.fill(shares, blocks.count, task)
    if not summary["has_crowded"].any():
        return None
    return Field(blocks, grid, cells, shares, summary["has_loose"], summary["box"])


def _box(keys: np.ndarray) -> np.ndarray:
    """Of no keys, a box that meets no other."""
    return np.stack([keys.min(axis=0, initial=2**62), keys.max(axis=0, initial=-(2**62))])


def _meeting(boxes: np.ndarray, box: np.ndarray) -> list[int]:
    return np.flatnonzero(((boxes[:, 0] <= box[1]) & (boxes[:, 1] >= box[0])).all(axis=1)).tolist()


def _sort_by_cell(blocks: Blocks, grid: Grid, block: int) -> Record:
    cells = Numbering(grid.columns, blocks.size(block))
    order, bounds = group(cells.add(grid.cells(blocks.points(block))), cells.count)
    key, count = cells.keys.copy(), np.diff(bounds).astype(np.int32)
    return {"key": key, "count": count, "order": order.astype(np.int32), "@districts": _box(key) >> 1}


def _crowded_cells(grid: Grid, cells: Folder, district_boxes: np.ndarray, block: int) -> np.ndarray:
    """A mask over a block's cells. It counts the sites of all blocks, so it does not depend on the cuts."""
    key = cells[block]["key"]
    districts = Numbering(grid.columns, len(key))
    district = districts.add(key >> 1)
    sites = np.zeros(districts.count + 1)
    for other in _meeting(district_boxes, district_boxes[block]):
        record = cells[other]
        sites += np.bincount(districts.find(record["key"] >> 1) + 1, record["count"], len(sites))
    return (sites[district + 1] >= CROWDED[grid.columns]) & (np.abs(key) < _FARTHEST_CELL // 2).all(axis=1)


def _batches(grid: Grid, cells: np.ndarray) -> Iterator[np.ndarray]:
    """Runs of the given cells whose references to tiles are few enough for a task."""
    step = max(PIECE_VALUES // 4 // len(grid.patch_tiles), 1)
    return (cells[first : first + step] for first in range(0, len(cells), step))


def _sites_of(record: Record, cells: np.ndarray) -> np.ndarray:
    """The places in their block of the sites of some cells, sorted by cell."""
    counts = record["count"][cells]
    skipped = np.cumsum(record["count"][: cells[-1] + 1])[cells] - np.cumsum(counts)
    return record["order"][np.repeat(skipped, counts) + np.arange(counts.sum())]


def _share(
    blocks: Blocks, grid: Grid, cells: Folder, district_boxes: np.ndarray, shares: Folder, block: int
) -> Record:
    record, points, mass = cells[block], blocks.points(block), blocks.masses(block)
    loose_mass = mass.copy()
    boxes: list[np.ndarray] = []
    pending = list(_batches(grid, np.flatnonzero(_crowded_cells(grid, cells, district_boxes, block))))
    while pending:
        batch, tiles = pending.pop(), Numbering(grid.columns, grid.most_tiles)
        places = tiles.add(record["key"][batch, None] + grid.patch_tiles)
        if (places < 0).any():
            pending += np.array_split(batch, 2)
            continue
        sites, sums = _sites_of(record, batch), np.zeros((tiles.count, 2, *grid.cube(SIDE)))
        members = grid.members(
            points.take(sites, axis=0), record["key"][batch], record["count"][batch], places
        )
        kernels.spread(grid.window(), members, mass[sites], *grid.shifts, sums)
        shares.put(f"{block}-{len(boxes)}", {"key": tiles.keys.copy(), "sums": sums})
        loose_mass[sites] = 0.0
        boxes.append(_box(tiles.keys))
    pieces = np.array(boxes, np.int64).reshape(-1, 2, grid.columns)
    return {
        "mass": loose_mass,
        "node_mass": node_sums(blocks.tree(block), loose_mass),
        "pieces": pieces,
        "@box": _box(pieces.reshape(-1, grid.columns)),
        "@has_loose": loose_mass.any(),
        "@has_crowded": bool(boxes),
    }


def crowded_sums(field: Field, block: int) -> np.ndarray:
    """For each site of a block, the sum of mass * exp(-(distance / dc)^2) over all the crowded sites."""
    grid, record, points = field.grid, field.cells[block], field.blocks.points(block)
    sums, pending = np.zeros(len(points)), list(_batches(grid, np.arange(len(record["key"]))))
    while pending:
        batch = pending.pop()
        wanted = record["key"][batch, None] + grid.patch_tiles
        found = _tiles_within(field, np.stack([wanted[:, 0].min(axis=0), wanted[:, -1].max(axis=0)]))
        if found is None:
            pending += np.array_split(batch, 2)
            continue
        places = found[0].find(wanted)
        near = (places >= 0).any(axis=1)
        if near.any():
            batch, sites = batch[near], _sites_of(record, batch[near])
            own = points.take(sites, axis=0), record["key"][batch], record["count"][batch]
            values = np.empty(len(sites))
            kernels.collect(grid.window(), grid.members(*own, places[near]), found[1], values)
            sums[sites] = values
    return sums * (2 * grid.step / math.sqrt(math.pi)) ** grid.columns


def _tiles_within(field: Field, box: np.ndarray) -> tuple[Numbering, np.ndarray] | None:
    """The field's tiles in a box, added up over all the blocks' shares. None if they are too many."""
    grid = field.grid
    tiles, parts = Numbering(grid.columns, grid.most_tiles), []
    for block in _meeting(field.box, box):
        for piece in _meeting(field.shares[block]["pieces"], box):
            key = field.shares[f"{block}-{piece}"]["key"]
            inside = np.flatnonzero(((key >= box[0]) & (key <= box[1])).all(axis=1))
            parts.append((f"{block}-{piece}", inside, tiles.add(key[inside])))
            if (parts[-1][2] < 0).any():
                return None
    sums = np.zeros((tiles.count, 2, *grid.cube(SIDE)))
    for name, inside, places in parts:
        sums[places] += field.shares[name]["sums"][inside]
    return tiles, sums[:, 0] + sums[:, 1]
