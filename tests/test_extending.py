"""A new method or format is one entry in one table, and then works everywhere."""

import sys
import types

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import assert_identical, blob_truth, blobs, same_partition
from scipy.spatial.distance import cdist

import dpc_dask
from dpc_dask.kernels import spaces
from dpc_dask.methods import centers, kernels, metrics, prominence
from dpc_dask.readers import formats, memory
from dpc_dask.stages.candidates import best_sites
from dpc_dask.stages.centers import Proposal
from dpc_dask.stages.density import measure_density
from dpc_dask.stages.geometry import Mapping, Metric
from dpc_dask.stages.neighbours import find_neighbours

BLOCKS = {"block_rows": 70}


def test_a_metric(monkeypatch, tmp_path):
    def standardised(points, fitted):
        points = points - points.mean(axis=1, keepdims=True)
        return points / np.linalg.norm(points, axis=1, keepdims=True)

    monkeypatch.setitem(metrics.METRICS, "correlation", Metric(spaces.Cosine, Mapping(forward=standardised)))
    points = np.random.default_rng(0).normal(size=(300, 4))
    result = dpc_dask.cluster(points, metric="correlation", density={"dc": 0.1}, compute=BLOCKS)
    assert_array_equal(result.rho, (cdist(points, points, "correlation") < 0.1).sum(axis=1) - 1)
    assert_array_equal(result.predict(points * 3 + 1).labels, result.labels)
    result.report(tmp_path / "report.html")


def test_a_kernel(monkeypatch):
    def by_kth_distance(run, blocks, config):
        near = find_neighbours(run, blocks, kernels.chosen_k(blocks, config))

        def rho(block):
            return 1 / spaces.distances(blocks.space, near.stage[block]["reach"])

        return measure_density(run, blocks, ["kth"], lambda folder: rho, neighbours=near)

    monkeypatch.setitem(
        kernels.KERNELS, "kth", kernels.Kernel("k", by_kth_distance, prominence.NEIGHBOUR_NOISE)
    )
    points = blobs()
    result = dpc_dask.cluster(points, density={"kernel": "kth", "k": 20}, compute=BLOCKS)
    assert_allclose(result.rho, 1 / np.sort(cdist(points, points))[:, 20])
    assert same_partition(result.labels, blob_truth())


def test_a_centre_rule(monkeypatch):
    def by_delta(run, parents, config, breadth):
        return Proposal(
            best_sites(run, parents, lambda block: (None, {"score": parents.delta(block)}), breadth)
        )

    monkeypatch.setitem(centers.CENTER_RULES, "delta", centers.CenterRule(by_delta, ("n_clusters",), True))
    result = dpc_dask.cluster(blobs(), centers={"rule": "delta", "n_clusters": 5}, compute=BLOCKS)
    assert set(result.centers) == set(np.argsort(result.delta)[-5:])
    with pytest.raises(dpc_dask.InputError, match="delta needs centers"):
        dpc_dask.cluster(blobs(), centers={"rule": "delta"})


def test_a_reader(monkeypatch, tmp_path):
    def contents(file):
        with file.open() as stream:
            return {name: memory.as_array(values, name) for name, values in np.load(stream).items()}

    monkeypatch.setitem(sys.modules, "dpc_dask.readers.npz", types.SimpleNamespace(contents=contents))
    monkeypatch.setattr(formats, "FORMATS", (*formats.FORMATS, formats.Format("npz", "npz", (".npz",))))
    np.savez(tmp_path / "data.npz", points=blobs(), kind=blob_truth())
    paths = {
        "input": {"path": tmp_path / "data.npz", "array": "points", "truth": "kind"},
        "output": {"path": tmp_path / "result.zarr"},
    }
    result = dpc_dask.run(paths)
    assert_identical(result, dpc_dask.cluster(blobs()))
    assert result.scores["ARI"] == 1
