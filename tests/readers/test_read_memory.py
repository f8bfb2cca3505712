"""Arrays and data frames handed over in Python."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_array_equal
from reader_tools import POINTS, Input, gather

from dpc_dask.errors import InputError
from dpc_dask.readers import wrap

FRAME = pd.DataFrame(POINTS, columns=["x", "y", "z"])
LAZY = da.from_array(POINTS, chunks=(33, 2))
NAMES = [f"{row:03}" for row in range(100)]


@pytest.mark.parametrize(
    "data",
    [
        POINTS,
        np.asfortranarray(POINTS),
        POINTS.tolist(),
        POINTS.astype(object),
        zarr.array(POINTS, chunks=(9, 2)),
        LAZY,
        LAZY[LAZY[:, 0] < 99],
        FRAME,
        pd.DataFrame(POINTS),
        dd.from_pandas(FRAME, npartitions=3),
    ],
    ids=lambda data: type(data).__name__,
)
def test_every_container_gives_the_same_rows(data):
    assert_array_equal(gather(wrap(data, Input(columns=[2, 0]), 480)).points, POINTS[:, [2, 0]])
    truth = da.arange(100, chunks=40) % 2.0
    found = gather(wrap(data, Input(), 480, weight=pd.Series(range(100)), id=NAMES, truth=truth))
    assert_array_equal(found.points, POINTS)
    assert_array_equal(found.weight, np.arange(100))
    assert found.id.tolist() == NAMES
    assert found.truth.dtype == np.int64
    assert found.truth[:3].tolist() == [0, 1, 0]


def test_float64_rows_are_not_copied():
    assert all(
        np.shares_memory(batch.points, POINTS)
        for part in wrap(POINTS, Input(), 480).parts
        for batch in part()
    )


@pytest.mark.parametrize("data", [[1, 2, 3], da.arange(1, 4, chunks=2), pd.Series([1, 2, 3])])
def test_one_dimension_is_one_column(data):
    assert gather(wrap(data, Input(), 480)).points.tolist() == [[1], [2], [3]]


@pytest.mark.parametrize("lazy", [False, True])
def test_frame_columns_take_roles(lazy):
    frame = pd.DataFrame(
        {
            "x": pd.array([1, None, 3], "Int64"),
            "name": ["007", None, "b"],
            "big": pd.array([2**62 + 1, 2, 3], "Int64"),
            "kind": pd.Categorical([4, None, 5]),
        }
    )
    frame = dd.from_pandas(frame, npartitions=2) if lazy else frame
    found = gather(wrap(frame, Input(id="big", truth="kind"), 480))
    assert_array_equal(found.points, [[1], [np.nan], [3]])
    assert found.id.tolist() == [2**62 + 1, 2, 3]
    assert found.truth.tolist() == [4, -1, 5]
    assert gather(wrap(frame, Input(columns=["x"], id="name"), 480)).id.tolist() == ["007", "", "b"]


@pytest.mark.parametrize(
    ("data", "settings", "given", "message"),
    [
        ([[1, 2], [3]], {}, {}, "differ in length"),
        ([["a", "b"]], {}, {}, "real numbers"),
        (POINTS, {}, {"weight": [1, 2]}, "differ in rows"),
        (LAZY, {}, {"weight": [1, 2]}, "one value a row"),
        (POINTS, {}, {"weight": NAMES}, "one number a row"),
        (POINTS, {}, {"id": POINTS[:, 0]}, "no signed 64-bit integer"),
        (POINTS, {}, {"id": np.full(100, 2**63, np.uint64)}, "no signed 64-bit integer"),
        (FRAME.assign(userID=1), {}, {}, "'userID' may not be a coordinate"),
        (FRAME, {"columns": ["x", "y"], "weight": "y"}, {}, r"already used in input\.weight"),
        (FRAME, {"columns": ["w"]}, {}, r"'w' is not in the data frame, which holds: x \(float\)"),
        (zarr.zeros((4, 2)), {}, {}, "missing_chunks"),
    ],
)
def test_refusals(data, settings, given, message):
    with pytest.raises(InputError, match=message):
        gather(wrap(data, Input(**settings), 480, **given))
