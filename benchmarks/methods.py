"""AMI, ARI and FMI of every method on the classic sets in the folder DPC_DASK_DATA.

python -m benchmarks.methods            the mean of each score, as a Markdown table
python -m benchmarks.methods --by-set   also each score on each set

Our methods are the configs in workflows/. Columns are scaled to [0, 1] unless a config says otherwise.
A method that takes the number of clusters gets the number of classes, and nothing is tuned to a set.
Noise counts as one more cluster, and AMI is normalised by the larger entropy.
"""

import argparse
import functools
import os
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from ruamel.yaml import YAML
from sklearn import cluster as peers
from sklearn import metrics
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import minmax_scale

import dpc_dask

WORKFLOWS = Path(__file__).parent.parent / "workflows"
MIN_SAMPLES = 5
MOST_DENSE_ROWS = 1000  # scikit-learn's affinity propagation is fitted to a sample of this size
SCORES = {
    "AMI": functools.partial(metrics.adjusted_mutual_info_score, average_method="max"),
    "ARI": metrics.adjusted_rand_score,
    "FMI": metrics.fowlkes_mallows_score,
}

Method = Callable[[np.ndarray, np.ndarray], np.ndarray]  # (points, truth) -> labels


def ours(sections: dict[str, Any], points: np.ndarray, truth: np.ndarray) -> np.ndarray:
    sections = {"scale": "none" if "metric" in sections else "minmax", **sections}
    for name in "centers", "affinity":
        if "n_clusters" in sections.get(name, {}):
            sections[name] = sections[name] | {"n_clusters": len(np.unique(truth))}
    result = dpc_dask.cluster(points, truth=truth, **sections)
    return (result.affinity or result).labels


def dbscan(points: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """At the radius that makes nine points in ten core points."""
    points = minmax_scale(points)
    reach = NearestNeighbors(n_neighbors=MIN_SAMPLES).fit(points).kneighbors(points)[0][:, -1]
    return peers.DBSCAN(np.quantile(reach, 0.9), min_samples=MIN_SAMPLES).fit_predict(points)


def optics(points: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return peers.OPTICS(min_samples=0.02, min_cluster_size=0.02).fit_predict(minmax_scale(points))


def affinity_propagation(points: np.ndarray, truth: np.ndarray) -> np.ndarray:
    points = minmax_scale(points)
    sample = np.random.default_rng(0).permutation(points)[:MOST_DENSE_ROWS]
    return peers.AffinityPropagation(damping=0.9, max_iter=1000, random_state=0).fit(sample).predict(points)


def k_means(points: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return peers.KMeans(len(np.unique(truth)), n_init=10, random_state=0).fit_predict(minmax_scale(points))


def methods() -> Iterator[tuple[str, bool, Method]]:
    """Each method's name, whether it is told the number of classes, and the method."""
    snn, counted = {"density": {"kernel": "snn"}}, {"centers": {"n_clusters": 1}}
    relative = {"density": {"kernel": "relative_knn"}, "assign": {"rule": "mutual"}}
    configs: dict[str, Any] = {}
    for name, sections in {
        "defaults": {},
        "`snn`, defaults": snn,
        "`relative_knn` and `mutual`": relative,
    }.items():
        configs |= {name: sections, f"{name}, with the count": sections | counted}
    for path in sorted(WORKFLOWS.glob("*.yaml")):
        config = YAML(typ="safe").load(path)
        configs[f"`{path.name}`"] = {name: config[name] for name in config.keys() - {"input", "output"}}
    for name, sections in configs.items():
        told = any("n_clusters" in sections.get(section, {}) for section in ("centers", "affinity"))
        yield name, told, functools.partial(ours, sections)
    yield "DBSCAN", False, dbscan
    yield "OPTICS", False, optics
    yield "affinity propagation", False, affinity_propagation
    yield "k-means", True, k_means


def classic_sets() -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    for path in sorted(Path(os.environ["DPC_DASK_DATA"]).glob("*.csv")):
        if not path.stem.startswith(("expected", "rodriguez")):
            table = np.loadtxt(path, delimiter=",", skiprows=1)
            yield path.stem, table[:, :-1], table[:, -1].astype(int)


def print_row(*cells: Any) -> None:
    print("|", " | ".join(f"{c:.3f}" if isinstance(c, float) else c for c in cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--by-set", action="store_true")
    parser.add_argument("--only", default="", help="run the methods whose name contains this")
    options, sets = parser.parse_args(), list(classic_sets())
    warnings.filterwarnings("ignore", module="sklearn")  # OPTICS divides by the distance between copies

    print_row("Method", "Count given", *SCORES)
    print_row(*["---"] * (2 + len(SCORES)))
    scores = {}
    for name, told, method in methods():
        if options.only in name:
            found = [(truth, method(points, truth)) for _, points, truth in sets]
            scores[name] = np.array([[score(*pair) for pair in found] for score in SCORES.values()])
            print_row(name, "yes" if told else "no", *scores[name].mean(axis=1))
    for index, score in enumerate(SCORES if options.by_set else []):
        print()
        print_row(score, *(name for name, _, _ in sets))
        print_row(*["---"] * (1 + len(sets)))
        for name, values in scores.items():
            print_row(name, *values[index])


if __name__ == "__main__":
    main()
