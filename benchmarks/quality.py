"""ARI of the defaults, beside HDBSCAN's defaults and k-means with the true count.

python -m benchmarks.quality public    the classic sets in the folder DPC_DASK_DATA, min-max scaled
python -m benchmarks.quality shapes    the generated shapes at their usual sizes
python -m benchmarks.quality large     generated shapes at --rows rows
"""

import argparse
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.cluster import HDBSCAN, KMeans
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import minmax_scale

import dpc_dask
from benchmarks.shapes import SHAPES, STRUCTURELESS, USUAL_ROWS

LARGE_ROWS = 1_000_000
MOST_PEER_ROWS = 20_000


def cases(suite: str, rows: int, seed: int) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    if suite == "public":
        for path in sorted(Path(os.environ["DPC_DASK_DATA"]).glob("*.csv")):
            if not path.stem.startswith(("expected", "rodriguez")):
                table = np.loadtxt(path, delimiter=",", skiprows=1)
                yield path.stem, minmax_scale(table[:, :-1]), table[:, -1]
        return
    for name, shape in SHAPES.items():
        if suite == "shapes":
            yield from ((name, *shape(size, seed)) for size in USUAL_ROWS[name] if size < LARGE_ROWS)
        elif LARGE_ROWS in USUAL_ROWS[name]:
            yield name, *shape(rows, seed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suite", choices=["public", "shapes", "large"])
    parser.add_argument("--rows", type=int, default=LARGE_ROWS)
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--kernel", default="knn")
    parser.add_argument("--no-peers", action="store_true")
    arguments = parser.parse_args()
    density = {"kernel": arguments.kernel}

    print(
        "| set | rows | classes | found | defaults | count given | HDBSCAN | k-means |",
        "|---" * 8 + "|",
        sep="\n",
    )
    structured, plain = [], []
    for name, points, truth in cases(arguments.suite, arguments.rows, arguments.seed):
        known = truth >= 0
        classes = len(np.unique(truth[known]))
        result = dpc_dask.cluster(points, density=density)
        labels = [
            result.labels,
            dpc_dask.cluster(points, density=density, centers={"n_clusters": classes}).labels,
        ]
        if len(points) <= MOST_PEER_ROWS and not arguments.no_peers:
            labels.append(HDBSCAN(copy=True).fit_predict(points))
            labels.append(KMeans(classes, n_init=10, random_state=0).fit_predict(points))
        scores = [adjusted_rand_score(truth[known], found[known]) for found in labels]
        scores += [np.nan] * (4 - len(scores))
        (plain if name in STRUCTURELESS else structured).append(scores)
        cells = " | ".join(f"{score:.3f}" for score in scores)
        print(f"| {name} | {len(points):,} | {classes} | {result.n_clusters} | {cells} |", flush=True)
    for title, group in ("mean", structured), ("no structure: share with one cluster", plain):
        if group:
            means = np.ma.masked_invalid(group).mean(axis=0).filled(np.nan)
            print(f"| {title} ({len(group)}) | | | | " + " | ".join(f"{mean:.3f}" for mean in means) + " |")


if __name__ == "__main__":
    main()
