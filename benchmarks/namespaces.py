"""A scheduler and two workers in network namespaces of their own; one worker's link is cut midway.

Needs Linux, iproute2 and user namespaces. All of it happens inside a new namespace, so the machine's
own network is neither changed nor reachable.

    python -m benchmarks.namespaces
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import dpc_dask
from benchmarks.faults import ARRAYS
from benchmarks.harness import THIRTY_GAMMAS, WORKLOADS, mixture
from benchmarks.servers import Servers

HOSTS = {"scheduler": "192.0.2.2", "first": "192.0.2.3", "second": "192.0.2.4"}


def ip(command: str) -> None:
    subprocess.run(["ip", *command.split()], check=True)


def build_network() -> None:
    """A bridge in the driver's namespace, with a cable to each host."""
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", "/run"], check=True)  # for the namespaces' names
    for command in "link add hub type bridge", "addr add 192.0.2.1/24 dev hub", "link set hub up":
        ip(command)
    ip("link set lo up")
    for name, address in HOSTS.items():
        ip(f"netns add {name}")
        ip(f"link add to-{name} type veth peer name eth0 netns {name}")
        ip(f"link set to-{name} master hub up")
        for command in f"addr add {address}/24 dev eth0", "link set eth0 up", "link set lo up":
            ip(f"-n {name} {command}")


def inside(name: str) -> list[str]:
    return ["nsenter", f"--net=/run/netns/{name}"]


def run_and_cut(folder: Path, rows: int) -> bool:
    points = mixture(rows, 2)[0]
    np.save(folder / "points.npy", points)
    method, cut_at = {"density": WORKLOADS["W2"].density(rows), "centers": THIRTY_GAMMAS}, []

    def cut_midway(stage: str, done: int, total: int) -> None:
        if stage == "density" and not cut_at:
            ip("link set to-second down")
            cut_at.append(time.monotonic())
            print(f"Cut off the second worker at {done} of {total} density tasks.")

    with Servers(folder, HOSTS["scheduler"], prefix=inside("scheduler")) as servers:
        for name in "first", "second":
            servers.add_worker(host=HOSTS[name], prefix=inside(name))
        expected = dpc_dask.cluster(points, **method)
        compute = {"scheduler": servers.address, "workers": 2, "block_rows": rows // 24, "timeout": 15}
        paths = {"input": {"path": folder / "points.npy"}, "output": {"path": folder / "result.zarr"}}
        result = dpc_dask.run({**paths, **method, "compute": compute}, progress=cut_midway)
    print(f"Finished {time.monotonic() - cut_at[0]:.0f} s later, with compute.timeout 15.")
    return all(np.array_equal(np.asarray(getattr(result, name)), getattr(expected, name)) for name in ARRAYS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not options.isolated:
        isolate = ["unshare", "--map-root-user", "--net", "--mount"]
        sys.exit(subprocess.call([*isolate, sys.executable, __file__, *sys.argv[1:], "--isolated"]))
    build_network()
    with tempfile.TemporaryDirectory() as folder:
        identical = run_and_cut(Path(folder), options.rows)
    print(f"Identical to a run on threads: {identical} (target True)")
    sys.exit(not identical)


if __name__ == "__main__":
    main()
