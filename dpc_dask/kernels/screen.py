"""A float32 matrix product that rules out most pairs when there are many columns.

With u = 2^-24, rounding the centred points to float32 moves a squared distance by at most
5u (|q|^2 + |s|^2), and computing |q|^2 + |s|^2 - 2 q.s in float32 by at most (columns + 6)u times the
same. The norms are shrunk by twice the sum, so the result is a lower bound. What passes is measured
in float64, so the screen never changes a result.
"""

from typing import NamedTuple

import numpy as np

from dpc_dask.kernels import lanes
from dpc_dask.kernels.jit import inlined, kernel
from dpc_dask.kernels.lanes import WIDTH, Lanes
from dpc_dask.kernels.tree import Tree, aligned

MIN_COLUMNS = 6
GROUP = 6  # sites at a time: their sums fill twelve of the sixteen AVX2 registers
_ROUGHNESS = 2e-3  # the greatest relative error of a bound that stands in for a distance
_UNDERFLOW = 1e-30  # covers products too small for float32


class Screen(NamedTuple):
    queries: np.ndarray  # (packets, columns, WIDTH) float32
    query_norms: np.ndarray  # (packets * WIDTH,) float32, shrunk
    sites: np.ndarray  # (sites + GROUP, columns) float32
    site_norms: np.ndarray
    rdist_scale: float
    bounds_found: np.ndarray  # scratch: (GROUP, WIDTH) float32, of the last group, less the query norms
    looseness: float  # if a search takes bounds for distances: one under this share of the norms is too loose


def make_screen(queries: np.ndarray, packets: np.ndarray, tree: Tree, rough: bool = False) -> Screen:
    """The screen for the given packets of queries against a tree's sites.

    A search that is `rough` gets the lower bounds in place of the distances, where they are close.
    """
    columns = queries.shape[1]
    # The median stays with the bulk of the sites, where the bound has to be sharp.
    centre = np.median(tree.points[:: len(tree.points) // 16 + 1, :, 0], axis=0)
    extent = max(np.abs(tree.boxes[1] - centre).max(), 1e-100)
    scale = 2.0 ** -np.ceil(np.log2(extent))
    shrink = 1 - (columns + 11) * 2.0**-23

    narrow, query_norms = aligned(queries.shape, np.float32), np.empty(len(queries) * WIDTH, np.float32)
    _narrow(queries, packets, centre, scale, shrink, narrow, query_norms, False)
    padded = len(tree.points) * WIDTH + GROUP
    sites, site_norms = np.zeros((padded, 1, columns), np.float32), np.zeros(padded, np.float32)
    _narrow(tree.points, np.arange(len(tree.points)), centre, scale, shrink, sites, site_norms, True)
    found, looseness = aligned((GROUP, WIDTH), np.float32), (1 - shrink) / _ROUGHNESS if rough else np.inf
    return Screen(
        narrow, query_norms, sites[:, 0], site_norms, scale * scale * (1 + 2.0**-20), found, looseness
    )


@kernel
def _narrow(
    points: np.ndarray,
    packets: np.ndarray,
    centre: np.ndarray,
    scale: float,
    shrink: float,
    out: np.ndarray,
    norms: np.ndarray,
    by_site: bool,
) -> None:
    columns = points.shape[1]
    for packet in packets:
        norm = lanes.full(0.0)
        for column in range(columns):
            values = (lanes.load(points, (packet * columns + column) * WIDTH) - centre[column]) * scale
            norm += values * values
            rounded = lanes.single(values)
            if by_site:
                for lane in range(WIDTH):
                    out[np.uint64(packet * WIDTH + lane), 0, np.uint64(column)] = lanes.lane(rounded, lane)
            else:
                lanes.store(out, (packet * columns + column) * WIDTH, rounded)
        # A query too far out for float32 gets NaN, which lets every site pass.
        norm = lanes.where(norm < 1e36, norm * shrink - _UNDERFLOW, np.nan)
        lanes.store(norms, packet * WIDTH, lanes.single(norm))


@inlined
def passing(screen: Screen, packet: int, radius: Lanes, first: int) -> tuple[int, int]:
    """Bits for the GROUP sites from `first`, and for the queries, that may be in a close pair."""
    columns = screen.sites.shape[1]
    a = b = c = d = e = f = lanes.single(lanes.full(0.0))
    for column in range(columns):
        query = lanes.load(screen.queries, (packet * columns + column) * WIDTH)
        at = first * columns + column
        a = lanes.multiply_add(query, lanes.item(screen.sites, at), a)
        b = lanes.multiply_add(query, lanes.item(screen.sites, at + columns), b)
        c = lanes.multiply_add(query, lanes.item(screen.sites, at + 2 * columns), c)
        d = lanes.multiply_add(query, lanes.item(screen.sites, at + 3 * columns), d)
        e = lanes.multiply_add(query, lanes.item(screen.sites, at + 4 * columns), e)
        f = lanes.multiply_add(query, lanes.item(screen.sites, at + 5 * columns), f)
    room = lanes.single(radius * screen.rdist_scale) - lanes.load(screen.query_norms, packet * WIDTH)
    sites = queries = 0
    for index, product in enumerate((a, b, c, d, e, f)):
        bound = lanes.multiply_add(product, -2.0, lanes.item(screen.site_norms, first + index))
        lanes.store(screen.bounds_found, index * WIDTH, bound)
        passed = lanes.bits(~(bound > room))
        sites |= (passed != 0) << index
        queries |= passed
    return sites, queries


@inlined
def rough_rdist(screen: Screen, packet: int, site: int, index: int) -> tuple[Lanes, bool]:
    """Lower bounds for the site at `index` of the last group, and whether all are close to the truth."""
    norms = lanes.double(lanes.load(screen.query_norms, packet * WIDTH))
    bound = lanes.double(lanes.load(screen.bounds_found, index * WIDTH)) + norms
    close = bound > (norms + screen.site_norms[site]) * screen.looseness + _UNDERFLOW / _ROUGHNESS
    return bound * (1 / screen.rdist_scale), not lanes.any_of(~close)
