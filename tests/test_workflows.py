"""The configs in workflows/ run as their comments say."""

import shutil
from pathlib import Path

import pandas as pd
from click.testing import CliRunner
from samples import public_folder

import dpc_dask
from dpc_dask.cli import main

WORKFLOWS = Path(__file__).parents[1] / "workflows"


def test_quick_start(tmp_path):
    shutil.copytree(WORKFLOWS, tmp_path / "workflows")
    assert CliRunner().invoke(main, ["example", str(tmp_path / "demo"), "--rows", "20000"]).exit_code == 0
    result = dpc_dask.run(tmp_path / "workflows" / "quick_start.yaml")
    assert (result.n_clusters, len(result.affinity.exemplars)) == (7, 50)
    assert result.attrs["scores"]["ARI"] > 0.99
    assert (tmp_path / "demo" / "report.html").is_file()


def test_places(tmp_path, monkeypatch):
    monkeypatch.setenv("PLACES", str(public_folder() / "places.parquet"))
    monkeypatch.setenv("RESULTS", str(tmp_path))
    dpc_dask.run(WORKFLOWS / "places.yaml")
    label = pd.read_parquet(tmp_path / "places.parquet").set_index("id")["label"]
    tokyo, yokohama, paris, versailles, cairo = 1850147, 1848354, 2988507, 2969679, 360630
    assert (label[tokyo], label[paris]) == (label[yokohama], label[versailles])
    assert len({label[tokyo], label[paris], label[cairo]}) == 3
