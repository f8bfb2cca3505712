"""Every method, metric, input shape and interface, ranked by its time against a W2 run of the same size.

python -m benchmarks.board [--rows 300 100000] [--only kernels shapes]
"""

import argparse
import shutil
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import dpc_dask
from benchmarks.harness import THIRTY_GAMMAS, WORKLOADS, best_seconds, measure_run, mixture
from dpc_dask.methods.assign import ASSIGN_RULES
from dpc_dask.methods.centers import CENTER_RULES
from dpc_dask.methods.dc import DC_RULES
from dpc_dask.methods.kernels import KERNELS

Cells = Iterator[tuple[str, Callable[[], Any]]]
MOST_WIDE_VALUES = 2 * 10**7
CENTER_SETTINGS = {"gamma": {"n_clusters": 30}, "threshold": {"min_delta": 40}, "rows": {"rows": [1, 2]}}


def cell(name: str, points: Any, **sections: Any) -> tuple[str, Callable[[], Any]]:
    return name, partial(dpc_dask.cluster, points, **sections)


def kernels(points: np.ndarray, folder: Path) -> Cells:
    yield from (cell(f"kernel {name}", points, density={"kernel": name}) for name in KERNELS)
    yield cell("kernel snn, adaptive", points, density={"kernel": "snn", "k": "adaptive"})
    yield cell("affinity", points, affinity={})
    yield cell("affinity, 100 exemplars", points, affinity={"n_clusters": 100})


def rules(points: np.ndarray, folder: Path) -> Cells:
    for name in CENTER_RULES:
        yield cell(f"centers {name}", points, centers={"rule": name, **CENTER_SETTINGS.get(name, {})})
    yield from (cell(f"assign {name}", points, assign={"rule": name}) for name in ASSIGN_RULES)
    numbers = {"percent": 0.1, "neighbors": 100, "diameter": 0.002, "mean": 0.005}
    for name in DC_RULES:
        dc = {name: numbers[name]} if name in numbers else name
        yield cell(f"dc {name}", points, density={"dc": dc}, truth=points[:, 0].astype(int) // 250)


def metrics(points: np.ndarray, folder: Path) -> Cells:
    yield from (cell(f"metric {name}", points, metric=name) for name in ("manhattan", "mahalanobis"))
    yield cell("metric cosine", mixture(len(points), 3)[0], metric="cosine")
    yield cell("metric haversine", points / 20, metric="haversine")
    yield cell("periodic", points, period=[1000, 1000])
    yield cell("scale standard", points, scale="standard")
    yield cell("weights", points, weight=np.random.default_rng(0).lognormal(size=len(points)))


def shapes(points: np.ndarray, folder: Path) -> Cells:
    random, rows = np.random.default_rng(0), len(points)
    along = random.random(rows) * 60
    inputs = {
        "heavy tails": random.standard_cauchy((rows, 2)),
        "sorted rows": points[np.argsort(points[:, 0])],
        "thin filament": np.column_stack([np.sin(along), np.cos(along), along / 9])
        + random.normal(0, 1e-4, (rows, 3)),
        "many copies": points[random.integers(0, rows // 20, rows)],
        "half in one pile": np.where(np.arange(rows)[:, None] % 2, points, points[0]),
        "rounded to a grid": np.rint(points * np.sqrt(rows) / 1000),
        "one giant cluster": random.standard_normal((rows, 2)),
        "10,000 tiny clusters": random.integers(0, 100, (rows, 2)) + random.normal(0, 0.02, (rows, 2)),
    }
    yield from (cell(name, shape) for name, shape in inputs.items())


def columns(points: np.ndarray, folder: Path) -> Cells:
    for count in 1, 3, 8, 32, 128:
        if len(points) * count <= MOST_WIDE_VALUES or count <= 3:
            yield cell(f"{count} columns", mixture(len(points), count)[0])


def interfaces(points: np.ndarray, folder: Path) -> Cells:
    import dask.array
    import h5py
    import pandas as pd
    import zarr

    frame = pd.DataFrame(points, columns=["x", "y"])
    zarr.create_array(folder / "in.zarr", data=points, overwrite=True)
    np.save(folder / "in.npy", points)
    frame.to_parquet(folder / "in.parquet")
    frame.to_csv(folder / "in.csv", index=False)
    with h5py.File(folder / "in.h5", "w") as file:
        file["points"] = points

    def afresh(work: Callable[[], Any]) -> None:
        shutil.rmtree(folder / "result.zarr", ignore_errors=True)
        work()

    for suffix in "zarr", "npy", "parquet", "csv", "h5":
        config = {"input": {"path": folder / f"in.{suffix}"}, "output": {"path": folder / "result.zarr"}}
        yield f"run() from {suffix}", partial(afresh, partial(dpc_dask.run, config))
    for scheduler in "threads", "processes":
        command = partial(measure_run, folder, folder / "in.zarr", compute={"scheduler": scheduler})
        yield f"command on {scheduler}", partial(afresh, command)
    yield cell("data frame", frame)
    yield cell("Dask array", dask.array.from_array(points, chunks=(250_000, 2)))
    yield "estimator", partial(dpc_dask.DensityPeaks().fit, points)
    result = dpc_dask.cluster(points)
    yield "predict", partial(result.predict, points + 0.01)
    yield "new centres", partial(result.recluster, centers={"n_clusters": 9})
    yield "report", partial(result.report, folder / "report.html")


GROUPS = {group.__name__: group for group in (kernels, rules, metrics, shapes, columns, interfaces)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="+", default=[300, 100_000, 10_000_000])
    parser.add_argument("--only", choices=GROUPS, nargs="+", default=list(GROUPS))
    parser.add_argument("--repeats", type=int, default=2, help="the first may compile")
    arguments = parser.parse_args()
    for rows in arguments.rows:
        points = mixture(rows, 2)[0]
        settings = {
            "density": WORKLOADS["W2"].density(rows),
            "centers": THIRTY_GAMMAS,
            "assign": {"halo": False},
        }
        unit = best_seconds(cell("W2", points, **settings)[1])
        with tempfile.TemporaryDirectory() as folder:
            cells = (found for group in arguments.only for found in GROUPS[group](points, Path(folder)))
            times = {name: best_seconds(work, arguments.repeats) for name, work in cells}
        print(f"\n| {rows:,} rows | seconds | times W2 ({unit:.3f} s) |", "|---|---|---|", sep="\n")
        for name in sorted(times, key=times.__getitem__, reverse=True):
            print(f"| {name} | {times[name]:.3f} | {times[name] / unit:.1f} |", flush=True)


if __name__ == "__main__":
    main()
