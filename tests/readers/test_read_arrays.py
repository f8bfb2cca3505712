"""Zarr, .npy and HDF5."""

import pickle
import subprocess
import sys

import h5py
import numpy as np
import pytest
import xarray as xr
import zarr
from numpy.testing import assert_array_equal
from reader_tools import POINTS, Input, batches_of, read

from dpc_dask.errors import InputError
from dpc_dask.readers import describe, open_matrix, open_source, wrap_matrix

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
NAMES = np.array([f"{row:03}" for row in range(100)])


@pytest.mark.parametrize(
    "layout",
    [
        {"chunks": (7, 2)},
        {"chunks": (100, 1)},
        {"chunks": (33, 3), "zarr_format": 2, "order": "F"},
        {"chunks": (5, 2), "shards": (50, 4)},
    ],
)
def test_zarr_with_any_chunks(tmp_path, layout):
    zarr.create_array(tmp_path / "points", data=POINTS, **layout)
    assert_array_equal(read(tmp_path / "points").points, POINTS)
    assert_array_equal(read(tmp_path / "points", columns=[2, 1]).points, POINTS[:, [2, 1]])
    assert max(b.points.nbytes for b in batches_of(open_source(Input(f"{tmp_path}/points"), 480))) <= 480


@pytest.mark.parametrize(("chunk_rows", "parts"), [(2, 5), (7, 8), (50, 2)])
def test_each_chunk_is_decoded_once(tmp_path, monkeypatch, chunk_rows, parts):
    zarr.create_array(tmp_path / "a.zarr", data=POINTS, chunks=(chunk_rows, 2))
    source, keys, get = open_source(Input(f"{tmp_path}/a.zarr"), 480), [], zarr.storage.LocalStore.get
    monkeypatch.setattr(
        zarr.storage.LocalStore, "get", lambda s, key, *a, **k: keys.append(key) or get(s, key, *a, **k)
    )
    batches_of(source)
    assert len(source.parts) == parts
    assert len(keys) == len(set(keys)) == 2 * -(-100 // chunk_rows)


def test_absent_and_corrupt_chunks(tmp_path):
    path = tmp_path / "a.zarr"
    zarr.create_array(path, data=POINTS, chunks=(10, 3))
    (path / "c/4/0").unlink()
    with pytest.raises(InputError, match=r"c/4/0.*input\.missing_chunks"):
        read(path)
    assert not read(path, missing_chunks="fill").points[40:50].any()
    (path / "c/4/0").write_bytes(b"rubbish")
    with pytest.raises(InputError, match="Cannot read rows 40 to 59"):
        read(path)


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_xarray_packing_is_decoded(tmp_path, zarr_format):
    x, y = np.array([1.25, np.nan, 3.5]), np.array([np.nan, 0.0, 2.0])
    data = xr.Dataset({"x": ("point", x), "y": ("point", y)}, coords={"point": [5, 6, 7]})
    packing = {"dtype": "int16", "scale_factor": 0.25, "add_offset": 100.0, "_FillValue": -9999}
    path = tmp_path / "a.zarr"
    data.to_zarr(path, zarr_format=zarr_format, encoding={"x": packing, "y": {"_FillValue": -1.0}})
    with pytest.raises(InputError, match="'point' may not be a coordinate"):
        read(path)
    found = read(path, id="point")
    assert_array_equal(found.points, np.c_[x, y])
    assert found.id.tolist() == [5, 6, 7]


def write_anndata(root, put):
    put(root.create_group("obsm"), "X_pca", POINTS, (30, 2))
    put(root, "X", np.ones((100, 9)), (100, 9))
    obs = root.create_group("obs")
    index = obs.create_group("_index")
    index.attrs["encoding-type"] = "nullable-string-array"
    put(index, "values", NAMES, (64,))
    put(index, "mask", np.zeros(100, bool), (64,))
    put(obs, "size", np.arange(1, 101), (9,))
    kind = obs.create_group("kind")
    kind.attrs["encoding-type"] = "categorical"
    put(kind, "codes", np.arange(100) % 3 - 1, (11,))
    put(kind, "categories", np.array(["T", "Bé"]), (2,))


@pytest.mark.parametrize("name", ["cells.zarr", "cells.H5AD"])
def test_anndata(tmp_path, name):
    path = tmp_path / name
    if name.endswith("zarr"):
        write_anndata(
            zarr.open_group(path, mode="w"), lambda g, key, v, c: g.create_array(key, data=v, chunks=c)
        )
    else:
        with h5py.File(path, "w") as root:
            write_anndata(root, lambda g, key, v, c: g.create_dataset(key, data=v.tolist(), chunks=c))
    found = read(path, array="obsm/X_pca", id="obs/_index", weight="size", truth="obs/kind")
    assert_array_equal(found.points, POINTS)
    assert_array_equal(found.weight, np.arange(1, 101))
    assert found.id.tolist() == NAMES.tolist()
    assert found.truth[:4].tolist() == ["", "T", "Bé", ""]
    with pytest.raises(InputError, match=r"several candidates.*obsm/X_pca \(float x 3\).*input\.array"):
        read(path)
    summary = describe(str(path))
    assert (summary.rows, summary.array, summary.id) == (100, "obsm/X_pca", "obs/_index")


def test_arrays_of_a_subgroup_as_columns(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as root:
        root["gas/x"], root["gas/y"], root["other"] = POINTS[:, 0], POINTS[:, 1], [1.0, 2.0]
    assert_array_equal(read(tmp_path / "a.h5", array="gas").points, POINTS[:, :2])
    with pytest.raises(InputError, match="differ in rows: gas/x has 100, other has 2"):
        read(tmp_path / "a.h5", columns=["gas/x", "other"])


@pytest.mark.parametrize("stored", [POINTS, np.asfortranarray(POINTS), POINTS.astype(">f4"), POINTS > 0])
def test_npy(tmp_path, stored):
    np.save(tmp_path / "a.npy", stored)
    assert_array_equal(read(tmp_path / "a.npy").points, stored)
    assert_array_equal(read(tmp_path / "a.npy", columns=[2, 1]).points, stored[:, [2, 1]])


def test_npy_with_named_fields(tmp_path):
    np.save(tmp_path / "a.npy", np.rec.fromarrays([NAMES, *POINTS.T], names="name,x,y,z"))
    found = read(tmp_path / "a.npy", id="name")
    assert_array_equal(found.points, POINTS)
    assert found.id[7] == "007"


def test_shards_in_natural_order_and_their_fingerprint(tmp_path):
    for number, shard in enumerate(np.array_split(POINTS, 12)):
        np.save(tmp_path / f"part-{number}.npy", shard)
    assert_array_equal(read(tmp_path).points, POINTS)
    fingerprint = open_source(Input(f"{tmp_path}/part-*.npy"), 480).fingerprint
    before = fingerprint()
    (tmp_path / "_SUCCESS").touch()
    assert fingerprint() == before
    np.save(tmp_path / "part-12.npy", POINTS[:, :2])
    assert fingerprint() != before
    with pytest.raises(InputError, match=r"part-12\.npy has the columns"):
        read(tmp_path)


def test_links_are_followed(tmp_path):
    for folder in ("elsewhere", "data"):
        (tmp_path / folder).mkdir()
    np.save(tmp_path / "elsewhere/a.npy", POINTS)
    (tmp_path / "data/1").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "data/2.npy").symlink_to(tmp_path / "elsewhere/a.npy")
    (tmp_path / "latest").symlink_to(tmp_path / "data")
    assert_array_equal(read(tmp_path / "latest").points, np.r_[POINTS, POINTS])


def test_a_group_with_one_evident_array(tmp_path):
    root = zarr.open_group(tmp_path, mode="w")
    root.create_array("points", data=POINTS, chunks=(45, 3))
    root.create_array("name", data=NAMES.astype(np.dtypes.StringDType()), chunks=(7,))
    root.create_array("label", data=np.arange(100), chunks=(100,))
    found = read(tmp_path, id="name", truth="label")
    assert_array_equal(found.points, POINTS)
    assert (found.id.tolist(), found.truth.tolist()) == (NAMES.tolist(), list(range(100)))
    with pytest.raises(InputError, match=r"name their array with input\.array"):
        read(tmp_path, columns=[0, 1])


def test_zarr_fingerprint_covers_only_what_is_read(tmp_path):
    root = zarr.open_group(tmp_path, mode="w")
    points = root.create_array("points", data=POINTS)
    fingerprint = open_source(Input(str(tmp_path)), 480).fingerprint
    before = fingerprint()
    root.create_array("other", data=POINTS)
    assert fingerprint() == before
    points[0, 0] = 5
    assert fingerprint() != before


@pytest.mark.parametrize(
    ("stored", "settings", "message"),
    [
        (np.zeros((2, 16_385)), {}, "the limit is 16,384"),
        (np.zeros((2, 2, 2)), {}, "Reshape"),
        (np.zeros((2, 2), complex), {}, "real numbers"),
        (np.array([{}]), {}, "pickled"),
        (POINTS, {"columns": ["x"]}, "positions from 0 to 2"),
        (POINTS, {"id": "name"}, r"input\.id does not apply"),
        (POINTS, {"missing_chunks": "fill"}, r"input\.missing_chunks does not apply"),
    ],
)
def test_refusals(tmp_path, stored, settings, message):
    np.save(tmp_path / "a.npy", stored)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "a.npy", **settings)


@pytest.mark.parametrize("name", ["a.npy", "a.h5", "a.parquet", "a.csv.gz", "a.xlsx", "a.csv"])
def test_absent_or_foreign_files(tmp_path, name):
    with pytest.raises(InputError, match="no files at"):
        read(tmp_path / name)
    (tmp_path / name).write_bytes(bytes(range(256)))
    with pytest.raises(InputError, match=name):
        read(tmp_path / name)


def test_a_zarr_run_imports_no_table_library(tmp_path):
    zarr.create_array(tmp_path / "a.zarr", data=POINTS)
    program = f"""
import sys, types
from dpc_dask.readers import open_source
unset = dict.fromkeys(["array", "columns", "id", "weight", "truth"])
selection = types.SimpleNamespace(path="{tmp_path}/a.zarr", missing_chunks="error", **unset)
list(open_source(selection, 480).parts[0]())
assert not {{"pandas", "pyarrow", "h5py"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_an_absent_extra_gives_the_install_command(tmp_path, monkeypatch):
    (tmp_path / "a.h5").touch()
    monkeypatch.setitem(sys.modules, "h5py", None)
    monkeypatch.delitem(sys.modules, "dpc_dask.readers.hdf5", raising=False)
    with pytest.raises(InputError, match=r'pip install "\.\[hdf5\]"'):
        read(tmp_path / "a.h5")


def test_matrix_tiles(tmp_path):
    distances = np.arange(2500**2, dtype=np.float64).reshape(2500, 2500)
    small = distances[:40, :40].astype(np.int32)
    np.save(tmp_path / "large.npy", distances)
    np.save(tmp_path / "small.npy", np.asfortranarray(small))
    zarr.create_array(tmp_path / "a.zarr", data=small, chunks=(7, 9))
    with h5py.File(tmp_path / "a.h5", "w") as root:
        root["distances"], root["points"] = small, POINTS
    matrices = [open_matrix(Input(str(path))) for path in tmp_path.iterdir()]
    assert all(matrix.fingerprint() for matrix in matrices)
    for matrix in [*matrices, wrap_matrix(small)]:
        tile = pickle.loads(pickle.dumps(matrix)).tile(slice(3, 20), slice(30, 40))
        assert tile.dtype == np.float64
        assert tile.flags.c_contiguous
        assert_array_equal(tile, distances[3:20, 30:40])
    with pytest.raises(InputError, match="square"):
        wrap_matrix(POINTS)
