"""The shared-neighbour kernels and the assignments over the neighbour graph."""

import numpy as np
import oracle
import pytest
import snn_oracle
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from samples import (
    KINDS,
    assert_arrays,
    assert_identical,
    awkward_points,
    blob_truth,
    blobs,
    block_rows,
    same_partition,
)

from dpc_dask import InputError, cluster
from dpc_dask.stages import votes

RULES = list(snn_oracle.FIRST_PHASES)
few_columns = awkward_points(columns=(1, 2, 2, 3, 5))


def fit(points, density, rule=None, rows=None, count=3, **sections):
    centers = {"rule": "gamma", "n_clusters": min(count, len(oracle.sites_of(points)[0]))}
    return cluster(
        points,
        density=density,
        centers=centers,
        assign={"rule": rule},
        compute={"block_rows": rows},
        **sections,
    )


def assert_assigned(result, rule, lists):
    parent = result.parent[lists.first]
    parent = np.where(parent < 0, -1, lists.site[parent])
    expected = snn_oracle.assign(rule, lists, parent, lists.site[result.centers])
    assert_array_equal(result.labels, expected[lists.site])


def assert_snn(result, lists):
    assert_allclose(result.rho[lists.first], snn_oracle.snn_rho(lists), rtol=1e-5)
    found = snn_oracle.weighted_delta(lists, result.rho)
    centers = lists.site[result.centers]
    assert set(centers) == set(oracle.top_gammas(found, len(centers)))
    assert_arrays(result, oracle.by_row(found, snn_oracle.assign("snn", lists, found.parent, centers)))


@given(few_columns, st.sampled_from([2, 3, 6, 9, 17, 40]), block_rows)
def test_snn(points, size, rows):
    assume(size <= len(oracle.sites_of(points)[0]))
    result = fit(points, {"kernel": "snn", "k": size}, rows=rows)
    assert_snn(result, snn_oracle.lists_of(points, size - 1))
    assert_identical(result, fit(points, {"kernel": "snn", "k": size}))


@settings(max_examples=25)
@given(few_columns, block_rows)
def test_adaptive(points, rows):
    assume(len(oracle.sites_of(points)[0]) > 1)
    result = fit(points, {"kernel": "snn", "k": "adaptive"}, rows=rows)
    size, capped = snn_oracle.adaptive_size(points)
    assert (result.attrs["k"], result.attrs["k_capped"]) == (size, capped)
    assert_assigned(result, "representatives", snn_oracle.lists_of(points, size - 1))


@settings(max_examples=15)
@given(few_columns, st.sampled_from([1, 4, 17]), block_rows)
def test_relative_knn(points, k, rows):
    assume(k < len(oracle.sites_of(points)[0]))
    result = fit(points, {"kernel": "relative_knn", "k": k}, "parent", rows)
    plain, found = oracle.brute_force(points, k=k).rho, oracle.brute_force(points, k=k, rho=result.rho)
    assert_allclose(found.rho, plain / plain[snn_oracle.lists_of(points, k).near].mean(axis=1), rtol=1e-5)
    assert_arrays(result, oracle.by_row(found, oracle.follow_parents(found, found.site[result.centers])))


@pytest.mark.parametrize("rule", RULES)
@settings(max_examples=20)
@given(few_columns, st.sampled_from([1, 3, 6, 16]), block_rows, st.sampled_from([None, 2.0]))
def test_assignments_equal_the_queues(rule, points, k, rows, dc):
    assume(k < len(oracle.sites_of(points)[0]))
    result = fit(points, {"k": k, "dc": dc}, rule, rows, count=5)
    assert_identical(result, fit(points, {"k": k, "dc": dc}, rule, count=5))
    lists = snn_oracle.lists_of(points, k)
    # Where distances tie, rounding decides between equal proximities.
    if rule != "mutual" or len(np.unique(lists.distance.round(9))) > len(lists.first) ** 2 / 2.1:
        assert_assigned(result, rule, lists)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("span", [2, 32])
def test_long_votes_across_many_blocks(rule, span, monkeypatch):
    monkeypatch.setattr(votes, "_FIRST_SPAN", span)
    points = np.random.default_rng(span).random((700, 2)) * [8, 1]
    assert_assigned(fit(points, {"k": 5}, rule, 60, count=9), rule, snn_oracle.lists_of(points, 5))


@pytest.mark.parametrize("kind", ["clumps", "heavy tails"])
def test_snn_on_deep_trees_with_many_columns(kind):
    points = KINDS[kind](np.random.default_rng(1), (900, 8))
    assert_snn(fit(points, {"kernel": "snn", "k": 10}, rows=300, count=7), snn_oracle.lists_of(points, 9))


@pytest.mark.parametrize("metric", ["manhattan", "haversine", "precomputed"])
def test_the_metric_is_honoured(metric):
    from sklearn.metrics.pairwise import haversine_distances

    points = np.random.default_rng(3).uniform(-80, 80, (200, 2))
    gaps = np.abs(points[:, None] - points)
    distance = {
        "manhattan": np.minimum(gaps, 160 - gaps).sum(axis=2),
        "haversine": haversine_distances(np.radians(points)) * 6371.0088,
        "precomputed": np.sqrt(oracle.squared_sums(points)) ** 0.7,
    }[metric]
    geometry = {"metric": metric, "period": 160 if metric == "manhattan" else None}
    data = distance if metric == "precomputed" else points
    result = fit(data, {"kernel": "snn", "k": 8}, rows=50, **geometry)
    lists = snn_oracle.lists_of(points, 7, nearness=distance, distance=distance)
    found = snn_oracle.weighted_delta(lists, result.rho)
    assert_allclose(result.rho, snn_oracle.snn_rho(lists), rtol=1e-6)
    assert_allclose(result.delta, found.delta, rtol=1e-5, atol=1e-14)
    assert_array_equal(result.parent, found.parent)
    assert_assigned(result, "snn", lists)
    rule = "knn_vote" if metric == "precomputed" else "mutual"
    assert_assigned(fit(data, {"kernel": "snn", "k": 8}, rule, 50, **geometry), rule, lists)


@pytest.mark.parametrize("density", [{"kernel": "snn"}, {"k": "adaptive"}, {"kernel": "relative_knn"}])
def test_a_weight_counts_as_copies(density):
    points, weight = blobs(40), np.random.default_rng(0).integers(0, 4, 120)
    weighted, copied = (
        fit(points, density, weight=weight, rows=9),
        fit(points.repeat(weight, axis=0), density),
    )
    assert_array_equal(weighted.rho.repeat(weight), copied.rho)
    assert_array_equal(weighted.labels.repeat(weight), copied.labels)
    assert weighted.labels.min() == 0


@pytest.mark.parametrize("rule", RULES)
def test_copies_an_island_and_an_outlier_are_labelled(rule):
    island = blobs(20, seed=1)[:20] * 2 + [60, 0]
    points = np.concatenate([blobs(), blobs()[:50], island, [[1e9, 0]]])
    result = cluster(
        points,
        density={"kernel": "snn", "k": 12},
        centers={"rows": cluster(blobs()).centers.tolist()},
        assign={"rule": rule},
        compute={"block_rows": 64},
    )
    assert result.labels.min() == 0
    assert_array_equal(result.labels[300:350], result.labels[:50])
    assert len(set(result.labels[350:370])) == 1


@pytest.mark.parametrize("rule", RULES)
def test_min_size_holds_after_spreading(rule):
    points = np.random.default_rng(4).random((500, 2))
    centers = {"n_clusters": 9, "min_size": 35}
    sections = {"density": {"kernel": "snn", "k": 6}, "centers": centers, "assign": {"rule": rule}}
    result = cluster(points, **sections)
    assert len(result.size) == 9
    assert result.size.min() >= 35
    assert_identical(result, cluster(points, **sections, compute={"block_rows": 70}))


@pytest.mark.parametrize("density", [{"kernel": "snn"}, {"k": "adaptive"}, {"kernel": "relative_knn"}])
@pytest.mark.parametrize("sites", [1, 2, 3])
def test_tiny_inputs(density, sites):
    points = np.arange(sites).repeat(2)[:, None] ** 2.0
    assert cluster(points, density=density).labels.min() == 0
    for rule in RULES:
        assert same_partition(fit(points, density, rule, rows=1).labels, points[:, 0])


def test_noise_and_affinity_go_with_snn():
    points = blobs()
    plain = cluster(points, **(sections := {"density": {"kernel": "snn"}, "centers": {"n_clusters": 3}}))
    floor = np.quantile(plain.rho, 0.1)
    result = cluster(points, **sections, assign={"noise_rho": floor}, affinity={})
    assert same_partition(plain.labels, blob_truth())
    assert_array_equal(result.labels, np.where(plain.rho < floor, -1, plain.labels))
    assert same_partition(result.affinity.labels, blob_truth())


@pytest.mark.parametrize(
    ("sections", "reason"),
    [
        ({"density": {"kernel": "knn", "k": "adaptive"}}, "needs density.kernel: snn"),
        ({"density": {"kernel": "snn", "k": 1}}, "counts a point in its own list"),
        ({"density": {"kernel": "snn", "k": 301}}, "at least 301 distinct points"),
        ({"density": {"kernel": "snn", "dc": 1}}, "does not apply to the snn kernel"),
        ({"density": {"k": 5, "dc": 1}}, "does not apply to the cutoff kernel"),
        ({"metric": "precomputed", "assign": {"rule": "mutual"}}, "needs coordinates"),
        ({"assign": {"rule": "knn-vote"}}, "Did you mean knn_vote"),
    ],
)
def test_refusals_give_their_reason(sections, reason):
    with pytest.raises(InputError, match=reason):
        cluster(blobs(), **sections)


@pytest.mark.parametrize(
    ("density", "centers", "rules"),
    [
        ({"kernel": "snn"}, {}, ("saddle", "snn")),
        ({"kernel": "snn"}, {"n_clusters": 3}, ("saddle", "snn")),
        ({"kernel": "snn", "k": 20}, {"n_clusters": 3}, ("gamma", "snn")),
        ({"k": "adaptive"}, {"n_clusters": 3}, ("gamma", "representatives")),
        ({"kernel": "relative_knn"}, {}, ("saddle", "parent")),
    ],
)
def test_each_kernel_brings_rules_that_find_blobs(density, centers, rules):
    result = cluster(blobs(), density=density, centers=centers)
    assert (result.attrs["config"]["centers"]["rule"], result.attrs["config"]["assign"]["rule"]) == rules
    # Without a count, SNN's noisy rho may split a small blob, but no cluster may span two.
    assert len(set(zip(result.labels, blob_truth(), strict=True))) == result.n_clusters <= 4


@pytest.mark.filterwarnings("error")
def test_sites_with_no_mutual_neighbour_leave_prominences_defined():
    points = KINDS["heavy tails"](np.random.default_rng(0), (300, 2)).round(1)
    result = cluster(points, density={"kernel": "snn", "k": 4})
    assert (result.rho == 0).any()
    assert not np.isnan(result.merge_tree["prominence"]).any()
