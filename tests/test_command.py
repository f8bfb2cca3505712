"""The command, end to end on real files."""

import contextlib
import os
import pty
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import zarr
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from samples import assert_identical, blobs, public_folder

import dpc_dask
from benchmarks.baseline import scipy_density_peaks
from dpc_dask.cli import main


def invoke(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)


@pytest.fixture
def config(tmp_path):
    np.save(tmp_path / "points.npy", blobs())
    (tmp_path / "config.yaml").write_text("input: {path: points.npy}\noutput: {path: result.zarr}\n")
    return tmp_path / "config.yaml"


def test_the_result_has_the_promised_arrays(config):
    outcome = invoke("run", config)
    assert outcome.exit_code == 0
    assert "300 rows in 3 clusters" in outcome.stdout
    assert "delta: 1 / " in outcome.stderr
    group = zarr.open_group(config.parent / "result.zarr", mode="r")
    kinds = {"labels": "int32", "rho": "float64", "delta": "float64", "parent": "int64", "halo": "bool"}
    assert {name: str(group[name].dtype) for name in kinds} == kinds
    assert (group.attrs["format_version"], group.attrs["k"], group["size"][:].tolist()) == (1, 12, [100] * 3)
    assert sorted(os.listdir(config.parent)) == ["config.yaml", "points.npy", "result.zarr"]


@pytest.mark.parametrize(("version", "chunks"), [(2, (7, 1)), (3, (1000, 2)), (3, (64, 1))])
def test_any_chunking_gives_the_same_bits(tmp_path, version, chunks):
    zarr.create_array(tmp_path / "in.zarr", data=blobs(), chunks=chunks, zarr_format=version)
    paths = {"input": {"path": tmp_path / "in.zarr"}, "output": {"path": tmp_path / "out.zarr"}}
    result = dpc_dask.run({**paths, "scale": "standard", "compute": {"block_rows": 40}})
    assert_identical(result, dpc_dask.cluster(blobs(), scale="standard"))


def test_mistakes_end_with_status_2_and_leave_the_result(config):
    invoke("run", config)
    before = (config.parent / "result.zarr" / "zarr.json").read_bytes()
    np.save(config.parent / "cube.npy", np.zeros((2, 2, 2)))
    np.save(config.parent / "gap.npy", [[0, 1], [np.nan, 1]])
    mistakes = {
        "density.q=1": "density.q",
        "input.path=cube.npy": "shape",
        "input.path=gap.npy": "Row 1",
        "input.path=no.zarr": "no.zarr",
        "density.k=300": "density.k",
    }
    for change, named in mistakes.items():
        outcome = invoke("run", config, "--set", change)
        assert (outcome.exit_code, named in outcome.stderr) == (2, True), outcome.stderr
    assert (config.parent / "result.zarr" / "zarr.json").read_bytes() == before


def test_new_centres_reuse_rho_and_delta(config):
    with pytest.raises(dpc_dask.InputError, match="rho ranges from"):
        dpc_dask.run(config, ["centers.min_rho=1e9"])
    for changes, sections in [
        ([], {}),
        (["centers.n_clusters=5"], {"centers": {"n_clusters": 5}}),
        (
            ["centers.min_delta=2", "assign.noise_rho=1"],
            {"centers": {"min_delta": 2}, "assign": {"noise_rho": 1}},
        ),
    ]:
        result = dpc_dask.run(config, changes)
        assert {"density", "delta"} <= set(result.attrs["reused"]) - set(result.attrs["timings"])
        assert_identical(result, dpc_dask.cluster(blobs(), **sections))


def test_a_terminal_gets_bars(config):
    reader, writer = pty.openpty()
    command = [sys.executable, "-m", "dpc_dask", "run", config]
    process = subprocess.Popen(command, stdout=writer, stderr=writer, env={**os.environ, "TERM": "xterm"})
    os.close(writer)
    shown = b""
    with open(reader, "rb", buffering=0) as terminal, contextlib.suppress(OSError):  # Linux's end of file
        while more := terminal.read(4096):
            shown += more
    assert process.wait() == 0
    assert "━" in shown.decode()
    assert "delta: 1 / " not in shown.decode()


@pytest.mark.parametrize("scheduler", ["threads", "processes"])
def test_real_places_equal_the_scipy_baseline(tmp_path, scheduler):
    points = pd.read_parquet(public_folder() / "places.parquet")[["latitude", "longitude"]].to_numpy()
    zarr.create_array(tmp_path / "places.zarr", data=points, chunks=(50_000, 2))
    dc = 0.2500001234  # no pair lies exactly this far apart, so < and <= agree
    result = dpc_dask.run(
        {
            "input": {"path": tmp_path / "places.zarr"},
            "output": {"path": tmp_path / "result.zarr"},
            "density": {"dc": dc},
            "compute": {"block_rows": 10_000, "scheduler": scheduler, "workers": 2},
        }
    )
    rho, delta = scipy_density_peaks(points, dc=dc)
    assert result.attrs["blocks"] >= 20
    assert_array_equal(result.rho, rho)
    assert_allclose(np.asarray(result.delta)[np.isfinite(delta)], delta[np.isfinite(delta)], rtol=1e-12)
