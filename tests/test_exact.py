"""Every array equals brute force, whatever the blocks."""

import numpy as np
import oracle
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from samples import KINDS, assert_arrays, assert_identical, awkward_points, block_rows

from dpc_dask import cluster
from dpc_dask.kernels import grouping, tree
from dpc_dask.runtime import exchange

whole_dc = st.sampled_from([1.0, 2.0, np.sqrt(2), 5.0])


def with_gammas(points, density, rows, count=3):
    count = min(count, len(oracle.sites_of(points)[0]))
    centers = {"rule": "gamma", "n_clusters": count}
    return cluster(points, density=density, centers=centers, compute={"block_rows": rows}), count


def assert_follows(result, found, count):
    assert_arrays(result, oracle.by_row(found, oracle.follow_parents(found, oracle.top_gammas(found, count))))


@given(awkward_points(), whole_dc, block_rows)
def test_cutoff(points, dc, rows):
    result, count = with_gammas(points, {"dc": dc}, rows)
    assert_follows(result, oracle.brute_force(points, dc=dc), count)


@given(awkward_points(), whole_dc, block_rows)
def test_gaussian(points, dc, rows):
    result, count = with_gammas(points, {"kernel": "gaussian", "dc": dc}, rows)
    found = oracle.brute_force(points, dc=dc, gaussian=True, rho=result.rho)
    assert_allclose(found.rho, found.own_rho, rtol=1e-7, atol=1e-7)
    assert_follows(result, found, count)
    assert_identical(result, with_gammas(points, {"kernel": "gaussian", "dc": dc}, 11)[0])


@given(awkward_points(), st.sampled_from([1, 2, 5, 8, 17, 40]), block_rows)
def test_knn(points, k, rows):
    assume(k < len(oracle.sites_of(points)[0]))
    result, count = with_gammas(points, {"k": k}, rows)
    found = oracle.brute_force(points, k=k, rho=result.rho)
    assert_allclose(found.rho, found.own_rho, rtol=0 if (found.mass == 1).all() else 1e-5)
    assert_follows(result, found, count)
    assert_identical(result, with_gammas(points, {"k": k}, 11)[0])


@given(
    awkward_points(most=250),
    st.sampled_from([{"k": 2}, {"k": 12}, {"dc": 1.0}]),
    block_rows,
    st.sampled_from([0, 0.3, 1]),
)
def test_saddles(points, density, rows, prominence):
    assume(density.get("k", 0) < len(oracle.sites_of(points)[0]))
    result = cluster(
        points, density=density, centers={"prominence": prominence}, compute={"block_rows": rows}
    )
    found = oracle.brute_force(points, **density, rho=result.rho)
    merges, peaks = result.merge_tree, oracle.saddles(found)[0]
    order = np.argsort(merges["row"])
    assert_array_equal(merges["row"][order], found.first[sorted(peaks)])
    assert_array_equal(merges["saddle_rho"][order], [(peaks[peak] or [np.nan])[0] for peak in sorted(peaks)])
    assert set(result.centers) == set(merges["row"][merges["prominence"] >= prominence])
    assert_arrays(result, oracle.by_row(found, oracle.merge_basins(found, set(found.site[result.centers]))))


@given(awkward_points(), st.sampled_from([0.1, 2, 50, 100]), block_rows)
def test_percent_is_a_sorted_pair_distance(points, percent, rows):
    pairs = np.sort(np.sqrt(oracle.squared_sums(points))[np.triu_indices(len(points), 1)])
    later = pairs[max(int(percent / 100 * len(pairs) + 0.5), 1) - 1 :]
    result = cluster(points, density={"dc": {"percent": percent}}, compute={"block_rows": rows})
    assert result.attrs["dc"] == (later[later > 0][0] if later.any() else 1.0)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("columns", [2, 8])
def test_deep_trees(kind, columns):
    points = KINDS[kind](np.random.default_rng(1), (2500, columns))
    result, count = with_gammas(points, {"dc": {"percent": 2}}, 700, count=9)
    pairs = np.sort(np.sqrt(oracle.squared_sums(points))[np.triu_indices(len(points), 1)])[62474:]
    assert result.attrs["dc"] == pairs[pairs > 0][0]
    assert_follows(result, oracle.brute_force(points, dc=result.attrs["dc"]), count)


@pytest.mark.parametrize("kind", KINDS)
def test_defaults_do_not_depend_on_blocks_workers_or_shuffle_levels(kind, monkeypatch):
    points = KINDS[kind](np.random.default_rng(2), (20_000, 3))
    whole = cluster(points, scale="standard", compute={"workers": 1})
    monkeypatch.setattr(exchange, "MOST_DIRECT", 4)
    assert_identical(cluster(points, scale="standard", compute={"block_rows": 250, "workers": 3}), whole)


def test_spare_workers_share_the_search_for_parents():
    points = np.random.default_rng(3).standard_cauchy((1200, 5))
    result, count = with_gammas(points, {"k": 5}, 300, count=9)
    compute = {"block_rows": 300, "workers": 28, "memory": "4GB"}
    shared = cluster(
        points, density={"k": 5}, centers={"rule": "gamma", "n_clusters": count}, compute=compute
    )
    assert_identical(shared, result)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", [(17, 1), (5000, 1), (4097, 2), (9000, 3), (3000, 8)])
def test_the_children_of_a_node_lie_apart(kind, shape):
    points = np.ascontiguousarray(KINDS[kind](np.random.default_rng(4), shape), float)
    built, order = tree.build(points)
    assert_array_equal(np.sort(order), np.arange(len(points)))
    for node, column in list(enumerate(built.splits))[1:]:
        overlap = built.boxes[2 * node, 1, column] - built.boxes[2 * node + 1, 0, column]
        assert overlap <= 1e-6 * np.ptp(points[:, column])  # sort keys are float32


@pytest.mark.parametrize("kind", KINDS)
def test_saddles_under_a_wide_reach(kind):
    random = np.random.default_rng(5)
    points = KINDS[kind](random, (1500, 2)).astype(float)
    width = np.subtract(*np.percentile(points, [90, 10])) or 1.0
    points[:, 0] += random.integers(0, 4, len(points)) * 1.5 * width
    result = cluster(points, density={"dc": 0.6 * width}, compute={"block_rows": 800})
    found = oracle.brute_force(points, dc=0.6 * width)
    merges, peaks = result.merge_tree, oracle.saddles(found)[0]
    saddle_rho = merges["saddle_rho"][np.argsort(merges["row"])]
    assert_array_equal(saddle_rho, [(peaks[peak] or [np.nan])[0] for peak in sorted(peaks)])
    assert_arrays(result, oracle.by_row(found, oracle.merge_basins(found, set(found.site[result.centers]))))


@pytest.mark.parametrize("rows", [127, 128, 129, 2**15, 2**15 + 1])
def test_rows_and_labels_survive_the_narrow_types_of_a_shuffle(rows):
    # On a line whose gaps shrink, each row's parent is the next, up to the last two, which tie.
    points = -(np.arange(rows, 0, -1.0)[:, None] ** 1.5)
    count = min(rows - 1, 129)
    centers = {"rule": "rows", "rows": list(range(rows - 1 - count, rows - 1))}
    compute = {"block_rows": rows // 3}
    result = cluster(points, density={"k": 1}, centers=centers, compute=compute)
    assert_array_equal(result.parent, [*range(1, rows - 1), -1, rows - 2])
    assert_array_equal(result.labels, np.clip(np.arange(rows - 2, -2, -1), 0, count - 1))
    assert (result.labels.dtype, result.parent.dtype) == (np.int32, np.int64)


@given(st.lists(st.integers(0, 6), max_size=40), st.sampled_from(["i1", "i2", "i4", "f8", "?"]))
def test_grouping_is_a_stable_sort(keys, dtype):
    keys, values = np.array(keys, np.int64), np.arange(3 * len(keys)).reshape(-1, 3).astype(dtype)
    order, (places, bounds) = np.argsort(keys, kind="stable"), grouping.ranks(keys, 7)
    assert_array_equal(bounds, np.searchsorted(keys[order], np.arange(8)))
    assert_array_equal(grouping.moved(values[:, 0], places), values[order, 0])
    assert_array_equal(grouping.moved(values, places), values[order])
    with pytest.raises(IndexError):
        grouping.ranks(np.append(keys, 7), 7)
