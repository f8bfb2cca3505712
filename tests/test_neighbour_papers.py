"""The papers' configs and scores, and stored results of the neighbour methods."""

from pathlib import Path

import numpy as np
import pytest
import snn_oracle
from numpy.testing import assert_allclose, assert_array_equal
from samples import assert_identical, blob_truth, blobs, expected_rows, public_set
from sklearn.metrics import adjusted_rand_score

from dpc_dask import cluster, run

WORKFLOWS = sorted((Path(__file__).parent.parent / "workflows").glob("*.yaml"))


def as_in_paper(name, k):
    """The result, its ARI, and the number of columns."""
    points, truth = public_set(name)
    centers = {"n_clusters": len(set(truth))}
    result = cluster(points, scale="minmax", density={"kernel": "snn", "k": k}, centers=centers)
    return result, adjusted_rand_score(truth, result.labels), points.shape[1]


def test_snn_scores_as_the_literal_rule():
    gaps = []
    for name, row in expected_rows("snn, literal rule").items():
        _, score, columns = as_in_paper(name, int(row["parameters"]["K"]))
        gaps.append(score - float(row["ARI"]))
        assert abs(gaps[-1]) < 0.02 or (columns > 2 and name != "wine"), name
    assert abs(np.mean(gaps)) < 0.02


def test_snn_equals_the_dense_oracle_on_the_public_sets():
    for name, row in expected_rows("snn, literal rule").items():
        points, size = public_set(name)[0], int(row["parameters"]["K"])
        result = as_in_paper(name, size)[0]
        span = np.ptp(points, axis=0)
        lists = snn_oracle.lists_of((points - points.min(axis=0)) / np.where(span, span, 1), size - 1)
        assert_allclose(result.rho[lists.first], snn_oracle.snn_rho(lists), rtol=1e-5, err_msg=name)
        assert_array_equal(
            result.delta[lists.first], snn_oracle.weighted_delta(lists, result.rho).delta, name
        )


def test_adaptive_snn_finds_the_papers_k_and_scores_as_well():
    scores = []
    for name, row in expected_rows("adaptive snn, literal rule").items():
        result, score, _ = as_in_paper(name, "adaptive")
        size = int(row["parameters"]["K_found"])
        assert (result.attrs["k"], result.attrs["k_capped"]) == (min(size, 32), size > 32), name
        scores.append(score)
    assert np.mean(scores) >= 0.664


@pytest.mark.parametrize(
    "workflow",
    [path for path in WORKFLOWS if "$DPC_DASK_INPUT" in path.read_text()],
    ids=lambda path: path.stem,
)
def test_workflow_finds_three_blobs(workflow, tmp_path, monkeypatch):
    table = np.column_stack([blobs(), blob_truth()])
    np.savetxt(tmp_path / "points.csv", table, "%g", ",", header="x,y,label", comments="")
    monkeypatch.setenv("DPC_DASK_INPUT", str(tmp_path / "points.csv"))
    result = run(workflow, [f"output.path={tmp_path / 'result.zarr'}", "input.truth=label"])
    assert result.attrs["scores"]["ARI"] > 0.95


def test_new_centres_equal_a_fresh_run_and_the_model_holds_no_lists(tmp_path):
    points, density = blobs(700), {"k": "adaptive"}
    output = {"path": tmp_path / "result.zarr"}
    stored = cluster(points, density=density, output=output, compute={"block_rows": 500})
    again = stored.recluster({"n_clusters": 5})
    assert_identical(again, cluster(points, density=density, centers={"n_clusters": 5}))
    assert {"reach", "density", "delta"} <= set(again.attrs["reused"])
    assert again.attrs["k"] == stored.attrs["k"]
    assert not {"neighbours", "graph", "overlaps"} & {
        folder.name.split("-")[0] for folder in (output["path"] / "model").iterdir()
    }


def test_worker_processes_give_the_same_labels():
    points = np.random.default_rng(0).random((400, 2))
    sections = {"density": {"k": "adaptive"}, "centers": {"n_clusters": 4, "min_size": 30}}
    expected = cluster(points, **sections)
    compute = {"scheduler": "processes", "workers": 1, "block_rows": 150}
    assert_identical(cluster(points, **sections, compute=compute), expected)
