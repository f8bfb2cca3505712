"""With no parameter given, the clusters are the right ones."""

import numpy as np
import pytest
from samples import CLASSIC_SETS, public_set
from sklearn.metrics import adjusted_rand_score

from benchmarks.shapes import SHAPES
from dpc_dask import cluster
from dpc_dask.methods import saddle_rule


def score(points, truth, **settings):
    return adjusted_rand_score(truth[truth >= 0], cluster(points, **settings).labels[truth >= 0])


def test_classic_sets():
    scores = {name: score(*public_set(name), scale="minmax") for name in CLASSIC_SETS}
    assert np.mean(list(scores.values())) >= 0.63
    assert scores["jain"] == 1


@pytest.mark.parametrize(
    "shape",
    [
        "moons",
        "rings",
        "spirals",
        "filaments_3d",
        "separated_mixture",
        "rounded_moons",
        "rounded_rings",
        "piled_moons",
    ],
)
def test_shapes(shape):
    assert score(*SHAPES[shape](30_000, 7)) >= 0.95


@pytest.mark.parametrize("kernel", ["cutoff", "gaussian"])
@pytest.mark.parametrize("shape", ["moons", "rounded_moons", "separated_mixture"])
def test_shapes_under_the_other_kernels(shape, kernel):
    assert score(*SHAPES[shape](10_000, 7), density={"kernel": kernel}) >= 0.95


@pytest.mark.parametrize("shape", ["uniform_2d", "uniform_3d", "gaussian_2d", "rounded_uniform"])
def test_no_structure_is_one_cluster(shape):
    assert cluster(SHAPES[shape](30_000, 7)[0]).n_clusters == 1


def test_more_touching_clusters_than_the_first_list_of_peaks(monkeypatch):
    monkeypatch.setattr(saddle_rule, "CANDIDATES", 40)
    assert cluster(SHAPES["touching_grid_100"](30_000, 7)[0]).n_clusters == 100
