"""Scores equal scikit-learn's."""

import json
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import blob_truth, blobs
from scipy.optimize import linear_sum_assignment
from sklearn import metrics

from dpc_dask import cluster
from dpc_dask.methods.scores import agreement

FOUR = {"rule": "gamma", "n_clusters": 4}


def reference(truth, labels):
    table = metrics.cluster.contingency_matrix(truth, labels)[:, np.unique(labels) >= 0]
    return {
        "ARI": metrics.adjusted_rand_score(truth, labels),
        "AMI": metrics.adjusted_mutual_info_score(truth, labels, average_method="max"),
        "FMI": metrics.fowlkes_mallows_score(truth, labels),
        "accuracy": table[linear_sum_assignment(table, maximize=True)].sum() / len(truth),
    }


@given(st.sampled_from([1, 2, 7, 300, 5000]), st.integers(1, 12), st.integers(1, 12), st.floats(0, 1))
def test_agreement(rows, classes, clusters, kept):
    random = np.random.default_rng(rows)
    truth = (classes * random.random(rows) ** 2).astype(int)
    labels = np.where(random.random(rows) < kept, truth % clusters, random.integers(-1, clusters, rows))
    found = agreement(Counter(zip(truth.tolist(), labels.tolist(), strict=True)))
    assert found == pytest.approx(reference(truth, labels), abs=1e-8)


def test_agreement_of_ten_billion_rows_in_thousands_of_classes():
    sizes = {own: 2_000_000 + own // 4 for own in range(4000)}
    table = Counter({(f"c{own}", own): size for own, size in sizes.items()})
    table.update({(f"c{own}", (own + 1) % 4000): size // 4 for own, size in sizes.items()})
    lost = -(0.8 * np.log(0.8) + 0.2 * np.log(0.2)) / np.log(4000)
    expected = {"ARI": 0.68, "AMI": 1 - lost, "FMI": 0.68, "accuracy": 0.8}
    assert agreement(table) == pytest.approx(expected, abs=1e-3)


def test_a_run_scores_its_labelled_rows():
    truth = np.where(np.arange(300) % 7, blob_truth(), -1)
    result = cluster(blobs(), truth=truth, centers=FOUR, compute={"block_rows": 70})
    expected = reference(truth[truth >= 0], result.labels[truth >= 0])
    expected["silhouette"] = metrics.silhouette_score(blobs(), result.labels)
    assert json.loads(json.dumps(result.attrs["scores"], allow_nan=False)) == pytest.approx(expected)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "precomputed"])
def test_silhouette_counts_copies_and_leaves_out_noise(metric):
    points = np.concatenate([blobs(), blobs()[::3], blobs()[::9]])
    if metric == "precomputed":
        points = np.abs(points[:, None] - points).max(axis=2)
    result = cluster(points, metric=metric, density={"dc": 1.0}, centers=FOUR, assign={"noise_rho": 3})
    kept = result.labels >= 0
    assert not kept.all()
    points = points[np.ix_(kept, kept)] if metric == "precomputed" else points[kept]
    expected = metrics.silhouette_score(points, result.labels[kept], metric=metric)
    assert result.attrs["scores"] == pytest.approx({"silhouette": expected})


def test_sampled_silhouette_is_close_and_does_not_depend_on_blocks():
    points = np.concatenate([blobs(1200), np.full((1500, 2), 30.0)])
    result, other = (cluster(points, centers=FOUR, compute={"block_rows": rows}) for rows in (None, 500))
    assert result.attrs["scores"] == other.attrs["scores"]
    expected = metrics.silhouette_score(points, result.labels)
    assert result.attrs["scores"]["silhouette"] == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(("rows", "count"), [(1, 1), (50, 1), (3, 3)])
def test_undefined_scores_are_left_out(rows, count):
    result = cluster(blobs()[:rows], truth=np.full(rows, -1), centers={"rule": "gamma", "n_clusters": count})
    assert result.attrs["scores"] == {}
