"""Each metric equals brute force, across blocks and with weights."""

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import assert_arrays, assert_identical, blob_truth, blobs, same_partition
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances

from dpc_dask import InputError, cluster
from dpc_dask.kernels import screen, tree

RANDOM = np.random.default_rng(5)
CLOUD = (
    RANDOM.standard_normal((400, 4)) @ RANDOM.standard_normal((4, 4)) + RANDOM.integers(0, 2, (400, 4)) * 5
)
GLOBE = np.column_stack([RANDOM.uniform(-90, 90, 400), RANDOM.uniform(-180, 180, 400)])
GLOBE[:200] = np.array([0, 179.5]) + RANDOM.standard_normal((200, 2))
BOX = RANDOM.uniform(-1, 11, (400, 4))


def around_the_box(points, power):
    gap = np.abs(points[:, None] - points)
    gap[..., :3] = np.minimum(gap[..., :3] % 10, -gap[..., :3] % 10)
    return (gap**power).sum(axis=2) ** (1 / power)


PERIOD = [10, 10, 10, None]
CASES = {
    "manhattan": ({"metric": "manhattan"}, CLOUD, cdist(CLOUD, CLOUD, "cityblock")),
    "cosine": ({"metric": "cosine"}, CLOUD, cdist(CLOUD, CLOUD, "cosine") * (1 - np.eye(400))),
    "mahalanobis": (
        {"metric": "mahalanobis"},
        CLOUD,
        cdist(CLOUD, CLOUD, "mahalanobis", VI=np.linalg.inv(np.cov(CLOUD.T, ddof=1))),
    ),
    "haversine": ({"metric": "haversine"}, GLOBE, 6371.0088 * haversine_distances(np.radians(GLOBE))),
    "periodic": ({"period": PERIOD}, BOX, around_the_box(BOX, 2)),
}


@pytest.mark.parametrize("kernel", ["cutoff", "gaussian", "knn"])
@pytest.mark.parametrize("metric", CASES)
def test_equals_brute_force(metric, kernel):
    settings, points, distance = CASES[metric]
    reach = {"k": 7} if kernel == "knn" else {"dc": float(np.quantile(distance, 0.05)) * (1 + 1e-6)}
    settings = {
        **settings,
        "density": {"kernel": kernel, **reach},
        "centers": {"rule": "gamma", "n_clusters": 4},
    }
    result = cluster(points, **settings, compute={"block_rows": 45})
    found = oracle.brute_force(
        points, **reach, gaussian=kernel == "gaussian", rho=result.rho, nearness=distance, distance=distance
    )
    assert_allclose(found.rho, found.own_rho, rtol=1e-7, atol=1e-7)
    expected = oracle.by_row(found, oracle.follow_parents(found, oracle.top_gammas(found, 4)))
    assert_allclose(result.delta, expected.pop("delta"), rtol=1e-8)
    assert_arrays(result, expected)
    assert_identical(result, cluster(points, **settings))


def test_manhattan_in_a_periodic_box():
    distance = around_the_box(BOX, 1)
    result = cluster(
        BOX,
        metric="manhattan",
        period=PERIOD,
        density={"dc": 5},
        centers={"rule": "gamma", "n_clusters": 1},
        compute={"block_rows": 45},
    )
    found = oracle.brute_force(BOX, dc=5, nearness=distance, distance=distance)
    assert_array_equal(result.rho, found.rho)
    assert_array_equal(result.parent, found.parent)


@pytest.mark.parametrize("offset", [0, 1e7])
def test_the_screen_never_changes_a_result(offset):
    points = RANDOM.standard_normal((600, 200)) * 1e-3 + RANDOM.integers(0, 3, (600, 1)) * offset
    points[0] = 1e30
    result = cluster(points, density={"k": 9}, compute={"block_rows": 200})
    found = oracle.brute_force(points, k=9)
    assert_arrays(result, {"rho": found.rho, "parent": found.parent, "delta": found.delta})


@pytest.mark.parametrize("columns", [25, 200])
@pytest.mark.parametrize("kind", ["normal", "signs", "one-hot", "far and near"])
def test_int16_bounds_lie_just_under_the_distances(kind, columns):
    random = np.random.default_rng(columns)
    points = random.standard_normal((192, columns))
    queries = {
        "normal": points,
        "signs": np.sign(points),
        "one-hot": np.eye(columns)[random.integers(0, columns, 192)] * points * 9,
        "far and near": points * 10.0 ** random.integers(-40, 15, (192, 1)),
    }[kind]
    sites, order = tree.build(points)
    found = screen.make_screen(tree.pack(queries), np.arange(12), sites)
    assert found.sites.words.dtype == np.int32
    narrow = [
        side.words.transpose(0, 2, 1).reshape(-1, side.words.shape[1])[:192].copy().view(np.int16).astype(int)
        for side in found[:2]
    ]
    products = narrow[0] @ narrow[1].T
    assert np.abs(products).max() < 2**31
    norms = found.queries.norms[:, None].astype(float) + found.sites.norms[:192]
    bounds = norms - 2 * products * found.queries.steps[:, None] * found.sites.steps[:192]
    squares = cdist(queries, points[order], "sqeuclidean") * found.rdist_scale
    assert (bounds <= squares).all()
    assert (bounds >= squares - 1e-3 * norms).all()


@pytest.mark.parametrize("density", [{"k": 9}, {"dc": 7.0}])
def test_ties_in_many_columns_pass_the_int16_screen(density):
    points = np.random.default_rng(0).integers(0, 2, (600, 121)).astype(float)
    points[0] = 1e9
    result = cluster(points, density=density, compute={"block_rows": 200})
    found = oracle.brute_force(points, **density)
    assert_arrays(result, {"rho": found.rho, "parent": found.parent, "delta": found.delta})


@pytest.mark.parametrize(
    ("scale", "scaled"),
    [
        ("minmax", (CLOUD - CLOUD.min(axis=0)) / np.ptp(CLOUD, axis=0)),
        ("symmetric", 2 * (CLOUD - CLOUD.min(axis=0)) / np.ptp(CLOUD, axis=0) - 1),
        ("standard", (CLOUD - CLOUD.mean(axis=0)) / CLOUD.std(axis=0)),
    ],
)
def test_scales(scale, scaled):
    with_constant = np.column_stack([CLOUD, np.full(400, 0.1)])
    assert_allclose(cluster(with_constant, scale=scale).delta, cluster(scaled).delta, rtol=1e-9)


def test_mahalanobis_drops_null_directions_but_not_small_units():
    dependent = np.column_stack([CLOUD * [1, 1e-9, 1e6, 1], CLOUD[:, 0] + CLOUD[:, 3], np.ones(400)])
    assert_allclose(
        cluster(dependent, metric="mahalanobis").delta, cluster(CLOUD, metric="mahalanobis").delta, rtol=1e-6
    )


def test_cosine_ignores_length_and_reports_a_zero_row():
    directions = np.repeat(np.eye(4)[:3], 100, axis=0) + 0.05 * RANDOM.standard_normal((300, 4))
    points = np.vstack([directions * 10 ** RANDOM.uniform(-1, 2, (300, 1)), np.zeros(4)])
    with pytest.raises(InputError, match=r"Row 300 .* all zeros"):
        cluster(points, metric="cosine")
    labels = cluster(points, metric="cosine", input={"invalid": "skip"}).labels
    assert labels[300] == -1
    assert same_partition(labels[:300], blob_truth())


def test_haversine_at_the_date_line_and_the_poles():
    points = [[0, 179.9], [0, -179.9], [90, 0], [90, 77], [89.9, 180], [89.9, -180], [0, 0]]
    result = cluster(
        points, metric="haversine", density={"dc": 30}, centers={"rule": "gamma", "n_clusters": 3}
    )
    assert_array_equal(result.rho, [1, 1, 3, 3, 3, 3, 0])
    assert_allclose(result.delta[[1, 3, 4, 5]], np.radians([0.2, 0, 0.1, 0]) * 6371.0088)
    with pytest.raises(InputError, match=r"latitude 120.*swapped"):
        cluster([[120.0, 30.0], [10.0, 20.0]], metric="haversine")


def test_a_cluster_across_the_edge_of_a_box_is_one():
    points = np.vstack([blobs()[:100] * 0.5, blobs()[:100] * 0.5 + 5])
    points[:50] %= 10
    assert same_partition(cluster(points, period=[10, 10]).labels, np.repeat([0, 1], 100))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"density": {"dc": {"percent": 3}}},
        {"scale": "standard"},
        {"density": {"kernel": "gaussian", "dc": 1}},
    ],
)
def test_whole_weights_are_repeated_rows(settings):
    points, weight = blobs(), np.random.default_rng(1).integers(1, 5, 300)
    weighted = cluster(points, weight=weight, **settings, compute={"block_rows": 50})
    repeated = cluster(points.repeat(weight, axis=0), **settings)
    assert_array_equal(weighted.labels.repeat(weight), repeated.labels)
    assert_allclose(weighted.rho.repeat(weight), repeated.rho, rtol=1e-12)


def test_fractional_weights_sum_the_same_in_any_blocks():
    points, weight = blobs(), RANDOM.lognormal(0, 2, 300)
    result = cluster(points, weight=weight, density={"dc": 1}, compute={"block_rows": 20})
    assert_allclose(result.rho, oracle.brute_force(points, dc=1, weight=weight).rho, atol=1e-9)
    assert_identical(result, cluster(points, weight=weight, density={"dc": 1}))


@pytest.mark.parametrize("rows", [10, None])
def test_weightless_rows_take_no_part(rows):
    points, weight = blobs(), (np.arange(300) % 3 > 0) & (np.arange(300) < 280)
    result, without = (
        cluster(points, weight=weight * 1.0, compute={"block_rows": rows}),
        cluster(points[weight]),
    )
    assert_array_equal(result.rho[weight], without.rho)
    assert_array_equal(result.labels[weight], without.labels)
    nearest = np.flatnonzero(weight)[cdist(points[~weight], points[weight]).argmin(axis=1)]
    assert_array_equal(result.parent[~weight], nearest)
    assert_array_equal(result.labels[~weight], result.labels[nearest])
    assert not result.rho[~weight].any()


@pytest.mark.parametrize(
    ("weight", "message"),
    [([1, -1, 1], "Row 1 .* negative"), ([0, 0, 0], "Every weight"), ([1, 1, np.nan], "Row 2 .* weight nan")],
)
def test_bad_weights(weight, message):
    with pytest.raises(InputError, match=message):
        cluster(blobs()[:3], weight=np.array(weight, float))
