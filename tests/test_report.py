"""The summaries behind the pictures, against plain NumPy on the whole result."""

import dataclasses

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from samples import blobs, grids
from scipy.spatial.distance import cdist, pdist

import dpc_dask
from dpc_dask import InputError, cluster
from dpc_dask.report import summary as summaries
from dpc_dask.report.merge_tree import arrange

PICTURES = "decision_graph", "map", "gamma", "prominence", "merge_tree"


def drawn(result, name):
    ax = result.plot(name, Figure((3, 2), dpi=30).subplots())
    ax.figure.draw_without_rendering()
    return ax


@pytest.fixture(scope="module")
def many():
    return cluster(blobs(2000), id=np.arange(6000) * 7, compute={"block_rows": 500})


def test_the_grid_counts_every_point_and_the_list_has_the_largest_gammas(many):
    graph = many._summary.graph
    edges = graph.delta_bins.edges, graph.rho_bins.edges
    clipped = [
        np.clip(values, ends[0], ends[-1]) for values, ends in zip((many.delta, many.rho), edges, strict=True)
    ]
    assert_array_equal(graph.counts, np.histogram2d(*clipped, edges)[0])
    gamma, rows = many.rho * many.delta, graph.listed["row"]
    assert_array_equal(gamma[rows[: graph.ranked]], np.sort(gamma)[::-1][: graph.ranked])
    assert np.delete(gamma, rows).max() <= graph.unlisted[0]
    assert np.delete(many.delta, rows).max() <= graph.unlisted[1]
    assert many._summary.ids == {row: str(row * 7) for row in rows.tolist()}


def test_blocks_do_not_change_the_pictures(many):
    whole, cut = cluster(blobs(2000))._summary, many._summary
    assert_equal(dataclasses.asdict(whole.plane), dataclasses.asdict(cut.plane))
    assert_equal(whole.sample, cut.sample)
    assert_array_equal(whole.graph.counts, cut.graph.counts)
    assert_array_equal(whole.graph.listed["row"], cut.graph.listed["row"])


def test_a_sample_of_sorted_rows_covers_every_cluster(monkeypatch):
    monkeypatch.setattr("dpc_dask.report.sample._MOST_SITES", 90)
    assert_allclose(np.bincount(cluster(blobs(300))._summary.sample["label"]), 30, atol=3)


@pytest.mark.parametrize("settings", [{}, {"scale": "standard"}, {"metric": "mahalanobis"}])
def test_two_columns_are_drawn_in_the_units_of_the_input(settings):
    points = blobs() * [1, 100] + 5
    result = cluster(points, affinity={"n_clusters": 4}, **settings)
    _, centers, exemplars = drawn(result, "map").collections
    assert_allclose(centers.get_offsets(), points[result.centers])
    assert_allclose(exemplars.get_offsets(), points[result.affinity.exemplars])


def test_longitude_runs_across():
    result = cluster(blobs(), metric="haversine")
    assert_allclose(result._summary.plane.marks, blobs()[result.centers, ::-1])


def test_a_plane_in_many_columns_is_recovered():
    rotation = np.linalg.qr(np.random.default_rng(0).standard_normal((3, 2)))[0]
    result = cluster(blobs() @ rotation.T)
    assert_allclose(pdist(result._summary.plane.marks), pdist(blobs()[result.centers]))


def test_precomputed_distances_are_mapped_while_they_are_unchanged(tmp_path):
    np.save(tmp_path / "d.npy", cdist(blobs(), blobs()))
    paths = {"input": {"path": tmp_path / "d.npy"}, "output": {"path": tmp_path / "r.zarr"}}
    result = dpc_dask.run({**paths, "metric": "precomputed"})
    assert_allclose(pdist(result._summary.plane.marks), pdist(blobs()[result.centers]))

    np.save(tmp_path / "d.npy", np.zeros((4, 4)))
    later = dpc_dask.open_result(tmp_path / "r.zarr")
    later.report(tmp_path / "r.html")
    assert "There is no map" in (tmp_path / "r.html").read_text(encoding="utf-8")
    with pytest.raises(InputError, match="no map"):
        later.plot("map")


def test_a_list_of_pairs_is_mapped(tmp_path):
    points = blobs(30)
    np.savetxt(tmp_path / "d.dat", np.column_stack([*np.add(np.triu_indices(90, 1), 1), pdist(points)]))
    paths = {
        "input": {"path": tmp_path / "d.dat"},
        "output": {"path": tmp_path / "r.zarr", "report": tmp_path / "r.html"},
    }
    result = dpc_dask.run({**paths, "metric": "precomputed"})
    assert_allclose(pdist(result._summary.plane.marks), pdist(points[result.centers]))
    assert "classical scaling" in (tmp_path / "r.html").read_text(encoding="utf-8")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("points", "settings"),
    [
        (np.ones((1, 2)), {}),
        (np.ones((9, 3)), {}),
        (blobs()[:2], {"density": {"dc": 1e-3}}),
        (blobs()[:, :1], {}),
        (grids(), {"centers": {"n_clusters": 7}}),
        (np.vstack([blobs(), [[np.nan, 0]]]), {"input": {"invalid": "skip"}, "assign": {"noise_rho": 1}}),
    ],
    ids=["one row", "equal rows", "no density", "one column", "lattice", "noise"],
)
def test_odd_results_are_drawn(points, settings, tmp_path):
    result = cluster(points, **settings)
    for name in PICTURES:
        [centers] = [dots for dots in drawn(result, name).collections if dots.get_label() == "centres"]
        assert np.isfinite(centers.get_offsets()).sum() == 2 * result.n_clusters
    result.report(tmp_path / "report.html")


def test_only_the_largest_clusters_are_marked(monkeypatch, tmp_path):
    monkeypatch.setattr(summaries, "MOST_MARKED", 2)
    result = cluster(blobs()[50:], centers={"n_clusters": 3})
    assert result._summary.clusters["size"].tolist() == [100, 100]
    result.report(tmp_path / "report.html")
    assert "The 2 largest clusters" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_branch_meets_the_peak_that_still_stands_at_its_saddle():
    # Peak 2 leans on peak 1, which has merged into peak 0 by then. Peak 3 is an island.
    peaks = {"saddle_rho": np.array([np.nan, 5, 2, np.nan]), "host": np.array([-1, 0, 1, 0])}
    branches = arrange(peaks, np.array([0, 3, 2, 1]))
    assert (branches.peak.tolist(), branches.joins.tolist()) == ([0, 1, 2, 3], [-1, 0, 0, -1])


def test_missing_pictures_are_explained():
    result = cluster(blobs(), centers={"rule": "gamma", "n_clusters": 3})
    with pytest.raises(InputError, match="saddle"):
        result.plot("merge_tree")
    with pytest.raises(InputError, match="Did you mean gamma"):
        result.plot("gama")
