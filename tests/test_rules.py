"""The rules for dc, and the centre rules that count clusters from the gammas."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import (
    assert_identical,
    awkward_points,
    blob_truth,
    blobs,
    block_rows,
    expected_rows,
    public_set,
    same_partition,
)
from scipy.spatial.distance import pdist, squareform

from dpc_dask import InputError, cluster
from dpc_dask.methods import dc as dc_rules
from dpc_dask.methods import dc_search
from dpc_dask.stages import sample

COUNTING_RULES = "jump", "slope", "kl", "weight"
ONE = {"rule": "gamma", "n_clusters": 1}
PUBLISHED = {
    "cutoff, 2% dc, top gamma": ({"kernel": "cutoff", "dc": {"percent": 2}}, "gamma"),
    "gaussian, 2% dc, top gamma": ({"kernel": "gaussian", "dc": {"percent": 2}}, "gamma"),
    "gaussian, 2% dc, gamma jump": ({"kernel": "gaussian", "dc": {"percent": 2}}, "jump"),
    "gaussian, entropy dc, top gamma": ({"kernel": "gaussian", "dc": "entropy"}, "gamma"),
    "gaussian, gini dc, top gamma": ({"kernel": "gaussian", "dc": "gini"}, "gamma"),
}


def dc_of(points, rule, **settings):
    return cluster(points, density={"dc": rule}, **{"centers": ONE, **settings}).attrs["dc"]


@pytest.mark.parametrize("method", PUBLISHED)
def test_scores_on_the_public_sets(method):
    (density, rule), found, expected = PUBLISHED[method], {}, {}
    for name, row in expected_rows(method).items():
        if name == "balance":  # a lattice, on which the 81 largest gammas tie
            continue
        points, truth = public_set(name)
        count = int(row["note"].removeprefix("clusters="))
        centers = {"rule": rule, "n_clusters": count if rule == "gamma" else None}
        attrs = cluster(points, truth=truth, scale="minmax", density=density, centers=centers).attrs
        assert attrs["dc"] == pytest.approx(float(row["parameters"]["dc"]), rel=1e-7), name
        found |= {(name, score): attrs["scores"][score] for score in ("ARI", "AMI", "FMI")}
        expected |= {(name, score): float(row[score]) for score in ("ARI", "AMI", "FMI")}
        found[name], expected[name] = attrs["n_clusters"], count
    # At Gini's tiny dc, the order of S2's lone points rests on densities far under the error bound.
    assert found == pytest.approx(expected, abs=1e-3 if density["dc"] == "gini" else 1e-4)


@given(awkward_points(columns=(2,)), block_rows)
def test_diameter_and_mean(points, rows):
    pairs, compute = pdist(points), {"block_rows": rows}
    for rule, statistic in ("diameter", np.max), ("mean", np.mean):
        expected = 0.03 * statistic(pairs) if pairs.any() else 1.0
        assert dc_of(points, {rule: 0.03}, compute=compute) == pytest.approx(expected)


@pytest.mark.parametrize("rule", [{"percent": 2}, {"diameter": 0.1}, {"mean": 0.1}, "entropy", "gini"])
def test_weights_and_precomputed_distances_give_the_dc_of_the_rows(rule, monkeypatch):
    monkeypatch.setattr(sample, "_STRIP_LOOKUPS", 10_000)
    weight = np.random.default_rng(0).integers(1, 4, 120)
    points = np.repeat(blobs(40), weight, axis=0)
    expected = dc_of(squareform(pdist(points)), rule, metric="precomputed")
    assert dc_of(blobs(40), rule, weight=weight) == pytest.approx(expected)


@pytest.mark.parametrize("rule", [{"diameter": 0.1}, {"mean": 0.1}, "entropy", "whale"])
def test_sampled_rules_do_not_depend_on_blocks(rule, monkeypatch):
    monkeypatch.setattr(dc_rules, "EXACT_SITES", 200)
    monkeypatch.setattr(dc_search, "TRIAL_SITES", 200)
    points, truth = blobs(500).round(1), blob_truth(500)
    dc = dc_of(points, rule, truth=truth)
    assert dc == dc_of(points, rule, truth=truth, compute={"block_rows": 170})
    if rule == {"diameter": 0.1}:
        assert dc == pytest.approx(0.1 * pdist(points).max())
    if rule == {"mean": 0.1}:
        assert dc == pytest.approx(0.1 * pdist(points).mean(), rel=0.05)


@pytest.mark.parametrize("rule", ["entropy", "gini", "whale"])
@pytest.mark.parametrize("points", [np.zeros((4, 2)), np.eye(2), np.repeat(np.eye(3), [50, 1, 1], axis=0)])
def test_dc_is_positive_when_distances_are_few(rule, points):
    truth = np.arange(len(points)) % 2 if rule == "whale" else None
    assert 0 < dc_of(points, rule, truth=truth) < 2


@pytest.mark.parametrize(("name", "kernel"), [("flame", "gaussian"), ("spiral", "cutoff")])
def test_whale_beats_two_percent(name, kernel):
    points, truth = public_set(name)
    settings = {
        "truth": truth,
        "scale": "minmax",
        "centers": {"rule": "gamma", "n_clusters": len(set(truth))},
    }
    tuned, usual = (
        cluster(points, density={"kernel": kernel, "dc": dc}, **settings).attrs["scores"]["accuracy"]
        for dc in ("whale", {"percent": 2})
    )
    assert tuned > usual + 0.2


@pytest.mark.parametrize("truth", [None, np.full(300, -1)])
def test_whale_needs_reference_labels(truth):
    with pytest.raises(InputError, match=r"whale .* input\.truth"):
        dc_of(blobs(), "whale", truth=truth)


@pytest.mark.parametrize("rule", COUNTING_RULES)
@pytest.mark.parametrize("density", [{}, {"dc": 1.0}, {"kernel": "gaussian", "dc": 1.0}])
def test_counting_rules_find_three_blobs(rule, density):
    assert same_partition(cluster(blobs(), density=density, centers={"rule": rule}).labels, blob_truth())


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("most", [None, 4, 40])
def test_counts_follow_their_definitions(seed, most):
    points = np.random.default_rng(seed).random((500, 2))
    results = {rule: cluster(points, centers={"rule": rule, "max_clusters": most}) for rule in COUNTING_RULES}
    g = np.sort(results["kl"].rho * results["kl"].delta)[::-1]
    p, counts = g / g.sum(), range(2, (most or 23) + 1)
    d = (p[:, None] * np.log(p[:, None] / p)).sum(axis=1)
    assert len(results["jump"].centers) == max(counts, key=lambda c: g[c - 1] / g[c])
    assert len(results["slope"].centers) == max(counts, key=lambda c: (c - 1) * (g[c - 1] - g[c]))
    assert len(results["kl"].centers) == max(counts, key=lambda c: d[c - 1] / d[c])
    assert len(results["weight"].centers) <= counts[-1]


@pytest.mark.filterwarnings("error::RuntimeWarning")
@given(awkward_points(columns=(2,)), st.sampled_from(COUNTING_RULES), st.sampled_from([{}, {"dc": 1.0}]))
def test_counting_rules_do_not_depend_on_blocks(points, rule, density):
    settings = {"density": density, "centers": {"rule": rule}}
    assert_identical(cluster(points, **settings), cluster(points, compute={"block_rows": 13}, **settings))
