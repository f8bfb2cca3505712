"""Give every site the tag at the end of its chain of links.

Inside a block a chain is followed at once. Where chains leave their block, rounds of pointer jumping
follow them: each round multiplies the distance covered, and only the chains' ends take part.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from dpc_dask.kernels.forests import chain_ends
from dpc_dask.runtime.run import Folder, Run
from dpc_dask.stages.blocks import Blocks
from dpc_dask.store.records import Record

_HOPS = 16  # in one round
_OPEN_BLOCKS = 8  # kept from one hop to the next; they take 4 bytes a site


def tag_link(tag: np.ndarray) -> np.ndarray:
    """The link that ends a chain with a tag of 0 or more. Also the tag of such a link."""
    return -1 - tag


@dataclass(frozen=True)
class Chains:
    blocks: Blocks
    folder: Folder
    last_round: np.ndarray  # for each block, the last that changed its ends' links

    def _links(self, block: int) -> np.ndarray:
        return self.folder[f"{block}-{self.last_round[block]}" if self.last_round[block] else block]["link"]

    def _open(self, block: int) -> tuple[np.ndarray, np.ndarray]:
        return self._links(block), self.folder[block]["end"]

    def links_of(self, sites: np.ndarray, open_block: Callable[[int], Any] | None = None) -> np.ndarray:
        links = np.empty(len(sites), np.int64)
        for block, places, local in self.blocks.by_block(sites):
            link, end = (open_block or self._open)(block)
            links[places] = link[end[local]]
        return links

    def tags_of(self, sites: np.ndarray) -> np.ndarray:
        return tag_link(self.links_of(sites))

    def end_tags(self, block: int) -> np.ndarray:
        return tag_link(self._links(block))

    def per_site(self, block: int, of_ends: np.ndarray) -> np.ndarray:
        return of_ends.take(self.folder[block]["end"])

    def tags(self, block: int) -> np.ndarray:
        return self.per_site(block, self.end_tags(block))

    def end_sizes(self, block: int) -> Record:
        """The `sites` and the `mass` that lead to each of a block's ends."""
        record, sites = self.folder[block], self.folder[block]["sites"]
        if self.blocks.unit_masses:
            return {"sites": sites, "mass": sites}
        return {"sites": sites, "mass": np.bincount(record["end"], self.blocks.masses(block), len(sites))}


def follow_chains(run: Run, blocks: Blocks, folder: Folder, links: Callable[[int], np.ndarray]) -> Chains:
    """links(block) gives each site's next site, or a `tag_link`. There must be no cycle."""
    summary = run.fill(folder, blocks.count, functools.partial(_follow_at_home, blocks, links))
    chains = Chains(blocks, folder, np.zeros(blocks.count, np.int64))
    pending, number = np.flatnonzero(summary["open"]), 0
    while len(pending):
        number += 1
        still_open = run.map(functools.partial(_jump, chains, number), pending.tolist())
        last_round = chains.last_round.copy()
        last_round[pending] = number
        chains, pending = Chains(blocks, folder, last_round), pending[still_open]
    return chains


def _follow_at_home(blocks: Blocks, links: Callable[[int], np.ndarray], block: int) -> Record:
    link = links(block)
    ends, sites, end = chain_ends(link, int(blocks.offsets[block]))
    return {"end": end, "sites": sites, "link": link[ends], "@open": (link[ends] >= 0).any()}


def _jump(chains: Chains, number: int, block: int) -> bool:
    link, open_block = chains._links(block).copy(), functools.lru_cache(_OPEN_BLOCKS)(chains._open)
    for _ in range(_HOPS):
        leaving = np.flatnonzero(link >= 0)
        if not len(leaving):
            break
        link[leaving] = chains.links_of(link[leaving], open_block)
    chains.folder.put(f"{block}-{number}", {"link": link})
    return bool((link >= 0).any())
