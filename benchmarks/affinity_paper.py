"""Lai and Zhou's experiment: python -m benchmarks.affinity_paper [--data FOLDER]

Three blobs at 100 to 2,000 points, and the UCI sets in FOLDER: CSV files with a header, and the class
in the last column. Every method is asked for the number of classes. scikit-learn's affinity propagation
takes no count, so it starts at the preference that ours found, and searches from there. Its time is
that of its last run alone, and ours is that of the whole search.
"""

import argparse
import os
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn import metrics
from sklearn.cluster import AffinityPropagation, KMeans
from sklearn.datasets import make_blobs
from sklearn.preprocessing import minmax_scale

import dpc_dask
from benchmarks.harness import best_seconds
from dpc_dask.config import load_config

CONFIG = load_config(Path(__file__).parent.parent / "workflows" / "affinity_paper.yaml")
BLOB_ROWS = 100, 200, 500, 1000, 2000
UCI_SETS = "iris", "wine", "yeast", "balance", "heart"


def data_sets(folder: Path | None, most_rows: int) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    for rows in BLOB_ROWS:
        if rows <= most_rows:
            middles = [[1, 1], [-1, -1], [1, -1]]
            yield f"blobs {rows}", *make_blobs(rows, centers=middles, cluster_std=0.5, random_state=0)
    for name in UCI_SETS if folder else ():
        table = np.loadtxt(folder / f"{name}.csv", delimiter=",", skiprows=1)
        if len(table) <= most_rows:
            yield name, table[:, :-1], table[:, -1].astype(int)


def dense_affinity(points: np.ndarray, count: int, preference: float) -> tuple[np.ndarray, float]:
    low = high = 0.0  # preferences that give too few and too many
    for _ in range(12):
        started = time.perf_counter()
        labels = AffinityPropagation(
            damping=0.9, max_iter=5000, convergence_iter=50, preference=preference, random_state=0
        ).fit_predict(points)
        seconds = time.perf_counter() - started
        if labels.max() + 1 == count:
            break
        low, high = (preference, high) if labels.max() + 1 < count else (low, preference)
        preference = -np.sqrt(low * high) if low and high else low / 1.5 or high * 1.5
    return labels, seconds


def methods(points: np.ndarray, count: int) -> Iterator[tuple[str, np.ndarray, float]]:
    density, section = CONFIG.density.model_dump(), CONFIG.affinity.model_dump() | {"n_clusters": count}

    def affinity(**changes: int):
        return dpc_dask.cluster(points, density=density, affinity=section | changes).affinity

    calls = {
        "n by x": lambda: affinity().labels,
        "sparse": lambda: affinity(links=16).labels,
        "k-means": lambda: KMeans(count, n_init=10, random_state=0).fit_predict(points),
        "density peaks": lambda: (
            dpc_dask.cluster(points, density=density, centers={"rule": "gamma", "n_clusters": count}).labels
        ),
    }
    for name, call in calls.items():
        yield name, call(), best_seconds(call, 1)
    yield "scikit-learn AP", *dense_affinity(points, count, affinity().attrs["preference"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=os.environ.get("DPC_DASK_DATA"))
    parser.add_argument("--rows", type=int, default=2000, help="leave out larger sets")
    arguments = parser.parse_args()
    print("| Data | Method | Clusters | Silhouette | AMI | ARI | Seconds |\n|---|---|---|---|---|---|---|")
    for data_set, raw, truth in data_sets(arguments.data, arguments.rows):
        scaled = minmax_scale(raw, (-1, 1))
        for method, labels, seconds in methods(scaled, len(np.unique(truth))):
            scores = (
                metrics.silhouette_score(scaled, labels),
                metrics.adjusted_mutual_info_score(truth, labels, average_method="max"),
                metrics.adjusted_rand_score(truth, labels),
                seconds,
            )
            print(f"| {data_set} | {method} | {labels.max() + 1} |", *(f"{score:.3f} |" for score in scores))
