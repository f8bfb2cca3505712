"""New points take the label of their nearest site."""

import numpy as np
import pandas as pd
import pytest
import zarr
from click.testing import CliRunner
from hypothesis import given
from numpy.testing import assert_array_equal
from samples import awkward_points, blobs, block_rows

import dpc_dask
from dpc_dask import InputError, cluster, predict
from dpc_dask.cli import main
from dpc_dask.pipeline import predict as predicting


def nearest_labels(result, points, new):
    sums = np.zeros((len(new), len(points)))
    for column in range(points.shape[1]):
        sums += (new[:, column, None] - points[:, column]) ** 2
    order = np.lexsort([np.arange(len(points)), -result.rho])
    return result.labels[order[np.argmin(sums[:, order], axis=1)]]


def in_small_chunks(monkeypatch, rows):
    monkeypatch.setattr(predicting, "visitor_chunk_rows", lambda *_: rows)


@given(awkward_points(columns=(1, 2, 3, 8)), block_rows)
def test_equals_brute_force(points, rows):
    centers = {"rule": "gamma", "n_clusters": min(len(np.unique(points, axis=0)), 20)}
    result = cluster(points, density={"dc": 1.0}, centers=centers, compute={"block_rows": rows})
    random = np.random.default_rng(0)
    new = points[random.integers(0, len(points), 90)] + random.integers(-3, 4, (90, points.shape[1])) / 2
    new = np.concatenate([points, new, new[:3] * 1e6])
    expected = nearest_labels(result, points, new)
    assert_array_equal(predict(result, new).labels, expected)
    assert_array_equal(expected[: len(points)], result.labels)
    with pytest.MonkeyPatch.context() as monkeypatch:
        in_small_chunks(monkeypatch, 25)
        assert_array_equal(predict(result, new).labels, expected)


@pytest.mark.parametrize(
    "geometry",
    [
        {"scale": "standard"},
        {"metric": "mahalanobis"},
        {"metric": "cosine"},
        {"metric": "haversine"},
        {"period": 30},
    ],
)
def test_training_rows_get_their_stored_labels(geometry, monkeypatch):
    points, weight = blobs() * [1, 2], np.arange(300) % 4
    points[7] = np.nan
    settings = {"weight": weight, "input": {"invalid": "skip"}, "compute": {"block_rows": 60}, **geometry}
    noise_rho = np.nanquantile(cluster(points, **settings).rho, 0.4)
    result = cluster(points, assign={"noise_rho": noise_rho}, **settings)
    assert 1 < (result.labels < 0).sum() < 150
    assert_array_equal(predict(result, points[40:50]).labels, result.labels[40:50])
    in_small_chunks(monkeypatch, 50)
    assert_array_equal(predict(result, points).labels, result.labels)


@pytest.mark.parametrize(
    ("geometry", "new", "message"),
    [
        ({}, np.ones((4, 3)), "has 3 columns, but the result was made from 2"),
        ({}, [[1, 1], [np.nan, 1]], "Row 1 .* NaN"),
        ({"metric": "cosine"}, [[1, 1], [0, 0]], "Row 1 .* all zeros"),
        ({"metric": "haversine"}, [[120, 1]], "swapped"),
    ],
)
def test_bad_points_are_refused(geometry, new, message):
    with pytest.raises(InputError, match=message):
        predict(cluster(blobs(), **geometry), new)


@pytest.fixture
def trained(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(blobs(), columns=["x", "y"]).assign(name=[f"p{row}" for row in range(300)], age=1)
    table.to_csv("train.csv", index=False)
    selection = {"path": "train.csv", "columns": ["x", "y"], "id": "name"}
    return table, dpc_dask.run({"input": selection, "output": {"path": "result.zarr"}}).labels.compute()


def command(*arguments):
    return CliRunner().invoke(main, ["predict", "result.zarr", *arguments])


def test_training_settings_apply_where_they_fit(trained):
    table, labels = trained
    table[["age", "y", "name", "x"]].to_parquet("reordered.parquet")
    table[["y", "x"]].to_csv("plain.csv", index=False)
    table[["x", "y"]].to_csv("bare.csv", index=False, header=False)
    np.save("points.npy", blobs())
    zarr.save_group("group.zarr", position=blobs())
    for data in "reordered.parquet", "plain.csv", "bare.csv", "points.npy", "group.zarr", table[["y", "x"]]:
        prediction = predict("result.zarr", data)
        assert_array_equal(prediction.labels, labels)
        assert (prediction.id is not None) == (isinstance(data, str) and data == "reordered.parquet")


def test_command_carries_ids_and_replaces_only_a_prediction(trained, tmp_path):
    table, labels = trained
    table.rename(columns={"x": "a", "y": "b"}).to_csv("new.csv", index=False)
    refused = command("new.csv", "-o", "out.zarr")
    assert (refused.exit_code, "--columns 'x' is not in" in refused.output) == (2, True)
    for arguments in ["train.csv"], ["new.csv", "--columns", "a,b", "--workers", "1"]:
        assert command(*arguments, "-o", "out.zarr").exit_code == 0
        assert_array_equal(zarr.open_group("out.zarr", mode="r")["labels"][:], labels)
        assert zarr.open_group("out.zarr", mode="r")["id"][:].tolist() == table["name"].tolist()
    before = sorted(tmp_path.rglob("*"))
    for target in "result.zarr", "result.zarr/more", "train.csv", "new.csv":
        assert command("train.csv", "-o", target).exit_code == 2
    assert sorted(tmp_path.rglob("*")) == before


def test_exemplars_of_training_rows_are_the_stored_ones():
    points = blobs()
    result = cluster(
        points, weight=np.arange(300) % 2, affinity={"n_clusters": 12}, compute={"block_rows": 80}
    )
    assert_array_equal(predict(result, points).affinity_labels, result.affinity.labels)
