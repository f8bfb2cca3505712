"""Seeded point sets with known clusters, for judging clustering quality.

`SHAPES[name](rows, seed)` returns `(points, truth)` in shuffled order; truth is -1 for noise.
`USUAL_ROWS[name]` lists the row counts at which that shape's clusters can be told apart.
The seed draws the layout (counts, widths, gaps) as well as the points.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray
from scipy.spatial import KDTree

Points = NDArray[np.float64]
Sample = tuple[Points, NDArray[np.int64]]
Draw = Callable[[int, Generator], Sample]
Shape = Callable[[int, int], Sample]

NOISE = -1


def _labels(rows: int, shares: ArrayLike) -> NDArray[np.int64]:
    edges = np.cumsum(shares, dtype=float)
    return np.searchsorted(edges / edges[-1], (np.arange(rows) + 0.5) / rows)


def _directions(rows: int, columns: int, rng: Generator) -> Points:
    points = rng.normal(size=(rows, columns))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def _ball(rows: int, columns: int, rng: Generator) -> Points:
    return _directions(rows, columns, rng) * rng.random((rows, 1)) ** (1 / columns)


def _circle(angle: Points) -> Points:
    return np.column_stack([np.cos(angle), np.sin(angle)])


def _packed_centres(radii: Points, columns: int, rng: Generator) -> Points:
    """Centres of balls that do not overlap, in a box that grows only when the next ball finds no room."""
    centres = np.zeros((len(radii), columns))
    side, placed = float(radii.min()), 1
    while placed < len(radii):
        trials = rng.uniform(-side, side, (20, columns))
        distances = np.linalg.norm(trials[:, None] - centres[:placed], axis=2)
        free = np.flatnonzero((distances >= radii[:placed] + radii[placed]).all(axis=1))
        if len(free):
            centres[placed] = trials[free[0]]
            placed += 1
        else:
            side *= 1.02
    return centres


def mixture(
    rows: int,
    rng: Generator,
    clusters: int,
    spacing: float,
    columns: int = 2,
    size_ratio: float = 1,
    width_ratio: float = 1,
    stretch: float = 1,
) -> Sample:
    """Gaussians whose centres lie at least `spacing` standard deviations apart."""
    widths = width_ratio ** rng.random(clusters)
    centres = _packed_centres(widths * spacing / 2, columns, rng)
    truth = _labels(rows, size_ratio ** rng.random(clusters))
    points = rng.normal(size=(rows, columns))
    for cluster, members in enumerate(np.split(points, np.flatnonzero(np.diff(truth)) + 1)):
        rotation = np.linalg.qr(rng.normal(size=(columns, columns)))[0]
        members[:] = (members * widths[cluster] * stretch ** rng.uniform(-0.7, 0.3, columns)) @ rotation
    return points + centres[truth], truth


def gaussian_grid(rows: int, rng: Generator, side: int) -> Sample:
    truth = _labels(rows, np.ones(side * side))
    centres = np.column_stack(np.divmod(truth, side)) * rng.uniform(4.2, 5)
    return centres + rng.normal(size=(rows, 2)), truth


def dense_beside_sparse(rows: int, rng: Generator) -> Sample:
    truth = _labels(rows, [20, 20, 20, 1, 1, 1, 1, 1])
    widths = np.where(truth < 3, 1.0, 2.5)
    centres = _packed_centres(np.array([4.0] * 3 + [9.0] * 5), 2, rng)
    return centres[truth] + rng.normal(size=(rows, 2)) * widths[:, None], truth


def moons(rows: int, rng: Generator, size_ratio: float = 1) -> Sample:
    truth = _labels(rows, [size_ratio, 1])
    points = _circle(rng.uniform(0, np.pi, rows))
    points[truth == 1] = [1, 0.5] - points[truth == 1]
    return points + rng.normal(0, rng.uniform(0.04, 0.08), (rows, 2)), truth


def shells(rows: int, rng: Generator, radii: tuple[float, ...], columns: int = 2) -> Sample:
    """Concentric shells with equal row counts, so the outer ones are sparser. Radius 0 is a core."""
    truth = _labels(rows, np.ones(len(radii)))
    points = _directions(rows, columns, rng) * np.array(radii)[truth, None]
    return points + rng.normal(0, rng.uniform(0.04, 0.11), (rows, columns)), truth


def spirals(rows: int, rng: Generator, arms: int) -> Sample:
    truth = _labels(rows, np.ones(arms))
    turn = np.sqrt(rng.uniform(0.04, 1, rows)) * 3 * np.pi
    points = _circle(turn + 2 * np.pi * truth / arms) * turn[:, None]
    return points + rng.normal(0, rng.uniform(0.2, 0.45) / arms, (rows, 2)), truth


def filaments(rows: int, rng: Generator) -> Sample:
    """Four strands wound around one axis in three dimensions."""
    truth = _labels(rows, rng.uniform(1, 2, 4))
    along = rng.uniform(0, 2 * np.pi, rows)
    points = np.column_stack([_circle(along + truth * np.pi / 2), along])
    return points + rng.normal(0, rng.uniform(0.02, 0.09), (rows, 3)), truth


def linked_rings(rows: int, rng: Generator) -> Sample:
    truth = _labels(rows, [1, 1])
    x, y = _circle(rng.uniform(0, 2 * np.pi, rows)).T
    points = np.column_stack([x + truth, y * (1 - truth), y * truth])
    return points + rng.normal(0, rng.uniform(0.03, 0.1), (rows, 3)), truth


def parallel_lines(rows: int, rng: Generator) -> Sample:
    truth = _labels(rows, np.ones(rng.integers(2, 6)))
    across = truth + rng.normal(0, rng.uniform(0.01, 0.13), rows)
    return np.column_stack([rng.uniform(0, 6, rows), across]), truth


def uniform_balls(rows: int, rng: Generator, clusters: int, columns: int = 2) -> Sample:
    """Flat balls of unequal size and density, with narrow gaps between them."""
    radii = rng.uniform(1, 2.5, clusters)
    truth = _labels(rows, radii**columns * rng.uniform(1, 3, clusters))
    centres = _packed_centres(radii + 0.15, columns, rng)
    return centres[truth] + _ball(rows, columns, rng) * radii[truth, None], truth


def necked_discs(rows: int, rng: Generator) -> Sample:
    """Three flat discs in a row, joined by thin bridges."""
    truth = _labels(rows, [1, 1, 1])
    points = _ball(rows, 2, rng)
    points[:, 0] += 2.6 * truth
    bridge = np.flatnonzero(rng.random(rows) < 0.015)
    along = rng.uniform(1, 1.6, len(bridge)) + 2.6 * rng.integers(2, size=len(bridge))
    points[bridge] = np.column_stack([along, rng.normal(0, 0.04, len(bridge))])
    truth[bridge] = np.rint(along / 2.6)
    return points, truth


def even_diamonds(rows: int, rng: Generator) -> Sample:
    """Two squares that meet at a corner, filled more evenly than chance would fill them."""
    truth = _labels(rows, [1, 1])
    side = int(np.ceil(np.sqrt(rows / 2)))
    cells = np.column_stack(np.divmod(np.arange(rows) % ((rows + 1) // 2), side))
    return (cells + rng.random((rows, 2))) / side + truth[:, None] * rng.uniform(0.95, 1), truth


def facing_slabs(rows: int, rng: Generator) -> Sample:
    """Two rectangles across a narrow gap, densest at opposite ends of it."""
    truth = _labels(rows, [1, 1])
    points = rng.random((rows, 2)) ** 1.3 * [1, 2] + [rng.uniform(0.06, 0.12), -1]
    return points * (1 - 2 * truth)[:, None], truth


def bars_and_discs(rows: int, rng: Generator) -> Sample:
    """Flat shapes of about equal density: two bars, a wave, a ring around a disc, and another disc."""
    truth = _labels(rows, [4, 4, 6, 7, 2, 4.5])
    u, v = rng.random((2, rows))
    around = _circle(2 * np.pi * u)
    layouts = [
        np.column_stack([8 * u, 0.5 * v]),
        np.column_stack([0.7 * u, 1.1 + 6 * v]),
        np.column_stack([1.5 + 8 * u, 6.7 + 0.6 * np.sin(10 * u) + 0.8 * v]),
        around * (1.5 + 0.6 * v)[:, None] + [3.6, 3.3],
        around * 0.8 * np.sqrt(v)[:, None] + [3.6, 3.3],
        around * 1.2 * np.sqrt(v)[:, None] + [7.6, 3],
    ]
    return np.choose(truth[:, None], layouts), truth


def uniform(rows: int, rng: Generator, columns: int) -> Sample:
    return rng.random((rows, columns)), np.zeros(rows, np.int64)


def gaussian(rows: int, rng: Generator, columns: int) -> Sample:
    return rng.normal(size=(rows, columns)), np.zeros(rows, np.int64)


def with_noise(draw: Draw, share: float, margin: float = 0.05) -> Draw:
    """Replace a share of the rows by uniform noise over the bounding box, widened by `margin`."""

    def noisy(rows: int, rng: Generator) -> Sample:
        points, truth = draw(rows, rng)
        noise = rng.random(rows) < share
        spread = rng.uniform(-margin, 1 + margin, (noise.sum(), points.shape[1]))
        points[noise] = points.min(axis=0) + spread * np.ptp(points, axis=0)
        return points, np.where(noise, NOISE, truth)

    return noisy


def rounded(draw: Draw, cells: int) -> Draw:
    """Round to a grid with about `cells` steps along the widest column."""

    def on_grid(rows: int, rng: Generator) -> Sample:
        points, truth = draw(rows, rng)
        return np.rint(points * cells / np.ptp(points, axis=0).max()), truth

    return on_grid


def with_piles(draw: Draw, share: float, piles: int) -> Draw:
    """Replace a share of the rows by copies of a few rows."""

    def piled(rows: int, rng: Generator) -> Sample:
        points, truth = draw(rows, rng)
        copies = rng.choice(rng.choice(rows, piles), rows)
        source = np.where(rng.random(rows) < share, copies, np.arange(rows))
        return points[source], truth[source]

    return piled


def evenly_spread(draw: Draw, thinning: int = 6) -> Draw:
    """Space the rows more regularly than chance would, as in hand-drawn or simulated data."""

    def thinned(rows: int, rng: Generator) -> Sample:
        points, truth = draw(rows * thinning, rng)
        kept = KDTree(points, leafsize=1).indices[::thinning]
        return points[kept], truth[kept]

    return thinned


def _sample(draw: Draw, rows: int, seed: int) -> Sample:
    rng = np.random.default_rng(seed)
    points, truth = draw(rows, rng)
    order = rng.permutation(rows)
    return points[order], truth[order]


def _gaussians(clusters: int, spacing: float, **options: float) -> Draw:
    return partial(mixture, clusters=clusters, spacing=spacing, **options)


_STRUCTURED: dict[str, tuple[Draw, tuple[int, ...]]] = {
    "separated_mixture": (_gaussians(30, 8, size_ratio=4, width_ratio=2), (3000, 30_000, 1_000_000)),
    "touching_4": (_gaussians(4, 4.2), (200, 600, 5000)),
    "touching_15": (_gaussians(15, 4.5, stretch=1.7), (750, 5000, 30_000)),
    "touching_50": (_gaussians(50, 4.3), (3000, 7500)),
    "touching_grid_100": (partial(gaussian_grid, side=10), (10_000, 100_000)),
    "overlapping_2": (_gaussians(2, 3.4, stretch=1.5), (500, 4000, 30_000)),
    "overlapping_15": (_gaussians(15, 3.4, stretch=1.7), (5000, 30_000)),
    "unequal_sizes": (_gaussians(8, 5.5, size_ratio=20), (1000, 10_000)),
    "unequal_widths": (_gaussians(6, 5, width_ratio=6, stretch=2), (400, 2000, 20_000)),
    "dense_beside_sparse": (dense_beside_sparse, (1500, 6500)),
    "mixture_1d": (_gaussians(4, 6, columns=1), (400, 10_000)),
    "mixture_3d": (_gaussians(6, 4.5, columns=3), (400, 5000)),
    "mixture_10d": (_gaussians(5, 5, columns=10, stretch=2, size_ratio=3), (300, 3000)),
    "mixture_50d": (_gaussians(8, 8, columns=50, stretch=2), (500, 3000)),
    "moons": (moons, (200, 1000, 10_000, 1_000_000)),
    "unequal_moons": (partial(moons, size_ratio=3), (400, 4000)),
    "rings": (partial(shells, radii=(1, 2, 3)), (1000, 10_000, 1_000_000)),
    "target": (partial(shells, radii=(0, 1)), (300, 800, 8000)),
    "shells_3d": (partial(shells, radii=(0, 1, 2), columns=3), (1200, 10_000)),
    "spirals": (partial(spirals, arms=2), (1000, 10_000, 1_000_000)),
    "filaments_3d": (filaments, (1000, 10_000, 1_000_000)),
    "linked_rings": (linked_rings, (300, 1000, 10_000)),
    "parallel_lines": (parallel_lines, (500, 4000)),
    "uniform_discs": (partial(uniform_balls, clusters=5), (400, 2000, 20_000)),
    "uniform_balls_3d": (partial(uniform_balls, clusters=4, columns=3), (500, 4000)),
    "necked_discs": (necked_discs, (500, 4000)),
    "even_diamonds": (even_diamonds, (300, 800, 3000)),
    "even_necked_discs": (evenly_spread(necked_discs), (300, 1000)),
    "even_discs": (evenly_spread(partial(uniform_balls, clusters=6)), (400, 1000)),
    "even_unequal_moons": (evenly_spread(partial(moons, size_ratio=3)), (200, 400)),
    "noisy_rings": (with_noise(partial(shells, radii=(0, 1, 2)), 0.1), (1000, 5000)),
    "crowded_mixture": (_gaussians(20, 3.6, size_ratio=4, width_ratio=2, stretch=2), (3000, 10_000)),
    "facing_slabs": (facing_slabs, (1000, 5000)),
    "noisy_bars_and_discs": (with_noise(bars_and_discs, 0.1), (3000, 8000, 30_000)),
    "noisy_mixture": (with_noise(_gaussians(8, 6, size_ratio=3), 0.25), (1000, 10_000)),
    "noisy_spirals": (with_noise(partial(spirals, arms=2), 0.1), (2000, 10_000)),
    "mixture_with_outliers": (with_noise(_gaussians(3, 6), 0.02, margin=2), (300, 3000)),
    "rounded_mixture": (rounded(_gaussians(8, 5.5), 60), (2000, 100_000)),
    "rounded_moons": (rounded(moons, 80), (2000, 100_000)),
    "rounded_rings": (rounded(partial(shells, radii=(1, 2, 3)), 150), (5000, 100_000)),
    "piled_mixture": (with_piles(_gaussians(5, 7), 0.3, piles=10), (1000, 10_000)),
    "piled_moons": (with_piles(moons, 0.3, piles=10), (1000, 10_000)),
}

_STRUCTURELESS: dict[str, tuple[Draw, tuple[int, ...]]] = {
    f"{draw.__name__}_{columns}d": (
        partial(draw, columns=columns),
        (200, 1000, 5000, 30_000, 1_000_000) if columns <= 3 else (200, 1000, 5000),
    )
    for draw in (uniform, gaussian)
    for columns in (1, 2, 3, 10, 50)
} | {
    "even_uniform": (evenly_spread(partial(uniform, columns=2)), (400, 4000)),
    "rounded_uniform": (rounded(partial(uniform, columns=2), 50), (2000, 100_000)),
    "rounded_gaussian": (rounded(partial(gaussian, columns=2), 50), (2000, 100_000)),
}

_SUITE = _STRUCTURED | _STRUCTURELESS

SHAPES: dict[str, Shape] = {name: partial(_sample, draw) for name, (draw, _) in _SUITE.items()}
USUAL_ROWS: dict[str, tuple[int, ...]] = {name: rows for name, (_, rows) in _SUITE.items()}
STRUCTURELESS: frozenset[str] = frozenset(_STRUCTURELESS)
