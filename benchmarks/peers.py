"""`cluster()` in memory, side by side with its peers.

python -m benchmarks.peers workloads [--peer COMMAND]   against SciPy, and any other exact program
python -m benchmarks.peers hdbscan                      the defaults against fast_hdbscan
python -m benchmarks.peers wide                         many columns against scikit-learn's kNN search

COMMAND gets `POINTS.npy --dc X --threads N` or `--k K`, and prints its seconds first.
"""

import argparse
import shlex
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from dask.system import CPU_COUNT

import dpc_dask
from benchmarks.baseline import scipy_density_peaks
from benchmarks.harness import THIRTY_GAMMAS, WORKLOADS, best_seconds, mixture


def peer_seconds(command: str, points: np.ndarray, density: dict[str, float], repeats: int = 2) -> float:
    [(name, value)] = density.items()
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "points.npy"), points)
        arguments = [
            *shlex.split(command),
            f"{folder}/points.npy",
            f"--{name}",
            str(value),
            "--threads",
            str(CPU_COUNT),
        ]
        return min(float(subprocess.check_output(arguments).split()[0]) for _ in range(repeats))


def workloads(peer: str | None, seed: int) -> None:
    print("| workload | ours | with halo | SciPy | ratio | peer | ratio |", "|---" * 7 + "|", sep="\n")
    for name, workload in WORKLOADS.items():
        points, density = mixture(workload.rows, workload.columns, seed)[0], workload.density()
        run = partial(dpc_dask.cluster, points, density=density, centers=THIRTY_GAMMAS)
        ours, halo = best_seconds(partial(run, assign={"halo": False}), 6), best_seconds(run, 6)
        scipy = best_seconds(partial(scipy_density_peaks, points, **density, threads=CPU_COUNT), 1)
        other = peer_seconds(peer, points, density) if peer else np.nan
        print(
            f"| {name} | {ours:.3f} | {halo / ours - 1:+.0%} | {scipy:.2f} | {scipy / ours:.1f} "
            f"| {other:.2f} | {other / ours:.1f} |",
            flush=True,
        )


def hdbscan(seed: int) -> None:
    import fast_hdbscan
    from sklearn.metrics import adjusted_rand_score

    points, truth = mixture(WORKLOADS["W2"].rows, 2, seed)
    fast_hdbscan.HDBSCAN(min_cluster_size=100).fit(points[:5000])  # compiles
    peer = fast_hdbscan.HDBSCAN(min_cluster_size=1000)
    ours, theirs = best_seconds(partial(dpc_dask.cluster, points)), best_seconds(partial(peer.fit, points), 1)
    scores = [
        adjusted_rand_score(truth[truth >= 0], x[truth >= 0])
        for x in (dpc_dask.cluster(points).labels, peer.labels_)
    ]
    print(
        f"ours {ours:.2f} s, ARI {scores[0]:.2f}; "
        f"fast_hdbscan {theirs:.1f} s, ARI {scores[1]:.2f}; {theirs / ours:.1f} x"
    )


def embeddings(rows: int, columns: int, seed: int) -> np.ndarray:
    """Clusters that overlap in every single column, so that no box can prune."""
    random = np.random.default_rng(seed)
    return 0.5 * random.standard_normal((30, columns))[random.integers(0, 30, rows)] + random.standard_normal(
        (rows, columns)
    )


def wide(seed: int) -> None:
    from sklearn.neighbors import NearestNeighbors

    print("| input | ours | scikit-learn's search | ratio |", "|---" * 4 + "|", sep="\n")
    dpc_dask.cluster(embeddings(5000, 128, seed))  # compiles
    for rows, columns in (100_000, 128), (50_000, 768):
        inputs = {"mixture": mixture(rows, columns, seed)[0], "embeddings": embeddings(rows, columns, seed)}
        # Brute force takes as long on any input of one shape.
        theirs = best_seconds(
            NearestNeighbors(n_neighbors=30, algorithm="brute").fit(inputs["mixture"]).kneighbors, 1
        )
        for name, points in inputs.items():
            ours = best_seconds(partial(dpc_dask.cluster, points), 1)
            print(
                f"| {name}, {rows:,} x {columns} | {ours:.1f} | {theirs:.1f} | {theirs / ours:.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("against", choices=["workloads", "hdbscan", "wide"])
    parser.add_argument("--peer")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    {"workloads": partial(workloads, arguments.peer), "hdbscan": hdbscan, "wide": wide}[arguments.against](
        arguments.seed
    )
