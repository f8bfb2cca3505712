"""Kill the driver and workers at random moments, and look for a wrong, mixed or lost result.

Two jobs with different results take turns on one output. After every fault the output must be one of
the two, whole; and whenever the command succeeds, it must be that command's.

    python -m benchmarks.faults --kills 100
"""

import argparse
import json
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import zarr

import dpc_dask
from benchmarks.harness import THIRTY_GAMMAS, WORKLOADS, mixture
from benchmarks.servers import Servers
from dpc_dask.store.results import open_stored

ARRAYS = "rho", "delta", "parent", "labels", "halo", "centers", "size"
FAULTS = {"driver": 9, "publishing driver": 4, "cluster's driver": 2, "worker": 5}  # and how often


class Trial:
    def __init__(self, folder: Path, rows: int, seed: int) -> None:
        self.folder, self.random, self.output = folder, random.Random(seed), folder / "result.zarr"
        points, dc = mixture(rows, 2)[0], WORKLOADS["W2"].density(rows)["dc"]
        np.save(folder / "points.npy", points)
        self.jobs = [{"density": {"dc": dc * factor}, "centers": THIRTY_GAMMAS} for factor in (1.0, 1.2)]
        self.expected = [dpc_dask.cluster(points, **job) for job in self.jobs]
        self.block_rows, self.turn = rows // 12, 0
        self.seconds: dict[str, float] = {}  # that a whole run works, by scheduler
        self.counts: Counter[str] = Counter()

    def _holds(self, pattern: str) -> set[Path]:
        return set(self.folder.glob(f"result.zarr.work/dpc-dask-{pattern}"))

    def start(self, scheduler: str) -> Any:
        """Returns when the command is past its imports."""
        config = self.jobs[self.turn] | {
            "input": {"path": "points.npy"},
            "output": {"path": "result.zarr"},
            "compute": {"scheduler": scheduler, "workers": 2, "block_rows": self.block_rows},
        }
        (self.folder / "config.yaml").write_text(json.dumps(config))
        command, stale = [sys.executable, "-m", "dpc_dask", "run", "config.yaml"], self._holds("run-*")
        with (self.folder / "driver.log").open("w") as log:
            driver = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)
        while driver.poll() is None and self._holds("run-*") <= stale:
            time.sleep(0.005)
        return driver

    def finish(self, driver: Any) -> None:
        """Judge the output. Zarr reads it, not the package."""
        status = driver.wait()
        if status not in (0, -signal.SIGKILL):
            self.counts["failed"] += 1
            print((self.folder / "driver.log").read_text())
        if not (self.output / "zarr.json").exists():
            self.counts["lost"] += 1
            return
        group = zarr.open_group(self.output, mode="r")
        matches = [
            all(np.array_equal(group[name][:], getattr(expected, name)) for name in ARRAYS)
            for expected in self.expected
        ]
        self.counts["mixed"] += not any(matches) or bool(open_stored(str(self.output)).damage)
        self.counts["wrong"] += status == 0 and not matches[self.turn]
        self.counts["left over"] += status == 0 and (self.folder / "result.zarr.work").exists()
        if matches[self.turn]:
            self.counts["published results"] += 1
            self.turn = 1 - self.turn

    def work_for(self, driver: Any, scheduler: str, seconds: float) -> None:
        """Let the run go on. One that ends sooner tells how long a run now takes."""
        started = time.monotonic()
        while time.monotonic() < started + seconds:
            if driver.poll() is not None or not self._holds("run-*"):
                self.seconds[scheduler] = time.monotonic() - started
                return
            time.sleep(0.005)

    def undisturbed(self, scheduler: str) -> None:
        driver = self.start(scheduler)
        self.work_for(driver, scheduler, float("inf"))
        self.finish(driver)

    def strike(self, fault: str, servers: Servers, workers: list[Any]) -> None:
        scheduler = "threads" if fault in ("driver", "publishing driver") else str(servers.file)
        driver = self.start(scheduler)
        if fault == "publishing driver":  # the few milliseconds that chance alone would seldom hit
            while driver.poll() is None and not (self.folder / "result.zarr.work/dpc-dask-spare").exists():
                time.sleep(0.002)
            time.sleep(self.random.expovariate(100))
        else:
            self.work_for(driver, scheduler, self.random.uniform(0, self.seconds[scheduler]))
        if driver.poll() is None and self._holds("run-*"):
            self.counts[f"kills of the {fault}"] += 1
            self.counts["kills"] += 1
            if fault == "worker":
                workers.pop(self.random.randrange(len(workers))).kill()
                workers.append(servers.add_worker())
            else:
                driver.kill()
        self.finish(driver)


def run_trial(
    folder: Path, rows: int, kills: int, seed: int, faults: dict[str, int] = FAULTS
) -> Counter[str]:
    with Servers(folder) as servers:
        workers = [servers.add_worker() for _ in range(2)]
        trial = Trial(folder, rows, seed)
        trial.undisturbed("threads")
        trial.seconds[str(servers.file)] = 3 * trial.seconds["threads"]
        kinds = [fault for fault, share in faults.items() for _ in range(share)]
        trial.random.shuffle(kinds)
        while trial.counts["kills"] < kills and not trial.counts["failed"]:
            trial.strike(kinds[trial.counts["kills"] % len(kinds)], servers, workers)
        trial.undisturbed("threads")
    return trial.counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        counts = run_trial(Path(folder), options.rows, options.kills, options.seed)
    harms = {name: counts.pop(name, 0) for name in ("wrong", "mixed", "lost", "failed", "left over")}
    for name, count in sorted(counts.items()):
        print(f"{name}: {count}")
    for name, count in harms.items():
        print(f"{name}: {count} (target 0)")
    sys.exit(any(harms.values()))


if __name__ == "__main__":
    main()
