"""Affinity propagation against its targets: python -m benchmarks.affinity {sklearn,kernel,kmeans,large}"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree
from sklearn.cluster import AffinityPropagation, KMeans

import dpc_dask
from benchmarks.harness import WORKLOADS, best_seconds, measure_run, mixture, write_mixture
from dpc_dask.kernels.lanes import WIDTH
from dpc_dask.kernels.messages import Edges, Messages, iterate


def against_scikit_learn(rows: int, _: int) -> None:
    points = mixture(rows, 2)[0]
    default = dpc_dask.cluster(points, affinity={}).affinity.attrs["preference"]
    for preference in default, default / 10:
        section = {"preference": preference}
        found = dpc_dask.cluster(points, affinity=section).affinity
        seconds = best_seconds(lambda section=section: dpc_dask.cluster(points, affinity=section))
        peer = AffinityPropagation(damping=0.9, max_iter=5000, convergence_iter=50, random_state=0, **section)
        peer_seconds = best_seconds(lambda peer=peer: peer.fit(points), 1)
        count = len(peer.cluster_centers_)
        cost = ((points - peer.cluster_centers_[peer.labels_]) ** 2).sum() - preference * count
        print(
            f"preference {preference:.4g}: {len(found.exemplars)} exemplars in {seconds:.3f} s, "
            f"scikit-learn {count} in {peer_seconds:.1f} s\n"
            f"  cost ratio {-found.attrs['net_similarity'] / cost:.3f} (target: at most 1.03), "
            f"{peer_seconds / seconds:.0f} x faster (target: 50)"
        )


def against_naffprop(rows: int, _: int, links: int = 32, iterations: int = 100) -> None:
    """Both get the same graph. Runs of two lengths take naffprop's setup out of its time."""
    import naffprop

    rows -= rows % WIDTH
    points = mixture(rows, 2)[0]
    distance, near = (found[:, 1:] for found in KDTree(points).query(points, links + 1))
    similarity, preference = -(distance**2), -10 * float(np.median(distance**2))
    matrix = sparse.csr_array((similarity.ravel(), near.ravel(), np.arange(rows + 1) * links), (rows, rows))
    packed = [
        np.ascontiguousarray(values.reshape(-1, WIDTH, links).transpose(0, 2, 1))
        for values in (near.astype(np.int32), similarity)
    ]
    edges, own = Edges(*packed, np.full(rows // WIDTH, links)), np.full(rows, preference)

    def ours(count: int) -> None:
        messages = Messages.zeros(edges, rows)
        for _ in range(count):
            iterate(edges, own, messages, 0.9)

    def theirs(count: int) -> None:
        naffprop.apcluster(matrix, preference, maxits=count, convits=count, nonoise=True)

    def nanoseconds(work) -> float:
        seconds = best_seconds(lambda: work(2 * iterations)) - best_seconds(lambda: work(iterations))
        return seconds / iterations / rows / (links + 1) * 1e9

    found, peer = nanoseconds(ours), nanoseconds(theirs)
    print(f"ns an edge and iteration: {found:.2f}, naffprop {peer:.2f}: {peer / found:.1f} x (target: 3)")


def against_k_means(rows: int, exemplars: int) -> None:
    points = mixture(rows, 2)[0]
    result = dpc_dask.cluster(points, affinity={"n_clusters": exemplars})
    facts, started = result.affinity.attrs, time.perf_counter()
    peer = KMeans(exemplars, random_state=0).fit(points)
    print(
        f"{exemplars:,} exemplars in {result.attrs['timings']['affinity']:.2f} s (converged: "
        f"{facts['converged']}), k-means in {time.perf_counter() - started:.1f} s\n"
        f"  sum of squares ratio {facts['sum_of_squares'] / peer.inertia_:.3f} (target: at most 1.05)"
    )


def large(rows: int, exemplars: int) -> None:
    """Two whole commands, so that the added time includes writing the labels."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        points = write_mixture(folder / "points.zarr", rows, 2)
        sections = {"density": WORKLOADS["W2"].density(rows), "compute": {"memory": "2GB"}}
        plain = measure_run(folder, points, **sections)
        shutil.rmtree(folder / "result.zarr")
        both = measure_run(folder, points, affinity={"n_clusters": exemplars}, **sections)
    print(both.output)
    print(
        f"density peaks {plain.seconds:.1f} s; affinity adds {both.seconds / plain.seconds - 1:.2f} of that "
        f"(target: at most 0.5); peak memory {both.peak_bytes / 1e9:.2f} GB (target: at most 2)"
    )


BENCHMARKS = {
    "sklearn": (against_scikit_learn, 3000),
    "kernel": (against_naffprop, 20_000),
    "kmeans": (against_k_means, 1_000_000),
    "large": (large, 100_000_000),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=BENCHMARKS)
    parser.add_argument("--rows", type=int)
    parser.add_argument("--exemplars", type=int, default=100, help="for kmeans and large")
    arguments = parser.parse_args()
    benchmark, usual_rows = BENCHMARKS[arguments.benchmark]
    benchmark(arguments.rows or usual_rows, arguments.exemplars)
