"""Reading a config, and what a mistake in one is told."""

import numpy as np
import pytest

from dpc_dask import InputError
from dpc_dask.config import load_config

PATHS = "input:\n  path: points.zarr\noutput:\n  path: out/result.zarr\n"


def load(folder, text, changes=(), encoding="utf-8"):
    (folder / "config.yaml").write_bytes(text.encode(encoding))
    return load_config(folder / "config.yaml", changes)


def test_paths_start_at_the_config_and_take_variables(tmp_path, monkeypatch):
    monkeypatch.setenv("NIGHT", "monday")
    config = load(
        tmp_path, PATHS + "compute: {work_dir: '${NIGHT}/$NIGHT$$', scheduler: 'tcp://127.0.0.1:1'}"
    )
    assert config.input.path == str(tmp_path / "points.zarr")
    assert config.compute.work_dir == str(tmp_path / "monday" / "monday$")
    assert config.compute.scheduler == "tcp://127.0.0.1:1"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yaml_as_people_write_it(tmp_path, encoding):
    text = (
        PATHS
        + "metric: Manhattan\ndensity:\n  dc: 1e-3\naffinity:\n"
        + "compute:\n  block_rows: 1e6\n  memory: 1.5 gb\n"
    )
    config = load(tmp_path, text.replace("\n", "\r\n") + "assign: {halo: no}", encoding=encoding)
    assert (config.metric, config.density.dc, config.assign.halo) == ("manhattan", 0.001, False)
    assert (config.compute.block_rows, config.compute.memory) == (10**6, 1_500_000_000)
    assert config.affinity is not None


@pytest.mark.parametrize(
    ("settings", "kernel", "rule"),
    [
        ({}, "knn", "saddle"),
        ({"density": {"dc": np.float32(2)}, "centers": {"n_clusters": np.int64(3)}}, "cutoff", "saddle"),
        ({"centers": {"rows": np.array([4, 5])}}, "knn", "rows"),
        ({"centers": {"min_delta": 2}}, "knn", "threshold"),
    ],
)
def test_settings_imply_their_method(settings, kernel, rule):
    config = load_config(settings)
    assert (config.density.kernel, config.centers.rule) == (kernel, rule)


def test_a_quoted_number_is_no_rule_for_dc(tmp_path):
    assert load(tmp_path, PATHS + "density: {dc: '0.15'}").density.dc == 0.15


def test_set_changes_adds_and_removes(tmp_path):
    changes = ["density.dc={percent: 2}", "centers.n_clusters=", "output.path=2027", "affinity.links=all"]
    config = load(tmp_path, PATHS + "centers: {n_clusters: 4}", changes)
    assert (config.density.dc, config.centers.n_clusters, config.affinity.links) == (
        {"percent": 2},
        None,
        "all",
    )
    assert config.output.path == str(tmp_path / "2027")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("centers:\n  n_cluster: 3", "line 6: centers.n_cluster is not a setting. Did you mean n_clusters?"),
        ("centres: {}", "line 5: centres is not a setting. Did you mean centers?"),
        ("dc: 2", "Did you mean density.dc?"),
        ("density: 3", "density should be a section"),
        ("density: {dc: -1}", "density.dc should be greater than 0"),
        ("density: {dc: .nan}", "density.dc should be a finite number"),
        ("density: {dc: '1,5'}", "density.dc"),
        ("density: {dc: {percent: 200}}", "at most 100"),
        ("density: {dc: percent}", "needs a number"),
        ("density: {k: true}", "density.k should be a number"),
        ("density: {k: 2.5}", "density.k"),
        ("density: {k: 5, dc: 1}", "density.k does not apply"),
        ("density: {kernel: gausian}", "Did you mean gaussian?"),
        ("centers: {rule: gamma}", "needs centers.n_clusters"),
        ("centers: {rule: gamma, n_clusters: 2, prominence: 1}", "centers.prominence does not apply"),
        ("metric: haversine\nscale: minmax", "scale does not apply"),
        ("compute: {memory: 4}", "with its unit"),
        ("compute: {memory: lots}", "compute.memory"),
        ("compute: {work_dir: $NOT_SET_ANYWHERE}", "NOT_SET_ANYWHERE, which is not set"),
        ('compute: {work_dir: "C:\\new"}', "use single quotes"),
        ("scale: none\nscale: minmax", "line 6 is not valid YAML"),
        ("density:\n\tk: 5", "line 6 is not valid YAML"),
        pytest.param("#" * 1_000_000, "limit of 1 MB", id="too large"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises(InputError) as raised:
        load(tmp_path, PATHS + text)
    assert message in str(raised.value)


def test_nested_aliases_are_refused_at_once(tmp_path):
    levels = [f"  - &a{level} [{', '.join([f'*a{level - 1}'] * 9)}]" for level in range(1, 12)]
    with pytest.raises(InputError, match="period"):
        load(tmp_path, PATHS + "period:\n  - &a0 [1]\n" + "\n".join(levels))
