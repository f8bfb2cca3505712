"""What Python and the commands `init`, `info` and `report` make of data and results."""

import json
import pickle
import shutil
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_array_equal
from samples import assert_identical, blobs

import dpc_dask
from dpc_dask import cluster
from dpc_dask.cli import main
from dpc_dask.config import load_config


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def command(*words, status=0):
    done = CliRunner().invoke(main, words, catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done.output if status else done.stdout


@pytest.mark.parametrize(
    "centers", [{"n_clusters": 5}, {"rows": [3, 150]}, {"rule": "gamma", "n_clusters": 2}]
)
def test_new_centres_equal_a_fresh_run_and_need_no_input(centers):
    np.save("$points.npy", blobs())
    first = dpc_dask.run({"input": {"path": "$$points.npy"}, "output": {"path": "result.zarr"}})
    Path("$points.npy").unlink()
    second = first.recluster(centers)
    assert_identical(second, cluster(blobs(), centers=centers))
    assert {"density", "delta"} <= set(second.attrs["reused"])
    assert dpc_dask.open_result("result.zarr").n_clusters == 3


def test_new_centres_can_be_stored_with_their_exports():
    cluster(blobs()).recluster({"n_clusters": 2}, output={"path": "two.zarr", "report": "two.html"})
    assert dpc_dask.open_result("two.zarr").n_clusters == 2
    assert "300 rows in 2 clusters" in Path("two.html").read_text(encoding="utf-8")


def test_frames_and_datasets_hold_the_arrays():
    names = [f"p{row}" for row in range(300)]
    result = cluster(blobs(), id=names, affinity={}, output={"path": "result.zarr"})
    stored = dpc_dask.open_result("result.zarr")
    frame, dataset = stored.to_dataframe(), stored.to_xarray()
    assert isinstance(dataset["rho"].data, da.Array)
    for name in "id", "labels", "halo", "rho", "delta", "parent":
        assert frame[name].tolist() == dataset[name].values.tolist() == getattr(result, name).tolist()
    assert_array_equal(frame["affinity_labels"], result.affinity.labels)
    assert_array_equal(dataset["centers"].sel(cluster=result.cluster), result.centers)
    assert_array_equal(stored.center_points, blobs()[result.centers])


def test_a_stored_result_pickles_as_its_path():
    result = cluster(blobs(3000), output={"path": "result.zarr"})
    assert len(pickle.dumps(result)) < 20_000
    assert_identical(pickle.loads(pickle.dumps(result)), result)


def test_published_numbers_are_shown():
    cluster(blobs(), output={"path": "old.zarr"})
    points = np.vstack([blobs(), blobs()[:100] / 10 + 40])
    result = cluster(points, output={"path": "new.zarr", "previous": "old.zarr"})
    assert result._summary.clusters["cluster"][0] == result.labels[-1] == 3
    assert sorted(result.lineage["event"]) == ["kept", "kept", "kept", "new"]
    assert "3 kept" in command("info", "new.zarr")
    assert len(json.loads(command("info", "new.zarr", "--json"))["lineage"]) == 4


def test_info_and_report_work_on_a_moved_result():
    result = cluster(blobs(), affinity={}, output={"path": "result.zarr"})
    centers, exemplars = result.centers.tolist(), result.affinity.exemplars.tolist()
    shutil.move("result.zarr", "moved.zarr")
    text, facts = command("info", "moved.zarr"), json.loads(command("info", "moved.zarr", "--json"))
    assert "300 rows in 3 clusters" in text
    assert "density.kernel: knn" in text
    assert [line["center"] for line in facts["clusters"]] == centers
    assert facts["affinity"]["exemplars"] == exemplars
    command("report", "moved.zarr", "-o", "new/report.html")
    assert "300 rows in 3 clusters" in Path("new/report.html").read_text(encoding="utf-8")


def test_mistakes_get_a_message_and_overwrite_nothing():
    cluster(blobs(), output={"path": "result.zarr"})
    Path("words.csv").write_text("name,town\nada,rome\nbo,oslo\n")
    assert ".html" in command("report", "result.zarr", "-o", "words.csv", status=2)
    assert "numbers" in command("init", "words.csv", status=2)
    assert "absent.csv" in command("init", "absent.csv", status=2)
    assert "not a finished" in command("info", "absent.zarr", status=2)


@pytest.mark.parametrize(
    "names", [("x", "y"), ("a: b", "#c, [d]"), ("1e3", "null"), ("größe", "two\nlines: 'x'")]
)
def test_init_writes_a_config_that_runs(names):
    pd.DataFrame(blobs(), columns=names).assign(id=range(300)).to_parquet("my $data #1.parquet")
    Path("config.yaml").write_text(command("init", "my $data #1.parquet"), encoding="utf-8")
    selection = load_config("config.yaml").input
    assert (selection.columns, selection.id) == (names, "id")
    assert "300 rows in 3 clusters" in command("run", "config.yaml")


def test_init_knows_places_and_only_offers_a_weight():
    pd.DataFrame(blobs(), columns=["lon", "lat"]).assign(population=5).to_csv("places.csv", index=False)
    Path("config.yaml").write_text(text := command("init", "places.csv"))
    config = load_config("config.yaml")
    assert (config.metric, config.input.columns, config.input.weight) == ("haversine", ("lat", "lon"), None)
    assert "# weight: population" in text
