"""What worker processes cost and gain, and what many blocks cost the driver and the scheduler.

python -m benchmarks.cluster --rows 30000000 --blocks 10000
"""

import argparse
import itertools
import resource
import shutil
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from distributed import Client

import dpc_dask
from benchmarks.harness import THIRTY_GAMMAS, WORKLOADS, best_seconds, measure_run, mixture, write_mixture
from benchmarks.servers import Servers

ROWS_IN_A_SMALL_BLOCK = 1024
MOST_ROWS_IN_MEMORY = 10**7


def method(rows: int) -> dict[str, Any]:
    return {"density": WORKLOADS["W2"].density(rows), "centers": THIRTY_GAMMAS, "assign": {"halo": False}}


def compare_schedulers(folder: Path, rows: int, repeats: int) -> None:
    def seconds(rows: int, scheduler: str, workers: int) -> float:
        points, compute = write_mixture(folder / f"{rows}.zarr", rows, 2), {"scheduler": scheduler}
        measured = measure_run(folder, points, **method(rows), compute=compute | {"workers": workers})
        shutil.rmtree(folder / "result.zarr")
        return measured.seconds

    seconds(100_000, "threads", 2)  # compiles
    ways = list(itertools.product(["threads", "processes"], [2, 1]))
    rounds = [[seconds(rows, *way) for way in ways] for _ in range(repeats)]
    times = dict(zip(ways, np.median(rounds, axis=0), strict=True))
    for way in "threads", "processes":
        one, two = times[way, 1], times[way, 2]
        print(f"{rows:,} rows on {way}: one {one:.1f} s, two {two:.1f} s, {one / two:.2f} x as fast")
    print(f"2 processes against 2 threads: {times['processes', 2] / times['threads', 2]:.2f} x the time")
    if rows <= MOST_ROWS_IN_MEMORY:
        run = partial(dpc_dask.cluster, mixture(rows, 2)[0], **method(rows))
        one, two = (best_seconds(partial(run, compute={"workers": count}), 2) for count in (1, 2))
        print(f"A warm cluster() on threads: one {one:.1f} s, two {two:.1f} s, {one / two:.2f} x as fast")
    with Servers(folder) as servers:
        config = {"input": {"path": folder / f"{rows}.zarr"}, **method(rows)}

        def seconds_on(workers: int) -> float:
            servers.add_worker()
            compute, times = {"scheduler": servers.address, "workers": workers}, []
            run = partial(dpc_dask.run, config | {"compute": compute, "output": {"path": folder / "warm"}})
            for _ in range(3):
                times.append(best_seconds(run, 1))
                shutil.rmtree(folder / "warm")
            return min(times)

        one, two = seconds_on(1), seconds_on(2)
    print(f"A warm run() on a running cluster: one {one:.1f} s, two {two:.1f} s, {one / two:.2f} x as fast")


def many_blocks(folder: Path, blocks: int) -> None:
    rows = blocks * ROWS_IN_A_SMALL_BLOCK
    paths = {
        "input": {"path": write_mixture(folder / f"{rows}.zarr", rows, 2)},
        "output": {"path": folder / "many"},
    }
    largest = [0]

    def watch(stage: str, done: int, total: int) -> None:
        largest[0] = max(largest[0], total)

    with Servers(folder) as servers:
        for _ in range(2):
            servers.add_worker()
        compute = {"scheduler": servers.address, "workers": 2, "block_rows": ROWS_IN_A_SMALL_BLOCK}
        started, cpu = time.perf_counter(), time.process_time()
        result = dpc_dask.run({**paths, **method(rows), "compute": compute}, progress=watch)
        seconds, cpu = time.perf_counter() - started, time.process_time() - cpu
        with Client(servers.address) as client:
            tasks = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)
        scheduler = psutil.Process(servers.scheduler.pid)
        scheduler_cpu, scheduler_bytes = sum(scheduler.cpu_times()[:2]), scheduler.memory_info().rss
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(f"{result.attrs['blocks']:,} blocks, 2 workers: {seconds:.0f} s")
    print(f"Tasks: {tasks:,}, {tasks / result.attrs['blocks']:.0f} a block; largest graph {largest[0]:,}")
    print(f"Driver: {cpu:.0f} CPU s, peak {peak / 1e6:.0f} MB (target: modest at 10,000 blocks)")
    print(f"Scheduler: {scheduler_cpu:.0f} CPU s, {scheduler_bytes / 1e6:.0f} MB at the end")
    print("Seconds:", {stage: round(value, 1) for stage, value in result.attrs["timings"].items()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=30_000_000, help="0 leaves this part out")
    parser.add_argument("--blocks", type=int, default=10_000, help="0 leaves this part out")
    parser.add_argument("--repeats", type=int, default=1, help="of each command; the median counts")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.rows:
            compare_schedulers(Path(folder), options.rows, options.repeats)
        if options.blocks:
            many_blocks(Path(folder), options.blocks)


if __name__ == "__main__":
    main()
