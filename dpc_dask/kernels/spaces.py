"""How each kind of distance is measured, for sixteen pairs at once.

`measure` takes a packet of queries to one site, and `measure_sites` one query to a packet of sites.

Searches compare reduced distances (`rdist`), which rise with the true distance and cost less: for
Euclidean space, the sum of squared differences in column order. The bounds on a box go through the
same roundings as the distances to its points, and rounding is monotonic, so pruning is exact.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from dpc_dask.kernels import lanes
from dpc_dask.kernels.jit import Record, inlined, specialised, with_methods
from dpc_dask.kernels.lanes import WIDTH, Lanes

EARTH_RADIUS_KM = 6371.0088

Space: TypeAlias = Any  # any of the classes below


@inlined
def _shorter_way(direct: Lanes, opposite: Lanes, period: np.ndarray | None, column: int) -> Lanes:
    """`direct`, or the way around the periodic box, which is the period less `opposite`."""
    if period is None:
        return direct
    return lanes.minimum(lanes.absolute(direct), period[column] - lanes.absolute(opposite))


@inlined
def _columns(shape: tuple[int, ...] | None, queries: np.ndarray) -> int:
    return queries.shape[1] if shape is None else len(shape)


def _measure(self: Space, queries: np.ndarray, packet: int, points: np.ndarray, site: int) -> Lanes:
    columns = _columns(self.shape, queries)
    query_at = packet * columns * WIDTH
    site_at = (site & -WIDTH) * columns + (site & (WIDTH - 1))
    total = lanes.full(-0.0)  # which, unlike 0.0, LLVM need not add
    for column in range(columns):
        gap = lanes.load(queries, query_at + column * WIDTH) - lanes.item(points, site_at + column * WIDTH)
        total += self.term(_shorter_way(gap, gap, self.period, column))
    return total


def _measure_sites(self: Space, queries: np.ndarray, query: int, points: np.ndarray, packet: int) -> Lanes:
    return self.measure(points, packet, queries, query)


def _bounds(self: Space, queries: np.ndarray, packet: int, boxes: np.ndarray, node: int) -> Any:
    """The least and the greatest rdist to any point of a box. LLVM drops the one that is not used."""
    columns = _columns(self.shape, queries)
    lower, upper = lanes.full(-0.0), lanes.full(-0.0)
    for column in range(columns):
        query = lanes.load(queries, (packet * columns + column) * WIDTH)
        low = lanes.item(boxes, 2 * node * columns + column)
        high = lanes.item(boxes, (2 * node + 1) * columns + column)
        near = query - lanes.maximum(lanes.minimum(query, high), low)
        far = lanes.maximum(query - low, high - query)
        lower += self.term(_shorter_way(near, far, self.period, column))
        upper += self.term(_shorter_way(far, near, self.period, column))
    return lower, upper


def _square(self: Space, value: Lanes) -> Lanes:
    return value * value


def _same(self: Space, value: Lanes) -> Lanes:
    return value


def _distance_squared(self: Space, rdist: Lanes) -> Lanes:
    distance = self.distance(rdist)
    return distance * distance


def _space(**shared: Any) -> Callable[[Record], Record]:
    """Complete a space with the methods that it shares with others; a NamedTuple cannot inherit."""

    def complete(record: Record) -> Record:
        for name, method in (
            {"measure": _measure, "measure_sites": _measure_sites, "bounds": _bounds} | shared
        ).items():
            if name not in vars(record):
                setattr(record, name, method)
        return with_methods(record)

    return complete


@_space(term=_square, squared=_same)
class Euclidean(NamedTuple):
    period: np.ndarray | None = None  # per column; inf where space does not wrap
    shape: tuple[int, ...] | None = None  # see `unrolled`

    def distance(self, rdist: Lanes) -> Lanes:
        return lanes.sqrt(rdist)


@_space(distance=_same, squared=_square)
class Manhattan(NamedTuple):
    period: np.ndarray | None = None
    shape: tuple[int, ...] | None = None

    def term(self, gap: Lanes) -> Lanes:
        return lanes.absolute(gap)


@_space(term=_square, squared=_distance_squared)
class Cosine(NamedTuple):
    """On unit vectors, 1 - cos is half the squared chord."""

    period: None = None
    shape: tuple[int, ...] | None = None

    def distance(self, rdist: Lanes) -> Lanes:
        return rdist * 0.5


@_space(term=_square, squared=_distance_squared)
class Globe(NamedTuple):
    """Kilometres along the Earth's surface, from the chord between unit vectors."""

    period: None = None
    shape: tuple[int, ...] | None = None

    def distance(self, rdist: Lanes) -> Lanes:
        # Under 400 km, five terms of the arcsine's series are exact to rounding, and they vectorise.
        x = rdist * 0.25
        sine = lanes.sqrt(x)
        angle = sine + sine * x * (1 / 6 + x * (3 / 40 + x * (15 / 336 + x * (105 / 3456))))
        far = lanes.bits((x > 1e-3) & (x < math.inf))
        while far:
            at = lanes.lowest_bit(far)
            far &= far - 1
            angle = lanes.with_lane(angle, at, math.asin(min(lanes.lane(sine, at), 1.0)))
        return angle * (2 * EARTH_RADIUS_KM)


@_space(distance=_same, squared=_square)
class Tile(NamedTuple):
    """Distances that are looked up. Nothing is known of a box, so no search can skip one."""

    values: np.ndarray  # (sites, queries padded to whole packets)
    first_query: int = 0  # if the tile covers only some of the queries

    def measure(self, queries: np.ndarray, packet: int, points: np.ndarray, site: int) -> Lanes:
        return lanes.load(self.values, site * self.values.shape[1] + packet * WIDTH - self.first_query)

    def measure_sites(self, queries: np.ndarray, query: int, points: np.ndarray, packet: int) -> Lanes:
        found = lanes.full(0.0)
        for lane in range(WIDTH):
            site = min(packet * WIDTH + lane, len(self.values) - 1)
            found = lanes.with_lane(found, lane, self.values[site, query - self.first_query])
        return found

    def bounds(self, queries: np.ndarray, packet: int, boxes: np.ndarray, node: int) -> Any:
        return lanes.full(0.0), lanes.full(math.inf)


def unrolled(space: Space, columns: int) -> Space:
    """A tuple's length is known at compile time, which gives 2 and 3 columns kernels of their own."""
    return space._replace(shape=(0,) * columns) if columns in (2, 3) and hasattr(space, "shape") else space


def _convert(space: Space, rdist: np.ndarray, out: np.ndarray) -> None:
    for at in range(0, rdist.size, WIDTH):
        lanes.store_part(out, at, space.distance(lanes.load_or(rdist, at, 0.0)))


def distances(space: Space, rdist: np.ndarray) -> np.ndarray:
    """Reduced distances in the metric's own units."""
    out = np.empty(rdist.shape)
    specialised(_convert, space, np.ascontiguousarray(rdist).ravel(), out.ravel())
    return out


def rdist_within(space: Space, distance: float) -> float:
    """The greatest rdist whose distance is at most `distance`, so that comparing either agrees."""
    low, high = 0, int(np.float64(np.finfo(np.float64).max).view(np.int64))
    while low < high:  # the bits of positive floats sort as the floats do
        probes = np.array([high - (high - low) * step // 256 for step in range(255, -1, -1)])
        passed = int(np.count_nonzero(distances(space, probes.view(np.float64)) <= distance))
        low = int(probes[passed - 1]) if passed else low
        high = int(probes[passed]) - 1 if passed < 256 else high
    return float(np.int64(low).view(np.float64))


def sums_squares(space: Space) -> bool:
    """Whether rdist is the plain sum of squared differences."""
    return getattr(type(space), "term", None) is _square and space.period is None
