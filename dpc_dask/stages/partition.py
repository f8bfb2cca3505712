"""Cut space into blocks, send each row to its block, fold equal rows into sites, and build the trees."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from dpc_dask.errors import InputError
from dpc_dask.kernels import rows as row_kernels
from dpc_dask.kernels import tree as trees
from dpc_dask.kernels.grouping import moved
from dpc_dask.runtime.exchange import Mail, exchange, narrowest
from dpc_dask.runtime.run import Folder, Run, Stage, take
from dpc_dask.stages.blocks import Blocks, ones
from dpc_dask.stages.geometry import Geometry, Statistics
from dpc_dask.stages.moments import moments
from dpc_dask.stages.scan import Scan, invalid_rows, mass_grid
from dpc_dask.store.records import Record

FITTED = "fitted."  # prefix of the geometry's parameters in the summary


@dataclass(frozen=True)
class Sizes:
    block_rows: int  # the aim; a block may hold a third more
    chunk_rows: int  # input rows that are routed, and written back, at a time


class Cuts(NamedTuple):
    """A binary tree of cuts: a row goes to the second child if its value is at least the cut."""

    columns: np.ndarray
    values: np.ndarray
    children: np.ndarray  # (cuts, 2); the child -1 - b is block b
    blocks: int


def partition(
    run: Run, key: Any, scan: Callable[[], Scan], geometry: Geometry, sizes: Sizes, skip_invalid: bool
) -> Blocks:
    """`key` stands for the input and the geometry. The input is scanned only if the blocks are not stored."""

    def compute(folder: Folder) -> Record:
        found = scan()
        fitted = _fit(run, found, geometry)
        chunks = -(-found.rows // sizes.chunk_rows)
        cuts, piles = _choose_cuts(found, fitted, sizes.block_rows, chunks)
        send = functools.partial(_route_chunk, found, fitted, cuts, sizes.chunk_rows, piles)
        mail = exchange(
            run, folder.scratch("mail"), _Chunks(folder.store, folder.name), chunks, cuts.blocks, send
        )
        _check_images(mail, found, geometry, skip_invalid)
        summary = dict(run.fill(folder, cuts.blocks, functools.partial(_build_block, mail)))
        if not summary["sites"].any():
            raise InputError("Every valid row has the weight 0, so there is nothing to cluster.")
        found.stage.drop()
        summary["has_copies"] = piles or summary["has_copies"].any()
        summary |= {"rows": found.rows, "chunk_rows": sizes.chunk_rows, "block_rows": sizes.block_rows}
        return summary | {FITTED + name: value for name, value in fitted.fitted.items()}

    stage = run.stage("partition", [key, sizes], compute)
    return open_blocks(stage, geometry)


def open_blocks(stage: Stage, geometry: Geometry) -> Blocks:
    fitted = {
        name.removeprefix(FITTED): value for name, value in stage.summary.items() if name.startswith(FITTED)
    }
    return Blocks(stage, replace(geometry, fitted=fitted))


class _Chunks(Folder):
    """The records of the input's chunks, which lie beside those of the blocks."""

    def key(self, record: int | str) -> str:
        return super().key(f"chunk-{record}")


def _fit(run: Run, found: Scan, geometry: Geometry) -> Geometry:
    low, high = found.stage.summary["box"]
    if geometry.metric.check:
        geometry.metric.check(low, high)
    statistics = Statistics(low, high, lambda: moments(run, found, False), lambda: moments(run, found, True))
    return geometry.fitted_to(statistics)


def _choose_cuts(found: Scan, geometry: Geometry, block_rows: int, chunks: int) -> tuple[Cuts, bool]:
    """The cuts, and whether the sample shows piles of equal rows."""
    sample = geometry.transform(found.sample())
    sample = sample[np.isfinite(sample).all(axis=1)]
    load = np.full(len(sample), found.rows / max(len(sample), 1))
    folded = row_kernels.fold(sample)
    if folded is not None:  # a pile reaches its block as one row from each chunk
        sample, load = sample[folded[0]], np.clip(chunks, load[0], np.bincount(folded[1]) * load[0])
    columns, values, children = [0], [np.inf], [[-1, -1]]  # a first cut that every row passes on the left
    blocks, pending = 0, [(0, 0, np.arange(len(sample)))]
    while pending:
        parent, side, members = pending.pop()
        cut = _cut(sample.take(members, axis=0), load[members], block_rows)
        if cut is None:
            children[parent][side] = -1 - blocks
            blocks += 1
            continue
        children[parent][side] = node = len(columns)
        columns.append(cut[0])
        values.append(cut[1])
        children.append([-1, -1])
        right = sample[members, cut[0]] >= cut[1]
        pending += [(node, 1, members[right]), (node, 0, members[~right])]
    piles = folded is not None and np.bincount(folded[1]).max() > 2
    return Cuts(np.array(columns), np.array(values), np.array(children), blocks), bool(piles)


def _cut(points: np.ndarray, load: np.ndarray, block_rows: int) -> tuple[int, float] | None:
    """The column and value that leave about a whole number of blocks on each side."""
    parts = int(np.ceil(load.sum() / block_rows - 0.1))
    if parts < 2 or len(points) < 2:
        return None
    spread = np.abs(points[:: len(points) // 500 + 1] - points[len(points) // 2]).mean(axis=0)
    column = int(np.argmax(spread if spread.any() else np.ptp(points, axis=0)))
    order = np.argsort(points[:, column])
    values, below = points[order, column], np.cumsum(load[order])
    steps = np.flatnonzero(values[1:] > values[:-1])
    step = steps[np.argmin(np.abs(below[steps] - below[-1] * (parts // 2) / parts))]
    return column, float(values[step + 1])


def _route_chunk(
    found: Scan, geometry: Geometry, cuts: Cuts, chunk_rows: int, piles: bool, chunk: int
) -> tuple[Record, np.ndarray, Record]:
    start = chunk * chunk_rows
    rows = found.read(start, min(start + chunk_rows, found.rows))
    points, valid = geometry.transform(rows["points"]), rows["valid"].copy()
    if points is not rows["points"]:
        row_kernels.survey(points, valid)
    no_image = np.flatnonzero(valid != rows["valid"])
    kept: dict[str, Any] = {name: rows[name] for name in ("id", "truth") if name in rows}
    kept |= {"@no_image": np.array(len(no_image)), "@first_no_image": start + no_image[:1]}

    table = {"row": np.arange(start, start + len(points), dtype=narrowest(found.rows)), "points": points}
    if "weight" in rows:
        grid = mass_grid(found)
        table["mass"] = np.maximum(np.rint(rows["weight"] / grid), rows["weight"] > 0) * grid
    elif piles:
        table["mass"] = np.ones(len(points))
    if not valid.all():
        table, kept["invalid"] = take(table, np.flatnonzero(valid)), np.flatnonzero(~valid)
    if piles and (folded := row_kernels.fold(table["points"])) is not None:
        firsts, groups = folded
        copies = _copies(firsts, groups)
        kept["copy"] = (table["row"][copies] - start).astype(np.int32)
        kept["original"] = (table["row"][firsts[groups[copies]]] - start).astype(np.int32)
        table = take(table, firsts) | {"mass": np.bincount(groups, table["mass"])}
    block = np.empty(len(table["row"]), np.int64)
    row_kernels.route(table["points"], cuts.columns, cuts.values, cuts.children, block)
    return table, block, kept


def _check_images(mail: Mail, found: Scan, geometry: Geometry, skip_invalid: bool) -> None:
    lost = sum(int(chunk["no_image"]) for chunk in mail.sent)
    invalid = lost + int(found.stage.summary["invalid"])
    if lost and (not skip_invalid or invalid == found.rows):
        first = int(np.concatenate([chunk["first_no_image"] for chunk in mail.sent])[0])
        raise invalid_rows(invalid, found.rows, first, geometry.metric.no_image)


def _build_block(mail: Mail, block: int) -> Record:
    """A row that shares its position with an earlier one is a copy: `copy_row`, at `copy_site`.

    Sites without mass take no part. They are kept as guests, and numbered after the others.
    """
    sites = members = mail.receive(block)
    copies = originals = guests = np.empty(0, np.int64)
    if (folded := row_kernels.fold(members["points"])) is not None:
        firsts, groups = folded
        sites = take(members, firsts) | {"mass": np.bincount(groups, members.get("mass")).astype(np.float64)}
        copies = _copies(firsts, groups)
        originals = groups[copies]
    if "mass" in sites and not sites["mass"].all():
        weighted, guests = np.flatnonzero(sites["mass"]), np.flatnonzero(sites["mass"] == 0)
        tree, order = trees.build(sites["points"][weighted])
        order, guests = weighted[order], guests[trees.leaf_order(sites["points"][guests])]
    else:
        tree, order = trees.build(sites["points"])
    if len(copies):
        places = np.concatenate([order, guests], dtype=np.int32)
        originals = moved(np.arange(len(places)), places)[originals]
    mass = sites["mass"].take(order) if "mass" in sites else ones(tree.sites)
    return {
        "points": tree.points,
        "boxes": tree.boxes,
        "splits": tree.splits,
        "row": sites["row"].take(order).astype(np.int64),
        **({"mass": mass} if "mass" in sites else {}),
        "node_mass": trees.node_sums(tree, mass),
        "copy_row": members["row"][copies],
        "copy_site": originals.astype(np.int32),
        "guest_points": sites["points"][guests],
        "guest_row": sites["row"][guests],
        "@sites": tree.sites,
        "@has_copies": folded is not None,
        "@box": tree.boxes[1],
        "@mass": mass.sum(),
        "@lightest": (lightest := mass.min(initial=np.inf)),
        "@light_sites": np.count_nonzero(mass == lightest),
    }


def _copies(firsts: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return np.flatnonzero(firsts[groups] != np.arange(len(groups)))
