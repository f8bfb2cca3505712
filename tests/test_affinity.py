import re
import subprocess
import sys
from pathlib import Path

import affinity_oracle as oracle
import numpy as np
import pytest
import samples
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.cluster import AffinityPropagation, KMeans

import dpc_dask
from dpc_dask.affinity import ConvergenceWarning, nearest_exemplars
from dpc_dask.cli.example import write_example
from dpc_dask.errors import InputError
from dpc_dask.kernels.lanes import WIDTH
from dpc_dask.kernels.messages import Edges, Messages, iterate
from dpc_dask.pipeline.model import open_model
from dpc_dask.store.results import open_stored

pytestmark = pytest.mark.filterwarnings("error::dpc_dask.affinity.ConvergenceWarning")

PAPER = Path(__file__).parent.parent / "workflows" / "affinity_paper.yaml"
GRAPHS = [{}, {"links": "all"}, {"groups": True}, {"groups": True, "links": "all"}, {"links": 1}]
METRICS = [
    *({"metric": name} for name in ("euclidean", "mahalanobis", "cosine", "haversine", "manhattan")),
    {"metric": "euclidean", "period": 17},
    {"metric": "precomputed"},
]


def exemplars_of(points, weight=None, **affinity):
    return dpc_dask.cluster(points, weight=weight, affinity=affinity).affinity


def assert_same(found, other):
    assert_array_equal(found.exemplars, other.exemplars)
    assert_array_equal(found.labels, other.labels)
    assert found.attrs == other.attrs


def input_and_squares(points, space, weight=None):
    distances = oracle.distances(points, **space, weight=weight)
    return distances if space["metric"] == "precomputed" else points, distances**2


@pytest.mark.parametrize(("candidates", "missing"), [(48, 0), (10, 0), (20, 0.5)])
def test_messages_are_those_of_the_dense_equations(candidates, missing):
    random, own = np.random.default_rng(0), np.arange(candidates)
    dense = -(oracle.distances(samples.blobs(16), "euclidean") ** 2)[:, :candidates]
    dense[:, 2:][random.random((48, candidates - 2)) < missing] = -np.inf
    others = dense.copy()
    dense[own, own], others[own, own] = -30.0, -np.inf

    def packed(matrix):
        return np.ascontiguousarray(matrix.reshape(3, WIDTH, candidates).transpose(0, 2, 1))

    edges = Edges(packed(np.tile(own.astype(np.int32), (48, 1))), packed(others), np.full(3, candidates))
    messages, linked = Messages.zeros(edges, candidates), packed(others) > -np.inf
    for _ in range(40):
        iterate(edges, np.where(np.arange(48) < candidates, -30.0, -np.inf), messages, 0.9)
    responsibility, availability = oracle.messages(dense, own, 40)
    assert_allclose(messages.responsibility[linked], packed(responsibility)[linked], atol=1e-9)
    assert_allclose(
        messages.availability[linked], packed(oracle.messages(dense, own, 39)[1])[linked], atol=1e-9
    )
    assert_allclose(messages.own_responsibility[own], responsibility[own, own], atol=1e-9)
    assert_allclose(messages.own_availability[own], availability[own, own], atol=1e-9)


@pytest.mark.parametrize("space", METRICS, ids=str)
@pytest.mark.parametrize("seed", range(2))
def test_all_candidates_and_links_give_the_exemplars_of_scikit_learn(space, seed):
    data, squares = input_and_squares(samples.blobs(50, seed) + 3, space)
    preference = -squares.mean()
    expected = AffinityPropagation(
        affinity="precomputed", preference=preference, damping=0.9, max_iter=5000, convergence_iter=50
    )
    expected.set_params(random_state=0).fit(-squares)
    found = dpc_dask.cluster(
        data, **space, affinity={"preference": preference, "candidates": 1.0, "links": "all"}
    ).affinity
    assert_array_equal(found.exemplars, expected.cluster_centers_indices_)
    assert_array_equal(found.labels, expected.labels_)


@pytest.mark.parametrize("name", ["iris", "wine", "yeast", "heart"])
def test_the_papers_config_reaches_the_expected_scores(name, tmp_path):
    expected, (_, truth) = samples.expected_rows("affinity, all links")[name], samples.public_set(name)
    changes = [
        f"input.path={samples.public_folder() / name}.csv",
        f"output.path={tmp_path / 'result.zarr'}",
        "affinity.n_clusters=null",
        f"affinity.preference={expected['parameters']['preference']}",
    ]
    labels = np.asarray(dpc_dask.run(PAPER, changes).affinity.labels)
    scores = {
        "ARI": metrics.adjusted_rand_score(truth, labels),
        "AMI": metrics.adjusted_mutual_info_score(truth, labels, average_method="max"),
        "FMI": metrics.fowlkes_mallows_score(truth, labels),
    }
    assert scores == pytest.approx({score: float(expected[score]) for score in scores}, abs=1e-4)


def test_the_papers_config_runs_as_the_docs_say(tmp_path):
    docs = (PAPER.parent.parent / "docs" / "affinity.md").read_text()
    (tmp_path / "workflows").mkdir()
    config = tmp_path / "workflows" / PAPER.name
    config.write_text(PAPER.read_text())
    subprocess.run(
        [sys.executable, "-c", re.search(r'python -c "(.+?)"', docs, re.S)[1]], cwd=tmp_path, check=True
    )
    assert len(dpc_dask.run(config).affinity.exemplars) == 3


@pytest.mark.parametrize("space", METRICS, ids=str)
@pytest.mark.parametrize("graph", GRAPHS[:3], ids=str)
def test_every_metric_gives_nearest_exemplars_and_their_cost(space, graph):
    weight = None if space["metric"] == "precomputed" else np.random.default_rng(1).uniform(0.5, 20, 360)
    data, squares = input_and_squares(samples.blobs(120) + 3, space, weight)
    run = {"weight": weight, **space, "affinity": graph | {"candidates": 100}}
    found = dpc_dask.cluster(data, **run).affinity
    assert_array_equal(found.labels, squares[:, found.exemplars].argmin(axis=1))
    cost = (squares[:, found.exemplars].min(axis=1) * (1 if weight is None else weight)).sum()
    prices = found.attrs["preference"] * len(found.exemplars)
    assert found.attrs["net_similarity"] == pytest.approx(prices - cost)
    assert_same(found, dpc_dask.cluster(data, **run, compute={"block_rows": 70}).affinity)


@pytest.mark.filterwarnings("ignore::dpc_dask.affinity.ConvergenceWarning")
@settings(max_examples=60)
@given(samples.awkward_points(columns=(1, 2, 3)), st.sampled_from(GRAPHS), st.integers(0, 40), st.data())
def test_awkward_points_get_the_exact_count_whatever_the_blocks(points, graph, count, data):
    count = min(count, len(np.unique(points, axis=0)))
    affinity = graph | {"n_clusters": count or None}
    found = exemplars_of(points, **affinity)
    squares = ((points[:, None] - points[found.exemplars]) ** 2).sum(axis=2)
    assert_array_equal(found.labels, squares.argmin(axis=1))
    assert len(np.unique(found.labels)) == len(found.exemplars) == (count or len(found.exemplars))
    compute = {"block_rows": data.draw(st.sampled_from([16, 40]))}
    assert_same(found, dpc_dask.cluster(points, affinity=affinity, compute=compute).affinity)


@pytest.mark.parametrize("graph", GRAPHS, ids=str)
def test_the_default_preference_finds_three_blobs(graph):
    points, truth = samples.blobs(300), samples.blob_truth(300)
    found = exemplars_of(points, **graph)
    assert samples.same_partition(found.labels, truth)
    squares = sum(300 * points[truth == blob].var(axis=0).sum() for blob in range(3))
    assert found.attrs["preference"] == pytest.approx(-squares / 3)


@pytest.mark.parametrize("graph", GRAPHS[:3], ids=str)
def test_a_weight_counts_as_copies(graph):
    points, weight = samples.blobs(), np.random.default_rng(0).integers(1, 3, 300)
    weighted = exemplars_of(points, weight, n_clusters=9, **graph)
    rows = np.repeat(np.arange(300), weight)
    copied = exemplars_of(points[rows], n_clusters=9, **graph)
    assert_array_equal(rows[copied.exemplars], weighted.exemplars)
    assert copied.attrs == weighted.attrs


@pytest.mark.parametrize("graph", GRAPHS, ids=str)
def test_equal_rows_share_an_exemplar(graph):
    found = exemplars_of(np.array([[0.0], [10], [10], [20]]), preference=-1, candidates=1.0, **graph)
    assert_array_equal(found.labels, [0, 1, 1, 2])
    assert_array_equal(found.exemplars, [0, 1, 3])


def test_symmetric_pairs_get_one_exemplar_each():
    points = (np.arange(20.0)[:, None] * 100 + [0, 1]).reshape(-1, 1)
    assert_array_equal(exemplars_of(points, preference=-10, candidates=1.0).labels, np.arange(40) // 2)


@pytest.mark.parametrize("count", [None, 3])
def test_a_run_that_is_cut_short_warns_and_keeps_its_labels(count):
    with pytest.warns(ConvergenceWarning, match="did not converge in 2 iterations"):
        found = exemplars_of(samples.blobs(), max_iter=2, n_clusters=count)
    assert found.converged is False
    assert found.attrs["iterations"] == 2
    assert_array_equal(np.unique(found.labels), np.arange(count or len(found.exemplars)))


@pytest.mark.parametrize("rows", [1, 50])
@pytest.mark.parametrize("affinity", [{}, {"n_clusters": 1}, {"groups": True}, {"preference": -1}])
def test_one_position_is_its_own_exemplar(rows, affinity):
    found = exemplars_of(np.ones((rows, 2)), **affinity)
    assert (found.exemplars.tolist(), found.labels.tolist(), found.converged) == ([0], [0] * rows, True)


def test_extreme_preferences_and_candidates():
    points = samples.blobs()
    assert len(exemplars_of(points, preference=-1e200).exemplars) == 1
    assert len(exemplars_of(points, preference=0, candidates=1).exemplars) == 1
    assert len(exemplars_of(points, preference=0, candidates=1.0).exemplars) == 300
    assert len(exemplars_of(points, preference=0, candidates=0.07).exemplars) == 21
    assert len(exemplars_of(points, preference=-1e-9).exemplars) == 300  # the default candidates grow
    singles = dpc_dask.cluster(points[:5], centers={"rule": "gamma", "n_clusters": 5}, affinity={}).affinity
    assert (singles.attrs["preference"], len(singles.exemplars)) == (0, 5)


@pytest.mark.parametrize(
    ("affinity", "message"),
    [
        ({"n_clusters": 301}, "only 300 distinct points"),
        ({"n_clusters": 31, "candidates": 0.1}, "allows only 30"),
        ({"preference": 1e308}, "must stay under"),
    ],
)
def test_impossible_requests_are_refused(affinity, message):
    with pytest.raises(InputError, match=message):
        exemplars_of(samples.blobs(), **affinity)


def test_a_graph_that_is_too_large_is_refused_with_settings_that_fit():
    points, compute = samples.blobs(2000), {"memory": "400MB", "workers": 1}
    with pytest.raises(InputError, match=r"affinity\.links: 16") as refusal:
        dpc_dask.cluster(points, affinity={"links": "all"}, compute=compute)
    most = int(re.search(r"affinity\.candidates: (\d+)", str(refusal.value))[1])
    found = dpc_dask.cluster(points, affinity={"links": "all", "candidates": most}, compute=compute)
    assert len(found.affinity.exemplars) == 3


@pytest.mark.parametrize("density", [{}, {"dc": 0.5}], ids=str)
def test_the_sparse_graph_costs_about_as_much_as_the_full_matrix(density):
    points = np.concatenate([samples.blobs(220), np.random.default_rng(1).uniform(-30, 40, (40, 2))])
    for preference in -30, -3000:
        full = exemplars_of(points, preference=preference, links="all", candidates=1.0)
        sparse = dpc_dask.cluster(points, density=density, affinity={"preference": preference}).affinity
        assert sparse.attrs["net_similarity"] > 1.03 * full.attrs["net_similarity"]


@pytest.mark.parametrize("density", [{}, {"dc": 0.1}], ids=str)
def test_groups_cover_sparse_regions_as_well_as_k_means(density):
    points = np.concatenate([samples.blobs(9000), np.random.default_rng(1).uniform(-30, 40, (1500, 2))])
    found = dpc_dask.cluster(points, density=density, affinity={"n_clusters": 60}).affinity
    assert found.attrs["groups"]
    assert found.attrs["sum_of_squares"] < 1.05 * KMeans(60, random_state=0).fit(points).inertia_


def test_the_example_converges_and_a_new_section_reuses_the_earlier_stages(tmp_path):
    config = write_example(tmp_path, 20_000)
    assert len(dpc_dask.run(config).affinity.exemplars) == 50
    changed = dpc_dask.run(config, ["affinity.n_clusters=7"])
    assert len(changed.affinity.exemplars) == 7
    assert {"partition", "density", "delta", "centers"} <= set(changed.attrs["reused"])
    assert "affinity" not in changed.attrs["reused"]

    model, points = (
        open_model(open_stored(str(tmp_path / "result.zarr"))),
        zarr.open(tmp_path / "points.zarr"),
    )
    assert_array_equal(
        nearest_exemplars(model.blocks, model.affinity, points["points"][:]), changed.affinity.labels
    )


def test_worker_processes_agree_with_threads():
    run = {"affinity": {"n_clusters": 12, "groups": True}}
    compute = {"scheduler": "processes", "workers": 1, "block_rows": 200}
    found = dpc_dask.cluster(samples.blobs(200), **run, compute=compute)
    assert_same(found.affinity, dpc_dask.cluster(samples.blobs(200), **run).affinity)


def test_the_command_shows_the_warning(tmp_path):
    config = write_example(tmp_path, 500)
    command = [sys.executable, "-m", "dpc_dask", "run", config, "--set", "affinity.max_iter=2"]
    assert "did not converge" in subprocess.run(command, capture_output=True, text=True, check=True).stderr
