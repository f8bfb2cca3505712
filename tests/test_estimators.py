import gc
import os
import pickle
import subprocess
import sys

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import blob_truth, blobs, same_partition
from scipy.spatial.distance import cdist
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from dpc_dask import DensityPeaks, InputError, SparseAffinityPropagation, cluster

both = pytest.mark.parametrize("estimator", [DensityPeaks, SparseAffinityPropagation])

CHECKS = """
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator
from dpc_dask import DensityPeaks, SparseAffinityPropagation

for estimator in DensityPeaks(), SparseAffinityPropagation():
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)
    for check in check_estimator(estimator, on_fail=None):
        print(check["status"], estimator, check["check_name"], repr(check["exception"]))
"""


def test_every_check_of_scikit_learn_runs_and_passes():
    # The array API check is skipped unless this variable was set before SciPy was imported.
    environment = os.environ | {"SCIPY_ARRAY_API": "1"}
    done = subprocess.run([sys.executable, "-c", CHECKS], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    lines = done.stdout.splitlines()
    assert len(lines) > 80
    assert [line for line in lines if not line.startswith("passed")] == []


def test_density_peaks_equals_cluster():
    points, weight = blobs(), np.arange(300) % 4
    fitted = DensityPeaks(4, dc=1.5, center_rule="gamma").fit(points, sample_weight=weight)
    result = cluster(points, weight=weight, density={"dc": 1.5}, centers={"rule": "gamma", "n_clusters": 4})
    for name in "labels", "rho", "delta", "halo":
        assert_array_equal(getattr(fitted, f"{name}_"), getattr(result, name))
    assert_array_equal(fitted.cluster_centers_indices_, result.centers)
    assert_array_equal(fitted.cluster_centers_, points[result.centers])


def test_affinity_propagation_labels_by_the_nearest_exemplar():
    fitted, new = SparseAffinityPropagation(7).fit(blobs()), blobs(seed=1)
    assert fitted.cluster_centers_.shape == (7, 2)
    assert_array_equal(fitted.labels_, cdist(blobs(), fitted.cluster_centers_).argmin(axis=1))
    assert_array_equal(fitted.predict(new), cdist(new, fitted.cluster_centers_).argmin(axis=1))


@both
def test_in_a_pipeline_with_a_frame_whose_names_suggest_other_roles(estimator):
    frame = pd.DataFrame(blobs(), columns=["weight", "index"])
    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), estimator())
    assert same_partition(pipeline.fit_predict(frame), blob_truth())
    assert_array_equal(pipeline.predict(frame), pipeline[-1].labels_)


@both
@pytest.mark.parametrize("kind", ["array", "frame"])
def test_dask_input_stays_lazy_and_its_pickle_outlives_the_scratch_folder(estimator, kind, tmp_path):
    points = da.from_array(blobs(), chunks=(70, 2))
    if kind == "frame":
        points = dd.from_dask_array(points, columns=["weight", "y"])
    fitted, expected = estimator(compute={"work_dir": tmp_path}).fit(points), estimator().fit(blobs())
    assert isinstance(fitted.labels_, da.Array)
    assert_allclose(fitted.cluster_centers_, expected.cluster_centers_)
    frozen = pickle.dumps(fitted)
    del fitted
    gc.collect()
    assert list(tmp_path.iterdir()) == []
    thawed = pickle.loads(frozen)
    assert_array_equal(thawed.labels_, expected.labels_)
    assert_array_equal(thawed.predict(points), expected.labels_)


def test_precomputed_distances_have_no_coordinates():
    fitted = DensityPeaks().fit(blobs()).set_params(metric="precomputed").fit(cdist(blobs(), blobs()))
    assert same_partition(fitted.labels_, blob_truth())
    assert not hasattr(fitted, "cluster_centers_")


def test_a_parameter_that_would_be_ignored_is_an_error():
    with pytest.raises(InputError, match="prominence does not apply"):
        DensityPeaks(3, prominence=2).fit(blobs())
