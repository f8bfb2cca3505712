"""The Gaussian kernel at dc 2% beside W2's cutoff run, and how its time grows with the rows.

python -m benchmarks.gaussian [--rows 1000000]
"""

import argparse
import functools

import numpy as np

from benchmarks.harness import THIRTY_GAMMAS, WORKLOADS, best_seconds, mixture
from dpc_dask import cluster

TWO_PERCENT = {"kernel": "gaussian", "dc": {"percent": 2}}
CHECKED_ROWS = 20


def seconds(points: np.ndarray, density: dict) -> float:
    return best_seconds(functools.partial(cluster, points, density=density, centers=THIRTY_GAMMAS))


def density_and_error(points: np.ndarray) -> tuple[float, float]:
    """The density stage's seconds, and the worst error over 1 + rho among a few rows."""
    result = cluster(points, density=TWO_PERCENT, centers=THIRTY_GAMMAS)
    squares = (((points - point) ** 2).sum(axis=1) for point in points[:CHECKED_ROWS])
    exact = np.array([np.exp(-square / result.attrs["dc"] ** 2).sum() - 1 for square in squares])
    return result.attrs["timings"]["density"], (np.abs(result.rho[:CHECKED_ROWS] - exact) / (1 + exact)).max()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=WORKLOADS["W2"].rows)
    rows = parser.parse_args().rows
    points = mixture(rows, 2)[0]
    cutoff, gaussian = seconds(points, WORKLOADS["W2"].density(rows)), seconds(points, TWO_PERCENT)
    print(f"{rows:,} x 2: cutoff {cutoff:.2f} s, Gaussian {gaussian:.2f} s")
    print(f"  ratio {gaussian / cutoff:.2f} (target: at most 3)")
    for columns in 1, 2, 3:
        points = mixture(rows, columns)[0]
        density_and_error(points[:20_000])  # compiles
        quarter, (whole, error) = density_and_error(points[: rows // 4])[0], density_and_error(points)
        print(f"{rows:,} x {columns}: density {whole:.2f} s")
        print(f"  {whole / quarter:.1f} x that of a quarter of the rows (linear: 4, quadratic: 16)")
        print(f"  error / (1 + rho) {error:.1e} (target: under 1e-7)")


if __name__ == "__main__":
    main()
