"""Every method, metric, input shape and reader, through every interface, ranked by its gap.

python -m benchmarks.board [--rows 300 100000] [--only kernels shapes] [--through function] [--peer COMMAND]

A cell is a whole run. Its gap is its time over that of a W2 run of the same size through the same
interface. Where a peer computes the same rho and delta, the gap to that is shown too: SciPy, or COMMAND
(see `benchmarks.peers`). The real places are read from the folder DPC_DASK_DATA, if it is set.
"""

import argparse
import contextlib
import itertools
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import zarr
from dask.system import CPU_COUNT

import dpc_dask
from benchmarks.baseline import scipy_density_peaks
from benchmarks.harness import THIRTY_GAMMAS, WORKLOADS, best_seconds, measure_command, measure_run, mixture
from benchmarks.peers import embeddings, peer_seconds
from benchmarks.servers import Servers
from dpc_dask.methods.assign import ASSIGN_RULES
from dpc_dask.methods.centers import CENTER_RULES
from dpc_dask.methods.dc import DC_RULES
from dpc_dask.methods.kernels import KERNELS

MOST_ROWS = {8: 10**6, 32: 10**6, 128: 10**5}  # by columns; beyond, a cell takes many minutes
MOST_PRECOMPUTED_ROWS, MOST_PEER_COLUMNS = 5000, 8
CENTER_SETTINGS = {"gamma": {"n_clusters": 30}, "threshold": {"min_delta": 40}, "rows": {"rows": [1, 2]}}
DC_NUMBERS = {"percent": 0.1, "neighbors": 100, "diameter": 0.002, "mean": 0.005}
PLAIN = {"centers": THIRTY_GAMMAS, "assign": {"halo": False}}  # as much as the peers do, and a little more
KNN = {"density": WORKLOADS["KNN"].density(), **PLAIN}
INTERFACES = "function", "estimator", "command", "workers"


@dataclass(frozen=True)
class Cell:
    name: str
    points: Any
    sections: dict[str, Any] = field(default_factory=dict)
    extras: dict[str, np.ndarray] = field(default_factory=dict)  # weight or truth
    suffix: str | None = None  # the format that it is read from, if that is its point
    then: str | None = None  # what is timed on the finished result, in place of the run

    @property
    def has_peer(self) -> bool:
        return PLAIN.items() <= self.sections.items() and self.points.shape[1] <= MOST_PEER_COLUMNS


def kernels(points: np.ndarray) -> Iterator[Cell]:
    yield from (Cell(f"kernel {name}", points, {"density": {"kernel": name}}) for name in KERNELS)
    yield Cell("kernel snn, adaptive", points, {"density": {"k": "adaptive"}})
    yield Cell("affinity", points, {"affinity": {}})
    yield Cell("affinity, 100 exemplars", points, {"affinity": {"n_clusters": 100}})


def rules(points: np.ndarray) -> Iterator[Cell]:
    for name in CENTER_RULES:
        yield Cell(f"centers {name}", points, {"centers": {"rule": name, **CENTER_SETTINGS.get(name, {})}})
    yield from (Cell(f"assign {name}", points, {"assign": {"rule": name}}) for name in ASSIGN_RULES)
    for name in DC_RULES:
        dc = {name: DC_NUMBERS[name]} if name in DC_NUMBERS else name
        truth = {"truth": points[:, 0].astype(int) // 250} if name == "whale" else {}
        yield Cell(f"dc {name}", points, {"density": {"dc": dc}}, truth)


def metrics(points: np.ndarray) -> Iterator[Cell]:
    yield from (Cell(f"metric {name}", points, {"metric": name}) for name in ("manhattan", "mahalanobis"))
    yield Cell("metric cosine", mixture(len(points), 3)[0], {"metric": "cosine"})
    yield Cell("metric haversine", points / 20, {"metric": "haversine"})
    if len(points) <= MOST_PRECOMPUTED_ROWS:
        matrix = np.linalg.norm(points[:, None] - points, axis=2)
        yield Cell("metric precomputed", matrix, {"metric": "precomputed"})
    yield Cell("periodic", points, {"period": [1000, 1000]})
    yield Cell("scale standard", points, {"scale": "standard"})
    yield Cell("weights", points, extras={"weight": np.random.default_rng(0).lognormal(size=len(points))})


def shapes(points: np.ndarray) -> Iterator[Cell]:
    random, rows = np.random.default_rng(0), len(points)
    along = random.random(rows) * 60
    helix = np.column_stack([np.sin(along), np.cos(along), along / 9])
    inputs = {
        "heavy tails": random.standard_cauchy((rows, 2)),
        "sorted rows": points[np.argsort(points[:, 0])],
        "thin filament": helix + random.normal(0, 1e-4, (rows, 3)),
        "many copies": points[random.integers(0, max(rows // 20, 40), rows)],
        "half in one pile": np.where(np.arange(rows)[:, None] % 2, points, points[0]),
        "rounded to a grid": np.rint(points * np.sqrt(rows) / 1000),
        "one giant cluster": random.standard_normal((rows, 2)),
        "10,000 tiny clusters": random.integers(0, 100, (rows, 2)) + random.normal(0, 0.02, (rows, 2)),
    }
    if folder := os.environ.get("DPC_DASK_DATA"):
        places = pd.read_parquet(Path(folder, "places.parquet"), columns=["latitude", "longitude"])
        if rows <= len(places):
            inputs["real places"] = places.sample(rows, random_state=0).to_numpy(float)
    for name, shape in inputs.items():
        yield Cell(name, shape)
        if name not in ("many copies", "half in one pile", "rounded to a grid"):  # peers fold no copies
            yield Cell(f"{name}, k = 16", shape, KNN)


def columns(points: np.ndarray) -> Iterator[Cell]:
    for count in 1, 3, 8, 32, 128:
        if len(points) <= MOST_ROWS.get(count, np.inf):
            yield Cell(f"{count} columns", wide := mixture(len(points), count)[0])
            if count in (3, 8):
                yield Cell(f"{count} columns, k = 16", wide, KNN)
    if len(points) <= MOST_ROWS[128]:
        yield Cell("128 columns, overlapping", embeddings(len(points), 128, 1))


def readers(points: np.ndarray) -> Iterator[Cell]:
    import dask.array

    yield from (Cell(f"from {end}", points, suffix=end) for end in ("zarr", "npy", "parquet", "csv", "h5"))
    yield Cell("data frame", pd.DataFrame(points, columns=["x", "y"]))
    yield Cell("Dask array", dask.array.from_array(points, chunks=(250_000, 2)))


def results(points: np.ndarray) -> Iterator[Cell]:
    yield from (Cell(name, points, then=name) for name in ("predict", "new centres", "report"))


GROUPS = {group.__name__: group for group in (kernels, rules, metrics, shapes, columns, readers, results)}


def stored(cell: Cell, folder: Path) -> dict[str, Any]:
    """Write the cell's input. Gives the `input` section."""
    path, points = folder / f"in.{cell.suffix or 'zarr'}", np.asarray(cell.points)
    if cell.extras:
        zarr.save_group(path, points=points, **cell.extras)
        return {"path": str(path), "array": "points", **{role: role for role in cell.extras}}
    if cell.suffix == "npy":
        np.save(path, points)
    elif cell.suffix in ("parquet", "csv"):
        getattr(pd.DataFrame(points, columns=["x", "y"]), f"to_{cell.suffix}")(path, index=False)
    elif cell.suffix == "h5":
        import h5py

        with h5py.File(path, "w") as file:
            file["points"] = points
    else:
        zarr.create_array(path, data=points, chunks=(min(len(points), 250_000), points.shape[1]))
    return {"path": str(path)}


def as_estimator(cell: Cell) -> Callable[[], Any] | None:
    parameters = {}
    for section, settings in cell.sections.items():
        prefix = {"centers": "center_", "assign": "assign_"}.get(section, "")
        for name, value in settings.items() if isinstance(settings, dict) else [(section, settings)]:
            parameters[prefix * (name == "rule") + name] = value
    if cell.suffix or cell.then or "rows" in parameters or "truth" in cell.extras:
        return None
    kind = dpc_dask.SparseAffinityPropagation if "affinity" in cell.sections else dpc_dask.DensityPeaks
    return partial(kind(**parameters).fit, cell.points, sample_weight=cell.extras.get("weight"))


def prepared(cell: Cell, interface: str, folder: Path, scheduler: str | None) -> Callable[[], Any] | None:
    """What to time, or None if the interface cannot express the cell."""
    if interface == "estimator":
        return as_estimator(cell)
    result, compute = folder / "result.zarr", {"scheduler": scheduler if interface == "workers" else None}
    if interface == "function" and not cell.suffix:
        run = partial(dpc_dask.cluster, cell.points, **cell.extras, **cell.sections)
    elif not isinstance(cell.points, np.ndarray):
        return None
    else:
        config = {"input": stored(cell, folder), "output": {"path": str(result)}, "compute": compute}

        def run() -> Any:
            shutil.rmtree(result, ignore_errors=True)
            if interface == "command":
                return measure_run(folder, Path(), **config, **cell.sections)
            return dpc_dask.run(config | cell.sections)

    if cell.then is None:
        return run
    found, page = run(), folder / "report.html"
    if interface == "command":
        arguments = {
            "predict": ["predict", result, folder / "in.zarr", "-o", folder / "new.zarr"],
            "report": ["report", result, "-o", page],
        }
        if cell.then in arguments:
            return partial(measure_command, arguments[cell.then])
        counts = itertools.count(9)  # each repeat must have something to do
        return lambda: measure_run(folder, Path(), **config, centers={"n_clusters": next(counts)})
    return {
        "predict": partial(found.predict, cell.points + 0.01, compute=compute),
        "new centres": partial(found.recluster, centers={"n_clusters": 9}, compute=compute),
        "report": lambda: dpc_dask.Result(found._stored, lazy=True).report(page),  # one that has no summary
    }[cell.then]


def time_cell(cell: Cell, options: argparse.Namespace, scheduler: str | None) -> dict[str, float]:
    times = {}
    for interface in options.through:
        with tempfile.TemporaryDirectory() as folder:
            if work := prepared(cell, interface, Path(folder), scheduler):
                times[interface] = best_seconds(work, options.repeats)
    if cell.has_peer and not options.no_peers:
        density = cell.sections["density"]
        scipy = partial(scipy_density_peaks, cell.points, **density, threads=CPU_COUNT)
        if options.peer:
            times["peer"] = peer_seconds(options.peer, cell.points, density, options.repeats)
        else:
            times["peer"] = best_seconds(scipy, 1)
    print(cell.name, {way: round(seconds, 3) for way, seconds in times.items()}, file=sys.stderr)
    return times


def print_board(rows: int, times: dict[str, dict[str, float]], interfaces: list[str]) -> None:
    def gaps(name: str) -> dict[str, float]:
        return {way: times[name][way] / times["W2"][way] for way in interfaces if way in times[name]}

    headings = [f"{rows:,} rows: seconds (gap)", *interfaces, "peer (our speed over its)"]
    print("\n| " + " | ".join(headings) + " |\n" + "|---" * len(headings) + "|")
    for name in sorted(filter(gaps, times), key=lambda name: max(gaps(name).values()), reverse=True):
        found, gap = times[name], gaps(name)
        entries = [f"{found[way]:.3f} ({gap[way]:.1f})" if way in gap else "" for way in interfaces]
        ours = min(found[way] for way in gap)
        peer = f"{found['peer']:.3f} ({found['peer'] / ours:.1f})" if "peer" in found else ""
        print("| " + " | ".join([name, *entries, peer]) + " |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="+", default=[300, 100_000, 10_000_000])
    parser.add_argument("--only", choices=GROUPS, nargs="+", default=list(GROUPS))
    parser.add_argument("--through", choices=INTERFACES, nargs="+", default=list(INTERFACES))
    parser.add_argument("--repeats", type=int, default=2, help="the first may compile")
    parser.add_argument("--peer")
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        scheduler = None
        if "workers" in options.through:
            servers = stack.enter_context(Servers(Path(stack.enter_context(tempfile.TemporaryDirectory()))))
            for _ in range(CPU_COUNT):
                servers.add_worker()
            scheduler = servers.address
        for rows in options.rows:
            points = mixture(rows, 2)[0]
            unit = Cell("W2", points, {"density": WORKLOADS["W2"].density(rows), **PLAIN})
            time_cell(unit, options, scheduler)  # warms up
            times = {"W2": time_cell(unit, options, scheduler)}
            for group in options.only:
                times |= {cell.name: time_cell(cell, options, scheduler) for cell in GROUPS[group](points)}
            print_board(rows, times, options.through)


if __name__ == "__main__":
    main()
