"""What the benchmarks share: the workloads' points, timing, and the peak memory of a command."""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import psutil

BATCH_ROWS = 1_000_000


@dataclass(frozen=True)
class Workload:
    rows: int
    columns: int
    dc: float | None = None  # at `rows` rows
    k: int | None = None

    def density(self, rows: int | None = None) -> dict[str, Any]:
        """The config's section. At another size, dc changes so that the neighbour count stays."""
        if self.dc is None:
            return {"k": self.k}
        return {"dc": self.dc * (self.rows / (rows or self.rows)) ** (1 / self.columns)}


WORKLOADS = {
    "W2": Workload(1_000_000, 2, dc=1.05),
    "W3": Workload(1_000_000, 3, dc=2.85),
    "W8": Workload(200_000, 8, dc=13.0),
    "WIDE": Workload(200_000, 2, dc=50.0),
    "KNN": Workload(1_000_000, 2, k=16),
}
THIRTY_GAMMAS = {"rule": "gamma", "n_clusters": 30}


def mixture_batches(rows: int, columns: int, seed: int = 1) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """(points, truth): 30 Gaussians of unequal width and share in a box of 1000, and 5% noise (truth -1)."""
    random = np.random.default_rng(seed)
    middles = random.uniform(80, 920, (30, columns))
    widths = np.exp(random.uniform(np.log(6), np.log(30), 30))
    shares = random.lognormal(0, 0.7, 30)
    for done in range(0, rows, BATCH_ROWS):
        count = min(rows - done, BATCH_ROWS)
        truth = random.choice(30, count, p=shares / shares.sum())
        points = middles[truth] + random.standard_normal((count, columns)) * widths[truth][:, None]
        scattered = np.flatnonzero(random.random(count) < 0.05)
        points[scattered], truth[scattered] = random.uniform(0, 1000, (len(scattered), columns)), -1
        yield points, truth


def mixture(rows: int, columns: int, seed: int = 1) -> tuple[np.ndarray, np.ndarray]:
    batches = list(mixture_batches(rows, columns, seed))
    return np.concatenate([points for points, _ in batches]), np.concatenate([truth for _, truth in batches])


def write_mixture(path: Path, rows: int, columns: int, seed: int = 1) -> Path:
    """The mixture as a Zarr array with the library's default compression, unless it is already there."""
    import zarr

    if not path.exists():
        array = zarr.create_array(
            path, shape=(rows, columns), chunks=(min(rows, 250_000), columns), dtype="f8"
        )
        for index, (points, _) in enumerate(mixture_batches(rows, columns, seed)):
            array[index * BATCH_ROWS : (index + 1) * BATCH_ROWS] = points
    return path


def best_seconds(work: Callable[[], Any], repeats: int = 3) -> float:
    """The shortest wall time. With more than one repeat, that of a warm call."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


@dataclass(frozen=True)
class Measured:
    seconds: float
    peak_bytes: int  # the resident memory of all its processes together, sampled every 50 ms
    output: str


def measure_command(arguments: Sequence[Any]) -> Measured:
    """Run `dpc-dask ARGUMENTS` in a new process."""
    with tempfile.TemporaryFile("w+") as output:
        started, peak = time.perf_counter(), 0
        command = [sys.executable, "-m", "dpc_dask", *map(str, arguments)]
        process = subprocess.Popen(command, stdout=output, stderr=subprocess.STDOUT)
        family, samples = [psutil.Process(process.pid)], 0
        with ThreadPoolExecutor(1) as pool:
            ended = pool.submit(lambda: (process.wait(), time.perf_counter()))
            while not wait([ended], 0.05).done:
                with contextlib.suppress(psutil.Error):
                    if samples % 10 == 0:  # listing children is slow
                        family = [family[0], *family[0].children(recursive=True)]
                    peak = max(peak, sum(member.memory_info().rss for member in family))
                samples += 1
        seconds = ended.result()[1] - started
        output.seek(0)
        if process.returncode:
            raise RuntimeError(output.read())
        return Measured(seconds, peak, output.read())


def measure_run(folder: Path, points: Path, name: str = "result", **sections: Any) -> Measured:
    """`dpc-dask run` from `points` to FOLDER/NAME.zarr. A result that is already there is reused."""
    config = {"input": {}, "output": {}, **sections}
    config["input"] = {"path": str(points), **config["input"]}
    config["output"] = {"path": str(folder / f"{name}.zarr"), **config["output"]}
    (folder / f"{name}.yaml").write_text(json.dumps(config))
    return measure_command(["run", folder / f"{name}.yaml"])
