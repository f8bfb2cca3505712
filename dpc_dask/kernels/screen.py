"""A narrow matrix product that rules out most pairs when there are many columns.

Each centred point's squared norm is shrunk by its share of the error, so |q|^2 + |s|^2 - 2 q.s is a
lower bound. What passes is measured in float64, so the screen never changes a result.

In float32, with u = 2^-24, rounding the points moves a squared distance by at most 5u (|q|^2 + |s|^2),
and computing it by at most (columns + 6)u times the same. The norms are shrunk by twice the sum.

In int16, which is twice as fast, each point is rounded on a grid of its own, and the product is exact.
If that moves a point by e, then 2 q.s errs by at most 2 (e_q |s| + e_s |q| + e_q e_s). For any t > 0,
that is at most the sum of t |x|^2 + (1 + 1 / t) e^2 over both points.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from dpc_dask.kernels import lanes
from dpc_dask.kernels.jit import inlined, kernel, specialised, with_methods
from dpc_dask.kernels.lanes import WIDTH, Lanes
from dpc_dask.kernels.tree import Tree, aligned

MIN_COLUMNS = 6
GROUP = 6  # sites at a time: their sums fill twelve of the sixteen AVX2 registers
_INT16_FROM_COLUMNS = 24
_NORM_STEPS, _COLUMN_STEPS = 46_000, 32_000  # of a point's grid: a product fits int32, and a value int16
_ROUGHNESS = 2e-3  # the greatest relative error of a bound that stands in for a distance
_UNDERFLOW = 1e-30  # covers products too small for float32


class _Frame(NamedTuple):
    """Packed points, and how they are brought near the origin."""

    points: np.ndarray
    centre: np.ndarray
    scale: float


@with_methods
class _Floats(NamedTuple):
    words: np.ndarray  # queries: (packets, words, WIDTH); sites: (sites + GROUP, words, 1)
    norms: np.ndarray  # float32, squared and shrunk
    error: float  # of a bound, as a share of the two norms

    def take_packet(self, frame: _Frame, packet: int, norm: Lanes, largest: Lanes) -> Lanes:
        """Store a packet's words, and give its shrunk norms."""
        for column in range(frame.points.shape[1]):
            _put(self.words, packet, column, lanes.single(_centred(frame, packet, column)))
        return norm * (1 - self.error)

    def no_product(self) -> Lanes:
        return lanes.single(lanes.full(0.0))

    def as_float(self, product: Lanes, packet: int, sites: Any, site: int) -> Lanes:
        return product


@with_methods
class _Grids(NamedTuple):
    words: np.ndarray  # each holds two columns
    norms: np.ndarray
    error: float
    steps: np.ndarray  # float32, of each point's grid

    def take_packet(self, frame: _Frame, packet: int, norm: Lanes, largest: Lanes) -> Lanes:
        step = lanes.maximum(lanes.sqrt(norm) / _NORM_STEPS, largest / _COLUMN_STEPS)
        rounded = lanes.single(lanes.maximum(step, _UNDERFLOW))
        lanes.store(self.steps, packet * WIDTH, rounded)
        step, columns = lanes.double(rounded), frame.points.shape[1]
        per_step, moved, pair = 1 / step, lanes.full(0.0), lanes.full(0.0)
        for column in range(columns):
            values = _centred(frame, packet, column)
            whole = lanes.floor(values * per_step + 0.5)
            whole = lanes.where(lanes.absolute(whole) < 2.0**15, whole, 0.0)
            moved += (values - whole * step) * (values - whole * step)
            pair = pair + whole * 2.0**16 if column & 1 else lanes.where(whole < 0, whole + 2.0**16, whole)
            if column & 1 or column + 1 == columns:
                _put(self.words, packet, column >> 1, lanes.word(pair))
        return norm * (1 - self.error / 2 - 2.0**-19) - moved * (1 + 2 / self.error)

    def no_product(self) -> Lanes:
        return lanes.word(lanes.full(0.0))

    def as_float(self, product: Lanes, packet: int, sites: Any, site: int) -> Lanes:
        return lanes.single(product) * lanes.load(self.steps, packet * WIDTH) * lanes.item(sites.steps, site)


class Screen(NamedTuple):
    queries: _Floats | _Grids
    sites: _Floats | _Grids
    rdist_scale: float
    bounds_found: np.ndarray  # scratch: (GROUP, WIDTH) float32, of the last group, less the query norms
    looseness: float  # if a search takes bounds for distances: one under this share of the norms is too loose


def make_screen(queries: np.ndarray, packets: np.ndarray, tree: Tree, rough: bool = False) -> Screen:
    """The screen for the given packets of queries against a tree's sites.

    A search that is `rough` gets the lower bounds in place of the distances, where they are close.
    """
    columns, sample = queries.shape[1], tree.points[:: len(tree.points) // 16 + 1, :, :2].copy()
    # The median stays with the bulk of the sites, where the bound has to be sharp.
    centre = np.sort(sample[:, :, 0], axis=0)[len(sample) // 2]
    extent = max(np.abs(tree.boxes[1] - centre).max(), 1e-100)
    scale = 2.0 ** -np.ceil(np.log2(extent))
    grid_error = math.sqrt(columns / 12) / _NORM_STEPS  # the usual e / |x|, which is the best t
    on_grids = columns >= _INT16_FROM_COLUMNS and _spacing(sample, centre) > 2 * grid_error / _ROUGHNESS
    error = 2 * grid_error if on_grids else (columns + 11) * 2.0**-23

    def narrow(points: np.ndarray, chosen: np.ndarray, rows: int, across: int) -> _Floats | _Grids:
        norms, steps = np.zeros((2, rows * across), np.float32)
        out = (
            _Grids(aligned((rows, (columns + 1) // 2, across), np.int32), norms, error, steps)
            if on_grids
            else _Floats(aligned((rows, columns, across), np.float32), norms, error)
        )
        out.words[len(points) * WIDTH :] = 0
        specialised(_narrow, _Frame(points, centre, scale), chosen, out)
        return out

    return Screen(
        narrow(queries, packets, len(queries), WIDTH),
        narrow(tree.points, np.arange(len(tree.points)), len(tree.points) * WIDTH + GROUP, 1),
        scale * scale * (1 + 2.0**-20),
        aligned((GROUP, WIDTH), np.float32),
        error / _ROUGHNESS if rough else np.inf,
    )


def _spacing(pairs: np.ndarray, centre: np.ndarray) -> float:
    """The rdist of (count, columns, 2) nearby sites as a share of their norms; of the closer pairs."""
    apart = np.square(pairs[:, :, 0] - pairs[:, :, 1]).sum(axis=1)
    norms = np.square(pairs - centre[:, None]).sum(axis=(1, 2))
    return float(np.sort(apart / (norms + 1e-300))[len(pairs) // 4])


def _narrow(frame: _Frame, packets: np.ndarray, out: _Floats | _Grids) -> None:
    for packet in packets:
        norm = largest = lanes.full(0.0)
        for column in range(frame.points.shape[1]):
            values = _centred(frame, packet, column)
            norm, largest = norm + values * values, lanes.maximum(largest, lanes.absolute(values))
        shrunk = out.take_packet(frame, packet, norm, largest) - _UNDERFLOW
        # A query too far out for float32 gets NaN, which lets every site pass.
        lanes.store(out.norms, packet * WIDTH, lanes.single(lanes.where(norm < 1e36, shrunk, np.nan)))


@inlined
def _centred(frame: _Frame, packet: int, column: int) -> Lanes:
    values = lanes.load(frame.points, (packet * frame.points.shape[1] + column) * WIDTH)
    return (values - lanes.item(frame.centre, column)) * frame.scale


@inlined
def _put(words: np.ndarray, packet: int, index: int, values: Lanes) -> None:
    if words.shape[2] == WIDTH:
        lanes.store(words, (packet * words.shape[1] + index) * WIDTH, values)
    else:
        for lane in range(WIDTH):
            words[np.uint64(packet * WIDTH + lane), np.uint64(index), 0] = lanes.lane(values, lane)


@inlined
def passing(screen: Screen, packet: int, radius: Lanes, first: int) -> tuple[int, int]:
    """Bits for the GROUP sites from `first`, and for the queries, that may be in a close pair."""
    queries, sites, words = screen.queries, screen.sites, screen.sites.words.shape[1]
    a = b = c = d = e = f = queries.no_product()
    for index in range(words):
        query = lanes.load(queries.words, (packet * words + index) * WIDTH)
        at = first * words + index
        a = lanes.multiply_add(query, lanes.item(sites.words, at), a)
        b = lanes.multiply_add(query, lanes.item(sites.words, at + words), b)
        c = lanes.multiply_add(query, lanes.item(sites.words, at + 2 * words), c)
        d = lanes.multiply_add(query, lanes.item(sites.words, at + 3 * words), d)
        e = lanes.multiply_add(query, lanes.item(sites.words, at + 4 * words), e)
        f = lanes.multiply_add(query, lanes.item(sites.words, at + 5 * words), f)
    room = lanes.single(radius * screen.rdist_scale) - lanes.load(queries.norms, packet * WIDTH)
    site_bits = query_bits = 0
    for index, narrow in enumerate((a, b, c, d, e, f)):
        product = queries.as_float(narrow, packet, sites, first + index)
        bound = lanes.multiply_add(product, -2.0, lanes.item(sites.norms, first + index))
        lanes.store(screen.bounds_found, index * WIDTH, bound)
        passed = lanes.bits(~(bound > room))
        site_bits |= (passed != 0) << index
        query_bits |= passed
    return site_bits, query_bits


@inlined
def rough_rdist(screen: Screen, packet: int, site: int, index: int) -> tuple[Lanes, bool]:
    """Lower bounds for the site at `index` of the last group, and whether all are close to the truth."""
    norms = lanes.double(lanes.load(screen.queries.norms, packet * WIDTH))
    bound = lanes.double(lanes.load(screen.bounds_found, index * WIDTH)) + norms
    close = bound > (norms + screen.sites.norms[site]) * screen.looseness + _UNDERFLOW / _ROUGHNESS
    return bound * (1 / screen.rdist_scale), not lanes.any_of(~close)


@kernel
def recheck(
    queries: np.ndarray, query: np.ndarray, points: np.ndarray, site: np.ndarray, out: np.ndarray
) -> None:
    """The exact rdist of pairs of plain queries and packed sites. Quickest in the order of the sites."""
    columns = queries.shape[1]
    for pair in range(len(out)):
        total, first = 0.0, (site[pair] & -WIDTH) * columns + (site[pair] & (WIDTH - 1))
        for column in range(columns):
            gap = lanes.item(queries, query[pair] * columns + column) - lanes.item(
                points, first + column * WIDTH
            )
            total += gap * gap
        out[pair] = total
