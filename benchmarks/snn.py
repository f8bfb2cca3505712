"""Speed and memory of the shared-neighbour methods.

python -m benchmarks.snn speed    SNN at K = 16 against the KNN workload, in memory
python -m benchmarks.snn scale    SNN and adaptive SNN from Zarr to Zarr in 2GB, at --rows and a tenth of it

At 30,000,000 rows, the adaptive run needs about 30 GB of disk under --folder.
"""

import argparse
import shutil
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.harness import THIRTY_GAMMAS, WORKLOADS, best_seconds, measure_run, mixture, write_mixture
from dpc_dask import cluster, open_result

METHODS = {"SNN": {"kernel": "snn", "k": 16}, "adaptive": {"kernel": "snn", "k": "adaptive"}}


def speed(rows: int) -> None:
    points = mixture(rows, 2)[0]

    def seconds(density: dict[str, Any]) -> float:
        return best_seconds(lambda: cluster(points, density=density, centers=THIRTY_GAMMAS))

    knn, snn = seconds(WORKLOADS["KNN"].density()), seconds(METHODS["SNN"])
    print(f"{rows:,} x 2: KNN {knn:.2f} s, SNN {snn:.2f} s, adaptive {seconds(METHODS['adaptive']):.2f} s")
    print(f"  SNN / KNN {snn / knn:.2f} (target: at most 3)")


def scale(rows: int, folder: Path) -> None:
    for name, density in METHODS.items():
        cluster(mixture(50_000, 2)[0], density=density, centers=THIRTY_GAMMAS)  # compiles
        costs = []
        for count in rows // 10, rows:
            points = write_mixture(folder / f"{count}.zarr", count, 2)
            run = measure_run(
                folder, points, density=density, centers=THIRTY_GAMMAS, compute={"memory": "2GB"}
            )
            size = open_result(folder / "result.zarr").attrs["k"]
            shutil.rmtree(folder / "result.zarr")
            costs.append(run.seconds / count)
            print(f"{name}, {count:,} x 2, K = {size}: {run.seconds:.1f} s")
            print(f"  peak {run.peak_bytes / 1e9:.2f} GB (target: at most 2)", flush=True)
        print(f"  cost of a row {costs[1] / costs[0]:.2f} x that at a tenth (target: at most 1.5)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["speed", "scale"])
    parser.add_argument("--rows", type=int)
    parser.add_argument("--folder", help="where the scratch folder goes")
    options = parser.parse_args()
    if options.what == "speed":
        speed(options.rows or WORKLOADS["KNN"].rows)
    else:
        with tempfile.TemporaryDirectory(dir=options.folder) as folder:
            scale(options.rows or 30_000_000, Path(folder))


if __name__ == "__main__":
    main()
