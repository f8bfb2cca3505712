"""The report's size, memory and share of a run's time, and what an estimator costs over `cluster`.

python -m benchmarks.report --rows 100000000
"""

import argparse
import functools
import tempfile
from pathlib import Path

from dask.utils import parse_bytes

import dpc_dask
from benchmarks.harness import WORKLOADS, best_seconds, measure_command, measure_run, mixture, write_mixture


def measure_report(folder: Path, rows: int, memory: str) -> None:
    points = write_mixture(folder / f"mixture-{rows}.zarr", rows, 2)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        work, page = Path(scratch), Path(scratch, "report.html")
        settings = {"density": WORKLOADS["W2"].density(rows), "compute": {"memory": memory}}
        # A small run first, so that neither figure includes compilation.
        measure_run(work, write_mixture(work / "small.zarr", 100_000, 2), "warm", density={"dc": 3})
        measure_command(["report", work / "warm.zarr", "-o", page])
        run = measure_run(work, points, **settings)
        report = measure_command(["report", work / "result.zarr", "-o", page])
        print(f"dpc-dask report on {rows:,} rows, start-up included")
        print(f"  size    {page.stat().st_size / 1e6:7.1f} MB   target: under 10 MB")
    print(f"  memory  {report.peak_bytes / 1e6:7.0f} MB   target: within {parse_bytes(memory) / 1e6:.0f} MB")
    print(
        f"  time    {report.seconds / run.seconds:7.0%}      target: at most 20% of the run at 100M rows "
        f"({report.seconds:.1f} s of {run.seconds:.1f} s)"
    )


def measure_estimators(rows: int) -> None:
    points = mixture(rows, 2)[0]
    pairs = (dpc_dask.DensityPeaks(), None), (dpc_dask.SparseAffinityPropagation(), {})
    for estimator, affinity in pairs:
        calls = functools.partial(dpc_dask.cluster, affinity=affinity), estimator.fit_predict
        # In turns, so that a change in the machine's load meets both alike.
        rounds = [[best_seconds(functools.partial(call, points), 1) for call in calls] for _ in range(5)]
        plain, wrapped = map(min, zip(*rounds, strict=True))
        print(
            f"{estimator} on {rows:,} rows: {wrapped / plain - 1:+.1%} over cluster() "
            f"({wrapped:.3f} s, {plain:.3f} s)   target: at most +10%"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000_000)
    parser.add_argument("--estimator-rows", type=int, default=100_000)
    parser.add_argument("--memory", default="2GB")
    parser.add_argument("--folder", type=Path, help="keeps the generated input for later runs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        measure_report((options.folder or Path(temporary)).absolute(), options.rows, options.memory)
    measure_estimators(options.estimator_rows)
