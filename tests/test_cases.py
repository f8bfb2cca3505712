"""Inputs that break other tools: repeats, ties, counts, thresholds, tiny and invalid data."""

import time
from dataclasses import replace
from functools import partial

import dask.array
import numpy as np
import oracle
import pytest
import zarr
from numpy.testing import assert_array_equal
from samples import assert_arrays, assert_identical, blob_truth, blobs, grids, same_partition

from dpc_dask import InputError, cluster, readers
from dpc_dask.kernels import rows as row_kernels
from dpc_dask.pipeline.model import open_model

KERNELS = [{}, {"kernel": "cutoff"}, {"kernel": "gaussian"}]


def test_a_percent_of_pairs_at_distance_zero_gives_a_positive_dc():
    result = cluster(blobs()[::10].repeat(20, axis=0), density={"dc": {"percent": 2}})
    assert result.attrs["dc"] > 0
    assert np.isfinite(result.rho).all()


@pytest.mark.parametrize("copies", [1, 2, 40])
def test_copies_share_a_label(copies):
    result = cluster(np.tile(blobs(), (copies, 1)), compute={"block_rows": 500})
    assert same_partition(result.labels, np.tile(blob_truth(), copies))
    assert_array_equal(result.size, [100 * copies] * 3)
    assert_array_equal(result.parent[300:], np.tile(np.arange(300), copies - 1))


def test_a_pile_makes_no_oversized_block():
    points = blobs(10_000)
    points[::2] = points[0]
    result = cluster(points, compute={"block_rows": 2000})
    blocks = open_model(result._stored).blocks
    members = [blocks.size(block) + len(blocks[block]["copy_row"]) for block in range(blocks.count)]
    assert max(members) < 2000 * 4 / 3
    assert same_partition(result.labels[1::2], blob_truth(10_000)[1::2])
    assert_array_equal(result.parent[2::2], 0)


def test_lattices_and_a_tied_triangle():
    assert same_partition(cluster(grids()).labels, np.repeat([0, 1], 100))
    assert cluster([[0, 0], [1, 0], [0, 1]], density={"dc": 2}).centers.tolist() == [0]


@pytest.mark.parametrize("rule", ["saddle", "gamma"])
@pytest.mark.parametrize("density", KERNELS[:2])
@pytest.mark.parametrize("points", [blobs(), grids()])
def test_exactly_that_many_clusters(points, density, rule):
    for count in [*range(1, 8), 60, len(points)]:
        result = cluster(points, density=density, centers={"rule": rule, "n_clusters": count})
        assert_array_equal(np.unique(result.labels), np.arange(count))
        assert_array_equal(result.labels[result.centers], np.arange(count))
        assert (np.diff(result.rho[result.centers]) <= 0).all()
    with pytest.raises(InputError, match="distinct points"):
        cluster(points, centers={"n_clusters": len(points) + 1})


@pytest.mark.parametrize("density", [{}, {"dc": 1}, {"kernel": "gaussian", "dc": 1}])
@pytest.mark.parametrize("centers", [{}, {"rule": "gamma", "n_clusters": 3}, {"min_delta": 5}])
def test_an_outlier_is_no_cluster(density, centers):
    result = cluster(np.vstack([blobs(), [100, 100]]), density=density, centers={**centers, "min_size": 5})
    assert same_partition(result.labels[:300], blob_truth())
    assert result.n_clusters == 3


@pytest.mark.parametrize("density", [{}, {"dc": 1}])
@pytest.mark.parametrize("count", [None, 3])
def test_a_min_size_that_all_clusters_meet_changes_nothing(density, count):
    points = np.vstack([blobs(), blobs()[::3]])
    plain = cluster(points, density=density, centers={"n_clusters": count})
    assert_identical(cluster(points, density=density, centers={"n_clusters": count, "min_size": 2}), plain)


def test_min_size_holds_for_every_cluster():
    result = cluster(blobs(), centers={"n_clusters": 9, "min_size": 12})
    assert len(result.size) == 9
    assert result.size.min() >= 12
    with pytest.raises(InputError, match="min_size"):
        cluster(blobs(), centers={"n_clusters": 4, "min_size": 70})


def test_thresholds_and_rows():
    points = np.vstack([blobs(), blobs()])
    found = oracle.brute_force(points, dc=1)
    result = cluster(
        points, density={"dc": 1}, centers={"min_rho": 10, "min_delta": 0.6}, compute={"block_rows": 64}
    )
    assert_arrays(
        result,
        oracle.by_row(
            found, oracle.follow_parents(found, np.flatnonzero((found.rho > 10) & (found.delta > 0.6)))
        ),
    )
    result = cluster(points, density={"dc": 1}, centers={"rows": [17, 450]}, compute={"block_rows": 64})
    assert_arrays(result, oracle.by_row(found, oracle.follow_parents(found, [17, 150])))
    with pytest.raises(InputError, match="row 600"):
        cluster(points, centers={"rows": [600]})
    with pytest.raises(InputError, match=r"rho ranges from 1 to \d+, and delta from"):
        cluster(points, density={"dc": 1}, centers={"min_rho": 1e6})


def test_noise():
    plain = cluster(blobs())
    least = float(np.median(plain.rho))
    result = cluster(blobs(), assign={"noise_rho": least})
    assert_array_equal(result.labels, np.where(plain.rho < least, -1, plain.labels))
    assert result.size.sum() == 150


def test_row_order_changes_nothing():
    points, order = blobs(700), np.random.default_rng(3).permutation(2100)
    result, shuffled = cluster(points), cluster(points[order])
    assert_arrays(
        shuffled, {"labels": result.labels[order], "rho": result.rho[order], "halo": result.halo[order]}
    )


@pytest.mark.parametrize("density", KERNELS)
@pytest.mark.parametrize("scale", ["none", "standard"])
@pytest.mark.parametrize("points", [[[1, 2]], [[1, 2], [3, 4]], np.ones((50, 2))])
def test_tiny_inputs_are_one_cluster(points, scale, density):
    result = cluster(points, scale=scale, density=density)
    assert not result.labels.any()
    assert np.isfinite([result.rho, result.delta]).all()


def test_a_constant_column_and_a_single_column():
    line = np.concatenate([blobs()[:100, 0], blobs()[100:200, 0]])
    assert same_partition(cluster(line).labels, np.repeat([0, 1], 100))
    assert same_partition(cluster(np.column_stack([blobs(), np.ones(300)])).labels, blob_truth())


def test_invalid_rows():
    with pytest.raises(InputError, match="no rows"):
        cluster(np.empty((0, 2)))
    points = np.insert(blobs(), [17, 200], [[0, np.nan], [np.inf, 0]], axis=0)
    with pytest.raises(InputError, match=r"Row 17 .* NaN .* column 1; 2 of 302"):
        cluster(points)
    result = cluster(points, input={"invalid": "skip"}, scale="minmax", compute={"block_rows": 30})
    assert_array_equal(result.labels, np.insert(cluster(blobs(), scale="minmax").labels, [17, 200], -1))
    assert np.isnan(result.rho[[17, 201]]).all()
    with pytest.raises(InputError, match="No row is valid"):
        cluster([[np.nan]], input={"invalid": "skip"})
    with pytest.raises(InputError, match="beyond the limit"):
        cluster([[1e200], [0]])


@pytest.mark.parametrize("change", [lambda x: x + 1e9, lambda x: x * 1e-100, lambda x: x * 1e100])
def test_origin_and_units_change_no_label(change):
    assert_array_equal(cluster(change(blobs())).labels, cluster(blobs()).labels)


@pytest.mark.parametrize("dtype", ["u1", "i8", "f2", "f4", ">f8"])
def test_any_type_and_memory_order(dtype):
    points = np.rint(blobs() * 8 + 40)
    other = np.asfortranarray(points.astype(dtype))
    other.flags.writeable = False
    assert_identical(cluster(other), cluster(points))


def test_more_than_two_to_the_31_pairs():
    points = np.random.default_rng(0).random((70_000, 2))
    settings = {"density": {"dc": 2}, "centers": {"rule": "gamma", "n_clusters": 1}}
    assert_array_equal(cluster(points, **settings).rho, 69_999)
    assert cluster(points[:3], weight=[2**40] * 3, **settings).rho[0] == 3 * 2**40 - 1


def test_zero_and_minus_zero_are_one_site():
    assert_array_equal(row_kernels.fold(np.array([[0.0], [1.0], [-0.0]]))[1], [0, 1, 0])


def test_large_chunks_are_read_in_turns_or_refused(monkeypatch):
    stored = zarr.create_array({}, data=blobs(), chunks=(30, 2))
    compute, opened, active, most = {"memory": "1GB", "workers": 4}, readers.wrap, [], []

    def with_chunks_of(size):
        def watched(part):
            active.append(part)
            time.sleep(0.01)
            most.append(len(active))
            yield from part()
            active.remove(part)

        def wrap(*arguments, **extras):
            source = opened(*arguments[:2], 480, **extras)
            return replace(source, parts=[partial(watched, part) for part in source.parts], decode_bytes=size)

        monkeypatch.setattr(readers, "wrap", wrap)
        return cluster(stored, compute=compute)

    expected = cluster(blobs())
    assert_identical(with_chunks_of(300 * 10**6), expected)
    assert len(most) == 10
    assert max(most) <= 2
    with pytest.raises(InputError, match=r"takes about 1,200MB to read.*smaller chunks"):
        with_chunks_of(1200 * 10**6)


def test_large_dask_chunks_are_computed_a_few_at_a_time(monkeypatch):
    opened, active, most = readers.wrap, [], []

    def watched(block):
        active.append(1)
        time.sleep(0.01)
        most.append(len(active))
        active.pop()
        return block

    def wrap(*arguments, **extras):
        return replace(opened(*arguments, **extras), decode_bytes=300 * 10**6)

    expected = cluster(blobs())
    lazy = dask.array.from_array(blobs(), chunks=(30, 2)).map_blocks(watched, meta=np.empty((0, 2)))
    monkeypatch.setattr(readers, "wrap", wrap)
    assert_identical(cluster(lazy, compute={"memory": "1GB", "workers": 4}), expected)
    assert len(most) == 10
    assert max(most) <= 2
