import os
import threading
import warnings

import dask.array as da
import numpy as np
import pytest
import xarray
import zarr
from job_tools import TWO_CLUSTERS, Job, once_at, snapshot
from numpy.testing import assert_array_equal

import dpc_dask
from dpc_dask import DpcError, InputError
from dpc_dask.store import publishing
from dpc_dask.store.results import ZarrResult


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path)


def test_other_libraries_read_a_result_without_complaint(job):
    result = job.run()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        group = zarr.open_group(job.output, mode="r")
        assert {"labels", "model"} <= set(group)
        unconsolidated = zarr.open_group(job.output, mode="r", use_consolidated=False)
        assert "model/contents/done" in dict(unconsolidated.members(max_depth=None))
        assert_array_equal(da.from_zarr(str(job.output), "rho"), result.rho)
        dataset = xarray.open_zarr(job.output)
        assert dataset.sizes == {"point": 600, "cluster": 3}
        for name in "labels", "parent", "halo":
            assert dataset[name].dtype == group[name].dtype
            assert_array_equal(dataset[name], getattr(result, name))


@pytest.mark.parametrize(
    "file",
    ["notes.txt", "labels/notes.txt", "model/notes.txt", "mine/zarr.json", "../result.zarr.work/notes.txt"],
)
@pytest.mark.parametrize("inside_a_result", [False, True])
def test_other_files_are_never_deleted(job, file, inside_a_result):
    if inside_a_result:
        job.run()
    path = job.folder / os.path.normpath(f"result.zarr/{file}")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("mine")
    before = snapshot(job.folder)
    with pytest.raises(InputError, match=r"output\.path"):
        job.run(centers=TWO_CLUSTERS)
    assert snapshot(job.folder) == before


def test_a_file_that_is_added_during_the_run_is_kept(job):
    job.run()
    with pytest.raises(InputError, match=r"notes\.txt"):
        job.run(once_at("write", (job.output / "notes.txt").touch), centers=TWO_CLUSTERS)
    assert (job.output / "notes.txt").exists()


@pytest.mark.parametrize(
    ("source", "output"),
    [
        ("data/points.zarr", "data/points.zarr"),
        ("data/points.zarr", "data"),
        ("data/points.zarr", "data/points.zarr/result"),
        ("data/points.zarr", "link/points.zarr/result"),
        ("parts", "parts/result.zarr"),
        ("parts/*", "parts/result.zarr"),
    ],
)
def test_an_output_that_overlaps_the_input_is_refused(job, source, output):
    zarr.create_array(job.folder / "data/points.zarr", data=job.points)
    (job.folder / "link").symlink_to(job.folder / "data")
    (job.folder / "parts").mkdir()
    np.save(job.folder / "parts/0.npy", job.points)
    before = set(job.folder.rglob("*"))
    with pytest.raises(InputError, match="input"):
        job.run(input={"path": str(job.folder / source)}, output={"path": str(job.folder / output)})
    assert set(job.folder.rglob("*")) == before


def test_a_linked_output_stays_a_link_and_work_dir_is_emptied(job):
    (job.folder / "real").mkdir()
    job.output.symlink_to(job.folder / "real")
    job.run()
    result = job.run(centers=TWO_CLUSTERS, compute={"work_dir": str(job.folder / "scratch")})
    job.check(result, centers=TWO_CLUSTERS)
    assert job.output.is_symlink()
    assert not os.listdir(job.folder / "scratch")


def test_refused_input_leaves_nothing_behind(tmp_path):
    with pytest.raises(InputError, match="NaN"):
        Job(tmp_path, np.array([[0.0, 1.0], [np.nan, 2.0]])).run()
    assert os.listdir(tmp_path) == ["points.npy"]


def test_a_second_run_is_turned_away_and_harms_nothing(job):
    def second():
        with pytest.raises(DpcError, match="Another run"):
            job.run(centers=TWO_CLUSTERS)
        refused.append(True)

    refused = []
    job.check(job.run(once_at("write", second)))
    assert refused


def test_an_open_result_does_not_mix_with_its_successor(job):
    first = job.run()
    labels = first.labels
    job.run(centers=TWO_CLUSTERS)
    for read in labels.compute, lambda: first.size:
        with pytest.raises(DpcError, match="replaced"):
            read()


def test_a_reader_always_finds_a_result(job):
    job.run()
    ended, seen = threading.Event(), set()

    def watch():
        while not ended.wait(0.001):
            seen.add((job.output / "zarr.json").exists())

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        job.run(centers=TWO_CLUSTERS)
    finally:
        ended.set()
        watcher.join()
    assert seen == {True}


def test_a_kill_between_two_renames_loses_nothing(job, monkeypatch):
    monkeypatch.setattr(publishing, "exchange", lambda *paths: False)  # as on NFS
    job.run()
    job.check(job.run(centers=TWO_CLUSTERS), centers=TWO_CLUSTERS)
    job.records.parent.mkdir()
    job.output.rename(job.records.parent / "dpc-dask-old")
    result = job.run(centers=TWO_CLUSTERS)
    assert result.attrs["unchanged"]
    job.check(result, centers=TWO_CLUSTERS)


def test_a_late_task_cannot_write_into_the_published_result(job, monkeypatch):
    arrays, create = [], ZarrResult.create
    monkeypatch.setattr(ZarrResult, "create", lambda *given: arrays.append(create(*given)) or arrays[-1])
    job.run()
    before = snapshot(job.folder)
    with pytest.raises(FileNotFoundError):
        arrays[0][:] = 7
    assert snapshot(job.folder) == before
    assert not job.records.parent.exists()


def test_a_result_of_a_newer_format_is_left_alone(job):
    job.run()
    zarr.open_group(job.output, mode="r+").attrs["format_version"] = 2
    for use in job.run, lambda: dpc_dask.open_result(job.output):
        with pytest.raises(InputError, match="newer"):
            use()
