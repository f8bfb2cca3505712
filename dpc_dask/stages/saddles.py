"""The merge tree: for every peak, the saddle at which it meets a higher one.

Basins are found, then the highest saddle of each pair of basins. The saddle tables are reduced up a
tree of groups of blocks. Each group settles the peaks whose saddles all lie inside it, and hands on
only a spanning forest of the rest, so no table grows much beyond the peaks along a group's border.

A block's record lists its peaks: `site` (its place in the block), `saddle_rho`, and `across`, the peak
of the basin on the saddle's other side. An island has no saddle: NaN and -1.
"""

import functools
from dataclasses import dataclass

import numpy as np

from dpc_dask.kernels import borders
from dpc_dask.kernels.forests import merge_peaks, sort_order
from dpc_dask.kernels.tree import node_ranges
from dpc_dask.runtime.run import FAN_IN, Folder, Run, Stage, concatenate, take
from dpc_dask.stages.chains import Chains, follow_chains, tag_link
from dpc_dask.stages.delta import Parents
from dpc_dask.stages.search import search_blocks
from dpc_dask.store.records import Record


@dataclass(frozen=True)
class MergeTree:
    stage: Stage
    parents: Parents


def find_merge_tree(run: Run, parents: Parents) -> MergeTree:
    blocks = parents.blocks

    def compute(folder: Folder) -> Record:
        chains = follow_chains(
            run, blocks, folder.scratch("chains"), functools.partial(_basin_links, parents)
        )
        basins, tables = folder.scratch("basins"), folder.scratch("tables")
        run.fill(basins, blocks.count, functools.partial(_basins, chains))
        found = run.fill(tables, blocks.count, functools.partial(_saddle_table, parents, basins), concatenate)
        levels = [folder.scratch("level0")]
        run.fill(
            levels[0], blocks.count, functools.partial(_reduce_block, parents, tables, found["mentions"])
        )
        groups = blocks.count
        while groups > 1:
            task = functools.partial(_reduce_group, levels[-1], groups, FAN_IN ** len(levels))
            levels.append(folder.scratch(f"level{len(levels)}"))
            groups = -(-groups // FAN_IN)
            run.fill(levels[-1], groups, task)
        return run.fill(folder, blocks.count, functools.partial(_collect_fates, parents, levels))

    return MergeTree(run.stage("saddles", [parents.stage], compute), parents)


def _peaks(parents: Parents, block: int) -> np.ndarray:
    return np.flatnonzero(parents.stage[block]["peak"])


def _basin_links(parents: Parents, block: int) -> np.ndarray:
    """A basin is tagged with its peak's site."""
    links, peaks = parents.stage[block]["parent"].copy(), _peaks(parents, block)
    links[peaks] = tag_link(peaks + parents.blocks.offsets[block])
    return links


def _basins(chains: Chains, block: int) -> Record:
    basin = chains.per_site(block, chains.end_tags(block).astype(np.float64))
    return {"basin": basin, "node_basin": node_ranges(chains.blocks.tree(block), basin)}


def _saddle_table(parents: Parents, basins: Folder, block: int) -> Record:
    """The saddles whose point lies in the block, and which other blocks' peaks they mention."""
    density, blocks = parents.density, parents.blocks
    own = density.rho(block), blocks[block]["row"], basins[block]["basin"]
    queries = density.queries(block, denser_only=True, of_peaks=True)

    def search_with(table: np.ndarray, free: np.ndarray, other: int) -> borders.Saddles:
        record, basin = density.stage[other], basins[other]
        theirs = record["rho"], blocks[other]["row"], basin["basin"], record["node_rho"], basin["node_basin"]
        return borders.Saddles(queries.radius, table, free, *own, *theirs)

    # A basin borders on six others in a plane. In more columns, basins are fewer and border on many more.
    expected = max(12 * len(_peaks(parents, block)), blocks.size(block) // 4)
    slots, free = 1 << (expected + 64).bit_length(), np.array([-1])
    while free[0] < 0:
        table, free = np.full((slots, 6), -1.0), np.array([slots * 3 // 4])
        search_blocks(
            blocks, queries, functools.partial(search_with, table, free), block, block_rho=density.block_rho
        )
        slots *= 4
    table = table[table[:, borders.BASIN] >= 0]
    ends = table[:, [borders.BASIN, borders.OTHER_BASIN]].astype(np.int64)
    foreign = np.unique(ends[(ends < blocks.offsets[block]) | (ends >= blocks.offsets[block + 1])])
    owners = np.unique(blocks.block_of(foreign))
    mentions = np.column_stack([owners, np.full(len(owners), block)])
    return {"ends": ends, "rank": table[:, borders.SADDLE_RHO :], "foreign": foreign, "@mentions": mentions}


def _reduce_block(parents: Parents, tables: Folder, mentions: np.ndarray, block: int) -> Record:
    blocks, places = parents.blocks, _peaks(parents, block)
    site = places + blocks.offsets[block]
    span = np.full((len(site), 2), block)  # the first and last block whose table mentions each peak
    for other in mentions[mentions[:, 0] == block, 1].tolist():
        foreign = tables[other]["foreign"]
        named = np.searchsorted(site, foreign[blocks.block_of(foreign) == block])
        span[named, 0], span[named, 1] = np.minimum(span[named, 0], other), np.maximum(span[named, 1], other)
    peaks = {
        "site": site,
        "rho": parents.density.rho(block)[places],
        "row": blocks[block]["row"][places],
        "span": span,
    }
    saddles = {"groups": tables[block]["ends"], "ends": tables[block]["ends"], "rank": tables[block]["rank"]}
    return _reduce(peaks, saddles, block, block)


def _reduce_group(below: Folder, count: int, width: int, group: int) -> Record:
    members = [below[member] for member in range(group * FAN_IN, min((group + 1) * FAN_IN, count))]
    peaks = concatenate(
        [{name: member[name] for name in ("site", "rho", "row", "span")} for member in members]
    )
    saddles = concatenate([{name: member[name] for name in ("groups", "ends", "rank")} for member in members])
    return _reduce(peaks, saddles, group * width, (group + 1) * width - 1)


def _reduce(peaks: Record, saddles: Record, first_block: int, last_block: int) -> Record:
    """Settle what the blocks' own peaks (ascending by site) and saddles can; the rest is handed on.

    A saddle joins the basins `ends`, which by then belong to the groups of the peaks `groups`.
    """
    rank = saddles["rank"].T
    saddles = take(saddles, sort_order(-rank[0], rank[1], -rank[2], rank[3]))
    groups, own = saddles["groups"], peaks["site"]
    pairs = np.searchsorted(own, groups)
    is_foreign = np.append(own, -1)[pairs] != groups
    foreign, index = np.unique(groups[is_foreign], return_inverse=True)
    pairs[is_foreign] = len(own) + index

    # A foreign peak counts as open and as the lowest. That only ever puts a merge off.
    inside = (peaks["span"][:, 0] >= first_block) & (peaks["span"][:, 1] <= last_block)
    rho, row, closed = (
        np.pad(a, (0, len(foreign)), constant_values=v)
        for a, v in [(peaks["rho"], -1), (peaks["row"], 0), (inside, False)]
    )
    outcome = np.empty(len(pairs), np.int64)
    merge_peaks(pairs, rho, row, closed, np.arange(len(rho)), outcome)

    site = np.concatenate([own, foreign])
    settled, waiting = np.flatnonzero(outcome < 2), np.flatnonzero(outcome == 2)
    needed = np.zeros(len(site), bool)
    needed[pairs[waiting]] = True
    return {
        "settled": site[pairs[settled, outcome[settled]]],
        "across": saddles["ends"][settled, 1 - outcome[settled]],
        "saddle_rho": saddles["rank"][settled, 0],
        **take(peaks, np.flatnonzero(needed[: len(own)] | ~inside)),
        **take(saddles, waiting),
        "groups": site[pairs[waiting]],
    }


def _collect_fates(parents: Parents, levels: list[Folder], block: int) -> Record:
    places, (first, stop) = _peaks(parents, block), parents.blocks.offsets[block : block + 2]
    saddle_rho, across = np.full(len(places), np.nan), np.full(len(places), -1)
    for height, level in enumerate(levels):
        record = level[block // FAN_IN**height]
        own = np.flatnonzero((record["settled"] >= first) & (record["settled"] < stop))
        index = np.searchsorted(places, record["settled"][own] - first)
        saddle_rho[index], across[index] = record["saddle_rho"][own], record["across"][own]
    return {"site": places, "saddle_rho": saddle_rho, "across": across, "@peaks": len(places)}
