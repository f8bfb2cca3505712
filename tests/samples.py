"""Inputs and checks that several test files share."""

import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

POINT_ARRAYS = "rho", "delta", "parent", "labels", "halo"
CLASSIC_SETS = (
    *("aggregation", "balance", "d31", "flame", "heart", "iris", "jain", "pathbased"),
    *("r15", "s2", "seeds", "segmentation", "spiral", "wdbc", "wine", "yeast"),
)


def blobs(each=100, seed=0):
    middles = np.repeat([[0.0, 0.0], [12.0, 0.0], [0.0, 12.0]], each, axis=0)
    return middles + np.random.default_rng(seed).standard_normal(middles.shape)


def blob_truth(each=100):
    return np.repeat([0, 1, 2], each)


def grids():
    lattice = np.stack(np.meshgrid(np.arange(10.0), np.arange(10.0)), axis=-1).reshape(-1, 2)
    return np.concatenate([lattice, lattice + np.array([50, 0])])


KINDS = {
    "lattice": lambda random, shape: random.integers(0, 7, shape).astype(float),
    "piles": lambda random, shape: random.normal(0, 3, (12, shape[1]))[random.integers(0, 12, shape[0])],
    "heavy tails": lambda random, shape: random.standard_cauchy(shape),
    "sorted": lambda random, shape: np.sort(random.normal(0, 4, shape).round(1), axis=0),
    "clumps": lambda random, shape: random.integers(0, 2, shape) * 6 + random.standard_normal(shape),
    "far away": lambda random, shape: 1e9 + random.standard_normal(shape),
}


@st.composite
def awkward_points(draw, columns=(1, 2, 2, 3, 5, 8, 30), most=150):
    """Points with ties, copies, pairs at exactly whole distances, and outliers."""
    shape = draw(st.integers(1, most)), draw(st.sampled_from(columns))
    return KINDS[draw(st.sampled_from(list(KINDS)))](
        np.random.default_rng(draw(st.integers(0, 10**6))), shape
    )


block_rows = st.sampled_from([3, 7, 16, 40, None])


def assert_arrays(result, expected):
    for name, values in expected.items():
        assert_array_equal(np.asarray(getattr(result, name)), values, err_msg=name)


def assert_identical(result, other):
    assert_arrays(
        result, {name: np.asarray(getattr(other, name)) for name in (*POINT_ARRAYS, "centers", "size")}
    )


def same_partition(labels, others):
    pairs = set(zip(np.asarray(labels).tolist(), np.asarray(others).tolist(), strict=True))
    return len(pairs) == len({a for a, _ in pairs}) == len({b for _, b in pairs})


def public_folder():
    if not os.environ.get("DPC_DASK_DATA"):
        pytest.skip("DPC_DASK_DATA does not name a folder with the public data sets")
    return Path(os.environ["DPC_DASK_DATA"])


def public_set(name):
    """(points, truth)"""
    table = np.loadtxt(public_folder() / f"{name}.csv", delimiter=",", skiprows=1)
    return table[:, :-1], table[:, -1].astype(int)


def expected_rows(method):
    """{data set: row} of the published scores for a method; `parameters` becomes a dict."""
    import csv

    with (public_folder() / "expected.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["method"] == method]
    for row in rows:
        row["parameters"] = dict(pair.split("=") for pair in row["parameters"].split())
    return {row["dataset"]: row for row in rows}
