"""Clusters keep their numbers from run to run."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from samples import assert_arrays

import dpc_dask
from dpc_dask import InputError

PLACES = {"a": (0, 0), "b": (30, 0), "c": (0, 30), "d": (30, 30), "e": (60, 60)}


def night(names, seed=0, each=150):
    """(points, the name of each one's blob). Blob d is the largest and densest."""
    random = np.random.default_rng(seed)
    name = random.permutation(np.concatenate([[one] * each * (5 if one == "d" else 1) for one in names]))
    spread = np.where(name == "d", 0.2, 1)[:, None]
    return np.array([PLACES[one] for one in name]) + random.standard_normal((len(name), 2)) * spread, name


def follow(path, points, count, previous=None, **sections):
    if points is not None:
        np.save(path / "points.npy", points)
    output = {"path": path / "result.zarr", "previous": previous or path / "result.zarr"}
    job = {"input": {"path": path / "points.npy"}, "output": output, "centers": {"n_clusters": count}}
    return dpc_dask.run(job | sections)


def numbers(result, name):
    labels = np.asarray(result.labels)
    return {str(one): int(np.bincount(labels[name == one]).argmax()) for one in np.unique(name)}


def events(result):
    return set(
        zip(*(result.lineage[name].tolist() for name in ("cluster", "previous", "event")), strict=True)
    )


@pytest.mark.parametrize("sections", [{}, {"scale": "standard", "compute": {"block_rows": 200}}])
def test_numbers_last_and_are_never_used_again(tmp_path, sections):
    points, name = night("abc")
    first = follow(tmp_path, points, 3, **sections)
    old = numbers(first, name)
    assert events(first) == {(number, -1, "new") for number in range(3)}

    points, name = night("abcd", seed=1)
    second = follow(tmp_path, points, 4, **sections)
    assert numbers(second, name) == old | {"d": 3}
    assert events(second) == {(number, number, "kept") for number in range(3)} | {(3, -1, "new")}
    labels = np.asarray(second.labels)
    assert second.cluster[0] == 3
    assert_array_equal(labels[second.centers], second.cluster)
    assert_array_equal(np.bincount(labels)[second.cluster], second.size)
    assert_array_equal(dpc_dask.predict(second, points).labels, labels)
    expected = events(second)
    assert events(follow(tmp_path, None, 4, **sections, assign={"halo": False})) == expected

    points, name = night("abc", seed=2, each=600)
    assert (-1, 3, "vanished") in events(follow(tmp_path, points, 3, **sections))
    points, name = night("abe", seed=3)
    assert numbers(follow(tmp_path, points, 3, **sections), name) == {"a": old["a"], "b": old["b"], "e": 4}


def test_new_centres_merge_and_split(tmp_path):
    points, name = night("abc")
    old = numbers(follow(tmp_path, points, 3), name)
    merged = follow(tmp_path, None, 2)
    [(heir, lost, _)] = [line for line in events(merged) if line[2] == "merged"]
    now = {one: heir if number == lost else number for one, number in old.items()}
    assert numbers(merged, name) == now
    assert set(merged.recluster({"n_clusters": 3}).cluster) == {*now.values(), 3}
    assert (3, heir, "split") in events(follow(tmp_path, None, 3))


def test_a_dense_newcomer_in_the_outskirts_takes_no_old_number(tmp_path):
    noise = np.random.default_rng(5).uniform(-10, 40, (60, 2))
    points, name = night("ab", each=400)
    old = numbers(follow(tmp_path, np.concatenate([noise, points]), 2), np.append(["-"] * 60, name))
    points, name = night("abd", seed=1, each=400)
    result = follow(tmp_path, np.concatenate([noise, points]), 3)
    assert (
        numbers(result, np.append(["-"] * 60, name)).items() >= {"a": old["a"], "b": old["b"], "d": 2}.items()
    )


def test_a_separate_previous_is_followed_when_it_changes(tmp_path):
    (points, name), last = night("abc"), tmp_path / "last.zarr"
    with pytest.raises(InputError, match="absent only if it equals"):
        follow(tmp_path, points, 3, last)
    for seed in 1, 4:
        old_points, old_name = night("abcd", seed)
        old = numbers(
            dpc_dask.cluster(old_points, centers={"n_clusters": 4}, output={"path": last}), old_name
        )
        job = {
            "input": {"path": tmp_path / "points.npy"},
            "output": {"path": tmp_path / "new", "previous": last},
        }
        assert numbers(dpc_dask.run(job | {"centers": {"n_clusters": 3}}), name).items() < old.items()
    with pytest.raises(InputError, match="made from the columns 0, 1, but"):
        follow(tmp_path, points[:, :1], 3, last)


def test_new_centres_link_the_arrays_that_stay(tmp_path):
    def files(name):
        return {path.stat().st_ino for path in (tmp_path / "result.zarr" / name / "c").iterdir()}

    points = np.repeat(night("abc")[0], 2, axis=0)
    follow(tmp_path, points, 3)
    before = {name: files(name) for name in ("rho", "delta", "parent", "labels")}
    result = follow(tmp_path, None, 2)
    assert [name for name in before if files(name) == before[name]] == ["rho", "delta", "parent"]
    fresh = dpc_dask.cluster(points, centers={"n_clusters": 2})
    assert_arrays(result, {name: getattr(fresh, name) for name in ("rho", "delta", "parent", "halo", "size")})
