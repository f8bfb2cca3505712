"""The passes over all sites. Exemplars and candidates are tables with `site`, `row` and `points`."""

import functools
from collections.abc import Callable

import numpy as np

from dpc_dask.affinity.sizes import extent, room_bytes
from dpc_dask.affinity.targets import Targets, has_means
from dpc_dask.kernels import members
from dpc_dask.kernels.tree import unpack
from dpc_dask.runtime.run import Folder, Run, add_up, concatenate, take
from dpc_dask.stages.blocks import Blocks
from dpc_dask.stages.labels import Labels
from dpc_dask.store.records import Record

Labeller = Callable[[int], np.ndarray]  # a block's int32 labels


def _nearest(targets: Targets, sites: np.ndarray, block: int) -> tuple[np.ndarray, np.ndarray]:
    """A target's own site stays with it, even if another is at distance 0."""
    blocks = targets.blocks
    label, squares = targets.nearest(blocks[block]["points"], blocks.size(block))
    own = np.flatnonzero((sites >= blocks.offsets[block]) & (sites < blocks.offsets[block + 1]))
    label[sites[own] - blocks.offsets[block]] = own
    return label, squares


def _nearest_label(targets: Targets, sites: np.ndarray, kept: Folder | None, block: int) -> np.ndarray:
    label = _nearest(targets, sites, block)[0]
    if kept is not None:
        kept.put(block, {"label": label})
    return label


def group_around(
    run: Run, blocks: Blocks, table: Record, kept: Folder | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Give each site to its nearest in the table. Gives the groups' masses and means; labels go to `kept`."""
    labeller = functools.partial(_nearest_label, Targets(blocks, table["points"]), table["site"], kept)
    return _masses_and_means(run, blocks, labeller, table["points"])


def _masses_and_means(
    run: Run, blocks: Blocks, labeller: Labeller, anchors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Means are summed as offsets from a member, the anchor, which stands in if the metric has none."""
    # Where the sums are large, a task takes several blocks, so that few wait to be merged.
    affordable = room_bytes(run.engine.resources) // (8 * anchors.nbytes)
    shares = min(max(affordable, run.engine.resources.workers), blocks.count)
    sums = run.reduce(functools.partial(_share_sums, blocks, labeller, anchors, shares), shares, add_up)
    if not has_means(blocks):
        return sums["mass"], anchors
    return sums["mass"], anchors + sums["offsets"].sum(axis=2) / np.maximum(sums["mass"], 5e-324)[:, None]


def _share_sums(blocks: Blocks, labeller: Labeller, anchors: np.ndarray, shares: int, share: int) -> Record:
    mass, offsets = np.zeros(len(anchors)), np.zeros((*anchors.shape, 2 * has_means(blocks)))
    rounders = members.rounders(blocks.mass * extent(blocks), blocks.sites)
    for block in range(share, blocks.count, shares):
        weight, label = blocks.masses(block), labeller(block)
        mass += np.bincount(label, weight, len(anchors))  # masses lie on a grid, so this is exact
        if has_means(blocks):
            members.add_offsets(blocks[block]["points"], weight, label, anchors, rounders, offsets)
    return {"mass": mass, "offsets": offsets}


def within_cluster_squares(run: Run, labels: Labels) -> float:
    """The weighted sum of squared distances from the density-peaks clusters' means."""
    blocks = labels.centers.parents.blocks
    anchors = blocks.gather_points(labels.centers.column("site"))
    means = _masses_and_means(run, blocks, labels.label, anchors)[1]
    task = functools.partial(_block_squares, blocks, labels.label, means)
    return members.unbinned(run.reduce(task, blocks.count, sum))


def _block_squares(blocks: Blocks, labeller: Labeller, means: np.ndarray, block: int) -> np.ndarray:
    squares = members.squares_from(blocks[block]["points"], labeller(block), means)
    return members.binned(blocks.masses(block) * squares)


def move_to_means(run: Run, scratch: Folder, blocks: Blocks, exemplars: Record) -> Record:
    """Move each exemplar to the member that is nearest to its cluster's mean."""
    means = group_around(run, blocks, exemplars, scratch)[1]
    task = functools.partial(_central_in_block, blocks, scratch, means)
    return run.reduce(task, blocks.count, functools.partial(_most_central, len(means)))


def _central_in_block(blocks: Blocks, labels: Folder, means: np.ndarray, block: int) -> Record:
    record, label = blocks[block], labels[block]["label"]
    squares = members.squares_from(record["points"], label, means)
    places = members.cheapest(label, squares, record["row"], len(means))
    table = take({"label": label, "squares": squares, "row": record["row"]}, places)
    return table | {"site": places + blocks.offsets[block], "points": unpack(record["points"], places)}


def _most_central(count: int, tables: list[Record]) -> Record:
    table = concatenate(tables)
    return take(table, members.cheapest(table["label"], table["squares"], table["row"], count))


def assign(run: Run, folder: Folder, blocks: Blocks, exemplars: Record) -> float:
    """Store each site's nearest exemplar as `label`. Gives the weighted sum of squared distances."""
    task = functools.partial(_assign_block, Targets(blocks, exemplars["points"]), exemplars["site"])
    return members.unbinned(run.fill(folder, blocks.count, task, add_up)["squares"])


def _assign_block(targets: Targets, sites: np.ndarray, block: int) -> Record:
    label, squares = _nearest(targets, sites, block)
    return {"label": label, "@squares": members.binned(targets.blocks.masses(block) * squares)}
