"""Prediction and reruns against a first run, and `plan` against the measured peaks.

python -m benchmarks.predict --rows 10000000
python -m benchmarks.predict --rows 10000000 --only plan --cases knn,cutoff --memory 1GB
"""

import argparse
import contextlib
import os
import shutil
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import dpc_dask
from benchmarks.harness import measure_run, mixture, write_mixture

# name: (columns, the share of --rows, the config's sections)
CASES: dict[str, tuple[int, float, dict[str, Any]]] = {
    "knn": (2, 1, {}),
    "cutoff": (3, 1, {"density": {"dc": {"neighbors": 100}}}),
    "processes": (2, 1, {"compute": {"scheduler": "processes"}}),
    "snn": (2, 0.25, {"density": {"kernel": "snn"}}),
    "16 columns": (16, 0.1, {}),
}


def timed(work: Callable[[], Any]) -> tuple[float, float]:
    """Wall and CPU seconds."""
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    return time.perf_counter() - wall, time.process_time() - cpu


def speed(folder: Path, rows: int, memory: str | None) -> None:
    def times(rows: int) -> dict[str, tuple[float, float]]:
        points, new = (write_mixture(folder / f"{rows}-{name}.zarr", rows, 2) for name in ("old", "new"))
        shift(new)
        result, compute = folder / f"{rows}-result.zarr", {"memory": memory}
        job = {"input": {"path": points}, "output": {"path": result}, "compute": compute}
        few = mixture(1000, 2)[0] + 0.1
        return {
            "first run": timed(lambda: dpc_dask.run(job)),
            "predict": timed(lambda: dpc_dask.predict(result, new, folder / "labels.zarr", compute=compute)),
            "predict 1,000 rows": timed(lambda: dpc_dask.predict(result, few)),
            "predict 1 row": timed(lambda: dpc_dask.predict(result, few[:1])),
            "new centres": timed(lambda: dpc_dask.run(job, ["centers.n_clusters=12"])),
            "Parquet table": timed(
                lambda: dpc_dask.run(job, ["centers.n_clusters=12", f"output.table={folder}/t.parquet"])
            ),
            "CSV table": timed(
                lambda: dpc_dask.run(job, ["centers.n_clusters=12", f"output.table={folder}/t.csv"])
            ),
            "new input with previous": timed(
                lambda: dpc_dask.run(job, [f"input.path={new}", f"output.previous={result}"])
            ),
        }

    times(70_000)  # loads the kernels
    found, targets = times(rows), {"predict": "at most 50%", "new centres": "at most 30%"}
    print(f"{rows:,} x 2, defaults: wall and CPU seconds, and each as a share of the first run's")
    for name, (wall, cpu) in found.items():
        shares = f"{wall / found['first run'][0]:5.0%} {cpu / found['first run'][1]:5.0%}"
        print(f"  {name:24} {wall:7.3f} {cpu:7.3f} {shares}  {targets.get(name, '')}")


def shift(path: Path) -> None:
    """The same clusters, but no point of the training data."""
    import zarr

    array = zarr.open_array(path)
    for start in range(0, array.shape[0], array.chunks[0]):
        array[start : start + array.chunks[0]] += 0.37


def disk_bytes(folder: Path) -> int:
    """Files with several links count once."""
    sizes = {}
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                status = os.stat(f"{parent}/{name}")
                sizes[status.st_ino] = status.st_blocks * 512
    return sum(sizes.values())


def peaks(folder: Path, points: Path, sections: dict[str, Any]) -> tuple[int, int]:
    """Of memory and disk, in a run into the empty `folder`."""
    sizes, finished = [0], threading.Event()

    def watch() -> None:
        while not finished.wait(0.05):
            sizes.append(disk_bytes(folder))

    folder.mkdir()
    threading.Thread(target=watch).start()
    try:
        memory = measure_run(folder, points, **sections).peak_bytes
    finally:
        finished.set()
    disk = max(*sizes, disk_bytes(folder))
    shutil.rmtree(folder)
    return memory, disk


def plans(folder: Path, rows: int, memory: str | None, cases: list[str]) -> None:
    print("plan / measured peak, in MB. Target: each ratio from 1 to 2")
    for name in cases:
        columns, share, sections = CASES[name]
        sections = sections | {"compute": {"memory": memory, **sections.get("compute", {})}}
        count = int(rows * share)
        points = write_mixture(folder / f"{count}x{columns}.zarr", count, columns)
        needs = dpc_dask.plan({"input": {"path": points}, "output": {"path": folder / "out"}, **sections})
        pairs = zip(
            ("memory", "disk"),
            (needs.memory_bytes, needs.disk_bytes),
            peaks(folder / "run", points, sections),
            strict=True,
        )
        figures = [
            f"{what} {plan / 1e6:6.0f} / {peak / 1e6:6.0f} = {plan / peak:.2f}" for what, plan, peak in pairs
        ]
        print(f"  {name:11} {count:>11,} rows, {needs.blocks:4} blocks: {', '.join(figures)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--memory", help="compute.memory")
    parser.add_argument("--only", choices=["speed", "plan"])
    parser.add_argument("--cases", default=",".join(CASES), help="of the plan; run twice if kernels compile")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.only != "plan":
            speed(Path(folder), options.rows, options.memory)
        if options.only != "speed":
            plans(Path(folder), options.rows, options.memory, options.cases.split(","))


if __name__ == "__main__":
    main()
