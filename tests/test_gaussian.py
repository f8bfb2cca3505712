"""The Gaussian kernel keeps its error bound and its bits when sums go through the grid."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from samples import awkward_points, blobs
from scipy.spatial.distance import cdist

from dpc_dask import cluster
from dpc_dask.stages import field


def rho_of(points, dc, weight=None, **sections):
    density, centers = {"kernel": "gaussian", "dc": dc}, {"rule": "gamma", "n_clusters": 1}
    return np.asarray(cluster(points, weight=weight, density=density, centers=centers, **sections).rho)


def assert_within_bound(rho, points, dc, weight=None, rows=slice(None)):
    weight = np.ones(len(points)) if weight is None else weight
    distance = cdist(points[rows], points)
    with np.errstate(over="ignore"):
        exact = np.exp(-((distance / dc) ** 2)) @ weight - np.minimum((distance == 0) @ weight, 1)
    assert_allclose(rho[rows], exact, rtol=1e-7, atol=1e-7)


@given(
    awkward_points(columns=(1, 2, 2, 3)),
    st.sampled_from([0.1, 1.0, 7.3, 1e4]),
    st.sampled_from([1, 3, 12]),
    st.sampled_from([None, 1 / 8, 1e3, 1e12]),
)
def test_any_mix_of_grid_and_pairs(points, dc, crowded, unit):
    weight = unit and unit * np.random.default_rng(0).integers(1, 20, len(points))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(field, "CROWDED", dict.fromkeys(field.CROWDED, crowded))
        rho = rho_of(points, dc, weight)
        assert_within_bound(rho, points, dc, weight)
        patch.setattr(field, "PIECE_VALUES", 1500)
        assert_array_equal(rho_of(points, dc, weight, compute={"block_rows": 23}), rho)


@pytest.mark.parametrize("columns", [1, 2, 3])
@pytest.mark.parametrize("pile", [1e8, 1e14])
def test_lone_points_beside_a_heavy_pile(columns, pile):
    random = np.random.default_rng(columns)
    directions = random.standard_normal((300, columns))
    lone = directions / np.linalg.norm(directions, axis=1, keepdims=True) * random.uniform(2, 9, (300, 1))
    points = np.concatenate([lone, random.uniform(-1e-3, 0, (5000, columns))])
    weight = np.concatenate([np.ones(300), np.full(5000, pile / 5000)])
    assert_within_bound(rho_of(points, 1.0, weight), points, 1.0, weight, slice(400))


@pytest.mark.parametrize(("shift", "outlier"), [(0, 1e140), (-1e12, 0), ([1e18, 0], [1e18, 99]), (1e15, 0)])
def test_far_outliers_and_far_origins(shift, outlier):
    points = blobs(400) + shift
    points[0] = outlier
    assert_within_bound(rho_of(points, 0.9), points, 0.9)


@pytest.mark.parametrize("dc", [1e-200, 1e-30, 1e30, 1e308])
def test_extreme_dc(dc):
    assert_within_bound(rho_of(blobs(), dc), blobs(), dc)


@pytest.mark.parametrize(("columns", "dc"), [(2, 0.2), (3, 0.5)])
def test_large_input_on_disk(columns, dc, tmp_path):
    points = 1.3 + np.random.default_rng(0).standard_t(3, (20_000, columns))
    rho = rho_of(points, dc)
    assert_within_bound(rho, points, dc, rows=slice(200))
    compute = {"block_rows": 3000, "work_dir": tmp_path / "work"}
    assert_array_equal(rho_of(points, dc, output={"path": tmp_path / "out.zarr"}, compute=compute), rho)


def test_blocks_without_mass():
    points, weight = blobs(500), np.repeat([1e-4, 0.0, 2.5], 500)
    rho = rho_of(points, 2.0, weight, compute={"block_rows": 100})
    assert_within_bound(rho, points, 2.0, weight, weight > 0)


def test_rho_agrees_with_pydpc():
    other = pytest.importorskip("pydpc").Cluster(blobs(300), autoplot=False)
    assert_allclose(rho_of(blobs(300), other.kernel_size), other.density, rtol=1e-7, atol=1e-7)
