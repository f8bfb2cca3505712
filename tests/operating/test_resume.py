import errno
import os
import shutil
import signal
import subprocess

import numpy as np
import pytest
from click.testing import CliRunner
from job_tools import TWO_CLUSTERS, Job, flip_bit, once_at, snapshot, wait_until
from samples import blobs

import dpc_dask
from dpc_dask.cli import main
from dpc_dask.errors import DamagedRecordError, DpcError
from dpc_dask.runtime import exchange
from dpc_dask.store import files
from dpc_dask.store.zarr_records import ZarrStore


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path)


@pytest.mark.parametrize("stage", ["scan", "partition", "density", "delta", "halo", "write"])
def test_a_cut_run_goes_on_and_leaves_only_the_result(job, stage):
    job.cut_off(stage)
    assert not job.output.exists()
    result = job.run()
    job.check(result)
    assert ("density" in result.attrs["reused"]) == (stage in ("delta", "halo", "write"))
    assert sorted(os.listdir(job.folder)) == ["points.npy", "result.zarr"]


def test_finished_blocks_of_an_unfinished_stage_are_kept(job):
    job.cut_off("delta")
    for record in "done", "1":
        shutil.rmtree(next(job.records.glob(f"density-*/{record}")))
    written = {path.parent.name: path.stat().st_mtime_ns for path in job.records.glob("density-*/*/c.0")}
    job.run()
    final = {path.parent.name: path.stat().st_mtime_ns for path in job.output.glob("model/density-*/*/c.0")}
    assert written
    assert written.items() <= final.items()


def test_other_workers_and_memory_go_on_with_the_same_blocks(tmp_path):
    job = Job(tmp_path, blobs(30_000), density={"dc": 0.05})
    job.cut_off("delta", compute={"workers": 2, "memory": "2GB"})
    result = job.run(compute={"workers": 1, "memory": "500MB"})
    assert result.attrs["blocks"] > 1
    assert {"partition", "density"} <= set(result.attrs["reused"])
    job.check(result, density={"dc": 0.05})


def test_rows_in_transit_are_not_taken_for_those_of_other_centres(job, monkeypatch):
    monkeypatch.setattr(exchange, "MOST_DIRECT", 1)
    job.cut_off("halo")
    rounds = []

    def cut_after_the_relays(title, done, total):
        rounds.extend([title] if title == "write" and done == total else [])
        if len(rounds) == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        job.run(cut_after_the_relays)
    job.check(job.run(centers=TWO_CLUSTERS), centers=TWO_CLUSTERS)


def test_an_unchanged_rerun_computes_and_writes_nothing(job):
    job.run()
    before, stages = snapshot(job.folder), []
    result = job.run(lambda *report: stages.append(report), compute={"workers": 1})
    assert result.attrs["unchanged"]
    assert not stages
    assert snapshot(job.folder) == before
    job.check(result)


def test_a_copied_result_is_checked_and_reused(job):
    job.run()
    shutil.copytree(job.output, job.folder / "copy.zarr", copy_function=shutil.copy)
    assert job.run(output={"path": str(job.folder / "copy.zarr")}).attrs["unchanged"]


@pytest.mark.parametrize("finished", [False, True])
def test_changed_input_of_the_same_size_is_not_finished_work(job, finished):
    job.run() if finished else job.cut_off("halo")
    job.points, status = blobs(200, seed=1), job.input.stat()
    np.save(job.input, job.points)
    os.utime(job.input, ns=(status.st_atime_ns, status.st_mtime_ns))
    result = job.run()
    assert not result.attrs["reused"]
    job.check(result)


def test_input_that_changes_before_it_is_read_stops_the_run(job, monkeypatch):
    from dpc_dask.pipeline import job as pipeline

    def change_and_plan(*arguments, plan=pipeline.make_plan):
        np.save(job.input, blobs(300, seed=1))
        return plan(*arguments)

    monkeypatch.setattr(pipeline, "make_plan", change_and_plan)
    with pytest.raises(DpcError, match="input changed"):
        job.run()
    assert not job.output.exists()


def test_distances_that_change_late_stop_the_run(tmp_path):
    points = blobs(20)
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    job = Job(tmp_path, distances, metric="precomputed")
    with pytest.raises(DpcError, match="input changed"):
        job.run(once_at("halo", lambda: np.save(job.input, 2 * distances)))
    assert not job.output.exists()


HARM = {"flipped": flip_bit, "missing": os.unlink, "truncated": lambda path: path.write_bytes(b"")}


@pytest.mark.parametrize("harm", HARM)
@pytest.mark.parametrize("file", ["partition-*/1/c.0", "density-*/0/zarr.json"])
def test_damaged_scratch_data_is_computed_again(job, file, harm):
    job.cut_off("halo")
    HARM[harm](next(job.records.glob(file)))
    job.check(job.run())


@pytest.mark.parametrize("harm", ["flipped", "missing"])
def test_damage_during_a_run_is_repaired(job, harm):
    result = job.run(once_at("halo", lambda: HARM[harm](next(job.records.glob("density-*/1/c.0")))))
    job.check(result)
    assert job.run().attrs["unchanged"]


@pytest.mark.parametrize("harm", HARM)
@pytest.mark.parametrize(
    "file", ["rho/c/0", "labels/zarr.json", "model/delta-*/0/c.0", "model/contents/done/c.0"]
)
def test_a_damaged_result_is_repaired_by_its_job(job, file, harm):
    job.run()
    path = next(job.output.glob(file))
    if harm == "flipped" and path.name == "zarr.json":
        path.write_text(path.read_text().replace("600", "500"))
    else:
        HARM[harm](path)
    result = job.run()
    assert "unchanged" not in result.attrs
    job.check(result)
    assert job.run().attrs["unchanged"]


@pytest.mark.parametrize("harm", HARM)
def test_a_damaged_chunk_is_never_read_as_zeros(job, harm):
    job.run()
    HARM[harm](job.output / "labels/c/0")
    with pytest.raises(DamagedRecordError, match="labels/c/0"):
        dpc_dask.open_result(job.output).labels.compute()


def test_a_full_disk_ends_with_advice_and_keeps_the_old_result(job, monkeypatch):
    job.run()
    before, replace = snapshot(job.output), os.replace

    def full(source, target):
        if "/labels/c/" in str(target):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", full)
        outcome = CliRunner().invoke(main, job.command(density={"dc": 2.0})[3:])
    assert outcome.exit_code == 1
    assert "No space left" in outcome.output
    assert "Make room" in outcome.output
    assert snapshot(job.output) == before
    assert not list(job.folder.rglob("*.partial"))
    assert "delta" in job.run(density={"dc": 2.0}).attrs["reused"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_the_command_cleanly(job, number):
    slow = {"block_rows": 10}
    with subprocess.Popen(job.command(compute=slow), stderr=subprocess.PIPE, text=True) as process:
        wait_until(lambda: any(job.records.glob("partition-*/done")))
        process.send_signal(number)
        errors = process.communicate()[1]
    assert process.returncode == 1
    assert f"Stopped by {number.name}" in errors
    assert "Traceback" not in errors
    assert os.listdir(job.records.parent) == [job.records.name]


def test_open_records_do_not_use_up_the_file_descriptors(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sysconf", lambda name: 20)
    store, values = ZarrStore(str(tmp_path)), np.arange(100_000.0)
    store.create("stage")
    store.put("stage/0", {"values": values})
    held = [store.get("stage/0")["values"] for _ in range(40)]
    assert len(files._mappings) <= 20
    assert all((array == values).all() for array in held)


def test_folders_that_a_killed_run_was_deleting_do_not_pile_up(job):
    job.cut_off("delta")
    half_deleted = job.records / f"scan-1.2{files.GONE}"
    (half_deleted / "0").mkdir(parents=True)
    job.cut_off("halo")
    assert not half_deleted.exists()
