"""Results that earlier releases wrote must stay usable. Never regenerate a released format's archive.

`python tests/operating/test_format.py` writes the archive of the current format.
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import zarr
from numpy.testing import assert_array_equal

import dpc_dask
from dpc_dask.store.results import FORMAT_VERSION, open_stored

HERE = Path(__file__).parent
# Three lattices of 5 x 5, denser in the middle. Plain arithmetic, so that no library can change them.
STEPS = [-2.0, -0.75, 0.0, 0.5, 1.75]
POINTS = np.array([[x + shift, y] for shift in (0, 20, 40) for x in STEPS for y in STEPS])


def test_a_version_1_result_can_be_read_reclustered_and_predicted_from(tmp_path):
    shutil.unpack_archive(HERE / "version1.zip", tmp_path)
    result = dpc_dask.open_result(tmp_path)
    assert result.attrs["format_version"] == 1
    assert not open_stored(str(tmp_path)).damage
    labels = np.asarray(result.labels)
    assert_array_equal(labels, np.repeat(labels[::25], 25))
    assert result.size.tolist() == [25, 25, 25]
    assert_array_equal(zarr.open_group(tmp_path, mode="r")["labels"][:], labels)
    assert_array_equal(dpc_dask.predict(result, POINTS + 0.01).labels, labels)
    assert sorted(result.recluster(centers={"rule": "gamma", "n_clusters": 2}).size) == [25, 50]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        result = dpc_dask.cluster(
            POINTS,
            density={"k": 6},
            centers={"n_clusters": 3},
            compute={"block_rows": 40},
            output={"path": f"{folder}/result"},
        )
        attributes = zarr.open_group(f"{folder}/result", mode="r+").attrs
        attributes["config"] = attributes["config"] | {
            "output": attributes["config"]["output"] | {"path": None}
        }
        shutil.make_archive(str(HERE / f"version{FORMAT_VERSION}"), "zip", f"{folder}/result")
