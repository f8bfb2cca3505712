"""Real `dask scheduler` and `dask worker` processes, on loopback."""

import datetime
import json
import logging
import os
import signal

import dask
import pytest
from distributed import Client
from job_tools import METHOD, Job, once_at, snapshot, wait_until

import dpc_dask
from benchmarks.servers import Servers
from dpc_dask import DpcError, InputError
from dpc_dask.runtime.engine import PROCESS_BYTES, open_engine
from dpc_dask.settings import Compute


@pytest.fixture
def job(tmp_path):
    job = Job(tmp_path)
    dpc_dask.cluster(job.points, compute=job.settings["compute"], **METHOD)  # the workers load these kernels
    return job


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    with Servers(tmp_path_factory.mktemp("cluster")) as servers:
        servers.add_worker("--name", "first", "--memory-limit", "4GB")
        servers.add_worker("--name", "second", "--memory-limit", "1GB")
        yield servers


@pytest.fixture
def client(servers):
    with Client(servers.address, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=120)
        yield client


def on(scheduler, **more):
    return {"scheduler": str(scheduler), "workers": 2, "block_rows": 200, **more}


def test_worker_processes_give_the_same_result(job):
    environment = dict(os.environ)
    job.check(job.run(compute=on("processes")))
    assert dict(os.environ) == environment


def test_an_address_gives_the_same_result_and_reports_progress(job, servers):
    finished = set()
    job.check(
        job.run(lambda stage, done, total: finished.add((stage, done == total)), compute=on(servers.address))
    )
    assert {(stage, True) for stage in ("scan", "partition", "density", "delta", "write")} <= finished


def test_a_scheduler_file_gives_the_same_result_with_the_default_method(tmp_path, servers):
    job, defaults = Job(tmp_path), {"density": {}, "centers": {}}
    job.check(job.run(compute=on(servers.file), **defaults), **defaults)


def test_the_active_client_is_used_and_left_open(job, servers, client):
    def tasks():
        return client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)

    before = tasks()
    with Client(servers.address) as active:
        result = dpc_dask.cluster(job.points, **METHOD)
        assert active.status == "running"
    assert tasks() > before
    job.check(result)


def test_blocks_are_sized_for_the_smallest_worker(servers):
    with open_engine(Compute(scheduler=servers.address, workers=2)) as engine:
        assert engine.resources.workers == 2
        assert engine.resources.task_bytes == 0.7 * 10**9 - PROCESS_BYTES


def test_a_worker_with_another_version_is_reported_before_any_work(job, servers, client):
    def set_version(version, dask_worker):
        if dask_worker.name == "second":
            dpc_dask.__version__ = version

    client.run(set_version, "0.0.1")
    try:
        with pytest.raises(DpcError, match=r"worker tcp://\S+ has version 0\.0\.1"):
            job.run(once_at("scan", pytest.fail), compute=on(servers.address))
    finally:
        client.run(set_version, dpc_dask.__version__)


def test_a_worker_that_cannot_see_the_store_is_reported(job, servers, tmp_path):
    with (
        open_engine(Compute(scheduler=servers.address)) as engine,
        pytest.raises(DpcError, match="cannot see"),
    ):
        engine.require([str(tmp_path / "on another disk")])
    with pytest.raises(DpcError, match=r"cannot see \S+points\.npy"):  # every task checks, not just the first
        job.run(once_at("density", job.input.unlink), compute=on(servers.address))


def test_a_late_worker_takes_over_from_a_frozen_one(job, tmp_path_factory, caplog):
    with Servers(tmp_path_factory.mktemp("cluster")) as servers:
        frozen = servers.add_worker()
        with Client(servers.address, set_as_default=False) as client:
            client.wait_for_workers(1, timeout=120)

            def freeze():
                frozen.send_signal(signal.SIGSTOP)
                servers.add_worker()
                client.wait_for_workers(2, timeout=120)

            with caplog.at_level(logging.WARNING, "dpc_dask"):
                result = job.run(
                    once_at("density", freeze), compute=on(servers.address, workers=1, timeout=10)
                )
        assert "has been silent" in caplog.text
        before = snapshot(job.folder)
        frozen.send_signal(signal.SIGCONT)
        wait_until(lambda: frozen.poll() is not None)
        assert snapshot(job.folder) == before
        job.check(result)

        # No wait is endless: for the last worker, for a first one, and for the scheduler.
        impatient, other = on(servers.address, workers=1, timeout=2), {"dc": 2.0}
        with pytest.raises(DpcError, match="no working worker"):
            job.run(once_at("density", servers.processes[-1].kill), compute=impatient, density=other)
        with pytest.raises(DpcError, match="0 of 1 worker"):
            job.run(compute=impatient | {"timeout": 1}, density=other)
        servers.scheduler.send_signal(signal.SIGSTOP)
        with pytest.raises(DpcError, match="scheduler"):
            job.run(compute=impatient | {"timeout": 0.5}, density=other)


def test_a_mistyped_scheduler_is_bad_input(job):
    with pytest.raises(InputError, match="threads, processes"):
        job.run(compute={"scheduler": "thread"})


def write_certificate(path):
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=test"), datetime.timedelta(1)
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day).sign(
        key, hashes.SHA256()
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(private + certificate.public_bytes(pem))
    return str(path)


def test_tls_needs_only_dasks_config(job, tmp_path, monkeypatch):
    pem = write_certificate(tmp_path / "test.pem")
    tls = {"ca-file": pem, **{role: {"cert": pem, "key": pem} for role in ("scheduler", "worker", "client")}}
    settings = {"distributed": {"comm": {"require-encryption": True, "tls": tls}}}
    (tmp_path / "dask.json").write_text(json.dumps(settings))
    monkeypatch.setenv("DASK_CONFIG", str(tmp_path / "dask.json"))
    with Servers(tmp_path, options=["--protocol", "tls"]) as servers:
        servers.add_worker("--protocol", "tls")
        assert servers.address.startswith("tls://")
        compute = on(servers.address, workers=1, timeout=60)
        with pytest.raises(DpcError, match="cannot join"):
            job.run(compute=compute | {"timeout": 1})
        with dask.config.set(
            {
                "distributed.comm.require-encryption": True,
                "distributed.comm.tls": dask.config.merge(dask.config.get("distributed.comm.tls"), tls),
            }
        ):
            job.check(job.run(compute=compute))
