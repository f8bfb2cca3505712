"""Precomputed distances give what brute force gives, from every form and across blocks."""

import logging

import numpy as np
import oracle
import pytest
import zarr
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from samples import assert_arrays, assert_identical, awkward_points, blobs, same_partition

import dpc_dask
from dpc_dask import InputError, cluster
from dpc_dask.stages import distances, pair_list

GAMMAS = {"rule": "gamma", "n_clusters": 3}


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    monkeypatch.setattr(pair_list, "TILE_SIDE", 32)
    monkeypatch.setattr(pair_list, "_LINES_AT_A_TIME", 1000)
    monkeypatch.setattr(distances, "_CHECKED_SIDE", 25)
    monkeypatch.setattr(distances, "_STRIP_VALUES", 500)


def matrix_of(points):
    return np.sqrt(oracle.squared_sums(points))


def lines_of(matrix, diagonal=1):
    i, j = np.triu_indices(len(matrix), diagonal)
    return np.column_stack([i + 1, j + 1, matrix[i, j]])


def run(path, **sections):
    job = {"input": {"path": path}, "output": {"path": f"{path}.result"}, "metric": "precomputed"}
    return dpc_dask.run(job | sections)


@given(
    awkward_points(most=90),
    st.sampled_from([{"dc": 1.0}, {"dc": {"percent": 5}}, {"k": 4}, {"kernel": "gaussian", "dc": 2.0}]),
    st.sampled_from([16, 40, None]),
)
def test_equals_brute_force(points, density, rows):
    assume(len(oracle.sites_of(points)[0]) > 4)
    matrix = matrix_of(points)
    result = cluster(
        matrix, metric="precomputed", density=density, centers=GAMMAS, compute={"block_rows": rows}
    )
    reach = {"dc": result.attrs.get("dc"), "k": density.get("k"), "gaussian": "kernel" in density}
    found = oracle.brute_force(points, **reach, rho=result.rho, nearness=matrix, distance=matrix)
    if "k" not in density or (found.mass == 1).all():  # the dimension is not bounded by any columns
        assert_allclose(found.rho, found.own_rho, rtol=1e-7, atol=1e-7)
    assert_arrays(result, oracle.by_row(found, oracle.follow_parents(found, oracle.top_gammas(found, 3))))


def test_every_form_gives_one_result(tmp_path, caplog):
    matrix = matrix_of(blobs(35))
    np.save(tmp_path / "square.npy", matrix)
    zarr.create_array(tmp_path / "square.zarr", data=matrix, chunks=(40, 60))
    np.savetxt(tmp_path / "upper.dat", lines_of(matrix), "%d %d %.17g")
    both = np.concatenate([lines_of(matrix, 0), lines_of(matrix)[:, [1, 0, 2]]])
    shuffled = np.random.default_rng(0).permutation(both)
    np.savetxt(tmp_path / "both.csv", shuffled, "%d,%d,%.17g", header="i,j,d", comments="")
    with caplog.at_level(logging.INFO, "dpc_dask"):
        expected = cluster(matrix, metric="precomputed")
    assert "quadratic" in caplog.text
    assert same_partition(expected.labels, np.arange(105) // 35)
    for name in "square.npy", "square.zarr", "upper.dat", "both.csv":
        assert_identical(run(tmp_path / name, compute={"block_rows": 30}), expected)
    fewer = run(tmp_path / "upper.dat", centers={"n_clusters": 2}, compute={"block_rows": 30})
    assert_identical(fewer, cluster(matrix, metric="precomputed", centers={"n_clusters": 2}))


def test_rounding_is_evened_out_and_weights_count():
    matrix, weight = matrix_of(blobs(20)), np.arange(60) % 3 + 1
    rounded = matrix + np.triu(np.full(matrix.shape, 1e-9))
    settings = {"weight": weight, "density": {"dc": 1.5}, "centers": GAMMAS}
    assert_identical(cluster(rounded, metric="precomputed", **settings), cluster(blobs(20), **settings))


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        ((3, 50), np.nan, "from point 50 to point 3 .* nan the other way.* finite"),
        ((50, 3), np.inf, "is inf.* finite"),
        (([3, 50], [50, 3]), -1, "is -1. Distances cannot be negative"),
        ((7, 7), 1, "from point 7 to point 7 .* should be 0"),
        ((50, 3), 0, "must be symmetric"),
    ],
)
def test_bad_matrices_are_refused(place, value, message):
    matrix = matrix_of(blobs(20))
    matrix[place] = value
    with pytest.raises(InputError, match=message):
        cluster(matrix, metric="precomputed")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda lines: np.delete(lines, 40, axis=0), "no distance for points 1 and 42"),
        (lambda lines: np.delete(lines, 1, axis=0), "no distance for points 1 and 3"),
        (lambda lines: lines - [1, 1, 0], "names the point 0.* counted from 1"),
        (lambda lines: np.vstack([lines, [2, 1, 99]]), "points 1 and 2 two distances"),
        (lambda lines: np.vstack([lines, [2, 1e12, 1]]), "Every pair needs a line"),
        (lambda lines: np.vstack([lines, [2, 1.5, 1]]), "Pair 1771 .* fraction"),
        (lambda lines: lines * [1, 1, -1], "cannot be negative"),
        (lambda lines: lines[:, [0, 1, 2, 2]], "three columns"),
    ],
)
def test_bad_lists_are_refused(tmp_path, change, message):
    np.savetxt(tmp_path / "pairs.dat", change(lines_of(matrix_of(blobs(20)))), "%g")
    with pytest.raises(InputError, match=message):
        run(tmp_path / "pairs.dat")
