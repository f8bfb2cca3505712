"""Input, scratch data and result on a local S3 server, with dummy keys."""

import json
import logging
import pickle
import re
import subprocess
import sys
import uuid

import fsspec
import numpy as np
import pytest
import zarr
from job_tools import Cut, Job, snapshot, wait_until
from numpy.testing import assert_array_equal

from dpc_dask import DpcError, InputError
from dpc_dask.config import load_config
from dpc_dask.errors import DamagedRecordError
from dpc_dask.pipeline.workspace import open_workspace
from dpc_dask.store.files import RemoteFiles
from dpc_dask.store.locks import locked
from dpc_dask.store.results import FORMAT
from dpc_dask.store.zarr_records import ZarrStore

SECRET = "dummy-secret-key"


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    import s3fs

    log = tmp_path_factory.mktemp("s3") / "server.log"
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", "0"]
    with log.open("w") as output, pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_ACCESS_KEY_ID", "dummy")
        patch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
        server = subprocess.Popen(command, stdout=output, stderr=output)
        try:
            wait_until(lambda: "Running on" in log.read_text())
            endpoint = re.search(r"http://127\.0\.0\.1:\d+", log.read_text())[0]
            patch.setenv("AWS_ENDPOINT_URL", endpoint)
            patch.setitem(
                fsspec.config.conf, "s3", {"endpoint_url": endpoint, "key": "dummy", "secret": SECRET}
            )
            yield fsspec.filesystem("s3", use_listings_cache=False)
        finally:
            server.kill()
            server.wait()
            s3fs.S3FileSystem.clear_instance_cache()


@pytest.fixture
def bucket(s3):
    name = f"s3://{uuid.uuid4().hex}"
    s3.mkdir(name)
    return name


@pytest.fixture
def job(tmp_path, bucket):
    return Job(tmp_path, output={"path": f"{bucket}/result.zarr"}, compute={})


def test_a_job_on_s3_resumes_publishes_and_cleans_up(job, s3, bucket, caplog, monkeypatch):
    s3.put_file(job.input, f"{bucket}/points.npy")
    job.settings["input"]["path"], output = f"{bucket}/points.npy", f"{bucket}/result.zarr"
    with caplog.at_level(logging.DEBUG, "dpc_dask"):
        job.cut_off("delta")
        first = job.run()
    assert "density" in first.attrs["reused"]
    job.check(first)
    assert_array_equal(zarr.open_group(output, mode="r")["labels"][:], first.labels)
    assert RemoteFiles(bucket).list(bucket) == ["points.npy", "result.zarr"]
    assert SECRET not in caplog.text + json.dumps(first.attrs)
    assert SECRET.encode() not in pickle.dumps(first.labels)
    assert job.run().attrs["unchanged"]


def publish(output, value):
    with open_workspace(load_config({"output": {"path": output}}), False) as workspace:
        draft = workspace.draft()
        draft.create("labels", 2, np.int32, 1, "point")[:] = value
        draft.set_attributes({"format": FORMAT})
        return workspace.publish(draft)


def test_a_cut_while_publishing_shows_no_mixture_and_is_completed(s3, bucket, monkeypatch):
    output = f"{bucket}/result[1].zarr"
    old = publish(output, 1).array("labels")

    def copy_until_cut(files, pair, copy=RemoteFiles._copy):
        if pair[1].endswith("labels/c/1"):
            raise Cut
        copy(files, pair)

    with monkeypatch.context() as patch, pytest.raises(Cut):
        patch.setattr(RemoteFiles, "_copy", copy_until_cut)
        publish(output, 2)
    assert not [name for name in s3.find(output) if name.endswith("zarr.json")]
    with pytest.raises(DpcError, match="replaced"):
        old[0]
    with open_workspace(load_config({"output": {"path": output}}), False) as workspace:
        new = workspace.earlier.array("labels")
    assert new[:].tolist() == [2, 2]
    assert RemoteFiles(bucket).list(bucket) == ["result[1].zarr"]

    s3.rm_file(f"{output}/labels/c/0")
    with pytest.raises(DamagedRecordError):
        new[:]


def test_other_objects_are_never_deleted(job, s3, bucket):
    s3.pipe_file(f"{bucket}/result.zarr/notes.txt", b"mine")
    with pytest.raises(InputError, match="not a dpc-dask result"):
        job.run()
    assert list(RemoteFiles(bucket).walk(bucket)) == ["result.zarr/notes.txt"]


def test_a_missing_bucket_and_keys_in_the_path_get_a_message(job, bucket):
    with pytest.raises(DpcError, match="bucket does not exist"):
        job.run(output={"path": "s3://absent/result.zarr"})
    with pytest.raises(InputError, match="holds credentials") as refusal:
        job.run(output={"path": bucket.replace("://", f"://dummy:{SECRET}@") + "/result.zarr"})
    assert SECRET not in str(refusal.value)


def test_a_lease_keeps_out_others_until_its_holder_is_dead(s3, bucket):
    path = f"{bucket}/lock"
    with locked(path, "the output", 2.0), pytest.raises(DpcError, match="Another run"), locked(path, "", 2.0):
        pass
    s3.pipe_file(f"{path}/1", b"dead 0.1 7")
    with locked(path, "the output", 2.0) as confirm:
        confirm()
        s3.pipe_file(f"{path}/3", b"successor 0.1 0")
        with pytest.raises(DpcError, match="took over"):
            confirm()


def test_a_block_is_fetched_once(bucket, monkeypatch):
    store = ZarrStore(f"{bucket}/records")
    store.put("stage/0", {"values": [1, 2, 3]})
    assert store.get("stage/0")["values"].tolist() == [1, 2, 3]
    monkeypatch.setattr(RemoteFiles, "_system", None)
    assert pickle.loads(pickle.dumps(store)).get("stage/0")["values"].tolist() == [1, 2, 3]


def test_the_signature_of_an_input_url_is_not_stored(tmp_path, s3, bucket):
    job = Job(tmp_path)
    s3.put_file(job.input, f"{bucket}/points.npy", ACL="public-read")
    job.check(job.run(input={"path": f"{s3.endpoint_url}/{bucket[5:]}/points.npy?signature={SECRET}"}))
    assert not any(SECRET.encode() in content for content in snapshot(job.output).values())
