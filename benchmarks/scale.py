"""The whole command from disk to disk: time, peak memory, and a check against streamed brute force.

python -m benchmarks.scale FOLDER --rows 1e7 --repeats 5 --peer COMMAND --again
python -m benchmarks.scale FOLDER --rows 1e8 --memory 1GB
python -m benchmarks.scale FOLDER --rows 3e8 --memory 2GB --defaults --exemplars 100 --check 20
python -m benchmarks.scale FOLDER --rows 1e7 --formats

Without --defaults it runs W2's settings: the cutoff kernel, 30 gammas, no halo. Inputs stay in FOLDER.
"""

import argparse
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from dask.system import CPU_COUNT

import dpc_dask
from benchmarks.baseline import scipy_density_peaks
from benchmarks.harness import BATCH_ROWS, THIRTY_GAMMAS, WORKLOADS, best_seconds, measure_run, write_mixture
from benchmarks.peers import peer_seconds


def report(title: str, folder: Path, points: Path, fresh: bool = True, **sections: Any) -> float:
    if fresh:
        shutil.rmtree(folder / "result.zarr", ignore_errors=True)
    measured = measure_run(folder, points, **sections)
    attrs = dpc_dask.open_result(folder / "result.zarr").attrs
    stages = ", ".join(f"{stage} {seconds:.1f}" for stage, seconds in attrs["timings"].items())
    print(
        f"{title}: {measured.seconds:.2f} s, {measured.seconds / attrs['rows'] * 1e9:.0f} ns a row, peak "
        f"{measured.peak_bytes / 1e6:.0f} MB, {attrs['blocks']} blocks, {attrs['n_clusters']} clusters"
        f"\n    {stages}",
        flush=True,
    )
    return measured.seconds


def check(points_path: Path, result_path: Path, count: int) -> None:
    """rho and delta of random rows and some centres, against all rows in one pass."""
    points, result = zarr.open_array(points_path, mode="r"), zarr.open_group(result_path, mode="r")
    rows = np.concatenate(
        [np.random.default_rng(0).integers(0, points.shape[0], count), result["centers"][1:4]]
    )
    queries, rho, k = points.oindex[rows], result["rho"].oindex[rows], result.attrs.get("k", 1)
    within, nearest, delta = (
        np.zeros(len(rows)),
        np.full((len(rows), k + 1), np.inf),
        np.full(len(rows), np.inf),
    )
    for start in range(0, points.shape[0], BATCH_ROWS):
        columns, their_rho = (
            points[start : start + BATCH_ROWS].T.copy(),
            result["rho"][start : start + BATCH_ROWS],
        )
        for at, query in enumerate(queries):
            distance = np.sqrt(
                sum((column - value) ** 2 for column, value in zip(columns, query, strict=True))
            )
            within[at] += np.count_nonzero(distance < result.attrs.get("dc", 0))
            nearest[at] = np.sort(np.append(nearest[at], distance[distance < nearest[at, -1]]))[: k + 1]
            near = np.flatnonzero(distance < delta[at])
            denser = (their_rho[near] > rho[at]) | ((their_rho[near] == rho[at]) & (start + near < rows[at]))
            delta[at] = distance[near[denser]].min(initial=delta[at])
    expected = within - 1 if "dc" in result.attrs else 1 / (np.cumsum(nearest[:, 1:], axis=1)[:, -1] / k)
    np.testing.assert_array_equal(rho, expected)
    np.testing.assert_array_equal(result["delta"].oindex[rows], delta)
    print(f"rho and delta of {len(rows)} rows equal brute force to the bit")


def formats(folder: Path, points: Path, sections: dict[str, Any], repeats: int) -> None:
    import pandas as pd
    import pyarrow.csv

    frame = pd.DataFrame(zarr.open_array(points, mode="r")[:], columns=["x", "y"])
    frame.to_parquet(folder / "points.parquet")
    pyarrow.csv.write_csv(pyarrow.Table.from_pandas(frame), folder / "points.csv")
    np.save(folder / "degrees.npy", frame.to_numpy() / 20)
    on_globe = sections | {"metric": "haversine"}
    if "density" in sections:
        on_globe["density"] = {"dc": sections["density"]["dc"] / 20 * 111.2}
    runs = [
        partial(report, "Zarr", folder, points, **sections),
        partial(report, "Parquet", folder, folder / "points.parquet", **sections),
        partial(report, "CSV", folder, folder / "points.csv", **sections),
        partial(report, "haversine", folder, folder / "degrees.npy", **on_globe),
    ]
    plain, parquet, csv, globe = np.median([[run() for run in runs] for _ in range(repeats)], axis=0)
    reading = best_seconds(lambda: pd.read_csv(folder / "points.csv"), repeats)
    script = [sys.executable, "-c", "import sys, pandas; pandas.read_csv(sys.argv[1])", folder / "points.csv"]
    alone = best_seconds(lambda: subprocess.run(script, check=True), repeats)
    print(f"Zarr: {plain:.2f} s. Parquet: {parquet / plain:.2f} x that. Haversine: {globe / plain:.2f} x.")
    print(f"CSV: {csv - plain:.2f} s more. pandas.read_csv: {reading:.2f} s, or {alone:.2f} s as a script.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=lambda text: int(float(text)), default=10**7)
    parser.add_argument("--columns", type=int, default=2)
    parser.add_argument("--memory")
    parser.add_argument("--defaults", action="store_true")
    parser.add_argument("--exemplars", type=int)
    parser.add_argument("--report", action="store_true", help="also write the HTML report")
    parser.add_argument("--scipy", action="store_true", help="also time the SciPy baseline, in memory")
    parser.add_argument("--peer", help="also time this command, in memory; see benchmarks.peers")
    parser.add_argument("--repeats", type=int, default=1, help="the median counts")
    parser.add_argument("--again", action="store_true", help="then run again with new centres")
    parser.add_argument(
        "--formats", action="store_true", help="also from Parquet and CSV, and with haversine"
    )
    parser.add_argument("--check", type=int, metavar="ROWS")
    arguments = parser.parse_args()
    folder, rows = arguments.folder.absolute(), arguments.rows
    points = write_mixture(folder / f"points-{rows}x{arguments.columns}.zarr", rows, arguments.columns)

    density = WORKLOADS["W2"].density(rows)
    sections: dict[str, Any] = {"compute": {"memory": arguments.memory}}
    if not arguments.defaults:
        sections |= {"density": density, "centers": THIRTY_GAMMAS, "assign": {"halo": False}}
    if arguments.exemplars:
        sections["affinity"] = {"n_clusters": arguments.exemplars}
    if arguments.report:
        sections["output"] = {"report": "report.html"}
    ours, theirs = [], []
    for _ in range(arguments.repeats):  # in turn, so that a busy spell of the machine slows both
        ours.append(report("Zarr", folder, points, **sections))
        if arguments.peer:
            theirs.append(peer_seconds(arguments.peer, zarr.open_array(points, mode="r")[:], density, 1))
    seconds = float(np.median(ours))
    if theirs:
        other = np.median(theirs)
        print(f"The peer in memory: {other:.1f} s, {other / seconds:.2f} x our {seconds:.2f} s")
    if arguments.report:
        print(f"  report: {(folder / 'report.html').stat().st_size / 1e6:.1f} MB")
    if arguments.check:
        check(points, folder / "result.zarr", arguments.check)
    if arguments.again:
        times = []
        for count in range(20, 20 + arguments.repeats):
            changed = sections | {"centers": {**sections.get("centers", {}), "n_clusters": count}}
            times.append(report("new centres", folder, points, fresh=False, **changed))
        again = float(np.median(times))
        print(f"  {again / seconds:.0%} of the first run")
    if arguments.formats:
        formats(folder, points, sections, arguments.repeats)
    if arguments.scipy:
        loaded = zarr.open_array(points, mode="r")[:]
        scipy = best_seconds(lambda: scipy_density_peaks(loaded, **density, threads=CPU_COUNT), 1)
        print(f"SciPy in memory: {scipy:.1f} s, {scipy / seconds:.1f} x")


if __name__ == "__main__":
    main()
