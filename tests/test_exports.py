"""Tables, the MATLAB files, the summary and the plan."""

import csv
import json

import fsspec
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs

import dpc_dask
from dpc_dask import InputError, cluster
from dpc_dask.cli import main
from dpc_dask.exports import points as point_exports

READERS = {"csv": pd.read_csv, "parquet": pd.read_parquet}


@pytest.fixture
def job(tmp_path, monkeypatch):
    """Gives a function that writes job.json with the given `output`, and runs a command on it."""
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(blobs(), columns=["x", "y"]).to_csv("points.csv", index=False)

    def invoke(command, *options, source="points.csv", **output):
        config = {"input": {"path": source}, "output": {"path": "result.zarr", **output}}
        (tmp_path / "job.json").write_text(json.dumps(config))
        return CliRunner().invoke(main, [command, "job.json", *options])

    return invoke


@pytest.mark.parametrize("suffix", READERS)
def test_tables_hold_the_result(tmp_path, suffix):
    points, ids = (blobs(900) / 3).round(4), np.arange(2700) + 2**60
    points[5] = np.nan
    result = cluster(
        pd.DataFrame(points, columns=["x", "y"]),
        id=ids,
        input={"invalid": "skip"},
        scale="standard",
        affinity={"n_clusters": 4, "candidates": 50},
        output={"table": tmp_path / f"new/labels.{suffix}"},
        compute={"block_rows": 700},
    )
    table = READERS[suffix](tmp_path / f"new/labels.{suffix}", dtype_backend="numpy_nullable")
    assert list(table) == ["id", "label", "halo", "rho", "delta", "exemplar"]
    for heading, name in zip(table, ["id", "labels", "halo", "rho", "delta"], strict=False):
        values = getattr(result, name)
        assert_array_equal(table[heading].to_numpy(values.dtype), values)
    exemplars = ids[result.affinity.exemplars][result.affinity.labels]
    assert_array_equal(table["exemplar"].fillna(0), np.where(result.labels < 0, 0, exemplars))

    clusters = READERS[suffix](tmp_path / f"new/labels.clusters.{suffix}")
    assert_array_equal(clusters[["center_x", "center_y"]], points[result.centers])
    assert_array_equal(clusters["center_id"], ids[result.centers])
    for line in clusters.itertuples():
        own = result.labels == line.cluster
        assert (line.size, line.weight, line.core_size) == (own.sum(), own.sum(), (own & ~result.halo).sum())
        assert_allclose([line.min_x, line.max_y], [points[own, 0].min(), points[own, 1].max()])


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    ids = ["=1+1", "+x", "-x", "@x", "007", 'a,"b"\nc', "é"]
    frame = pd.DataFrame({"x": np.arange(7.0), "name": ids})
    for suffix in READERS:
        cluster(frame, input={"id": "name"}, output={"table": tmp_path / f"labels.{suffix}"})
    with (tmp_path / "labels.csv").open(newline="", encoding="utf-8") as file:
        written = [line["id"] for line in csv.DictReader(file)]
    assert written == ["'=1+1", "'+x", "'-x", "'@x", *ids[4:]]
    assert pd.read_parquet(tmp_path / "labels.parquet")["id"].tolist() == ids


def test_matlab_files(tmp_path):
    result = cluster(blobs() % 8, density={"dc": 1.0}, centers={"n_clusters": 3}, output={"matlab": tmp_path})
    assert result.halo.any()
    assert_array_equal(np.loadtxt(tmp_path / "DECISION_GRAPH").T, [result.rho, result.delta])
    expected = [np.arange(1, 301), result.labels + 1, (result.labels + 1) * ~result.halo]
    assert_array_equal(np.loadtxt(tmp_path / "CLUSTER_ASSIGNATION", int).T, expected)


@pytest.mark.parametrize("remote", [False, True])
def test_a_failed_export_leaves_the_old_table(tmp_path, monkeypatch, remote):
    path = f"{'memory://' * remote}{tmp_path}/labels.csv"
    settings = {"output": {"table": path}, "compute": {"block_rows": 1024, "workers": 1}}
    cluster(blobs(), **settings)
    table = point_exports._point_table
    monkeypatch.setattr(point_exports, "_point_table", lambda *given: 1 / 0 if given[-1] else table(*given))
    with pytest.raises(ZeroDivisionError):
        cluster(blobs(500), **settings)
    system, name = fsspec.url_to_fs(path)
    assert (len(system.cat_file(name).splitlines()), len(system.ls(str(tmp_path)))) == (301, 2)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"table": "labels.xlsx"}, "should end in .parquet or .csv"),
        ({"table": "points.csv"}, "would replace the input"),
        ({"table": "labels.csv", "source": "*.csv"}, "become a part of it"),
        ({"summary": "job.json"}, "is the config itself"),
        ({"table": "result.zarr/labels.csv"}, "overlaps output.path"),
        ({"table": "a.csv", "clusters": "a.csv"}, "name the same file"),
        ({"matlab": "job.json"}, "which is a file"),
        ({"report": "nowhere://report.html"}, "cannot be reached"),
    ],
)
@pytest.mark.parametrize("command", ["run", "plan"])
def test_bad_targets_are_refused_first(job, tmp_path, command, settings, message):
    outcome = job(command, **settings)
    assert (outcome.exit_code, message in outcome.output) == (2, True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["job.json", "points.csv"]


def test_a_rerun_restores_missing_exports(job, tmp_path):
    assert job("run").exit_code == 0
    assert job("run", table="labels.csv", report="report.html").exit_code == 0
    assert pd.read_csv("labels.csv")["row"].tolist() == list(range(300))
    assert (tmp_path / "report.html").stat().st_size


def test_summary_tells_how_the_run_ended(job, tmp_path):
    def summary(*options):
        status = job("run", *options, summary="summary.json").exit_code
        facts = json.loads((tmp_path / "summary.json").read_text())
        assert facts["exit_status"] == status
        return facts

    assert summary().items() >= {"status": "done", "rows": 300, "n_clusters": 3}.items()
    for change, cause in ("centers.n_clusters=999", "only 300"), ("density.kernal=knn", "not a setting"):
        facts = summary("--set", change)
        assert (facts["status"], facts["exit_status"], cause in facts["error"]) == ("failed", 2, True)


def test_plan_writes_nothing_and_bounds_the_result(job, tmp_path):
    assert "Blocks:  1 " in job("plan", summary="summary.json", table="labels.csv").output
    needs = json.loads(job("plan", "--json", "--set", "compute.block_rows=80").output)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["job.json", "points.csv"]
    job("run", "--set", "compute.block_rows=80")
    assert needs["blocks"] == dpc_dask.open_result("result.zarr").attrs["blocks"]
    assert (
        sum(path.stat().st_size for path in tmp_path.rglob("result.zarr/**/*") if path.is_file())
        < needs["disk_bytes"]
    )


@pytest.mark.parametrize(
    ("dimension", "columns", "density", "quadratic"),
    [
        (24, 24, {}, True),
        (2, 24, {}, False),
        (5, 5, {"kernel": "gaussian", "dc": {"percent": 2}}, True),
        (5, 5, {}, False),
        (2, 2, {"kernel": "gaussian", "dc": {"percent": 2}}, False),
    ],
)
def test_plan_says_when_a_job_is_quadratic(tmp_path, dimension, columns, density, quadratic):
    random = np.random.default_rng(0)
    points = random.standard_normal((200_000, dimension), np.float32)
    np.save(tmp_path / "points.npy", points[:, np.arange(columns) % dimension])
    needs = dpc_dask.plan(
        {"input": {"path": tmp_path / "points.npy"}, "output": {"path": tmp_path / "out"}, "density": density}
    )
    assert (
        (needs.quadratic_seconds is not None) == any("quadratic" in note for note in needs.notes) == quadratic
    )


def test_cluster_checks_its_exports_too():
    with pytest.raises(InputError, match=r"should end in \.json"):
        cluster(blobs(), output={"summary": "summary.txt"})


def test_worker_processes_write_what_threads_do(job, tmp_path):
    def written(name, scheduler):
        compute = {"scheduler": scheduler, "workers": 1, "block_rows": 200}
        output = {"path": tmp_path / name, "previous": "result.zarr", "table": tmp_path / f"{name}.csv"}
        result = cluster(blobs(400), output=output, compute=compute)
        assert_array_equal(result.predict(blobs(400), compute=compute).labels, result.labels)
        return [(tmp_path / f"{name}{suffix}").read_text() for suffix in (".csv", ".clusters.csv")]

    job("run")
    assert written("a", "processes") == written("b", "threads")


def test_blocks_without_weight_and_chunks_without_valid_rows(tmp_path):
    points, compute = np.concatenate([blobs(), np.full((1100, 2), np.nan)])[::-1], {"block_rows": 20}
    settings = {"weight": points[:, 0] < 6, "input": {"invalid": "skip"}, "compute": compute}
    cluster(blobs(), output={"path": tmp_path / "old"})
    result = cluster(
        points, output={"clusters": tmp_path / "clusters.csv", "previous": tmp_path / "old"}, **settings
    )
    assert pd.read_csv(tmp_path / "clusters.csv")["weight"].tolist() == [100, 100]
    assert sorted(result.lineage["event"]) == ["kept", "kept", "vanished"]
    assert (result.predict(points).labels == result.labels).all()
