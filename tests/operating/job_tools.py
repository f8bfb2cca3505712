"""A small stored job, and ways to run and disturb it."""

import contextlib
import copy
import json
import sys
import time
from pathlib import Path

import numpy as np
from samples import POINT_ARRAYS, assert_arrays, blobs

import dpc_dask

METHOD = {"density": {"dc": 1.0}, "centers": {"rule": "gamma", "n_clusters": 3}}
TWO_CLUSTERS = {"rule": "gamma", "n_clusters": 2}
COMMAND = [sys.executable, "-m", "dpc_dask"]


class Cut(Exception):
    pass


class Job:
    def __init__(self, folder, points=None, **sections):
        self.folder, self.points = Path(folder), blobs(200) if points is None else points
        self.input, self.output = self.folder / "points.npy", self.folder / "result.zarr"
        self.records = self.folder / "result.zarr.work" / "dpc-dask-records"
        np.save(self.input, self.points)
        self.settings = {
            "input": {"path": str(self.input)},
            "output": {"path": str(self.output)},
            "compute": {"block_rows": 200, "scheduler": "threads"},
            **METHOD,
            **sections,
        }

    def config(self, **sections):
        return copy.deepcopy(self.settings | sections)

    def run(self, progress=None, **sections):
        return dpc_dask.run(self.config(**sections), progress=progress)

    def command(self, **sections):
        path = self.folder / "config.yaml"
        path.write_text(json.dumps(self.config(**sections)))
        return [*COMMAND, "run", str(path)]

    def cut_off(self, stage, **sections):
        """Run until half of the first tasks of `stage` are done."""

        def progress(title, done, total):
            if title == stage and 2 * done >= total:
                raise Cut

        with contextlib.suppress(Cut):
            self.run(progress, **sections)
            raise AssertionError(f"no stage {stage}")

    def check(self, result, **sections):
        """The result equals that of an undisturbed run in memory."""
        expected = dpc_dask.cluster(self.points, compute={"scheduler": "threads"}, **METHOD | sections)
        assert_arrays(result, {name: getattr(expected, name) for name in (*POINT_ARRAYS, "centers", "size")})


def once_at(stage, action):
    """A progress hook that acts when `stage` first reports."""
    pending = [action]

    def progress(title, done, total):
        if title == stage and pending:
            pending.pop()()

    return progress


def flip_bit(path):
    data = bytearray(path.read_bytes())
    data[min(len(data) // 2, 20)] ^= 1
    path.write_bytes(data)


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
