"""The size of the graph: its defaults, and whether it fits in memory. Plain arithmetic."""

import bisect
import math
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from dpc_dask.errors import InputError
from dpc_dask.runtime.engine import Resources
from dpc_dask.runtime.run import FAN_IN
from dpc_dask.settings import Affinity
from dpc_dask.stages.blocks import Blocks

MOST_UNGROUPED = 10_000  # sites
FEWEST_CANDIDATES, MOST_CANDIDATES = 30, 5_000  # unless there are to be many exemplars
CANDIDATES_PER_EXEMPLAR = 8
MOST_UNASKED = 100_000  # candidates, when only the preference asks for many exemplars
LINKS, LEVEL_RATIO = 16, 4
_SHARE = Fraction(1, 5)  # the paper's; a sparse graph takes as many again by delta
_EDGE_BYTES = 32
_LARGEST_COST = 1e290  # leaves room for sums of messages


@dataclass(frozen=True)
class Sizes:
    sites: int
    candidates: int
    links: int | None  # None for all
    groups: bool
    copies: int  # rows that are nodes beside their site, as in the paper's matrix

    @property
    def nodes(self) -> int:
        return self.candidates if self.groups else self.sites + self.copies

    @property
    def levels(self) -> list[tuple[int, int]]:
        """Each (top, count) links a node to the nearest `count` of the first `top` candidates.

        Empty if that would come to as many links as there are candidates.
        """
        levels, top = [(self.candidates, self.links or self.candidates)], self.candidates
        long_links = 8 if self.groups else 12
        while top > long_links:
            top = max(top // LEVEL_RATIO, long_links)
            levels.append((top, long_links))
        return levels if len(levels) > 1 and sum(count for _, count in levels) < self.candidates else []

    def bytes_needed(self, columns: int) -> int:
        edges = sum(count for _, count in self.levels) or self.candidates
        merging = 8 * (columns + 8) * FAN_IN * self.candidates
        return self.nodes * (_EDGE_BYTES * edges + 32 * columns + 100) + merging


def choose_sizes(settings: Affinity, blocks: Blocks, expected: int) -> Sizes:
    """`expected` is about the number of exemplars, if the settings do not tell."""
    sites = blocks.sites
    links = None if settings.links == "all" else settings.links or LINKS
    groups = (links is not None and sites > MOST_UNGROUPED) if settings.groups is None else settings.groups
    few_copies = links is None and not groups and sites < blocks.mass <= 2 * sites and blocks.mass % 1 == 0
    points = int(blocks.mass) if few_copies else sites
    if settings.candidates is None:
        share = _SHARE if links is None else 2 * _SHARE
        usual = min(max(math.ceil(share * points), FEWEST_CANDIDATES), MOST_CANDIDATES)
        if settings.n_clusters:
            candidates = max(usual, CANDIDATES_PER_EXEMPLAR * settings.n_clusters)
        else:
            candidates = max(usual, min(CANDIDATES_PER_EXEMPLAR * expected, MOST_UNASKED))
    elif isinstance(settings.candidates, float):  # as a decimal, so that 0.07 of 100 is 7
        candidates = math.ceil(Fraction(str(settings.candidates)) * points)
    else:
        candidates = settings.candidates
    return Sizes(sites, min(candidates, sites), links, groups, points - sites)


def room_bytes(resources: Resources) -> int:
    """For the graph. No task runs while messages pass, so threads leave their shares to it."""
    return resources.task_bytes * (resources.workers if resources.in_process else 1)


def check_request(blocks: Blocks, settings: Affinity, resources: Resources) -> None:
    """Refuse what cannot be done. This needs only the sites, so it can come before the density peaks."""
    sizes, wanted = choose_sizes(settings, blocks, 1), settings.n_clusters or 1
    if wanted > blocks.sites:
        raise InputError(
            f"affinity.n_clusters is {wanted:,}, but the input has only {blocks.sites:,} distinct points. "
            "Lower it."
        )
    if wanted > sizes.candidates:
        raise InputError(
            f"affinity.n_clusters is {wanted:,}, but affinity.candidates: {settings.candidates} allows only "
            f"{sizes.candidates:,}. Raise affinity.candidates, or leave it out."
        )
    with np.errstate(over="ignore"):
        cost = blocks.mass * extent(blocks).sum() ** 2
    if not max(cost, abs(settings.preference or 0)) < _LARGEST_COST:
        raise InputError(
            f"affinity.preference and the weighted sum of squared distances must stay under "
            f"{_LARGEST_COST:g} in size. Use larger units, or `scale`."
        )
    check_memory(sizes, blocks.columns, resources, wanted)


def extent(blocks: Blocks) -> np.ndarray:
    """Of the sites, in each column."""
    low, high = blocks.index.boxes[1]
    return high - low


def check_memory(sizes: Sizes, columns: int, resources: Resources, fewest: int) -> None:
    room, needed = room_bytes(resources), sizes.bytes_needed(columns)
    if needed <= room:
        return
    grouped, sparse = replace(sizes, groups=True), replace(sizes, links=LINKS)
    others = {
        "affinity.groups: true": grouped,
        f"affinity.links: {LINKS}": replace(sparse, groups=sizes.groups),
        f"affinity.groups: true with affinity.links: {LINKS}": replace(sparse, groups=True),
    }
    ways = [text for text, other in others.items() if other.bytes_needed(columns) <= room][:2]
    most = bisect.bisect(
        range(1, sizes.candidates), room, key=lambda x: replace(sizes, candidates=x).bytes_needed(columns)
    )
    if most >= fewest:
        ways.append(f"affinity.candidates: {most}")
    more = (needed - room) * (1 if resources.in_process else resources.workers)
    ways.append(f"compute.memory: {(resources.memory_bytes + more) // 10**6 + 2}MB")
    raise InputError(
        f"Affinity propagation from {sizes.nodes:,} {'groups' if sizes.groups else 'points'} to "
        f"{sizes.candidates:,} candidates with {sizes.links or 'all'} links needs {needed // 10**6:,}MB, and "
        f"compute.memory leaves {room // 10**6:,}MB. It would fit with `{'`, or `'.join(ways)}`."
    )
