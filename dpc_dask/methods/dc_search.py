"""Rules that try many values of dc on a fixed sample, and keep the best."""

import functools
import math
from collections.abc import Callable

import numpy as np

from dpc_dask.errors import InputError
from dpc_dask.kernels.denser import RDIST, SITE, NearestDenser, no_candidates
from dpc_dask.kernels.density import MassWithin
from dpc_dask.kernels.lanes import WIDTH
from dpc_dask.kernels.spaces import distances, rdist_within
from dpc_dask.kernels.tree import node_ranges, node_sums
from dpc_dask.kernels.walk import walk
from dpc_dask.methods.scores import best_matching
from dpc_dask.runtime.run import Run, concatenate
from dpc_dask.stages.blocks import Blocks
from dpc_dask.stages.gaussian import PairSums
from dpc_dask.stages.regions import owners
from dpc_dask.stages.sample import Pairs, Sample, distance_at_share, pair_distance, sample_sites
from dpc_dask.stages.tally import UNLABELLED

TRIAL_SITES = 5000
_TRIALS, _MEDIAN_OVER_LEAST = 30, 300
_WHALES, _ROUNDS = 12, 10


def entropy(share: np.ndarray, mass: np.ndarray) -> float:
    return -(mass * share * np.log(share)).sum()


def impurity(share: np.ndarray, mass: np.ndarray) -> float:
    """Gini's, less its constant 1."""
    return -(mass * share * share).sum()


def _dc_range(run: Run, sample: Sample) -> tuple[float, float]:
    """Up to the median pair distance. Both ends are positive unless no distance is."""
    median = distance_at_share(run, sample, 0.5)
    return max(pair_distance(run, sample, 0.0), median / _MEDIAN_OVER_LEAST), median


def most_uneven(run: Run, blocks: Blocks, evenness: Callable[[np.ndarray, np.ndarray], float]) -> float:
    """The dc at which the rows' shares of the Gaussian density are least even."""
    sample = sample_sites(run, blocks, TRIAL_SITES)
    low, high = _dc_range(run, sample)
    if low == high:
        return high
    pairs, trials = Pairs.of(sample), np.geomspace(low, high, _TRIALS).tolist()
    parts = run.map(functools.partial(_densities, pairs, True, trials), pairs.strips)
    shares = [density / (density * pairs.mass).sum() for density in np.concatenate(parts, axis=1)]
    return trials[int(np.argmin([evenness(share, pairs.mass) for share in shares]))]


def _densities(pairs: Pairs, gaussian: bool, trials: list[float], strip: slice) -> np.ndarray:
    """(trials, the strip's sites), each site's own mass included."""
    blocks, queries, node_mass = pairs.blocks, pairs.queries(strip), node_sums(pairs.tree, pairs.mass)
    space, packets = blocks.geometry.space_between(queries, pairs.tree), np.arange(len(queries))
    densities = np.zeros((len(trials), strip.stop - strip.start))
    for dc, density in zip(trials, densities, strict=True):
        if gaussian:
            sums = PairSums(blocks, dc, len(density))
            walk(sums.search(pairs.mass, node_mass), space, queries, packets, pairs.tree)
            density += sums.coarse + sums.fine
        else:
            radius = np.full(len(density), rdist_within(blocks.space, math.nextafter(dc, 0)))
            total = np.zeros(len(queries) * WIDTH)
            search = MassWithin(radius, total, pairs.mass, node_mass, np.empty(0), pairs.tree.leaf_sites)
            walk(search, space, queries, packets, pairs.tree)
            density += total[: len(density)]
    return densities


def most_accurate(run: Run, blocks: Blocks, gaussian: bool, count: int | None) -> float:
    """The dc at which the `count` largest gammas, by default one for each class, best match the truth."""
    sample = sample_sites(run, blocks, TRIAL_SITES)
    low, high = _dc_range(run, sample)
    if low == high:
        return high
    pairs = Pairs.of(sample)
    classes = _classes(run, blocks, pairs.row)
    accuracy = functools.partial(_accuracy, pairs, classes, gaussian, count or classes.max() + 1)
    return _whale_search(lambda trials: run.map(accuracy, trials), low, high)


def _classes(run: Run, blocks: Blocks, rows: np.ndarray) -> np.ndarray:
    """The rows' reference labels as numbers from 0, and -1 where there is none."""
    chunks = np.unique(rows // blocks.chunk_rows).tolist()
    found = run.reduce(functools.partial(_truth_in_chunk, blocks, rows), chunks, concatenate)
    names, codes = np.unique(found["truth"][np.argsort(found["place"])], return_inverse=True)
    known = np.array([name not in UNLABELLED for name in names.tolist()])
    if known.sum() < 2:
        raise InputError(
            f"density.dc: whale needs at least two classes in input.truth, and found {known.sum()} among "
            f"the {len(rows):,} points that it tunes on. Label more rows, or choose another rule."
        )
    return np.where(known, np.cumsum(known) - 1, -1)[codes]


def _truth_in_chunk(blocks: Blocks, rows: np.ndarray, chunk: int) -> dict[str, np.ndarray]:
    places = np.flatnonzero(rows // blocks.chunk_rows == chunk)
    return {"place": places, "truth": blocks.chunk(chunk)["truth"][rows[places] % blocks.chunk_rows]}


def _accuracy(pairs: Pairs, classes: np.ndarray, gaussian: bool, count: int, dc: float) -> float:
    """The mass of the sample that density peaks at `dc` gets right."""
    density = np.concatenate([_densities(pairs, gaussian, [dc], strip)[0] for strip in pairs.strips])
    rho = np.maximum(density - np.minimum(pairs.mass, 1), 0.0)
    parent, delta = _parents(pairs, rho)
    is_center = np.zeros(len(rho), bool)
    is_center[np.lexsort([pairs.row, -rho, -rho * delta])[:count]] = True
    known = classes >= 0
    return best_matching(classes[known], owners(parent, is_center)[known], pairs.mass[known])


def _parents(pairs: Pairs, rho: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    node_rho, found = node_ranges(pairs.tree, rho), []
    for strip in pairs.strips:
        found.append(no_candidates(np.full(strip.stop - strip.start, np.inf)))
        own = rho[strip], pairs.row[strip]
        pairs.search(strip, NearestDenser(found[-1][RDIST], found[-1], *own, 0, rho, pairs.row, node_rho))
    candidates = np.concatenate(found, axis=1)
    parent, rdist = candidates[SITE].astype(np.int64), candidates[RDIST]
    return parent, distances(pairs.blocks.space, np.where(parent < 0, rdist[parent >= 0].max(), rdist))


def _whale_search(merits: Callable[[list[float]], list[float]], low: float, high: float) -> float:
    """Whale optimisation (Mirjalili and Lewis 2016), seeded, with log dc scaled to run from 0 to 1."""
    random, whales = np.random.default_rng(0), np.linspace(0, 1, _WHALES)
    tried: list[tuple[float, float, float]] = []
    for step in np.linspace(2, 0, _ROUNDS, endpoint=False):
        trials = (low * (high / low) ** whales).tolist()
        tried += zip(merits(trials), trials, whales.tolist(), strict=True)
        best = max(tried)[2]  # on a tie the larger dc, whose density is the less noisy
        stride, turn = step * random.uniform(-1, 1, _WHALES), random.uniform(-1, 1, _WHALES)
        prey = np.where(np.abs(stride) < 1, best, random.choice(whales, _WHALES))
        circling = prey - stride * np.abs(random.uniform(0, 2, _WHALES) * prey - whales)
        spiralling = best + np.abs(best - whales) * np.exp(turn) * np.cos(2 * np.pi * turn)
        whales = np.clip(np.where(random.random(_WHALES) < 0.5, circling, spiralling), 0, 1)
    return max(tried)[1]
