"""Parquet, on disk and on an object store."""

from decimal import Decimal

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr
from numpy.testing import assert_array_equal
from reader_tools import POINTS, Input, read

from dpc_dask.errors import InputError
from dpc_dask.readers import describe, open_source

FRAME = pd.DataFrame(POINTS, columns=["x", "y", "z"])


@pytest.mark.parametrize(("group_rows", "parts"), [(5, 5), (60, 2)])
def test_row_groups_make_parts(tmp_path, group_rows, parts):
    FRAME.to_parquet(tmp_path / "a.PARQUET", row_group_size=group_rows)
    assert_array_equal(read(tmp_path / "a.PARQUET").points, POINTS)
    assert len(open_source(Input(f"{tmp_path}/a.PARQUET"), 480).parts) == parts


def test_hive_partitions(tmp_path):
    frame = FRAME.assign(day=np.arange(100) // 8, site="007", id=np.arange(100) + 2**60)
    frame.to_parquet(tmp_path, partition_cols=["site", "day"])
    (tmp_path / "_SUCCESS").touch()
    with pytest.raises(InputError, match="'day' may not be a coordinate"):
        read(tmp_path, id="id")
    for path in (tmp_path, tmp_path / "site=*/*/*.parquet"):
        found = read(path, id="id", truth="site", weight="day")
        assert_array_equal(found.points, POINTS)
        assert_array_equal(found.id, frame["id"])
        assert_array_equal(found.weight, frame["day"])
        assert set(found.truth) == {"007"}


@pytest.mark.parametrize(
    "kind", [pa.list_(pa.float32()), pa.large_list(pa.int8()), pa.list_(pa.float64(), 2)]
)
def test_list_columns(tmp_path, kind):
    pq.write_table(
        pa.table({"id": [1, 2, 3], "v": pa.array([[1, 2], None, [3, None]], kind)}), tmp_path / "a.pq"
    )
    assert_array_equal(read(tmp_path / "a.pq", 32).points, [[1, 2], [np.nan, np.nan], [3, np.nan]])


def test_ragged_lists(tmp_path):
    pq.write_table(pa.table({"v": [[1, 2], [3], [4, 5, 6]]}), tmp_path / "a.pq")
    with pytest.raises(InputError, match="differ in length, 2 and 1"):
        read(tmp_path / "a.pq")


def test_nulls_decimals_and_dictionaries(tmp_path):
    table = {
        "x": [1, None],
        "y": [Decimal("0.1"), Decimal("2.3")],
        "k": pa.array(["a", None]).dictionary_encode(),
    }
    pq.write_table(pa.table(table), tmp_path / "a.pq")
    found = read(tmp_path / "a.pq", truth="k")
    assert_array_equal(found.points, [[1, 0.1], [np.nan, 2.3]])
    assert found.truth.tolist() == ["a", ""]


def test_describe_suggests_settings(tmp_path):
    columns = ["geonameid", "Longitude", "Latitude", "population", "label"]
    pd.DataFrame(np.ones((4, 5)), columns=columns).to_parquet(tmp_path / "a.pq")
    found = describe(f"{tmp_path}/a.pq")
    assert (found.format, found.rows, found.columns) == ("parquet", 4, ("Latitude", "Longitude"))
    assert (found.id, found.weight, found.truth, found.geographic) == (
        "geonameid",
        "population",
        "label",
        True,
    )


def test_urls(tmp_path):
    root = f"memory://{tmp_path.name}"
    FRAME.to_parquet(f"{root}/a.parquet")
    FRAME.to_csv(f"{root}/a.csv", index=False)
    zarr.create_array(f"{root}/a.zarr", data=POINTS, chunks=(30, 3))
    for name in ("a.parquet", "a.csv", "a.zarr"):
        assert_array_equal(read(f"{root}/{name}").points, POINTS)
    with pytest.raises(InputError, match="several formats"):
        read(root)
    fsspec.filesystem("memory").rm(root, recursive=True)


def test_messages_hide_credentials():
    with pytest.raises(InputError) as caught:
        read("nosuch://me:hunter2@host/a.csv?signature=hunter2")
    assert "host/a.csv" in str(caught.value)
    assert "hunter2" not in str(caught.value)
