"""What small jobs cost, where start-up is all: python -m benchmarks.small"""

import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import dpc_dask
from benchmarks.harness import best_seconds, measure_run, mixture, write_mixture


def python_seconds(*arguments: str) -> float:
    return best_seconds(partial(subprocess.check_output, [sys.executable, *arguments]), 5)


def run_seconds(folder: Path) -> float:
    points = write_mixture(folder / "points.zarr", 300, 2)

    def afresh() -> float:
        shutil.rmtree(folder / "result.zarr", ignore_errors=True)
        return measure_run(folder, points).seconds

    return min(afresh() for _ in range(5))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        run, imports = run_seconds(Path(scratch)), python_seconds("-c", "import dask.array, zarr, numba")
    print(f"A run on 300 rows: {run:.2f} s, {run / imports:.2f} x importing dask.array, zarr and numba")
    print(f"--help: {python_seconds('-m', 'dpc_dask', '--help'):.3f} s")
    print(
        f"cluster() on 1,000 rows: {best_seconds(partial(dpc_dask.cluster, mixture(1000, 2)[0]), 10):.4f} s"
    )
